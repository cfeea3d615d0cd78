"""The strategy interface: what a round trains, and what the result is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from pinnspec.estimation.error_estimate import ErrorEstimate
from pinnspec.models.surrogate import Surrogate
from pinnspec.training.events import Reason
from pinnspec.training.trainer import Trainer


class Strategy(ABC):
    """Drives one trainer, or several in turn. Only a time limit makes it read the clock, so that other runs repeat."""

    trainer: Trainer | None = None
    """The trainer of the latest round. The time slabs of an ODE need none."""
    stop_reason: Reason | None = None
    """Set once there is nothing more to gain."""
    final_estimate: ErrorEstimate | None = None
    """After `finish_training`, the estimated error of a solution without parameters, if it is known already."""
    get_elapsed_seconds: Callable[[], float] = staticmethod(lambda: 0.0)
    """Reads the clock that `training.max_seconds` limits. The solver sets it."""

    @property
    @abstractmethod
    def step(self) -> int:
        """The number of optimizer steps so far."""

    @property
    @abstractmethod
    def sampler_seconds(self) -> float:
        """The time spent in point and task samplers so far."""

    @abstractmethod
    def run_round(self, max_steps: float, is_expired: Callable[[], bool]) -> dict[str, float]:
        """Does a bounded amount of work. Returns the metrics of its steps, or nothing if it took none."""

    def predict_finish_seconds(self, step_seconds: float) -> float:
        """Returns the time to reserve for `finish_training`, where one optimizer step takes `step_seconds`."""
        return 0.0

    def finish_training(self) -> None:  # noqa: B027
        """Improves the best solution after the last round, in a way that `to_record` does not reflect."""

    @abstractmethod
    def get_surrogate(self, best: bool = True) -> Surrogate:
        """Returns the best solution so far, or the current one."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Returns all that `load_record` needs to resume exactly."""

    @abstractmethod
    def load_record(self, record: dict[str, Any]) -> None: ...
