"""The points of each round, for all of a problem's residual blocks."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from pinnspec.analysis.singularities.base import grade_points
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import sample_measurements
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.sampling.points.base import PointSampler, WeightedPoints
from pinnspec.sampling.points.registry import SAMPLERS
from pinnspec.sampling.tasks.base import apportion_counts
from pinnspec.symbolic.system import Location, System

_EXTRA_POINTS_PER_SINGULARITY = 0.5
"""A fraction of a condition's points. Corners take points from the rest of it, and come with long boundaries."""
_MAX_COUNTED_SINGULARITIES = 6
_SURVEY_POINT_COUNT = 1024


class CollocationSampler:
    """The chosen sampler serves the equations. Conditions follow it as far as a surface allows."""

    def __init__(
        self,
        problem: ScaledProblem,
        options: Any,
        task_set: TaskSet,
        residuals: Callable[[int, PointSet], np.ndarray],
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._rng = rng
        # The published samplers stay as they are published.
        self._singularities = problem.singularities if getattr(options, "refine", False) else []
        self.domains = [
            BlockSamplingDomain(problem.transform, block, task_set, problem.scales.offsets, partial(residuals, i))
            for i, block in enumerate(problem.blocks)
        ]
        for domain in self.domains:
            if domain.block.kind != "equations":
                domain.is_time_invariant = _is_time_invariant(domain.block.location, problem.system)
            # Where a boundary condition disagrees with the initial one, a network tends to violate it just after
            # the start, between uniform points.
            if domain.block.kind == "conditions":
                domain.time_clustering_side = problem.initial_time_side
        options_by_kind = {"equations": options, "conditions": options.get_condition_sampler()}
        self._samplers: list[PointSampler] = [
            SAMPLERS[block_options.kind](block_options, domain, rng, device)
            for domain in self.domains
            if (block_options := options_by_kind.get(domain.block.kind))
        ]
        self._count_factors = [
            domain.block.point_fraction * (1 + _EXTRA_POINTS_PER_SINGULARITY * self._count_singularities(domain))
            for domain in self.domains
        ]
        self.last_sample: WeightedPoints | None = None
        """The latest residual points."""

    def set_time_window(self, window: tuple[float, float]) -> None:
        """Restricts the points to this part of the time interval."""
        for domain in self.domains:
            domain.window = window

    def sample_blocks(self, counts: np.ndarray, condition_count: int) -> list[BlockPoints]:
        weighted_points = []
        for index, (sampler, domain) in enumerate(zip(self._samplers, self.domains, strict=False)):
            block = domain.block
            if block.kind != "equations":
                count = domain.limit_point_count(math.ceil(self._count_factors[index] * condition_count))
                block_counts = np.full(len(counts), count)
            elif block.point_fraction == 1:
                block_counts = counts
            else:  # The total does not depend on the tasks' shares, so that batches keep their shapes.
                total = max(math.ceil(block.point_fraction * counts.sum()), len(counts))
                block_counts = apportion_counts(counts, total)
            weighted_points.append(self._grade_sample(sampler.sample_points(block_counts), domain))
        equation_count = sum(domain.block.kind == "equations" for domain in self.domains)
        self.last_sample = _concatenate_samples(weighted_points[:equation_count])
        samples = [
            BlockPoints(sample.points, sample.weight * domain.is_in_window(sample.points))
            for sample, domain in zip(weighted_points, self.domains, strict=False)
        ]
        return samples + [sample_measurements(domain, self._rng) for domain in self.domains[len(samples) :]]

    def _count_singularities(self, domain: BlockSamplingDomain) -> int:
        """Returns the number of singularities whose neighbourhoods a condition passes through, up to a limit."""
        if domain.block.kind != "conditions" or not self._singularities:
            return 0
        points = domain.sample_uniform(np.zeros(_SURVEY_POINT_COUNT, dtype=int), np.random.default_rng(0))
        distances = (item.compute_distances(points.unit_coordinates) for item in self._singularities)
        return min(sum(bool(values.min() < 0.5) for values in distances), _MAX_COUNTED_SINGULARITIES)

    def _grade_sample(self, sample: WeightedPoints, domain: BlockSamplingDomain) -> WeightedPoints:
        """Moves some points towards the singularities. Like the densest adaptive points, they get a full weight."""
        if not self._singularities:
            return sample
        points, is_moved = grade_points(
            self._singularities, domain.block, sample.points, domain.contains_points, self._rng
        )
        return WeightedPoints(points, np.where(is_moved, 1.0, sample.weight))

    def to_record(self) -> list[dict[str, Any]]:
        return [sampler.get_state() for sampler in self._samplers]

    def load_record(self, records: list[dict[str, Any]]) -> None:
        for sampler, record in zip(self._samplers, records, strict=True):
            sampler.set_state(record)


def _concatenate_samples(samples: Sequence[WeightedPoints]) -> WeightedPoints:
    if len(samples) == 1:
        return samples[0]
    densities = [sample.density for sample in samples if sample.density is not None]
    return WeightedPoints(
        PointSet.concatenate_all(*(sample.points for sample in samples)),
        np.concatenate([sample.weight for sample in samples]),
        np.concatenate(densities) if len(densities) == len(samples) else None,
    )


def _is_time_invariant(location: Location, system: System) -> bool:
    """Whether the location is the same at all times."""
    return system.time is not None and not any(
        system.time in dict(component.slices) or system.coordinates[system.time].symbol in component.filter.free_symbols
        for component in location.components
    )
