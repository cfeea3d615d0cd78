"""Damped Gauss-Newton (Levenberg-Marquardt), with higher-order corrections of each step.

With the Jacobian J fixed, a step d is sought that satisfies J'r(w + d) + mu d = 0. The first iterate is the usual
damped step, and the second adds geodesic acceleration (Transtrum and Sethna, 2012). Each further one costs one
evaluation of the residuals, far less than a new J'J, and lets the damping fall by orders of magnitude.

A CPU ends the corrections once they stop paying, and retries a failed step with more damping. The device's form has no
branches: it evaluates every correction, selects the best iterate, and leaves the retry to the next step.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pinnspec.backend.block_matrix import BlockMatrix
from pinnspec.backend.cholesky import factorize_cholesky, factorize_on_device, solve_small_system
from pinnspec.backend.constants import get_vector
from pinnspec.backend.matmul import add_upper_product
from pinnspec.optimizers.base import BlockSparseEvaluation, DeviceOptimizer, Evaluation, Objective

_MAX_ATTEMPTS = 8
_DAMPING_DIVISORS = (3.0, 3.0, 2.0, 1.5, 1.2, 1.0)
"""The divisor of the damping, by the number of corrections that a step needed to lower the loss. The last repeats."""
_DAMPING_MULTIPLIER = 2.5
"""The factor on the damping after an attempt that fails."""
_DEVICE_DAMPING_MULTIPLIER = 6.0
"""The same on a device, where a failure costs a whole step."""
_MIN_RELATIVE_DAMPING = 1e-18
_MAX_RELATIVE_DAMPING = 1e12
_FLOAT32_MIN_RELATIVE_DAMPING = 1e-6
"""A CPU forms J'J in float32, which is several times faster, until the damping is this small beside its diagonal."""
_MAX_CORRECTION_LOSS_RATIO = 0.8
"""On a CPU, corrections continue while each multiplies the loss by less than this."""
_ANDERSON_RIDGE = 1e-10

Correction = Callable[[Tensor, Tensor], Tensor]
"""Maps a step d and the residuals v after it to -(J'J + mu I)^-1 (J'v + mu d)."""


class GaussNewtonState(NamedTuple):
    weights: Tensor
    damping: Tensor


class GaussNewton(DeviceOptimizer[GaussNewtonState]):
    needs_gram = True

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self._damping: float | Tensor = options.damping
        self._use_float32_gram = True

    @property
    def state(self) -> dict[str, Any]:
        return {"damping": float(self._damping), "rough": self._use_float32_gram}

    @state.setter
    def state(self, record: dict[str, Any]) -> None:
        self._damping = record.get("damping", self.options.damping)
        self._use_float32_gram = record.get("rough", True)

    def get_metrics(self) -> dict[str, float]:
        return {"damping": float(self._damping)}

    def step(self, objective: Objective, current: Evaluation) -> Evaluation:
        system = _NormalEquations(current, torch.float32 if self._use_float32_gram else current.weights.dtype)
        mean_diagonal = float(system.mean_diagonal)
        for _ in range(_MAX_ATTEMPTS):
            damping = float(self._damping)
            matrix = system.add_damping(damping)
            solve = matrix.factorize() if isinstance(matrix, BlockMatrix) else factorize_cholesky(matrix)
            if solve:
                trials = self._iterate_trials(objective, current, system.make_correction(solve, damping))
                best, correction_count = _select_trial(current, trials)
                if best is not current:
                    divisor = _DAMPING_DIVISORS[min(correction_count, len(_DAMPING_DIVISORS) - 1)]
                    self._damping = max(damping / divisor, _MIN_RELATIVE_DAMPING * mean_diagonal)
                    self._use_float32_gram &= self._damping > _FLOAT32_MIN_RELATIVE_DAMPING * mean_diagonal
                    return best
            self._damping = min(damping * _DAMPING_MULTIPLIER, _MAX_RELATIVE_DAMPING * max(1.0, mean_diagonal))
            self._use_float32_gram &= solve is not None
        return current

    def get_device_state(self, weights: Tensor) -> GaussNewtonState:
        return GaussNewtonState(weights, weights.new_full((), float(self._damping)))

    def set_device_state(self, state: GaussNewtonState) -> None:
        self._damping = state.damping
        self._use_float32_gram = False

    def step_on_device(self, objective: Objective, state: GaussNewtonState) -> GaussNewtonState:
        current = objective(state.weights)
        system = _NormalEquations(current, state.weights.dtype)
        matrix = system.add_damping(state.damping)
        assert isinstance(matrix, Tensor)
        solve, is_factorized = factorize_on_device(matrix)
        weights = [current.weights]
        residuals = [current.residuals]
        for trial in self._iterate_trials(objective, current, system.make_correction(solve, state.damping)):
            weights.append(trial.weights)
            residuals.append(trial.residuals)
        losses = torch.stack(residuals).square().sum(1).nan_to_num(math.inf, math.inf)
        best_index = losses.argmin(0, keepdim=True) * is_factorized
        correction_count = (losses[1:] < losses[0]).int().argmax(0, keepdim=True)
        divisor = get_vector(_DAMPING_DIVISORS, state.damping)[correction_count.clamp(max=len(_DAMPING_DIVISORS) - 1)]
        decreased = torch.maximum(state.damping / divisor, _MIN_RELATIVE_DAMPING * system.mean_diagonal)
        max_damping = _MAX_RELATIVE_DAMPING * system.mean_diagonal.clamp(min=1)
        increased = torch.minimum(state.damping * _DEVICE_DAMPING_MULTIPLIER, max_damping)
        damping = torch.where(best_index > 0, decreased, increased)
        return GaussNewtonState(torch.stack(weights)[best_index][0], damping[0])

    def _iterate_trials(self, objective: Objective, start: Evaluation, correction: Correction) -> Iterator[Evaluation]:
        """Yields the evaluation after the plain damped step, and then after each correction."""
        step = torch.zeros_like(start.weights)
        trial = start
        targets: list[Tensor] = []
        moves: list[Tensor] = []
        for index in range(1 + self.options.corrections):
            move = correction(step, trial.residuals)
            step = step + move
            if index:
                targets.append(step)
                moves.append(move)
            if index > 1:
                step = _extrapolate_anderson(targets, moves)
            trial = objective(start.weights + step)
            yield trial


