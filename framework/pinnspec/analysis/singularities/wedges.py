"""Singular corners in two spatial dimensions, and axis-parallel edges in three.

In a wedge, the solution of a diffusion equation contains r^λ, where λ depends on the angle, on the kind of condition on
each side, and on the coefficients of the materials that meet there. If λ is an integer, the term is smooth unless the
conditions contradict each other at the corner: they then add a jump or a logarithm.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pinnspec.analysis.probe import ProblemProbe
from pinnspec.analysis.singularities.base import Singularity
from pinnspec.analysis.singularities.compatibility import CornerConditions
from pinnspec.analysis.singularities.diffusion import FieldGroup
from pinnspec.analysis.singularities.plane import OUTSIDE, PROBE_RADIUS, Plane, Sectors, get_directions
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.scales import Scales
from pinnspec.problem.stack_layout import WedgeFeatures

_EXPONENTS = np.linspace(0.01, 1.7, 1700)
"""The exponents that are searched. A term with a larger one is nearly smooth."""
_MIN_EXPONENT_DEVIATION = 0.09
"""An exponent closer than this to 1 belongs to a nearly straight side, as on a polygon that approximates a curve."""
_MAX_WEAK_COUNT = 8
"""With more corners than this in one subdomain, those with a bounded gradient are left to the network."""
_MAX_PECLET_NUMBER = 10.0
"""The largest ratio of transport to diffusion across a neighbourhood. Transport carries an error out of it."""
_MAX_JUMP_PECLET_NUMBER = 4.0


@dataclass(frozen=True)
class Wedge(Singularity):
    """A corner, at the unit coordinates `corner` along `axes`, with a neighbourhood of the half-widths `radii`."""

    axes: Sequence[int]
    corner: np.ndarray
    radii: np.ndarray

    def compute_distances(self, unit_coordinates: np.ndarray) -> np.ndarray:
        return np.linalg.norm((unit_coordinates[:, self.axes] - self.corner) / self.radii, axis=1)

    def move_points(
        self, unit_coordinates: np.ndarray, distances: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        if rng is None:
            offsets = unit_coordinates[:, self.axes] - self.corner
            offsets /= np.maximum(self.compute_distances(unit_coordinates), distances)[:, None]
        else:
            offsets = get_directions(rng.uniform(0, 2 * np.pi, len(distances))) * self.radii
        moved = unit_coordinates.copy()
        moved[:, self.axes] = self.corner + distances[:, None] * offsets
        return moved


def find_wedges(
    probe: ProblemProbe, transform: CoordinateTransform, scales: Scales, group: FieldGroup
) -> Iterator[Wedge]:
    """Yields the singular corners of `group` that do not move with the parameters."""
    spatial_axes = transform.geometry.parametric_region.spatial_axes
    for axes in combinations(spatial_axes, 2) if len(spatial_axes) <= 3 else ():
        plane = Plane(probe, group, axes)
        corners = [
            (sectors, exponent)
            for sectors in plane.find_corners()
            if (exponent := _find_exponent(probe, plane, scales, group, sectors)) is not None
        ]
        for sectors, exponent in corners:
            neighbor_count = max(
                sum(label in other.labels for other, _ in corners) for label in set(sectors.labels) - {OUTSIDE}
            )
            if exponent <= 1 or neighbor_count <= _MAX_WEAK_COUNT:
                yield _build_wedge(plane, group, sectors, exponent)


def compute_wedge_exponent(
    widths: np.ndarray, coefficients: np.ndarray, is_dirichlet: tuple[bool, bool] | None
) -> float | None:
    """Returns the smallest positive exponent of div(k grad u) = 0 in adjacent sectors; None if it is above 1.7.

    Args:
        widths: Each sector's angle.
        coefficients: k in each sector.
        is_dirichlet: Whether the first and the last side have a value or a flux; None if the sectors close a circle.
    """
    transfer = np.tile(np.eye(2), (len(_EXPONENTS), 1, 1))
    for width, coefficient in zip(widths, np.divide(coefficients, max(coefficients)), strict=True):
        cosine = np.cos(_EXPONENTS * width)
        sine = np.sin(_EXPONENTS * width)
        # Carries the value and the angular flux, over the exponent, across one sector.
        transfer = np.array([[cosine, sine / coefficient], [-sine * coefficient, cosine]]).transpose(2, 0, 1) @ transfer
    if is_dirichlet is None:
        mismatch = transfer[:, 0, 0] + transfer[:, 1, 1] - 2 - 1e-9
    else:
        mismatch = transfer[:, int(not is_dirichlet[1]), int(is_dirichlet[0])]
    if not len(roots := np.flatnonzero(mismatch[:-1] * mismatch[1:] <= 0)):
        return None
    before, after = mismatch[roots[0] : roots[0] + 2]
    return float(_EXPONENTS[roots[0]] + (_EXPONENTS[1] - _EXPONENTS[0]) * before / (before - after))


def _find_exponent(
    probe: ProblemProbe, plane: Plane, scales: Scales, group: FieldGroup, sectors: Sectors
) -> float | None:
    """Returns the exponent of the strongest singularity among the group's fields; None if they are all smooth."""
    outside_indices = np.flatnonzero(sectors.labels == OUTSIDE)
    if len(outside_indices) > 1:
        return None  # Parts of the region touch at a point.
    shift = -1 - outside_indices[0] if len(outside_indices) else 0
    sectors = Sectors(sectors.corner, np.roll(sectors.angles, shift), np.roll(sectors.labels, shift))
    sector_count = len(sectors.labels) - len(outside_indices)
    widths = sectors.widths[:sector_count]
    coefficients = _evaluate_coefficients(probe, plane, group, sectors, sector_count)
    conditions = CornerConditions(probe, plane, scales, group, sectors) if len(outside_indices) else None
    if conditions and conditions.has_jump():
        return 0.0
    if conditions and not conditions.covers_both_sides() and widths.sum() < np.pi + 0.1:
        return None  # A side is an axis of symmetry or an outflow.
    exponents = [
        compute_wedge_exponent(widths, values, conditions.get_dirichlet_sides(field) if conditions else None)
        for field, values in coefficients.items()
    ]
    singular_exponents = [
        exponent for exponent in exponents if exponent and abs(exponent - 1) > _MIN_EXPONENT_DEVIATION
    ]
    if min(singular_exponents, default=2) > 1 and conditions and conditions.has_inconsistent_gradients(coefficients):
        return 1.0
    return min(singular_exponents, default=None)


