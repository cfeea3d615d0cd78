"""Layers that start where the initial values of a diffusing field jump, or violate a boundary condition."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from pinnspec.analysis.probe import ProblemProbe, SamplePoints
from pinnspec.analysis.singularities.base import Singularity
from pinnspec.analysis.singularities.compatibility import MIN_RELATIVE_MISMATCH
from pinnspec.analysis.singularities.diffusion import Diffusion, FieldGroup, get_prescribed_value
from pinnspec.analysis.singularities.plane import find_thresholds
from pinnspec.geometry.shapes import Ball
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.scales import Scales
from pinnspec.problem.stack_layout import InitialLayerFeatures
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.syntax import MathError
from pinnspec.symbolic.system import LocationComponent

LAYER_RADIUS = 0.3
"""The radius of the neighbourhood, in the scaled coordinates of the features."""
_MAX_PECLET_NUMBER = 4.0
_STEP = 1e-7


@dataclass(frozen=True)
class SurfaceLayer(Singularity):
    """A surface at the initial time. The distance from it is √(d² + τ), in the scaled coordinates of `frame`."""

    frame: InitialLayerFeatures
    radius: float

    def compute_distances(self, unit_coordinates: np.ndarray) -> np.ndarray:
        elapsed, depth, _ = self._decompose(unit_coordinates)
        return np.sqrt(depth**2 + elapsed) / self.radius

    def move_points(
        self, unit_coordinates: np.ndarray, distances: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        elapsed, depth, directions = self._decompose(unit_coordinates)
        if rng is None:
            factors = distances / np.maximum(self.compute_distances(unit_coordinates), distances)
            elapsed = elapsed * factors**2
            depth = depth * factors
        else:
            angles = rng.uniform(0, np.pi / 2, len(distances))
            elapsed = (self.radius * distances * np.sin(angles)) ** 2
            depth = np.copysign(self.radius * distances * np.cos(angles), depth)
        frame = self.frame
        offsets = np.column_stack([elapsed, directions * (depth + frame.radius)[:, None]])
        moved = unit_coordinates.copy()
        moved[:, frame.axes] = frame.origin + offsets / frame.axis_scales
        return moved

    def _decompose(self, unit_coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the scaled time, the signed distance from the surface, and the direction in which that increases."""
        frame = self.frame
        elapsed, offsets = np.split((unit_coordinates[:, frame.axes] - frame.origin) * frame.axis_scales, [1], axis=1)
        if not frame.radius:
            return abs(elapsed[:, 0]), offsets[:, 0], np.ones_like(offsets)
        lengths = np.copysign(np.maximum(np.linalg.norm(offsets, axis=1), 1e-300), frame.radius)
        return abs(elapsed[:, 0]), lengths - frame.radius, offsets / lengths[:, None]


@dataclass(frozen=True)
class InitialLayer(SurfaceLayer):
    """A surface on which the initial values jump, or violate a boundary condition."""


class _Surface(NamedTuple):
    """A plane or a sphere at the initial time, in unit coordinates. `radius` is along the first axis, and signed."""

    points: SamplePoints
    axes: list[int]
    origin: list[float]
    direction: float
    radius: float


def find_initial_layers(
    probe: ProblemProbe, transform: CoordinateTransform, scales: Scales, group: FieldGroup
) -> Iterator[InitialLayer]:
    """Yields the layers on the walls, on balls, and on planes across which the initial values jump."""
    system = probe.system
    if (time := system.time) is None or system.coordinates[time].periodic or len(system.coordinates) > 4:
        return
    start = ((time, system.coordinates[time].low),)
    initial_values = get_initial_values(probe, group, start)
    diffusions = {
        field: diffusion
        for field, diffusion in group.diffusions.items()
        if diffusion.rates[time].all() and field in initial_values
    }
    if not diffusions:
        return
    for surface in _iterate_surfaces(probe, group, start, [initial_values[field] for field in diffusions]):
        amplitudes = scales.evaluate_at(transform.to_point_set(surface.points.x, surface.points.parameters).parameters)[
            1
        ]
        exponents = {
            field: exponent
            for field in diffusions
            if (exponent := _find_exponent(probe, surface, initial_values, field, amplitudes[:, field])) is not None
        }
        if exponents:
            field = max(
                exponents, key=lambda field: (-exponents[field], _compute_diffusivities(diffusions[field], time).max())
            )
            yield _build_layer(probe, group, surface, diffusions[field], exponents[field])


def get_initial_values(
    probe: ProblemProbe, group: FieldGroup, start: tuple[tuple[int, sympy.Expr], ...]
) -> dict[int, sympy.Expr]:
    """Returns the value of each field that a condition prescribes in all of the group's region at the slice `start`."""
    return {
        prescribed[0]: prescribed[1]
        for term in probe.system.conditions
        if [(part.surfaces, part.slices) for part in term.location.components] == [((), start)]
        and term.location.components[0].filter == group.region
        and (prescribed := get_prescribed_value(probe, term))
    }


