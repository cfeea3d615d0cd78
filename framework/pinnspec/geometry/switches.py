"""Finds the conditions on the position across which a differentiated expression jumps, and samples their surfaces."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinnspec.geometry.evaluated_region import ParametricRegion
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.location_sampler import EmptyLocationError, LocationSampler
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.symbolic import functions
from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.passes.interface_conditions import SIDE_OFFSET
from pinnspec.symbolic.shape_conditions import get_shape_name
from pinnspec.symbolic.system import INTERIOR, Location, LocationComponent, Shape

SURVEY_POINT_COUNT = 2048
MAX_SWITCH_COUNT = 64
_JUMP_TOLERANCE = 1e-4
"""The largest relative jump that is attributed to rounded constants."""
_MAX_CANDIDATE_COUNT = 2**20
_LEVEL_SHAPE = "@level"

Orientation = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Maps points, normals and parameters to a factor on each normal: 1, -1, or 0 to reject the point."""


@dataclass(frozen=True)
class Surface:
    """A slice, or the surface of the shape that `region` consists of."""

    region: ParametricRegion
    component: LocationComponent


@dataclass(frozen=True)
class SurfaceSample:
    """Points of `surface` that have the problem's region on both sides, with their normals and parameters."""

    surface: Surface
    x: np.ndarray
    normal: np.ndarray
    parameters: np.ndarray


