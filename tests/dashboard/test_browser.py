"""The dashboard as users meet it: started by the command line, and driven in Chromium. All tests share one server."""

import http.client
import os
import re
import shutil
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from tests.dashboard.harness import DECAY, launch_chromium, make_template, serve_dashboard, store_run
from tests.runner.support import wait_until
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pinnspec_storage import Store

TIMEOUT_SECONDS = 90
"""Nothing waits this long unless it has failed, or the machine is very busy."""
INVERSE = DECAY.replace("-u\n", "-k*u\n").replace("  reference: {exact: {u: exp(-t)}}\n", "")
INVERSE += "  unknowns: {k: 1}\n  data: [{file: readings.csv}]\n"
ENDLESS = """\
model: {width: 8, depth: 2}
points: {count: 32}
training: {optimizer: adam, steps: 100000000, max_seconds: 600, tolerance: 0}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    store = Store(tmp_path_factory.mktemp("store"))
    with serve_dashboard(store.home, root) as (process, url):
        base_url, token = url.split("/?token=")
        yield SimpleNamespace(process=process, base_url=base_url, token=token, root=root, store=store)


@pytest.fixture
def store(server):
    """The server's store, which is emptied after each test."""
    yield server.store
    server.store.queue.request_stop(*(run.id for run in server.store.list_runs()))
    wait_until(lambda: not any(run.active for run in server.store.list_runs()))
    for run in server.store.list_runs():
        server.store.delete_run(run.id)


