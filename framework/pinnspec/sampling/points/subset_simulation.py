"""Finding where the source term is large, even if that is a billionth of the region.

This is subset simulation (Au and Beck 2001). Of a uniform population, the quarter with the largest source survives,
is resampled, and is decorrelated by Metropolis steps over the set where the source is that large. Repeating this gives
nested superlevel sets that contract to every peak, by a factor of four in volume at a time. Only the order of the
source's values matters, so the faintest tail leads to its peak.
"""

from dataclasses import dataclass

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.base import SamplingDomain
from pinnspec.sampling.points.task_counts import make_empty_points, make_interior_points

_MAX_PILOT_TASK_COUNT = 16
_POPULATION_SIZE = 2048
_MIN_POPULATION_SIZE = 64
"""Per task."""
_INITIAL_SAMPLE_FACTOR = 8
"""The uniform points at the start, as a multiple of the population."""
_MCMC_STEP_COUNT = 8
_SAMPLING_STEP_COUNT = 3
_MAX_LEVEL_COUNT = 60
_MIN_LEVEL_WIDTH = 1e-4
"""The simulation ends at a level as small as a cube of this side. At a singularity it would never end."""
_MAX_MEAN_TO_PEAK_RATIO = 0.01
"""A source is concentrated if its mean square is less than this fraction of its largest square."""


@dataclass(frozen=True)
class SuperlevelSets:
    """Per task, nested sets on which the source exceeds a threshold, each with a uniform sample."""

    points: PointSet
    """Ordered by task, then by level, in populations of equal size."""
    thresholds: np.ndarray
    """(tasks, levels)"""
    volume: np.ndarray
    """(tasks, levels) Each set's estimated fraction of the region."""

    def sample_points(self, task_index: np.ndarray, domain: SamplingDomain, rng: np.random.Generator) -> PointSet:
        """A point on a random level for each entry of `task_index`. The levels must be those of all tasks."""
        level_count = self.thresholds.shape[1]
        population_size = len(self.points) // self.thresholds.size
        population = task_index * level_count + rng.integers(level_count, size=len(task_index))
        points = self.points[population * population_size + rng.integers(population_size, size=len(task_index))]
        for _ in range(_SAMPLING_STEP_COUNT):
            points, _ = _take_metropolis_step(
                points, self.thresholds.ravel()[population], self.points, population, population_size, domain, rng
            )
        return points

    def compute_density(self, points: PointSet, domain: SamplingDomain) -> np.ndarray:
        """The density of `sample_points`, relative to the uniform one."""
        return np.mean(
            (domain.compute_source_magnitudes(points)[:, None] > self.thresholds[points.task_index])
            / self.volume[points.task_index],
            axis=1,
        )


def find_source_peak_points(domain: SamplingDomain, rng: np.random.Generator) -> PointSet:
    """Points around the source's peaks, as many at each scale, in random order; none if it is not concentrated.

    In a large family, only some tasks are examined.
    """
    levels = _run_subset_simulation(domain, _select_pilot_tasks(domain, rng), rng)
    return make_empty_points(domain) if levels is None else levels.points[rng.permutation(len(levels.points))]


def find_superlevel_sets(domain: SamplingDomain, rng: np.random.Generator) -> SuperlevelSets | None:
    """The levels of every task, or None if the source is not concentrated."""
    levels = _run_subset_simulation(domain, _select_pilot_tasks(domain, rng), rng)
    if levels is None or domain.task_count <= _MAX_PILOT_TASK_COUNT:
        return levels
    return _run_subset_simulation(domain, np.arange(domain.task_count), rng)


def _select_pilot_tasks(domain: SamplingDomain, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(domain.task_count)[:_MAX_PILOT_TASK_COUNT])


