"""Progress on standard error: a live bar in a terminal, or a periodic line in a log file."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from pinnspec.cli.terminal import make_console, print_message
from pinnspec.runner.jobs import JobStarted
from pinnspec.runner.progress import ProgressTracker, summarize_sweep
from pinnspec.training.events import Event, Note
from pinnspec_storage import Run

LOG_INTERVAL_SECONDS = 10.0


class ProgressBar:
    def __init__(self, display: progress.Progress) -> None:
        self._display = display
        self._task = display.add_task("Setting up", total=None)
        self._last_log_time = time.monotonic()

    def update_progress(self, fraction: float | None, text: str) -> None:
        self._display.update(self._task, description=text, completed=fraction, total=None if fraction is None else 1)
        if self._display.disable and time.monotonic() > self._last_log_time + LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            print_message(text)


@contextmanager
def open_progress_bar() -> Iterator[ProgressBar]:
    error_console = make_console(stderr=True)
    columns = progress.BarColumn(16), progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(
        *columns, console=error_console, transient=True, refresh_per_second=4, disable=not error_console.is_terminal
    ) as display:
        yield ProgressBar(display)


class TrainingProgressCallback:
    """Prints a run's log messages, and updates the progress bar."""

    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar
        self._tracker = ProgressTracker()

    def __call__(self, event: Event) -> None:
        match event:
            case JobStarted(settings=settings):
                methods = f"{settings['model.kind']} with {event.weights:,} weights, {settings['points.kind']} points"
                if settings["training.slabs"] == "separable":
                    methods = "separable time slabs"
                print_message(f"Run {event.run}: {methods}, {event.precision} on {event.device}", "dim")
            case Note(step, text):
                print_message(f"step {step}: {text}", "dim")
        if state := self._tracker.track_event(event):
            self._bar.update_progress(*state)


def show_sweep_progress(bar: ProgressBar, runs: list[Run]) -> None:
    bar.update_progress(*summarize_sweep(runs))
