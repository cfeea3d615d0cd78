"""Which GPUs work, and how fast they are."""

import math
import warnings
from dataclasses import dataclass

import torch

from pinnspec.errors import InputError

_FLOAT64_LANES = {(6, 0): 32, (7, 0): 32, (8, 0): 32, (9, 0): 64, (10, 0): 64}
"""Float64 multiply-adds per clock cycle and multiprocessor on data-center GPUs, by compute capability."""
_CONSUMER_FLOAT64_LANES = 2
_FLOAT32_LANES = 64
"""The least of any GPU that torch supports."""
_GPU_CLOCK_HERTZ = 1.5e9
_BYTES_PER_MATRIX_ENTRY = 400
"""For each entry of J'J, a step's graph, its eager run and the correction each store about 12 values."""
_CORE_FLOAT64_RATE = 5e10
"""Operations per second that one CPU core sustains in a Gauss-Newton step. See docs/benchmarks.md."""


@dataclass(frozen=True)
class Gpu:
    """A CUDA device, described without creating a context on it."""

    index: int
    name: str
    memory_bytes: int
    multiprocessor_count: int
    capability: tuple[int, int]

    @property
    def max_column_count(self) -> int:
        """The most unknowns of a least-squares problem, with three rows for each, that fit in the memory."""
        return math.isqrt(self.memory_bytes // _BYTES_PER_MATRIX_ENTRY)

    def estimate_rate(self, precision: str) -> float:
        """Returns the approximate peak of floating-point operations per second in `precision`."""
        float64_lanes = _FLOAT64_LANES.get(self.capability, _CONSUMER_FLOAT64_LANES)
        lane_count = float64_lanes if precision == "float64" else _FLOAT32_LANES
        return 2 * lane_count * self.multiprocessor_count * _GPU_CLOCK_HERTZ


def estimate_cpu_rate(precision: str, thread_count: int) -> float:
    """Returns the approximate floating-point operations per second of `thread_count` cores in `precision`."""
    return _CORE_FLOAT64_RATE * thread_count * (1 if precision == "float64" else 2)


def list_gpus() -> list[Gpu]:
    """Returns the GPUs that torch sees; none if it was built without CUDA, or if the driver does not suit it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of an old driver or card, which `diagnose_gpu` reports.
        try:
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            devices = [torch.cuda.get_device_properties(index) for index in range(count)]
        except RuntimeError:
            return []
    return [
        Gpu(index, device.name, device.total_memory, device.multi_processor_count, (device.major, device.minor))
        for index, device in enumerate(devices)
    ]


def diagnose_gpu(index: int) -> str | None:
    """Runs a kernel of torch, cuBLAS and cuSOLVER on a GPU. Returns the error message, or None if they work."""
    try:
        identity = torch.eye(8, dtype=torch.float64, device=torch.device("cuda", index))
        torch.linalg.cholesky(identity @ identity).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def validate_device(name: str | torch.device) -> None:
    """Raises `InputError` unless `name` is the CPU or a CUDA device of this machine."""
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if {"cuda": "cuda:0", "cpu:0": "cpu"}.get(str(name), str(name)) not in available:
        raise InputError(f"this machine has no device '{name}'; torch {torch.__version__} sees {', '.join(available)}")


if __name__ == "__main__":
    # The runner, which does not import torch, reads this output.
    print(*(gpu.index for gpu in list_gpus() if diagnose_gpu(gpu.index) is None))
