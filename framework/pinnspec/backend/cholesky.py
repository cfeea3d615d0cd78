"""Solving with a positive definite matrix."""

from collections.abc import Callable

import torch
from scipy.linalg import get_lapack_funcs
from torch import Tensor

from pinnspec.backend.streams import map_concurrently
from pinnspec.backend.threads import use_threads_for

_MAX_DIRECT_INVERSE_SIZE = 768


def factorize_cholesky(upper: Tensor) -> Callable[[Tensor], Tensor] | None:
    """Returns a solver for the matrix with this upper triangle, or None if it is not positive definite."""
    with use_threads_for(len(upper) ** 3 / 3):
        if upper.is_cpu:  # SciPy's is about twice as fast as torch's.
            array, has_failed = get_lapack_funcs("potrf", [upper.numpy()])(upper.numpy().T, lower=True, clean=False)
            lower = torch.from_numpy(array)
            has_failed = has_failed or not lower[-1, -1].isfinite()
        else:
            lower, has_failed = torch.linalg.cholesky_ex(upper.T)
    if has_failed:
        return None

    def solve_system(right: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(lower, right.to(lower.dtype)[:, None], upper=False)
        return torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0].to(right.dtype)

    return solve_system


def factorize_on_device(upper: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """As `factorize_cholesky`, without a host read: returns a solver, and a boolean tensor that says if it is valid.

    A triangular solve with one vector is sequential, and leaves a GPU idle. So the factor is inverted once, and each
    solve is two matrix-vector products.
    """
    lower, info = torch.linalg.cholesky_ex(upper.T)
    inverse = torch.zeros_like(lower)
    _invert_lower_triangle(lower, inverse)
    return lambda right: (inverse @ right) @ inverse, info == 0


def solve_small_system(matrix: Tensor, right: Tensor) -> Tensor:
    """Solves a positive definite system of a few unknowns, without a host read. A singular one gives inf or NaN."""
    if matrix.is_cpu:
        return torch.linalg.solve_ex(matrix, right)[0]
    # torch may hand an LU solve to MAGMA, which a CUDA graph cannot capture. This is Gauss-Jordan elimination.
    system = torch.column_stack([matrix, right])
    for pivot in range(len(matrix)):
        row = system[pivot] / system[pivot, pivot]
        system = system.addcmul(system[:, pivot, None], row, value=-1)
        system[pivot] = row
    return system[:, -1]


def _invert_lower_triangle(lower: Tensor, out: Tensor) -> None:
    """Writes the inverse to the zeros in `out`. Halving recursively moves most of the work into matrix products."""
    size = len(lower)
    if size <= _MAX_DIRECT_INVERSE_SIZE:
        identity = torch.eye(size, dtype=lower.dtype, device=lower.device)
        out.copy_(torch.linalg.solve_triangular(lower, identity, upper=False))
        return
    top = slice(0, size // 2)
    bottom = slice(size // 2, size)
    map_concurrently(lambda half: _invert_lower_triangle(lower[half, half], out[half, half]), [top, bottom])
    out[bottom, top].addmm_(out[bottom, bottom], lower[bottom, top] @ out[top, top], alpha=-1)
