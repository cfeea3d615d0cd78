import math
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from tests.storage.support import claim_new_run, make_history_batch, record_start, store_finished_run

from pinnspec_storage import (
    CheckpointRecord,
    HistoryBatch,
    LeaseLost,
    RunError,
    Store,
    Submission,
    Worker,
    rows,
    tables,
    workers,
)
from pinnspec_storage.history import POINTS_PER_CHUNK


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def worker(store):
    with store.queue.register_worker() as worker:
        yield worker


def test_migrations_make_the_schema_that_the_code_uses(store):
    with create_engine(f"sqlite:///{store.home}/pinnspec.db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_submission_round_trips_in_a_directory_with_special_characters(tmp_path):
    home = tmp_path / "50% done? ν"
    text = "name: '); DROP TABLE runs; --\r\n# ν\n"
    run = store_finished_run(
        Store(home),
        {"error": math.nan, "unknowns": {"k": 0.1 + 0.2}},
        text=text,
        overrides=("seed=1",),
        files={"a.csv": b"\xff\x00"},
        warm_start=b"parent",
    )
    store = Store(home)
    assert (run.status, run.verdict, run.steps, run.unknowns) == ("finished", "verified", 10, {"k": 0.1 + 0.2})
    assert math.isnan(run.error)
    assert (store.get_details(run.id).text, store.get_details(run.id).overrides) == (text, ("seed=1",))
    assert store.get_files(run.id) == {"a.csv": b"\xff\x00"}
    assert (store.get_weights(run.id), store.get_warm_start_weights(run.id)) == (b"weights", b"parent")


def test_runs_are_found_by_id_prefix_or_latest(store, monkeypatch):
    ids = iter(["abcd2222", "abxy3333"])
    monkeypatch.setattr(rows, "_generate_run_id", lambda: next(ids))
    first, second = store_finished_run(store), store_finished_run(store)
    assert [store.find_run(name) for name in ("abc", "ABCD2222", "latest")] == [first, first, second]
    with pytest.raises(RunError, match="several ids"):
        store.find_run("ab")
    for name in ("", "%", "a_", "zz"):
        with pytest.raises(RunError, match="no run"):
            store.find_run(name)


@pytest.mark.parametrize(
    "cut", [-1, 0, POINTS_PER_CHUNK - 1, POINTS_PER_CHUNK, POINTS_PER_CHUNK + 1, 3 * POINTS_PER_CHUNK]
)
def test_resuming_replaces_exactly_the_steps_after_the_checkpoint(store, worker, cut):
    lease, everything = claim_new_run(store, worker), np.arange(3 * POINTS_PER_CHUNK + 7)
    for part in np.array_split(everything, 9):
        lease.record_batch(make_history_batch(part.tolist()))
    lease.record_batch(
        HistoryBatch(
            snapshots=[(step, "points", {"x": np.arange(3), "ν": np.ones(3)}) for step in (0, POINTS_PER_CHUNK)]
        )
    )
    record_start(lease, after=cut)
    assert list(store.get_snapshots(lease.run, "points")) == [step for step in (0, POINTS_PER_CHUNK) if step <= cut]
    lease.record_batch(make_history_batch(range(cut + 1, len(everything)), scale=-1.0))
    curve = store.curves(lease.run)["loss"]
    np.testing.assert_array_equal(curve.steps, everything)
    np.testing.assert_array_equal(curve.seconds, everything / 10)
    np.testing.assert_array_equal(curve.values, np.where(everything <= cut, everything, -everything))


def test_metrics_may_be_sparse_or_not_finite(store, worker):
    lease = claim_new_run(store, worker)
    lease.record_batch(HistoryBatch([(1, 0.1, {"loss": math.inf}), (2, 0.2, {"loss": math.nan, "error": 0.5})]))
    assert store.list_metric_names(lease.run) == ["error", "loss"]
    np.testing.assert_array_equal(store.curves(lease.run)["loss"].values, [math.inf, math.nan])
    assert {name: curve.steps.tolist() for name, curve in store.curves(lease.run, ["error", "x"]).items()} == {
        "error": [2]
    }


def test_delete_frees_space_and_retains_shared_files(store):
    shared, unshared = b"shared", np.random.default_rng(0).bytes(2_000_000)
    kept = store_finished_run(store, files={"a": shared})
    gone = store_finished_run(store, files={"a": shared, "b": unshared})
    store.delete_run(gone.id)
    assert store.list_runs() == [kept]
    assert (store.get_files(kept.id), store.curves(gone.id)) == ({"a": shared}, {})
    assert (store.home / "pinnspec.db").stat().st_size < len(unshared) / 4
    assert not store.get_checkpoints(gone.id).directory.exists()


def test_tags_and_note_are_updated_independently(store):
    run = store_finished_run(store).id
    store.annotate_run(run, tags=["b", " a ", "", "b"])
    store.annotate_run(run, note="[red]'")
    assert (store.find_run(run).tags, store.find_run(run).note) == (("b", "a"), "[red]'")


def test_run_that_its_worker_leaves_is_interrupted(store):
    with store.queue.register_worker() as worker:
        lease = claim_new_run(store, worker)
        assert [run.id for run in store.list_runs(status="running")] == [lease.run]
    assert store.list_runs(status="running") == []
    assert [run.id for run in store.list_runs(status="interrupted")] == [lease.run]


def test_remote_worker_expires_by_heartbeat_and_loses_its_lease(store, worker):
    lease = claim_new_run(store, Worker("token", "another host"))
    with pytest.raises(RunError, match="already running"):
        store.queue.requeue_run(lease.run)
    with closing(sqlite3.connect(store.home / "pinnspec.db")) as connection, connection:
        connection.execute("UPDATE runs SET heartbeat = ?", [time.time() - workers.HEARTBEAT_TIMEOUT_SECONDS - 1])
    assert store.find_run(lease.run).status == "interrupted"
    store.queue.requeue_run(lease.run, worker)
    with pytest.raises(LeaseLost):
        lease.record_batch(make_history_batch([1]))


def test_stopping_unqueues_a_waiting_run_and_flags_a_running_one(store, worker):
    lease = claim_new_run(store, worker)
    [waiting] = store.queue.add_runs([Submission("waiting", "")])
    assert not lease.record_batch(HistoryBatch())
    store.queue.request_stop(lease.run, waiting)
    assert lease.record_batch(HistoryBatch())
    assert store.find_run(waiting).status == "stopped"
    assert store.queue.claim_run(waiting, worker) is None


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data.replace(b"state 30", b"state 31")],
    ids=["emptied", "truncated", "one byte changed"],
)
def test_corrupt_checkpoint_falls_back_to_the_previous_one(store, worker, damage):
    lease = claim_new_run(store, worker)
    saved = {
        step: CheckpointRecord(step, step / 3, b"state %d" % step, b"weights %d" % step) for step in (10, 20, 25, 30)
    }
    for step in (10, 20, 30):
        lease.save_checkpoint(saved[step])
    checkpoints = store.get_checkpoints(lease.run)
    newest, previous = checkpoints.list_paths()
    assert checkpoints.load_latest() == (saved[30], [])
    newest.write_bytes(damage(newest.read_bytes()))
    assert checkpoints.load_latest() == (saved[20], [newest])
    lease.save_checkpoint(saved[25])
    assert checkpoints.load_latest() == (saved[25], [])
    assert checkpoints.list_paths()[1:] == [previous]
