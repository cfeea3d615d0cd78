"""The cores, GPUs and memory that are available to runs on this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from functools import cache

from pinnspec.errors import InputError
from pinnspec.system_limits import count_usable_cores, get_available_memory_bytes, get_total_memory_bytes

MEMORY_PER_RUN_BYTES = 2 * 2**30
_GPU_PROBE_TIMEOUT_SECONDS = 120
THREAD_LIMIT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
"""The last is for Accelerate, the BLAS of macOS."""


def list_gpus() -> list[str]:
    """Returns the visible GPUs on which torch works, as CUDA_VISIBLE_DEVICES entries, without importing torch."""
    candidates = tuple(_list_visible_gpus())
    return [candidates[index] for index in _find_usable_gpus(candidates)] if candidates else []


def _list_visible_gpus() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        return [name for name in map(str.strip, visible.split(",")) if name not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    result = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return result.stdout.split() if result.returncode == 0 else []


@cache
def _find_usable_gpus(candidates: tuple[str, ...]) -> list[int]:
    """Returns indices into `candidates`. A child process tries each, so that this one holds no memory on them."""
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", "pinnspec.backend.devices"],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ",".join(candidates)},
            capture_output=True,
            text=True,
            timeout=_GPU_PROBE_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return []
    return [int(index) for index in result.stdout.splitlines()[-1].split()] if result.returncode == 0 else []


def get_default_concurrency() -> int:
    """Returns the default limit on simultaneous runs that were submitted individually."""
    core_count = count_usable_cores()
    preferred = max(2, core_count // 4, len(list_gpus()))
    return max(1, min(core_count, preferred, get_total_memory_bytes() // MEMORY_PER_RUN_BYTES))


def get_sweep_concurrency(runs: int, on_gpu: bool) -> int:
    """Returns the default limit for a sweep: one run per GPU or core, limited by the available memory."""
    slot_count = (len(list_gpus()) if on_gpu else 0) or count_usable_cores()
    return max(1, min(runs, slot_count, get_available_memory_bytes() // MEMORY_PER_RUN_BYTES))


def accepts_any_gpu(settings: Mapping[str, object]) -> bool:
    """Returns whether the scheduler may assign the run a GPU, which `cpu` and `cuda:N` rule out."""
    return settings.get("training.device") in ("auto", "cuda")


def make_thread_limit_environment(threads: int) -> dict[str, str]:
    """Returns the environment variables that limit a new process to `threads` threads."""
    return dict.fromkeys(THREAD_LIMIT_VARIABLES, str(threads))


def should_reserve_gpus(devices: Iterable[object], cluster_gpu_count: float, may_grow: bool) -> bool:
    """Returns whether a sweep's runs, with these values of `training.device`, reserve GPUs on a cluster.

    Raises:
        InputError: A run names a GPU, and the cluster has none and is not expected to grow.
    """
    devices = set(devices) - {"cpu"}
    requires_gpu = any(str(device).startswith("cuda") for device in devices)
    if requires_gpu and not cluster_gpu_count and not may_grow:
        raise InputError(
            "training.device names a GPU, but the Ray cluster has none; if it adds nodes on demand, give --workers"
        )
    return requires_gpu or bool(devices and cluster_gpu_count)
