"""Runs that are broken off, as real processes, and go on."""

import json
import signal

import psutil
import pytest
import torch
from tests.runner.support import (
    ENDLESS,
    MEASURED,
    assert_same_training,
    get_checkpointed_runs,
    invoke_cli,
    invoke_json,
    make_set_arguments,
    run_uninterrupted,
    spawn_cli,
    wait_until,
    write_spec,
)

import pinnspec
from pinnspec.backend.threads import use_threads_for
from pinnspec.errors import InputError


def resume_briefly(store, run):
    saved, _ = store.get_checkpoints(run).load_latest()
    return invoke_json("resume", run, "--steps", max(saved.step, store.find_run(run).steps) + 60)


@pytest.mark.parametrize("how", ["Ctrl-C", "stop", "kill -9"])
def test_interrupted_run_resumes_to_the_uninterrupted_result(store, spec, tmp_path, how):
    with spawn_cli("run", spec, *make_set_arguments(ENDLESS), "--json") as process:
        [run] = wait_until(lambda: get_checkpointed_runs(store))
        invoke_cli("resume", run.id, status=2)
        if how == "stop":
            invoke_cli("stop", run.id)
        else:
            process.send_signal(signal.SIGINT if how == "Ctrl-C" else signal.SIGKILL)
        printed, messages = process.communicate(timeout=120)
    if how == "kill -9":
        assert store.find_run(run.id).status == "interrupted"
    else:
        assert (process.returncode, json.loads(printed)["status"]) == (0, "stopped"), messages
    assert resume_briefly(store, run.id)["status"] == "finished"
    assert_same_training(store, run.id, run_uninterrupted(store, run.id, tmp_path))


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs a limit on another process's files")
def test_training_continues_on_a_full_disk(store, spec, tmp_path):
    with spawn_cli("run", spec, *make_set_arguments(ENDLESS)) as process:
        [run] = wait_until(lambda: get_checkpointed_runs(store))
        process.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        assert any("Training goes on" in line for line in process.stderr)
        assert store.get_weights(run.id)
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
        process.terminate()
        assert process.wait(timeout=120) == 0
    resume_briefly(store, run.id)
    assert_same_training(store, run.id, run_uninterrupted(store, run.id, tmp_path))


def test_finished_run_is_extended_past_a_damaged_checkpoint(store, spec, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PINNSPEC_CHECKPOINT_SECONDS", "0")
    run = pinnspec.run(spec, (*ENDLESS, "training.steps=450"))
    assert pinnspec.resume(run) == run
    for too_few in ({"steps": 450}, {"seconds": 1000}):
        with pytest.raises(InputError, match="--steps"):
            pinnspec.resume(run, **too_few)
    store.get_checkpoints(run.id).list_paths()[0].write_bytes(b"damaged")
    assert pinnspec.resume(run, steps=600).steps == 600
    assert "is damaged; going on from step" in caplog.text
    assert_same_training(store, run.id, run_uninterrupted(store, run.id, tmp_path))


def test_finished_run_without_a_valid_checkpoint_is_unchanged(store, spec):
    run = pinnspec.run(spec)
    weights = store.get_weights(run.id)
    for path in store.get_checkpoints(run.id).list_paths():
        path.write_bytes(b"damaged")
    with pytest.raises(InputError, match="--warm-start"):
        pinnspec.resume(run, steps=100)
    assert (store.find_run(run.id), store.get_weights(run.id)) == (run, weights)


def test_resumed_run_keeps_its_thread_count(store, spec):
    usual, seen = torch.get_num_threads(), set()
    torch.set_num_threads(usual + 1)
    try:
        run = pinnspec.run(spec, {"training.steps": 2})
    finally:
        torch.set_num_threads(usual)

    def watch(event):
        with use_threads_for(1e12):
            seen.add(torch.get_num_threads())

    pinnspec.resume(run, steps=4, watch=watch)
    assert (seen, torch.get_num_threads()) == ({usual + 1}, usual)


def test_warm_start_begins_where_its_parent_ended_and_records_it(store, spec):
    parent = pinnspec.run(spec, {"training.correct": False})
    overrides = {"training.correct": False, "training.steps": 1, "seed": 5}
    cold, warm = (pinnspec.run(spec, overrides, warm_start=start) for start in (None, parent))
    assert (cold.parent, warm.parent) == (None, parent.id)
    assert warm.error < 2 * parent.error < cold.error / 10


def test_run_loads_and_resumes_after_its_files_are_deleted(store, tmp_path):
    readings = write_spec(tmp_path, "t,u\n0.5,0.6065306597\n1,0.3678794412\n", "readings.csv")
    run = pinnspec.run(spec := write_spec(tmp_path, MEASURED), {"training.steps": 2})
    readings.unlink()
    spec.unlink()
    assert pinnspec.resume(run, steps=60).unknowns["k"] == pytest.approx(1, abs=0.01)
    assert pinnspec.load(run)(t=1.0) == pytest.approx(0.3679, abs=0.005)
