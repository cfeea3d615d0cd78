"""The features of one coordinate at its collocation points, and sums over the features of several coordinates."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.linalg
import torch

from pinnspec.networks.separable import build_derivative_matrix, evaluate_features
from pinnspec.problem.taylor_mode import Orders

BoundaryRow = tuple[float, tuple[float, ...]]
"""A unit position, and the coefficient on each order of derivative there."""
GetMatrix = Callable[[int, int], np.ndarray]
"""Maps an axis and an order of derivative to a matrix of shape (point_count, feature_count)."""


@dataclass(frozen=True)
class Axis:
    """The features of one coordinate, with a quadrature rule of `point_count` points on [0, 1]."""

    size: int
    is_periodic: bool
    point_count: int


@lru_cache(maxsize=256)
def get_points(axis: Axis, position: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the quadrature's points and the roots of its weights; or else the single point `position`."""
    count = axis.point_count
    if position is not None:
        return np.array([position]), np.ones(1)
    if axis.is_periodic:
        return (np.arange(count) + 0.5) / count, np.full(count, count**-0.5)
    points, weights = scipy.special.roots_sh_legendre(count)  # SciPy imports that module on first use.
    return points, np.sqrt(weights)


@lru_cache(maxsize=256)
def get_feature_matrix(axis: Axis, position: float | None, order: int) -> np.ndarray:
    """Returns the features' derivatives at `get_points(axis, position)`, shape (point_count, size)."""
    if order:
        return get_feature_matrix(axis, position, 0) @ build_derivative_matrix(axis.size, axis.is_periodic, order)
    points = torch.as_tensor(get_points(axis, position)[0])
    return evaluate_features(points, axis.size, axis.is_periodic).contiguous().numpy()


class Modes:
    """The L2-orthonormal combinations of an axis's features that diagonalize a one-dimensional loss.

    That loss is the squared norm of the derivative of this `order`, plus the squares of `boundary_rows`. In these modes
    the Gram matrix of a problem with constant coefficients is close to diagonal.

    Attributes:
        to_features: Shape (size, size), with a column for each mode, from the smoothest on.
    """

    def __init__(self, axis: Axis, order: int, boundary_rows: tuple[BoundaryRow, ...]) -> None:
        self._axis = axis
        self._matrices: dict[tuple[float | None, int], np.ndarray] = {}
        root_weights = get_points(axis)[1][:, None]
        upper = np.linalg.qr(root_weights * get_feature_matrix(axis, None, 0), mode="r")
        self.to_features = scipy.linalg.solve_triangular(upper, np.eye(axis.size))
        if not axis.is_periodic and (order or boundary_rows):
            rows = [root_weights * get_feature_matrix(axis, None, order)]
            for position, coefficients in boundary_rows:
                rows.append(sum(value * get_feature_matrix(axis, position, k) for k, value in enumerate(coefficients)))
            self.to_features = self.to_features @ np.linalg.svd(np.vstack(rows) @ self.to_features, False)[2][::-1].T

    def get_matrix(self, position: float | None, order: int) -> np.ndarray:
        """As `get_feature_matrix`, for the modes, in float32, and times the roots of the quadrature weights."""
        if (position, order) not in self._matrices:
            matrix = get_points(self._axis, position)[1][:, None] * get_feature_matrix(self._axis, position, order)
            self._matrices[position, order] = (matrix @ self.to_features).astype(np.float32)
        return self._matrices[position, order]


get_modes = lru_cache(maxsize=32)(Modes)


def multiply_along_axis(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    shape = array.shape
    trailing_size = math.prod(shape[axis + 1 :])
    if trailing_size == 1:
        product = array.reshape(-1, shape[axis]) @ matrix.T
    else:
        product = matrix @ array.reshape(-1, shape[axis], trailing_size)
    return product.reshape(*shape[:axis], len(matrix), *shape[axis + 1 :])


class GridTransform:
    """Evaluates derivatives on a grid one axis at a time, and shares the partial sums between them.

    Args:
        all_orders: The derivatives.
        axis_sequence: The axes, in the order in which their features are summed.
        get_matrix: The features at the grid's points.
    """

    def __init__(self, all_orders: Collection[Orders], axis_sequence: Sequence[int], get_matrix: GetMatrix) -> None:
        self._paths = {orders: tuple(orders[axis] for axis in axis_sequence) for orders in all_orders}
        self._stages = [
            (axis, {path[: depth + 1]: get_matrix(axis, path[depth]) for path in self._paths.values()})
            for depth, axis in enumerate(axis_sequence)
        ]

    def apply(self, weights: np.ndarray) -> dict[Orders, np.ndarray]:
        sums: dict[Orders, np.ndarray] = {(): weights}
        for axis, matrices in self._stages:
            sums = {path: multiply_along_axis(matrix, sums[path[:-1]], axis) for path, matrix in matrices.items()}
        return {orders: sums[path] for orders, path in self._paths.items()}

    def apply_transpose(self, values: Mapping[Orders, np.ndarray]) -> np.ndarray:
        sums = {path: values[orders] for orders, path in self._paths.items()}
        for axis, matrices in reversed(self._stages):
            parents: dict[Orders, np.ndarray] = {}
            for path, matrix in matrices.items():
                product = multiply_along_axis(matrix.T, sums[path], axis)
                if path[:-1] in parents:
                    product += parents[path[:-1]]
                parents[path[:-1]] = product
            sums = parents
        return sums[()]


def resize_weights(weights: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Returns `weights` with features dropped or zeros appended along each axis."""
    resized = np.zeros(shape)
    common = tuple(slice(min(old, new)) for old, new in zip(weights.shape, shape, strict=True))
    resized[common] = weights[common]
    return resized


def compute_tail_norms(weights: np.ndarray, axis: int) -> np.ndarray:
    """Returns, for each index along `axis`, the norm of the weights from that index on."""
    squares = np.square(weights).sum(tuple(other for other in range(weights.ndim) if other != axis))
    return np.sqrt(np.cumsum(squares[::-1])[::-1])
