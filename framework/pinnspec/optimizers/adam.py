"""Adam (Kingma and Ba, 2015), with a linear warm-up and a cosine decay."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pinnspec.optimizers.base import DeviceOptimizer, Evaluation, Objective

_FIRST_DECAY = 0.9
_SECOND_DECAY = 0.999
_EPSILON = 1e-8
_FINAL_RATE_FRACTION = 0.01
"""The schedule ends at this fraction of the peak, so that a run that is extended still makes progress."""


class AdamState(NamedTuple):
    weights: Tensor
    first_moment: Tensor
    second_moment: Tensor
    step_count: Any
    """The steps of the whole stage: an integer, or in the device's form a float64 tensor."""
    moment_step_count: Any
    """Likewise, the steps since the moments were reset."""


class Adam(DeviceOptimizer[AdamState]):
    # The weights are one vector, so this is all that torch.optim would do, without the second that it takes to import.
    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self._moments: tuple[Tensor, Tensor] | None = None
        self._step_count: int | Tensor = 0
        self._moment_step_count: int | Tensor = 0

    @property
    def state(self) -> dict[str, Any]:
        record = {"step": int(self._step_count)}
        if self._moments is None:
            return record
        return record | {"mean": self._moments[0], "square": self._moments[1], "seen": int(self._moment_step_count)}

    @state.setter
    def state(self, record: dict[str, Any]) -> None:
        self.reset_state()
        self._step_count = record.get("step", 0)
        if "mean" in record:
            self._moments = record["mean"], record["square"]
            self._moment_step_count = record["seen"]

    def reset_state(self) -> None:
        self._moments = None
        self._moment_step_count = 0

    def step(self, objective: Objective, current: Evaluation) -> Evaluation:
        state = self._update_state(self._get_state(current.weights), current.compute_gradient(), math)
        self.set_device_state(state)
        return objective(state.weights)

    def get_device_state(self, weights: Tensor) -> AdamState:
        state = self._get_state(weights)
        return state._replace(
            step_count=weights.new_full((), state.step_count, dtype=torch.float64),
            moment_step_count=weights.new_full((), state.moment_step_count, dtype=torch.float64),
        )

    def set_device_state(self, state: AdamState) -> None:
        self._moments = state.first_moment, state.second_moment
        self._step_count = state.step_count
        self._moment_step_count = state.moment_step_count

    def step_on_device(self, objective: Objective, state: AdamState) -> AdamState:
        return self._update_state(state, objective(state.weights).compute_gradient(), torch)

    def _get_state(self, weights: Tensor) -> AdamState:
        moments = self._moments or (torch.zeros_like(weights), torch.zeros_like(weights))
        return AdamState(weights, *moments, int(self._step_count), int(self._moment_step_count))

    def _update_state(self, state: AdamState, gradient: Tensor, xp: ModuleType) -> AdamState:
        """Takes one step. `xp` is `math` if the step counts are integers, and torch if they are tensors."""
        step_count = state.step_count + 1
        moment_step_count = state.moment_step_count + 1
        first_moment = state.first_moment.lerp(gradient, 1 - _FIRST_DECAY)
        second_moment = state.second_moment.lerp(gradient.square(), 1 - _SECOND_DECAY)
        denominator = (second_moment / (1 - _SECOND_DECAY**moment_step_count)).sqrt_().add_(_EPSILON)
        rate = self._compute_learning_rate(step_count, xp) / (1 - _FIRST_DECAY**moment_step_count)
        weights = state.weights.addcdiv(first_moment * rate, denominator, value=-1)
        return AdamState(weights, first_moment, second_moment, step_count, moment_step_count)

    def _compute_learning_rate(self, step_count: Any, xp: ModuleType) -> Any:
        clip = torch.clip if xp is torch else lambda value, low, high: min(max(value, low), high)
        warmup = min(self.options.warmup, self.options.steps // 2)
        ramp = clip(step_count / max(warmup, 1), 0, 1)
        progress = clip((step_count - warmup) / (self.options.steps - warmup), 0, 1)
        decay = _FINAL_RATE_FRACTION + (1 - _FINAL_RATE_FRACTION) * (1 + xp.cos(math.pi * progress)) / 2
        return self.options.learning_rate * ramp * decay
