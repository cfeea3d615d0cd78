"""Gauss-Newton steps by preconditioned conjugate gradients on the linearized rows.

The unknowns are the weights of each axis's `Modes`. The preconditioner is the Gram matrix's block for each mode in
space, over the fields and the features in time, with the coefficients averaged over space. The iterations run in
float32; the residuals are in float64, so further steps remove their rounding errors.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch

from pinnspec.training.slabs.separable.axes import (
    Axis,
    BoundaryRow,
    GridTransform,
    Modes,
    get_modes,
    get_points,
    multiply_along_axis,
)
from pinnspec.training.slabs.separable.rows import GridRows, Summand, TermRows, get_axis_sequence

_CONDITION_WEIGHT = 10.0
"""The factor on the conditions' scaled residuals. A larger one slows the iterations where their coefficients vary."""
_MIN_RELATIVE_TERM_SIZE = 1e-2
"""A term's size at a point is at least this fraction of its mean over the grid."""
_RIDGE = 1e-10
_MAX_ITERATIONS = 200
_MIN_GRADIENT = 1e-6
"""Relative to the residuals. A smaller one is the rounding error of float32."""

Coefficients = dict[Summand, np.ndarray]


class Step(NamedTuple):
    change: np.ndarray
    """Of the weights, shape (field_count, *sizes), relative to each field's scale."""
    residual: float
    """The norm of the scaled, linearized residuals after the step."""
    gradient: float
    """The norm of the part of those that further iterations would remove, as the preconditioner predicts it."""
    iteration_count: int


