"""Errors against the reference. Nothing in training reads them."""

from dataclasses import dataclass

import numpy as np

from pinnspec.analysis.field_structure import find_gauge_fields
from pinnspec.analysis.probe import ProblemProbe
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.models.surrogate import TaskNetwork
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.references import Reference
from pinnspec.symbolic.system import INTERIOR


@dataclass(frozen=True)
class ErrorMetrics:
    errors: dict[str, float]
    """The relative L2 error of each field that the reference has."""
    mse: float
    range_relative_error: float
    """The worst error relative to a field's range, so that a large offset cannot hide it."""

    @property
    def error(self) -> float:
        return max(self.errors.values())


class ErrorEvaluator:
    def __init__(self, problem: ScaledProblem, reference: Reference, point_count: int) -> None:
        self._problem = problem
        self._reference = reference
        self._point_count = point_count
        system = problem.system
        self._fields = CompiledExpressions(system, [field.symbol for field in system.fields], system.derivatives)
        self._samples: dict[bytes, tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]] = {}
        self._gauge_fields = find_gauge_fields(ProblemProbe(problem.unscaled))

    @property
    def is_complete(self) -> bool:
        """Whether the reference has every field, at any point and for any task."""
        transform, rng = self._problem.transform, np.random.default_rng(0)
        points = transform.sample_points(
            INTERIOR, np.zeros((1, len(transform.system.parameters))), np.zeros(1, dtype=int), rng
        )
        return len(self._reference.evaluate_at(*transform.to_physical(points)[:2]) or ()) == len(
            transform.system.fields
        )

    def __call__(self, task_network: TaskNetwork, parameters: np.ndarray) -> ErrorMetrics | None:
        """Returns None where the reference does not cover these unit `parameters`."""
        problem = self._problem
        x, values, truth = self._get_reference_sample(parameters)
        if not len(x):
            return None
        points = problem.transform.to_point_set(x, np.tile(values, (len(x), 1)))
        builder = BatchBuilder(
            problem.transform,
            problem.scales,
            task_network.network,
            TensorOptions.from_tensor(task_network.weights),
            by_task=False,
        )
        shape = (len(x), len(self._fields))
        predicted = evaluate_batches(
            builder.build_batches(self._fields, points, np.ones(shape)), task_network.weights, shape
        )
        amplitudes = problem.scales.evaluate_at(parameters[None])[1][0]
        errors = {}
        mean_squares = []
        range_errors = []
        for field, expected in truth.items():
            known = np.isfinite(expected)
            difference, expected = predicted[known, field] - expected[known], expected[known]
            mean_squares.append(float(np.var(difference) if field in self._gauge_fields else np.mean(difference**2)))
            magnitude = np.sqrt(np.mean(expected**2)) or amplitudes[field]
            errors[problem.system.fields[field].symbol.name] = float(np.sqrt(mean_squares[-1]) / magnitude)
            range_errors.append(
                float(np.sqrt(mean_squares[-1]) / min(magnitude, max(np.ptp(expected), 0.1 * amplitudes[field])))
            )
        return ErrorMetrics(errors, max(mean_squares), max(range_errors))

    def _get_reference_sample(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
        problem, key = self._problem, parameters.tobytes()
        if key not in self._samples:
            values = map_from_unit(problem.system, parameters[None])[0]
            # Uniform points alone would miss a narrow peak in many dimensions.
            extra = problem.transform.to_physical(problem.source_peak_points[: self._point_count // 4])[0]
            extra = extra[problem.transform.geometry.contains_points(extra, np.tile(values, (len(extra), 1)))]
            x, truth = self._reference.sample_values(
                values, self._point_count, np.random.default_rng(0), extra if len(extra) else None
            )
            is_defined = problem.transform.find_defined_fields(x, np.tile(values, (len(x), 1)))
            truth = {field: np.where(is_defined[:, field], column, np.nan) for field, column in truth.items()}
            self._samples[key] = (x, values, truth)
        return self._samples[key]
