"""Retain, resample, release (Daw et al. 2023)."""

from typing import Any

import numpy as np
import torch

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import CPU, PointSampler, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.task_counts import (
    compute_task_means,
    fill_with_uniform,
    make_empty_points,
    truncate_per_task,
)
from pinnspec.spec.methods import R3


class R3Sampler(PointSampler):
    """Keeps the points whose residual is above their task's mean, and samples the rest uniformly."""

    options: R3

    def __init__(
        self, options: R3, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        super().__init__(options, domain, rng, device)
        self._points = make_empty_points(domain)

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        retained = self._select_retained(counts) if len(self._points) else self._points
        self._points = fill_with_uniform(retained, counts, self.domain, self.rng)
        return WeightedPoints(self._points, np.ones(len(self._points)))

    def _select_retained(self, counts: np.ndarray) -> PointSet:
        points = self._points
        residual = self.domain.compute_residual_norms(points)
        is_retained = (residual > compute_task_means(residual, points.task_index)) & self.domain.contains_points(points)
        return truncate_per_task(points[is_retained], counts, residual[is_retained])

    def get_state(self) -> dict[str, Any]:
        return self._points.to_record()

    def set_state(self, record: dict[str, Any]) -> None:
        self._points = PointSet.from_record(record)
