"""The matrix products that training spends most of its time in.

torch's BLAS leaves out AVX-512 on AMD processors, and is slow on thin matrices. On a CPU, large products therefore go
to oneDNN, which is part of torch but has no float64, or to the BLAS of NumPy and SciPy.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import get_blas_funcs
from torch import Tensor

from pinnspec.backend.threads import blas_has_avx512, use_threads_for

_MIN_EXTERNAL_MULTIPLICATIONS = 2**17
"""Below this, the overhead of calling another library exceeds its gain."""
_MAX_UNPACKED_MULTIPLICATIONS = 10**6
"""With AVX-512, OpenBLAS takes a product of up to so many multiplications without first copying its factors. A long
one is therefore quicker in strips of `_STRIP_WIDTH` columns."""
_STRIP_WIDTH = 192
_MIN_HUGE_PAGE_ENTRIES = 2**20
"""From this size, allocating an array takes longer than filling it."""
_MIRROR_BAND_WIDTH = 32
_GPU_BAND_WIDTH = 512
"""The rows of a Gram matrix per product on a GPU: enough to saturate it, and few enough to skip the lower triangle."""
_MAX_ONE_HOT_ENTRIES = 2**22


def multiply_batched(left: Tensor, right: Tensor) -> Tensor:
    """As `torch.bmm`: (chunks, rows, inner) times (chunks, inner, columns)."""
    chunks, rows, inner = left.shape
    columns = right.shape[2]
    if inner == 1:
        return left * right
    is_traced = left.requires_grad or right.requires_grad or torch.compiler.is_compiling()
    if is_traced or not left.is_cpu or chunks * rows * inner * columns < _MIN_EXTERNAL_MULTIPLICATIONS:
        return torch.bmm(left, right)
    use_strips = (
        rows * inner * _STRIP_WIDTH <= _MAX_UNPACKED_MULTIPLICATIONS < rows * inner * columns
        and right.is_contiguous()
        and blas_has_avx512()
    )
    if not use_strips and chunks == 1 and _is_onednn_suitable(left.dtype, rows, inner, columns):
        with use_threads_for(2 * rows * inner * columns):
            return _multiply_with_onednn(left[0], right[0])[None]
    result = left.new_empty(chunks, rows, columns)
    matrix = left.numpy()
    values = right.numpy()
    out = result.numpy()
    strip_column_count = columns - columns % _STRIP_WIDTH if use_strips else 0
    with np.errstate(all="ignore"):
        if strip_column_count:
            np.matmul(
                matrix[:, None],
                _view_as_strips(values[..., :strip_column_count]),
                out=_view_as_strips(out[..., :strip_column_count]),
            )
        np.matmul(matrix, values[..., strip_column_count:], out=out[..., strip_column_count:])
    return result


def add_upper_product(total: Tensor, factor: Tensor) -> None:
    """Adds factor @ factor.T to the upper triangle of a contiguous matrix, for about half the work."""
    size, inner = factor.shape
    # Without AVX-512, OpenBLAS's symmetric product is about a third faster than oneDNN's bands.
    is_large = factor.is_cpu and size >= 400 and inner >= 128
    use_onednn = is_large and blas_has_avx512() and _is_onednn_suitable(factor.dtype, size, inner, size)
    with use_threads_for(size * size * inner):
        if factor.is_cpu and not use_onednn:
            # BLAS is column-major, so it sees both matrices transposed.
            factor_array = factor.contiguous().numpy().T
            total_array = total.numpy().T
            get_blas_funcs("syrk", [factor_array])(
                1.0, factor_array, beta=1.0, c=total_array, trans=True, lower=True, overwrite_c=True
            )
            return
        factor = factor.contiguous()
        band = max(96, size // 160 * 16) if use_onednn else _GPU_BAND_WIDTH
        for start in range(0, size, band):
            left = factor[start : start + band]
            right = factor[start:].T
            if use_onednn:
                total[start : start + band, start:].add_(_multiply_with_onednn(left, right))
            else:
                total[start : start + band, start:].addmm_(left, right)


def add_rows_by_index(totals: Tensor, index: Tensor, rows: Tensor) -> None:
    """Adds `rows[i]` to `totals[index[i]]`, in a fixed order, so that runs repeat exactly."""
    if totals.is_cpu:
        totals.index_add_(0, index, rows)
    elif len(totals) * len(rows) <= _MAX_ONE_HOT_ENTRIES:  # On a GPU, `index_add_` uses atomic additions.
        totals.addmm_((torch.arange(len(totals), device=index.device)[:, None] == index).to(rows.dtype), rows)
    else:
        totals.index_put_((index,), rows, accumulate=True)


def mirror_upper_triangle(upper: Tensor) -> Tensor:
    """Copies each matrix's upper triangle to its lower one, in place, in bands that stay in the cache."""
    if not upper.is_cpu:
        return upper.triu_().add_(upper.triu(1).mT)
    upper_mask = upper.new_ones(_MIRROR_BAND_WIDTH, _MIRROR_BAND_WIDTH, dtype=torch.bool).triu_()
    for start in range(0, upper.shape[-1], _MIRROR_BAND_WIDTH):
        band = slice(start, start + _MIRROR_BAND_WIDTH)
        rest = slice(start + _MIRROR_BAND_WIDTH, None)
        corner = upper[..., band, band]
        corner.copy_(torch.where(upper_mask[: corner.shape[-1], : corner.shape[-1]], corner, corner.mT))
        upper[..., rest, band] = upper[..., band, rest].mT
    return upper


def allocate_empty(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_empty`. NumPy asks Linux for huge pages, so its large arrays are allocated several times faster."""
    return _from_numpy(np.empty, like, shape) if _is_huge(like, shape) else like.new_empty(shape)


def allocate_zeros(like: Tensor, *shape: int) -> Tensor:
    """As `like.new_zeros`, in the same pages as `allocate_empty`."""
    return _from_numpy(np.zeros, like, shape) if _is_huge(like, shape) else like.new_zeros(shape)


def _is_huge(like: Tensor, shape: tuple[int, ...]) -> bool:
    return like.is_cpu and math.prod(shape) >= _MIN_HUGE_PAGE_ENTRIES


def _from_numpy(create: Callable[..., np.ndarray], like: Tensor, shape: tuple[int, ...]) -> Tensor:
    return torch.from_numpy(create(shape, like.new_empty(0).numpy().dtype))


def _view_as_strips(matrices: np.ndarray) -> np.ndarray:
    """A view (chunks, strips, rows, columns)."""
    return matrices.reshape(*matrices.shape[:2], -1, _STRIP_WIDTH).swapaxes(1, 2)


def _is_onednn_suitable(dtype: torch.dtype, *sizes: int) -> bool:
    is_large = min(sizes) >= 8 and sizes[0] * sizes[1] * sizes[2] >= 2**21
    return dtype == torch.float32 and is_large and torch.backends.mkldnn.is_available()


def _multiply_with_onednn(left: Tensor, right: Tensor) -> Tensor:
    # A non-contiguous matrix would get a reference kernel that is a thousand times slower.
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), weight, None, "none", [], "")
