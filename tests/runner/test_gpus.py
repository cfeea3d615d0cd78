"""How sweeps count and reserve GPUs."""

import importlib.util
import sys
from threading import Event
from unittest.mock import MagicMock

import pytest

from pinnspec import runner
from pinnspec.errors import InputError
from pinnspec.runner import resources
from pinnspec.runner.jobs import Job


def test_gpus_that_torch_cannot_use_are_not_counted(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "97,98")
    monkeypatch.setattr(resources, "count_usable_cores", lambda: 3)
    monkeypatch.setattr(resources, "get_available_memory_bytes", lambda: 2**40)
    assert resources.list_gpus() == []
    assert resources.get_sweep_concurrency(10, on_gpu=True) == 3


@pytest.mark.parametrize(
    ("devices", "gpu_count", "expected"),
    [(["auto"], 2, True), (["auto"], 0, False), (["cpu"], 2, False), (["cpu", "cuda:1"], 2, True), (["cuda"], 0, True)],
)
def test_runs_reserve_the_gpu_that_they_ask_for(devices, gpu_count, expected):
    assert resources.should_reserve_gpus(devices, gpu_count, may_grow=True) is expected


def test_a_gpu_is_not_awaited_on_a_fixed_cluster_without_one():
    with pytest.raises(InputError, match="cluster has none"):
        resources.should_reserve_gpus(["cuda"], 0, may_grow=False)


@pytest.mark.parametrize(
    ("device", "gpu_count", "overrides"), [("cpu", 0, ()), ("auto", 1, ()), ("cuda:3", 1, ("training.device=cuda",))]
)
def test_an_actor_trains_on_the_gpu_that_it_reserves(device, gpu_count, overrides, monkeypatch):
    ray = MagicMock()
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 2}}]
    create_actor = ray.remote.return_value.return_value.remote
    create_actor.side_effect = InterruptedError
    monkeypatch.setitem(sys.modules, "ray", ray)
    specification = importlib.util.find_spec(f"{runner.__name__}.cluster")
    cluster = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(cluster)
    with pytest.raises(InterruptedError):
        cluster.RemoteExecutor(device, True, Event())(Job("run", "", "", (), {}, 10), print, lambda: False)
    assert ray.remote.call_args.kwargs["num_gpus"] == gpu_count
    assert create_actor.call_args.args[0].overrides == overrides
