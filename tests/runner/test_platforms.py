"""Container limits and other operating systems, simulated on this one."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from pinnspec import system_limits
from pinnspec.runner import resources, scheduler
from pinnspec_storage import Submission

GIB = 2**30
CGROUP_V2 = {
    "membership": "0::/job/step\n",
    "job/cpu.max": "350000 100000\n",
    "job/memory.max": f"{7 * GIB}\n",
    "job/memory.stat": f"anon {2 * GIB}\nfile {4 * GIB}\n",
    "job/step/cpu.max": "max 100000\n",
    "job/step/memory.max": "max\n",
}
CGROUP_V1 = {
    "membership": "5:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n",
    "cpu/cpu.cfs_quota_us": "350000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": f"{7 * GIB}\n",
    "memory/memory.stat": f"total_rss {2 * GIB}\ntotal_cache {4 * GIB}\n",
}
UNLIMITED = {"membership": "3:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [(CGROUP_V2, (3, 7, 2, 2)), (CGROUP_V1, (3, 7, 2, 2)), (UNLIMITED, (64, 256, 64, 16)), ({}, (64, 256, 64, 16))],
)
def test_worker_counts_respect_container_limits(tmp_path, monkeypatch, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(system_limits, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=256 * GIB, available=200 * GIB))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert expected == (
        system_limits.count_usable_cores(),
        system_limits.get_total_memory_bytes() // GIB,
        resources.get_sweep_concurrency(100, on_gpu=False),
        resources.get_default_concurrency(),
    )


def test_worker_thread_limit_covers_accelerate():
    assert resources.make_thread_limit_environment(3)["VECLIB_MAXIMUM_THREADS"] == "3"


@pytest.mark.parametrize("allows_breakaway", [True, False])
def test_scheduler_is_detached_on_windows(store, monkeypatch, allows_breakaway):
    flags = {"CREATE_NEW_PROCESS_GROUP": 0x200, "CREATE_BREAKAWAY_FROM_JOB": 0x1000000, "CREATE_NO_WINDOW": 0x8000000}

    def create_process(command, creationflags, **options):
        if creationflags & flags["CREATE_BREAKAWAY_FROM_JOB"] and not allows_breakaway:
            raise PermissionError
        return SimpleNamespace(wait=lambda: None, creationflags=creationflags)

    store.queue.add_runs([Submission("", "")])
    monkeypatch.setattr(scheduler, "sys", SimpleNamespace(platform="win32", executable=sys.executable))
    windows_subprocess = SimpleNamespace(Popen=create_process, DEVNULL=subprocess.DEVNULL, **flags)
    monkeypatch.setattr(scheduler, "subprocess", windows_subprocess)
    assert scheduler.ensure_scheduler_running(store).creationflags == (0x9000200 if allows_breakaway else 0x8000200)
