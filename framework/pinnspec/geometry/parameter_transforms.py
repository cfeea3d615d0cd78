"""The parameter values of a family's tasks, and the map from each range to [0, 1]."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pinnspec.symbolic.gaussian_fields import COEFFICIENT_BOUND
from pinnspec.symbolic.system import System


def get_test_values(system: System) -> np.ndarray:
    """Return the test tasks, shape (task_count, parameter_count). Without parameters there is one task.

    Scalar parameters form a grid. With functions, each draw is paired with one point of that grid in turn.
    """
    grid = _build_grid([parameter.test for parameter in system.parameters if parameter.function is None])
    if not system.functions:
        return grid
    draws = np.column_stack([parameter.test for parameter in system.parameters if parameter.function is not None])
    indices = np.arange(max(len(grid), len(draws)))
    return np.hstack([grid[indices % len(grid)], draws[indices % len(draws)]])


def convert_normal_to_unit(values: np.ndarray) -> np.ndarray:
    """Map values of a function's coefficients to [0, 1]. Those beyond `COEFFICIENT_BOUND` are clipped."""
    return np.clip(0.5 + values / (2 * COEFFICIENT_BOUND), 0, 1)


def map_to_unit(system: System, values: np.ndarray) -> np.ndarray:
    """Map `values` of shape (..., parameter_count) to [0, 1], linearly or logarithmically."""
    unit = np.array(values, dtype=float)
    for i, parameter in enumerate(system.parameters):
        if parameter.log:
            unit[..., i] = np.log(unit[..., i] / parameter.low) / np.log(parameter.high / parameter.low)
        else:
            unit[..., i] = (unit[..., i] - parameter.low) / (parameter.high - parameter.low)
    return unit


def map_from_unit(system: System, unit: np.ndarray) -> np.ndarray:
    """Invert `map_to_unit`. The endpoints of each range are reproduced exactly."""
    values = np.array(unit, dtype=float)
    for i, parameter in enumerate(system.parameters):
        fraction = values[..., i]
        if parameter.log:
            values[..., i] = parameter.low ** (1 - fraction) * parameter.high**fraction
        else:
            values[..., i] = parameter.low * (1 - fraction) + parameter.high * fraction
    return values


def _build_grid(axes: Sequence[Sequence[float]]) -> np.ndarray:
    return np.array(list(product(*axes)), dtype=float)
