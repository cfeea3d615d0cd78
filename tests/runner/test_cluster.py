"""A sweep on a real Ray cluster, which never reaches beyond the loopback address."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from tests.runner.support import (
    ENDLESS,
    assert_same_training,
    get_checkpointed_runs,
    invoke_cli,
    invoke_json,
    make_set_arguments,
    run_uninterrupted,
    spawn_cli,
    wait_until,
)

pytestmark = pytest.mark.skipif(
    find_spec("ray") is None and os.environ.get("CI") != "true", reason="needs Ray: pip install 'pinnspec[ray]'"
)

LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this makes Ray take 127.0.0.1 as its address, and not look for the route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "disabled",
}


@pytest.fixture
def cluster(monkeypatch):
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, value in (LOOPBACK_ONLY | {"RAY_TMPDIR": directory}).items():
            monkeypatch.setenv(name, value)
        script = [sys.executable, str(Path(__file__).with_name("two_nodes.py"))]
        with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield process
            process.communicate(timeout=120)


def test_sweep_reports_live_and_survives_the_loss_of_a_node(store, spec, cluster, tmp_path):
    address = next(line for line in cluster.stdout if line.startswith("address")).split()[1]
    assert address.startswith("127.0.0.1:")

    def resumed():
        return [
            run for run in store.list_runs() if any("Resumed after step" in line.text for line in store.get_log(run.id))
        ]

    def lost():
        return [run for run in store.list_runs() if any("was lost" in line.text for line in store.get_log(run.id))]

    with spawn_cli(
        "sweep", spec, "--ray", address, *make_set_arguments(ENDLESS), "--set", "sweep.seed=[0, 1]", "--json"
    ) as driver:
        wait_until(lambda: len(get_checkpointed_runs(store)) == 2)
        print(file=cluster.stdin, flush=True)
        [victim] = wait_until(lost)
        [survivor] = [run for run in store.list_runs() if run.id != victim.id]
        invoke_cli("stop", survivor.id)
        wait_until(resumed)
        wait_until(lambda: store.find_run(victim.id).steps > victim.steps)
        driver.send_signal(signal.SIGINT)
        printed, messages = driver.communicate(timeout=120)
    assert driver.returncode == 0, messages
    assert [run["status"] for run in json.loads(printed)] == ["stopped", "stopped"]
    invoke_json("resume", victim.id, "--steps", store.find_run(victim.id).steps + 10)
    assert_same_training(store, victim.id, run_uninterrupted(store, victim.id, tmp_path))


def test_local_ray_address_is_rejected(spec):
    assert "running cluster" in invoke_cli("sweep", spec, "--set", "sweep.seed=[0]", "--ray", "local", status=2).stderr
