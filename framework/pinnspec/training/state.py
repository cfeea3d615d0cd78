"""The checkpoint: all that is needed to resume a run exactly."""

from dataclasses import dataclass
from typing import Any

from pinnspec.problem.scales import Scales
from pinnspec.training.events import Reason


@dataclass(frozen=True)
class TrainingState:
    """The state of a `Solver` between two rounds.

    Attributes:
        scales: The field scales that the weights assume.
        elapsed_seconds: The training time so far.
        round_count: The number of rounds that took steps.
        stop_reason: Why training ended, or None if it has not.
        limits: The stopping rules under which it ended. With other ones, a finished run continues.
        strategy: The strategy's record, with its weights, optimizers and samplers.
    """

    scales: Scales
    elapsed_seconds: float
    round_count: int
    stop_reason: Reason | None
    limits: list[float | None]
    strategy: dict[str, Any]

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. Its keys are part of the checkpoint format."""
        return {
            "scales": self.scales.to_record(),
            "seconds": self.elapsed_seconds,
            "rounds": self.round_count,
            "reason": self.stop_reason,
            "limits": self.limits,
            "trainer": self.strategy,
        }

    @staticmethod
    def from_record(record: dict[str, Any]) -> "TrainingState":
        """The inverse of `to_record`."""
        scales = Scales.from_record(record["scales"])
        return TrainingState(
            scales, record["seconds"], record["rounds"], record["reason"], record["limits"], record["trainer"]
        )
