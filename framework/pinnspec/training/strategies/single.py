"""The usual strategy: one trainer for all tasks, with a correction and an error estimate now and then."""

import math
import time
from collections.abc import Callable
from typing import Any

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.task_set import TaskSet
from pinnspec.training.config import SolverConfig
from pinnspec.training.error_control import ErrorControl
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.trainer import Logger, Trainer


class SingleModelStrategy(Strategy):
    trainer: Trainer

    def __init__(
        self, problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, initial: Surrogate, log_message: Logger
    ) -> None:
        self.trainer = Trainer(problem, config, task_set, initial.model, initial.weights, [config.seed], log_message)
        self._error_control = ErrorControl(self.trainer, lambda: self.get_elapsed_seconds())
        self._final: Surrogate | None = None

    @property
    def step(self) -> int:
        return self.trainer.state.step

    @property
    def sampler_seconds(self) -> float:
        return self.trainer.state.sampler_seconds

    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        control = self._error_control
        if width := control.plan_check():
            self.stop_reason = control.run_check(width)
            return {}
        self.trainer.state.stop_reason = None
        start_time = time.perf_counter()
        metrics = self.trainer.run_round(max_steps, is_expired)
        self.stop_reason = self.trainer.state.stop_reason
        control.schedule.record_round(self.trainer.last_round_work, time.perf_counter() - start_time)
        training = self.trainer.config.training
        is_measured = control.schedule.state.round_count % self.trainer.config.continuation.rescale_interval == 0
        if is_measured and training.correct and not (self.stop_reason or self.trainer.in_continuation):
            self.trainer.rescale_fields()
        if control.best and control.best.error < 1:
            metrics["estimated_error"] = control.best.error
        return metrics

    def predict_finish_seconds(self, step_seconds: float) -> float:
        return self._error_control.predict_final_seconds()

    def finish_training(self) -> None:
        is_out_of_time = not self.stop_reason and self.step < (self.trainer.config.training.steps or math.inf)
        if check := self._error_control.run_final_check(is_out_of_time):
            self._final = check.surrogate
            self.final_estimate = check.estimate

    def get_surrogate(self, best: bool = True) -> Surrogate:
        if not best:
            return self.trainer.get_surrogate(best=False)
        check = self._error_control.best
        return self._final or (
            check.surrogate if check and check.surrogate.correction else self.trainer.get_surrogate()
        )

    def to_record(self) -> dict[str, Any]:
        return self.trainer.to_record() | {"ended": self.stop_reason, "error_control": self._error_control.to_record()}

    def load_record(self, record: dict[str, Any]) -> None:
        self.trainer.load_record(record)
        self.stop_reason = record["ended"]
        if "error_control" in record:  # Stored format 1 has none.
            self._error_control.load_record(record["error_control"])
