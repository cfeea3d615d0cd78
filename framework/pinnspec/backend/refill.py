"""Copying the tensors of one object graph into those of another with the same structure.

A CUDA graph reads fixed addresses, and has every Python value built in. It is therefore valid for a new object only if
that differs from the captured one in nothing but the contents of its tensors, which are then copied in place.
"""

from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor


class StructureMismatchError(Exception):
    """Two objects differ in more than the contents of their tensors. The message is the path to the difference."""


def refill_tensors(target: object, source: object) -> None:
    """Copies each tensor in `source` into the corresponding tensor in `target`.

    The traversal follows containers, attributes, partial functions, bound methods and closures, and skips the objects
    that both share. It also skips the attributes that a class lists in `host_attributes`, which no step may read.

    Raises:
        StructureMismatchError: Any other value, or a tensor's shape, strides or dtype, differs. Nothing was copied.
    """
    pairs: dict[int, tuple[Any, Any]] = {}
    _collect_pairs(target, source, "", pairs)
    for target_value, source_value in pairs.values():
        if isinstance(target_value, Tensor):
            _drop_broadcast_axes(target_value).copy_(_drop_broadcast_axes(source_value))


def _collect_pairs(target: Any, source: Any, path: str, pairs: dict[int, tuple[Any, Any]]) -> None:
    """Adds the corresponding objects below `target` and `source` to `pairs`, keyed by the identity of the target."""
    if target is source:
        return
    if type(target) is not type(source):
        raise StructureMismatchError(path)
    if isinstance(target, Tensor):
        # A target that occurs twice can receive only one source.
        is_unambiguous = pairs.setdefault(id(target), (target, source))[1] is source
        if not is_unambiguous or _get_layout(target) != _get_layout(source):
            raise StructureMismatchError(path)
    elif (target_children := _get_children(target)) is None:
        if not (np.array_equal(target, source) if isinstance(target, np.ndarray) else target == source):
            raise StructureMismatchError(path)
    elif pairs.get(id(target), (None, None))[1] is not source:
        pairs[id(target)] = target, source
        source_children = _get_children(source) or {}
        if list(target_children) != list(source_children):
            raise StructureMismatchError(path)
        for key, child in target_children.items():
            _collect_pairs(child, source_children[key], f"{path}/{key if isinstance(key, str | int) else '*'}", pairs)


def _get_children(value: Any) -> dict[Any, Any] | None:
    """Returns the parts of `value` by key, or None for a value that is compared as a whole."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"func": value.__func__, "self": value.__self__}
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return {"code": value.__code__, "closure": cells, "defaults": [value.__defaults__, value.__kwdefaults__]}
    if isinstance(value, type) or not getattr(value, "__dict__", None):
        return None
    skipped_names = getattr(value, "host_attributes", ())
    return {name: child for name, child in vars(value).items() if name not in skipped_names}


def _get_layout(tensor: Tensor) -> tuple[torch.Size, list[int], torch.dtype, torch.device]:
    strides = [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return tensor.shape, strides, tensor.dtype, tensor.device


def _drop_broadcast_axes(tensor: Tensor) -> Tensor:
    """Returns a view without repeated elements, which `copy_` rejects."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())] if 0 in tensor.stride() else tensor
