"""The interface between the marching loop and the methods that train one slab."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pinnspec.networks.piecewise import Slab
from pinnspec.training.trainer import Trainer


@dataclass(frozen=True)
class TolerancePolicy:
    """How a fitter's passes are refined.

    Attributes:
        first: The tolerance of the first pass.
        minimum: The tolerance below which the fitter gains nothing.
        factors: The smallest and the largest factor on the tolerance from one pass to the next.
        first_length: The length of the first attempt, as a fraction of the interval.
        max_length: The longest slab, as a fraction of the interval.
        min_length: The shortest slab, as a fraction of the interval. It is accepted whatever its error.
        keeps_slabs: Whether a pass has the slabs of the pass before, so that it can start from their weights.
        has_size_limit: Whether a slab that misses its tolerance has the same error in every pass, as its network cannot
            grow. That error is then part of the estimate.
    """

    first: float
    minimum: float
    factors: tuple[float, float]
    first_length: float
    max_length: float
    min_length: float
    keeps_slabs: bool
    has_size_limit: bool = False


@dataclass(frozen=True)
class SlabRequest:
    """A slab to train.

    Attributes:
        start: The time at which it continues `previous`.
        end: Less than `start` when marching backwards.
        tolerance: The error that it may add, relative to its own scales.
        previous: The slab that ends at `start`; None at the initial time.
        first: The first slab; None at the initial time.
        coarse: The same slab in the pass before, if there is one.
    """

    start: float
    end: float
    tolerance: float
    previous: Slab | None
    first: Slab | None
    coarse: Slab | None


class SlabAttempt(NamedTuple):
    slab: Slab | None
    """None if training failed."""
    is_accurate: bool
    length_factor: float
    """The suggested ratio of the next attempt's length to this one's."""


class SlabFitter(ABC):
    """Trains one slab at a time."""

    policy: TolerancePolicy
    step_count = 0
    sampler_seconds = 0.0
    trainer: Trainer | None = None
    """The trainer of the latest round, if the fitter uses one."""

    def shorten_request(self, request: SlabRequest) -> SlabRequest:
        """Returns `request`, or the shorter slab that is to be trained in its place."""
        return request

    @abstractmethod
    def run_round(
        self, request: SlabRequest, max_steps: float, is_expired: Callable[[], bool]
    ) -> tuple[SlabAttempt | None, dict[str, float]]:
        """Takes at least one step. Returns the attempt, or None if the same request needs more rounds; and metrics."""

    def to_record(self) -> dict[str, Any]:
        return {"step_count": self.step_count, "sampler_seconds": self.sampler_seconds}

    def load_record(self, record: dict[str, Any], request: SlabRequest) -> None:
        self.step_count = record["step_count"]
        self.sampler_seconds = record["sampler_seconds"]
