"""Round holes and inclusions. Continued into one, the surrounding field is singular at its centre."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnspec.analysis.singularities.diffusion import FieldGroup
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.geometry.shapes import Ball, normalize_vectors
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.stack_layout import InitialLayerFeatures, MultipoleFeatures, StackLayout

_MAX_DIPOLE_HOLE_COUNT = 8
"""A stack around more holes than this receives only their monopoles."""
_MAX_HOLE_COUNT = 64
_PROBE_COUNT = 64


def add_multipole_features(
    transform: CoordinateTransform,
    layouts: Sequence[StackLayout],
    groups: Sequence[FieldGroup],
) -> list[StackLayout]:
    """Returns `layouts` with the multipoles of the balls that each diffusing stack surrounds."""
    result = []
    for layout in layouts:
        layers = [item for item in layout.singular_features if isinstance(item, InitialLayerFeatures)]
        holes = []
        if any(group.field_indices == tuple(layout.field_indices) for group in groups):
            # An initial layer's features already describe the distance from its ball.
            holes = [
                hole
                for hole in _find_holes(transform, layout)
                if not any(np.array_equal(layer.origin[1:], hole.center) for layer in layers)
            ]
        holes = [replace(hole, has_dipoles=len(holes) <= _MAX_DIPOLE_HOLE_COUNT) for hole in holes[:_MAX_HOLE_COUNT]]
        result.append(replace(layout, singular_features=[*layout.singular_features, *holes]))
    return result


def _find_holes(transform: CoordinateTransform, layout: StackLayout) -> list[MultipoleFeatures]:
    """Returns the balls that border the stack's points and contain none, with centres that are fixed in the box."""
    region = transform.geometry.parametric_region
    axes = region.spatial_axes
    if len(axes) not in (2, 3) or region.periodic_axes:
        return []
    rng = np.random.default_rng(0)
    parameters = map_from_unit(transform.system, rng.random((_PROBE_COUNT, len(transform.system.parameters))))
    low, high = transform.geometry.get_bounds(parameters)
    lengths = (high - low)[:, axes]
    directions = normalize_vectors(rng.standard_normal((_PROBE_COUNT, len(axes))))

    def is_in_stack(ball: Ball, radius_fractions: np.ndarray | float) -> np.ndarray:
        x = (low + high) / 2
        x[:, axes] = ball.center + (ball.radius * radius_fractions)[:, None] * directions
        is_inside = transform.geometry.contains_points(x, parameters)
        is_inside &= transform.find_defined_fields(x, parameters)[:, layout.field_indices[0]]
        return is_inside & (transform.partition.find_subdomains(x, parameters) == (layout.subdomain or 0))

    holes = []
    for ball in region.evaluate_at(parameters).shapes.values():
        if not isinstance(ball, Ball) or is_in_stack(ball, np.linspace(0, 0.95, _PROBE_COUNT)).any():
            continue
        centers = (ball.center - low[:, axes]) / lengths
        if is_in_stack(ball, 1.05).any() and np.ptp(centers, axis=0).max() < 1e-9:
            axis_scales = (lengths / ball.radius[:, None]).mean(0)
            holes.append(MultipoleFeatures(axes, centers[0].tolist(), axis_scales.tolist(), has_dipoles=True))
    return holes
