"""A Chebyshev interpolant on a box, which stands in for an expression that is evaluated at very many points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

NODE_COUNTS = (5, 9, 17, 33)
"""The nodes per axis that are tried in turn. Each grid contains the one before."""
CHUNK_ROW_COUNT = 8192

Function = Callable[[np.ndarray], np.ndarray]


class Interpolant(NamedTuple):
    coefficients: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def evaluate_points(self, points: np.ndarray) -> np.ndarray:
        chunks = np.array_split(
            2 * (points - self.low) / (self.high - self.low) - 1, 1 + len(points) // CHUNK_ROW_COUNT
        )
        return np.concatenate([self._evaluate_chunk(chunk) for chunk in chunks])

    def _evaluate_chunk(self, points: np.ndarray) -> np.ndarray:
        bases = chebvander(points.T, len(self.coefficients) - 1)
        values = np.tensordot(bases[0], self.coefficients, 1)
        for basis in bases[1:]:
            values = np.einsum("nk,nk...->n...", basis, values)
        return values


def build_interpolant(
    function: Function,
    low: np.ndarray,
    high: np.ndarray,
    test_points: np.ndarray,
    tolerance: float,
    max_point_count: int,
) -> tuple[Interpolant | None, float]:
    """Returns the first interpolant within `tolerance` at `test_points`, or else the last, and its largest error there.

    The interpolant is None if the coarsest grid has more than `max_point_count` points.
    """
    interpolant = None
    error = np.inf
    expected = function(test_points)
    for count in NODE_COUNTS:
        if count ** len(low) > max_point_count or error <= tolerance:
            break
        nodes = chebpts2(count)
        grid = np.stack(np.meshgrid(*[nodes] * len(low), indexing="ij"), axis=-1)
        coefficients = function(low + (high - low) * (grid.reshape(-1, len(low)) + 1) / 2).reshape(grid.shape[:-1])
        for _ in low:  # Each contraction moves its axis to the end, so the order is restored after the last.
            coefficients = np.tensordot(coefficients, np.linalg.inv(chebvander(nodes, count - 1)), (0, 1))
        interpolant = Interpolant(coefficients, low, high)
        error = float(
            np.nan_to_num(abs(interpolant.evaluate_points(test_points) - expected).max(), nan=np.inf, posinf=np.inf)
        )
    return interpolant, error
