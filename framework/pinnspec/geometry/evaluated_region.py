"""The region, evaluated at given parameter values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import sympy

from pinnspec.geometry.cylinder import Cylinder
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.implicit import ImplicitShape, LevelFunction
from pinnspec.geometry.mesh import MeshShape
from pinnspec.geometry.shapes import Ball, Box, Polygon, Solid, compute_row_maxima, normalize_vectors
from pinnspec.symbolic.shape_conditions import find_shape_names
from pinnspec.symbolic.system import Shape, System

RESOLUTION = 1e-9
"""Lengths below this fraction of the box count as zero."""
ROUNDING = 4e-15
"""The error, relative to the size of its coordinates, of a point that was computed to lie on a surface."""
PROBE_DIRECTION_COUNT = 48
"""The number of directions probed around a point to test whether the region's interior is adjacent to it."""


class ParametricRegion:
    """The region as a function of the parameters. `evaluate_at` substitutes their values."""

    def __init__(self, system: System) -> None:
        self.system = system
        axes = system.coordinates
        self.spatial_axes = [i for i, axis in enumerate(axes) if axis.normal is not None]
        self.wall_axes = [i for i in self.spatial_axes if not axes[i].periodic]
        self.periodic_axes = [i for i in self.spatial_axes if axes[i].periodic]
        self.is_box = system.region == sympy.true
        self._low = ExpressionEvaluator(system, [axis.low for axis in axes])
        self._high = ExpressionEvaluator(system, [axis.high for axis in axes])
        self._shapes = [(shape, ExpressionEvaluator(system, _get_shape_expressions(shape))) for shape in system.shapes]
        self._meshes = {shape.name: MeshShape(shape.mesh) for shape in system.shapes if shape.mesh is not None}
        spatial_symbols = [axes[i].symbol for i in self.spatial_axes]
        parameter_symbols = [parameter.symbol for parameter in system.parameters]
        self._levels = {
            shape.name: LevelFunction(shape.level, spatial_symbols, parameter_symbols)
            for shape in system.shapes
            if shape.level is not None
        }
        evaluators = (self._low, self._high, *(evaluator for _, evaluator in self._shapes))
        self.parametric = any(item.parametric for item in evaluators) or any(
            level.parametric for level in self._levels.values()
        )
        self._fixed = None if self.parametric else self._build_region(np.zeros((1, len(system.parameters))))

    @cached_property
    def material_shapes(self) -> set[str]:
        """The shapes that are used as conditions. As locations, they include their surfaces inside the region."""
        system = self.system
        residuals = (term.residual for term in (*system.equations, *system.conditions))
        return find_shape_names([*residuals, *(field.region for field in system.fields)]) if system.shapes else set()

    @cached_property
    def face_groups(self) -> dict[str, list[str]]:
        """For each group of a mesh's faces, its groups of cells. An inner face's normal points out of the first."""
        groups = [shape for shape in self.system.shapes if shape.parent is not None]
        return {
            faces.name: [cells.name for cells in groups if cells.parent == faces.parent and not cells.is_open_surface]
            for faces in groups
            if faces.is_open_surface
        }

    @cached_property
    def has_interfaces(self) -> bool:
        """Whether a slice inside the region has a normal, which points along its coordinate."""
        return self.system.has_field_regions or bool(self.system.interface_conditions)

    def evaluate_at(self, parameters: np.ndarray) -> "EvaluatedRegion":
        return self._fixed or self._build_region(parameters)

    def _build_region(self, parameters: np.ndarray) -> "EvaluatedRegion":
        bounds_shape = (len(parameters), len(self.system.coordinates))
        low, high = (np.broadcast_to(bound(parameters), bounds_shape) for bound in (self._low, self._high))
        shapes: dict[str, Solid] = {}
        for shape, evaluator in self._shapes:
            if shape.level is not None:
                spatial_bounds = (bound[:, self.spatial_axes] for bound in (low, high))
                shapes[shape.name] = ImplicitShape(self._levels[shape.name], parameters, *spatial_bounds)
            else:
                shapes[shape.name] = self._meshes.get(shape.name) or _build_solid(shape, evaluator(parameters))
        return EvaluatedRegion(self, parameters, low, high, shapes)


