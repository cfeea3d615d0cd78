"""Hands over from the optimizer to the linear correction, and stops training by the estimated error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.estimation.correction import CorrectedSolution, LinearizedModel
from pinnspec.estimation.diagnosis import diagnose_estimate
from pinnspec.estimation.error_estimate import ErrorEstimate, ErrorEstimator
from pinnspec.estimation.sampler import LinearizationSampler
from pinnspec.estimation.worst_tasks import find_worst_parameters, measure_task_residuals, sample_trained_parameters
from pinnspec.models.surrogate import Surrogate
from pinnspec.training.check_schedule import CheckSchedule
from pinnspec.training.events import Reason
from pinnspec.training.trainer import Trainer

_CHECKED_TASK_COUNT = 3


def correct_solution(trainer: Trainer, seed: Sequence[int], width: int | None = None) -> Surrogate:
    """Returns the trainer's best solution with its correction, or without if that does not reduce the residual.

    Args:
        trainer: It is left unchanged.
        seed: The entropy of the new units and points.
        width: Of the correction's network. See `CorrectionSize` for the default, the limit and the cost.
    """
    return _run_correction(trainer, seed, width, lambda: False).surrogate


def _run_correction(
    trainer: Trainer, seed: Sequence[int], width: int | None, is_expired: Callable[[], bool]
) -> CorrectedSolution:
    surrogate = trainer.get_surrogate()
    rng = np.random.default_rng(seed)
    device = surrogate.weights.device
    sampler = LinearizationSampler(trainer.problem, trainer.config.points, trainer.task_set, rng, device)
    sampler.collocation.load_record(trainer.collocation.to_record())
    task_shares = trainer.point_counts / trainer.point_counts.sum()
    model = LinearizedModel(surrogate, trainer.config.correction, rng, width)
    corrected = model.correct_solution(
        sampler, task_shares, trainer.task_sampler.get_loss_weights(), trainer.validation.samples, is_expired
    )
    task_set = trainer.task_set
    if len(task_set) == 1 or (task_set.low < task_set.high).all():
        return corrected
    # With few training tasks, a correction that is exact at each of them may oscillate between them.
    parameters = sample_trained_parameters(trainer.task_set, rng)
    before, after = (
        measure_task_residuals(trainer.problem, item, parameters).mean() for item in (surrogate, corrected.surrogate)
    )
    return (
        corrected._replace(gain=min(corrected.gain, float(before / after)))
        if after < before
        else CorrectedSolution(surrogate, 1.0)
    )


@dataclass(frozen=True)
class Check:
    """A solution with its estimated error.

    Attributes:
        error: Relative to the range of the worst field, at the worst of a few tasks. It is infinite if it was not
            estimated, and at least 1 if it is unreliable.
        residual: The validation residual of the weights before their correction.
        estimate: For a problem without parameters, the whole estimate. It is not stored.
    """

    surrogate: Surrogate
    error: float
    residual: float
    estimate: ErrorEstimate | None = None


class ErrorControl:
    """Corrects the trainer's solution and estimates its error, as its `schedule` plans. The trainer is left unchanged.

    Args:
        trainer: Its best weights are checked.
        get_elapsed_seconds: Reads the clock that `training.max_seconds` limits.
    """

    def __init__(self, trainer: Trainer, get_elapsed_seconds: Callable[[], float]) -> None:
        self._trainer = trainer
        self._config = trainer.config.error_control
        self._get_elapsed_seconds = get_elapsed_seconds
        is_estimable = not (trainer.problem.unscaled.data or trainer.get_surrogate().model.requires_adaptation)
        self._target_error = trainer.config.training.target_error if is_estimable else None
        self.schedule = CheckSchedule(trainer, self._target_error, get_elapsed_seconds)
        self.best: Check | None = None
        """The latest check, unless an earlier one was clearly better."""
        self._min_error = math.inf
        self._futile_count = 0
        """The number of checks since the estimated error last fell."""
        self._estimator: tuple[ScaledProblem, ErrorEstimator] | None = None
        """The estimator, with the trainer's problem at the time, which a rescaling replaces."""

    def plan_check(self) -> int | None:
        """Returns the argument of `run_check`, if one is due."""
        return self.schedule.plan_check() if self._has_solution else None

    def run_check(self, width: int) -> Reason | None:
        """Corrects the solution at this `width` and estimates its error. Returns a reason if training should stop."""
        start_seconds = self._get_elapsed_seconds()
        corrected = self._correct_solution(width)
        self.schedule.record_correction_time(width, self._get_elapsed_seconds() - start_seconds)
        check = self._make_check(corrected.surrogate)
        has_improved = check.error * self._config.progress_factor < self._min_error
        self._min_error = min(self._min_error, check.error)
        self._futile_count = 0 if has_improved else self._futile_count + 1
        self.best = self._choose_better(check)
        self.schedule.record_check(width, check.error, corrected.gain)
        if check.error <= (self._target_error or 0):
            return "converged"
        is_futile = (
            self._futile_count >= self._config.max_futile_checks and check.residual < self._config.max_futile_residual
        )
        return "stalled" if is_futile else None

    def run_final_check(self, is_out_of_time: bool) -> Check | None:
        """Returns the best solution after a last correction. The state is unchanged, so the run can be extended."""
        trainer = self._trainer
        if not (self._has_solution and trainer.config.training.correct):
            return None
        state = self.schedule.state
        if self.best and state.last_round == state.round_count:
            return self.best
        width = self.schedule.plan_final_correction(is_out_of_time)
        corrected = self._correct_solution(width) if width else CorrectedSolution(trainer.get_surrogate(), 1.0)
        residual = trainer.state.best_residual
        if self.best is None or residual / corrected.gain < state.residual / state.gain:
            return Check(corrected.surrogate, math.inf, residual)
        return self._choose_better(self._make_check(corrected.surrogate))

    def predict_final_seconds(self) -> float:
        """Returns the time to reserve for `run_final_check`."""
        return self.schedule.predict_final_seconds() if self._has_solution else 0.0

    def to_record(self) -> dict[str, Any]:
        best = self.best and {
            "surrogate": self.best.surrogate.to_record(),
            "error": self.best.error,
            "residual": self.best.residual,
        }
        return self.schedule.to_record() | {
            "best": best,
            "min_error": self._min_error,
            "futile_count": self._futile_count,
        }

    def load_record(self, record: dict[str, Any]) -> None:
        if best := record["best"]:
            surrogate = Surrogate.from_record(best["surrogate"], self._trainer.builder.tensor_options)
            self.best = Check(surrogate, best["error"], best["residual"])
        self.schedule.load_record(record)
        self._min_error = record["min_error"]
        self._futile_count = record["futile_count"]

    @property
    def _has_solution(self) -> bool:
        return not self._trainer.in_continuation and math.isfinite(self._trainer.state.best_residual)

    @property
    def _seed(self) -> list[int]:
        return [self._trainer.config.seed, 5, self._trainer.state.step]

    def _get_estimator(self) -> ErrorEstimator:
        problem = self._trainer.problem
        if self._estimator is None or self._estimator[0] is not problem:
            self._estimator = (problem, ErrorEstimator(problem.with_clamped_arguments(), self._trainer.config.estimate))
        return self._estimator[1]

    def _choose_better(self, check: Check) -> Check:
        """Estimates scatter, and later weights have the smaller residual, so they win unless they are clearly worse."""
        best = self.best
        return best if best and min(check.error, 1) > self._config.max_scatter * best.error else check

    def _correct_solution(self, width: int) -> CorrectedSolution:
        training = self._trainer.config.training
        if not training.correct:
            return CorrectedSolution(self._trainer.get_surrogate(), 1.0)
        max_seconds = training.max_seconds or math.inf
        return _run_correction(self._trainer, self._seed, width, lambda: self._get_elapsed_seconds() > max_seconds)

    def _make_check(self, surrogate: Surrogate) -> Check:
        trainer = self._trainer
        estimates = self._estimate_errors(surrogate, np.random.default_rng(self._seed))
        error = max(estimate.range_relative_error for estimate in estimates)
        if any(diagnose_estimate(estimate, trainer.config.verdict) for estimate in estimates):
            error = max(error, 1.0)
        estimate = None if trainer.problem.system.parameters else estimates[0]
        return Check(surrogate, error, trainer.state.best_residual, estimate)

    def _estimate_errors(self, surrogate: Surrogate, rng: np.random.Generator) -> list[ErrorEstimate]:
        trainer = self._trainer
        tasks = np.zeros((1, 0))
        if is_family := bool(trainer.problem.system.parameters):
            tasks = find_worst_parameters(trainer.problem, surrogate, trainer.task_set, _CHECKED_TASK_COUNT, rng)
        return [
            self._get_estimator().estimate_error(
                surrogate, surrogate.get_task_network(row[None]), parameters, is_quick=is_family
            )
            for parameters, row in zip(tasks, surrogate.model.tensor_options.make_tensor(tasks), strict=True)
        ]
