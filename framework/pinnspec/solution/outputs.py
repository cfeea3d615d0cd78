"""A solution's outputs with their estimated errors, as numbers or as curves over time and the parameters."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import sympy
from numpy.typing import ArrayLike

from pinnspec.errors import InputError
from pinnspec.geometry.parameter_transforms import get_test_values, map_to_unit
from pinnspec.problem.problem import SpecProblem
from pinnspec.solution.functionals import Arguments, FieldSource, FunctionalEvaluator
from pinnspec.solution.reductions import Resolution
from pinnspec.solution.stored_errors import StoredErrors
from pinnspec.spec.message_formatting import format_choices, quote_text
from pinnspec.symbolic.nonlocal_operators import IntervalIntegral, RegionIntegral
from pinnspec.symbolic.outputs import OutputScope, ParameterDerivative, ReductionValue
from pinnspec.symbolic.syntax import MathError, normalize_name

logger = logging.getLogger(__name__)

RESOLUTIONS = (
    *(Resolution(order, graded=False) for order in (4, 6, 10, 16)),
    *(Resolution(order, graded=True) for order in (24, 36, 54, 80, 120, 180, 256)),
)
"""The quadrature levels. Plain Gauss rules suffice for smooth integrands; the others need graded ones."""
FIRST_LEVELS = {0: 5, 1: 5, 2: 4}
"""By spatial dimension, the first level of refinement. Two coarser rules could both miss a peak, and agree."""
DEFAULT_FIRST_LEVEL = 2
RELATIVE_TOLERANCE = 1e-8
SOLUTION_ERROR_FRACTION = 0.1
"""Refinement also stops once the quadrature error is this fraction of the error that the solution causes."""
MAX_POINT_COUNT = 100_000
"""Refinement stops after a level that evaluates the fields at more points per row."""
PROBE_ROW_COUNT = 6
"""The number of rows on which the level for many rows is chosen."""
MAX_ERROR_TASK_COUNT = 6
"""The number of tasks at which the error field is estimated, since each takes a fraction of a second."""
DEFAULT_TIME_COUNT = 11
MAX_ROW_COUNT = 1_000_000
RANGE_TOLERANCE = 1e-4


class OutputSource(FieldSource, Protocol):
    """What outputs need of a solution, beyond its fields."""

    @property
    def stored_errors(self) -> StoredErrors | None: ...

    def project_functions(self, sources: Mapping[str, Any], warn: Callable[[str], None]) -> dict[str, float]: ...

    def get_error_solution(self) -> FieldSource | None:
        """Returns the solution plus its estimated error field, or None if it has none."""


class Estimate(NamedTuple):
    """Values and their estimated absolute errors, each of shape (row_count,). An error is NaN if it is unknown."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class OutputTable:
    """Outputs by name. Every array has one entry per row, or no dimension if all inputs are single numbers."""

    inputs: dict[str, np.ndarray]
    """The parameters, and the time if an output depends on it."""
    values: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]
    """The estimated absolute errors, from the quadrature and the solution; NaN if the solution has no estimate."""

    def to_json(self) -> dict[str, Any]:
        groups = {"at": self.inputs, "outputs": self.values, "output_errors": self.errors}
        return {key: {name: array.tolist() for name, array in group.items()} for key, group in groups.items()}


