"""Evaluates expressions with integrals, extrema, point values and parameter derivatives, from a solution's fields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import sympy

from pinnspec.geometry.parameter_transforms import map_from_unit, map_to_unit
from pinnspec.geometry.region import Geometry
from pinnspec.problem.interval_quadrature import IntervalRule
from pinnspec.solution.modes import validate_mode_numbers
from pinnspec.solution.reductions import Resolution, find_extrema, integrate_over_location
from pinnspec.symbolic.nonlocal_operators import IntervalIntegral, NonlocalOperator, PointValue, RegionIntegral
from pinnspec.symbolic.outputs import (
    BOUNDARY_TOLERANCE,
    OutputScope,
    ParameterDerivative,
    PostprocessingNode,
    Reduction,
    ReductionValue,
)
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import INTERIOR, Derivative

DIFFERENCE_STEP = 1e-3
"""The step of the five-point differences, as a fraction of a range: it balances truncation and rounding."""
ADAPTED_DIFFERENCE_STEP = 2e-2
"""The same for a model that is fine-tuned to each task, and so is not smooth in the parameters."""
MAX_INTERVAL_POINT_COUNT = 200_000
"""The number of nodes of interval integrals that are evaluated together."""


class FieldSource(Protocol):
    """What the evaluator needs of a solution."""

    @property
    def unknowns(self) -> Mapping[str, float]: ...

    @property
    def eigenvalues(self) -> Mapping[str, list[float]]: ...

    @property
    def requires_adaptation(self) -> bool: ...

    def evaluate_derivatives(
        self, derivatives: Mapping[sympy.Symbol, Derivative], x: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        """Returns shape (derivative_count, point_count)."""


@dataclass(frozen=True)
class Arguments:
    """The values of an expression's variables, with a row per point."""

    x: np.ndarray
    parameters: np.ndarray
    extra: Mapping[sympy.Symbol, np.ndarray] = field(default_factory=dict)
    """The normal's components, and the variables of enclosing integrals."""
    allows_outside: bool = False
    """Whether point values are extrapolated, as a difference in a parameter that moves the boundary requires."""

    def select_rows(self, rows: np.ndarray) -> "Arguments":
        extra = {symbol: values[rows] for symbol, values in self.extra.items()}
        return Arguments(self.x[rows], self.parameters[rows], extra, self.allows_outside)


