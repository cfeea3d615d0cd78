"""The store's input and output records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

Status = Literal["queued", "running", "finished", "stopped", "interrupted", "failed"]
ACTIVE_STATUSES: tuple[Status, ...] = ("queued", "running")


@dataclass(frozen=True)
class Submission:
    """A self-contained training request: the spec's source text and the contents of the files that it references."""

    name: str
    text: str
    """The spec's source text."""
    file: str = "spec.yaml"
    overrides: tuple[str, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    parent: str | None = None
    warm_start: bytes | None = None
    """The parent's weights, copied so that the parent may be deleted."""
    sweep: str | None = None
    variant: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """A snapshot of a run's status and summary metrics. During training, the metrics are the latest reported."""

    id: str
    name: str
    status: Status
    message: str
    """The stop reason and the evidence for the verdict, or the error message."""
    created: datetime
    steps: int
    seconds: float
    settings: dict[str, Any] = field(repr=False)
    """The methods' settings and the problem's overrides, by dotted key; as resolved, once the run has started."""
    fingerprint: str = field(repr=False)
    """Equal for runs that solve the same problem from the same data."""
    device: str | None = field(repr=False)
    threads: int | None = field(repr=False)
    parent: str | None = field(repr=False)
    sweep: str | None = field(repr=False)
    variant: tuple[str, ...] = field(repr=False)
    """The overrides that distinguish it within its sweep."""
    tags: tuple[str, ...] = field(repr=False)
    note: str = field(repr=False)
    stopping: bool = field(repr=False)
    """Whether it is running and a stop has been requested."""
    verdict: str | None = None
    error: float | None = None
    residual: float | None = None
    unknowns: dict[str, float] = field(default_factory=dict)
    family: dict[str, float] = field(default_factory=dict, repr=False)
    """The mean, worst and disparity of the errors over training and test tasks."""
    estimated_error: float | None = None
    """An estimate of `error` that does not use the reference."""
    estimated_errors: dict[str, float] = field(default_factory=dict, repr=False)
    """The same for each field."""
    cause: str | None = field(default=None, repr=False)
    """An identifier of why the verdict is unconverged."""
    outputs: dict[str, float | None] = field(default_factory=dict, repr=False)
    output_errors: dict[str, float | None] = field(default_factory=dict, repr=False)
    """The estimated absolute error of each output."""
    eigenvalues: dict[str, list[float]] = field(default_factory=dict, repr=False)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    @property
    def is_ill_posed(self) -> bool:
        """Whether the problem has no solution or many. `estimated_error` is then not a distance from a solution."""
        return self.cause in ("no-solution", "not-unique")

    def to_json(self) -> dict[str, Any]:
        """Serializes the run with the documented keys of `--json`."""
        return {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            "message": self.message,
            "created": self.created.isoformat(),
            "steps": self.steps,
            "seconds": self.seconds,
            "settings": self.settings,
            "fingerprint": self.fingerprint,
            "device": self.device,
            "threads": self.threads,
            "parent": self.parent,
            "sweep": self.sweep,
            "variant": self.variant,
            "tags": self.tags,
            "note": self.note,
            "stopping": self.stopping,
            **{name: getattr(self, name) for name in SUMMARY_METRIC_NAMES},
        }


SUMMARY_METRIC_NAMES = (
    "verdict",
    "error",
    "residual",
    "unknowns",
    "family",
    "estimated_error",
    "estimated_errors",
    "cause",
    "outputs",
    "output_errors",
    "eigenvalues",
)
"""The outcome keys that are copied to the `runs.figures` column, and from there to `Run` and its JSON.

Each is a field of `Run` with a default, which applies to outcomes that lack the key.
"""


@dataclass(frozen=True)
class RunDetails:
    """The fields of a run that are too large to load in a listing."""

    text: str
    file: str
    overrides: tuple[str, ...]
    resolved: str | None
    """The spec with all defaults resolved; None until the run has started."""
    environment: dict[str, Any]
    """Where it was last trained: `host`, `precision`, the number of `weights` and the libraries' `versions`."""
    outcome: dict[str, Any] | None
    """The serialized training result; None unless the status is finished or stopped."""

    def to_json(self) -> dict[str, Any]:
        """Serializes the details with the documented keys of `show --json`."""
        return {
            "text": self.text,
            "file": self.file,
            "overrides": self.overrides,
            "resolved": self.resolved,
            "environment": self.environment,
            "outcome": self.outcome,
        }


class Curve(NamedTuple):
    """One metric's history, ordered by step. Each array has shape (point_count,)."""

    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


class LogLine(NamedTuple):
    step: int
    time: datetime
    text: str

    def to_json(self) -> dict[str, Any]:
        return {"step": self.step, "time": str(self.time), "text": self.text}


class Study(NamedTuple):
    """The result of `calibrate`, `optimize` or `propagate`, as their `--json` prints it."""

    kind: str
    created: datetime
    result: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "created": self.created.isoformat(), "result": self.result}


@dataclass(frozen=True)
class CheckpointRecord:
    """A checkpoint: the serialized training state, and the best weights so far."""

    step: int
    seconds: float
    state: bytes
    weights: bytes


@dataclass
class HistoryBatch:
    """The history reported since the last write."""

    progress: list[tuple[int, float, Mapping[str, float]]] = field(default_factory=list)
    """Step, seconds and metrics."""
    snapshots: list[tuple[int, str, Mapping[str, np.ndarray]]] = field(default_factory=list)
    """Step, kind and columns."""
    log: list[LogLine] = field(default_factory=list)
    summary_metrics: dict[str, Any] = field(default_factory=dict)
    """The latest values of `SUMMARY_METRIC_NAMES`."""
