"""The base of the flow-based samplers: the mixture that they sample from, and the flow's training."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import CPU, PointSampler, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.subset_simulation import SuperlevelSets, find_superlevel_sets
from pinnspec.sampling.points.task_counts import (
    compute_domain_signature,
    compute_task_means,
    count_by_task,
    expand_task_indices,
    fill_with_uniform,
    make_interior_points,
    rejection_sample,
)
from pinnspec.spec.methods import Generative

_BATCH_SIZE = 384
_MAX_PROPOSALS_PER_POINT = 8
"""Uniform points replace the flow's points that are still missing after this many proposals each."""
_WARM_START_STEP_COUNT = 60
_WARM_START_LEARNING_RATE = 0.02


@dataclass(frozen=True)
class FlowBatch:
    """Points for one step of the flow's training."""

    coordinates: Tensor
    parameters: Tensor
    log_squared_residual: Tensor
    """The logarithm of the squared residual, relative to its task's mean."""
    log_sampling_density: Tensor
    """The logarithm of the density that each point was sampled from."""
    log_mean_density: Tensor
    """The logarithm of the flow's mean density over the domain. It is 0 unless the domain is less than the box."""


@dataclass(frozen=True)
class Mixture:
    """Points from the flow, from the source's levels and, for the rest, from the uniform density."""

    points: PointSet
    flow_fraction: np.ndarray
    """The flow's fraction of each task's points."""
    level_fraction: float
    """The levels' fraction."""
    acceptance: np.ndarray
    """For each task, the fraction of the flow's proposals that fell inside the domain."""


