"""Deterministic quadrature on any location. It integrates over space, or over time if the problem has no space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from pinnspec.geometry.evaluated_region import ParametricRegion
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.face_rule import FaceRuleBuilder
from pinnspec.geometry.implicit import LevelFunction, find_switching_levels
from pinnspec.geometry.iterated_rule import IteratedRuleBuilder, QuadratureRule
from pinnspec.geometry.mesh import MeshShape
from pinnspec.geometry.patch_lines import PatchLines
from pinnspec.geometry.patches import Patch, iterate_coordinate_bounds, split_into_patches
from pinnspec.geometry.region import Geometry
from pinnspec.symbolic.shape_conditions import find_shape_names
from pinnspec.symbolic.system import Location

__all__ = ["Quadrature", "QuadratureRule", "build_quadrature"]


class Quadrature:
    """Rules of any order on one location, for several rows of parameters.

    Args:
        parameters: Shape (row_count, parameter_count).
        times: Shape (row_count,). Defaults to the initial time; a slice of time in `location` overrides it.
        integrands: Panels are also split where these expressions jump or have a kink.
        window: The low and high corners, each (row_count, coordinate_count), of a box that restricts the location.

    Raises:
        EmptyLocationError: The location has no point for any parameter value.
    """

    def __init__(
        self,
        geometry: Geometry,
        location: Location,
        parameters: np.ndarray,
        times: np.ndarray | None = None,
        integrands: Sequence[sympy.Basic] = (),
        window: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        geometry.get_dimension(location)
        region = geometry.parametric_region
        system = region.system
        self._region = region
        self._location = location
        self._times = times if region.spatial_axes else None
        coordinates = [axis.symbol for axis in system.coordinates]
        parameter_symbols = [parameter.symbol for parameter in system.parameters]
        filters = [component.filter for component in location.components]
        switches = [
            *integrands,
            *geometry.partition.switches,
            *(shape.level for shape in system.shapes if shape.level is not None),
        ]
        levels = find_switching_levels([*filters, *switches], {*coordinates, *parameter_symbols})
        symbols = set().union(*(expression.free_symbols for expression in (*filters, *levels)))
        symbols.update(*(value.free_symbols for component in location.components for _, value in component.slices))
        level_functions = [
            LevelFunction(level, coordinates, parameter_symbols)
            for level in levels
            if not level.free_symbols.isdisjoint(_get_integration_symbols(region))
        ]

        switch_names = find_shape_names([*filters, *switches])

        # Rows that give the same geometry share one rule.
        singular_values = _find_singular_values(region)
        symbols.update(*(value.free_symbols for values in singular_values for value in values))
        keys = [np.zeros((len(parameters), 1)), *(window or ())]
        if region.parametric or not symbols.isdisjoint(parameter_symbols):
            keys.append(parameters)
        if self._times is not None and system.time is not None and coordinates[system.time] in symbols:
            keys.append(self._times[:, None])
        _, distinct_rows, self._rule_indices = np.unique(
            np.hstack(keys), axis=0, return_index=True, return_inverse=True
        )
        self._distinct_count = len(distinct_rows)
        parameters = parameters[distinct_rows]
        window = window and (window[0][distinct_rows], window[1][distinct_rows])
        singular_coordinates = [
            np.broadcast_to(ExpressionEvaluator(system, values)(parameters), (len(parameters), len(values)))
            for values in singular_values
        ]

        self._builders: dict[int, list[IteratedRuleBuilder | FaceRuleBuilder]] = {}
        """By the patches' dimension."""
        self._has_time_slice = all(system.time in dict(component.slices) for component in location.components)
        evaluated_region = region.evaluate_at(parameters)
        mesh_names = {shape.name for shape in system.shapes if shape.mesh is not None}
        earlier_patches: dict[int, list[Patch]] = {}
        for component in location.components:
            patches = split_into_patches(region, component, evaluated_region)
            # A mesh's faces on a wall are integrated as faces, which is exact, so meshes come first.
            for patch in sorted(
                patches, key=lambda patch: mesh_names.isdisjoint(facet.shape for facet in patch.facets)
            ):
                dimension = PatchLines(region, patch, (), (), (), parameters).dimension
                overlapping = [other for other in earlier_patches.get(dimension, []) if patch.may_overlap(other)]
                lines = PatchLines(region, patch, overlapping, level_functions, switch_names, parameters, window)
                if not lines.is_flat and (len(lines.curved_shapes) > 1 or dimension != len(lines.axes) - 1):
                    continue
                origins = np.broadcast_to(lines.low, (len(parameters), len(coordinates))).copy()
                if self._times is not None and system.time is not None and system.time not in patch.fixed_axes:
                    origins[:, system.time] = self._times[distinct_rows]
                earlier_patches.setdefault(dimension, []).append(patch)
                shape = lines.curved_shapes[0] if lines.curved_shapes else None
                is_unsliced = len(lines.axes) == len(region.spatial_axes)
                self._builders.setdefault(dimension, []).append(
                    FaceRuleBuilder(lines, origins, shape.surface)
                    if isinstance(shape, MeshShape) and shape.is_finely_faceted and is_unsliced
                    else IteratedRuleBuilder(lines, origins, singular_coordinates)
                )

    def build_rule(self, order: int, graded: bool = False, closed: bool = False) -> QuadratureRule:
        """Build a rule on the location's parts of the highest dimension. Its points are sorted by row.

        Args:
            order: The number of Gauss nodes per axis in each panel.
            graded: Cluster the nodes at corners, for integrands that may be singular there. Needs `order` >= 12.
            closed: Use uniform grids that include the boundary, to search for extrema. They integrate poorly.
        """
        coordinate_count = len(self._region.system.coordinates)
        no_points = np.empty((0, coordinate_count))
        rules = [QuadratureRule(no_points, no_points, np.empty(0), np.empty(0, dtype=int))]
        for dimension in sorted(self._builders, reverse=True):
            rules += [
                rule for builder in self._builders[dimension] for rule in builder.build_rules(order, graded, closed)
            ]
            if any(len(rule.rows) for rule in rules):
                break
        rule = self._expand_rows(rules)
        time = self._region.system.time
        if self._times is None or time is None or self._has_time_slice:
            return rule
        x = rule.x
        x[:, time] = self._times[rule.rows]
        return replace(rule, x=x)

    def _expand_rows(self, rules: list[QuadratureRule]) -> QuadratureRule:
        """Concatenate the rules, and repeat each distinct rule for all the rows that share it."""
        rule_rows = np.concatenate([rule.rows for rule in rules])
        counts = np.bincount(rule_rows, minlength=self._distinct_count)
        row_counts = counts[self._rule_indices]
        rows = np.arange(len(row_counts)).repeat(row_counts)
        offsets = (counts.cumsum() - counts)[self._rule_indices] - (row_counts.cumsum() - row_counts)
        indices = np.argsort(rule_rows, kind="stable")[np.arange(len(rows)) + offsets[rows]]
        return QuadratureRule(
            np.concatenate([rule.x for rule in rules])[indices],
            np.concatenate([rule.normal for rule in rules])[indices],
            np.concatenate([rule.weights for rule in rules])[indices],
            rows,
        )


def build_quadrature(
    geometry: Geometry,
    location: Location,
    parameters: np.ndarray,
    order: int,
    times: np.ndarray | None = None,
    graded: bool = False,
    integrands: Sequence[sympy.Basic] = (),
) -> QuadratureRule:
    """Build one rule on `location`. See `Quadrature` and `Quadrature.build_rule` for the arguments."""
    return Quadrature(geometry, location, parameters, times, integrands).build_rule(order, graded)


def _get_integration_symbols(region: ParametricRegion) -> set[sympy.Symbol]:
    system = region.system
    return {system.coordinates[axis].symbol for axis in region.spatial_axes or range(len(system.coordinates))}


def _find_singular_values(region: ParametricRegion) -> list[list[sympy.Expr]]:
    """Return, for each axis, the coordinates at which a condition starts or ends."""
    coordinates = [axis.symbol for axis in region.system.coordinates]
    values: list[dict[sympy.Expr, None]] = [{} for _ in coordinates]
    for term in region.system.conditions:
        for component in term.location.components:
            for axis, value, *_ in (*component.slices, *iterate_coordinate_bounds(component.filter, coordinates)):
                values[axis][value] = None
    return [list(axis_values) for axis_values in values]