def _select_trial(start: Evaluation, trials: Iterator[Evaluation]) -> tuple[Evaluation, int]:
    """Consumes `trials` while the loss falls fast enough. A non-finite loss is never an improvement.

    Returns:
        The trial of least loss, or `start` if none improves on it; and the index of the first trial that did.
    """
    best = start
    best_loss = float(start.residuals @ start.residuals)
    last_loss = math.inf
    correction_count = 0
    for index, trial in enumerate(trials):
        loss = float(trial.residuals @ trial.residuals)
        if loss < best_loss:
            correction_count = index if best is start else correction_count
            best = trial
            best_loss = loss
        if not loss < last_loss * (1 if best is start else _MAX_CORRECTION_LOSS_RATIO):
            break
        last_loss = loss
    return best, correction_count


class _NormalEquations:
    """The normal equations, through JJ' when there are fewer residuals than weights."""

    def __init__(self, evaluation: Evaluation, dtype: torch.dtype) -> None:
        self._evaluation = evaluation
        self._jacobian: Tensor | None = None
        self._matrix: Tensor | BlockMatrix
        if isinstance(evaluation, BlockSparseEvaluation):
            self._matrix = evaluation.compute_block_gram(dtype)
        elif len(evaluation.residuals) >= len(evaluation.weights):
            self._matrix = evaluation.compute_gram(dtype)
        else:
            self._jacobian = evaluation.compute_jacobian()
            self._matrix = self._jacobian.new_zeros(len(self._jacobian), len(self._jacobian))
            add_upper_product(self._matrix, self._jacobian)
        self._diagonal = self._matrix.diagonal() * (1 + 4 * torch.finfo(self._matrix.dtype).eps)
        self.mean_diagonal = self._diagonal.mean().nan_to_num(0, 0)

    def add_damping(self, damping: float | Tensor) -> Tensor | BlockMatrix:
        """Returns the upper triangle of the matrix with `damping`, in place of any earlier one, on its diagonal."""
        self._matrix.diagonal().copy_(self._diagonal + damping)
        return self._matrix

    def make_correction(self, solve: Callable[[Tensor], Tensor], damping: float | Tensor) -> Correction:
        """`solve` applies the inverse of the result of `add_damping(damping)`."""

        def compute_correction(step: Tensor, residuals: Tensor) -> Tensor:
            if self._jacobian is None:
                return -solve(self._evaluation.compute_vjp(residuals) + damping * step)
            return -step - solve(residuals - self._jacobian @ step) @ self._jacobian

        return compute_correction


def _extrapolate_anderson(targets: list[Tensor], moves: list[Tensor]) -> Tensor:
    """Returns the mean of a fixed-point iteration's results, with the weights that minimize the mean move's norm."""
    differences = torch.stack(moves[:-1]) - moves[-1]
    products = differences @ differences.T
    products.diagonal().add_(moves[-1] @ moves[-1], alpha=_ANDERSON_RIDGE)
    coefficients = solve_small_system(products, differences @ moves[-1])
    return targets[-1] - coefficients @ (torch.stack(targets[:-1]) - targets[-1])
