"""Choosing the device of a run, and the sizes that suit it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from pinnspec.backend import devices
from pinnspec.system_limits import count_usable_cores
from pinnspec.training.config import OptionError, SolverConfig

_MAX_USEFUL_CORE_COUNT = 4
"""Only the large products of a step use several cores, so more of them add little."""
_MAX_GPU_WEIGHT_COUNT = 12_000


@dataclass(frozen=True)
class SizeLimits:
    """How large the defaults may be on a device. The default values are those for a CPU."""

    max_weight_count: int = 4000
    """On a CPU core, a Gauss-Newton step on this many weights takes about a second."""
    rows_per_weight: float = 2.5
    """With fewer residual rows for each weight, the network overfits its points."""
    point_count_range: tuple[int, int] = (500, 6000)
    max_task_gram_entries: float = 7e7
    """Of all tasks' Gram matrices together. With their copies, that is under 2 GB."""
    max_width: int = 64


def get_size_limits(device: str) -> SizeLimits:
    """Returns the limits for a resolved device: on a GPU, as far as its float64 rate and its memory allow."""
    cpu_limits = SizeLimits()
    if device == "cpu":
        return cpu_limits
    gpu = _find_gpu(device)
    speedup = gpu.estimate_rate("float64") / devices.estimate_cpu_rate("float64", 1)
    max_weight_count = min(
        _MAX_GPU_WEIGHT_COUNT,
        cpu_limits.max_weight_count * speedup ** (1 / 3),
        gpu.max_column_count,
    )
    return replace(
        cpu_limits,
        max_weight_count=int(max_weight_count),
        max_task_gram_entries=min(cpu_limits.max_task_gram_entries, gpu.max_column_count**2),
    )


def choose_device(requested: str, precision: str, dimension: int) -> str:
    """Resolves `training.device`, without initializing a GPU.

    `auto` is the fastest GPU if that outperforms the CPU in `precision`. A problem whose `dimension`, the number of its
    coordinates and parameters, is 1 stays on the CPU, which solves most of them in the time that CUDA needs to start.
    """
    if requested != "auto":
        if requested != "cpu":
            _find_gpu(requested)
        return requested
    gpu = max(devices.list_gpus(), key=lambda gpu: gpu.estimate_rate(precision), default=None)
    cpu_rate = devices.estimate_cpu_rate(precision, min(count_usable_cores(), _MAX_USEFUL_CORE_COUNT))
    if gpu is None or dimension == 1 or gpu.estimate_rate(precision) <= cpu_rate:
        return "cpu"
    return f"cuda:{gpu.index}" if gpu.index else "cuda"


def require_working_device(device: str) -> None:
    """Raises `OptionError` if a resolved device cannot run torch's kernels. This initializes a GPU."""
    if device != "cpu" and (error_message := devices.diagnose_gpu(_find_gpu(device).index)):
        raise OptionError("training.device", f"torch {torch.__version__} cannot use {device}: {error_message}")


def resolve_with_cpu_fallback(
    config: SolverConfig,
    resolve: Callable[[SolverConfig], SolverConfig],
    is_resumed: bool,
    log_message: Callable[[str], None],
) -> SolverConfig:
    """Returns `resolve(config)`, or the same on the CPU if that raises `OptionError` and the GPU was not required.

    A GPU is required if a new run names one. A resumed run continues wherever it can.
    """
    try:
        return resolve(config)
    except OptionError as error:
        if config.training.device == "cpu" or not (is_resumed or config.training.device == "auto"):
            raise
        reason = str(error)
    config = config.with_training(device="cpu")
    try:
        config = resolve(config)
    except OptionError:
        if not is_resumed:
            raise
        # The limit on growth was chosen for the GPU's memory.
        config = resolve(replace(config, model=config.model.model_copy(update={"max_width": None})))
    log_message(f"Training runs on the CPU, because {reason}.")
    return config


def _find_gpu(device: str) -> devices.Gpu:
    index = int(device.partition(":")[2] or 0)
    gpus = devices.list_gpus()
    if index >= len(gpus):
        raise OptionError("training.device", f"this machine has no device {device}")
    return gpus[index]