class InterfaceSampler:
    """Samples the part of `surface` that is inside `region`, satisfies `condition`, and that `orient` accepts."""

    def __init__(
        self, region: ParametricRegion, surface: Surface, text: str, condition: sympy.Basic, orient: Orientation | None
    ) -> None:
        self._region = region
        self._orient = orient
        self._slice_axes = [axis for axis, _ in surface.component.slices]
        self.location = Location(text, (replace(surface.component, filter=condition),))
        self._sampler = LocationSampler(surface.region, self.location)

    @property
    def dimension(self) -> int:
        return self._sampler.dimension

    def contains_points(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        is_inside = self._region.evaluate_at(parameters).contains_points(x, 0.0)
        return self._sampler.contains_points(x, parameters) & is_inside

    def sample_candidates(self, parameters: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns one point per row of `parameters`, and its normal, which is zero if the point is rejected."""
        x, normal = self._sampler.sample_points(parameters, rng)
        if self._slice_axes:
            normal = np.tile(np.eye(x.shape[1])[self._slice_axes[0]], (len(x), 1))
        evaluated_region = self._region.evaluate_at(parameters)
        for side in shift_to_sides(self._region, x, normal, parameters):
            normal = normal * evaluated_region.contains_points(side, 0.0)[:, None]
        return x, normal * self._orient(x, normal, parameters)[:, None] if self._orient else normal

    def sample_points(self, parameters: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x, normal = np.zeros((2, len(parameters), len(self._region.system.coordinates)))
        candidate_count = len(parameters)
        while len(pending_rows := np.flatnonzero(~normal.any(1))):
            if candidate_count > max(_MAX_CANDIDATE_COUNT, len(parameters)):
                raise EmptyLocationError(self.location, " at some parameter values" * bool(parameters.size))
            rows = np.resize(pending_rows, candidate_count)
            candidates, candidate_normals = self.sample_candidates(parameters[rows], rng)
            is_accepted = candidate_normals.any(1)
            x[rows[is_accepted]] = candidates[is_accepted]
            normal[rows[is_accepted]] = candidate_normals[is_accepted]
            candidate_count *= 2
        return x, normal


def shift_to_sides(
    region: ParametricRegion, x: np.ndarray, normal: np.ndarray, parameters: np.ndarray
) -> list[np.ndarray]:
    """Returns the points just behind and just ahead of `x` along `normal`. Periodic coordinates are wrapped."""
    evaluated_region = region.evaluate_at(parameters)
    low = evaluated_region.low
    lengths = evaluated_region.high - low
    sides = [x + direction * SIDE_OFFSET * lengths * normal for direction in (-1, 1)]
    for side in sides:
        side[:, region.periodic_axes] = (low + (side - low) % lengths)[:, region.periodic_axes]
    return sides


def sample_parameters(region: ParametricRegion, rng: np.random.Generator) -> np.ndarray:
    return map_from_unit(region.system, rng.random((SURVEY_POINT_COUNT, len(region.system.parameters))))


def survey_surface(region: ParametricRegion, surface: Surface) -> SurfaceSample:
    """Samples `surface` with a fixed seed. The sample is empty if the surface does not cross the region."""
    rng = np.random.default_rng(0)
    parameters = sample_parameters(region, rng)
    try:
        x, normal = InterfaceSampler(region, surface, "", sympy.true, None).sample_candidates(parameters, rng)
    except EmptyLocationError:
        x = normal = np.zeros((len(parameters), len(region.system.coordinates)))
    rows = normal.any(1)
    return SurfaceSample(surface, x[rows], normal[rows], parameters[rows])


def survey_switches(region: ParametricRegion, expressions: Sequence[sympy.Basic]) -> dict[sympy.Rel, SurfaceSample]:
    """Returns a sample of the surface of each switch in `expressions` that crosses the region."""
    switches = list(
        dict.fromkeys(switch for expression in expressions for switch in _iterate_switches(region, expression))
    )
    samples = {
        switch: survey_surface(region, _build_surface(region, switch)) for switch in switches[: 4 * MAX_SWITCH_COUNT]
    }
    return {switch: sample for switch, sample in samples.items() if len(sample.x)}


def find_jumping_switches(region: ParametricRegion) -> dict[sympy.Rel, SurfaceSample]:
    """Returns the switches across which an equation differentiates a jump."""
    system = region.system
    records = [record for term in system.equations for record in term.piecewise_derivatives]
    records = [record for record in dict.fromkeys(records) if record.axis in region.spatial_axes]
    rng = np.random.default_rng(0)
    inputs = {*(axis.symbol for axis in system.coordinates), *(parameter.symbol for parameter in system.parameters)}
    symbols = sorted({symbol for record in records for symbol in record.expression.free_symbols} - inputs, key=str)
    trial_values = {symbol: sympy.Float(rng.uniform(0.2, 0.8)) for symbol in symbols}
    evaluator = ExpressionEvaluator(system, [record.expression.xreplace(trial_values) for record in records])
    switches = {}
    for switch, sample in survey_switches(region, [record.expression for record in records]).items():
        if _has_explicit_interface(region, sample):
            continue
        sides = shift_to_sides(region, sample.x, sample.normal, sample.parameters)
        behind, ahead = (evaluator(sample.parameters, side) for side in sides)
        # Across a kink the change grows with the distance, and across a jump it does not.
        far_sides = shift_to_sides(region, sample.x, 4 * sample.normal, sample.parameters)
        far_change = abs(evaluator(sample.parameters, far_sides[1]) - evaluator(sample.parameters, far_sides[0]))
        is_jump = (abs(ahead - behind) > _JUMP_TOLERANCE * abs(behind)) & (abs(ahead - behind) > far_change / 2)
        if (is_jump & (abs(sample.normal[:, [record.axis for record in records]]) > 1e-6)).any():
            switches[switch] = sample
    return switches


def is_spatial_switch(region: ParametricRegion, node: sympy.Basic) -> bool:
    """Returns whether `node` depends on spatial coordinates, and otherwise on parameters only."""
    system = region.system
    others = node.free_symbols - {parameter.symbol for parameter in system.parameters}
    return bool(others) and others <= {system.coordinates[axis].symbol for axis in region.spatial_axes}


def _iterate_switches(region: ParametricRegion, expression: sympy.Basic) -> Iterator[sympy.Rel]:
    visited = set()
    pending = [expression]
    while pending:
        if (node := pending.pop()) in visited:
            continue
        visited.add(node)
        if not get_shape_name(node):
            pending += sorted(node.args, key=sympy.default_sort_key) if node.is_Boolean else node.args
        if not isinstance(node, (sympy.Rel, *functions.STEP_FUNCTIONS)) or not is_spatial_switch(region, node):
            continue
        level = node.args[0] - sympy.Add(*node.args[1:])
        symbols = (region.system.coordinates[axis].symbol for axis in region.spatial_axes)
        if not get_shape_name(node) and not any(
            Differentiator([symbol], []).differentiate(level, 0) != 0 for symbol in symbols
        ):
            continue  # It is piecewise constant, and changes only at the switches that it contains.
        if isinstance(node, functions.floor):
            rng = np.random.default_rng(0)
            parameters = sample_parameters(region, rng)
            x = LocationSampler(region, INTERIOR).sample_points(parameters, rng)[0]
            values = np.nan_to_num(ExpressionEvaluator(region.system, node.args)(parameters, x)).clip(-1e9, 1e9)
            steps = range(math.floor(values.min()), math.ceil(values.max()) + 1)[: 2 * MAX_SWITCH_COUNT]
            yield from (sympy.Lt(node.args[0], step, evaluate=False) for step in steps)
        elif isinstance(node, functions.STEP_FUNCTIONS):
            yield sympy.Lt(node.args[0], 0, evaluate=False)
        elif not isinstance(node, sympy.Eq | sympy.Ne):
            yield node.negated if get_shape_name(node) and not isinstance(node, sympy.Le) else node


def _build_surface(region: ParametricRegion, switch: sympy.Rel) -> Surface:
    system = region.system
    name = get_shape_name(switch)
    shapes = system.shapes
    if name is None:
        level = switch.lts - switch.gts
        axes = [axis for axis in region.spatial_axes if level.has(system.coordinates[axis].symbol)]
        symbol = system.coordinates[axes[0]].symbol
        if len(axes) == 1 and level.is_polynomial(symbol) and (slope := level.diff(symbol)) and not slope.has(symbol):
            return Surface(region, LocationComponent(slices=((axes[0], -level.xreplace({symbol: 0}) / slope),)))
        name = _LEVEL_SHAPE
        shapes = (Shape(name, "implicit", (), None, level=level),)
    shapes = tuple(shape for shape in shapes if shape.name == name)
    shape_system = replace(system, shapes=shapes, region=sympy.Symbol(name), fields=(), equations=(), conditions=())
    return Surface(ParametricRegion(shape_system), LocationComponent((name,)))


def _has_explicit_interface(region: ParametricRegion, sample: SurfaceSample) -> bool:
    """Returns whether conditions join several fields on the surface, between which the expression may then switch."""
    system = region.system
    return any(
        len({system.derivatives[symbol].field for symbol in term.residual.free_symbols & system.derivatives.keys()}) > 1
        and (sampler := LocationSampler(region, term.location)).contains_points(sample.x, sample.parameters).all()
        and sampler.dimension < len(system.coordinates)
        for term in system.conditions
    )
