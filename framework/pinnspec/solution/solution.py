"""A trained solution, called with arrays by name."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
import torch
from numpy.typing import ArrayLike

from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.backend.threads import limit_to_one_thread
from pinnspec.errors import InputError
from pinnspec.estimation.config import EstimateConfig
from pinnspec.estimation.error_estimate import ErrorEstimator
from pinnspec.geometry.parameter_transforms import map_to_unit
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.networks.mlp import MLP
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.problem import SpecProblem
from pinnspec.problem.unknowns import Unknowns
from pinnspec.solution.function_inputs import FunctionSource, project_functions
from pinnspec.solution.modes import get_eigenvalues, validate_mode_numbers
from pinnspec.solution.module import SolutionModule
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.solution.stored_errors import StoredErrors
from pinnspec.symbolic.outputs import is_pointwise
from pinnspec.symbolic.system import Derivative
from pinnspec.training.adaptation import adapt_to_task
from pinnspec.training.config import SolverConfig
from pinnspec.training.serialization import deserialize_state

if TYPE_CHECKING:
    import altair

MAX_ADAPTATIONS = 200
"""Distinct parameter values in one call, for a model that takes seconds to adapt to each."""

_MAX_PARTITION_ROWS = 16_384
_BOUNDARY_TOLERANCE = 1e-4

Columns = Mapping[str, ArrayLike]


class Solution:
    """A run's solution. `solution(x=x, t=0.5)` returns an array for a single field, and otherwise a dict of arrays.

    Args:
        problem: The problem, from the run's resolved spec.
        weights: The run's stored weights.
        device: Where to evaluate.
        stored_errors: The run's estimated errors, which outputs use if there is no error field.

    Attributes:
        inputs: The names of the coordinates and then the parameters.
        fields: The names of the fields.
        functions: The names of the function-valued parameters. Their coefficients are among `inputs`.
        unknowns: The values of the unknown constants.
        eigenvalues: In an eigenvalue problem, its name with the value of each mode.
    """

    def __init__(
        self, problem: SpecProblem, weights: bytes, device: str = "cpu", stored_errors: StoredErrors | None = None
    ) -> None:
        self._tensor_options = TensorOptions(torch.device(device), torch.float64)
        record = deserialize_state(weights, self._tensor_options.device)
        self._surrogate = Surrogate.from_record(record, self._tensor_options)
        self._problem = problem = problem.with_initial_values(self._surrogate.scales.initial_values)
        self._transform = CoordinateTransform(problem)
        self.stored_errors = stored_errors
        system = problem.system
        self._task_networks: dict[bytes, TaskNetwork] = {}
        self._estimator: ErrorEstimator | None = None
        """If set, each task's estimated error is added to its solution."""
        self._compiled_derivatives: dict[tuple[Any, ...], CompiledExpressions] = {}
        self.inputs = [axis.symbol.name for axis in system.coordinates]
        self.inputs += [parameter.symbol.name for parameter in system.parameters]
        self.fields = [field.symbol.name for field in system.fields]
        self.functions = [function.name for function in system.functions]
        self.unknowns = Unknowns(system).get_values(self._surrogate.unconstrained_unknowns)
        self.eigenvalues: dict[str, list[float]] = {}
        if system.eigenvalue is not None:
            self.unknowns = {}
            self.eigenvalues = get_eigenvalues(system, self._surrogate)

    def __call__(self, /, **inputs: ArrayLike | FunctionSource) -> np.ndarray | dict[str, np.ndarray]:
        columns = self._replace_functions(inputs)
        if unknown_names := sorted(columns.keys() - set(self.inputs)):
            raise InputError(
                f"the solution has no input {unknown_names[0]}; it takes {self._format_names(self.inputs)}"
            )
        descriptions = ("region", "trained range of the parameters")
        for mask, description in zip(self.find_out_of_range(columns), descriptions, strict=True):
            if mask.any():
                warnings.warn(f"{mask.sum()} of {mask.size} points lie outside the {description}", stacklevel=2)
        values = self.evaluate(columns)
        return values[self.fields[0]] if len(values) == 1 else values

    def evaluate(self, columns: Columns, expressions: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Returns each field and then each of `expressions`, with the broadcast shape of `columns`."""
        columns = self._replace_functions(columns)
        system = self._problem.system
        requested = {field.symbol.name: field.symbol for field in system.fields}
        requested |= {text: self.output_evaluator.scope.parse_field_expression(text) for text in expressions}
        derivatives = self.output_evaluator.scope.differentiator.derivatives if expressions else system.derivatives
        pointwise = {name: expression for name, expression in requested.items() if is_pointwise(expression)}
        compiled = CompiledExpressions(system, list(pointwise.values()), dict(derivatives), "none")
        values = self._evaluate(pointwise, compiled, columns)
        for name in requested.keys() - pointwise.keys():
            x, parameters, shape = self._parse_inputs(columns)
            values[name] = self.output_evaluator.evaluate_on_points(requested[name], x, parameters).reshape(shape)
        return {name: values[name] for name in requested}

    def evaluate_derivatives(
        self, derivatives: Mapping[sympy.Symbol, Derivative], x: np.ndarray, parameters: np.ndarray
    ) -> np.ndarray:
        """Returns the given derivatives of the fields, shape (derivative_count, point_count)."""
        key = tuple(derivatives.items())
        if key not in self._compiled_derivatives:
            system = self._problem.system
            self._compiled_derivatives[key] = CompiledExpressions(
                system, list(derivatives), {**system.derivatives, **derivatives}, "none"
            )
        columns = dict(zip(self.inputs, [*x.T, *parameters.T], strict=True))
        return np.array(list(self._evaluate(map(str, derivatives), self._compiled_derivatives[key], columns).values()))

    @cached_property
    def output_evaluator(self) -> OutputEvaluator:
        return OutputEvaluator(self._problem, self)

    @property
    def requires_adaptation(self) -> bool:
        """Whether the model is fine-tuned to each new task, which takes seconds."""
        return self._surrogate.model.requires_adaptation or self._estimator is not None

    def get_error_solution(self) -> "Solution | None":
        """Returns the solution plus its estimated error field, or None if the run has no estimate.

        The error is estimated on first use at each parameter value, which takes a fraction of a second.
        """
        return self._error_solution

    def residuals(self, columns: Columns) -> dict[str, np.ndarray]:
        """Returns the scaled residual of each equation, with the broadcast shape of `columns`."""
        columns = self._replace_functions(columns)
        x, parameters, shape = self._parse_inputs(columns)
        points = self._transform.to_point_set(x, parameters)
        subdomains = self._transform.find_subdomains(points)[:, 0]
        residuals = {term.name: np.full(len(x), np.nan) for term in self._problem.system.equations}
        for index, block in enumerate(self._scaled_problem.blocks):
            rows = np.flatnonzero(subdomains == (block.subdomains or (0,))[0])
            if block.kind == "equations" and len(rows):
                block_columns = dict(zip(self.inputs, np.hstack([x, parameters])[rows].T, strict=True))
                values = self._evaluate([term.name for term in block.terms], block.expressions, block_columns)
                scales = self._scaled_problem.compute_residual_scales(index, points[rows])
                for (name, column), scale in zip(values.items(), scales.T, strict=True):
                    residuals[name][rows] = column / scale
        return {name: values.reshape(shape) for name, values in residuals.items()}

    def plot(
        self,
        field: str | None = None,
        /,
        axes: str | Sequence[str] | None = None,
        panels: str | Sequence[str] | None = None,
        **values: float,
    ) -> "altair.ConcatChart":
        """Returns an Altair chart of a field on a line or a plane, beside its reference, its error and a residual.

        Args:
            field: A field, by default the first; or a vector such as `(u, v)` or `grad(T)`, which is drawn as arrows.
            axes: One or two coordinates. By default, the first two that `values` does not fix, with time last.
            panels: A subset of `solution`, `reference`, `error`, `estimated-error` and `residual`.
            values: Parameters and other coordinates. Each defaults to the middle of its range, and time to its end.
        """
        from pinnspec.plotting.solution_plot import plot_solution

        return plot_solution(self._problem, self, field, axes, panels, self._replace_functions(values))

    def project_functions(self, sources: Mapping[str, FunctionSource], warn: Callable[[str], None]) -> dict[str, float]:
        """Returns the coefficients of the given functions, and calls `warn` for each that is represented poorly."""
        affine_parameters = self._surrogate.model.network.affine_parameters
        coefficients: dict[str, float] = {}
        for projection in project_functions(self._problem.system, sources, affine_parameters):
            coefficients |= projection.coefficients
            if projection.warning:
                warn(projection.warning)
        return coefficients

    def find_out_of_range(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """Returns masks of the points outside the region, and of those outside the parameters' trained range."""
        x, parameters, shape = self._parse_inputs(columns)
        ranges = [
            (min(parameter.train), max(parameter.train)) if parameter.train else (parameter.low, parameter.high)
            for parameter in self._problem.system.parameters
        ]
        low, high = np.reshape(ranges, (-1, 2)).T
        tolerance = _BOUNDARY_TOLERANCE * np.minimum(np.abs([low, high]), high - low)
        is_untrained = ((parameters < low - tolerance[0]) | (parameters > high + tolerance[1])).any(1)
        is_inside = self._transform.geometry.contains_points(x, parameters, _BOUNDARY_TOLERANCE)
        return ~is_inside.reshape(shape), is_untrained.reshape(shape)

    def module(self, /, **parameters: float) -> torch.nn.Module:
        """Returns plain torch operations from rows of `inputs`, less these `parameters`, to rows of the fields."""
        parameters = self._replace_functions(parameters)
        system = self._problem.system
        model = self._surrogate.model
        names = self.inputs[len(system.coordinates) :]
        if unknown_names := sorted(parameters.keys() - set(names)):
            raise InputError(f"the problem has no parameter {unknown_names[0]}")
        validate_mode_numbers(system, np.array(list(parameters.values())))
        task_network = None
        if model.requires_adaptation:
            if missing := [name for name in names if name not in parameters]:
                raise InputError(f"a `{model.options.kind}` model adapts to each task, so give a value of {missing[0]}")
            task_network = self._get_task_network(map_to_unit(system, np.array([parameters[name] for name in names])))
        fixed_parameters = {sympy.Symbol(name, real=True): value for name, value in parameters.items()}
        return SolutionModule(system, self._transform.partition, self._surrogate, task_network, fixed_parameters)

    @cached_property
    def _scaled_problem(self) -> ScaledProblem:
        return ScaledProblem(self._problem, self._surrogate.scales)

    @cached_property
    def _error_solution(self) -> "Solution | None":
        problem = self._problem
        if problem.data or problem.system.eigenvalue is not None or not isinstance(self._surrogate.model.network, MLP):
            return None
        solution = copy(self)
        solution.__dict__.pop("output_evaluator", None)
        solution._estimator = ErrorEstimator(self._scaled_problem, EstimateConfig())
        solution._task_networks = {}
        return solution

    def _replace_functions(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `inputs` with each function replaced by its coefficients."""
        sources = {name: source for name, source in inputs.items() if name in self.functions}
        coefficients = self.project_functions(sources, lambda message: warnings.warn(message, stacklevel=5))
        return {name: value for name, value in inputs.items() if name not in sources} | coefficients

    def _format_names(self, names: Iterable[str]) -> str:
        """Lists input names, with a function's name in place of its coefficients."""
        functions = {parameter.symbol.name: parameter.function for parameter in self._problem.system.parameters}
        return ", ".join(dict.fromkeys(functions.get(name) or name for name in names))

    def _parse_inputs(self, columns: Columns) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
        """Returns the coordinates and the parameters, with one row for each point, and the broadcast shape."""
        if missing := [name for name in self.inputs if name not in columns]:
            raise InputError(
                f"no values of {self._format_names(missing)}; the solution takes {self._format_names(self.inputs)}"
            )
        try:
            arrays = np.broadcast_arrays(*(np.asarray(columns[name], dtype=float) for name in self.inputs))
        except (TypeError, ValueError) as error:
            raise InputError(f"the inputs must be numbers, in arrays whose shapes fit together: {error}") from error
        system = self._problem.system
        rows = np.column_stack([array.ravel() for array in arrays])
        x, parameters = np.split(rows, [len(system.coordinates)], axis=1)
        for parameter, values in zip(system.parameters, parameters.T, strict=True):
            if not (np.isfinite(values) & (values > (0 if parameter.log else -np.inf))).all():
                requirement = "finite and positive, as its scale is log" if parameter.log else "finite"
                raise InputError(f"{parameter.symbol} must be {requirement}")
        validate_mode_numbers(system, parameters)
        return x, parameters, arrays[0].shape

    def _evaluate(
        self, names: Iterable[str], expressions: CompiledExpressions, columns: Columns
    ) -> dict[str, np.ndarray]:
        x, parameters, shape = self._parse_inputs(columns)
        result = np.empty((len(expressions), len(x)))
        with torch.no_grad(), limit_to_one_thread():
            for rows, task_index, task_network in self._iterate_partitions(parameters):
                by_task = len(task_network.weights) > 1
                builder = BatchBuilder(
                    self._transform, self._surrogate.scales, task_network.network, self._tensor_options, by_task
                )
                points = self._transform.to_point_set(x[rows], parameters[rows], task_index)
                partition_shape = (len(rows), len(expressions))
                batches = builder.build_batches(expressions, points, np.ones(partition_shape))
                result[:, rows] = evaluate_batches(batches, task_network.weights, partition_shape).T
        if self._problem.system.has_field_regions:
            is_defined = self._transform.find_defined_fields(x, parameters)
            for values, derivatives in zip(result, expressions.derivatives, strict=True):
                values[~is_defined[:, [derivative.field for derivative in derivatives]].all(1)] = np.nan
        return {name: values.reshape(shape) for name, values in zip(names, result, strict=True)}

    def _iterate_partitions(self, parameters: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, TaskNetwork]]:
        """Yields some row indices at a time, each row's task index, and the network of those tasks."""
        model = self._surrogate.model
        unit_parameters = map_to_unit(self._problem.system, parameters)
        if model.shares_weights and not (self._estimator and unit_parameters.size):
            tasks = unit_parameters[:1]
            task_index = np.zeros(len(unit_parameters), dtype=int)
        else:
            tasks, task_index = np.unique(unit_parameters, axis=0, return_inverse=True)
        if self.requires_adaptation and len(tasks) > MAX_ADAPTATIONS:
            raise InputError(
                f"`{model.options.kind}` adapts to each parameter value, and these points have {len(tasks):,}; "
                f"the limit is {MAX_ADAPTATIONS}. The `pinn` and `hyper` models have none"
            )
        order = np.argsort(task_index, kind="stable")
        split_indices = set(range(_MAX_PARTITION_ROWS, len(order), _MAX_PARTITION_ROWS))
        if self.requires_adaptation:
            split_indices.update(np.cumsum(np.bincount(task_index))[:-1])
        for rows in np.split(order, sorted(split_indices)) if len(order) else ():
            first = task_index[rows[0]]
            last = task_index[rows[-1]]
            if self.requires_adaptation:
                task_network = self._get_task_network(tasks[first])
            else:
                task_network = self._surrogate.get_task_network(
                    self._tensor_options.make_tensor(tasks[first : last + 1])
                )
            yield rows, task_index[rows] - first, task_network

    def _get_task_network(self, unit_parameters: np.ndarray) -> TaskNetwork:
        key = unit_parameters.tobytes()
        if key not in self._task_networks:
            config = SolverConfig.from_spec(self._problem.document.spec)
            with torch.no_grad(), limit_to_one_thread():
                task_network = adapt_to_task(self._scaled_problem, config, self._surrogate, unit_parameters)
                if self._estimator:
                    is_quick = len(unit_parameters) > 0
                    task_network = self._estimator.estimate_error(
                        self._surrogate, task_network, unit_parameters, is_quick
                    ).improved
            self._task_networks[key] = task_network
        return self._task_networks[key]
