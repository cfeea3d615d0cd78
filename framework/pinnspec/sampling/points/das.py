"""Deep adaptive sampling (Tang, Wan and Yang 2023)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.sampling.points.base import CPU, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.generative import FlowBatch, GenerativeSampler
from pinnspec.sampling.points.refinement_set import RefinementSet
from pinnspec.spec.methods import Das


class DasSampler(GenerativeSampler):
    """Fits the flow to the density in proportion to r². Its points replace the set (DAS-R) or join it (DAS-G)."""

    options: Das

    def __init__(
        self, options: Das, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        super().__init__(options, domain, rng, device)
        self._refinement_set = RefinementSet(1 - options.uniform, domain, rng)

    def compute_objective(self, batch: FlowBatch) -> Tensor:
        """The expectation of log p under that density, by self-normalized importance sampling."""
        return (batch.log_squared_residual - batch.log_sampling_density).softmax(0) @ self.flow.compute_log_density(
            batch.coordinates, batch.parameters
        )

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        if self.options.strategy == "replace":
            return super().sample_points(counts)
        self.update_flow(counts)
        self._refinement_set.add_points(
            self.sample_mixture(np.ceil(self.options.add * counts).astype(np.int64), uniform_fraction=0.0).points
        )
        return self._refinement_set.sample_points(counts)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"set": self._refinement_set.get_state()}

    def set_state(self, record: dict[str, Any]) -> None:
        super().set_state(record)
        self._refinement_set.set_state(record["set"])
