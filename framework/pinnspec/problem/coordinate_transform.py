"""Conversion of points between the user's units and the unit box."""

from functools import cached_property

import numpy as np
import sympy

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.parameter_transforms import map_from_unit, map_to_unit
from pinnspec.problem.compiled_expressions import Values
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.problem import Problem
from pinnspec.symbolic.system import INTERIOR, Location

MEASURED = sympy.Symbol("@measured", real=True)
"""The measured value in the residual of a data block."""


class CoordinateTransform:
    """Maps each point's bounding box, which may depend on the parameters, to the unit box."""

    def __init__(self, problem: Problem) -> None:
        self.system = problem.system
        self.geometry = problem.geometry
        self.partition = problem.geometry.partition

    def to_point_set(self, x: np.ndarray, parameters: np.ndarray, task_index: np.ndarray | None = None) -> PointSet:
        """Converts physical coordinates and parameters, with one row per point. The normals are zero."""
        low, high = self.geometry.get_bounds(parameters)
        task_index = np.zeros(len(x), dtype=int) if task_index is None else task_index
        return PointSet((x - low) / (high - low), map_to_unit(self.system, parameters), task_index, np.zeros_like(x))

    def sample_points(
        self, location: Location, unit_parameters: np.ndarray, task_index: np.ndarray, rng: np.random.Generator
    ) -> PointSet:
        """Samples one point on `location` for each row of `unit_parameters`."""
        parameters = map_from_unit(self.system, unit_parameters)
        x, normal = self.geometry.sample_points(location, parameters, rng)
        low, high = self.geometry.get_bounds(parameters)
        return PointSet((x - low) / (high - low), unit_parameters, task_index, normal)

    def to_physical(self, points: PointSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the coordinates, the parameters, and the side lengths of the bounding box, with a row per point."""
        parameters = map_from_unit(self.system, points.parameters)
        low, high = self.geometry.get_bounds(parameters)
        return low * (1 - points.unit_coordinates) + high * points.unit_coordinates, parameters, high - low

    def contains_points(self, location: Location, points: PointSet) -> np.ndarray:
        """Returns whether each point lies on `location`."""
        x, parameters, _ = self.to_physical(points)
        if location == INTERIOR:
            return self.geometry.contains_points(x, parameters)
        return self.geometry.is_on_location(location, x, parameters)

    def find_subdomains(self, points: PointSet, is_two_sided: bool = False) -> np.ndarray:
        """Returns each point's subdomain, shape (point_count, 1); or those behind and ahead of it along its normal."""
        if not self.partition.subdomains:
            return np.zeros((len(points), 1), dtype=int)
        x, parameters, _ = self.to_physical(points)
        if is_two_sided:
            return self.partition.find_sides(x, points.normal, parameters)
        return self.partition.find_subdomains(x, parameters)[:, None]

    def find_defined_fields(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Returns whether each physical point is in each field's region, shape (point_count, field_count)."""
        return self._region_evaluator(parameters, x) > 0

    @cached_property
    def _region_evaluator(self) -> ExpressionEvaluator:
        return ExpressionEvaluator(self.system, [field.region for field in self.system.fields])

    def get_symbol_values(self, points: PointSet, measured: np.ndarray | None = None) -> tuple[Values, np.ndarray]:
        """Returns the values of the symbols that expressions read, and the side lengths of the bounding box."""
        x, parameters, lengths = self.to_physical(points)
        values: Values = {MEASURED: measured}
        for i, axis in enumerate(self.system.coordinates):
            values |= {axis.symbol: x[:, i], axis.normal: points.normal[:, i]}
        values |= {parameter.symbol: parameters[:, i] for i, parameter in enumerate(self.system.parameters)}
        return values, lengths

    def to_columns(self, points: PointSet) -> dict[str, np.ndarray]:
        """Returns the physical coordinates and parameters by name."""
        x, parameters, _ = self.to_physical(points)
        names = [axis.symbol.name for axis in self.system.coordinates]
        names += [parameter.symbol.name for parameter in self.system.parameters]
        return dict(zip(names, [*x.T, *parameters.T], strict=True))
