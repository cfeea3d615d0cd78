"""Residual-based adaptive distribution (Wu et al., 2023)."""

from types import ModuleType
from typing import Any

import numpy as np
import torch

from pinnspec.backend.arrays import Array, ArrayBackend
from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points import morton
from pinnspec.sampling.points.base import CPU, PointSampler, SamplingDomain, WeightedPoints
from pinnspec.sampling.points.proposal_density import AdaptiveProposal
from pinnspec.sampling.points.task_counts import expand_task_indices, make_interior_points, rank_within_tasks

_HISTORY_ROUND_COUNT = 3
_PROPOSAL_DENSITY_WEIGHT = 0.2
"""With `refine`, the weight of the pool's density in the mixture, relative to 1 for the residual."""
_MAX_OVERSAMPLING = 8
_MIN_INSIDE_FRACTION = 0.6
"""A refined pool needs this fraction of the requested candidates inside the domain."""
_MAX_REFINED_DIMENSION = 4
_MIN_DEVICE_POOL_SIZE = 12_000
"""NumPy processes a smaller pool in less time than a GPU needs to launch the kernels."""
_MIN_SCORE = 1e-9
_CAP_TOLERANCE = 1e-12
_TINY = 1e-300


class _TaskSegments:
    """The contiguous rows of each task in a pool that is sorted by task."""

    def __init__(self, task_index: np.ndarray, task_count: int, arrays: ArrayBackend) -> None:
        self._arrays = arrays
        self.task_index = arrays.from_numpy(task_index)
        self.offsets = arrays.from_numpy(np.searchsorted(task_index, np.arange(task_count + 1)))
        """(tasks + 1,) Each task's first row, and then the number of rows."""

    def sum_by_task(self, values: Array) -> Array:
        """Returns (tasks,) sums of (rows,) `values`."""
        return self._arrays.sum_segments(values, self.offsets)

    def normalize_by_task(self, values: Array, weights: Array | float = 1.0) -> Array:
        """Divides `values` by their weighted sum in each task."""
        return values / (self.sum_by_task(values * weights) + _TINY)[self.task_index]


class RadSampler(PointSampler):
    """Samples from a pool of candidates, without replacement, in proportion to |r|^k / mean(|r|^k) + c.

    Three things are added to the published method. Sampling is systematic along a space-filling curve, so it leaves no
    large gaps. Points are weighted by a power of their density. And with `refine`, the pool adapts to the recent
    points, so that it resolves a shock or a peak that a uniform pool would rarely hit.
    """

    def __init__(
        self, options: Any, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        super().__init__(options, domain, rng, device)
        self._recent_points: list[PointSet] = []

    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        pool, volumes = self._sample_refined_pool(counts) or self._sample_uniform_pool(counts)
        rows, density = self._select_candidates(pool, volumes, counts)
        points = pool[rows]
        if self.options.refine and self.domain.dimension <= _MAX_REFINED_DIMENSION:
            self._recent_points = [*self._recent_points, points][-_HISTORY_ROUND_COUNT:]
        return WeightedPoints(points, density**-self.options.weighting, density)

    def get_state(self) -> dict[str, Any]:
        return {"recent": [points.to_record() for points in self._recent_points]}

    def set_state(self, record: dict[str, Any]) -> None:
        self._recent_points = [PointSet.from_record(points) for points in record["recent"]]

    def _get_array_backend(self, counts: np.ndarray) -> ArrayBackend:
        is_large = self.options.pool * counts.sum() >= _MIN_DEVICE_POOL_SIZE
        return ArrayBackend(self.device if is_large and self.device.type != "cpu" else None)

    def _select_candidates(
        self, pool: PointSet, volumes: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of a systematic sample of `pool`, and the density of the sample at each."""
        arrays = self._get_array_backend(counts)
        xp = arrays.xp
        segments = _TaskSegments(pool.task_index, len(counts), arrays)
        volume_fractions = segments.normalize_by_task(arrays.from_numpy(volumes))
        magnitudes = arrays.from_numpy(self.domain.compute_residual_norms(pool)) ** self.options.power
        scores = segments.normalize_by_task(magnitudes, volume_fractions) + (self.options.floor + _MIN_SCORE)
        scores = scores * volume_fractions
        if self.options.refine:
            scores += _PROPOSAL_DENSITY_WEIGHT / arrays.to_floats(xp.diff(segments.offsets))[segments.task_index]
        float_counts = arrays.from_numpy(counts.astype(float))
        probabilities = _compute_inclusion_probabilities(scores, float_counts, segments, xp)

        cumulative = arrays.compute_prefix_sums(probabilities)
        task_index = arrays.from_numpy(expand_task_indices(counts))
        ranks = arrays.from_numpy(rank_within_tasks(counts) + np.repeat(self.rng.random(len(counts)), counts))
        first_rows = segments.offsets[task_index]
        rows = xp.searchsorted(cumulative[1:], cumulative[first_rows] + ranks)
        rows = rows.clip(first_rows, segments.offsets[task_index + 1] - 1)
        density = probabilities[rows] / (float_counts[task_index] * volume_fractions[rows])
        return arrays.to_numpy(rows), arrays.to_numpy(density)

    def _sample_uniform_pool(self, counts: np.ndarray) -> tuple[PointSet, np.ndarray]:
        """Returns candidates, sorted by task and along the curve, and their volume elements."""
        pool = self.domain.sample_uniform(expand_task_indices(self.options.pool * counts), self.rng)
        arrays = self._get_array_backend(counts)
        positions = morton.encode_morton(arrays.from_numpy(pool.unit_coordinates), arrays)
        order = (arrays.from_numpy(pool.task_index) + positions).argsort()
        return pool[arrays.to_numpy(order)], np.ones(len(pool))

    def _sample_refined_pool(self, counts: np.ndarray) -> tuple[PointSet, np.ndarray] | None:
        """As `_sample_uniform_pool`; None in the first round, and if the region fills little of its bounding box."""
        if not self._recent_points:
            return None
        recent_points = PointSet.concatenate_all(*self._recent_points)
        proposal = AdaptiveProposal(recent_points, len(counts), self.rng, self._get_array_backend(counts))
        oversampling = 1
        while oversampling <= _MAX_OVERSAMPLING:
            sizes = oversampling * self.options.pool * counts
            coordinates, volumes = proposal.sample_candidates(sizes, self.rng)
            task_index = expand_task_indices(sizes)
            pool = make_interior_points(coordinates, self.domain.sample_parameters(task_index, self.rng), task_index)
            inside = self.domain.contains_points(pool)
            if inside.all():
                return pool, volumes
            min_counts = max(_MIN_INSIDE_FRACTION * self.options.pool, 1) * counts
            if (np.bincount(task_index[inside], minlength=len(counts)) >= min_counts).all():
                return pool[inside], volumes[inside]
            oversampling *= 2
        return None


def _compute_inclusion_probabilities(scores: Array, counts: Array, segments: _TaskSegments, xp: ModuleType) -> Array:
    """Returns probabilities that sum to each task's count, proportional to `scores` except where capped at 1."""
    probabilities = scores * (counts / segments.sum_by_task(scores).clip(min=_TINY))[segments.task_index]
    while (probabilities > 1 + _CAP_TOLERANCE).any():
        is_free = probabilities < 1
        free_counts = counts - segments.sum_by_task(xp.where(is_free, xp.zeros_like(scores), 1))
        rates = free_counts / segments.sum_by_task(scores * is_free).clip(min=_TINY)
        probabilities = xp.where(is_free, scores * rates[segments.task_index], 1)
    return probabilities
