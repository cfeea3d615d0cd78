"""Fits a problem to measurements.

The measurements first lead the fit. Their weight then falls until their noise no longer bends the equations. Whenever
training settles, a linearized analysis chooses the smoothness penalty's strength and decides how to go on.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pinnspec.assembly.batch import Batch
from pinnspec.assembly.objective import BlockPoints, Objective
from pinnspec.assembly.regularization import (
    SmoothnessPenalty,
    estimate_axis_factors,
    find_unconstrained_fields,
    find_unknown_fields,
)
from pinnspec.assembly.robust_weights import weight_outliers
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.estimation.fit_analysis import MAX_WEIGHT_COUNT, FitAnalysis, analyze_fit
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.task_set import TaskSet
from pinnspec.problem.unknowns import Unknowns
from pinnspec.symbolic.system import INTERIOR
from pinnspec.training.config import SolverConfig
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.trainer import Logger, Trainer

MAX_FIELD_UNCERTAINTY = 0.1
"""A field with a larger relative standard deviation counts as not determined by the data."""
_INITIAL_STRENGTH = 1e-6
"""Strong enough to keep a field nearly quadratic. Weakening a penalty is a safer continuation than raising one."""
_STRENGTH_RANGE = (1e-20, 1.0)
_MAX_FINAL_STRENGTH_RATIO = 20.0
_SETTLING_ROUND_COUNT = 3
_MAX_STAGE_ROUND_COUNT = 40
_PHYSICS_PROGRESS_FACTOR = 1.3
_MISFIT_PROGRESS_FACTOR = 1.02
_DATA_FACTOR_DIVISOR = 100.0
_WEIGHT_HEADROOM = 2.5
"""The factor on the weight count from one growth and from the analysis's widening."""
_STEPS_PER_ANALYSIS = 40
"""An analysis takes about as long as this many Gauss-Newton steps."""
_MAX_IDLE_ANALYSIS_COUNT = 5
"""Training has stalled after this many analyses without halving the remaining correction."""


@dataclass
class FitState:
    """What `InverseTrainer` adds to the checkpoint.

    Attributes:
        strengths: The strength of the smoothness penalty on each regularized field, by its index.
        axis_factors: The penalty's anisotropy. It is estimated while the measurements lead, and then fixed.
        history: The physics residual and the misfit after each round of the current stage.
        excesses: After each analysis, the largest ratio of the remaining correction to what is negligible.
    """

    strengths: dict[int, float]
    axis_factors: np.ndarray
    history: list[list[float]] = field(default_factory=list)
    excesses: list[float] = field(default_factory=list)
    is_analysis_due: bool = False

    def to_record(self) -> dict[str, Any]:
        return {
            "fields": list(self.strengths),
            "strengths": list(self.strengths.values()),
            "axis_factors": self.axis_factors,
            "history": self.history,
            "excesses": self.excesses,
            "due": self.is_analysis_due,
        }

    @staticmethod
    def from_record(record: dict[str, Any]) -> "FitState":
        strengths = dict(zip(record["fields"], record["strengths"], strict=True))
        return FitState(strengths, record["axis_factors"], record["history"], record["excesses"], record["due"])


