"""The cores and memory that this process may use, within the limits of its container or batch job."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def count_usable_cores() -> int:
    """Returns the number of physical cores available to this process. Hyper-threads slow matrix products down."""
    allowed_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    counts = [allowed_count, psutil.cpu_count(logical=False) or allowed_count]
    for directory in _iterate_cgroups("cpu"):
        values = _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(values) == 2 and min(values) > 0:
            quota, period = values
            counts.append(max(1, quota // period))
    return min(counts)


def get_total_memory_bytes() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _iterate_memory_limits())])


def get_available_memory_bytes() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _iterate_memory_limits())])


def _iterate_memory_limits() -> Iterator[tuple[int, int]]:
    """Yields each enclosing limit and its usage in bytes. The page cache is reclaimable, so it is not usage."""
    for directory in _iterate_cgroups("memory"):
        for limit in _read_integers(directory, "memory.max", "memory.limit_in_bytes"):
            statistics = dict(line.split() for line in _read_text(directory / "memory.stat").splitlines())
            yield limit, int(statistics.get("anon", statistics.get("total_rss", 0)))


def _iterate_cgroups(controller: str) -> Iterator[Path]:
    """Yields the directory of this process's control group (v1 or v2) and of each ancestor."""
    for line in _read_text(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            mount = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
            yield from (mount / ancestor for ancestor in (group, *group.parents))


def _read_integers(directory: Path, *names: str) -> list[int]:
    """Returns the non-negative integers in those of the files that exist. `max` and -1 mean no limit."""
    return [int(word) for name in names for word in _read_text(directory / name).split() if word.isdecimal()]


def _read_text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""