@dataclass(frozen=True)
class EvaluatedRegion:
    """The bounding box and the shapes, with a row for each row of parameters, or a single row if none is used."""

    parametric_region: ParametricRegion
    parameters: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shapes: Mapping[str, Solid]

    @cached_property
    def axis_tolerance(self) -> np.ndarray:
        """For each coordinate, the largest difference between two values that are treated as equal."""
        return RESOLUTION * (self.high - self.low) + 1e3 * ROUNDING * np.maximum(abs(self.low), abs(self.high))

    @cached_property
    def distance_tolerance(self) -> np.ndarray:
        """The largest spatial distance that is treated as zero."""
        return np.maximum(compute_row_maxima(self.axis_tolerance[:, self.parametric_region.spatial_axes]), 0)

    @cached_property
    def size(self) -> np.ndarray:
        """The longest side of the box in space."""
        return compute_row_maxima((self.high - self.low)[:, self.parametric_region.spatial_axes])

    def compute_shape_distance(self, x: np.ndarray) -> np.ndarray:
        """Return the signed distance to the combined shapes, ignoring the bounding box; negative inside."""
        return self._combine_distances(self.parametric_region.system.region, x[:, self.parametric_region.spatial_axes])

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        """Return the signed distance to the region, walls included. Periodic coordinates are wrapped."""
        wall_axes = self.parametric_region.wall_axes
        periodic = self.parametric_region.periodic_axes
        if periodic:
            x = x.copy()
            low = self.low[:, periodic]
            high = self.high[:, periodic]
            x[:, periodic] = low + (x[:, periodic] - low) % (high - low)
        return np.maximum(
            self.compute_shape_distance(x),
            Box(self.low[:, wall_axes], self.high[:, wall_axes]).compute_signed_distance(x[:, wall_axes]),
        )

    def contains_points(self, x: np.ndarray, tolerance: float) -> np.ndarray:
        """Test whether each point is in the closed region, within `tolerance` times the box's size."""
        margin = tolerance * (self.high - self.low)
        inside = Box(self.low - margin, self.high + margin).compute_signed_distance(x) <= 0
        if self.parametric_region.is_box:
            return inside
        max_distance = tolerance * self.size + ROUNDING * compute_row_maxima(
            np.maximum(-self.low, self.high)[:, self.parametric_region.spatial_axes]
        )
        distance = self.compute_shape_distance(x)
        inside &= distance <= max_distance
        # Where a subtracted shape's surface coincides with another surface, the distance is zero outside the region.
        if self._has_complement and (ambiguous_rows := np.flatnonzero(inside & (distance >= -max_distance))).size:
            radius = 3 * np.broadcast_to(np.maximum(max_distance, self.distance_tolerance), len(x))[ambiguous_rows]
            evaluated_region = (
                self.parametric_region.evaluate_at(self.parameters[ambiguous_rows])
                if self.parametric_region.parametric
                else self
            )
            inside[ambiguous_rows] = evaluated_region._has_interior_neighbor(x[ambiguous_rows], radius)
        return inside

    @cached_property
    def _has_complement(self) -> bool:
        return self.parametric_region.system.region.has(sympy.Not)

    def _has_interior_neighbor(self, x: np.ndarray, radius: np.ndarray) -> np.ndarray:
        """Test whether some point at distance `radius` from each point is strictly inside the region."""
        directions = np.zeros((PROBE_DIRECTION_COUNT, x.shape[1]))
        directions[:, self.parametric_region.spatial_axes] = normalize_vectors(
            np.random.default_rng(0).normal(size=(PROBE_DIRECTION_COUNT, len(self.parametric_region.spatial_axes)))
        )
        has_neighbor = np.zeros(len(x), dtype=bool)
        for direction in directions:
            probe = np.clip(
                x + radius[:, None] * direction,
                self.low + self.axis_tolerance / 10,
                self.high - self.axis_tolerance / 10,
            )
            has_neighbor |= self.compute_shape_distance(probe) < 0
            if has_neighbor.all():
                break
        return has_neighbor

    def _combine_distances(self, region: sympy.Basic, x: np.ndarray) -> np.ndarray:
        if isinstance(region, sympy.Symbol):
            return self.shapes[region.name].compute_signed_distance(x)
        if isinstance(region, sympy.Not):
            return -self._combine_distances(region.args[0], x)
        if isinstance(region, sympy.And | sympy.Or):
            combine = np.maximum if isinstance(region, sympy.And) else np.minimum
            return reduce(combine, (self._combine_distances(part, x) for part in region.args))
        return np.full(len(x), -np.inf if region == sympy.true else np.inf)


def _get_shape_expressions(shape: Shape) -> list[sympy.Expr]:
    return [number for point in shape.points for number in point] + ([] if shape.radius is None else [shape.radius])


def _build_solid(shape: Shape, values: np.ndarray) -> Solid:
    if shape.kind == "ball":
        return Ball(values[:, :-1], values[:, -1])
    if shape.kind == "cylinder":
        return Cylinder(values[:, :3], values[:, 3:6], values[:, 6])
    points = values.reshape(len(values), len(shape.points), len(shape.points[0]))
    return Box(points[:, 0], points[:, 1]) if shape.kind == "box" else Polygon(points)