@pytest.fixture(scope="module")
def context(server):
    """A signed-in browser profile, which must request nothing from any other host."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)("Chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    hosts = set()
    with launch_chromium(path) as browser:
        context = browser.new_context(viewport={"width": 1400, "height": 1200}, base_url=server.base_url)
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        context.request.get(f"/?token={server.token}")
        yield context
    assert hosts <= {"127.0.0.1", None}


@pytest.fixture
def page(context, store):
    with context.new_page() as page:
        yield page
        expect(page.get_by_test_id("stException")).to_have_count(0)


def wait_until_idle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def visit_page(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).click()


def click_button(scope, name):
    scope.get_by_role("button", name=re.compile(f"(^| ){name}$")).click()


def get_editor(page):
    return page.get_by_label("Spec", exact=True)


def upload_file(page, name, content):
    click_button(page, "Upload")
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    click_button(page, "Use these files")
    expect(page.get_by_role("dialog")).to_have_count(0)


def get_row(page, run_id):
    return page.locator(f"tr[data-id='{run_id}']")


def test_host_and_origin_headers_are_checked_by_the_running_server(server):
    port = urlsplit(server.base_url).port
    cookie = {"Cookie": f"pinnspec-{port}={server.token}"}

    def get_status(**headers):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
        connection.request("GET", "/", headers=headers)
        with connection.getresponse() as response:
            return response.status

    def open_websocket(origin, headers):
        url = f"ws://127.0.0.1:{port}/_stcore/stream"
        with connect(
            url, origin=origin, additional_headers=headers, proxy=None, open_timeout=TIMEOUT_SECONDS
        ) as client:
            return client.response.status_code

    assert get_status(**cookie) == get_status(Host=f"localhost:{port}", **cookie) == 200
    assert get_status() == 403
    assert get_status(Host=f"other.test:{port}", **cookie) == 403
    assert get_status(Origin="http://other.test", **cookie) == 403
    assert open_websocket(server.base_url, cookie) == 101
    for origin, headers in ((f"http://127.0.0.1:{port + 1}", cookie), (server.base_url, {})):
        with pytest.raises(InvalidStatus, match="403"):
            open_websocket(origin, headers)
    process = psutil.Process(server.process.pid)
    assert {item.laddr.ip for item in process.net_connections() if item.status == "LISTEN"} == {"127.0.0.1"}
    assert server.token not in str([process.cmdline(), process.environ()])


def test_run_table_keeps_selection_numbers_filters_and_tags_true(page, context, server, store):
    template = make_template()
    name = "![x](http://127.0.0.1:1/x.png) <b>*selected*</b>"
    selected_id = store_run(store, template, name=name, status="stopped", error=None)
    other_id = store_run(store, template, status="stopped", error=None)
    store.annotate_run(other_id, tags=["fig 2, left"])
    context.clear_cookies()
    assert page.goto("/?search=e").status == 403
    page.get_by_label("Token").fill(server.token)
    click_button(page, "Open")

    click_button(page, "Status")
    get_row(page, selected_id).get_by_role("checkbox").check()
    expect(page.get_by_role("button", name="Delete")).to_be_visible()
    with store.queue.register_worker() as worker:
        store.queue.requeue_run(selected_id, worker)
        expect(page.locator("tbody tr").first).to_contain_text(f"{selected_id}{name}queued")
        expect(page.locator("tbody tr:has(:checked)")).to_have_attribute("data-id", selected_id)
        store.queue.request_stop(selected_id)
    finished_id = store_run(store, template, error=4.44e-10)
    cell = get_row(page, finished_id).get_by_text("4.44e-10")
    assert cell.evaluate("cell => cell.scrollWidth <= cell.clientWidth")

    click_button(page, "Tags and note")
    page.get_by_label("Tags, one per line").press_sequentially("fig\nunconfirmed")
    click_button(page.get_by_role("dialog"), "Save")
    expect(get_row(page, selected_id)).to_contain_text("fig, unconfirmed")

    page.get_by_label("Search", exact=True).fill("selected")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    click_button(page, selected_id)
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    wait_until_idle(page)
    page.go_back()
    expect(page.get_by_label("Search", exact=True)).to_have_value("selected")
    expect(page.locator("tbody tr")).to_have_count(1)

    with page.expect_download() as download:
        page.locator(".st-key-csv button").click()
    click_button(page, "Delete")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(f"{selected_id}  {name}")
    click_button(dialog, "Delete")
    expect(page.get_by_text("2 stored")).to_be_visible()
    assert [run.id for run in store.list_runs()] == [finished_id, other_id]
    assert selected_id in page.request.get(download.value.url).text()  # A download outlives the page's reruns.


def test_compare_page_thins_curves_labels_exports_and_survives_a_deletion(page, server, store):
    steps = np.arange(1, 20_001)
    losses = np.where(steps == 7777, 1e6, 1 / steps)
    progress = [(step, step / 100, {"loss": loss}) for step, loss in zip(steps.tolist(), losses.tolist(), strict=True)]
    template = make_template()
    long_id = store_run(store, template, settings={"points.kind": "rad"}, progress=progress)
    short_id = store_run(store, template, settings={"points.kind": "aas"})
    page.goto(f"/compare?runs={long_id},{short_id}")
    lines = page.locator(".st-key-card-compare-loss .mark-line path")
    expect(lines).to_have_count(2)
    vertices = max((re.findall(r"[ML][^,]+,([^ML]+)", line.get_attribute("d")) for line in lines.all()), key=len)
    y_pixels = np.array(vertices, dtype=float)
    assert 300 < len(y_pixels) <= 602
    assert 0 < y_pixels.argmin() < len(y_pixels) - 1  # The spike is the top of the line, not its first point.

    with page.expect_download() as download:
        page.locator(".st-key-svg-compare-loss button").click()
    image = download.value.path().read_text()
    assert all(f">{text}<" in image for text in ("Training loss", "decay", "points rad", "points aas"))

    store.delete_run(short_id)
    expect(page.get_by_text("Not in the store")).to_be_visible()
    expect(lines).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)
    if memory_maps := getattr(psutil.Process(server.process.pid), "memory_maps", None):
        assert any("torch" in item.path for item in memory_maps())  # It is imported before a solution needs it.


def test_typing_survives_controls_navigation_reloads_and_other_tabs(page, context):
    page.goto("/new")
    editor = get_editor(page)
    broken_text = DECAY.replace("-u\n", "-uu\n")
    editor.fill(broken_text)
    expect(page.get_by_role("alert").filter(has_text="Line 5")).to_contain_text("uu")
    expect(page.locator(".line.error")).to_have_text("- u_t = -uu")
    expect(page.get_by_role("button", name="Start the run")).to_be_disabled()

    editor.fill(f"# \n{DECAY}")
    expect(page.get_by_label("Step limit", exact=True)).to_be_enabled()
    wait_until_idle(page)
    page.get_by_label("Step limit", exact=True).fill("17")
    editor.evaluate("area => { area.focus(); area.setSelectionRange(2, 2) }")  # Moving the focus commits the control.
    comment = "typed while the control's change was on its way 🌊"
    page.keyboard.type(comment, delay=40)
    merged_text = f"# {comment}\n{DECAY}training: {{steps: 17}}\n"
    expect(editor).to_have_value(merged_text)
    assert editor.evaluate("area => area.value.slice(0, area.selectionStart)") == f"# {comment}"

    visit_page(page, "Runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    visit_page(page, "New run")
    expect(editor).to_have_value(merged_text)
    page.wait_for_url("**/new?draft=*")
    with context.new_page() as other_page:
        other_page.goto(page.url)
        get_editor(other_page).fill("other tab")
        expect(other_page.get_by_role("alert")).to_be_visible()
    editor.fill(f"{merged_text}# not sent yet")
    page.reload()
    expect(editor).to_have_value(f"{merged_text}# not sent yet")


def test_run_trains_on_the_upload_and_the_chosen_run_is_copied(page, server, store):
    (server.root / "readings.csv").write_text("t,u\n0.5,0.8\n1,0.7\n")
    upload = b"t,u\n0.5,0.64\n1,0.41\n"
    page.goto("/new")
    upload_file(page, "readings.csv", upload)
    expect(page.locator(".st-key-files")).to_contain_text("Not used: the upload readings.csv")
    upload_file(page, "inverse.yaml", (INVERSE + ENDLESS).encode())
    expect(page.locator(".st-key-files")).to_contain_text("readings.csv → the upload readings.csv")
    wait_until_idle(page)
    click_button(page, "Start the run")
    page.wait_for_url("**/run?id=*")
    run_id = parse_qs(urlsplit(page.url).query)["id"][0]
    assert store.get_files(run_id) == {"readings.csv": upload}
    expect(page.locator(".st-key-card-loss .marks")).to_be_visible()

    visit_page(page, "New run")
    get_editor(page).fill("replaced")
    expect(page.get_by_role("alert")).to_be_visible()
    store_run(store, make_template())
    click_button(page, "Copy a run")
    page.get_by_role("dialog").get_by_role("combobox").click()
    page.get_by_role("option", name=run_id).click()
    wait_until_idle(page)
    store.queue.request_stop(run_id)
    wait_until(lambda: store.find_run(run_id).status == "stopped")
    store_run(store, make_template())
    click_button(page, "Copy its spec")
    expect(get_editor(page)).to_have_value(INVERSE + ENDLESS)


def test_spec_with_an_error_is_downloaded_saved_under_its_new_name_and_reopened(page, server):
    text = "problem: [  # unfinished\n"
    dialog = page.get_by_role("dialog")
    page.goto("/new")
    get_editor(page).fill(text)
    expect(page.get_by_role("alert")).to_be_visible()
    click_button(page, "Save")
    with page.expect_download() as download:
        click_button(dialog, "Download")
    assert download.value.path().read_text() == text
    dialog.get_by_label("File name").fill("drafts/mine")
    expect(dialog).to_contain_text("Writes drafts/mine.yaml")
    wait_until_idle(page)
    click_button(dialog, "Save")
    expect(page.locator(".ps-title")).to_contain_text("drafts/mine.yaml")
    assert (server.root / "drafts/mine.yaml").read_text() == text

    click_button(page, "Blank")
    expect(get_editor(page)).not_to_have_value(text)
    page.locator(".st-key-open button").click()
    page.locator(".st-key-open-file button").click()
    expect(get_editor(page)).to_have_value(text)
