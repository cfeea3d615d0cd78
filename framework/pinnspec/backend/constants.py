"""Constant tensors for use inside a step, which must not upload anything on a GPU."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor


def get_scalar(value: float, like: Tensor) -> Tensor:
    """Returns a read-only tensor of no dimensions, with the dtype and the device of `like`."""
    return _upload_once(value, like.dtype, like.device) if _is_cacheable(like) else like.new_full((), value)


def get_vector(values: Sequence[float], like: Tensor) -> Tensor:
    """Returns a read-only vector, with the dtype and the device of `like`."""
    return _upload_once(tuple(values), like.dtype, like.device) if _is_cacheable(like) else like.new_tensor(values)


def get_index(indices: Sequence[int], like: Tensor) -> Tensor | list[int]:
    """Returns `indices` in a form with which `like` can be indexed without an upload."""
    return _upload_once(tuple(indices), torch.int64, like.device) if _is_cacheable(like) else list(indices)


def _is_cacheable(like: Tensor) -> bool:
    """A tracer's tensors are subclasses, and must not be mixed with real ones."""
    return not like.is_cpu and type(like) is Tensor and not torch.compiler.is_compiling()


@cache  # A CUDA graph stores the address, so an entry must never be evicted.
def _upload_once(values: float | tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)
