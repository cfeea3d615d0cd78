"""Splitting points into chunks of equal length, each of one task, so that one pass evaluates many tasks."""

import numpy as np

_CHUNKS_PER_TASK = 6
"""With unequal point counts, the mean number of chunks per task. More chunks need less padding."""
_STATIC_CHUNKS_PER_TASK = 2
"""The same on a GPU, where padding is cheap, but each chunk has a Gram matrix of its own."""
_ALIGNMENT = 16
"""Chunks of whole SIMD vectors keep every row of a layer aligned, which saves a tenth of the time."""
_MIN_ALIGNED_SIZE = 101
_CACHE_ALIASING_PERIOD = 256
"""Rows that are a multiple of this apart compete for the same cache sets."""


def split_into_chunks(task_index: np.ndarray, max_size: int, is_static: bool = False) -> np.ndarray:
    """Returns (chunks, points) indices into `task_index`, sorted by task, with -1 for padding.

    Args:
        task_index: (points,) The task of each point.
        max_size: The maximum chunk length, before alignment.
        is_static: Whether the shape may depend only on the numbers of points and of tasks, and not on how the points
            are distributed over the tasks. The unused capacity then becomes final chunks of padding only.
    """
    order = np.argsort(task_index, kind="stable")
    counts = np.bincount(task_index)
    counts = counts[counts > 0]
    if len(counts) == 1 or (counts.min() == counts.max() and not is_static):
        size = int(counts[0])
    else:
        size = max(1, int(counts.mean()) // (_STATIC_CHUNKS_PER_TASK if is_static else _CHUNKS_PER_TASK))
    size = _divide_rounding_up(size, _divide_rounding_up(size, max_size))
    if size >= _MIN_ALIGNED_SIZE:
        size = _divide_rounding_up(size, _ALIGNMENT) * _ALIGNMENT
    if size % _CACHE_ALIASING_PERIOD == 0:
        size += _ALIGNMENT
    padding = -counts % size
    max_padding = len(counts) * (size - 1) if is_static else padding.sum()
    indices = np.full((len(task_index) + max_padding) // size * size, -1)
    indices[np.arange(len(task_index)) + np.repeat(np.cumsum(padding) - padding, counts)] = order
    return indices.reshape(-1, size)


def fill_padding(point_indices: np.ndarray) -> np.ndarray:
    """Replaces the padding in (chunks, points) indices by the index of a point, so that it evaluates to finite values.

    That is the chunk's first point, or for a chunk of padding only, that of the last chunk with points.
    """
    first_indices = point_indices[:, 0]
    used_indices = first_indices[first_indices >= 0]
    first_indices = np.where(first_indices < 0, used_indices[-1] if len(used_indices) else 0, first_indices)
    return np.where(point_indices < 0, first_indices[:, None], point_indices)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
