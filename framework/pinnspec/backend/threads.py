"""Using several CPU threads only for operations that are large enough.

A step is thousands of operations of some microseconds each. Threads do not speed those up, and when another program
occupies one of the cores, synchronization makes them a hundred times slower.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

import scipy.linalg  # noqa: F401  It loads the BLAS that `_get_blas_controller` is to find.
import torch
from threadpoolctl import ThreadpoolController

_MIN_PARALLEL_OPERATIONS = 5e8
"""Floating-point operations: some milliseconds of one core."""

_max_thread_count: ContextVar[int] = ContextVar("allowed")


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Runs on one thread, and reserves torch's thread count for `use_threads_for`."""
    token = _max_thread_count.set(_max_thread_count.get(torch.get_num_threads()))
    try:
        with _set_thread_count(1):
            yield
    finally:
        _max_thread_count.reset(token)


def use_threads_for(operation_count: float) -> AbstractContextManager[None]:
    thread_count = _max_thread_count.get(1)
    return (
        _set_thread_count(thread_count)
        if thread_count > 1 and operation_count >= _MIN_PARALLEL_OPERATIONS
        else nullcontext()
    )


@contextmanager
def _set_thread_count(thread_count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    with _get_blas_controller().limit(limits=thread_count):
        torch.set_num_threads(thread_count)
        try:
            yield
        finally:
            torch.set_num_threads(previous_count)


@cache
def blas_has_avx512() -> bool:
    return any(
        library.get("architecture") in ("SkylakeX", "Cooperlake", "SapphireRapids")
        for library in _get_blas_controller().info()
    )


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