def _iterate_surfaces(
    probe: ProblemProbe,
    group: FieldGroup,
    start: tuple[tuple[int, sympy.Expr], ...],
    initial_values: list[sympy.Expr],
) -> Iterator[_Surface]:
    """Yields the surfaces that do not move in unit coordinates with the parameters."""
    system = probe.system
    region = probe.geometry.parametric_region
    for axis in region.wall_axes:
        coordinate = system.coordinates[axis]
        for position in dict.fromkeys([coordinate.low, coordinate.high, *find_thresholds(probe, initial_values, axis)]):
            unit_position = (position - coordinate.low) / (coordinate.high - coordinate.low)
            slices = tuple(sorted([*start, (axis, position)], key=lambda pair: pair[0]))
            if not unit_position.is_number or not 0 <= unit_position <= 1:
                continue
            if points := probe.find_points(LocationComponent(slices=slices, filter=group.region)):
                yield _Surface(points, [axis], [float(unit_position)], -1.0 if unit_position == 1 else 1.0, 0.0)
    if region.parametric or region.periodic_axes:
        return
    evaluated_region = region.evaluate_at(np.zeros((1, len(system.parameters))))
    low = evaluated_region.low[0, region.spatial_axes]
    lengths = evaluated_region.high[0, region.spatial_axes] - low
    for name in sorted(symbol.name for symbol in system.region.free_symbols):
        ball = evaluated_region.shapes[name]
        if isinstance(ball, Ball) and (points := probe.find_points(LocationComponent((name,), start, group.region))):
            is_hole = (points.x[0, region.spatial_axes] - ball.center[0]) @ points.normal[0, region.spatial_axes] < 0
            radius = float(ball.radius[0] / lengths[0]) * (1 if is_hole else -1)
            yield _Surface(points, region.spatial_axes, ((ball.center[0] - low) / lengths).tolist(), 1.0, radius)


def _find_exponent(
    probe: ProblemProbe, surface: _Surface, initial_values: Mapping[int, sympy.Expr], field: int, amplitudes: np.ndarray
) -> int | None:
    """Returns 0 if the field's value jumps on `surface`, 1 if its flux does, and otherwise None."""
    points = surface.points
    if not surface.radius and 0 < surface.origin[0] < 1:
        behind, ahead = (
            probe.evaluate([initial_values[field]], probe.shift_points(points, surface.axes[0], step))[0]
            for step in (-_STEP, _STEP)
        )
        if (abs(ahead - behind) > MIN_RELATIVE_MISMATCH * amplitudes).any():
            return 0
    lengths = probe.get_box_extents(points)[:, surface.axes[0]] * (abs(surface.radius) or 1)
    exponents = []
    for term in probe.system.conditions:
        derivatives = probe.get_derivatives(term)
        spatial_orders = [sum(item.orders[axis] for axis in probe.normals.values()) for item in derivatives.values()]
        is_testable = all(
            item.field in initial_values and sum(item.orders) == order <= 1
            for item, order in zip(derivatives.values(), spatial_orders, strict=True)
        )
        if not is_testable or field not in probe.get_field_indices(term) or is_nonlocal(term.residual):
            continue
        if not (is_on_location := probe.is_on_location(term.location, points)).any():
            continue
        try:
            expressions = [
                probe.differentiator.differentiate_by_orders(initial_values[item.field], item.orders)
                for item in derivatives.values()
            ]
        except MathError:
            continue
        state = dict(zip(derivatives, probe.evaluate(expressions, points), strict=True))
        residual = probe.evaluate([term.residual], points, state)[0]
        scale = np.zeros(len(points))
        for symbol, order in zip(derivatives, spatial_orders, strict=True):
            if derivatives[symbol].field == field:
                perturbed = {**state, symbol: state[symbol] + MIN_RELATIVE_MISMATCH * amplitudes / lengths**order}
                scale += abs(probe.evaluate([term.residual], points, perturbed)[0] - residual)
        if (is_on_location & (abs(residual) > scale)).any():
            exponents.append(max(spatial_orders))
    return min(exponents, default=None)


def _compute_diffusivities(diffusion: Diffusion, time: int) -> np.ndarray:
    """Returns the diffusivity along each axis in unit coordinates. A family's largest keeps the features wide."""
    return (diffusion.rates / diffusion.rates[time] / 2).max(1)


def _build_layer(
    probe: ProblemProbe, group: FieldGroup, surface: _Surface, diffusion: Diffusion, exponent: int
) -> InitialLayer:
    time = probe.system.time
    assert time is not None
    axis = surface.axes[0]
    diffusivity = float(_compute_diffusivities(diffusion, time)[axis])
    length = min(np.sqrt(diffusivity), 3 * abs(surface.radius) or 1.0, 1.0)
    extents = probe.get_box_extents(surface.points)[0, surface.axes]
    axis_scales = [diffusivity / length**2, *(surface.direction * extents / extents[0] / length).tolist()]
    frame = InitialLayerFeatures(
        [time, *surface.axes], [0.0, *surface.origin], axis_scales, surface.radius / length, exponent
    )
    peclet_number = float((2 * diffusion.transport[axis] / diffusion.rates[axis]).max()) * length
    # Graded points and discounted residuals must stay within the range of the slowest diffusion in a family.
    ratios = diffusion.rates[axis] / diffusion.rates[time]
    radius = LAYER_RADIUS * min(np.sqrt(ratios.min() / ratios.max()) * max(np.sqrt(diffusivity) / length, 1), 1)
    radius /= max(radius * peclet_number / _MAX_PECLET_NUMBER, 1)
    sides = (probe.shift_points(surface.points, axis, step) for step in (-_STEP, _STEP))
    subdomains = np.unique(
        [probe.geometry.partition.find_subdomains(side.x, side.parameters) for side in sides]
    ).tolist()
    return InitialLayer(group.field_indices, exponent, dict.fromkeys(subdomains, frame), frame, radius)
