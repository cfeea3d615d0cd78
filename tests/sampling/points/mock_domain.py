"""A sampling domain for samplers that needs no problem and no network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.registry import SAMPLERS
from pinnspec.spec.methods import POINT_SAMPLERS


def evaluate_zero(points):
    return np.zeros(len(points))


def make_peak(center, width):
    """A Gaussian of this standard deviation. `center` may be a function of the points."""

    def evaluate(points):
        offset = points.unit_coordinates - (center(points) if callable(center) else np.asarray(center))
        return np.exp(-(offset**2).sum(axis=1) / (2 * width**2))

    return evaluate


@dataclass
class MockDomain:
    """The unit box, less a ball of radius `hole` at its centre, and with the last coordinate below `window`.

    With several tasks there is one parameter, of whose range each task is a cell.
    """

    dimension: int = 2
    task_count: int = 1
    compute_residual_norms: Callable = evaluate_zero
    compute_source_magnitudes: Callable = evaluate_zero
    hole: float = 0.0
    window: float = 1.0

    @property
    def parameter_count(self):
        return int(self.task_count > 1)

    def sample_parameters(self, task_index, rng):
        return (task_index[:, None] + rng.random((len(task_index), self.parameter_count))) / self.task_count

    def contains_points(self, points):
        coordinates = points.unit_coordinates
        in_box = ((coordinates >= 0) & (coordinates <= 1)).all(axis=1)
        return in_box & (coordinates[:, -1] <= self.window) & (((coordinates - 0.5) ** 2).sum(axis=1) >= self.hole**2)

    def sample_uniform(self, task_index, rng):
        shape = (len(task_index), self.dimension)
        points = PointSet(np.full(shape, -1.0), self.sample_parameters(task_index, rng), task_index, np.zeros(shape))
        while (outside := ~self.contains_points(points)).any():
            points.unit_coordinates[outside] = rng.random((outside.sum(), self.dimension))
            points.unit_coordinates[outside, -1] *= self.window
        return points


def make_midpoint_grid(side, dimension):
    """The centres of a regular grid's cells, one per row."""
    axis = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(*[axis] * dimension, indexing="ij"), axis=-1).reshape(-1, dimension)


def build_sampler(domain, kind, seed=0, **options):
    return SAMPLERS[kind](POINT_SAMPLERS[kind](**options), domain, np.random.default_rng(seed))


def sample_last_round(sampler, counts, rounds):
    return [sampler.sample_points(np.array(counts)) for _ in range(rounds)][-1]
