"""Whether an initial-value problem in a box has enough conditions on its walls to determine its solution."""

from collections.abc import Mapping

import numpy as np
import sympy

from pinnspec.analysis.initial_value import InitialValueStructure, get_highest_orders
from pinnspec.symbolic.system import Derivative, System


def is_parabolic(system: System, structure: InitialValueStructure) -> bool:
    """Returns whether each field is of first order in time, and of second or fourth order along each space axis."""
    space_orders = np.delete(get_highest_orders(system), structure.time_index, axis=1)
    return set(structure.time_orders) == {1} and bool(np.isin(space_orders, (2, 4)).all())


def has_enough_conditions(
    system: System, structure: InitialValueStructure, condition_counts: Mapping[tuple[int, int], int]
) -> bool:
    """Returns False unless the evolving fields have a condition for each order of derivative along each coordinate.

    A wall may have none if it is the axis of a curvilinear system, or if a constant velocity carries the field out.

    Args:
        system: The problem.
        structure: How it evolves.
        condition_counts: The number of conditions by coordinate index and side, which is 0 for the low wall.
    """
    is_counted = [
        order > 0 and field.constraint is None
        for field, order in zip(system.fields, structure.time_orders, strict=True)
    ]
    required_counts = get_highest_orders(system)[is_counted].sum(0)
    for index, (axis, required_count) in enumerate(zip(system.coordinates, required_counts, strict=True)):
        if axis.periodic or index == structure.time_index or not required_count:
            continue
        counts = [
            required_count / 2
            if any(abs(factor.subs(axis.symbol, bound)).is_zero for factor in system.metric.axis_factors)
            else condition_counts.get((index, side), 0)
            for side, bound in enumerate((axis.low, axis.high))
        ]
        if sum(counts) < required_count:
            return False
        if 0 in counts and (required_count > 1 or counts.index(0) != _find_outflow_side(system, structure, index)):
            return False
    return True


def _find_outflow_side(system: System, structure: InitialValueStructure, index: int) -> int | None:
    """Returns the side through which one field leaves along the coordinate at `index`, if its velocity is constant."""
    if len(system.fields) > 1 or structure.time_orders != (1,) or structure.low < structure.start < structure.high:
        return None
    symbols = {derivative: symbol for symbol, derivative in system.derivatives.items()}
    slopes = [
        symbols.get(Derivative(0, tuple(int(other == axis) for other in range(len(system.coordinates)))), sympy.Dummy())
        for axis in (index, structure.time_index)
    ]
    residual = system.equations[0].residual
    velocity = residual.diff(slopes[0]) / residual.diff(slopes[1])
    if not (velocity.is_number and velocity.is_nonzero):
        return None
    return int(bool(velocity > 0) == (structure.start == structure.low))