class InverseTrainer(Trainer):
    """A `Trainer` whose loss has a smoothness penalty and resists outliers. Its result is its latest weights."""

    def __init__(self, problem: ScaledProblem, *args: Any) -> None:
        super().__init__(problem, *args)
        self.state.data_weight_factor = self.config.continuation.initial_data_weight_factor
        self._measured_fields = {index for data in problem.unscaled.data for index in data.values}
        fields = [
            *find_unknown_fields(problem.system, self._measured_fields),
            *find_unconstrained_fields(problem.system, self._measured_fields),
        ]
        axis_factors = np.ones((len(problem.system.fields), len(problem.system.coordinates)))
        self._set_fit_state(FitState(dict.fromkeys(fields, _INITIAL_STRENGTH), axis_factors))
        self._analysis: tuple[int, FitAnalysis | None] | None = None

    @property
    def in_continuation(self) -> bool:
        return True  # The noise dominates the validation residual, which therefore cannot pick weights.

    @property
    def has_analysis(self) -> bool:
        return self._analysis is not None and self._analysis[0] == self.state.step

    def analyze_weights(self) -> FitAnalysis | None:
        """Returns the analysis of the current weights, which is computed once per step."""
        step = self.state.step
        if self._analysis is None or not self.has_analysis:
            analysis = analyze_fit(
                self.problem,
                self.get_surrogate(best=False),
                self.collocation.domains,
                self._penalty,
                self.fit_state.strengths,
                self.state.data_weight_factor,
                np.random.default_rng([self.config.seed, 5, step]),
            )
            self._analysis = step, analysis
        return self._analysis[1]

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | {"fit": self.fit_state.to_record()}

    def load_record(self, record: dict[str, Any]) -> None:
        super().load_record(record)
        if "fit" in record:  # Format 1 has none.
            self._set_fit_state(FitState.from_record(record["fit"]))

    def _set_fit_state(self, fit_state: FitState) -> None:
        self.fit_state = fit_state
        fields = list(fit_state.strengths)
        self._penalty = SmoothnessPenalty(self.problem.system, fields, fit_state.axis_factors) if fields else None

    def _build_objective(self, samples: Sequence[BlockPoints], penalty: Iterable[Batch] = ()) -> Objective:
        factor = self.state.data_weight_factor
        task_weights = self.model.compute_task_weights(self.weights)
        samples = weight_outliers(self.problem, self.builder, task_weights, samples, rejects=factor <= 1)
        if self._penalty:
            tasks = np.arange(self._penalty.count_points(len(self.weights))) % len(self.task_set)
            parameters = self.task_set.sample_parameters(tasks, self._rng)
            points = self.problem.transform.sample_points(INTERIOR, parameters, tasks, self._rng)
            weights = {index: factor * strength for index, strength in self.fit_state.strengths.items()}
            penalty = self._penalty.build_batches(self.builder, points, weights)
        return super()._build_objective(samples, penalty)

    def _apply_convergence_action(self, residuals: Sequence[np.ndarray]) -> None:
        history = self.fit_state.history
        is_data = [block.kind == "data" for block in self.problem.blocks]
        physics = self.validation.combine_residuals(
            [0 * r if flag else r for r, flag in zip(residuals, is_data, strict=True)]
        )
        # The cap keeps an outlier from hiding the progress on the other rows.
        misfit = sum(float(abs(r).clip(max=1).mean()) for r, flag in zip(residuals, is_data, strict=True) if flag)
        history.append([physics, misfit])
        if self.state.data_weight_factor <= 1 and self.validation.combine_residuals(residuals) <= (
            self.config.training.tolerance or 0
        ):
            self.state.stop_reason = "converged"
        if not self._has_settled():
            return
        history.clear()
        if self.state.data_weight_factor > 1:
            self.state.data_weight_factor /= self.config.continuation.data_weight_divisor
            task_weights = self.model.compute_task_weights(self.weights)
            axis_factors = estimate_axis_factors(self.builder, task_weights, self.validation.samples[0].points)
            self._set_fit_state(replace(self.fit_state, axis_factors=axis_factors))
        else:
            self.fit_state.is_analysis_due = self._get_stage()[0].options.is_second_order

    def _has_settled(self) -> bool:
        history = np.array(self.fit_state.history)
        if len(history) <= _SETTLING_ROUND_COUNT:
            return False
        gains = history[:-_SETTLING_ROUND_COUNT].min(axis=0) / history.min(axis=0).clip(1e-300)
        is_slow = gains[0] < _PHYSICS_PROGRESS_FACTOR and gains[1] < _MISFIT_PROGRESS_FACTOR
        return is_slow or len(history) >= _MAX_STAGE_ROUND_COUNT

    def apply_analysis(self) -> None:
        """Stops, or lowers the data weight, or widens the network, according to what limits the fit."""
        self.fit_state.is_analysis_due = False
        analysis = self.analyze_weights()
        if analysis is None:
            self.state.stop_reason = "stalled"
            return
        if self._extend_regularization(analysis):
            return
        fit_state = self.fit_state
        previous_strengths = fit_state.strengths
        fit_state.strengths = {
            index: float(np.clip(strength, *_STRENGTH_RANGE)) for index, strength in analysis.strengths.items()
        }
        ratios = [strength / previous_strengths[index] for index, strength in fit_state.strengths.items()]
        negligible = np.maximum(
            analysis.statistical_errors, (self.config.training.target_error or 0) * analysis.magnitudes
        )
        negligible = negligible.clip(np.finfo(float).tiny)
        excess = float((analysis.changes / negligible).max())
        previous_excess = min(fit_state.excesses, default=np.inf)
        fit_state.excesses.append(excess)
        if excess <= 1 and all(1 / _MAX_FINAL_STRENGTH_RATIO < ratio < _MAX_FINAL_STRENGTH_RATIO for ratio in ratios):
            self.state.stop_reason = "converged"
        elif self._has_stalled(analysis):
            self.state.stop_reason = "stalled"
        elif (analysis.discretization_changes / negligible).max() < excess / 2:
            lower_factor = self.state.data_weight_factor / _DATA_FACTOR_DIVISOR
            self.state.data_weight_factor = max(lower_factor, analysis.min_data_factor)
        elif excess > previous_excess / 2 and self._can_widen():
            self._widen_network()

    def _has_stalled(self, analysis: FitAnalysis) -> bool:
        excesses = self.fit_state.excesses
        numbers = self.get_surrogate(best=False).unconstrained_unknowns
        is_hopeless = analysis.is_singular or Unknowns(self.problem.system).find_reached_bounds(numbers)
        is_idle = min(excesses[:-_MAX_IDLE_ANALYSIS_COUNT], default=np.inf) < 2 * min(excesses)
        return is_idle or (bool(is_hopeless) and len(excesses) > 1)

    def _extend_regularization(self, analysis: FitAnalysis) -> bool:
        """Penalizes the fields that the data leave free, if one of them is measured, as when conditions are missing."""
        uncertainties = np.hypot(analysis.statistical_errors, analysis.structural_errors)
        free_fields = set(
            np.flatnonzero(uncertainties[: len(self.problem.system.fields)] > MAX_FIELD_UNCERTAINTY).tolist()
        )
        regularized_fields = set(self.fit_state.strengths)
        if not free_fields & self._measured_fields - regularized_fields:
            return False
        strengths = dict.fromkeys(sorted(free_fields), _INITIAL_STRENGTH) | self.fit_state.strengths
        self._set_fit_state(replace(self.fit_state, strengths=strengths))
        return True

    def _can_widen(self) -> bool:
        is_narrow = self.get_surrogate(best=False).model.network.width < self.config.model.max_width
        return is_narrow and _WEIGHT_HEADROOM * len(self.weights) <= MAX_WEIGHT_COUNT


