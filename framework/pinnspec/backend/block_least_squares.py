"""Damped linear least squares by a QR factorization, for a matrix whose rows each touch few segments of the columns."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.linalg import qr
from scipy.linalg.lapack import dtpmqrt, dtpqrt
from torch import Tensor

from pinnspec.backend.block_matrix import FactorRow, solve_with_block_factor
from pinnspec.backend.threads import use_threads_for

_PANEL_WIDTH = 48

Rows = dict[int, np.ndarray]
"""Some rows of a matrix: their nonzero block in each segment of the columns."""


class BlockTriangularFactor:
    """The part of `TriangularFactor` that a correction needs, at a cost about proportional to the segment count.

    Args:
        sizes: The number of columns in each segment.
        damping: The factor on the identity that is added to J'J.
    """

    def __init__(self, sizes: Sequence[int], damping: float) -> None:
        self.damping = damping
        self._sizes = list(sizes)
        self._triangles = [np.eye(size, order="F") * damping**0.5 for size in sizes]
        """The factor of the damping and of the rows that touch one segment only."""
        self._coupling_rows: list[Rows] = []
        self._factor_rows: list[FactorRow] = []

    def add_rows(self, transposed: Tensor) -> None:
        """Appends rows to J. `transposed` has shape (column_count, row_count)."""
        parts = enumerate(part.numpy() for part in transposed.split(self._sizes))
        rows = {segment: np.array(part.T, order="F") for segment, part in parts if part.any()}
        if len(rows) == 1:
            self._absorb_rows(*rows.popitem())
        elif rows:
            self._coupling_rows.append(rows)
        self._factor_rows = []

    def add_damping(self, damping: float) -> None:
        self.damping += damping
        for segment, size in enumerate(self._sizes):
            self._absorb_rows(segment, np.eye(size, order="F") * damping**0.5)
        self._factor_rows = []

    def solve_normal(self, right: Tensor) -> Tensor:
        """Returns (J'J + damping I)^-1 times `right`, of shape (column_count, 1)."""
        if not self._factor_rows:
            with use_threads_for(max(self._sizes) ** 3):
                self._eliminate_segments()
        return torch.from_numpy(solve_with_block_factor(self._factor_rows, self._sizes, right[:, 0].numpy()))[:, None]

    def _absorb_rows(self, segment: int, rows: np.ndarray) -> None:
        with use_threads_for(2 * rows.size * rows.shape[1]):
            panel_width = min(_PANEL_WIDTH, rows.shape[1])
            self._triangles[segment] = dtpqrt(0, panel_width, self._triangles[segment], rows, overwrite_b=True)[0]

    def _eliminate_segments(self) -> None:
        """Eliminates in order of minimum degree. The rest of a segment's coupling rows then couples its neighbours."""
        pending = list(self._coupling_rows)
        remaining = list(range(len(self._sizes)))

        def list_neighbors(segment: int) -> list[int]:
            return sorted({other for rows in pending if segment in rows for other in rows} - {segment})

        while remaining:
            pivot = min(remaining, key=lambda segment: len(list_neighbors(segment)))
            remaining.remove(pivot)
            others = list_neighbors(pivot)
            front = [rows for rows in pending if pivot in rows]
            pending = [rows for rows in pending if pivot not in rows]
            upper = self._triangles[pivot]
            row: Rows = {}
            if front:
                panel_width = min(_PANEL_WIDTH, len(upper))
                upper, reflectors, scalars, _ = dtpqrt(0, panel_width, upper, self._stack_rows(front, [pivot]))
            if others:
                bottom = self._stack_rows(front, others)
                top = np.zeros((len(upper), bottom.shape[1]), order="F")
                top, bottom, _ = dtpmqrt(
                    0, reflectors, scalars, top, bottom, trans="T", overwrite_a=True, overwrite_b=True
                )
                if len(bottom) > 1.5 * bottom.shape[1]:
                    bottom = qr(bottom, overwrite_a=True, mode="raw", check_finite=False)[1]
                boundaries = np.cumsum([self._sizes[other] for other in others])[:-1]
                row = dict(zip(others, np.hsplit(top, boundaries), strict=True))
                pending.append(dict(zip(others, np.hsplit(bottom, boundaries), strict=True)))
            self._factor_rows.append((pivot, upper, row))

    def _stack_rows(self, front: Sequence[Rows], segments: Sequence[int]) -> np.ndarray:
        """Returns the columns of `segments` of all rows in `front`, as one matrix in Fortran order."""
        row_starts = np.cumsum([0, *(len(next(iter(rows.values()))) for rows in front)])
        column_starts = np.cumsum([0, *(self._sizes[segment] for segment in segments)])
        matrix = np.zeros((row_starts[-1], column_starts[-1]), order="F")
        for i, rows in enumerate(front):
            for j, segment in enumerate(segments):
                if segment in rows:
                    matrix[row_starts[i] : row_starts[i + 1], column_starts[j] : column_starts[j + 1]] = rows[segment]
        return matrix
