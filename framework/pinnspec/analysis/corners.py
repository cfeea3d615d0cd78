"""Jumps in prescribed values that no input feature resolves, as on a curved edge or a corner that moves in a family.

At a distance d from such a corner the solution's k-th derivatives grow as 1/d^k. Residuals are divided by that factor;
otherwise the corner dominates the loss. Under diffusion, an error so near the boundary has little effect further away.
Other equations transport a jump into the region, so their corners get no singularity weighting.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product

import numpy as np
import scipy  # It imports `scipy.spatial`, which is slow, on first use.
import sympy

from pinnspec.analysis.probe import ProblemProbe
from pinnspec.analysis.singularities.base import Singularity
from pinnspec.analysis.singularities.diffusion import Summands, find_diffusion, get_prescribed_value
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.scales import Scales
from pinnspec.symbolic.location_parser import intersect_components
from pinnspec.symbolic.system import Location

_MAX_RADIUS = 0.05
"""The maximum radius of a corner's neighbourhood, as a fraction of the box."""
_MAX_PECLET_NUMBER = 4.0
"""The maximum ratio of transport to diffusion across the neighbourhood."""
_MIN_RELATIVE_JUMP = 1e-2
_COINCIDENCE_TOLERANCE = 1e-4
_POINT_COUNT = 4096
_MAX_INTERSECTION_COUNT = 64


@dataclass(frozen=True)
class Corner:
    """Where two conditions meet: some points, or an edge."""

    field: int
    neighborhood_radius: np.ndarray
    """Of the neighbourhood along each axis, as a fraction of the box."""
    time: int | None
    """The time axis, if the corner is at one instant. Diffusion covers a distance as the root of the time."""
    tree: "scipy.spatial.KDTree"
    """Its points, in units of `neighborhood_radius`, followed by their parameters."""
    jumps: np.ndarray
    """At each of them, as a fraction of the field's amplitude, and at most 1."""

    def compute_singularity_factors(self, block: ResidualBlock, point_set: PointSet) -> np.ndarray:
        """Returns factors on the residual scales, shape (point_count, term_count): 1 outside the neighbourhood."""
        powers = [
            any(item.field == self.field for item in term) * (1 + any(sum(item.orders) > 1 for item in term))
            for term in block.expressions.derivatives
        ]
        points = _make_tree_keys(point_set, self.neighborhood_radius)
        nearest = self.tree.query(points)[1]
        offsets = np.abs(points - self.tree.data[nearest])[:, : len(self.neighborhood_radius)]
        squares = offsets ** np.where(np.arange(len(self.neighborhood_radius)) == self.time, 1, 2)
        distance = np.sqrt(squares.sum(1, keepdims=True)).clip(1e-3, 1)
        return np.maximum(self.jumps[nearest, None] / distance**powers, 1)


def find_corners(
    probe: ProblemProbe,
    transform: CoordinateTransform,
    scales: Scales,
    summands: Summands,
    singularities: Sequence[Singularity],
) -> list[Corner]:
    """Returns the corners at which the prescribed values of a diffusing field differ, unless in `singularities`."""
    system = probe.system
    corners = []
    for field, location, difference in islice(_iterate_intersections(probe), _MAX_INTERSECTION_COUNT):
        if (radius := _compute_radius(probe, field, summands)) is None:
            continue
        try:
            points = probe.sample_points(location, _POINT_COUNT)
        except EmptyLocationError:
            continue
        point_set = transform.to_point_set(points.x, points.parameters)
        jumps = np.abs(probe.evaluate([difference], points)[0]) / scales.evaluate_at(point_set.parameters)[1][:, field]
        jumps = np.where(np.isfinite(jumps), np.minimum(jumps, 1), 0)
        for singularity in singularities:
            if singularity.exponent == 0 and field in singularity.field_indices and all(singularity.features.values()):
                jumps[singularity.compute_distances(point_set.unit_coordinates) < _COINCIDENCE_TOLERANCE] = 0
        if jumps.max() < _MIN_RELATIVE_JUMP:
            continue
        time = system.time if all(system.time in dict(component.slices) for component in location.components) else None
        if time is None and system.time is not None:
            radius[system.time] = _MAX_RADIUS
        keys, rows = np.unique(_make_tree_keys(point_set, radius), axis=0, return_index=True)
        corners.append(Corner(field, radius, time, scipy.spatial.KDTree(keys), jumps[rows]))
    return corners


def _make_tree_keys(point_set: PointSet, radius: np.ndarray) -> np.ndarray:
    return np.hstack([point_set.unit_coordinates / radius, point_set.parameters / _MAX_RADIUS])


def _iterate_intersections(probe: ProblemProbe) -> Iterator[tuple[int, Location, sympy.Expr]]:
    """Yields the field, the possible intersection and the difference of each pair of conditions on one value."""
    prescriptions = [(term, value) for term in probe.system.conditions if (value := get_prescribed_value(probe, term))]
    for (first, (field, first_value)), (second, (other_field, second_value)) in combinations(prescriptions, 2):
        if field == other_field and first_value != second_value:
            pairs = product(first.location.components, second.location.components)
            if components := [component for pair in pairs if (component := intersect_components(*pair))]:
                yield field, probe.get_canonical_location(components, ""), first_value - second_value


def _compute_radius(probe: ProblemProbe, field: int, summands: Summands) -> np.ndarray | None:
    """Returns a neighbourhood in which the field diffuses equally along every axis; None if it does not diffuse."""
    diffusion = find_diffusion(probe, field, summands)
    if diffusion is None or not diffusion.rates.all() or probe.system.fields[field].constraint is not None:
        return None
    is_spatial = np.arange(len(probe.coordinates)) != probe.system.time
    # Summands are sized on [-1, 1]. In a time of s^2 * lengths[time], diffusion covers s * lengths[axis].
    lengths = np.where(is_spatial[:, None], np.sqrt(diffusion.rates), 2 * diffusion.rates)
    powers = (2 - is_spatial)[:, None]
    transport_limits = 2 * diffusion.transport[is_spatial] / (_MAX_PECLET_NUMBER * lengths[is_spatial])
    inverse = np.vstack([(lengths / _MAX_RADIUS) ** (1 / powers), transport_limits]).max(0)
    return (lengths / inverse**powers).min(1)