def _run_subset_simulation(
    domain: SamplingDomain, tasks: np.ndarray, rng: np.random.Generator
) -> SuperlevelSets | None:
    """Simulates all of `tasks` at once. A task that has reached its peak repeats its last level."""
    count = len(tasks)
    population_size = max(_POPULATION_SIZE // len(tasks), _MIN_POPULATION_SIZE)
    points = domain.sample_uniform(np.repeat(tasks, _INITIAL_SAMPLE_FACTOR * population_size), rng)
    source = domain.compute_source_magnitudes(points).reshape(count, -1)
    background = np.median(source, axis=1)
    thresholds = np.full(count, -1.0)
    volume = np.ones(count)
    level_points = []
    level_thresholds = []
    volumes = []
    # A quadrature rule, made of the points that each level discards.
    values = []
    weights = []
    for _ in range(_MAX_LEVEL_COUNT):
        peak = source.max(axis=1)
        quartile = np.quantile(source, 0.75, axis=1)
        is_rising = (
            (quartile < peak) & (thresholds < (background + peak) / 2) & (volume > _MIN_LEVEL_WIDTH**domain.dimension)
        )
        if not is_rising.any():
            break
        thresholds = np.where(is_rising, quartile, thresholds)
        survives = source > thresholds[:, None]
        values.append(source)
        weights.append(~survives * volume[:, None] / source.shape[1])
        volume = volume * survives.mean(axis=1)
        points, source = _run_mcmc(
            *_resample_survivors(points, source, survives.sum(axis=1), population_size), thresholds, domain, rng
        )
        level_points.append(points)
        level_thresholds.append(thresholds)
        volumes.append(volume)
    values.append(source)
    weights.append(np.broadcast_to(volume[:, None] / source.shape[1], source.shape))
    if (
        not level_points
        or _compute_mean_to_peak_ratio(np.hstack(values), np.hstack(weights)).min() >= _MAX_MEAN_TO_PEAK_RATIO
    ):
        return None
    points = PointSet.concatenate_all(*level_points)
    return SuperlevelSets(
        points[np.argsort(points.task_index, kind="stable")],
        np.column_stack(level_thresholds),
        np.column_stack(volumes),
    )


def _compute_mean_to_peak_ratio(source: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each row, the source's mean square over its largest square: 1 if it is constant, or zero."""
    peak = source.max(axis=1, keepdims=True)
    return (weight * np.divide(source, peak, out=np.ones_like(source), where=peak > 0) ** 2).sum(axis=1)


def _resample_survivors(
    points: PointSet, source: np.ndarray, survivor_counts: np.ndarray, population_size: int
) -> tuple[PointSet, np.ndarray]:
    """Returns `population_size` points per task, spread evenly over its survivors, with the best first."""
    ranks = np.arange(population_size) * survivor_counts[:, None] // population_size
    columns = np.take_along_axis(np.argsort(-source, axis=1, kind="stable"), ranks, axis=1)
    rows = columns + source.shape[1] * np.arange(len(source))[:, None]
    return points[rows.ravel()], source.ravel()[rows]


def _run_mcmc(
    points: PointSet, source: np.ndarray, thresholds: np.ndarray, domain: SamplingDomain, rng: np.random.Generator
) -> tuple[PointSet, np.ndarray]:
    """Decorrelates each task's population within its superlevel set."""
    count, population_size = source.shape
    population = np.repeat(np.arange(count), population_size)
    point_thresholds = thresholds[population]
    point_thresholds[::population_size] = source[:, 0]  # The best point only ascends, so a detected peak is never lost.
    for _ in range(_MCMC_STEP_COUNT):
        points, proposal_source = _take_metropolis_step(
            points, point_thresholds, points, population, population_size, domain, rng
        )
        source = np.where(proposal_source > point_thresholds, proposal_source, source.ravel())
    return points, source.reshape(count, population_size)


def _take_metropolis_step(
    points: PointSet,
    thresholds: np.ndarray,
    peers: PointSet,
    population: np.ndarray,
    population_size: int,
    domain: SamplingDomain,
    rng: np.random.Generator,
) -> tuple[PointSet, np.ndarray]:
    """One Metropolis step within each point's level, and the source at the proposals (-inf outside the domain).

    A step is a fraction of the difference between two `peers` in the point's own population, so it takes on the
    level's size and shape. A full difference jumps between peaks. A few steps of any size and direction free a
    population that has collapsed.
    """
    count, dimension = points.unit_coordinates.shape
    first, second = peers.unit_coordinates[
        population * population_size + rng.integers(population_size, size=(2, count))
    ]
    move_kind = rng.random(count)
    step = (first - second) * np.where(move_kind < 0.1, 1.0, rng.uniform(0.3, 1.8, count) / np.sqrt(dimension))[:, None]
    free_rows = np.flatnonzero(move_kind > 0.85)
    step[free_rows] = rng.normal(size=(len(free_rows), dimension)) * 10 ** rng.uniform(-3, -1, (len(free_rows), 1))
    parameters = np.where(
        rng.random((count, 1)) < 0.5, points.parameters, domain.sample_parameters(points.task_index, rng)
    )
    proposals = make_interior_points(points.unit_coordinates + step, parameters, points.task_index)
    inside = ((proposals.unit_coordinates >= 0) & (proposals.unit_coordinates <= 1)).all(
        axis=1
    ) & domain.contains_points(proposals)
    source = np.full(count, -np.inf)
    if inside.any():
        source[inside] = domain.compute_source_magnitudes(proposals[inside])
    is_accepted = (source > thresholds)[:, None]
    coordinates = np.where(is_accepted, proposals.unit_coordinates, points.unit_coordinates)
    return make_interior_points(
        coordinates, np.where(is_accepted, parameters, points.parameters), points.task_index
    ), source
