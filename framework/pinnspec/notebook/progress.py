"""A progress bar that updates one output of a notebook cell. It needs no widget extension."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING, Any

from pinnspec.notebook.display import get_kernel_shell
from pinnspec_storage import Run

if TYPE_CHECKING:
    from pinnspec.runner.sweeps import SweepCallback
    from pinnspec.training.events import Event, EventCallback

UPDATE_INTERVAL_SECONDS = 0.25


@contextmanager
def show_training_progress(callback: EventCallback | None) -> Iterator[EventCallback | None]:
    """Yields `callback` or, in a notebook, a callback that also updates a progress bar."""
    if get_kernel_shell() is None:
        yield callback
        return
    from pinnspec.runner.progress import ProgressTracker

    tracker = ProgressTracker()
    with _open_progress_bar() as update_bar:

        def handle_event(event: Event) -> None:
            if progress := tracker.track_event(event):
                update_bar(*progress)
            if callback:
                callback(event)

        yield handle_event


@contextmanager
def show_sweep_progress(callback: SweepCallback | None) -> Iterator[SweepCallback | None]:
    """As `show_training_progress`, for a sweep."""
    if get_kernel_shell() is None:
        yield callback
        return
    from pinnspec.runner.progress import summarize_sweep

    with _open_progress_bar() as update_bar:

        def handle_runs(runs: list[Run]) -> None:
            update_bar(*summarize_sweep(runs))
            if callback:
                callback(runs)

        yield handle_runs


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[float | None, str], None]]:
    """Yields a function that takes the completed fraction, if it is known, and a text. The bar is removed on exit."""
    from IPython.display import display

    def format_bar(fraction: float | None, text: str) -> dict[str, Any]:
        value = "" if fraction is None else f' value="{min(fraction, 1):.3f}"'
        return {"text/html": f"<progress{value}></progress> <code>{escape(text)}</code>", "text/plain": text}

    handle = display(format_bar(None, "Setting up"), raw=True, display_id=True)
    next_update_time = 0.0

    def update_bar(fraction: float | None, text: str) -> None:
        nonlocal next_update_time
        if time.monotonic() >= next_update_time:
            next_update_time = time.monotonic() + UPDATE_INTERVAL_SECONDS
            handle.update(format_bar(fraction, text), raw=True)

    try:
        yield update_bar
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)