class StepSolver:
    """Fixes the scales of the rows and the preconditioner, from the `rows` at the start of a slab's training.

    Args:
        axes: The features and points of each axis.
        rows: The linearized terms.
        field_scales: The change of each field that counts as large.
        wavenumbers: The typical factor from a derivative along each axis, shape (field_count, axis_count).
    """

    def __init__(
        self, axes: Sequence[Axis], rows: Sequence[GridRows], field_scales: np.ndarray, wavenumbers: np.ndarray
    ) -> None:
        self._axes = axes
        self._field_scales = field_scales
        self._shape = (len(field_scales), *(axis.size for axis in axes))
        self._factors = [[self._compute_factors(grid, term, wavenumbers) for term in grid.terms] for grid in rows]
        coefficients = self._scale_coefficients(rows)
        self._modes = [
            [self._choose_modes(field, axis, rows, coefficients) for axis in range(len(axes))]
            for field in range(len(field_scales))
        ]
        self._transforms = [
            {
                field: GridTransform(orders, get_axis_sequence(grid.positions), partial(self._get_matrix, grid, field))
                for field, orders in grid.orders_by_field.items()
            }
            for grid in rows
        ]
        self._root_weights = [
            reduce(np.multiply.outer, (get_points(*pair)[1] for pair in zip(axes, grid.positions, strict=True)))
            for grid in rows
        ]
        self._preconditioner = self._build_preconditioner(rows, coefficients)

    def solve_step(
        self, rows: Sequence[GridRows], reduction: float, tolerance: float, is_expired: Callable[[], bool]
    ) -> Step:
        """Iterates until the preconditioned gradient has fallen to `tolerance`, or by the factor `reduction`."""
        coefficients = self._scale_coefficients(rows)
        scaled = [
            term.residuals * factors * root_weights
            for grid, grid_factors, root_weights in zip(rows, self._factors, self._root_weights, strict=True)
            for term, factors in zip(grid.terms, grid_factors, strict=True)
        ]
        norm = math.sqrt(_sum_squares(scaled))
        if not math.isfinite(norm):
            raise np.linalg.LinAlgError("the residuals are not finite")
        residuals = [(values / -(norm or 1)).astype(np.float32) for values in scaled]
        solution = np.zeros(self._shape, np.float32)
        direction = gradient = self._apply_transpose(coefficients, residuals)
        squared_gradient = _sum_squares([gradient])
        threshold = min(max(reduction**2 * squared_gradient, (tolerance / (norm or 1)) ** 2), squared_gradient / 4)
        threshold = max(threshold, _MIN_GRADIENT**2)
        iteration_count = 0
        while squared_gradient > threshold and iteration_count < _MAX_ITERATIONS and not is_expired():
            iteration_count += 1
            change = np.einsum("ijm,im->jm", self._preconditioner, direction).reshape(self._shape)
            products = list(self._apply_jacobian(coefficients, change))
            length = squared_gradient / _sum_squares(products)
            solution += length * change
            for residual, product in zip(residuals, products, strict=True):
                product *= length
                residual -= product
            gradient = self._apply_transpose(coefficients, residuals)
            previous, squared_gradient = squared_gradient, _sum_squares([gradient])
            direction = gradient + squared_gradient / previous * direction
        change = norm * solution.astype(float)
        for field, field_modes in enumerate(self._modes):
            for axis, modes in enumerate(field_modes):
                change[field] = multiply_along_axis(modes.to_features, change[field], axis)
        residual = norm * math.sqrt(_sum_squares(residuals))
        return Step(change, residual, norm * math.sqrt(squared_gradient), iteration_count)

    def _compute_factors(self, grid: GridRows, term: TermRows, wavenumbers: np.ndarray) -> np.ndarray:
        """Returns the inverse of the term's change, at each point in space, when the fields change by their scales."""
        sizes = sum(
            np.abs(coefficient).mean(0, keepdims=True)
            * (self._field_scales[field] * np.prod(wavenumbers[field] ** np.array(orders)))
            for (field, orders), coefficient in term.coefficients.items()
        )
        sizes = np.maximum(sizes, _MIN_RELATIVE_TERM_SIZE * np.mean(sizes) or 1.0)
        return (_CONDITION_WEIGHT if grid.is_face else 1.0) / sizes

    def _scale_coefficients(self, rows: Sequence[GridRows]) -> list[list[Coefficients]]:
        return [
            [
                {
                    summand: (coefficient * (factors * self._field_scales[summand[0]])).astype(np.float32)
                    for summand, coefficient in term.coefficients.items()
                }
                for term, factors in zip(grid.terms, grid_factors, strict=True)
            ]
            for grid, grid_factors in zip(rows, self._factors, strict=True)
        ]

    def _choose_modes(
        self, field: int, axis: int, rows: Sequence[GridRows], coefficients: list[list[Coefficients]]
    ) -> Modes:
        """Rounds the coefficients, so that consecutive slabs share their modes."""
        if not axis or self._axes[axis].is_periodic:
            return get_modes(self._axes[axis], 0, ())
        order, leading = max(
            (orders[axis], float(np.sqrt(np.square(coefficient, dtype=float).mean())))
            for term in coefficients[0]
            for (index, orders), coefficient in term.items()
            if index == field
        )
        boundary_rows: list[BoundaryRow] = []
        for grid, terms in zip(rows, coefficients, strict=True):
            position = grid.positions[axis]
            if position is None or not grid.is_face:
                continue
            for term in terms:
                means = np.zeros(1 + max(orders[axis] for _, orders in term))
                for (index, orders), coefficient in term.items():
                    if index == field and sum(orders) == orders[axis]:
                        means[orders[axis]] = coefficient.mean()
                if (largest := np.abs(means).max()) > 0:
                    size = 4.0 ** round(math.log(min(largest / (leading + 1e-30), 1e12), 4))
                    direction = np.sign(means) * 2 ** (np.round(4 * np.log2(np.abs(means) / largest + 1e-30)) / 4)
                    boundary_rows.append((position, tuple((size * direction).tolist())))
        return get_modes(self._axes[axis], order, tuple(boundary_rows))

    def _get_matrix(self, grid: GridRows, field: int, axis: int, order: int) -> np.ndarray:
        return self._modes[field][axis].get_matrix(grid.positions[axis], order)

    def _build_preconditioner(self, rows: Sequence[GridRows], coefficients: list[list[Coefficients]]) -> np.ndarray:
        """Returns the inverse Cholesky factor of each block, shape (block_size, block_size, mode_count)."""
        field_count, time_size = self._shape[:2]
        mode_factors = []
        time_blocks = []
        for grid, terms, root_weights in zip(rows, coefficients, self._root_weights, strict=True):
            space_weights = np.square(root_weights[0]) / np.square(root_weights[0]).sum()
            for term in terms:
                for first, second in combinations_with_replacement(term, 2):
                    left, right = (
                        [self._get_matrix(grid, field, *pair).astype(float) for pair in enumerate(orders)]
                        for field, orders in (first, second)
                    )
                    products = np.multiply(term[first], term[second], dtype=float) * space_weights
                    time_block = left[0].T @ (products.reshape(len(products), -1).sum(1)[:, None] * right[0])
                    block = np.zeros((field_count, time_size, field_count, time_size))
                    block[first[0], :, second[0]] = time_block
                    if first != second:
                        block[second[0], :, first[0]] += time_block.T
                    diagonals = (np.einsum("qi,qi->i", *pair) for pair in zip(left[1:], right[1:], strict=True))
                    mode_factors.append(reduce(np.multiply.outer, diagonals).ravel())
                    if not (grid.is_interior or grid.is_face):  # A point has few rows, and only fixes a field's level.
                        mode_factors[-1][1:] = 0
                    time_blocks.append(block.ravel())
        size = field_count * time_size
        gram = torch.from_numpy(np.array(mode_factors).T @ np.array(time_blocks)).view(-1, size, size)
        gram.diagonal(0, 1, 2).mul_(1 + 1e-13).add_(_RIDGE)
        lower, errors = torch.linalg.cholesky_ex(gram)
        if errors.any():
            raise np.linalg.LinAlgError("a block of the Gram matrix is not positive definite")
        inverse = torch.linalg.solve_triangular(lower, torch.eye(size, dtype=lower.dtype), upper=False)
        return inverse.float().permute(1, 2, 0).contiguous().numpy()

    def _apply_jacobian(self, coefficients: list[list[Coefficients]], change: np.ndarray) -> Iterator[np.ndarray]:
        for transforms, terms in zip(self._transforms, coefficients, strict=True):
            values = {field: transform.apply(change[field]) for field, transform in transforms.items()}
            for term in terms:
                summands = (coefficient * values[field][orders] for (field, orders), coefficient in term.items())
                yield reduce(np.ndarray.__iadd__, summands)

    def _apply_transpose(self, coefficients: list[list[Coefficients]], residuals: list[np.ndarray]) -> np.ndarray:
        """Returns the preconditioned gradient, shape (block_size, mode_count)."""
        gradient = np.zeros(self._shape, np.float32)
        remaining = iter(residuals)
        for transforms, terms in zip(self._transforms, coefficients, strict=True):
            values: dict[int, dict[tuple[int, ...], np.ndarray]] = {field: {} for field in transforms}
            for term, residual in zip(terms, remaining, strict=False):
                for (field, orders), coefficient in term.items():
                    product = coefficient * residual
                    if orders in values[field]:
                        product += values[field][orders]
                    values[field][orders] = product
            for field, transform in transforms.items():
                gradient[field] += transform.apply_transpose(values[field])
        return np.einsum("ijm,jm->im", self._preconditioner, gradient.reshape(len(self._preconditioner), -1))


def _sum_squares(arrays: Sequence[np.ndarray]) -> float:
    return sum(float(np.vdot(array, array)) for array in arrays)
