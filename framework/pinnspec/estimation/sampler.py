"""Fresh points for a linear solve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.analysis.narrow_features import NarrowFeatures
from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.collocation import CollocationSampler
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import Location

Guide = tuple[BatchBuilder, Tensor]
"""A network and its task weights, whose residual says where points are needed."""

_MIN_POINT_COUNT = 200
_CONDITION_FRACTION = 0.15
_MIN_FEATURE_POINT_COUNT = 256
_LAYER_FRACTION = 0.25
_LAYER_DEPTH_RANGE = (1e-6, 1e-2)
"""As fractions of the box."""


class LinearizationSampler:
    """Samples every block adaptively, without touching the trainer's samplers.

    Args:
        problem: The residual blocks.
        options: The point sampler's options.
        task_set: The tasks to sample.
        rng: The source of all randomness.
        device: Where a sampler keeps its tensors.
    """

    def __init__(
        self, problem: ScaledProblem, options: Any, task_set: TaskSet, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.problem = problem
        self.collocation = CollocationSampler(problem, options, task_set, self._score_points, rng, device)
        self._rng = rng
        self._guide: Guide | None = None

    def sample_blocks(self, guide: Guide, row_counts: np.ndarray) -> list[BlockPoints]:
        """Returns points that give each task about `row_counts` residuals of the equations, and its conditions."""
        self._guide = guide
        counts = row_counts / len(self.problem.system.equations)
        counts = np.ceil(counts * max(_MIN_POINT_COUNT / counts.sum(), 1)).astype(int)
        return self.collocation.sample_blocks(counts, int(_CONDITION_FRACTION * counts.mean()) + 8)

    def add_feature_points(
        self, samples: Sequence[BlockPoints], features: Sequence[NarrowFeatures]
    ) -> list[BlockPoints]:
        """Returns one task's `samples`, with points at each block's `features` and at the source's peaks."""
        result = []
        for sample, domain, block_features in zip(samples, self.collocation.domains, features, strict=True):
            count = len(sample.points)
            parts = [(sample.points, _get_volumes(sample))]
            if block_features:
                task_index = np.zeros(max(count // 4, _MIN_FEATURE_POINT_COUNT), dtype=int)
                parts.append(block_features.sample_points(domain.sample_uniform(task_index, self._rng), self._rng))
            if domain.block.kind == "equations" and len(peaks := self.problem.source_peak_points):
                points = domain.assign_to_nearest_task(peaks[self._rng.permutation(len(peaks))[: count // 2]])
                parts.append((points, np.full(len(points), 1 / count)))
            result.append(_join_parts(parts))
        return result

    def add_layer_points(self, samples: Sequence[BlockPoints]) -> list[BlockPoints]:
        """Returns `samples`, with the equations also sampled just inside the conditions' points.

        Without them, a solve could meet a condition by violating the equations in a layer between the points.
        """
        layers = [
            self._sample_layer(sample, block.location)
            for block, sample in zip(self.problem.blocks, samples, strict=True)
            if block.kind == "conditions"
        ]
        if not layers:
            return list(samples)
        points = PointSet.concatenate_all(*(points for points, _ in layers))
        volumes = np.concatenate([volumes for _, volumes in layers])
        result = list(samples)
        for index, domain in enumerate(self.collocation.domains):
            if domain.block.kind == "equations":
                sample = samples[index]
                rows = self._rng.permutation(np.flatnonzero(domain.contains_points(points)))
                kept = rows[: int(_LAYER_FRACTION * len(sample.points))]
                layer = (points[kept], volumes[kept] * len(rows) / max(len(kept), 1))
                result[index] = _join_parts([(sample.points, _get_volumes(sample)), layer])
        return result

    def _sample_layer(self, sample: BlockPoints, location: Location) -> tuple[PointSet, np.ndarray]:
        points = sample.points
        directions = -points.normal
        for axis in {axis for component in location.components for axis, _ in component.slices}:
            is_interior = ~directions.any(1) & (np.abs(points.unit_coordinates[:, axis] - 0.5) > 0.5 - 1e-9)
            directions[is_interior, axis] = 1 - 2 * points.unit_coordinates[is_interior, axis]
        log_low, log_high = np.log(_LAYER_DEPTH_RANGE)
        depths = np.exp(self._rng.uniform(log_low, log_high, len(points)))
        coordinates = points.unit_coordinates + depths[:, None] * directions
        moved = replace(points, unit_coordinates=coordinates, normal=np.zeros_like(directions))
        is_moved = np.asarray(directions.any(1))
        return moved[is_moved], (_get_volumes(sample) * depths * (log_high - log_low))[is_moved]

    def _score_points(self, block_index: int, points: PointSet) -> np.ndarray:
        assert self._guide is not None
        return self.problem.evaluate_residuals(*self._guide, block_index, points)


def _get_volumes(sample: BlockPoints) -> np.ndarray:
    """Returns each point's share of its task's mean."""
    task_index = sample.points.task_index
    return sample.weight / np.bincount(task_index)[task_index]


def _join_parts(parts: Sequence[tuple[PointSet, np.ndarray]]) -> BlockPoints:
    """Joins points, each with its share of its task's mean."""
    points = PointSet.concatenate_all(*(points for points, _ in parts))
    volumes = np.concatenate([volumes for _, volumes in parts])
    return BlockPoints(points, volumes * np.bincount(points.task_index)[points.task_index])
