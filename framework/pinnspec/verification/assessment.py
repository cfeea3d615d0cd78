"""The evidence on each task of a finished run: residuals at test points, and errors against the reference."""

import time
from dataclasses import dataclass

import numpy as np

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import ValidationSet, sample_validation_points
from pinnspec.estimation.error_estimate import ErrorEstimate
from pinnspec.geometry.parameter_transforms import get_test_values, map_from_unit, map_to_unit
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.training.adaptation import adapt_to_task
from pinnspec.training.config import SolverConfig
from pinnspec.training.events import TaskResult
from pinnspec.verification.reference_error import ErrorEvaluator, ErrorMetrics

_TOTAL_POINT_COUNT = 200_000
_POINT_COUNT_RANGE = (1000, 16_000)


@dataclass
class TaskEvidence:
    """What is known about one task.

    Attributes:
        unit_parameters: Shape (parameter_count,).
        parameters: The same in the user's units, by name.
        residual: The root of the loss at test points, from each term's mean magnitude in `residuals`.
        metrics: The errors against the reference, if it covers the task.
        estimate: The estimated error, once it has been computed.
    """

    unit_parameters: np.ndarray
    parameters: dict[str, float]
    is_training_task: bool
    task_network: TaskNetwork
    adaptation_seconds: float
    residual: float
    residuals: dict[str, float]
    metrics: ErrorMetrics | None
    estimate: ErrorEstimate | None = None

    def format_suffix(self) -> str:
        """Returns ` at nu = 0.01`, or nothing for a problem without parameters."""
        values = [f"{name} = {value:.4g}" for name, value in self.parameters.items()]
        return f" at {', '.join(values if len(values) <= 8 else [*values[:8], '...'])}" if values else ""

    def to_result(self) -> TaskResult:
        error = self.metrics.error if self.metrics else None
        estimated_error = self.estimate.error if self.estimate else None
        return TaskResult(
            self.parameters, self.is_training_task, self.residual, error, self.adaptation_seconds, estimated_error
        )


def get_test_parameters(problem: ScaledProblem) -> np.ndarray:
    """Returns the unit parameters that a run is judged on: those of a reference file, or else the test values."""
    system = problem.system
    reference = problem.unscaled.reference
    if not system.parameters:
        return np.zeros((1, 0))
    return map_to_unit(
        system, get_test_values(system) if reference is None or reference.tasks is None else reference.tasks
    )


class Assessment:
    """Evaluates a solution at its training and test tasks.

    Args:
        skip_adaptation: Whether to leave out the tasks that the model would first have to adapt to.

    Attributes:
        problem: The problem in which a negative argument of a root or a logarithm counts as zero.
    """

    def __init__(
        self,
        problem: ScaledProblem,
        config: SolverConfig,
        task_set: TaskSet,
        surrogate: Surrogate,
        skip_adaptation: bool,
    ) -> None:
        self.problem = problem.with_clamped_arguments()
        self.surrogate = surrogate
        self.config = config
        self._training_problem = problem
        training_tasks = task_set.get_evaluation_parameters()[: None if problem.system.parameters else 0]
        test_tasks = [
            row for row in get_test_parameters(problem) if not (len(training_tasks) and _is_trained(row, task_set))
        ]
        if skip_adaptation and surrogate.model.requires_adaptation:
            test_tasks = []
        self._point_count = int(
            np.clip(_TOTAL_POINT_COUNT // (len(training_tasks) + len(test_tasks)), *_POINT_COUNT_RANGE)
        )
        reference = problem.unscaled.reference
        self._evaluator = reference and ErrorEvaluator(problem, reference, self._point_count // 4)
        self.tasks = [self.assess_task(row, True) for row in training_tasks]
        self.tasks += [self.assess_task(row, False) for row in test_tasks]

    @property
    def has_complete_reference(self) -> bool:
        """Whether the reference has every field, at any point and for any task."""
        return bool(self._evaluator and self._evaluator.is_complete)

    @property
    def residual(self) -> float:
        return _compute_rms([task.residual for task in self.tasks])

    @property
    def residuals(self) -> dict[str, float]:
        return {name: _compute_rms([task.residuals[name] for task in self.tasks]) for name in self.problem.term_names}

    def get_reference_metrics(self) -> list[ErrorMetrics]:
        """Returns the errors at the test tasks, or at the training tasks if the reference covers no others."""
        metrics = [task.metrics for task in self.tasks if task.metrics and not task.is_training_task]
        return metrics or [task.metrics for task in self.tasks if task.metrics]

    def summarize_family(self) -> dict[str, float]:
        """Returns the mean, the worst and the disparity of the errors, over training and over test tasks."""
        summary: dict[str, float] = {}
        for prefix, is_training_task in (("train", True), ("test", False)):
            errors = [
                task.metrics.error for task in self.tasks if task.metrics and task.is_training_task == is_training_task
            ]
            if errors and self.problem.system.parameters:
                statistics = {"mean": float(np.mean(errors)), "worst": max(errors), "disparity": float(np.ptp(errors))}
                summary |= {f"{prefix}_{name}": value for name, value in statistics.items()}
        return summary

    def assess_task(self, parameters: np.ndarray, is_training_task: bool) -> TaskEvidence:
        problem = self.problem
        start_time = time.perf_counter()
        task_network = adapt_to_task(self._training_problem, self.config, self.surrogate, parameters)
        seconds = time.perf_counter() - start_time if task_network.residual is not None else 0.0

        task_set = TaskSet.from_values(parameters[None])
        domains = [
            BlockSamplingDomain(problem.transform, block, task_set, problem.scales.offsets) for block in problem.blocks
        ]
        rng = np.random.default_rng([self.config.seed, 2])
        samples = sample_validation_points(problem, domains, self._point_count // 2, self._point_count // 8, rng)
        builder = BatchBuilder(
            problem.transform, problem.scales, task_network.network, self.surrogate.model.tensor_options, False
        )
        test_set = ValidationSet(problem, builder, samples)
        values = test_set.evaluate_residuals(task_network.weights)
        means = np.concatenate([np.abs(block_values).mean(0) for block_values in values])

        names = [parameter.symbol.name for parameter in problem.system.parameters]
        return TaskEvidence(
            parameters,
            dict(zip(names, map_from_unit(problem.system, parameters).tolist(), strict=True)),
            is_training_task,
            task_network,
            seconds,
            test_set.combine_residuals(values),
            dict(zip(problem.term_names, means.tolist(), strict=True)),
            self._evaluator(task_network, parameters) if self._evaluator else None,
        )


def _is_trained(parameters: np.ndarray, task_set: TaskSet) -> bool:
    """Returns whether a task of a single value has these `parameters`."""
    return bool((np.abs(np.stack([task_set.low, task_set.high]) - parameters) < 1e-9).all((0, 2)).any())


def _compute_rms(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
