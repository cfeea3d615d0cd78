"""Recording, with made-up events in the place of training."""

import re
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from tests.runner.support import wait_until
from tests.storage.support import claim_new_run

from pinnspec.errors import InputError, TrainingError
from pinnspec.runner import recorder
from pinnspec.runner.attempts import execute_claimed_run
from pinnspec.runner.jobs import JobStarted
from pinnspec.runner.resuming import import_fallback_checkpoint
from pinnspec.training.events import Checkpoint, Outcome, Progress
from pinnspec_storage import LeaseLost, StoreError
from pinnspec_storage import lease as leases

OUTCOME = Outcome("steps", "converged", "Done.", 3, 0.3, 0.0, 1e-3, {}, None, None, {}, {}, {}, [], {})


@pytest.fixture
def lease(store, monkeypatch):
    monkeypatch.setattr(recorder, "WRITE_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(leases, "LOCK_TIMEOUT_SECONDS", 0.02)
    with store.queue.register_worker() as worker:
        yield claim_new_run(store, worker)


@contextmanager
def lock_store(store):
    with closing(sqlite3.connect(store.home / "pinnspec.db", timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def report_three_steps(job, report, should_stop, after=-1):
    report(JobStarted("resolved", "cpu", "float64", 1, job.run, after, {}, 1, {}))
    for step in range(max(after, 0) + 1, 4):
        report(Progress(step, step / 10, {"loss": 1 / step}))
    report(Checkpoint(3, 0.3, b"state", b"best"))
    return OUTCOME


def test_events_are_buffered_while_the_store_is_locked(store, lease, caplog):
    def execute_job(*arguments):
        with lock_store(store):
            outcome = report_three_steps(*arguments)
            wait_until(lambda: store.get_checkpoints(lease.run).list_paths() and "Training goes on" in caplog.text)
        return outcome

    execute_claimed_run(store, lease, execute_job)
    assert store.find_run(lease.run).status == "finished"
    assert store.curves(lease.run)["loss"].steps.tolist() == [1, 2, 3]


def test_run_that_ends_on_a_locked_store_keeps_its_weights(store, lease):
    with lock_store(store), pytest.raises(StoreError, match=f"safe in its last checkpoint.*resume {lease.run}"):
        execute_claimed_run(store, lease, report_three_steps, write_timeout_seconds=0.1)
    assert store.get_weights(lease.run) == b"best"


def test_fallback_checkpoint_is_written_and_imported(store, lease, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    directory = store.get_checkpoints(lease.run).directory
    directory.rmdir()
    with lock_store(store), pytest.raises(StoreError) as raised:
        execute_claimed_run(store, lease, report_three_steps, write_timeout_seconds=0.1)
    rescued = Path(re.search(r"--checkpoint (.*)`", str(raised.value))[1])
    directory.mkdir()
    lease.release_run("interrupted", "")
    with pytest.raises(InputError, match="not from this run"):
        import_fallback_checkpoint(store, store.find_run(lease.run), rescued.with_stem("another"))
    import_fallback_checkpoint(store, store.find_run(lease.run), rescued)
    assert store.get_weights(lease.run) == b"best"


def test_repeated_buffered_steps_are_not_duplicated(store, lease):
    def execute_job(*arguments):
        with lock_store(store):
            report_three_steps(*arguments)
            return report_three_steps(*arguments, after=1)

    execute_claimed_run(store, lease, execute_job)
    assert store.curves(lease.run)["loss"].steps.tolist() == [1, 2, 3]


def test_deleting_a_run_stops_its_training_and_leaves_nothing(store, lease):
    def execute_job(job, report, should_stop):
        store.delete_run(lease.run)
        wait_until(should_stop)
        return report_three_steps(job, report, should_stop)

    with pytest.raises(LeaseLost):
        execute_claimed_run(store, lease, execute_job)
    assert store.list_runs() == []
    assert not store.get_checkpoints(lease.run).directory.exists()


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (TrainingError("The residual is NaN."), "failed", "The residual is NaN."),
        (InputError("Too large."), "failed", "Too large."),
        (ZeroDivisionError("a bug"), "failed", "ZeroDivisionError: a bug"),
        (KeyboardInterrupt(), "interrupted", "Interrupted"),
        (SystemExit(), "interrupted", "Interrupted"),
    ],
)
def test_exception_is_stored_with_the_history_so_far(store, lease, error, status, message):
    def execute_job(*arguments):
        report_three_steps(*arguments)
        raise error

    with pytest.raises(type(error)):
        execute_claimed_run(store, lease, execute_job)
    run = store.find_run(lease.run)
    assert (run.status, run.steps, store.get_weights(run.id)) == (status, 3, b"best")
    assert run.message.startswith(message)
