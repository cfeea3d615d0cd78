"""The scheduler and its workers."""

import os
import signal
from types import SimpleNamespace

import pytest
from tests.runner.support import (
    ENDLESS,
    get_checkpointed_runs,
    invoke_cli,
    invoke_json,
    make_set_arguments,
    spawn_cli,
    wait_until,
)

from pinnspec import api
from pinnspec.runner import resources, scheduler
from pinnspec.spec.document import load
from pinnspec_storage import Submission


def test_queue_outlives_the_submitter_and_reuses_the_slot_of_a_dead_worker(store, spec, background):
    api.set_worker_limit(1)
    with spawn_cli("run", spec, *make_set_arguments(ENDLESS), "--background", start_new_session=True) as submitter:
        assert submitter.wait(timeout=120) == 0
    second = api.submit(load(spec))
    [first] = wait_until(lambda: get_checkpointed_runs(store))
    assert api.show(second).status == "queued"
    [worker] = background("worker")
    worker.kill()
    wait_until(lambda: not api.show(second).active)
    assert [run.status for run in api.runs()] == ["finished", "interrupted"]
    wait_until(lambda: not background("scheduler"))

    api.requeue(first)
    wait_until(lambda: api.show(first).steps > first.steps + 1000)
    invoke_cli("delete", first.id, status=2)
    invoke_cli("delete", first.id, "--force")
    wait_until(lambda: not background("worker") and not background("scheduler"))
    assert not store.get_checkpoints(first.id).directory.exists()


def test_stopped_sweep_resumes(store, spec):
    sweep = ("sweep", spec, "--workers", 1, *make_set_arguments(ENDLESS[:1]), "--set", "training.tolerance=0")
    with spawn_cli(*sweep, "--set", "sweep.training.steps=[5, 3000, 7]") as process:
        wait_until(
            lambda: [run for run in store.list_runs(status="running") if run.variant == ("training.steps=3000",)]
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 0
    done, broken, waiting = reversed(store.list_runs())
    assert [run.status for run in (done, broken, waiting)] == ["finished", "stopped", "stopped"]
    runs = invoke_json(*sweep, "--set", "sweep.training.steps=[5, 7, 9]")
    assert [(run["status"], run["steps"]) for run in runs] == [("finished", 5), ("finished", 7), ("finished", 9)]
    assert [run["id"] for run in runs[:2]] == [done.id, waiting.id]
    assert store.find_run(done.id) == done
    assert len(invoke_json("compare", done.sweep)["variants"]) == 4


@pytest.fixture
def started(monkeypatch):
    """The environment of each worker that the scheduler would start on a machine with 8 cores and 2 usable GPUs."""
    environments = []

    def spawn(store, module, run, env, stderr):
        environments.append(env)
        return SimpleNamespace(poll=lambda: None)

    monkeypatch.setattr(scheduler, "_spawn_process", spawn)
    for module in (resources, scheduler):
        monkeypatch.setattr(module, "count_usable_cores", lambda: 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,5")
    monkeypatch.setattr(resources, "_find_usable_gpus", lambda candidates: [0, 2])
    return environments


def test_cores_and_gpus_are_not_oversubscribed(store, started):
    store.queue.add_runs([Submission("", "", settings={"training.device": "auto"})] * 3, concurrency=4)
    store.queue.add_runs([Submission("", "", settings={"training.device": "cpu"})], concurrency=2)
    scheduler.Scheduler(store).poll_workers()
    assert [(env["OMP_NUM_THREADS"], env["CUDA_VISIBLE_DEVICES"]) for env in started] == [
        ("2", "3"),
        ("2", "5"),
        ("2", "3"),
    ]


def test_run_deleted_during_scheduling_does_not_block_the_queue(store, started, monkeypatch):
    gone, _ = store.queue.add_runs([Submission("", "")] * 2)
    waiting = store.queue.list_waiting_runs()
    monkeypatch.setattr(store.queue, "list_waiting_runs", lambda: waiting)
    store.delete_run(gone)
    scheduler.Scheduler(store).poll_workers()
    assert len(started) == 1


def test_worker_that_dies_before_it_claims_its_run_fails_it(store, tmp_path, monkeypatch):
    (tmp_path / "sympy.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]))
    [run] = store.queue.add_runs([Submission("", "")])
    scheduler.run_scheduler(store)
    assert store.find_run(run).status == "failed"
    assert "a broken installation" in store.find_run(run).message
