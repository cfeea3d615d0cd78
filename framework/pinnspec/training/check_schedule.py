"""When a solution is corrected, and how wide each correction is.

A correction's error falls with a power of its column count, and its cost grows with the cube. So each one gets a share
of the work that training has done. Work is an operation count, so that runs repeat; only a time limit reads the clock.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from pinnspec.analysis.linearity import is_linear_system
from pinnspec.estimation.correction_size import CorrectionSize, PointCost
from pinnspec.training.defaults import DEFAULT_TARGET_ERROR
from pinnspec.training.trainer import Trainer

_NONLOCAL_SLOWDOWN = 1.7
_BLOCK_TIME_FRACTION = 0.75
"""Of the time left. The cost of a block-sparse solve depends on its fill-in, and so is predicted less well."""
_DEFAULT_SECONDS_PER_WORK = 1 / 30e9
"""Until a round has been timed: a slow CPU core."""


@dataclass
class ScheduleState:
    """The counters of a `CheckSchedule`, and the last check's results. The names are part of the checkpoint format."""

    round_count: int = 0
    last_round: int = 0
    training_work: float = 0.0
    correction_work: float = 0.0
    column_count: int = 0
    """Of the last correction; 0 before the first."""
    error: float = math.inf
    residual: float = math.inf
    """The validation residual before that correction."""
    gain: float = math.inf
    """The factor by which it reduced the residual."""
    miss_count: int = 0
    """The number of checks that were predicted to meet the target, and did not."""


