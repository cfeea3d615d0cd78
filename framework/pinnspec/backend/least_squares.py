"""Damped linear least squares by a QR factorization that takes its rows in blocks."""

import torch
from scipy.linalg.lapack import dtpqrt
from torch import Tensor

from pinnspec.backend.threads import use_threads_for

_PANEL_WIDTH = 48


class TriangularFactor:
    """The upper triangle R with R'R = J'J + mu I. Its memory does not depend on the number of rows of J.

    Unlike a Cholesky factorization of J'J, it resolves singular values down to about 1e-13 of the largest.

    Args:
        column_count: The number of columns of J.
        damping: mu.
        like: A float64 tensor on the device.
    """

    def __init__(self, column_count: int, damping: float, like: Tensor) -> None:
        self.damping = damping
        # LAPACK is column-major, so it sees this lower triangle as R.
        self._lower = like.new_zeros(column_count, column_count)
        self._lower.diagonal().fill_(damping**0.5)
        self._pending_blocks: list[Tensor] = []
        """On a GPU, rows that are not in R yet. Each update there costs a whole factorization, so they are batched."""

    def add_rows(self, transposed: Tensor) -> None:
        """Appends rows to J. `transposed` has shape (column_count, row_count), and is overwritten."""
        self._update(transposed.contiguous(), is_triangular=False)

    def add_damping(self, damping: float) -> None:
        self.damping += damping
        diagonal = torch.zeros_like(self._lower)
        diagonal.diagonal().fill_(damping**0.5)
        self._update(diagonal, is_triangular=True)

    def solve_upper(self, right: Tensor) -> Tensor:
        """Returns R^-1 times `right`, of shape (column_count, any)."""
        self._merge_pending_blocks()
        return torch.linalg.solve_triangular(self._lower.T, right, upper=True)

    def solve_lower(self, right: Tensor) -> Tensor:
        """Returns R'^-1 times `right`, of shape (column_count, any)."""
        self._merge_pending_blocks()
        return torch.linalg.solve_triangular(self._lower, right, upper=False)

    def solve_normal(self, right: Tensor) -> Tensor:
        """Returns (R'R)^-1 times `right`. For right = J'r, J times the error is about eps cond(R) |r|."""
        return self.solve_upper(self.solve_lower(right))

    def _merge_pending_blocks(self) -> None:
        if self._pending_blocks:
            stacked = torch.cat([self._lower, *self._pending_blocks], 1)
            self._pending_blocks = []
            self._lower = torch.linalg.qr(stacked.T, mode="r")[1].T

    def _update(self, transposed: Tensor, is_triangular: bool) -> None:
        column_count, row_count = transposed.shape
        if not transposed.is_cpu:
            self._pending_blocks.append(transposed.clone())
            if sum(block.shape[1] for block in self._pending_blocks) >= column_count:
                self._merge_pending_blocks()
            return
        with use_threads_for(2 * row_count * column_count**2):
            trapezoid_rows = row_count if is_triangular else 0
            panel_width = min(_PANEL_WIDTH, column_count)
            dtpqrt(
                trapezoid_rows,
                panel_width,
                self._lower.numpy().T,
                transposed.numpy().T,
                overwrite_a=True,
                overwrite_b=True,
            )