def _evaluate_coefficients(
    probe: ProblemProbe, plane: Plane, group: FieldGroup, sectors: Sectors, sector_count: int
) -> Mapping[int, np.ndarray]:
    """Returns each diffusing field's coefficient in each sector."""
    if sector_count == 1:
        return dict.fromkeys(group.diffusions, np.ones(1))
    middles = (sectors.angles + sectors.widths / 2)[:sector_count]
    points = plane.to_points(sectors.corner + PROBE_RADIUS * get_directions(middles))
    expressions = [diffusion.coefficient for diffusion in group.diffusions.values()]
    values = abs(probe.evaluate(expressions, points, probe.sample_trial_values(*expressions)))
    return {
        field: row if np.isfinite(row).all() and row.all() else np.ones(sector_count)
        for field, row in zip(group.diffusions, values, strict=True)
    }


def _build_wedge(plane: Plane, group: FieldGroup, sectors: Sectors, exponent: float) -> Wedge:
    radius = plane.measure_radius(sectors.corner)
    corner = sectors.corner / plane.axis_scales
    has_polar_features = not all(diffusion.is_laplacian for diffusion in group.diffusions.values())
    features: dict[int, WedgeFeatures | None] = {}
    for label in sorted(set(sectors.labels.tolist()) - {OUTSIDE}):
        pole = plane.find_pole(sectors.corner, label, radius)
        features[label] = (
            None
            if pole is None
            else WedgeFeatures(
                plane.axes, corner.tolist(), plane.axis_scales.tolist(), pole.tolist(), exponent, has_polar_features
            )
        )
    # The summands are sized on [-1, 1], where a unit coordinate's range has the length 2.
    peclet_number = max(
        (2 * diffusion.transport[plane.axes] / diffusion.rates[plane.axes] / plane.axis_scales[:, None]).max()
        for diffusion in group.diffusions.values()
    )
    max_peclet_number = _MAX_PECLET_NUMBER if exponent else _MAX_JUMP_PECLET_NUMBER
    radius /= max(radius * peclet_number / max_peclet_number, 1)
    return Wedge(group.field_indices, exponent, features, plane.axes, corner, radius / plane.axis_scales)
