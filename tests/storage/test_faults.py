"""The store under real processes."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from tests.storage.support import store_finished_run

from pinnspec_storage import Store, StoreError, Submission, database

BARRIER_PREAMBLE = """
import sys, alembic.command
from pinnspec_storage import *
from tests.storage.support import *
print("ready", flush=True)
sys.stdin.readline()
"""


@pytest.fixture
def run_concurrently(request):
    """Runs scripts that all begin at the same moment, and gives what each printed."""

    def run(*scripts):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": request.config.rootpath}
        processes = [subprocess.Popen([sys.executable, "-c", BARRIER_PREAMBLE + script], **pipes) for script in scripts]
        for process in processes:
            assert process.stdout.readline() == "ready\n"
        for process in processes:
            print(file=process.stdin, flush=True)
        outputs = [process.communicate(timeout=120)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(scripts)
        return outputs

    return run


def test_eight_processes_start_on_a_new_store_while_another_reads(run_concurrently):
    writer = "for _ in range(3): print(store_finished_run(Store()).id)"
    reader = """
import time
store, deadline = Store(), time.time() + 100
while len(store.list_runs(status="finished")) < 24 and time.time() < deadline:
    assert all(run.status != "interrupted" for run in store.list_runs())
    time.sleep(0.01)
"""
    written = "".join(run_concurrently(reader, *[writer] * 8)).split()
    store = Store()
    assert len(written) == 24
    assert sorted(run.id for run in store.list_runs(status="finished")) == sorted(written)
    assert all(len(store.curves(run)["loss"].steps) == 10 for run in written)


def test_each_queued_run_is_claimed_once(run_concurrently):
    queued = Store().queue.add_runs([Submission("demo", "")] * 40)
    claimer = """
queue = Store().queue
with queue.register_worker() as worker:
    print(*(waiting.run for waiting in queue.list_waiting_runs() if queue.claim_run(waiting.run, worker)))
"""
    assert sorted(" ".join(run_concurrently(*[claimer] * 3)).split()) == sorted(queued)


def test_write_on_a_full_disk_rolls_back(run_concurrently):
    before = store_finished_run(Store())
    [message] = run_concurrently("""
import resource
store = Store()
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
try:
    store.queue.add_runs([Submission("small", ""), Submission("large", "", files={"data": bytes(5_000_000)})])
except StoreError as error:
    print(error)
""")
    assert "full" in message
    assert Store().list_runs() == [before]
    assert Store().get_weights(before.id) == b"weights"


def test_newer_schema_is_rejected_and_unmodified(home):
    store_finished_run(Store())
    with closing(sqlite3.connect(home / "pinnspec.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = (home / "pinnspec.db").read_bytes()
    with pytest.raises(StoreError, match="newer pinnspec"):
        Store()
    assert (home / "pinnspec.db").read_bytes() == before


def test_locked_store_raises_store_error(home, monkeypatch):
    store = Store()
    monkeypatch.setattr(database, "LOCK_TIMEOUT_SECONDS", 0.05)
    with closing(sqlite3.connect(home / "pinnspec.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match="locked"):
            store.list_runs()


def test_non_database_file_is_unmodified(home):
    home.mkdir()
    (home / "pinnspec.db").write_text("precious notes" * 100)
    with pytest.raises(StoreError, match="not a database"):
        Store()
    assert (home / "pinnspec.db").read_text() == "precious notes" * 100
