"""GPT-PINN's offline stage: train a network at one task, then at the task that the basis fits worst."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.task_set import TaskSet
from pinnspec.training.adaptation import adapt_to_task
from pinnspec.training.config import SolverConfig
from pinnspec.training.strategies.base import Strategy
from pinnspec.training.trainer import Logger, Trainer


class GreedyBasisStrategy(Strategy):
    """A round either trains the newest network of the basis, or fits the basis to one candidate task."""

    trainer: Trainer

    def __init__(
        self, problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, initial: Surrogate, log_message: Logger
    ) -> None:
        self._problem = problem
        self._config = config
        self._task_set = task_set
        self._log_message = log_message
        self._basis: Surrogate | None = None
        self._basis_steps = 0
        self._basis_sampler_seconds = 0.0
        self._candidate_residuals: list[float] | None = None
        """While the next task is being chosen: the residual at each candidate so far."""
        distances = np.linalg.norm(task_set.centers - np.median(task_set.centers, axis=0), axis=1)
        self.trainer = self._make_trainer(initial, task_set.centers[distances.argmin()])

    @property
    def step(self) -> int:
        return self._basis_steps + (self.trainer.state.step if self._is_training else 0)

    @property
    def sampler_seconds(self) -> float:
        return self._basis_sampler_seconds + (self.trainer.state.sampler_seconds if self._is_training else 0)

    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        if self._candidate_residuals is not None:
            self._choose_next_task(self._candidate_residuals)
            return {}
        state = self.trainer.state
        metrics = self.trainer.run_round(min(max_steps, self._config.model.basis_steps - state.step), is_expired)
        if state.stop_reason or state.step >= self._config.model.basis_steps:
            self._basis = self._append_newest_network()
            self._basis_steps = self.step
            self._basis_sampler_seconds = self.sampler_seconds
            self._candidate_residuals = []
        return metrics

    def get_surrogate(self, best: bool = True) -> Surrogate:
        """A network that is still in training is left out of the best solution, unless it is the first."""
        return self._basis if self._basis and (best or not self._is_training) else self._append_newest_network()

    def to_record(self) -> dict[str, Any]:
        return {
            "numbers": [self.stop_reason, self._basis_steps, self._basis_sampler_seconds, self._candidate_residuals],
            "basis": self._basis and self._basis.to_record(),
            "fit": self.trainer.to_record(),
        }

    def load_record(self, record: dict[str, Any]) -> None:
        tensor_options = self.trainer.get_surrogate().model.tensor_options
        self.stop_reason, self._basis_steps, self._basis_sampler_seconds, self._candidate_residuals = record["numbers"]
        self._basis = record["basis"] and Surrogate.from_record(record["basis"], tensor_options)
        newest = Surrogate.from_record(record["fit"]["current"], tensor_options)
        self.trainer = self._make_trainer(newest, newest.model.task_parameters[0])
        self.trainer.load_record(record["fit"])

    @property
    def _is_training(self) -> bool:
        return self._candidate_residuals is None

    def _choose_next_task(self, residuals: list[float]) -> None:
        assert self._basis is not None
        basis_tasks = self._basis.model.task_parameters
        candidates = [task for task in self._task_set.centers if not (basis_tasks == task).all(1).any()]
        if not candidates or len(basis_tasks) >= self._config.model.basis:
            self.stop_reason = "complete"
        elif len(residuals) < len(candidates):
            task_network = adapt_to_task(self._problem, self._config, self._basis, candidates[len(residuals)])
            residuals.append(task_network.residual or 0.0)
        elif max(residuals) <= (self._config.training.tolerance or 0):
            self.stop_reason = "converged"
        else:
            self.trainer = self._make_trainer(self._basis, candidates[int(np.argmax(residuals))])
            self._candidate_residuals = None
            self._log_message(
                f"Basis network {len(basis_tasks) + 1} goes to the worst task, with residual {max(residuals):.1e}."
            )

    def _make_trainer(self, basis: Surrogate, parameters: np.ndarray) -> Trainer:
        """Returns a trainer of one network at unit `parameters`, starting from the nearest network of `basis`."""
        nearest_index = basis.model.find_nearest_tasks(parameters)[0][0]
        weights = basis.model.compute_task_weights(basis.weights)[nearest_index].clone()
        model = basis.model.make_variant(task_parameters=parameters[None])
        task_set = TaskSet.from_values(parameters[None])
        seed = [self._config.seed, self._basis_steps]
        return Trainer(self._problem, self._config, task_set, model, weights, seed, self._log_message)

    def _append_newest_network(self) -> Surrogate:
        parts = [part for part in (self._basis, self.trainer.get_surrogate()) if part]
        parts = [part.transfer_to_network(parts[-1].model.network) for part in parts]
        task_parameters = np.concatenate([part.model.task_parameters for part in parts])
        model = parts[0].model.make_variant(task_parameters=task_parameters)
        return Surrogate(model, torch.cat([part.weights for part in parts]), self._problem.scales)
