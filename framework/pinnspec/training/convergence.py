"""Plateau detection: when to start the next continuation stage, widen the network, or stop."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pinnspec.training.config import ConvergenceConfig

Action = Literal["continue", "advance", "grow", "converged", "stalled"]


class ConvergenceMonitor:
    """Chooses an action after each round, from the history of the validation residual."""

    def __init__(self, config: ConvergenceConfig) -> None:
        self._config = config
        self._history: list[float] = []
        """The minimum residual so far, after each round since the last action."""
        self._plateaus: list[float] = []
        """The residual at which each narrower network plateaued."""

    def choose_action(self, residual: float, tolerance: float, in_continuation: bool, can_grow: bool) -> Action:
        """Records a round's `residual`. `in_continuation` is true while the window or the data weight is not final."""
        self._history.append(min([residual, *self._history[-1:]]))
        if in_continuation:
            action = self._choose_stage_action(residual, tolerance, can_grow)
        elif residual <= tolerance:
            return "converged"
        else:
            action = self._choose_final_action(can_grow)
        if action != "continue":
            self._history.clear()
        return action

    def to_record(self) -> list[np.ndarray]:
        return [np.array(self._history), np.array(self._plateaus)]

    def load_record(self, record: Sequence[np.ndarray]) -> None:
        self._history = record[0].tolist()
        self._plateaus = record[1].tolist()

    def _choose_stage_action(self, residual: float, tolerance: float, can_grow: bool) -> Action:
        config = self._config
        if residual < max(config.stage_tolerance, tolerance):
            return "advance"
        is_inaccurate = self._history[-1] > config.stage_growth_threshold
        if self._has_improved(config.progress_factor, config.stage_intervals[is_inaccurate]):
            return "continue"
        return "grow" if can_grow and is_inaccurate else "advance"

    def _choose_final_action(self, can_grow: bool) -> Action:
        config = self._config
        if can_grow and not self._has_improved(config.progress_factor, config.growth_interval):
            self._plateaus.append(self._history[-1])
            is_ineffective = len(self._plateaus) > 2 and self._plateaus[-3] < config.min_growth_gain * self._history[-1]
            return "stalled" if is_ineffective else "grow"
        interval = max(config.stall_interval, len(self._history) // 3)
        return "continue" if self._has_improved(config.stall_factor, interval) else "stalled"

    def _has_improved(self, factor: float, round_count: int) -> bool:
        return len(self._history) <= round_count or self._history[-1 - round_count] > factor * self._history[-1]
