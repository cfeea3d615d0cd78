"""Chooses the stacks of a problem's network: one for each group of fields in each subdomain."""

from collections import defaultdict

import numpy as np
import sympy

from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.stack_layout import StackLayout
from pinnspec.symbolic.system import Location, LocationComponent

_SAMPLE_COUNT = 1024
_FULL_RANGE_FRACTION = 0.9
"""A stack whose points span more than this fraction of an axis gets the whole axis as its input range."""


def build_stack_layouts(transform: CoordinateTransform) -> list[StackLayout]:
    """Returns a stack for each set of fields with the same coordinates and region, in each subdomain."""
    system = transform.system
    spatial_axes = set(transform.geometry.parametric_region.spatial_axes)
    subdomains = transform.partition.subdomains
    groups: dict[tuple[tuple[int, ...], sympy.Basic], list[int]] = defaultdict(list)
    for index, field in enumerate(system.fields):
        groups[field.depends, field.region].append(index)
    layouts = []
    for (axes, region), field_indices in groups.items():
        if subdomains and spatial_axes <= set(axes):
            boxes = [estimate_box(transform, subdomain.location) for subdomain in subdomains]
            layouts += [StackLayout(field_indices, index, box) for index, box in enumerate(boxes)]
        elif region is not sympy.true:
            box = estimate_box(transform, Location("", (LocationComponent(filter=region),)))
            layouts.append(StackLayout(field_indices, None, box))
        else:
            layouts.append(StackLayout(field_indices, None, [[0.0, 1.0]] * len(system.coordinates)))
    return layouts


def estimate_box(transform: CoordinateTransform, location: Location) -> list[list[float]]:
    """Returns the interval of each unit coordinate that `location` covers, over the range of the parameters."""
    rng = np.random.default_rng(0)
    parameters = rng.random((_SAMPLE_COUNT, len(transform.system.parameters)))
    points = transform.sample_points(location, parameters, np.zeros(_SAMPLE_COUNT, dtype=int), rng).unit_coordinates
    bounds = zip(points.min(0).tolist(), points.max(0).tolist(), strict=True)
    return [[low, high] if high - low < _FULL_RANGE_FRACTION else [0.0, 1.0] for low, high in bounds]