class InverseStrategy(Strategy):
    trainer: InverseTrainer

    def __init__(
        self, problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, initial: Surrogate, log_message: Logger
    ) -> None:
        self.trainer = InverseTrainer(
            problem, config, task_set, initial.model, initial.weights, [config.seed], log_message
        )
        self._final: Surrogate | None = None

    @property
    def step(self) -> int:
        return self.trainer.state.step

    @property
    def sampler_seconds(self) -> float:
        return self.trainer.state.sampler_seconds

    @property
    def is_corrected(self) -> bool:
        return self._final is not None

    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        trainer = self.trainer
        trainer.state.stop_reason = None
        metrics = {}
        if trainer.fit_state.is_analysis_due:
            trainer.apply_analysis()
        else:
            metrics = trainer.run_round(max_steps, is_expired)
        self.stop_reason = trainer.state.stop_reason
        return metrics

    def predict_finish_seconds(self, step_seconds: float) -> float:
        return 0.0 if self.trainer.has_analysis else _STEPS_PER_ANALYSIS * step_seconds

    def finish_training(self) -> None:
        if self.trainer.config.training.correct and (analysis := self.trainer.analyze_weights()) and analysis.is_linear:
            self._final = replace(self.trainer.get_surrogate(best=False), correction=analysis.correction)

    def get_surrogate(self, best: bool = True) -> Surrogate:
        return self._final if best and self._final else self.trainer.get_surrogate(best=False)

    def to_record(self) -> dict[str, Any]:
        return self.trainer.to_record() | {"ended": self.stop_reason}

    def load_record(self, record: dict[str, Any]) -> None:
        self.trainer.load_record(record)
        self.stop_reason = record["ended"]
