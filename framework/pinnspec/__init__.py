"""Solve PDEs, and families of them, from a short YAML file.

    run = pinnspec.run("burgers")
    solution = pinnspec.load(run)
    solution(x=x, t=0.5)

The names here are those of `pinnspec.api` and `pinnspec.queries`, which are imported on first use so that the command
line starts quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pinnspec.errors import InputError, TrainingError

if TYPE_CHECKING:
    from pinnspec.api import check, compare, delete, export, load, predict, resume, run, runs, show, stop, sweep
    from pinnspec.queries import calibrate, optimize, outputs, propagate

# torch and OpenBLAS read these as they load. By default their idle threads spin, and starve whatever shares a core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2^18 clock cycles, or about 0.1 ms

_QUERY_NAMES = ("calibrate", "optimize", "outputs", "propagate")

__all__ = [
    "InputError",
    "TrainingError",
    "calibrate",
    "check",
    "compare",
    "delete",
    "export",
    "load",
    "optimize",
    "outputs",
    "predict",
    "propagate",
    "resume",
    "run",
    "runs",
    "show",
    "stop",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("pinnspec.queries" if name in _QUERY_NAMES else "pinnspec.api"), name)
    raise AttributeError(f"module 'pinnspec' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
