"""The tasks of a family."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from pinnspec.geometry.parameter_transforms import map_to_unit
from pinnspec.problem.task_samples import count_sampled_tasks, sample_tasks
from pinnspec.symbolic.system import System

MAX_GRID_TASKS = 10_000
"""A larger grid over parameters without `train` is replaced by samples."""
_CORNER_SAMPLE_COUNT = 12
_MIN_EVALUATION_COUNT = 8
_EQUALITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class TaskSet:
    """Each task is a distribution of parameters in [0, 1]: a single value, a cell, or a neighbourhood of a sample.

    A problem without parameters has one task. All arrays have the shape (task_count, parameter_count).

    Attributes:
        low: The lower bounds.
        high: The upper bounds.
        centers: The means.
        deviations: Where positive, the parameter is normal with this standard deviation. Elsewhere it fills its cell.
        is_sampled: Whether the tasks are random samples, so that a few of them represent all.
    """

    low: np.ndarray
    high: np.ndarray
    centers: np.ndarray
    deviations: np.ndarray
    is_sampled: bool = False

    def __len__(self) -> int:
        return len(self.low)

    def sample_parameters(self, task_index: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws one row of parameters for each entry of `task_index`.

        Cells follow the arcsine density of Chebyshev nodes. A fit to uniform samples is far less accurate at the ends
        of the ranges, and most of all at their corners.
        """
        low = self.low[task_index]
        high = self.high[task_index]
        low_angle, high_angle = np.arcsin(np.sqrt(np.clip([low, high], 0, 1)))
        angles = low_angle + (high_angle - low_angle) * rng.random(low.shape)
        parameters = (np.sin(angles) ** 2).clip(low, high)
        if not self.deviations.any():
            return parameters
        deviations = self.deviations[task_index]
        normal = self.centers[task_index] + deviations * rng.standard_normal(low.shape)
        return np.where(deviations > 0, normal.clip(low, high), parameters)

    @staticmethod
    def from_values(values: np.ndarray) -> "TaskSet":
        return TaskSet.from_boxes(values, values)

    @staticmethod
    def from_boxes(low: np.ndarray, high: np.ndarray) -> "TaskSet":
        return TaskSet(low, high, (low + high) / 2, np.zeros_like(low))

    @staticmethod
    def count_tasks(system: System, cells: bool) -> int:
        """Returns the length of `from_system(system, cells)`, without building it."""
        return count_sampled_tasks(system, cells) if _needs_samples(system, cells) else _count_grid_tasks(system, cells)

    def get_evaluation_parameters(self) -> np.ndarray:
        """Returns parameters that represent the tasks: their centres and, for cells, some corners and other points."""
        if (self.low == self.high).all():
            return self.centers[: _MIN_EVALUATION_COUNT if self.is_sampled else None]
        rng = np.random.default_rng(0)
        if self.deviations.any():  # The corners of a normal distribution's box never occur.
            return self.sample_parameters(np.arange(len(self)), rng)
        corners = rng.integers(2, size=(_CORNER_SAMPLE_COUNT, self.low.shape[1]))
        corners = np.where(np.vstack([corners, 1 - corners]), self.high.max(0), self.low.min(0))
        extra_points = self.sample_parameters(
            rng.integers(len(self), size=max(0, _MIN_EVALUATION_COUNT - len(self))), rng
        )
        return np.vstack([self.centers, np.unique(corners, axis=0), extra_points])

    @staticmethod
    def from_system(system: System, cells: bool) -> "TaskSet":
        """Builds the training tasks. With `cells` they cover the ranges without `train`; else they are points."""
        if _needs_samples(system, cells):
            return TaskSet(*sample_tasks(system, cells), is_sampled=True)
        count = _count_divisions(system, cells)
        axes = []
        for i, parameter in enumerate(system.parameters):
            if parameter.train is not None:
                axes.append([(value, value) for value in _to_unit_interval(system, i, parameter.train)])
            elif cells:
                axes.append([(j / count, (j + 1) / count) for j in range(count)])
            else:
                axes.append(
                    [(value, value) for value in _sample_range(count, _to_unit_interval(system, i, parameter.test))]
                )
        boxes = list(product(*axes))
        grid = np.array(boxes, dtype=float).reshape(len(boxes), len(axes), 2)
        return TaskSet.from_boxes(grid[..., 0], grid[..., 1])


def _count_grid_tasks(system: System, cells: bool) -> int:
    division_count = _count_divisions(system, cells)
    return prod(len(parameter.train) if parameter.train else division_count for parameter in system.parameters)


def _needs_samples(system: System, cells: bool) -> bool:
    has_free_parameter = any(parameter.train is None for parameter in system.parameters)
    is_too_large = has_free_parameter and not cells and _count_grid_tasks(system, cells) > MAX_GRID_TASKS
    return bool(system.functions) or is_too_large


def _to_unit_interval(system: System, index: int, values: Sequence[float]) -> np.ndarray:
    """Maps values of the parameter at `index` to [0, 1]."""
    rows = np.tile([float(parameter.low) for parameter in system.parameters], (len(values), 1))
    rows[:, index] = values
    return map_to_unit(system, rows)[:, index]


def _sample_range(count: int, tests: np.ndarray) -> np.ndarray:
    """Returns equispaced points in [0, 1]. One that equals a test value moves inwards by a third of the gap."""
    samples = np.arange(count) / (count - 1)
    taken = np.concatenate([samples, tests])
    for i in np.flatnonzero(np.abs(samples[:, None] - tests).min(1) < _EQUALITY_TOLERANCE):
        inwards = 1 if samples[i] <= 0.5 else -1
        gaps = inwards * (taken - samples[i])
        samples[i] += inwards * gaps[gaps > _EQUALITY_TOLERANCE].min() / 3
    return samples


def _count_divisions(system: System, cells: bool) -> int:
    """Returns the number of cells, or of points, along each parameter that has no `train`."""
    free = sum(parameter.train is None for parameter in system.parameters)
    if cells:
        return int(16 ** (1 / free)) if free > 1 else 8
    return {1: 16, 2: 7, 3: 4}.get(free, 3)
