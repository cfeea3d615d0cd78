"""Small problems, and real `pinnspec` processes."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import psutil
from tests.problems import ODE
from typer.testing import CliRunner

from pinnspec.cli import app

DECAY = ODE + (
    "model: {kind: pinn, width: 6, depth: 1, max_width: 6}\n"
    "points: {kind: random, count: 16}\n"
    "training: {steps: 20, device: cpu}\n"
)
MEASURED = DECAY.replace("-u\n", "-k*u\n  unknowns: {k: {initial: 2}}\n  data: [{file: readings.csv}]\n")

ENDLESS = (
    "training.optimizer={kind: adam, steps: 100000000, learning_rate: 1e-4}",
    "training.steps=100000000",
    "training.max_seconds=300",
    "training.tolerance=0",
)
"""Training that lasts until it is stopped, on a schedule that a lower limit on steps leaves as it is."""


def write_spec(directory, text=DECAY, name="decay.yaml"):
    (directory / name).write_text(text, encoding="utf-8")
    return directory / name


def make_set_arguments(overrides):
    return [word for override in overrides for word in ("--set", override)]


def invoke_cli(*arguments, status=0):
    """Runs a command in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def invoke_json(*arguments, status=0):
    return json.loads(invoke_cli(*arguments, "--json", status=status).stdout)


@contextmanager
def spawn_cli(*arguments, **options):
    """A command in a process of its own, which does not outlive the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-m", "pinnspec", *map(str, arguments)], **pipes, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def wait_until(condition, timeout_seconds=180):
    """Polls `condition` until it returns a truthy value, and returns that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.1)
    return value


def get_checkpointed_runs(store):
    """The running runs that have stored a checkpoint and some steps."""
    assert [run.message for run in store.list_runs(status="failed")] == []
    return [
        run for run in store.list_runs(status="running") if run.steps and store.get_checkpoints(run.id).list_paths()
    ]


def assert_same_training(store, interrupted, uninterrupted):
    """Weights and curves agree to the last bit, so no step is missing or doubled."""
    assert store.get_weights(interrupted) == store.get_weights(uninterrupted)
    actual, expected = store.curves(interrupted), store.curves(uninterrupted)
    assert actual.keys() == expected.keys()
    for name, curve in expected.items():
        np.testing.assert_array_equal(actual[name].steps, curve.steps, err_msg=name)
        np.testing.assert_array_equal(actual[name].values, curve.values, err_msg=name)


def run_uninterrupted(store, run, directory):
    """A new run of another's resolved spec."""
    return invoke_json("run", write_spec(directory, store.get_details(run).resolved, "twin.yaml"))["id"]
