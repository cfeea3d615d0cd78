"""A slab's residuals on its grids, and their derivatives with respect to the fields."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pinnspec.problem.taylor_mode import Orders
from pinnspec.training.slabs.separable.axes import Axis, GridTransform, get_feature_matrix, get_points
from pinnspec.training.slabs.separable.box import Box, Grid

Summand = tuple[int, Orders]
"""A field, and the orders of its derivative in the slab's unit coordinates."""


@dataclass(frozen=True)
class TermRows:
    """One term at the points of a grid. The coefficients broadcast against the residuals."""

    residuals: np.ndarray
    coefficients: dict[Summand, np.ndarray]


@dataclass(frozen=True)
class GridRows:
    positions: tuple[float | None, ...]
    terms: list[TermRows]

    @property
    def is_interior(self) -> bool:
        return all(position is None for position in self.positions)

    @property
    def is_face(self) -> bool:
        return self.positions.count(None) == len(self.positions) - 1

    @property
    def orders_by_field(self) -> dict[int, list[Orders]]:
        return group_by_field([summand for term in self.terms for summand in term.coefficients])


def group_by_field(summands: Sequence[Summand]) -> dict[int, list[Orders]]:
    grouped = defaultdict(list)
    for field, orders in dict.fromkeys(summands):
        grouped[field].append(orders)
    return grouped


def get_axis_sequence(positions: Sequence[float | None]) -> list[int]:
    """Axes with one point come first, because they shrink the arrays. Time comes last, because it enlarges them."""
    return sorted(range(len(positions)), key=lambda axis: (positions[axis] is None, -axis))


class SlabRows:
    """Linearizes a slab's terms.

    Args:
        box: The problem's grids.
        axes: The features and points of each axis.
        interval: The times at which the slab starts and ends.
        start_state: For each field, the weights in space of its time derivatives at the start, below the order of the
            equations; None at the initial time, where the initial conditions apply.
    """

    def __init__(
        self,
        box: Box,
        axes: Sequence[Axis],
        interval: tuple[float, float],
        start_state: Sequence[Sequence[np.ndarray]] | None,
    ) -> None:
        self._box = box
        self._axes = axes
        start, end = interval
        self._rates = 1 / np.array([end - start, *(high - low for low, high in box.bounds[1:])])
        self._grids = [grid for grid in box.grids if start_state is None or not grid.is_initial]
        self._invariants = []
        for grid in self._grids:
            times = start + (end - start) * get_points(axes[0], grid.positions[0])[0]
            self._invariants.append(
                grid.block.expressions.evaluate_invariants(box.get_symbol_values(grid, axes, times))
            )
        self._start_state = start_state

    def linearize(self, weights: np.ndarray) -> list[GridRows]:
        """Returns the rows of the equations first. `weights` has shape (field_count, *sizes), in the fields' units."""
        rows = [self._linearize_grid(*pair, weights) for pair in zip(self._grids, self._invariants, strict=True)]
        return rows if self._start_state is None else [*rows, self._linearize_continuity(weights, self._start_state)]

    def _linearize_grid(self, grid: Grid, invariants: dict[Any, Any], weights: np.ndarray) -> GridRows:
        expressions = grid.block.expressions
        summands = {
            symbol: (output.field, tuple(output.orders[index] for index in self._box.coordinate_indices))
            for symbol, output in expressions.outputs.items()
        }
        derivatives = {
            field: self._build_transform(grid.positions, all_orders).apply(weights[field])
            for field, all_orders in group_by_field(list(summands.values())).items()
        }
        factors = {symbol: np.prod(self._rates ** np.array(orders)) for symbol, (_, orders) in summands.items()}
        values = {symbol: factors[symbol] * derivatives[field][orders] for symbol, (field, orders) in summands.items()}
        values |= invariants
        shape = [len(get_points(*pair)[0]) for pair in zip(self._axes, grid.positions, strict=True)]
        terms = [TermRows(np.broadcast_to(residuals, shape), {}) for residuals in expressions.unmerged_program(values)]
        jacobian = expressions.unmerged_jacobian
        for (index, symbol), coefficient in zip(jacobian.pairs, jacobian.program(values), strict=True):
            terms[index].coefficients[summands[symbol]] = np.array(factors[symbol] * coefficient, ndmin=len(shape))
        return GridRows(grid.positions, [term for term in terms if term.coefficients])

    def _linearize_continuity(self, weights: np.ndarray, start_state: Sequence[Sequence[np.ndarray]]) -> GridRows:
        positions = (0.0, *[None] * (len(self._axes) - 1))
        values_only = (0,) * len(positions)
        transform = self._build_transform(positions, [values_only])
        terms = []
        for field, derivatives in enumerate(start_state):
            for order, previous in enumerate(derivatives):
                difference = np.tensordot(get_feature_matrix(self._axes[0], 0.0, order), weights[field], 1)
                difference -= previous / self._rates[0] ** order
                padded = np.zeros_like(weights[field])
                padded[0] = difference[0]
                coefficients = {(field, (order, *values_only[1:])): np.ones((1,) * len(positions))}
                terms.append(TermRows(transform.apply(padded)[values_only], coefficients))
        return GridRows(positions, terms)

    def _build_transform(self, positions: Sequence[float | None], all_orders: Sequence[Orders]) -> GridTransform:
        return GridTransform(all_orders, get_axis_sequence(positions), partial(self._get_matrix, positions))

    def _get_matrix(self, positions: Sequence[float | None], axis: int, order: int) -> np.ndarray:
        return get_feature_matrix(self._axes[axis], positions[axis], order)