class CheckSchedule:
    """Plans the checks of one trainer.

    Args:
        trainer: Its state is read, and never changed.
        target_error: None if no check can end the run.
        get_elapsed_seconds: Reads the clock that `training.max_seconds` limits.
    """

    def __init__(self, trainer: Trainer, target_error: float | None, get_elapsed_seconds: Callable[[], float]) -> None:
        self._trainer = trainer
        self._config = trainer.config.error_control
        self._target_error = target_error
        self._get_elapsed_seconds = get_elapsed_seconds
        self._max_seconds = trainer.config.training.max_seconds or math.inf
        system = trainer.problem.system
        self._input_count = len(system.coordinates) + len(system.parameters)
        self._column_order = max(self._config.column_order / self._input_count - 1, 1)
        self._is_linear = is_linear_system(system)
        correction = self._correction_config = trainer.config.correction
        # The Jacobian of an integral is formed in all weights, whose number grows with the square of the width.
        self._is_nonlocal = any(block.expressions.nonlocal_plan for block in trainer.problem.blocks)
        if self._is_nonlocal:
            self._correction_config = replace(correction, max_width_factor=correction.width_factor)
        self.state = ScheduleState()
        self._size: tuple[object, CorrectionSize] | None = None
        """The sizes, with the model that they belong to."""
        self._timed_work = 0.0
        self._timed_seconds = 0.0
        self._correction_seconds_per_work: float | None = None
        self._is_promising = False

    def record_round(self, work: float, seconds: float) -> None:
        self.state.round_count += 1
        self.state.training_work += work
        self._timed_work += work
        self._timed_seconds += seconds

    def record_correction_time(self, width: int, seconds: float) -> None:
        if work := self._predict_work(width):
            self._correction_seconds_per_work = seconds / work

    def record_check(self, width: int, error: float, gain: float) -> None:
        """Records the check that `plan_check` asked for, with its estimated `error`."""
        state = self.state
        size = self._get_size()
        state.miss_count += self._is_promising and state.column_count > 0
        state.last_round = state.round_count
        state.correction_work += self._predict_work(width)
        state.column_count = size.count_columns(width)
        state.error = error
        state.residual = self._trainer.state.best_residual
        state.gain = gain

    def plan_check(self) -> int | None:
        """Returns the correction's width if a check is due."""
        config = self._config
        state = self.state
        rounds_since = state.round_count - state.last_round
        if self._target_error is None or rounds_since < config.min_interval:
            return None
        width = None
        if rounds_since >= config.interval_fraction * state.last_round:
            width = self._find_promising_width(self._target_error)
        self._is_promising = width is not None
        if width is None and rounds_since >= max(config.max_interval, state.last_round):
            width = self._get_routine_width()
        return width if width and self._is_worth_time(width) else None

    def predict_final_seconds(self) -> float:
        """Returns the part of the time limit to reserve for the final correction."""
        if not self._trainer.config.training.correct or math.isinf(self._max_seconds):
            return 0.0
        # This share minimizes an error that falls with the time of training, and with the column order of a correction.
        share = self._column_order / (self._column_order + 3)
        min_share, max_share = self._config.final_time_fractions
        width = self._find_width_within(
            self._max_seconds * (min(share, max_share) if self._is_effective else min_share)
        )
        return 0.0 if width is None else self._predict_seconds(width)

    def plan_final_correction(self, is_out_of_time: bool) -> int | None:
        """Returns the final width, or None if none fits. With `is_out_of_time` it takes all that is left."""
        seconds = self._max_seconds - self._get_elapsed_seconds()
        fraction = _BLOCK_TIME_FRACTION if self._get_size().is_block_sparse else 1.0
        width = self._find_width_within(fraction * seconds) or self._find_width_within(seconds)
        return width if width is None or is_out_of_time else min(width, self._get_routine_width())

    def to_record(self) -> dict[str, Any]:
        return asdict(self.state)

    def load_record(self, record: dict[str, Any]) -> None:
        self.state = ScheduleState(
            **{item.name: record[item.name] for item in fields(self.state) if item.name in record}
        )

    @property
    def _point_cost(self) -> PointCost:
        value_count = self._trainer.validation.values_per_point * (_NONLOCAL_SLOWDOWN if self._is_nonlocal else 1)
        return PointCost(value_count, len(self._trainer.problem.system.equations))

    @property
    def _is_effective(self) -> bool:
        """Whether a wide correction is expected to be worth its cost."""
        config = self._config
        state = self.state
        residual = self._trainer.state.best_residual
        if state.column_count and state.gain >= config.min_gain:
            return True
        if state.column_count and state.residual < config.max_gain_residual_ratio * residual:
            return False
        return self._is_linear or residual < config.max_linearizable_residual

    def _is_worth_time(self, width: int) -> bool:
        """Under a time limit, a check takes its time from training, and must leave enough for the final correction."""
        seconds = self._predict_seconds(width)
        is_predicted = self._is_promising and self.state.column_count > 0
        end_seconds = self._get_elapsed_seconds() + seconds
        is_early = self._is_promising and end_seconds <= self._config.early_time_fraction * self._max_seconds
        is_short = seconds <= self._config.check_time_fractions[is_predicted] * self._max_seconds
        return (is_early or is_short) and end_seconds + self.predict_final_seconds() <= self._max_seconds

    def _find_promising_width(self, target_error: float) -> int | None:
        """Returns a width that is predicted to meet `target_error`, if the work so far justifies it."""
        config = self._config
        state = self.state
        residual = self._trainer.state.best_residual
        is_corrected = self._trainer.config.training.correct
        if not state.column_count:
            thresholds = config.first_check_residuals
            threshold = thresholds[min(self._input_count, len(thresholds)) - 1]
            threshold *= max(target_error / DEFAULT_TARGET_ERROR, 1)
            return self._get_routine_width() if residual <= (threshold if is_corrected else target_error) else None
        residual_ratio = residual / max(state.residual, 1e-300)
        error = config.progress_factor * state.error * residual_ratio ** (config.residual_order if is_corrected else 1)
        if not is_corrected or state.error >= 1 or not self._is_effective:
            return self._get_routine_width() if error <= target_error else None

        size = self._get_size()
        order = self._column_order * config.miss_factor**state.miss_count
        min_width = self._get_routine_width()
        work = config.max_work_fraction * state.training_work - state.correction_work
        work = min(work, config.check_time_fractions[True] * self._max_seconds / self._get_seconds_per_work())
        max_width = max(size.find_affordable_width(self._point_cost, work) or 0, min_width)
        errors = {
            width: error * (state.column_count / size.count_columns(width)) ** order
            for width in range(min_width, max_width + 1)
        }
        if errors[max_width] > target_error:
            return None
        return next((width for width in errors if config.max_scatter * errors[width] <= target_error), max_width)

    def _get_routine_width(self) -> int:
        """No correction has fewer columns than the last, so that their estimates can be compared."""
        size = self._get_size()
        work = self._config.routine_work_fraction * self.state.training_work
        width = max(size.find_affordable_width(self._point_cost, work) or 0, size.default_width)
        while width < size.max_width and size.count_columns(width) < self.state.column_count:
            width += 1
        return width

    def _find_width_within(self, seconds: float) -> int | None:
        return self._get_size().find_affordable_width(self._point_cost, seconds / self._get_seconds_per_work())

    def _predict_work(self, width: int) -> float:
        is_corrected = self._trainer.config.training.correct
        return self._get_size().predict_work(self._point_cost, width) if is_corrected else 0.0

    def _predict_seconds(self, width: int) -> float:
        return self._predict_work(width) * self._get_seconds_per_work()

    def _get_seconds_per_work(self) -> float:
        seconds_per_work = self._timed_seconds / self._timed_work if self._timed_work else _DEFAULT_SECONDS_PER_WORK
        if self._correction_seconds_per_work:  # One correction is too short a sample to replace training's rate.
            seconds_per_work = math.sqrt(seconds_per_work * self._correction_seconds_per_work)
        return self._config.time_margin * seconds_per_work

    def _get_size(self) -> CorrectionSize:
        surrogate = self._trainer.get_surrogate()
        if self._size is None or self._size[0] is not surrogate.model:
            self._size = (surrogate.model, CorrectionSize(surrogate, self._correction_config))
        return self._size[1]