class FunctionalEvaluator:
    """Evaluates expressions of `scope` at one quadrature resolution."""

    def __init__(self, source: FieldSource, scope: OutputScope, geometry: Geometry, resolution: Resolution) -> None:
        self._source = source
        self._scope = scope
        self._system = scope.system
        self._geometry = geometry
        self._resolution = resolution
        self._programs: dict[sympy.Basic, tuple[Program, dict[sympy.Basic, sympy.Symbol]]] = {}
        self.point_count = 0
        """The number of points at which the fields have been evaluated."""

    def evaluate_expression(self, expression: sympy.Expr, arguments: Arguments) -> np.ndarray:
        program, placeholders = self._compile_expression(expression)
        if not len(arguments.x):
            return np.empty(0)
        values = self._bind_variables(arguments)
        values |= {symbol: self._evaluate_node(node, arguments) for node, symbol in placeholders.items()}
        if derivatives := self._scope.differentiator.filter_derivatives(program.symbols):
            self.point_count += len(arguments.x)
            columns = self._source.evaluate_derivatives(derivatives, arguments.x, arguments.parameters)
            values |= zip(derivatives, columns, strict=True)
        return np.full(len(arguments.x), program(values, np)[0], dtype=float)

    def _compile_expression(self, expression: sympy.Expr) -> tuple[Program, dict[sympy.Basic, sympy.Symbol]]:
        """Returns the program of the pointwise part, and the symbols that stand for the outermost other nodes."""
        if expression not in self._programs:
            placeholders = {}
            traversal = sympy.preorder_traversal(expression)
            for node in traversal:
                if isinstance(node, NonlocalOperator | PostprocessingNode):
                    placeholders[node] = sympy.Dummy(real=True)
                    traversal.skip()
            self._programs[expression] = Program([expression.xreplace(placeholders)]), placeholders
        return self._programs[expression]

    def _bind_variables(self, arguments: Arguments) -> dict[sympy.Symbol, np.ndarray]:
        system = self._system
        constants = {name: np.asarray(value) for name, value in self._source.unknowns.items()}
        for name, values in self._source.eigenvalues.items():
            validate_mode_numbers(system, arguments.parameters)
            constants[name] = np.take(values, arguments.parameters[:, 0].astype(int) - 1)
        return {
            **dict(zip((axis.symbol for axis in system.coordinates), arguments.x.T, strict=True)),
            **dict(zip((parameter.symbol for parameter in system.parameters), arguments.parameters.T, strict=True)),
            **{unknown.symbol: constants[unknown.symbol.name] for unknown in system.unknowns},
            **arguments.extra,
        }

    def _evaluate_node(self, node: sympy.Expr, arguments: Arguments) -> np.ndarray:
        """Evaluates a node once for each distinct combination of the variables that it depends on."""
        axes = sorted(self._scope.differentiator.substitution.get_free_axes(node))
        extra = [values for symbol, values in arguments.extra.items() if symbol in node.free_symbols]
        keys = np.column_stack([np.zeros(len(arguments.x)), arguments.x[:, axes], arguments.parameters, *extra])
        rows, indices = _find_distinct_rows(keys)
        arguments = arguments.select_rows(rows)
        if isinstance(node, PointValue):
            values = self._evaluate_point_value(node, arguments)
        elif isinstance(node, IntervalIntegral):
            values = self._integrate_interval(node, arguments)
        elif isinstance(node, RegionIntegral):
            integrand = node.integrand / self._system.metric.volume_factor
            values = self._reduce_over_location(
                Reduction("integral", integrand, self._scope.restrict_to_fields(INTERIOR, integrand), ()), arguments
            )
        elif isinstance(node, ParameterDerivative):
            values = self._differentiate_by_parameter(node, arguments)
        else:
            values = self._evaluate_reduction(node, arguments)
        return values[indices]

    def _evaluate_point_value(self, node: PointValue, arguments: Arguments) -> np.ndarray:
        x = np.column_stack([self.evaluate_expression(argument, arguments) for argument in node.arguments])
        low, high = self._geometry.get_bounds(arguments.parameters)
        periodic = self._geometry.parametric_region.periodic_axes
        x[:, periodic] = (low + (x - low) % (high - low))[:, periodic]
        axes = self._scope.differentiator.substitution.get_free_axes(node.body)
        x = np.where(np.isin(np.arange(x.shape[1]), list(axes)), x, (low + high) / 2)
        is_inside = self._geometry.contains_coordinates(x, arguments.parameters, axes, BOUNDARY_TOLERANCE)
        values = self.evaluate_expression(node.body, replace(arguments, x=x))
        return np.where(is_inside | arguments.allows_outside, values, np.nan)

    def _integrate_interval(self, node: IntervalIntegral, arguments: Arguments) -> np.ndarray:
        variables = self._bind_variables(arguments)
        nodes, weights = IntervalRule(node, variables.keys()).compute_nodes(variables, 2 * self._resolution.order)
        row_count = len(arguments.x)
        node_count = nodes.shape[-1]
        nodes, weights = (np.broadcast_to(array, (row_count, node_count)) for array in (nodes, weights))
        result = np.empty(row_count)
        for rows in np.array_split(np.arange(row_count), 1 + nodes.size // MAX_INTERVAL_POINT_COUNT):
            inner = arguments.select_rows(rows.repeat(node_count))
            inner = replace(inner, extra={**inner.extra, node.variable: nodes[rows].ravel()})
            values = self.evaluate_expression(node.integrand, inner).reshape(len(rows), node_count)
            result[rows] = np.where(weights[rows] == 0, 0, values * weights[rows]).sum(axis=1)
        return result

    def _evaluate_reduction(self, node: ReductionValue, arguments: Arguments) -> np.ndarray:
        index, time_argument, order = node.args
        reduction = self._scope.reductions[int(index)]
        time = self._system.time
        if time is None:
            return self._reduce_over_location(reduction, arguments)
        low, high = (bound[:, time] for bound in self._geometry.get_bounds(arguments.parameters))
        fractions = (self.evaluate_expression(time_argument, arguments) - low) / (high - low)
        # The argument 0 also marks a reduction that does not depend on time, whatever the bounds are.
        is_valid = (abs(fractions - 0.5) <= 0.5 + BOUNDARY_TOLERANCE) | (time_argument == 0) | arguments.allows_outside

        def evaluate_at(fractions: np.ndarray, order: int) -> np.ndarray:
            if order:
                derivative = _compute_differences(
                    lambda shifted: evaluate_at(shifted, order - 1), fractions, DIFFERENCE_STEP
                )
                return derivative / (high - low)
            x = arguments.x.copy()
            x[:, time] = low + (high - low) * fractions.clip(0, 1)
            return self._reduce_over_location(reduction, replace(arguments, x=x))

        return np.where(is_valid, evaluate_at(fractions, int(order)), np.nan)

    def _reduce_over_location(self, reduction: Reduction, arguments: Arguments) -> np.ndarray:
        def evaluate_body(x: np.ndarray, normal: np.ndarray, rows: np.ndarray) -> np.ndarray:
            inner = arguments.select_rows(rows)
            normals = {axis.normal: normal[:, i] for i, axis in enumerate(self._system.coordinates) if axis.normal}
            return self.evaluate_expression(reduction.body, replace(inner, x=x, extra={**inner.extra, **normals}))

        times = None if self._system.time is None else arguments.x[:, self._system.time]
        reduce = find_extrema if reduction.kind in ("min", "max") else integrate_over_location
        return reduce(self._geometry, reduction, evaluate_body, arguments.parameters, times, self._resolution)

    def _differentiate_by_parameter(self, node: ParameterDerivative, arguments: Arguments) -> np.ndarray:
        body, symbol = node.args
        index = [parameter.symbol for parameter in self._system.parameters].index(symbol)
        unit = map_to_unit(self._system, arguments.parameters)

        def shift_parameters(fractions: np.ndarray) -> np.ndarray:
            parameters = arguments.parameters.copy()
            shifted = np.where(np.arange(unit.shape[1]) == index, fractions[:, None], unit)
            parameters[:, index] = map_from_unit(self._system, shifted)[:, index]
            return parameters

        def evaluate_at(fractions: np.ndarray) -> np.ndarray:
            return self.evaluate_expression(
                body, replace(arguments, parameters=shift_parameters(fractions), allows_outside=True)
            )

        step = ADAPTED_DIFFERENCE_STEP if self._source.requires_adaptation else DIFFERENCE_STEP
        parameter_rate = _compute_differences(
            lambda fractions: shift_parameters(fractions)[:, index], unit[:, index], step
        )
        return _compute_differences(evaluate_at, unit[:, index], step) / parameter_rate


def _compute_differences(
    function: Callable[[np.ndarray], np.ndarray], fractions: np.ndarray, step: float
) -> np.ndarray:
    """Differentiates at `fractions` by five-point differences, which become one-sided at the ends of [0, 1]."""
    first_offsets = np.where(fractions < 2 * step, 0, np.where(fractions > 1 - 2 * step, -4, -2))
    stencils = {first: np.linalg.inv(np.vander(np.arange(5.0) + first, increasing=True))[1] for first in (-4, -2, 0)}
    weights = np.select([first_offsets[:, None] == first for first in stencils], list(stencils.values()))
    terms = [weights[:, index] * function(fractions + (first_offsets + index) * step) for index in range(5)]
    return np.sum(terms, axis=0) / step


def _find_distinct_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns one row index for each distinct row of `keys`, and for each row the position of its representative."""
    order = np.lexsort(keys.T)
    is_first = np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))[: len(order)]
    indices = np.empty(len(order), dtype=int)
    indices[order] = is_first.cumsum() - 1
    return order[is_first], indices