class OutputEvaluator:
    """Evaluates outputs, and expressions in them, refining the quadrature until it converges."""

    def __init__(self, problem: SpecProblem, source: OutputSource) -> None:
        self.problem = problem
        self.source = source
        self.scope = OutputScope(problem.document, problem.system)
        self.parameter_names = [parameter.symbol.name for parameter in problem.system.parameters]
        parameters = problem.system.parameters
        self.coefficient_names = {item.symbol.name: item.function for item in parameters if item.function}
        """Maps each coefficient of a function-valued parameter to the function's name."""
        self.scalar_parameter_names = [name for name in self.parameter_names if name not in self.coefficient_names]
        time = problem.system.time
        self.time_name = None if time is None else problem.system.coordinates[time].symbol.name

    def parse_functional(self, text: str) -> sympy.Expr:
        try:
            return self.scope.parse_functional(text, text)
        except MathError as error:
            raise InputError(str(error)) from None

    def list_inputs(self, *expressions: sympy.Expr) -> list[str]:
        """Returns the names of the parameters, followed by the time if one of `expressions` depends on it."""
        uses_time = any(map(self.scope.depends_on_time, expressions))
        return self.parameter_names + ([self.time_name] if uses_time and self.time_name else [])

    def get_range(self, name: str) -> tuple[float, float]:
        """Returns the range of a parameter that was trained on, or the widest range of the time."""
        system = self.problem.system
        if name in self.parameter_names:
            parameter = system.parameters[self.parameter_names.index(name)]
            is_grid = parameter.train is not None and len(set(parameter.train)) > 1
            return (
                (min(parameter.train or ()), max(parameter.train or ())) if is_grid else (parameter.low, parameter.high)
            )
        corners = np.array([[parameter.low, parameter.high] for parameter in system.parameters]).reshape(-1, 2).T
        low, high = self.problem.geometry.get_bounds(np.vstack([corners, get_test_values(system)]))
        return float(low[:, system.time].min()), float(high[:, system.time].max())

    def validate_inputs(self, columns: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Returns `columns` as arrays, with functions replaced by their coefficients.

        Raises:
            InputError: A name is not an input, or a value is outside its range.
        """
        names = [*self.parameter_names, *([self.time_name] if self.time_name else [])]
        functions = {name: source for name, source in columns.items() if name in self.coefficient_names.values()}
        arrays = {
            name: np.asarray(value) for name, value in self.source.project_functions(functions, logger.warning).items()
        }
        for raw_name, values in columns.items():
            if raw_name in functions:
                continue
            name = normalize_name(raw_name)
            if name not in names:
                raise InputError(f"{quote_text(name)} is not a parameter or the time.{format_choices(name, names)}")
            try:
                arrays[name] = np.asarray(values, dtype=float)
            except (TypeError, ValueError):
                raise InputError(f"The values of {quote_text(name)} must be numbers.") from None
            low, high = self.get_range(name)
            margins = RANGE_TOLERANCE * np.minimum(np.abs([low, high]), high - low)
            if (is_outside := ~((arrays[name] >= low - margins[0]) & (arrays[name] <= high + margins[1]))).any():
                value = arrays[name][is_outside].flat[0]
                raise InputError(f"{name} = {value:g} is outside the range that was trained on, [{low:g}, {high:g}].")
        return arrays

    def make_arguments(self, columns: Mapping[str, ArrayLike]) -> Arguments:
        """Returns a row for each element of the broadcast `columns`. A missing coordinate is at the box's center."""
        system = self.problem.system
        arrays = dict(zip(columns, (array.ravel() for array in np.broadcast_arrays(*columns.values())), strict=True))
        parameters = np.empty((max(map(len, arrays.values()), default=1), len(self.parameter_names)))
        for index, name in enumerate(self.parameter_names):
            parameters[:, index] = arrays[name]
        x = np.mean(self.problem.geometry.get_bounds(parameters), axis=0)
        for index, axis in enumerate(system.coordinates):
            x[:, index] = arrays.get(axis.symbol.name, x[:, index])
        return Arguments(x, parameters)

    def evaluate_at_level(self, expression: sympy.Expr, arguments: Arguments, level: int) -> np.ndarray:
        """Returns the values at one of `RESOLUTIONS`. They are smooth in the parameters, as an optimizer needs."""
        return self._make_evaluator(level, self.source).evaluate_expression(expression, arguments)

    def compute_solution_errors(
        self,
        expression: sympy.Expr,
        arguments: Arguments,
        level: int,
        values: np.ndarray,
        max_task_count: int = MAX_ERROR_TASK_COUNT,
    ) -> np.ndarray:
        """Returns the signed change of `values`, which are those at `level`, by the estimated error field.

        The field is estimated for each task separately. Beyond `max_task_count` tasks, the other rows get the largest
        change that was found. Without a field, the changes by the stored errors are summed; without those, all are NaN.
        """
        if (error_solution := self.source.get_error_solution()) is None:
            return self._apply_stored_errors(expression, arguments, level, values)
        _, task_indices = np.unique(arguments.parameters, axis=0, return_inverse=True)
        # A derivative with respect to a parameter takes five tasks.
        task_count = min(max_task_count, 2) if expression.has(ParameterDerivative) else max_task_count
        rows = np.flatnonzero(np.isin(task_indices, np.linspace(task_indices.max(), 0, task_count).round()))
        evaluator = self._make_evaluator(level, error_solution)
        changes = evaluator.evaluate_expression(expression, arguments.select_rows(rows)) - values[rows]
        errors = np.full(len(values), changes[np.nan_to_num(abs(changes), nan=-1).argmax()])
        errors[rows] = changes
        return errors

    def select_level(self, expression: sympy.Expr, arguments: Arguments) -> int:
        """Returns the lowest level that is accurate at a few of the rows."""
        if not (_needs_quadrature(expression) and len(arguments.x)):
            return 0
        # The integrand is usually hardest at an extreme of the inputs.
        unit = np.hstack([map_to_unit(self.problem.system, arguments.parameters), arguments.x])
        unit = (unit - unit.min(axis=0)) / np.maximum(np.ptp(unit, axis=0), np.finfo(float).tiny)
        keys = np.column_stack([unit.sum(axis=1), unit])
        rows = list(dict.fromkeys(np.column_stack([keys.argmax(axis=0), keys.argmin(axis=0)]).flat))
        probes = arguments.select_rows(np.array(rows[: 2 if self.source.requires_adaptation else PROBE_ROW_COUNT]))
        (values, _), tolerance, last_level = self._refine_quadrature(expression, probes, error_task_count=1)
        for level in range(last_level):
            if not (abs(self.evaluate_at_level(expression, probes, level) - values) > tolerance).any():
                return level
        return last_level

    def estimate_values(self, expression: sympy.Expr, arguments: Arguments, level: int | None = None) -> Estimate:
        """Returns converged values, with errors that add the last refinement's change to the solution's error.

        Args:
            level: The result of `select_level`, if it is known.
        """
        if level is None and _needs_quadrature(expression) and len(arguments.x) <= PROBE_ROW_COUNT:
            return self._refine_quadrature(expression, arguments, MAX_ERROR_TASK_COUNT)[0]
        level = self.select_level(expression, arguments) if level is None else level
        level = min(level + 1, len(RESOLUTIONS) - 1)
        values = self.evaluate_at_level(expression, arguments, level)
        solution_errors = self._bound_solution_errors(expression, arguments, level, values, MAX_ERROR_TASK_COUNT)
        coarse = self.evaluate_at_level(expression, arguments, level - 1) if _needs_quadrature(expression) else values
        return Estimate(values, solution_errors + abs(coarse - values))

    def evaluate_table(
        self, at: Mapping[str, ArrayLike], expressions: Sequence[str] = (), time_count: int | None = None
    ) -> OutputTable:
        """Evaluates the outputs, and then `expressions`.

        Args:
            at: Values of parameters and of the time, which are broadcast together. Other parameters take their test
                values, and the time takes `time_count` equally spaced ones.
        """
        functionals = self.scope.outputs | {text: self.parse_functional(text) for text in expressions}
        if not functionals:
            raise InputError("The spec has no `outputs`. Add some, or give an expression such as `integral(u)`.")
        inputs = self._complete_inputs(self.validate_inputs(at), self.list_inputs(*functionals.values()), time_count)
        shape = np.broadcast_shapes(*(column.shape for column in inputs.values()))
        arguments = self.make_arguments(inputs)
        estimates = {name: self.estimate_values(expression, arguments) for name, expression in functionals.items()}
        return OutputTable(
            {name: column for name, column in inputs.items() if name not in self.coefficient_names},
            {name: estimate.values.reshape(shape) for name, estimate in estimates.items()},
            {name: estimate.errors.reshape(shape) for name, estimate in estimates.items()},
        )

    def evaluate_on_points(self, expression: sympy.Expr, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Evaluates an expression that may vary in space, at a level that is accurate for a few of the points."""
        arguments = Arguments(x, parameters)
        return self.evaluate_at_level(expression, arguments, self.select_level(expression, arguments))

    def summarize_outputs(self) -> tuple[dict[str, float | None], dict[str, float | None]]:
        """Returns the values and the errors that a run stores. They are None for a curve, or if not finite."""
        values: dict[str, float | None] = dict.fromkeys(self.scope.outputs)
        errors = dict(values)
        for name, expression in self.scope.outputs.items():
            if not self.list_inputs(expression):
                estimate = self.estimate_values(expression, self.make_arguments({}))
                values[name], errors[name] = (float(item[0]) if np.isfinite(item[0]) else None for item in estimate)
        return values, errors

    def _complete_inputs(
        self, at: dict[str, np.ndarray], names: list[str], time_count: int | None
    ) -> dict[str, np.ndarray]:
        system = self.problem.system
        try:
            inputs = dict(zip(at, np.broadcast_arrays(*at.values()), strict=True))
        except ValueError:
            raise InputError(f"The lists of values of {' and '.join(at)} must have the same length.") from None
        time_count = DEFAULT_TIME_COUNT if time_count is None else time_count
        free_indices = [index for index, name in enumerate(self.parameter_names) if name not in at]
        tasks = np.arange(1.0, system.eigenvalue.count + 1)[:, None] if system.eigenvalue else get_test_values(system)
        tasks = np.unique(tasks[:, free_indices], axis=0) if free_indices else np.empty((1, 0))
        is_time_free = self.time_name in names and self.time_name not in at
        given_count = max((column.size for column in inputs.values()), default=1)
        if not 1 <= given_count * len(tasks) * (time_count if is_time_free else 1) <= MAX_ROW_COUNT:
            raise InputError(f"A table of outputs must have from 1 to {MAX_ROW_COUNT:,} rows.")
        if free_indices:
            inputs = {name: column.ravel().repeat(len(tasks)) for name, column in inputs.items()}
            for index, column in zip(free_indices, tasks.T, strict=True):
                inputs[self.parameter_names[index]] = np.tile(column, given_count)
        if is_time_free and self.time_name:
            low, high = self.problem.geometry.get_bounds(self.make_arguments(inputs).parameters)
            inputs = {name: column.ravel().repeat(time_count) for name, column in inputs.items()}
            inputs[self.time_name] = np.linspace(low[:, system.time], high[:, system.time], time_count, axis=1).ravel()
        return {name: inputs[name] for name in dict.fromkeys([*names, *inputs])}

    def _refine_quadrature(
        self, expression: sympy.Expr, arguments: Arguments, error_task_count: int
    ) -> tuple[Estimate, np.ndarray, int]:
        """Returns the estimate, the quadrature error that is acceptable for each row, and the last level."""
        first_level = FIRST_LEVELS.get(len(self.problem.geometry.parametric_region.spatial_axes), DEFAULT_FIRST_LEVEL)
        values = self.evaluate_at_level(expression, arguments, first_level)
        solution_errors = self._bound_solution_errors(expression, arguments, first_level, values, error_task_count)
        tolerance = np.fmax(RELATIVE_TOLERANCE * np.fmax.reduce(abs(values)), SOLUTION_ERROR_FRACTION * solution_errors)
        for level in range(first_level + 1, len(RESOLUTIONS)):
            evaluator = self._make_evaluator(level, self.source)
            previous = values
            values = evaluator.evaluate_expression(expression, arguments)
            changes = abs(values - previous)
            if not (changes > tolerance).any() or evaluator.point_count > MAX_POINT_COUNT * len(values):
                break
        return Estimate(values, solution_errors + changes), np.fmax(tolerance, 2 * changes), level

    def _bound_solution_errors(
        self, expression: sympy.Expr, arguments: Arguments, level: int, values: np.ndarray, max_task_count: int
    ) -> np.ndarray:
        """Returns absolute errors. The error field may cross zero at a point, so the stored errors are a floor."""
        errors = abs(self.compute_solution_errors(expression, arguments, level, values, max_task_count))
        if self.source.get_error_solution() is None:
            return errors
        return np.fmax(errors, self._apply_stored_errors(expression, arguments, level, values))

    def _apply_stored_errors(
        self, expression: sympy.Expr, arguments: Arguments, level: int, values: np.ndarray
    ) -> np.ndarray:
        if (stored_errors := self.source.stored_errors) is None:
            return np.full(len(values), np.nan)
        sources = stored_errors.iterate_perturbations(self.problem.system, self.source)
        evaluators = (self._make_evaluator(level, source) for source in sources)
        return np.sum([abs(item.evaluate_expression(expression, arguments) - values) for item in evaluators], axis=0)

    def _make_evaluator(self, level: int, source: FieldSource) -> FunctionalEvaluator:
        return FunctionalEvaluator(source, self.scope, self.problem.geometry, RESOLUTIONS[level])


def _needs_quadrature(expression: sympy.Expr) -> bool:
    return expression.has(IntervalIntegral, RegionIntegral, ReductionValue)
