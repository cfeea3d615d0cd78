"""Symmetric matrices that consist of few dense blocks, and their Cholesky factorization."""

from collections.abc import Callable, Sequence
from itertools import accumulate, combinations

import numpy as np
import torch
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from torch import Tensor

from pinnspec.backend.matmul import add_upper_product
from pinnspec.backend.threads import use_threads_for

FactorRow = tuple[int, np.ndarray, dict[int, np.ndarray]]
"""A segment's rows of a triangular factor: its index, its diagonal block, and its other blocks by segment."""


class BlockMatrix:
    """A sum of products F F', each on a few segments of the rows. It is stored on the CPU, without its zero blocks.

    Args:
        sizes: The number of rows in each segment.
    """

    def __init__(self, sizes: Sequence[int], dtype: torch.dtype) -> None:
        self.sizes = list(sizes)
        self.dtype = dtype
        self._blocks = {(i, i): torch.zeros(size, size, dtype=dtype) for i, size in enumerate(sizes)}
        """The blocks on and above the diagonal. Of those on it, only the upper triangle is valid."""
        self._diagonal: Tensor | None = None

    def add_product(self, segments: Sequence[int], factor: Tensor) -> None:
        """Adds `factor @ factor.T`, where the rows of `factor` are those of the ascending `segments`."""
        parts = dict(zip(segments, factor.split([self.sizes[segment] for segment in segments]), strict=True))
        for segment, part in parts.items():
            add_upper_product(self._blocks[segment, segment], part)
        for pair in combinations(segments, 2):
            product = torch.from_numpy(parts[pair[0]].numpy() @ parts[pair[1]].numpy().T)
            self._blocks[pair] = product.add_(self._blocks[pair]) if pair in self._blocks else product

    def diagonal(self) -> Tensor:
        """Returns the diagonal of the finished sum. As with `Tensor.diagonal`, changing it changes the matrix."""
        if self._diagonal is None:
            self._diagonal = torch.cat([self._blocks[i, i].diagonal() for i in range(len(self.sizes))])
        return self._diagonal

    def factorize(self) -> Callable[[Tensor], Tensor] | None:
        """Returns a solver, or None if the matrix is not positive definite.

        Segments are eliminated in order of minimum degree, which keeps the fill-in small.
        """
        # The block (i, j) has the rows of segment i. Fortran order lets BLAS and LAPACK work in place.
        blocks = {pair: np.array(block.numpy(), order="F") for pair, block in self._blocks.items()}
        neighbors: dict[int, set[int]] = {segment: set() for segment in range(len(self.sizes))}
        for segment, values in enumerate(self.diagonal().split(self.sizes)):
            np.fill_diagonal(blocks[segment, segment], values.numpy())
        for first, second in (pair for pair in blocks if pair[0] != pair[1]):
            neighbors[first].add(second)
            neighbors[second].add(first)
        potrf = get_lapack_funcs("potrf", [blocks[0, 0]])
        trsm, syrk, gemm = get_blas_funcs(["trsm", "syrk", "gemm"], [blocks[0, 0]])
        factor_rows: list[FactorRow] = []
        with use_threads_for(max(self.sizes) ** 3):
            while neighbors:
                pivot = min(neighbors, key=lambda segment: len(neighbors[segment]))
                others = sorted(neighbors.pop(pivot))
                upper, info = potrf(blocks.pop((pivot, pivot)), clean=False, overwrite_a=True)
                if info or not np.isfinite(upper[-1, -1]):
                    return None
                row = {}
                for other in others:
                    block = blocks.pop((pivot, other)) if pivot < other else blocks.pop((other, pivot)).T
                    row[other] = trsm(1.0, upper, block, trans_a=True, overwrite_b=True)
                    syrk(-1.0, row[other], beta=1.0, c=blocks[other, other], trans=True, overwrite_c=True)
                    neighbors[other] = (neighbors[other] | set(others)) - {pivot, other}
                for pair in combinations(others, 2):
                    update = {"beta": 1.0, "c": blocks[pair], "overwrite_c": True} if pair in blocks else {}
                    blocks[pair] = gemm(-1.0, row[pair[0]], row[pair[1]], trans_a=True, **update)
                factor_rows.append((pivot, upper, row))

        def solve_system(right: Tensor) -> Tensor:
            solution = solve_with_block_factor(factor_rows, self.sizes, right.to(self.dtype).numpy())
            return torch.from_numpy(solution).to(right.dtype)

        return solve_system


def solve_with_block_factor(factor_rows: Sequence[FactorRow], sizes: Sequence[int], right: np.ndarray) -> np.ndarray:
    """Returns (R'R)^-1 times the vector `right`, where `factor_rows` are the rows of R in order of elimination."""
    trsv = get_blas_funcs("trsv", [right])
    parts = np.split(right.copy(), list(accumulate(sizes))[:-1])
    for pivot, upper, row in factor_rows:
        parts[pivot] = trsv(upper, parts[pivot], trans=True)
        for other, block in row.items():
            parts[other] -= parts[pivot] @ block
    for pivot, upper, row in reversed(factor_rows):
        parts[pivot] = trsv(upper, parts[pivot] - sum(block @ parts[other] for other, block in row.items()))
    return np.concatenate(parts)
