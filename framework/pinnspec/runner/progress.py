"""The state of a progress bar, for the command line and for notebooks."""

from collections import Counter
from collections.abc import Sequence

from pinnspec.runner.jobs import JobStarted
from pinnspec.training.events import Event, Progress
from pinnspec_storage import Run

DISPLAYED_METRICS = ("loss", "residual", "error", "estimated_error")


class ProgressTracker:
    """Follows one run's events."""

    def __init__(self) -> None:
        self._limits: tuple[float | None, ...] = (None, None)
        self._metrics: dict[str, float] = {}

    def track_event(self, event: Event) -> tuple[float | None, str] | None:
        """For a `Progress` event, returns the used fraction of the nearer limit (steps or time), and a summary."""
        if isinstance(event, JobStarted):
            self._limits = event.settings.get("training.steps"), event.settings.get("training.max_seconds")
        if not isinstance(event, Progress):
            return None
        self._metrics |= event.metrics
        fractions = [
            used / limit for used, limit in zip((event.step, event.seconds), self._limits, strict=True) if limit
        ]
        names = [name for name in DISPLAYED_METRICS if name in self._metrics]
        metrics = "".join(f"  {name.replace('_', ' ')} {self._metrics[name]:.1e}" for name in names)
        return max(fractions, default=None), f"step {event.step}  {event.seconds:.0f} s{metrics}"


def summarize_sweep(runs: Sequence[Run]) -> tuple[float, str]:
    """Returns the fraction of `runs` that have ended, and their number by status."""
    counts = ", ".join(f"{count} {status}" for status, count in Counter(run.status for run in runs).items())
    return sum(not run.active for run in runs) / max(len(runs), 1), counts
