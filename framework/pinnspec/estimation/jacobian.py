"""Chosen columns of the Jacobian of some batches, in the weights of each task's network."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from pinnspec.assembly.batch import Batch
from pinnspec.assembly.evaluation import compute_chunk_gradients
from pinnspec.backend.matmul import allocate_empty


def find_active_columns(batches: Iterable[Batch], task_weights: Tensor) -> Tensor:
    """Returns the indices of the weights on which some value depends. The inputs of new units are not among them."""
    is_active = torch.zeros_like(task_weights[0], dtype=torch.bool)
    for batch in batches:
        values, pullback = batch(task_weights)
        is_active |= compute_chunk_gradients(pullback, torch.ones_like(values)).ne(0).any(0)
    return is_active.nonzero()[:, 0]


def iterate_jacobian_blocks(batch: Batch, task_weights: Tensor, columns: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields each term's values (chunk_count, point_count) and their derivatives, with a first axis of `columns`.

    Args:
        columns: Indices into a row of `task_weights`, in ascending order.
    """
    values, pullback = batch(task_weights)
    chunk_count, term_count, point_count = values.shape
    for term, cotangent in enumerate(torch.eye(term_count, dtype=values.dtype, device=values.device)):
        transposed = allocate_empty(values, len(columns), chunk_count, point_count)
        start, last = task_weights.shape[1], len(columns)
        for block in pullback(cotangent[:, None]):
            start -= block.weight_count
            first = int(torch.searchsorted(columns, start))
            if first < last:
                block.write_selected(columns[first:last] - start, transposed[first:last])
            last = first
        yield values[:, term], transposed
