"""Helpers that give each task exactly its number of points."""

from collections.abc import Callable

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import SamplingDomain

_SIGNATURE_POINT_COUNT = 16
_PROPOSAL_MARGIN = 1.5
"""The factor on the number of proposals that the last acceptance rate would need."""


def expand_task_indices(counts: np.ndarray) -> np.ndarray:
    """Returns (counts.sum(),) task indices, with `counts[i]` entries for task i."""
    return np.repeat(np.arange(len(counts)), counts)


def rank_within_tasks(counts: np.ndarray) -> np.ndarray:
    """Returns, for each entry of `expand_task_indices(counts)`, its index among those of its task."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def count_by_task(points: PointSet, domain: SamplingDomain) -> np.ndarray:
    return np.bincount(points.task_index, minlength=domain.task_count)


def compute_task_means(values: np.ndarray, task_index: np.ndarray) -> np.ndarray:
    """Returns, at each point, the mean of `values` over the point's task."""
    return np.bincount(task_index, values)[task_index] / np.bincount(task_index)[task_index]


def compute_domain_signature(domain: SamplingDomain) -> np.ndarray:
    """Returns points from a fixed seed. They change when the domain does, as when the time window grows."""
    return domain.sample_uniform(
        np.arange(_SIGNATURE_POINT_COUNT) % domain.task_count, np.random.default_rng(0)
    ).unit_coordinates


def make_interior_points(unit_coordinates: np.ndarray, parameters: np.ndarray, task_index: np.ndarray) -> PointSet:
    """Returns a point set with zero normals."""
    return PointSet(unit_coordinates, parameters, task_index, np.zeros_like(unit_coordinates))


def make_empty_points(domain: SamplingDomain) -> PointSet:
    return make_interior_points(
        np.empty((0, domain.dimension)), np.empty((0, domain.parameter_count)), np.empty(0, dtype=np.int64)
    )


def truncate_per_task(points: PointSet, counts: np.ndarray, priority: np.ndarray | None = None) -> PointSet:
    """Keeps at most `counts[i]` points of task i, in their order: those of highest `priority`, or else the first."""
    order = (
        np.argsort(points.task_index, kind="stable") if priority is None else np.lexsort((-priority, points.task_index))
    )
    sorted_tasks = points.task_index[order]
    rank = np.arange(len(points)) - np.searchsorted(sorted_tasks, sorted_tasks)
    return points[np.sort(order[rank < counts[sorted_tasks]])]


def fill_with_uniform(
    points: PointSet, counts: np.ndarray, domain: SamplingDomain, rng: np.random.Generator
) -> PointSet:
    """Returns `points`, followed by uniform points for the tasks that have fewer than `counts`."""
    missing = np.maximum(counts - count_by_task(points, domain), 0)
    return (
        PointSet.concatenate_all(points, domain.sample_uniform(expand_task_indices(missing), rng))
        if missing.any()
        else points
    )


def rejection_sample(
    propose: Callable[[np.ndarray], PointSet],
    counts: np.ndarray,
    domain: SamplingDomain,
    max_proposals_per_point: float,
) -> tuple[PointSet, np.ndarray]:
    """Accepts the first proposals inside `domain`, up to `counts`.

    Args:
        propose: Maps task indices to one proposal each.
        counts: (tasks,) The requested numbers of points.
        domain: The set that accepted points lie in.
        max_proposals_per_point: A task with a lower acceptance rate gets fewer points than requested.

    Returns:
        The accepted points, and each task's acceptance rate.
    """
    points = make_empty_points(domain)
    oversampling = 1.0
    remaining = max_proposals_per_point
    proposed_counts = np.ones(len(counts))
    accepted_counts = np.ones(len(counts))
    while remaining > 0 and (missing := counts - count_by_task(points, domain)).any():
        proposals = propose(expand_task_indices(np.ceil(oversampling * missing).astype(np.int64)))
        is_inside = domain.contains_points(proposals)
        points = PointSet.concatenate_all(points, truncate_per_task(proposals[is_inside], missing))
        proposed_counts += count_by_task(proposals, domain)
        accepted_counts += count_by_task(proposals[is_inside], domain)
        remaining -= oversampling
        oversampling = min(max(2 * oversampling, _PROPOSAL_MARGIN * len(is_inside) / (is_inside.sum() + 1)), remaining)
    return points, accepted_counts / proposed_counts
