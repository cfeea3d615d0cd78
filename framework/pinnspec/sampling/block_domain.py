"""Adapts a residual block to the interface of the point samplers."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pinnspec.analysis.term_magnitudes import evaluate_source
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.scales import evaluate_affine
from pinnspec.problem.task_set import TaskSet

_MAX_ISOLATED_POINT_COUNT = 32


@dataclass
class BlockSamplingDomain:
    """Implements `SamplingDomain`."""

    transform: CoordinateTransform
    block: ResidualBlock
    task_set: TaskSet
    offsets: np.ndarray
    residual_function: Callable[[PointSet], np.ndarray] | None = None
    """Returns the scaled residuals, shape (point_count, term_count). If None, the source is used instead."""
    window: tuple[float, float] = (0.0, 1.0)
    """The part of the time interval that is trained on."""
    is_time_invariant: bool = True
    """Whether the location is the same at all times, so that its points can be moved in time."""
    time_clustering_side: int | None = None
    """The end of the time interval, 0 or 1, towards which points are clustered; None for uniform points."""

    @property
    def dimension(self) -> int:
        return len(self.transform.system.coordinates)

    @property
    def parameter_count(self) -> int:
        return len(self.transform.system.parameters)

    @property
    def task_count(self) -> int:
        return len(self.task_set)

    def sample_parameters(self, task_index: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.task_set.sample_parameters(task_index, rng)

    def sample_uniform(self, task_index: np.ndarray, rng: np.random.Generator) -> PointSet:
        points = self.transform.sample_points(
            self.block.location, self.sample_parameters(task_index, rng), task_index, rng
        )
        if not self.is_time_invariant or (self.window == (0.0, 1.0) and self.time_clustering_side is None):
            return points
        unit = points.unit_coordinates.copy()
        time = self.transform.system.time
        start, end = self.window
        if self.time_clustering_side is not None:
            unit[:, time] = np.abs(self.time_clustering_side - unit[:, time] ** 2)
        unit[:, time] = start + (end - start) * unit[:, time]
        return replace(points, unit_coordinates=unit)

    def contains_points(self, points: PointSet) -> np.ndarray:
        return self.transform.contains_points(self.block.location, points) & self.is_in_window(points)

    def is_in_window(self, points: PointSet) -> np.ndarray:
        if self.window == (0.0, 1.0):
            return np.ones(len(points), dtype=bool)
        time = points.unit_coordinates[:, self.transform.system.time]
        return (self.window[0] - 1e-12 <= time) & (time <= self.window[1] + 1e-12)

    def compute_residual_norms(self, points: PointSet) -> np.ndarray:
        if self.residual_function is None:
            return self.compute_source_magnitudes(points)
        norms = np.linalg.norm(self.residual_function(points), axis=1)
        return np.where(np.isfinite(norms) & (self.is_time_invariant or self.is_in_window(points)), norms, 0.0)

    def compute_source_magnitudes(self, points: PointSet) -> np.ndarray:
        return np.abs(
            evaluate_source(self.transform, self.block, points, evaluate_affine(self.offsets, points.parameters))
        ).max(0)

    def limit_point_count(self, count: int) -> int:
        """Returns `count`, or fewer if the location consists of isolated points."""
        isolated = self.transform.geometry.get_dimension(self.block.location) == 0 and not self.parameter_count
        return min(count, _MAX_ISOLATED_POINT_COUNT) if isolated else count

    def assign_to_nearest_task(self, points: PointSet) -> PointSet:
        """Moves `points` of other tasks to the nearest task of `task_set`, and drops those that are then outside."""
        distances = np.linalg.norm(points.parameters[:, None] - self.task_set.centers, axis=2)
        task_index = distances.argmin(1)
        parameters = points.parameters.clip(self.task_set.low[task_index], self.task_set.high[task_index])
        points = replace(points, task_index=task_index, parameters=parameters)
        return points[self.contains_points(points)]
