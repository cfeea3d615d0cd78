"""Integrals, means and extrema of a function over a location, for several rows of parameters and times."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import sympy

from pinnspec.geometry.quadrature import Quadrature, QuadratureRule
from pinnspec.geometry.region import Geometry
from pinnspec.symbolic.outputs import PostprocessingNode, Reduction
from pinnspec.symbolic.program import Program

MAX_CHUNK_POINT_COUNT = 200_000
"""Rows are processed in chunks of about this many points."""
MAX_SHAPED_CHUNK_ROW_COUNT = 64
"""The limit for a parametric region with shapes, where the search for breakpoints needs memory for each row."""
ZOOM_COUNT = 12
"""The number of times that the search for an extremum shrinks its window, by a factor of 3 each."""
ZOOM_NODE_COUNT = 13
ZOOM_CELL_RADIUS = 2

Body = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Maps points, their normals and their row indices to one value per point."""


class Resolution(NamedTuple):
    """The arguments of `Quadrature.build_rule`."""

    order: int
    graded: bool


def integrate_over_location(
    geometry: Geometry,
    reduction: Reduction,
    body: Body,
    parameters: np.ndarray,
    times: np.ndarray | None,
    resolution: Resolution,
) -> np.ndarray:
    """Returns each row's integral or mean, in the physical measure."""
    results = []
    for rows, rule in _iterate_rules(geometry, reduction, parameters, times, *resolution, closed=False):
        normal = _fill_slice_normals(geometry, reduction, rule.normal)
        weights = rule.weights * _compute_metric_factors(geometry, rule.x, normal)
        values = body(rule.x, normal, rows[rule.rows])
        integrals = np.bincount(rule.rows, weights * values, len(rows)).astype(float)
        if reduction.kind == "mean":
            with np.errstate(invalid="ignore"):
                integrals /= np.bincount(rule.rows, weights, len(rows))
        results.append(integrals)
    return np.hstack(results)


def find_extrema(
    geometry: Geometry,
    reduction: Reduction,
    body: Body,
    parameters: np.ndarray,
    times: np.ndarray | None,
    resolution: Resolution,
) -> np.ndarray:
    """Returns the minimum or the maximum, found on a grid that is then refined around its best point."""
    region = geometry.parametric_region
    searched_axes = region.spatial_axes or [0]
    sign = 1 if reduction.kind == "max" else -1
    node_count = 2 * resolution.order + 1
    results = []
    for rows, rule in _iterate_rules(geometry, reduction, parameters, times, node_count, False, closed=True):
        low, high = geometry.get_bounds(parameters[rows])
        radius = np.full(low.shape, np.inf)
        radius[:, searched_axes] = ZOOM_CELL_RADIUS * (high - low)[:, searched_axes] / (node_count - 1)
        best_points = (low + high) / 2
        best_values = np.full(len(rows), -np.inf)
        for zoom in range(ZOOM_COUNT + 1):
            if zoom:
                window = best_points - radius, best_points + radius
                row_times = None if times is None else times[rows]
                quadrature = Quadrature(geometry, reduction.location, parameters[rows], row_times, (), window)
                rule = quadrature.build_rule(ZOOM_NODE_COUNT, closed=True)
                radius = radius * 2 * ZOOM_CELL_RADIUS / (ZOOM_NODE_COUNT - 1)
            values = sign * body(rule.x, _fill_slice_normals(geometry, reduction, rule.normal), rows[rule.rows])
            np.fmax.at(best_values, rule.rows, values)
            is_best = values == best_values[rule.rows]
            best_points[rule.rows[is_best]] = rule.x[is_best]
        results.append(np.where(best_values == -np.inf, np.nan, sign * best_values))
    return np.hstack(results)


def _iterate_rules(
    geometry: Geometry,
    reduction: Reduction,
    parameters: np.ndarray,
    times: np.ndarray | None,
    order: int,
    graded: bool,
    closed: bool,
) -> Iterator[tuple[np.ndarray, QuadratureRule]]:
    """Yields consecutive chunks of row indices, each with its rule."""
    region = geometry.parametric_region
    max_row_count = MAX_SHAPED_CHUNK_ROW_COUNT if region.parametric and region.system.shapes else len(parameters)
    integrand = reduction.body.replace(lambda node: isinstance(node, PostprocessingNode), lambda _: sympy.Dummy())
    start = 0
    row_count = 4
    while start < len(parameters):
        rows = np.arange(start, min(start + row_count, len(parameters)))
        row_times = None if times is None else times[rows]
        quadrature = Quadrature(geometry, reduction.location, parameters[rows], row_times, [integrand])
        rule = quadrature.build_rule(order, graded, closed)
        yield rows, rule
        start += len(rows)
        row_count = min(max(MAX_CHUNK_POINT_COUNT * len(rows) // max(len(rule.x), 1), 1), max_row_count)


def _get_slice_axis(geometry: Geometry, reduction: Reduction) -> int | None:
    """Returns the spatial axis that alone is fixed by the slices of a location without surfaces, if there is one."""
    spatial_axes = set(geometry.parametric_region.spatial_axes)
    components = [component for component in reduction.location.components if not component.surfaces]
    axes = {axis for component in components for axis, _ in component.slices} & spatial_axes
    return axes.pop() if len(axes) == 1 else None


def _fill_slice_normals(geometry: Geometry, reduction: Reduction, normal: np.ndarray) -> np.ndarray:
    """Where a slice passes through the interior, its normal points along its coordinate."""
    axis = _get_slice_axis(geometry, reduction)
    return (
        normal if axis is None else np.where(normal.any(axis=1, keepdims=True), normal, np.eye(normal.shape[1])[axis])
    )


def _compute_metric_factors(geometry: Geometry, x: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Returns the physical measure per unit of coordinate measure: an area where there is a normal, else a volume."""
    system = geometry.parametric_region.system
    values = {axis.symbol: x[:, index] for index, axis in enumerate(system.coordinates)}
    values |= {axis.normal: normal[:, index] for index, axis in enumerate(system.coordinates) if axis.normal}
    volume_factor, surface_factor = Program([system.metric.volume_factor, system.metric.surface_factor])(values, np)
    return np.where(normal.any(axis=1), surface_factor, volume_factor)
