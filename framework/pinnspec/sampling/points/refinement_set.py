"""A set of points that is refined step by step, within a constant budget."""

from typing import Any

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import SamplingDomain, WeightedPoints
from pinnspec.sampling.points.task_counts import count_by_task, make_empty_points, truncate_per_task
from pinnspec.sampling.points.uniform import FixedSampler


class RefinementSet:
    """A fixed uniform set whose points are replaced by added ones.

    Added points make up at most `max_added_fraction` of a task's count. Beyond that the oldest are dropped.
    """

    def __init__(self, max_added_fraction: float, domain: SamplingDomain, rng: np.random.Generator) -> None:
        self._max_added_fraction = max_added_fraction
        self._domain = domain
        self._uniform_sampler = FixedSampler(None, domain, rng)
        self._added_points = make_empty_points(domain)

    def add_points(self, points: PointSet) -> None:
        self._added_points = PointSet.concatenate_all(points, self._added_points)

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        inside = (
            self._added_points[self._domain.contains_points(self._added_points)]
            if len(self._added_points)
            else self._added_points
        )
        self._added_points = truncate_per_task(inside, (self._max_added_fraction * counts).astype(np.int64))
        uniform = self._uniform_sampler.sample_points(counts - count_by_task(self._added_points, self._domain)).points
        return WeightedPoints(PointSet.concatenate_all(self._added_points, uniform), np.ones(counts.sum()))

    def get_state(self) -> dict[str, Any]:
        return {"uniform": self._uniform_sampler.get_state(), "added": self._added_points.to_record()}

    def set_state(self, record: dict[str, Any]) -> None:
        self._uniform_sampler.set_state(record["uniform"])
        self._added_points = PointSet.from_record(record["added"])
