"""Kinks in the initial values of a diffusing field: inside the domain, or where a periodic axis wraps around."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.analysis.probe import ProblemProbe, SamplePoints
from pinnspec.analysis.singularities.compatibility import MIN_RELATIVE_MISMATCH
from pinnspec.analysis.singularities.diffusion import Diffusion, FieldGroup
from pinnspec.analysis.singularities.initial_layers import LAYER_RADIUS, SurfaceLayer, get_initial_values
from pinnspec.analysis.singularities.plane import find_thresholds
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.scales import Scales
from pinnspec.problem.stack_layout import InitialLayerFeatures, KinkFeatures
from pinnspec.symbolic.system import LocationComponent

_STEP = 1e-7
_DIFFUSIVITY_TOLERANCE = 0.05
"""The features do not pay unless the diffusivity is constant along the kink, and affine in a family's parameters."""


@dataclass(frozen=True)
class Kink(SurfaceLayer):
    """A plane across which the slope of the initial values jumps. On a periodic axis there is one for each side."""


def find_kinks(
    probe: ProblemProbe, transform: CoordinateTransform, scales: Scales, group: FieldGroup
) -> Iterator[Kink]:
    """Yields the kinks at either end of the time interval, if the fields diffuse away from that end."""
    system = probe.system
    time = system.time
    if time is None or system.coordinates[time].periodic or transform.partition.subdomains:
        return
    for side, instant in enumerate((system.coordinates[time].low, system.coordinates[time].high)):
        start = ((time, instant),)
        initial_values = get_initial_values(probe, group, start)
        fields = [
            field for field, item in group.diffusions.items() if item.rates[time].all() and field in initial_values
        ]
        if not (fields and (points := probe.find_points(LocationComponent(slices=start, filter=group.region)))):
            continue
        amplitudes = scales.evaluate_at(transform.to_point_set(points.x, points.parameters).parameters)[1]
        for axis, position in _iterate_planes(probe, [initial_values[field] for field in fields]):
            for field in fields:
                jump = _measure_slope_jump(probe, points, axis, position, initial_values[field], amplitudes[:, field])
                if jump <= MIN_RELATIVE_MISMATCH:
                    continue
                plane = _project_to_plane(probe, points, axis, position)
                values = (1 - 2 * side) * _measure_diffusivities(probe, plane, field, group.diffusions[field], axis)
                parameters = transform.to_point_set(plane.x, plane.parameters).parameters
                if (coefficients := _fit_diffusivities(values, parameters)) is not None:
                    yield from _build_kinks(group, [time, axis], [side, position], values, coefficients, jump)
                    break


def _iterate_planes(probe: ProblemProbe, initial_values: list[sympy.Expr]) -> Iterator[tuple[int, float]]:
    """Yields an axis and a unit position, which is 0 where a periodic axis wraps around."""
    for axis, coordinate in enumerate(probe.system.coordinates):
        if coordinate.periodic:
            yield axis, 0.0
        elif axis != probe.system.time:
            for threshold in find_thresholds(probe, initial_values, axis):
                position = (threshold - coordinate.low) / (coordinate.high - coordinate.low)
                if position.is_number and 0 < position < 1:
                    yield axis, float(position)


def _project_to_plane(probe: ProblemProbe, points: SamplePoints, axis: int, position: float) -> SamplePoints:
    return probe.shift_points(probe.project_to_bounds(points, axis)[0], axis, position)


def _measure_slope_jump(
    probe: ProblemProbe, points: SamplePoints, axis: int, position: float, value: sympy.Expr, amplitudes: np.ndarray
) -> float:
    """Returns the largest jump in the slope of `value`, in unit coordinates and amplitudes; 0 if `value` jumps too."""
    far_left, left, right, far_right = (
        probe.evaluate([value], _project_to_plane(probe, points, axis, (position + count * _STEP) % 1))[0] / amplitudes
        for count in (-2, -1, 1, 2)
    )
    if not (abs(right - left) < MIN_RELATIVE_MISMATCH).all():
        return 0.0
    return float(abs((far_right - right) - (left - far_left)).max() / _STEP)


def _measure_diffusivities(
    probe: ProblemProbe, plane: SamplePoints, field: int, diffusion: Diffusion, axis: int
) -> np.ndarray:
    """Returns D of u_t = D u_xx at each point of `plane`, in unit coordinates; NaN if it depends on the solution."""
    time = probe.system.time
    derivatives = probe.get_derivatives(diffusion.equation)
    symbols = {item.orders: symbol for symbol, item in derivatives.items() if item.field == field}
    first_orders = np.eye(len(probe.system.coordinates), dtype=int)
    rate, curvature = (
        diffusion.equation.residual.diff(symbols[tuple(orders.tolist())])
        for orders in (first_orders[time], 2 * first_orders[axis])
    )
    excluded_symbols = {*probe.system.derivatives, *(unknown.symbol for unknown in probe.system.unknowns)}
    if (ratio := -curvature / rate).free_symbols & excluded_symbols:
        return np.full(len(plane), np.nan)
    extents = probe.get_box_extents(plane)
    return probe.evaluate([ratio], plane)[0] * extents[:, time] / extents[:, axis] ** 2


def _fit_diffusivities(values: np.ndarray, parameters: np.ndarray) -> np.ndarray | None:
    """Returns the coefficients of `values` in 1 and the unit `parameters`; None unless they are positive and fit."""
    if not (np.isfinite(values) & (values > 0)).all():
        return None
    design = np.column_stack([np.ones(len(values)), parameters])
    coefficients = np.linalg.lstsq(design, values)[0]
    return coefficients if (abs(design @ coefficients - values) < _DIFFUSIVITY_TOLERANCE * values).all() else None


def _build_kinks(
    group: FieldGroup,
    axes: list[int],
    origin: list[float],
    diffusivities: np.ndarray,
    coefficients: np.ndarray,
    slope_jump: float,
) -> Iterator[Kink]:
    diffusivity = float(diffusivities.max())
    length = min(diffusivity**0.5, 1.0)
    axis_scales = [(1 - 2 * origin[0]) * diffusivity / length**2, 1 / length]
    is_periodic = not origin[1]
    factors = (coefficients / diffusivity).tolist() if len(coefficients) > 1 else []
    features = KinkFeatures(axes, origin, axis_scales, min(slope_jump / (2 * np.pi), 1.0), is_periodic, factors)
    frame = InitialLayerFeatures(axes, origin, axis_scales, 0.0, 1)
    yield Kink(group.field_indices, 1, {0: features}, frame, LAYER_RADIUS)
    if is_periodic:
        frame = InitialLayerFeatures(axes, [origin[0], 1.0], axis_scales, 0.0, 1)
        yield Kink(group.field_indices, 1, {0: None}, frame, LAYER_RADIUS)
