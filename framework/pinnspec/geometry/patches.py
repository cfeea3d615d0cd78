"""Splits a location component into patches: each is a chart to sample, and a rejection test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import sympy

from pinnspec.geometry.charts import BallChart, BoxChart, Chart, IntersectionChart, PolygonEdgeChart
from pinnspec.geometry.evaluated_region import RESOLUTION, EvaluatedRegion, ParametricRegion
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.line_chart import LineChart
from pinnspec.geometry.mesh import MeshChart, MeshShape
from pinnspec.geometry.shapes import Ball, Box, Polygon, Solid, normalize_vectors
from pinnspec.symbolic.system import LocationComponent


@dataclass(frozen=True)
class Facet:
    """A wall (no shape), a face of a box, the surface of another shape (no axis), or all of a shape."""

    shape: str | None
    axis: int | None = None
    upper: bool = False
    solid: bool = False
    is_interface: bool = False
    """Whether it includes the points that have the region on both sides. There the normal points out of the shape."""


class LocationConstraints:
    """The slices and the filter of a location component."""

    def __init__(self, region: ParametricRegion, component: LocationComponent) -> None:
        system = region.system
        self.excluded_surfaces = component.excluded_surfaces
        self.axes = [axis for axis, _ in component.slices]
        bounds = [(axis, value, upper) for axis, value in component.slices for upper in (False, True)]
        bounds += iterate_coordinate_bounds(component.filter, [axis.symbol for axis in system.coordinates])
        self._bound_sides = [(axis, upper) for axis, _, upper in bounds]
        self._values = ExpressionEvaluator(system, [value for _, value, _ in bounds])
        self._filter = None
        if component.filter != sympy.true:
            self._filter = ExpressionEvaluator(system, [component.filter])
        self.parametric = self._values.parametric or (self._filter is not None and self._filter.parametric)

    def restrict_box(self, low: np.ndarray, high: np.ndarray, parameters: np.ndarray) -> None:
        """Restrict a box in place to the slices, and to the filter's bounds on single coordinates."""
        for (axis, upper), value in zip(self._bound_sides, self._values(parameters).T, strict=True):
            bound, restrict = (high, np.minimum) if upper else (low, np.maximum)
            bound[:, axis] = restrict(bound[:, axis], value)

    def evaluate_filter(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray | bool:
        return True if self._filter is None else self._filter(parameters, x)[:, 0] > 0


@dataclass(frozen=True)
class Patch:
    """The part of a location component that lies on all of `facets`."""

    constraints: LocationConstraints
    facets: tuple[Facet, ...]
    is_segment: bool = True
    """True for a surface's edges or faces themselves, even within a slice; false for where they cross a slice."""

    @property
    def surface_facets(self) -> list[Facet]:
        return [facet for facet in self.facets if not facet.solid]

    @property
    def fixed_axes(self) -> set[int]:
        return {*self.constraints.axes, *(facet.axis for facet in self.facets if facet.axis is not None)}

    def may_overlap(self, other: "Patch") -> bool:
        """Planar patches normal to different axes share only their edges."""
        return self.fixed_axes == other.fixed_axes or any(
            surface.axis is None for surface in (*self.surface_facets, *other.surface_facets)
        )


class EvaluatedPatch:
    """A patch evaluated at one row of parameters per point, or at a single broadcast row."""

    def __init__(self, patch: Patch, evaluated_region: EvaluatedRegion, parameters: np.ndarray) -> None:
        self._patch = patch
        self._evaluated_region = evaluated_region
        self._parameters = parameters
        self._spatial_axes = evaluated_region.parametric_region.spatial_axes
        shapes = [(facet, evaluated_region.shapes[facet.shape]) for facet in patch.facets if facet.shape is not None]
        self._has_shapes = bool(shapes or patch.constraints.excluded_surfaces)
        self.curved_shapes = [shape for facet, shape in shapes if not facet.solid and not isinstance(shape, Box)]
        self._is_interface = bool(patch.surface_facets) and all(facet.is_interface for facet in patch.surface_facets)
        self._solids = [shape for facet, shape in shapes if facet.solid]
        self.box = self._build_box()
        self.chart = self._build_chart()
        time = evaluated_region.parametric_region.system.time
        self._time = None if time in patch.fixed_axes else time
        self.dimension = self.chart.dimension + (self._time is not None)

    @property
    def measure(self) -> np.ndarray:
        """The chart's measure, in units of the box's longest side and of its whole time interval."""
        evaluated_region = self._evaluated_region
        box = self.box
        measure = self.chart.measure / evaluated_region.size**self.chart.dimension
        if self._time is None:
            return measure
        duration = np.maximum(box.high - box.low, 0)[:, self._time]
        return measure * duration / (evaluated_region.high - evaluated_region.low)[:, self._time]

    def sample_points(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return points on the chart, their outward normals, and the mask of those on the location component."""
        x = self.chart.sample_points(count, rng)
        normal, accepted = self.classify_points(x)
        return np.clip(x, self._evaluated_region.low, self._evaluated_region.high), normal, accepted

    def classify_points(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For points on the chart, return the outward normals and the mask of those on the location component."""
        evaluated_region = self._evaluated_region
        accepted = (
            self.contains_points(x)
            if self._has_shapes
            else np.full(len(x), True) & self._patch.constraints.evaluate_filter(x, self._parameters)
        )
        x = np.clip(x, evaluated_region.low, evaluated_region.high)
        if evaluated_region.parametric_region.is_box and not self._has_shapes:
            return np.broadcast_to(self._compute_wall_normal(), x.shape), accepted
        codimension = len(self._spatial_axes) - self.chart.dimension
        if codimension == 0:
            return np.zeros_like(x), accepted & (evaluated_region.compute_shape_distance(x) < 0)
        if codimension > 1 and not self._patch.surface_facets:
            return self._estimate_normal(x), accepted & evaluated_region.contains_points(x, RESOLUTION)
        normal, distance_behind, distance_ahead = self._probe_both_sides(x)
        facets = self._patch.surface_facets
        inside_behind = _is_strictly_inside(distance_behind)
        inside_ahead = _is_strictly_inside(distance_ahead)
        is_interior = inside_behind & inside_ahead
        if codimension > 1:
            accepted &= evaluated_region.contains_points(x, RESOLUTION) & (self._is_interface | ~is_interior)
        elif self._is_interface:
            region = evaluated_region.parametric_region
            name = facets[0].shape
            bounds_region = name in region.face_groups or region.system.region.has(sympy.Symbol(name))
            accepted &= inside_behind | inside_ahead if bounds_region else is_interior
        else:
            accepted &= inside_behind ^ inside_ahead if facets else inside_behind | inside_ahead
        outward = np.where(
            is_interior, self._orient_interface(x, normal), np.where(distance_ahead > distance_behind, 1, -1)
        )
        return outward[:, None] * normal, accepted

    def _orient_interface(self, x: np.ndarray, normal: np.ndarray) -> np.ndarray | float:
        """Return the factor on `normal` at points inside the region: 0 unless they are on an interface."""
        if not self._is_interface:
            return float(self._evaluated_region.parametric_region.has_interfaces and not self._patch.surface_facets)
        name = self._patch.surface_facets[0].shape or ""
        step = self._evaluated_region.distance_tolerance[:, None] * normal
        factors = np.zeros(len(x))
        for solid_name in self._evaluated_region.parametric_region.face_groups.get(name, [name]):
            shape = self._evaluated_region.shapes[solid_name]
            behind, ahead = (
                shape.compute_signed_distance(side[:, self._spatial_axes]) for side in (x - step, x + step)
            )
            factors = np.where(factors == 0, np.sign(ahead - behind) * (behind * ahead < 0), factors)
        return factors

    def contains_points(self, x: np.ndarray) -> np.ndarray:
        """Test whether each point is on the facets and satisfies the constraints, ignoring the region."""
        is_contained = self.box.contains_points(x)
        step = self._evaluated_region.distance_tolerance
        for surface in self.curved_shapes:
            is_contained &= abs(surface.compute_signed_distance(x[:, self._spatial_axes])) <= step
        for solid in self._solids:
            is_contained &= solid.compute_signed_distance(x[:, self._spatial_axes]) <= step
        for name in self._patch.constraints.excluded_surfaces:
            excluded_surface = self._evaluated_region.shapes[name]
            is_contained &= abs(excluded_surface.compute_signed_distance(x[:, self._spatial_axes])) > step
        return is_contained & self._patch.constraints.evaluate_filter(x, self._parameters)

    def is_interior(self, x: np.ndarray) -> np.ndarray:
        """Test whether each point of a surface patch has the region on both sides, and so is not boundary."""
        if not self._patch.surface_facets or self._is_interface:
            return np.full(len(x), False)
        _, distance_behind, distance_ahead = self._probe_both_sides(x)
        return _is_strictly_inside(distance_behind) & _is_strictly_inside(distance_ahead)

    def _build_box(self) -> BoxChart:
        evaluated_region = self._evaluated_region
        spatial_axes = self._spatial_axes
        bounds_shape = (len(self._parameters), evaluated_region.low.shape[1])
        low, high = (
            np.array(np.broadcast_to(bound, bounds_shape), order="F")
            for bound in (evaluated_region.low, evaluated_region.high)
        )
        self._patch.constraints.restrict_box(low, high, self._parameters)
        for facet in self._patch.facets:
            facet_low = evaluated_region.low
            facet_high = evaluated_region.high
            if facet.shape is not None:
                facet_low = np.array(facet_low)
                facet_high = np.array(facet_high)
                facet_low[:, spatial_axes], facet_high[:, spatial_axes] = evaluated_region.shapes[facet.shape].extent
                low = np.maximum(low, facet_low)
                high = np.minimum(high, facet_high)
            if facet.axis is not None:
                value = (facet_high if facet.upper else facet_low)[:, facet.axis]
                low[:, facet.axis] = np.maximum(low[:, facet.axis], value)
                high[:, facet.axis] = np.minimum(high[:, facet.axis], value)
        fixed_axes = self._patch.fixed_axes
        return BoxChart(
            low, high, evaluated_region.axis_tolerance, spatial_axes, [i for i in spatial_axes if i not in fixed_axes]
        )

    def _build_chart(self) -> Chart:
        box = self.box
        if self.curved_shapes:
            chart = self._build_surface_chart(self.curved_shapes[0])
            return chart if len(self.curved_shapes) == 1 else IntersectionChart(box, chart, self.curved_shapes)
        if self._solids and isinstance(self._solids[0], Ball):
            ball = BallChart(box, self._solids[0], solid=True)
            # A box is the better chart when the box or a filter leaves little of the ball.
            return ball if ball.measure.sum() < box.measure.sum() else box
        return box

    def _build_surface_chart(self, shape: Solid) -> Chart:
        box = self.box
        if isinstance(shape, Ball):
            return BallChart(box, shape, solid=False)
        if isinstance(shape, Polygon):
            return PolygonEdgeChart(box, shape, is_segment=self._patch.is_segment)
        if len(box.free_axes) == len(box.spatial_axes):
            return MeshChart(box, shape) if isinstance(shape, MeshShape) else LineChart(box, shape)
        return box if self._patch.is_segment or not box.free_axes else LineChart(box, shape)

    def _compute_wall_normal(self) -> np.ndarray:
        evaluated_region = self._evaluated_region
        value = self.box.low
        normal = np.zeros_like(value)
        for i in self._patch.fixed_axes.intersection(evaluated_region.parametric_region.wall_axes):
            normal[:, i] += value[:, i] >= evaluated_region.high[:, i] - evaluated_region.axis_tolerance[:, i]
            normal[:, i] -= value[:, i] <= evaluated_region.low[:, i] + evaluated_region.axis_tolerance[:, i]
        spatial_slice_axes = self._patch.fixed_axes.intersection(self._spatial_axes)
        if evaluated_region.parametric_region.has_interfaces and len(spatial_slice_axes) == 1:
            normal[~normal.any(axis=1), spatial_slice_axes.pop()] = 1
        return normalize_vectors(normal)

    def _probe_both_sides(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a normal, and the signed distances one tolerance behind and ahead along it, in tolerances."""
        normal = np.zeros_like(x)
        surface_facets = self._patch.surface_facets
        if surface_facets and surface_facets[0].axis is None:
            normal[:, self._spatial_axes] = self.curved_shapes[0].compute_normal(x[:, self._spatial_axes])
        elif surface_facets:
            normal[:, surface_facets[0].axis] = 1
        else:
            normal[:, next(i for i in self._patch.constraints.axes if i in self._spatial_axes)] = 1
        step = self._evaluated_region.distance_tolerance
        distance_behind, distance_ahead = (
            self._evaluated_region.compute_signed_distance(x + sign * step[:, None] * normal) / step for sign in (-1, 1)
        )
        return normal, distance_behind, distance_ahead

    def _estimate_normal(self, x: np.ndarray) -> np.ndarray:
        """Estimate the outward normal by finite differences, where several slices meet on the boundary."""
        evaluated_region = self._evaluated_region
        gradient = np.zeros_like(x)
        for i in self._spatial_axes:
            step = np.zeros_like(x)
            step[:, i] = 1e3 * evaluated_region.distance_tolerance
            distance_ahead = evaluated_region.compute_signed_distance(x + step)
            gradient[:, i] = distance_ahead - evaluated_region.compute_signed_distance(x - step)
        is_on_boundary = evaluated_region.compute_signed_distance(x) >= -evaluated_region.distance_tolerance
        return normalize_vectors(gradient) * is_on_boundary[:, None]


def split_into_patches(
    region: ParametricRegion, component: LocationComponent, evaluated_region: EvaluatedRegion
) -> list[Patch]:
    """Return patches, possibly overlapping or empty, that cover `component`. `evaluated_region` is only a hint."""
    constraints = LocationConstraints(region, component)
    # A wall or a shape's surface is part of the boundary already.
    surfaces = [name for name in dict.fromkeys(component.surfaces) if name != "boundary"] or component.surfaces[:1]
    if not surfaces:
        cover = _find_covering_shapes(region.system.region, evaluated_region)
        return [Patch(constraints, (Facet(name, solid=True),)) for name in cover] if cover else [Patch(constraints, ())]
    patches = []
    interface_names = {*region.material_shapes, *region.face_groups}
    facet_lists = (
        [replace(facet, is_interface=name in interface_names) for facet in _list_facets(name, evaluated_region)]
        for name in surfaces
    )
    for facets in product(*facet_lists):
        patches.append(Patch(constraints, facets))
        shapes = [evaluated_region.shapes[facet.shape] for facet in facets if facet.shape is not None]
        is_sliced = not patches[-1].fixed_axes.isdisjoint(region.spatial_axes)
        if any(isinstance(shape, Polygon) or (is_sliced and not isinstance(shape, Ball | Box)) for shape in shapes):
            patches.append(Patch(constraints, facets, is_segment=False))
    return patches


def _is_strictly_inside(distance: np.ndarray) -> np.ndarray:
    """Test whether a probe point is a full tolerance inside the region; false where surfaces only touch."""
    return distance < -0.99


def _list_facets(surface: str, evaluated_region: EvaluatedRegion) -> list[Facet]:
    region = evaluated_region.parametric_region
    shape_names = sorted(symbol.name for symbol in region.system.region.free_symbols)
    if surface == "boundary":
        return [facet for name in ("walls", *shape_names) for facet in _list_facets(name, evaluated_region)]
    if surface == "walls":
        return [Facet(None, axis, upper) for axis in region.wall_axes for upper in (False, True)]
    if isinstance(evaluated_region.shapes[surface], Box):
        return [Facet(surface, axis, upper) for axis in region.spatial_axes for upper in (False, True)]
    return [Facet(surface)]


def _find_covering_shapes(expression: sympy.Basic, evaluated_region: EvaluatedRegion) -> list[str]:
    """Return the names of shapes whose union contains the region tightly; empty if only the bounding box does."""
    if isinstance(expression, sympy.Symbol):
        return [expression.name]
    covers = [_find_covering_shapes(part, evaluated_region) for part in expression.args]
    if isinstance(expression, sympy.Or) and all(covers):
        return list(dict.fromkeys(name for cover in covers for name in cover))
    if isinstance(expression, sympy.And):
        return min(filter(None, covers), key=lambda cover: _compute_total_measure(cover, evaluated_region), default=[])
    return []


def _compute_total_measure(names: Sequence[str], evaluated_region: EvaluatedRegion) -> float:
    patches = (
        Patch(LocationConstraints(evaluated_region.parametric_region, LocationComponent()), (Facet(name, solid=True),))
        for name in names
    )
    return sum(EvaluatedPatch(patch, evaluated_region, evaluated_region.parameters).measure.mean() for patch in patches)


def iterate_coordinate_bounds(
    condition: sympy.Basic, coordinates: list[sympy.Symbol]
) -> Iterator[tuple[int, sympy.Expr, bool]]:
    """Yield (axis, bound, is_upper) for each conjunct of `condition` that bounds a single coordinate."""
    for part in condition.args if isinstance(condition, sympy.And) else (condition,):
        if isinstance(part, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
            for operand, bound, upper in ((part.lts, part.gts, True), (part.gts, part.lts, False)):
                if operand in coordinates and bound.free_symbols.isdisjoint(coordinates):
                    yield coordinates.index(operand), bound, upper
