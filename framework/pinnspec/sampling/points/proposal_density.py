"""A density on the unit box that is fitted to given points, and is known exactly."""

import numpy as np

from pinnspec.backend.arrays import Array, ArrayBackend
from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points import morton
from pinnspec.sampling.points.task_counts import expand_task_indices, rank_within_tasks

_MAX_AXIS_KNOTS = 400
_MIN_POINTS_PER_AXIS_KNOT = 4
_POINTS_PER_CURVE_KNOT = 2


class _PiecewiseConstantDensity:
    """A density on [0, length]. In each unit segment, half the mass is uniform and half is equal per knot interval."""

    def __init__(self, knots: Array, length: int, arrays: ArrayBackend) -> None:
        xp = self._xp = arrays.xp
        self._knots = xp.unique(xp.concatenate([knots, arrays.from_numpy(np.arange(length + 1.0))]))
        segment_index = arrays.to_integers(self._knots[:-1])
        widths = xp.diff(self._knots)
        masses = (widths + 1 / arrays.to_floats(xp.bincount(segment_index))[segment_index]) / 2
        self._cumulative = arrays.compute_prefix_sums(masses)
        self._inverse_densities = widths / masses

    def compute_cdf(self, values: Array) -> Array:
        index = self._find_intervals(self._knots, values)
        return self._cumulative[index] + (values - self._knots[index]) / self._inverse_densities[index]

    def compute_quantiles(self, probabilities: Array) -> tuple[Array, Array]:
        """Returns the quantiles at `probabilities`, and the reciprocal of the density there."""
        index = self._find_intervals(self._cumulative, probabilities)
        inverse_densities = self._inverse_densities[index]
        return self._knots[index] + (probabilities - self._cumulative[index]) * inverse_densities, inverse_densities

    def _find_intervals(self, edges: Array, values: Array) -> Array:
        return self._xp.searchsorted(edges[1:-1], values, side="right")


class AdaptiveProposal:
    """A proposal density for RAD's candidates: the composition of three changes of variable.

    Chebyshev spacing reaches thin layers at the faces. Each axis is then stretched where the points of all tasks are
    dense, which resolves a layer across it. Last, a space-filling curve is stretched where each task's points are.
    """

    def __init__(self, points: PointSet, task_count: int, rng: np.random.Generator, arrays: ArrayBackend) -> None:
        self._arrays = arrays
        xp = arrays.xp
        coordinates = arrays.from_numpy(points.unit_coordinates)
        stride = max(_MIN_POINTS_PER_AXIS_KNOT, len(points) // _MAX_AXIS_KNOTS)
        self._axis_densities = []
        probabilities = []
        for axis_coordinates in coordinates.T:
            angles = xp.arccos((1 - 2 * axis_coordinates).clip(-1, 1)) / np.pi
            self._axis_densities.append(_PiecewiseConstantDensity(arrays.sort_values(angles)[::stride], 1, arrays))
            probabilities.append(self._axis_densities[-1].compute_cdf(angles))
        # The curve is shifted at random, to average out its discontinuities. Task i has the segment [i, i + 1].
        self._shift = arrays.from_numpy(rng.random(len(probabilities)))
        positions = morton.encode_morton(self._wrap_around(xp.column_stack(probabilities) + self._shift), arrays)
        knots = arrays.sort_values(arrays.from_numpy(points.task_index) + positions)[::_POINTS_PER_CURVE_KNOT]
        self._curve_density = _PiecewiseConstantDensity(knots, task_count, arrays)

    def sample_candidates(self, counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns stratified points, sorted by task and along the curve, and their unnormalized volume elements."""
        arrays = self._arrays
        xp = arrays.xp
        task_index = expand_task_indices(counts)
        strata = (rank_within_tasks(counts) + rng.random(len(task_index))) / counts[task_index]
        positions, volumes = self._curve_density.compute_quantiles(arrays.from_numpy(task_index + strata))
        positions = positions - arrays.from_numpy(task_index)
        shifted = morton.decode_morton(positions, len(self._axis_densities), rng, arrays)
        columns = []
        for axis, density in enumerate(self._axis_densities):
            angles, inverse_densities = density.compute_quantiles(
                self._wrap_around(shifted[:, axis] - self._shift[axis])
            )
            # A coefficient may be infinite on a face, as 1/r is on an axis.
            columns.append(((1 - xp.cos(np.pi * angles)) / 2).clip(1e-12, 1 - 1e-12))
            volumes = volumes * inverse_densities * xp.sin(np.pi * angles)
        return arrays.to_numpy(xp.column_stack(columns)), arrays.to_numpy(abs(volumes) + 1e-300)

    def _wrap_around(self, values: Array) -> Array:
        return values - self._arrays.xp.floor(values)
