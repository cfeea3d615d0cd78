"""The smoothness penalty on fields that only measurements determine."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy
from torch import Tensor

from pinnspec.assembly.batch import Batch, BatchBuilder, evaluate_batches
from pinnspec.assembly.objective import KIND_WEIGHTS
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet
from pinnspec.symbolic.system import Derivative, System

_ORDER = 3
"""The order of the penalized derivatives. Quadratic fields are free, so curvature is not flattened at the boundary."""
_MAX_AXIS_FACTOR = 6.0
_MIN_POINT_COUNT = 200
_MAX_MIXED_AXIS_COUNT = 3
"""With more coordinates there are too many mixed derivatives, and only the unmixed ones are penalized."""


def find_unknown_fields(system: System, measured_fields: Collection[int]) -> list[int]:
    """Returns the fields that remain when each equation is matched with the field that it differentiates most."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and only inverse problems need it.

    scores = np.zeros((len(system.equations), len(system.fields)))
    for row, term in zip(scores, system.equations, strict=True):
        for symbol in term.residual.free_symbols & system.derivatives.keys():
            derivative = system.derivatives[symbol]
            preference = len(system.fields[derivative.field].depends) + (derivative.field in measured_fields)
            score = 1 + (sum(derivative.orders) + preference / (2 + len(system.coordinates))) / 100
            row[derivative.field] = max(row[derivative.field], score)
    rows, columns = linear_sum_assignment(scores, maximize=True)
    return sorted(set(range(len(system.fields))) - set(columns[scores[rows, columns] > 0].tolist()))


def find_unconstrained_fields(system: System, measured_fields: Collection[int]) -> list[int]:
    """Returns the measured fields of a PDE that have no condition, so that their boundary values are unknown too."""
    symbols = {symbol for term in system.conditions for symbol in term.residual.free_symbols}
    constrained_fields = {derivative.field for symbol, derivative in system.derivatives.items() if symbol in symbols}
    fields = {index: system.fields[index] for index in sorted(set(measured_fields) - constrained_fields)}
    return [index for index, field in fields.items() if len(field.depends) > 1]


def _compile_output_derivatives(system: System, derivatives: Sequence[Derivative]) -> CompiledExpressions:
    unconstrained = replace(system, fields=tuple(replace(field, constraint=None) for field in system.fields))
    symbols = {sympy.Symbol(f"@derivative{index}"): derivative for index, derivative in enumerate(derivatives)}
    return CompiledExpressions(unconstrained, list(symbols), symbols)


def estimate_axis_factors(builder: BatchBuilder, task_weights: Tensor, points: PointSet) -> np.ndarray:
    """Returns (field_count, coordinate_count): each field's steepest mean slope, divided by that along each axis."""
    system = builder.transform.system
    unit_orders = [tuple(row) for row in np.eye(len(system.coordinates), dtype=int).tolist()]
    derivatives = [Derivative(index, orders) for index in range(len(system.fields)) for orders in unit_orders]
    lengths = np.tile(builder.transform.to_physical(points)[2], len(system.fields))
    batches = builder.build_batches(_compile_output_derivatives(system, derivatives), points, lengths)
    slopes = np.linalg.norm(evaluate_batches(batches, task_weights, lengths.shape), axis=0).reshape(
        len(system.fields), -1
    )
    return (slopes.max(axis=1, keepdims=True) / slopes.clip(1e-150)).clip(1, _MAX_AXIS_FACTOR)


class SmoothnessPenalty:
    """The mean square of the third derivatives of some of the network's outputs, in units of the box's half-widths.

    A `positive` field is thus penalized through its logarithm.

    Args:
        axis_factors: Shape (field_count, coordinate_count), from `estimate_axis_factors`. Each derivative along an
            axis is multiplied by its factor.
    """

    def __init__(self, system: System, field_indices: Collection[int], axis_factors: np.ndarray) -> None:
        self._axis_factors = axis_factors
        self._derivatives = []
        self._multiplicities: list[int] = []
        for index in field_indices:
            axes = system.fields[index].depends
            tuples = (
                itertools.product(axes, repeat=_ORDER)
                if len(axes) <= _MAX_MIXED_AXIS_COUNT
                else zip(*[axes] * _ORDER, strict=True)
            )
            counts = Counter(tuple(map(chosen.count, range(len(system.coordinates)))) for chosen in tuples)
            self._derivatives += [Derivative(index, orders) for orders in counts]
            self._multiplicities += counts.values()
        self._expressions = _compile_output_derivatives(system, self._derivatives)

    @property
    def term_fields(self) -> np.ndarray:
        """The field index of each of the batches' expressions."""
        return np.array([derivative.field for derivative in self._derivatives])

    def count_points(self, weight_count: int) -> int:
        """Returns the number of points that leaves a network no room to oscillate between them."""
        return max(weight_count * len(set(self.term_fields)) // len(self._derivatives), _MIN_POINT_COUNT)

    def build_batches(self, builder: BatchBuilder, points: PointSet, weights: Mapping[int, float]) -> Iterator[Batch]:
        """Yields residuals whose sum of squares is each field's penalty times its weight, relative to the data's."""
        half_widths = builder.transform.to_physical(points)[2] / 2
        amplitudes = builder.scales.evaluate_at(points.parameters)[1]
        columns = [
            math.sqrt(KIND_WEIGHTS["data"] * multiplicity * weights[derivative.field] / len(points))
            * np.prod((half_widths * self._axis_factors[derivative.field]) ** derivative.orders, axis=1)
            / amplitudes[:, derivative.field]
            for derivative, multiplicity in zip(self._derivatives, self._multiplicities, strict=True)
        ]
        return builder.build_batches(self._expressions, points, np.column_stack(columns))
