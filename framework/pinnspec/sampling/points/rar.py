"""Residual-based adaptive refinement (Lu et al. 2021; Wu et al. 2023)."""

from typing import Any

import numpy as np
import torch

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import CPU, PointSampler, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.refinement_set import RefinementSet
from pinnspec.sampling.points.task_counts import expand_task_indices, truncate_per_task
from pinnspec.spec.methods import Rar


class RarSampler(PointSampler):
    """From the second round on, adds the candidates with the largest residuals r, or a sample in proportion to r²."""

    options: Rar

    def __init__(
        self, options: Rar, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        super().__init__(options, domain, rng, device)
        self._refinement_set = RefinementSet(options.share, domain, rng)
        self._has_started = False

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        if self._has_started:
            self._refinement_set.add_points(self._select_refinement(counts))
        self._has_started = True
        return self._refinement_set.sample_points(counts)

    def _select_refinement(self, counts: np.ndarray) -> PointSet:
        candidates = self.domain.sample_uniform(expand_task_indices(self.options.pool * counts), self.rng)
        priority = self.domain.compute_residual_norms(candidates)
        if self.options.strategy == "distribution":
            # The largest of r² / Exp(1) are a weighted sample without replacement.
            priority = priority / np.sqrt(self.rng.exponential(size=len(priority)))
        return truncate_per_task(candidates, np.ceil(self.options.add * counts).astype(np.int64), priority)

    def get_state(self) -> dict[str, Any]:
        return {"set": self._refinement_set.get_state(), "started": self._has_started}

    def set_state(self, record: dict[str, Any]) -> None:
        self._refinement_set.set_state(record["set"])
        self._has_started = record["started"]
