"""The events that training reports, as plain values. This module does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Verdict = Literal["verified", "converged", "unconverged"]
Reason = Literal["converged", "stalled", "complete", "steps", "time", "stopped"]


@dataclass(frozen=True)
class Started:
    """The run is set up."""

    resolved: str
    """The spec, as YAML, with every choice filled in."""
    device: str
    precision: str
    weights: int
    """How many there are to train, at the start."""


@dataclass(frozen=True)
class Progress:
    """Measurements after a step. A step is reported once, and a metric may be missing from any report.

    The metrics are `loss`, `loss/TERM`, `residual` (the mean size at independent points), `error` and `mse`
    (against the reference), `estimated_error`, `residual_variance`, `unknown/NAME`, `damping`, `window` and `weights`.
    """

    step: int
    seconds: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Snapshot:
    """Columns of equal length that show the samplers' state. A run makes a few dozen of each kind.

    `points` has a column per coordinate and parameter, in the user's units, and `@density` where the sampler knows
    it (1 is uniform). `tasks` has a row per task: a column per parameter, `@probability` and `@count`.
    """

    step: int
    kind: Literal["points", "tasks"]
    columns: dict[str, np.ndarray]


@dataclass(frozen=True)
class Note:
    """A line for the run's log."""

    step: int
    text: str


@dataclass(frozen=True)
class Checkpoint:
    """All of the run's state, and its best weights so far, each as a safetensors file.

    A run resumed from `state` reports only steps after `step`.
    """

    step: int
    seconds: float
    state: bytes
    weights: bytes


Event = Started | Progress | Snapshot | Note | Checkpoint
EventCallback = Callable[[Event], None]


@dataclass(frozen=True)
class TaskResult:
    """How well one task of a family is solved."""

    parameters: dict[str, float]
    is_training_task: bool
    """Whether it was a training task."""
    residual: float
    error: float | None
    adaptation_seconds: float
    """The cost of fine-tuning to it."""
    estimated_error: float | None = None

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form."""
        return {
            "parameters": self.parameters,
            "seen": self.is_training_task,
            "residual": self.residual,
            "error": self.error,
            "adaptation_seconds": self.adaptation_seconds,
            "estimated_error": self.estimated_error,
        }


@dataclass(frozen=True)
class Outcome:
    """How a run ended. Its weights are those of the last `Checkpoint`, which is reported just before."""

    reason: Reason
    verdict: Verdict
    message: str
    """The reason and the verdict in a sentence or two, with the evidence."""
    steps: int
    seconds: float
    sampler_seconds: float
    """The part of `seconds` spent in the point and task samplers."""
    residual: float
    """The mean size of the scaled residuals at fresh points, with the terms weighted as in the loss."""
    residuals: dict[str, float]
    """The same for each term."""
    error: float | None
    """Relative L2 error of the worst field against the reference; for a family, at the worst unseen task."""
    mse: float | None
    errors: dict[str, float]
    """The same for each field."""
    unknowns: dict[str, float]
    standard_errors: dict[str, float]
    tasks: list[TaskResult]
    """Empty unless the problem is a family."""
    family: dict[str, float]
    """`train_mean`, `train_worst`, `train_disparity` and the same with `test_`: errors over the tasks above."""
    outputs: dict[str, float | None] = field(default_factory=dict)
    """None for an output that depends on time or on the parameters, or is not finite."""
    output_errors: dict[str, float | None] = field(default_factory=dict)
    eigenvalues: dict[str, list[float]] = field(default_factory=dict)
    """The eigenvalue's name, with its value in each mode, in ascending order."""
    estimated_error: float | None = None
    """An estimate of `error` that does not use the reference; None if none can be made."""
    estimated_errors: dict[str, float] = field(default_factory=dict)
    """The same for each field."""
    cause: str | None = None
    """Why the verdict is `unconverged`, in a few words."""

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form."""
        return {
            "reason": self.reason,
            "verdict": self.verdict,
            "message": self.message,
            "steps": self.steps,
            "seconds": self.seconds,
            "sampler_seconds": self.sampler_seconds,
            "residual": self.residual,
            "residuals": self.residuals,
            "error": self.error,
            "mse": self.mse,
            "errors": self.errors,
            "unknowns": self.unknowns,
            "standard_errors": self.standard_errors,
            "tasks": [task.to_record() for task in self.tasks],
            "family": self.family,
            "outputs": self.outputs,
            "output_errors": self.output_errors,
            "eigenvalues": self.eigenvalues,
            "estimated_error": self.estimated_error,
            "estimated_errors": self.estimated_errors,
            "cause": self.cause,
        }
