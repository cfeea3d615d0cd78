"""A real dashboard, a real browser, and synthetic runs to fill a store with. The benchmark uses these too."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from playwright.sync_api import sync_playwright
from tests.problems import ODE as DECAY

from pinnspec.problem.problem import build_problem
from pinnspec.runner.submissions import make_submission
from pinnspec.spec.document import dump_spec, load_text
from pinnspec_storage import HistoryBatch

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
BATCH_SIZE = 1000


@contextmanager
def serve_dashboard(store_directory, root):
    """Starts `pinnspec dashboard` in the directory `root`, and yields its process and the URL that it printed."""
    command = [sys.executable, "-m", "pinnspec", "dashboard", "--port", str(find_free_port())]
    environment = os.environ | {"PINNSPEC_HOME": str(store_directory)}
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            urls = (match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
            yield process, next(urls)
        finally:
            process.terminate()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def launch_chromium(path):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=OFFLINE_FLAGS) as browser,
    ):
        yield browser


def make_template(text=DECAY, **options):
    """Returns a submission of a spec, and the spec as a substitute for its resolved form."""
    document = load_text(text, file="decay.yaml", **options)
    return make_submission(document, build_problem(document)), dump_spec(document.spec)


def store_run(store, template, *, name="decay", settings=(), error=1e-3, progress=(), status="finished", **outcome):
    """Stores an ended run of a `template` without training it, and returns its id."""
    submission, resolved = template
    progress = list(progress) or [(step, step / 10, {"loss": 1 / step, "residual": 1 / step}) for step in (1, 2, 3)]
    step_count, seconds, _ = progress[-1]
    defaults = {"reason": "steps" if status == "finished" else "stopped", "message": "It ended."}
    defaults |= {"verdict": "verified" if error else "converged", "steps": step_count, "seconds": seconds}
    defaults |= {"error": error, "residual": 1e-4, "residuals": {"equation": 1e-4}, "errors": {}}
    defaults |= {"unknowns": {}, "standard_errors": {}, "tasks": [], "family": {}}
    with store.queue.register_worker() as worker:
        (run_id,) = store.queue.add_runs([replace(submission, name=name)], worker)
        lease = store.queue.claim_run(run_id, worker)
        settings = {**submission.settings, **dict(settings)}
        lease.record_start(after=-1, resolved=resolved, settings=settings, device="cpu", threads=1, environment={})
        for start in range(0, len(progress), BATCH_SIZE):
            lease.record_batch(HistoryBatch(progress[start : start + BATCH_SIZE]))
        lease.record_outcome(status, defaults | outcome, b"weights")
    return run_id
