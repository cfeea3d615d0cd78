"""Limited-memory BFGS, from torch."""

from typing import Any

import torch
from torch import Tensor

from pinnspec.optimizers.base import Evaluation, Objective, Optimizer


class Lbfgs(Optimizer):
    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self._loss_scale: float | None = None
        self._solver_state: dict[str, Any] = {}
        self._last_evaluation: tuple[Evaluation, Tensor] | None = None
        """The latest evaluation and its gradient. A step usually ends on it, and the next one starts there."""

    @property
    def state(self) -> dict[str, Any]:
        return {} if self._loss_scale is None else {"factor": self._loss_scale, "memory": self._solver_state}

    @state.setter
    def state(self, record: dict[str, Any]) -> None:
        self._loss_scale = record.get("factor")
        self._solver_state = record.get("memory", {})

    def step(self, objective: Objective, current: Evaluation) -> Evaluation:
        weights = current.weights.clone()
        loss = current.residuals.square().sum()
        # torch skips a curvature pair under a fixed threshold, which a small loss would never pass.
        loss_scale = self._loss_scale = self._loss_scale or 1e10 / max(float(loss), 1e-20)
        solver = torch.optim.LBFGS(
            [weights],
            max_iter=1,
            max_eval=25,
            tolerance_grad=0,
            tolerance_change=1e-30,
            history_size=self.options.history,
            line_search_fn="strong_wolfe",
        )
        solver_state = solver.state[weights]
        solver_state.update(self._solver_state)
        if not self._last_evaluation or self._last_evaluation[0] is not current:
            # These are new points. A pair that spanned two point sets would be wrong, and a step of length 0 adds none.
            self._last_evaluation = current, current.compute_gradient()
            solver_state["t"] = 0.0

        def evaluate() -> tuple[Evaluation, Tensor]:
            if not self._last_evaluation or not torch.equal(self._last_evaluation[0].weights, weights):
                with torch.no_grad():
                    evaluation = objective(weights.clone())
                    self._last_evaluation = evaluation, evaluation.compute_gradient()
            return self._last_evaluation

        def compute_loss() -> Tensor:
            evaluation, gradient = evaluate()
            weights.grad = (loss_scale * gradient).nan_to_num(0, 0, 0)
            return (loss_scale * evaluation.residuals.square().sum()).nan_to_num(1e30, 1e30)

        solver.step(compute_loss)
        result = evaluate()[0]
        if not result.residuals.square().sum() < loss:
            self.reset_state()
            return current
        self._solver_state = dict(solver_state)
        return result

    def reset_state(self) -> None:
        self._loss_scale = None
        self._solver_state = {}
