"""Seeded sample points on a problem's locations, and evaluators of its terms, for analysis before training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.problem.problem import Problem
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import INTERIOR, Derivative, Location, LocationComponent, Term

SAMPLE_POINT_COUNT = 192
"""Number of cached sample points per location."""
BOUNDARY = Location("boundary", (LocationComponent(("boundary",)),))

SymbolValues = Mapping[sympy.Symbol, Any]


@dataclass(frozen=True)
class SamplePoints:
    """Sample points.

    Attributes:
        x: Coordinates, (point count, coordinate count).
        normal: Outward normals, zero off the boundary; the shape of `x`.
        parameters: Parameter values, (point count, parameter count).
    """

    x: np.ndarray
    normal: np.ndarray
    parameters: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "SamplePoints":
        return SamplePoints(self.x[rows], self.normal[rows], self.parameters[rows])

    def with_coordinate(self, axis: int, value: np.ndarray) -> "SamplePoints":
        """Returns a copy in which the coordinate `axis` is `value`."""
        x = self.x.copy()
        x[:, axis] = value
        return replace(self, x=x)


class ProblemProbe:
    """Cached sample points and compiled evaluators for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.system = problem.system
        self.geometry = problem.geometry
        self.differentiator = Differentiator.from_system(self.system)
        self.rng = np.random.default_rng(0)
        self.coordinates = [axis.symbol for axis in self.system.coordinates]
        self.normals = {axis.normal: i for i, axis in enumerate(self.system.coordinates) if axis.normal is not None}
        self._points: dict[tuple[LocationComponent, ...], SamplePoints] = {}
        self._programs: dict[tuple[sympy.Basic, ...], Program] = {}
        self._symbols: dict[sympy.Basic, frozenset[sympy.Symbol]] = {}

    def sample_points(self, location: Location, count: int) -> SamplePoints:
        """Samples `count` new points, at parameter values that a run would use. Raises `EmptyLocationError`."""
        unit = self.rng.uniform(-0.1, 1.1, (count, len(self.system.parameters))).clip(0, 1)  # Includes the bounds.
        parameters = map_from_unit(self.system, unit)
        for index, parameter in enumerate(self.system.parameters):
            if parameter.train is not None:
                parameters[:, index] = self.rng.choice(parameter.train + parameter.test, count)
            elif parameter.function is not None:
                parameters[:, index] = self.rng.standard_normal(count).clip(parameter.low, parameter.high)
        return SamplePoints(
            *self.geometry.sample_points(
                self.get_canonical_location(location.components, location.text), parameters, self.rng
            ),
            parameters,
        )

    def get_points(self, location: Location) -> SamplePoints:
        """Returns the cached sample points of `location`. Raises `EmptyLocationError`."""
        if location.components not in self._points:
            self._points[location.components] = self.sample_points(location, SAMPLE_POINT_COUNT)
        return self._points[location.components]

    def get_canonical_location(self, components: Iterable[LocationComponent], text: str) -> Location:
        """Returns one shared location per tuple of components, since the geometry caches by location."""
        return self._canonical_locations.setdefault(components := tuple(components), Location(text, components))

    @cached_property
    def _canonical_locations(self) -> dict[tuple[LocationComponent, ...], Location]:
        return {term.location.components: term.location for term in (*self.system.equations, *self.system.conditions)}

    def find_points(self, component: LocationComponent) -> SamplePoints | None:
        """Returns the sample points of `component`, or None if it is empty at some parameter value."""
        try:
            return self.get_points(Location("", (component,)))
        except EmptyLocationError:
            return None

    def get_dimension(self, *components: LocationComponent) -> int:
        return self.geometry.get_dimension(self.get_canonical_location(components, ""))

    def is_on_location(self, location: Location, points: SamplePoints) -> np.ndarray:
        if all(self._is_far_from_slices(component, points) for component in location.components):  # Fast path.
            return np.full(len(points), False)
        return self.geometry.is_on_location(
            self.get_canonical_location(location.components, location.text), points.x, points.parameters
        )

    def _is_far_from_slices(self, component: LocationComponent, points: SamplePoints) -> bool:
        """Whether all points are outside the tolerance of one of the component's slices."""
        numeric_slices = ((axis, float(value)) for axis, value in component.slices if value.is_Number)
        return any(
            (abs(points.x[:, axis] - value) > self._slice_tolerances[axis]).all() for axis, value in numeric_slices
        )

    @cached_property
    def _slice_tolerances(self) -> np.ndarray:
        low, high = self.geometry.get_bounds(self.get_points(INTERIOR).parameters)
        return 1e-6 * np.maximum(abs(low), abs(high)).max(axis=0)

    def project_to_bounds(self, points: SamplePoints, axis: int) -> tuple[SamplePoints, SamplePoints]:
        """Returns the points projected onto the lower bound of `axis`, and onto its upper bound."""
        low, high = self.geometry.get_bounds(points.parameters)
        return points.with_coordinate(axis, low[:, axis]), points.with_coordinate(axis, high[:, axis])

    def get_box_extents(self, points: SamplePoints) -> np.ndarray:
        low, high = self.geometry.get_bounds(points.parameters)
        return high - low

    def shift_points(self, points: SamplePoints, axis: int, fraction: float) -> SamplePoints:
        """Returns the points shifted along `axis` by `fraction` of the box extent."""
        return points.with_coordinate(axis, points.x[:, axis] + fraction * self.get_box_extents(points)[:, axis])

    def evaluate(
        self, expressions: Sequence[sympy.Basic], points: SamplePoints, overrides: SymbolValues | None = None
    ) -> np.ndarray:
        """Returns values of shape (expression count, point count).

        Unknowns take their initial values. `overrides` replaces or adds values of symbols.
        """
        key = tuple(expressions)
        if key not in self._programs:
            self._programs[key] = Program(key)
        values = {unknown.symbol: unknown.initial for unknown in self.system.unknowns}
        values |= zip(self.coordinates, points.x.T, strict=True)
        values |= zip((parameter.symbol for parameter in self.system.parameters), points.parameters.T, strict=True)
        values |= {normal: points.normal[:, axis] for normal, axis in self.normals.items()}
        results = np.empty((len(key), len(points)))
        for row, result in zip(results, self._programs[key](values | dict(overrides or {})), strict=True):
            row[:] = result
        return results

    def compute_relative_residual(
        self, term: Term, points: SamplePoints, values: SymbolValues, scales: SymbolValues
    ) -> np.ndarray:
        """Returns the residual relative to its change when each symbol changes by its scale; NaN if not finite."""
        sides = (term.left, term.right)
        relative_step = 1e-6
        left, right = self.evaluate(sides, points, values)
        perturbed_values = {symbol: values[symbol] + relative_step * magnitude for symbol, magnitude in scales.items()}
        perturbed_values |= zip(
            self.coordinates, (points.x + relative_step**2 * self.get_box_extents(points)).T, strict=True
        )  # For rounding.
        scale = relative_step * (abs(left) + abs(right)) + np.finfo(float).tiny
        for symbol in sorted(self.get_symbols(term) & perturbed_values.keys(), key=str):
            perturbed_sides = self.evaluate(sides, points, {**values, symbol: perturbed_values[symbol]})
            scale += np.nan_to_num(abs(perturbed_sides[0] - left) + abs(perturbed_sides[1] - right)) / relative_step
        return abs(left - right) / scale

    def get_symbols(self, *parts: Term | sympy.Basic) -> frozenset[sympy.Symbol]:
        sides = [side for part in parts for side in ((part.left, part.right) if isinstance(part, Term) else (part,))]
        for side in sides:
            if side not in self._symbols:
                self._symbols[side] = frozenset(side.free_symbols)
        return frozenset().union(*(self._symbols[side] for side in sides))

    def get_derivatives(self, *parts: Term | sympy.Basic) -> dict[sympy.Symbol, Derivative]:
        """The fields and their derivatives that are in these terms or expressions."""
        return self.differentiator.filter_derivatives(self.get_symbols(*parts))

    def get_field_indices(self, *parts: Term | sympy.Basic) -> set[int]:
        return {derivative.field for derivative in self.get_derivatives(*parts).values()}

    def sample_trial_values(self, *parts: Term | sympy.Basic) -> dict[sympy.Symbol, float]:
        """Samples arbitrary values between 0 and 1 for the fields and their derivatives."""
        return {symbol: self.rng.uniform(0.2, 0.8) for symbol in self.get_derivatives(*parts)}

    def compute_relative_sensitivities(self, term: Term, points: SamplePoints) -> dict[sympy.Symbol, np.ndarray]:
        """Returns the residual's sensitivity to each derivative at `points`, relative to its interior median."""
        trial_values = self.sample_trial_values(term)
        parts = sympy.Add.make_args(term.residual)

        def compute_sensitivity(symbol: sympy.Symbol, sample: SamplePoints) -> np.ndarray:
            perturbed_values = trial_values | {symbol: trial_values[symbol] + 0.1}
            dependent_parts = [part for part in parts if symbol in self.get_symbols(part)]
            return abs(
                (
                    self.evaluate(dependent_parts, sample, perturbed_values)
                    - self.evaluate(dependent_parts, sample, trial_values)
                ).sum(axis=0)
            )

        interior_medians = {
            symbol: np.median(compute_sensitivity(symbol, self.get_points(INTERIOR))) for symbol in trial_values
        }
        return {
            symbol: compute_sensitivity(symbol, points) / median
            for symbol, median in interior_medians.items()
            if median > 0
        }

    def format_point(self, points: SamplePoints, row: int) -> str:
        """Formats the coordinates and parameters of one point for a message."""
        symbols = [*self.coordinates, *(parameter.symbol for parameter in self.system.parameters)]
        values = [*points.x[row], *points.parameters[row]]
        assignments = [f"{symbol} = {value:.4g}" for symbol, value in zip(symbols, values, strict=True)]
        return ", ".join(assignments if len(assignments) <= 12 else [*assignments[:12], "..."])

    def format_term(self, term: Term) -> str:
        """Formats a term, with its location and line, for a message."""
        location_text = "" if term.location is INTERIOR else f" on {quote_text(term.location.text)}"
        return f"{quote_text(term.text)}{location_text}" + (f" (line {term.line})" if term.line else "")
