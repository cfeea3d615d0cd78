"""Fits a family's parameters to measurements of its fields or outputs, by least squares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from scipy.optimize import OptimizeResult, least_squares

from pinnspec.errors import InputError
from pinnspec.io.readers import read_table
from pinnspec.io.table import raise_row_errors
from pinnspec.measurements import BOUNDARY_TOLERANCE
from pinnspec.solution.functionals import Arguments
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.spec.message_formatting import format_list
from pinnspec.studies.design_space import (
    DesignSpace,
    parse_fixed_inputs,
    require_inputs,
    select_distant_starts,
    validate_names,
)
from pinnspec.studies.results import Calibration
from pinnspec.symbolic.syntax import normalize_name

CANDIDATES_PER_PARAMETER = 32
MAX_CANDIDATE_ROW_COUNT = 200_000
"""Limits the number of candidates times the number of measurements."""
START_COUNT = 3
ADAPTED_CANDIDATE_COUNT = 4
ADAPTED_EVALUATION_COUNT = 12
"""A model that is fine-tuned to each task takes seconds for each point, so its search is short."""
REWEIGHTING_COUNT = 2
MIN_NOISE_FRACTION = 1e-4
"""A column's noise is at least this fraction of its spread, so an exactly fitted one cannot take all the weight."""
MAX_UNIT_ERROR = 0.25
"""A parameter whose error can exceed this fraction of its range is undetermined."""
EQUAL_FIT_THRESHOLD = 4.0
"""Two minima whose chi-squares differ by less than this fit equally well."""


@dataclass(frozen=True)
class _Series:
    """The measurements in one column."""

    name: str
    expression: sympy.Expr
    inputs: dict[str, np.ndarray]
    values: np.ndarray
    lines: np.ndarray


def calibrate_parameters(
    evaluator: OutputEvaluator, content: bytes, file: str, find: Sequence[str], at: Mapping[str, Any]
) -> Calibration:
    """Fits the parameters `find` to the table `content`. Other inputs come from `at`, or else from its columns."""
    names = list(dict.fromkeys(map(normalize_name, find)))
    if not names:
        raise InputError("Name the parameters to fit, as in --find h.")
    validate_names(names, evaluator.scalar_parameter_names)
    coordinates = [axis.symbol.name for axis in evaluator.problem.system.coordinates if axis.normal is not None]
    fixed = parse_fixed_inputs(evaluator, {name: at[name] for name in at if name not in coordinates}, names)
    try:
        fixed |= {name: np.asarray(float(at[name])) for name in at if name in coordinates}
    except (TypeError, ValueError):
        raise InputError("A fixed coordinate needs a single number.") from None
    require_inputs(evaluator, [name for name in evaluator.coefficient_names if name not in fixed])
    space = DesignSpace(evaluator, names, fixed)
    series = _read_series(evaluator, content, file, space)
    if (count := sum(len(item.values) for item in series)) < len(names):
        raise InputError(f"{file} has {count} measurements, which cannot determine {len(names)} parameters.")
    fit = _LeastSquaresFit(evaluator, space, series)
    fit.validate_points(file, fit.space.sample_candidates(CANDIDATES_PER_PARAMETER))
    return fit.summarize_minima(fit.find_minima(), file)


def _read_series(evaluator: OutputEvaluator, content: bytes, file: str, space: DesignSpace) -> list[_Series]:
    system = evaluator.problem.system
    measurable = {field.symbol.name: field.symbol for field in system.fields} | evaluator.scope.outputs
    coordinates = [axis.symbol.name for axis in system.coordinates]
    table = read_table(content, file, [], [*coordinates, *evaluator.parameter_names, *measurable])
    for name in table.columns.keys() & {*space.names, *space.fixed}:
        raise InputError(f"{file} has a column {name}, so {name} cannot also be fitted or fixed.")
    series = []
    for name in (name for name in measurable if name in table.columns):
        is_measured = ~np.isnan(table.columns[name])
        lines = table.lines[is_measured]
        axes = sorted(evaluator.scope.differentiator.substitution.get_free_axes(measurable[name]))
        inputs = {}
        for input_name in (*(coordinates[axis] for axis in axes), *evaluator.parameter_names):
            if input_name in (*space.names, *space.fixed):
                continue
            if input_name not in table.columns:
                raise InputError(f"{file} has no column {input_name}. Add one, or fix it with --at {input_name}=VALUE.")
            column = inputs[input_name] = table.columns[input_name][is_measured]
            raise_row_errors(file, lines[np.isnan(column)], (f"the value of {input_name} is missing" for _ in lines))
            if input_name not in coordinates:
                evaluator.validate_inputs({input_name: column})
        if is_measured.any():
            series.append(_Series(name, measurable[name], inputs, table.columns[name][is_measured], lines))
    if not series:
        raise table.header.make_missing_column_error(file, " or ".join(measurable))
    return series


