"""Samplers that are uniform and ignore the residual."""

from typing import Any

import numpy as np
import torch

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import CPU, PointSampler, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.task_counts import (
    compute_domain_signature,
    expand_task_indices,
    fill_with_uniform,
    make_empty_points,
    make_interior_points,
    rejection_sample,
    truncate_per_task,
)


def _with_unit_weights(points: PointSet) -> WeightedPoints:
    return WeightedPoints(points, np.ones(len(points)), np.ones(len(points)))


class RandomSampler(PointSampler):
    """New uniform points in every round."""

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        return _with_unit_weights(self.domain.sample_uniform(expand_task_indices(counts), self.rng))


class FixedSampler(PointSampler):
    """One uniform sample, of which each task gets a prefix. It is replaced only when the domain changes."""

    def __init__(
        self, options: Any, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        super().__init__(options, domain, rng, device)
        self._points = make_empty_points(domain)
        self._signature = self._points.unit_coordinates

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        if not np.array_equal(signature := compute_domain_signature(self.domain), self._signature):
            self._points = make_empty_points(self.domain)
            self._signature = signature
        self._points = fill_with_uniform(self._points, counts, self.domain, self.rng)
        return _with_unit_weights(truncate_per_task(self._points, counts))

    def get_state(self) -> dict[str, Any]:
        return {"points": self._points.to_record(), "signature": self._signature}

    def set_state(self, record: dict[str, Any]) -> None:
        self._points = PointSet.from_record(record["points"])
        self._signature = record["signature"]


class SobolSampler(PointSampler):
    """A newly scrambled Sobol sequence in every round, of which each task takes a contiguous segment."""

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        points, _ = rejection_sample(self._propose_points, counts, self.domain, max_proposals_per_point=100)
        return _with_unit_weights(fill_with_uniform(points, counts, self.domain, self.rng))

    def _propose_points(self, task_index: np.ndarray) -> PointSet:
        from scipy.stats import qmc  # Slow to import, and needed only here.

        # Given a generator, SciPy would spawn from its seed, which is no part of its saved state.
        sequence = qmc.Sobol(self.domain.dimension, rng=int(self.rng.integers(2**63)))
        coordinates = sequence.random_base2((len(task_index) - 1).bit_length())[: len(task_index)]
        return make_interior_points(coordinates, self.domain.sample_parameters(task_index, self.rng), task_index)