class GenerativeSampler(PointSampler):
    """Samples from a mixture of a flow, the uniform density and, with a warm start, the levels of the source."""

    options: Generative

    def __init__(
        self, options: Generative, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        from pinnspec.sampling.points.flow import BoxFlow  # Importing zuko changes settings of `torch.distributions`.

        super().__init__(options, domain, rng, device)
        self.flow = BoxFlow(domain.dimension, domain.parameter_count, rng, device)
        # The levels follow from this seed and the domain, so they need no saving.
        self._seed = int(rng.integers(2**53))
        self._levels: SuperlevelSets | None = None
        self._signature = np.empty(0)

    @abstractmethod
    def compute_objective(self, batch: FlowBatch) -> Tensor:
        """Returns the scalar that the flow is trained to maximize."""

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        self.update_flow(counts)
        mixture = self.sample_mixture(counts, self.options.uniform)
        points = mixture.points
        density, _ = self._compute_mixture_density(mixture)
        weight = density ** (-self.options.spacing_power / self.domain.dimension)
        return WeightedPoints(points, weight / compute_task_means(weight, points.task_index), density)

    def update_flow(self, counts: np.ndarray) -> None:
        """Trains the flow on new points, whose residuals are not biased by the network's fit.

        This precedes the round's draw, so the updates of the flow and the network alternate. If the draw came first,
        each would respond to the other's previous state, and the points would oscillate between separate peaks.
        """
        self._warm_start()
        fraction = min(self.options.steps * _BATCH_SIZE / counts.sum(), 1)
        mixture = self.sample_mixture(np.ceil(fraction * counts).astype(np.int64), self.options.uniform)
        self._train_flow(mixture.points, *self._compute_mixture_density(mixture))

    def get_state(self) -> dict[str, Any]:
        return {"flow": self.flow.get_state(), "seed": self._seed}

    def set_state(self, record: dict[str, Any]) -> None:
        self.flow.set_state(record["flow"])
        self._seed = record["seed"]
        self._signature = np.empty(0)

    def sample_mixture(self, counts: np.ndarray, uniform_fraction: float) -> Mixture:
        """Samples `counts` points, of which at least `uniform_fraction` are uniform."""
        level_fraction = 0.0 if self._levels is None else (1 - uniform_fraction) * self.options.source
        flow_fraction = 1 - uniform_fraction - level_fraction
        rounding = self.rng.random(len(counts))
        flow_counts = (flow_fraction * counts + rounding).astype(np.int64)
        adaptive_counts = ((flow_fraction + level_fraction) * counts + rounding).astype(np.int64)
        points, acceptance = rejection_sample(
            self._propose_from_flow, flow_counts, self.domain, _MAX_PROPOSALS_PER_POINT
        )
        delivered_fraction = (count_by_task(points, self.domain) + 1) / (flow_counts + 1)
        if self._levels is not None:
            points = PointSet.concatenate_all(
                points,
                self._levels.sample_points(expand_task_indices(adaptive_counts - flow_counts), self.domain, self.rng),
            )
        return Mixture(
            fill_with_uniform(points, counts, self.domain, self.rng),
            flow_fraction * delivered_fraction,
            level_fraction,
            acceptance,
        )

    def _propose_from_flow(self, task_index: np.ndarray) -> PointSet:
        parameters = self.domain.sample_parameters(task_index, self.rng)
        return make_interior_points(self.flow.sample_points(parameters, self.rng), parameters, task_index)

    def _compute_mixture_density(self, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """At each point, the mixture's density, and the flow's mean density over the domain, by which it is divided."""
        points = mixture.points
        probes = make_interior_points(
            self.rng.random(points.unit_coordinates.shape), points.parameters, points.task_index
        )
        volume = np.maximum(compute_task_means(self.domain.contains_points(probes), points.task_index), 1 / len(points))
        mean_density = mixture.acceptance[points.task_index] / volume
        flow_fraction = mixture.flow_fraction[points.task_index]
        density = (
            np.maximum(1 - flow_fraction - mixture.level_fraction, 0)
            + flow_fraction * self.flow.compute_density(points.unit_coordinates, points.parameters) / mean_density
        )
        if self._levels is not None:
            density += mixture.level_fraction * self._levels.compute_density(points, self.domain)
        return density, mean_density

    def _warm_start(self) -> None:
        """Find the source's levels, anew whenever the domain has changed, and fit an untrained flow to them."""
        if not self.options.warm_start or np.array_equal(
            signature := compute_domain_signature(self.domain), self._signature
        ):
            return
        self._signature = signature
        self._levels = find_superlevel_sets(self.domain, np.random.default_rng(self._seed))
        if self._levels is not None and not self.flow.step_count:
            points = self._levels.points
            for rows in self.rng.integers(len(points), size=(_WARM_START_STEP_COUNT, _BATCH_SIZE)):
                self.flow.take_ascent_step(
                    partial(
                        self._compute_log_likelihood,
                        *map(self.flow.make_tensor, (points.unit_coordinates[rows], points.parameters[rows])),
                    ),
                    _WARM_START_LEARNING_RATE,
                )

    def _compute_log_likelihood(self, coordinates: Tensor, parameters: Tensor) -> Tensor:
        return self.flow.compute_log_density(coordinates, parameters).mean()

    def _train_flow(self, points: PointSet, density: np.ndarray, mean_density: np.ndarray) -> None:
        rows = self.rng.permutation(len(points))[: self.options.steps * _BATCH_SIZE]
        points = points[rows]
        residual = self.domain.compute_residual_norms(points)
        if not residual.any():
            return
        squared_residual = (residual / residual.max()) ** 2 + 1e-200
        logarithms = np.log(
            [
                squared_residual / compute_task_means(squared_residual, points.task_index),
                density[rows],
                mean_density[rows],
            ]
        )
        for step in range(self.options.steps):
            batch_rows = (step * _BATCH_SIZE + np.arange(min(_BATCH_SIZE, len(points)))) % len(points)
            batch = FlowBatch(
                *(
                    self.flow.make_tensor(column[batch_rows])
                    for column in (points.unit_coordinates, points.parameters, *logarithms)
                )
            )
            self.flow.take_ascent_step(partial(self.compute_objective, batch), self.options.learning_rate)
