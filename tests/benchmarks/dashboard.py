"""Times the dashboard in Chromium, with 1,000 stored runs and curves of 100,000 points.

    python -m tests.benchmarks.dashboard

A page is timed from a change of URL in an open tab until its last chart or table is on the screen. The first visit
after the server starts is reported separately, and so is a reload, in which the browser starts Streamlit's code anew.
"Start" opens an empty page as soon as the browser is running, so it includes the rest of the server's imports.
A slider is timed from a key press until the field and the outputs have both been redrawn. The CPU time of the server
and the browser is reported too, since it depends less on the machine's load.
Exits with 1 if a median exceeds its limit, or if a one-step spike is missing from the exported chart.
"""

import re
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from tests.dashboard.harness import launch_chromium, make_template, serve_dashboard, store_run

import pinnspec
from pinnspec_storage import Store

RUN_COUNT = 1000
LONG_RUN_COUNT = 6
POINT_COUNT = 100_000
REPEAT_COUNT = 5
SLIDER_STEP_COUNT = 15
PAGE_LIMIT_SECONDS = 2.0
SLIDER_LIMIT_SECONDS = 0.3
METRICS = ("loss", "loss/equation", "loss/t = 0", "loss/boundary", "residual", "error")
SPIKE_VALUE = 1e6
FAMILY = """\
problem:
  domain: {x: [0, 1], t: [0, 0.3]}
  fields: [u]
  parameters: {D: [0.5, 2]}
  equations: [u_t = D*u_xx]
  conditions: {t = 0: u = sin(pi*x), boundary: u = 0}
  outputs:
    total: integral(u)
    middle: u(0.5, 0.1)
training: {steps: 30}
"""
NAVIGATE = "url => { history.pushState({}, '', url); dispatchEvent(new PopStateEvent('popstate')) }"
READ_EXPLORED_TASK = """() => [
    document.querySelector('.st-key-card-solution .marks image')?.href.baseVal,
    document.querySelector('.st-key-outputs table')?.innerText,
]"""


def make_long_progress(seed):
    steps = np.arange(1, POINT_COUNT + 1)
    values = np.exp(np.random.default_rng(seed).normal(0, 0.3, (POINT_COUNT, len(METRICS)))) / steps[:, None]
    values[POINT_COUNT // 3] = SPIKE_VALUE
    return [(step, step / 100, dict(zip(METRICS, row, strict=True))) for step, row in enumerate(values.tolist(), 1)]


def fill_store(store):
    """Returns the ids of the long runs, which are two variants with three seeds each, and that of a trained family."""
    template = make_template()
    for seed in range(RUN_COUNT - LONG_RUN_COUNT - 1):
        store_run(store, template, settings={"seed": seed})
    long_ids = []
    for index in range(LONG_RUN_COUNT):
        settings = {"seed": index // 2, "points.kind": ("rad", "aas")[index % 2]}
        long_ids.append(store_run(store, template, settings=settings, progress=make_long_progress(index)))
    return long_ids, pinnspec.run(FAMILY, store=store).id


def get_cpu_seconds():
    """Returns the total of the server and the browser."""
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def time_action(page, action, condition, argument):
    """Returns the wall seconds and the CPU seconds from `action` until the JavaScript `condition` holds."""
    start_cpu_seconds = get_cpu_seconds()
    start_time = time.perf_counter()
    action()
    page.wait_for_function(condition, arg=argument, polling=10)
    seconds = time.perf_counter() - start_time, get_cpu_seconds() - start_cpu_seconds
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_timeout(300)
    return seconds


def time_slider(page):
    page.get_by_role("slider").first.focus()
    is_redrawn = f"old => ({READ_EXPLORED_TASK})().every((value, index) => value && value !== old[index])"
    press_key = partial(page.keyboard.press, "ArrowRight")
    return [
        time_action(page, press_key, is_redrawn, page.evaluate(READ_EXPLORED_TASK)) for _ in range(SLIDER_STEP_COUNT)
    ]


def print_row(name, *timings):
    print(f"{name:16}" + "".join(f"{wall:7.2f} ({cpu:5.2f})" for wall, cpu in timings), flush=True)


def main():
    path = shutil.which("chromium") or sys.exit("Chromium is not on PATH")
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory, "store"))
        long_ids, family_id = fill_store(store)
        pages = {
            "New run": ("/new", ".st-key-card-domain .marks image"),
            "Solution": (f"/run?id={family_id}&view=Solution", ".st-key-card-residual .marks image"),
            "Runs": ("/", ".st-key-run_table"),
            "One run": (f"/run?id={long_ids[0]}", ".st-key-card-loss .marks path"),
            "Compare": (f"/compare?runs={','.join(long_ids)}", ".st-key-card-compare-loss .marks path"),
            "Explore": (f"/run?id={family_id}&view=Explore", "body:has(.st-key-outputs) .st-key-card-solution image"),
        }
        # The rows of the run table are in a shadow root.
        is_drawn = """selector => {
            const element = document.querySelector(selector)
            if (!element?.matches('.st-key-run_table')) return element
            return [...element.querySelectorAll('*')].some(child => child.shadowRoot?.querySelector('tbody td'))
        }"""
        with serve_dashboard(store.home, directory) as (_, url), launch_chromium(path) as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 1200})
            page.set_default_timeout(120_000)
            open_url = partial(page.goto, url.replace("/?", "/compare?runs=&"), wait_until="commit")
            start_timing = time_action(page, open_url, is_drawn, ".ps-title")
            timings = {name: [] for name in pages}
            for _ in range(1 + REPEAT_COUNT):
                for name, (view, selector) in pages.items():
                    timings[name].append(time_action(page, partial(page.evaluate, NAVIGATE, view), is_drawn, selector))
            slider_timings = time_slider(page)
            print(f"{'seconds (CPU)':16}{'median':>15}{'first':>15}{'reload':>15}")
            print_row("Start", start_timing, start_timing)
            print_row("Explore slider", np.median(slider_timings, axis=0), slider_timings[0])
            for name, (view, selector) in pages.items():
                reload_page = partial(page.goto, url.partition("/?")[0] + view, wait_until="commit")
                reload_timing = time_action(page, reload_page, is_drawn, selector)
                print_row(name, np.median(timings[name][1:], axis=0), timings[name][0], reload_timing)
            page.evaluate(NAVIGATE, pages["Compare"][0])
            with page.expect_download() as download:
                page.locator(".st-key-svg-compare-loss button").click()
            ticks = [float(tick) for tick in re.findall(r">(1e[+-]\d+)<", download.value.path().read_text())]
    has_spike = max(ticks) >= SPIKE_VALUE
    print(f"The spike of one step in {POINT_COUNT:,} is {'drawn' if has_spike else 'LOST'}.")
    is_page_slow = any(np.median(seconds[1:], axis=0)[0] > PAGE_LIMIT_SECONDS for seconds in timings.values())
    return int(not has_spike or is_page_slow or np.median(slider_timings, axis=0)[0] > SLIDER_LIMIT_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