class _LeastSquaresFit:
    """Each column is weighted by its noise, which is estimated from its residuals."""

    def __init__(self, evaluator: OutputEvaluator, space: DesignSpace, series: list[_Series]) -> None:
        self._evaluator = evaluator
        self.space = space
        self._series = series
        self._is_adapted = evaluator.source.requires_adaptation
        center = np.full((1, len(space.names)), 0.5)
        self._levels = [evaluator.select_level(item.expression, self._make_arguments(item, center)) for item in series]
        self._counts = [len(item.values) for item in series]
        self._measured = np.concatenate([item.values for item in series])
        self._spreads = np.array([item.values.std() or abs(item.values).max() or 1.0 for item in series])
        self._noise = self._spreads.repeat(self._counts)

    def validate_points(self, file: str, candidates: np.ndarray) -> None:
        """Raises `InputError` for the measurements that are outside the domain at all `candidates`."""
        lines = self._find_outside_lines(candidates)
        raise_row_errors(file, lines, ("the point is outside the domain" for _ in lines))

    def find_minima(self) -> list[OptimizeResult]:
        """Returns local minima, best first."""
        count = min(CANDIDATES_PER_PARAMETER * len(self.space.names), MAX_CANDIDATE_ROW_COUNT // len(self._measured))
        candidates = self.space.sample_candidates(ADAPTED_CANDIDATE_COUNT if self._is_adapted else max(count, 2))
        costs = (self._compute_residuals(candidates) ** 2).sum(axis=1)
        if not np.isfinite(costs).any():
            raise InputError("The solution is not defined at some of the measured points.")
        order = np.argsort(costs)[: np.isfinite(costs).sum()]
        starts = select_distant_starts(candidates[order], 1 if self._is_adapted else START_COUNT)
        for _ in range(1 + REWEIGHTING_COUNT * (len(self._series) > 1)):
            minima = sorted(map(self._minimize_from, starts), key=lambda result: result.cost)
            starts = [result.x for result in minima]
            noise = np.maximum(self._compute_rms_residuals(starts[0]), MIN_NOISE_FRACTION * self._spreads)
            self._noise = noise.repeat(self._counts)
        return minima

    def summarize_minima(self, minima: list[OptimizeResult], file: str) -> Calibration:
        space = self.space
        unit = minima[0].x
        [residuals] = self._compute_residuals(unit[None])
        left, singular_values, right = np.linalg.svd(space.compute_jacobian(self._compute_residuals, unit), False)
        inverse = right.T / np.maximum(singular_values, 1e-14 * singular_values[0] + 1e-100) @ left.T
        sensitivities = np.linalg.norm(inverse, axis=1)
        degrees_of_freedom = len(residuals) - len(unit)
        variance = residuals @ residuals / degrees_of_freedom if degrees_of_freedom else 0.0
        solution_errors = self._compute_solution_errors(unit) / self._noise
        biases = abs(inverse @ solution_errors)
        unit_errors = np.hypot(np.sqrt(variance) * sensitivities, np.nan_to_num(biases))
        # The error field is itself an estimate, so this test takes its size, in the least favorable direction.
        is_undetermined = np.fmax(unit_errors, sensitivities * np.linalg.norm(solution_errors)) > MAX_UNIT_ERROR
        is_undetermined |= sensitivities * singular_values[0] > 1e6

        warnings = [f"{edge}, so the best fit may lie beyond it." for edge in space.describe_edges(unit)]
        if is_undetermined.any():
            warnings.append(
                f"The data do not determine {format_list(np.array(space.names)[is_undetermined].tolist())}. "
                "Fit fewer parameters, or add measurements that depend on them differently."
            )
        elif alternative := self._describe_alternative(minima, variance, unit_errors):
            warnings.append(f"The data do not determine the fit: {alternative} fits as well.")
        if not degrees_of_freedom:
            warnings.append("There are as many measurements as parameters, so the errors leave out the noise.")
        if np.isnan(biases).any():
            warnings.append("The run has no error estimate, so the standard errors leave out the solution's error.")
        if len(lines := self._find_outside_lines(unit[None])):
            warnings.append(f"At the fitted values, the point on line {lines[0]} is outside the domain.")
        scale_factors = space.compute_scale_factors(unit)
        return Calibration(
            file=file,
            at=space.fixed_values,
            unknowns=space.label_values(space.map_to_values(unit)),
            standard_errors=space.label_values(np.where(is_undetermined, np.inf, unit_errors * scale_factors)),
            surrogate_errors=space.label_values(biases * scale_factors),
            rms_residuals={
                item.name: float(rms) for item, rms in zip(self._series, self._compute_rms_residuals(unit), strict=True)
            },
            measurement_count=len(residuals),
            warnings=warnings,
        )

    def _describe_alternative(self, minima: list[OptimizeResult], variance: float, unit_errors: np.ndarray) -> str:
        """Returns the parameters of a distinct minimum that fits as well as the best, or an empty string."""
        costs = (self._compute_residuals(np.array([result.x for result in minima])) ** 2).sum(axis=1)
        for result, cost in zip(minima[1:], costs[1:], strict=True):
            is_distinct = (abs(result.x - minima[0].x) > np.maximum(5 * unit_errors, 1e-3)).any()
            if is_distinct and cost - costs[0] < EQUAL_FIT_THRESHOLD * max(variance, 1e-2):
                values = self.space.label_values(self.space.map_to_values(result.x))
                return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
        return ""

    def _minimize_from(self, start: np.ndarray) -> OptimizeResult:
        tolerance = 1e-4 if self._is_adapted else 1e-11
        return least_squares(
            lambda unit: self._compute_residuals(unit[None])[0],
            start,
            jac=lambda unit: np.nan_to_num(self.space.compute_jacobian(self._compute_residuals, unit)),
            bounds=(0, 1),
            method="dogbox",
            xtol=tolerance,
            ftol=tolerance,
            gtol=tolerance,
            max_nfev=ADAPTED_EVALUATION_COUNT if self._is_adapted else 60,
        )

    def _make_arguments(self, series: _Series, unit: np.ndarray) -> Arguments:
        """Returns a row for each row of `unit` and each measurement."""
        repeated = np.broadcast_to(unit[:, None], (len(unit), len(series.values), unit.shape[1]))
        return self._evaluator.make_arguments(self.space.make_columns(repeated) | series.inputs)

    def _predict_values(self, unit: np.ndarray) -> list[np.ndarray]:
        return [
            self._evaluator.evaluate_at_level(item.expression, self._make_arguments(item, unit), level)
            for item, level in zip(self._series, self._levels, strict=True)
        ]

    def _compute_residuals(self, unit: np.ndarray) -> np.ndarray:
        """Returns the weighted residuals, shape (row_count, measurement_count)."""
        predicted = np.hstack([values.reshape(len(unit), -1) for values in self._predict_values(unit)])
        return (predicted - self._measured) / self._noise

    def _compute_rms_residuals(self, unit: np.ndarray) -> np.ndarray:
        pairs = zip(self._series, self._predict_values(unit[None]), strict=True)
        return np.array([np.sqrt(np.mean((values - item.values) ** 2)) for item, values in pairs])

    def _compute_solution_errors(self, unit: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [
                self._evaluator.compute_solution_errors(
                    item.expression, self._make_arguments(item, unit[None]), level, values
                )
                for item, level, values in zip(
                    self._series, self._levels, self._predict_values(unit[None]), strict=True
                )
            ]
        )

    def _find_outside_lines(self, unit: np.ndarray) -> np.ndarray:
        """Returns the lines of the measurements that are outside the domain at every row of `unit`."""
        lines = []
        for item in self._series:
            arguments = self._make_arguments(item, unit)
            axes = self._evaluator.scope.differentiator.substitution.get_free_axes(item.expression)
            geometry = self._evaluator.problem.geometry
            is_inside = geometry.contains_coordinates(arguments.x, arguments.parameters, axes, BOUNDARY_TOLERANCE)
            lines.append(item.lines[~is_inside.reshape(len(unit), -1).any(axis=0)])
        return np.unique(np.concatenate(lines))
