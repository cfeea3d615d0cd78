"""Writes training events to the store from a background thread, so that the store never blocks training."""

import logging
import queue
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pinnspec.runner.jobs import JobStarted
from pinnspec.training.events import Checkpoint, Event, Note, Outcome, Progress, Snapshot
from pinnspec_storage import CheckpointRecord, HistoryBatch, Lease, LeaseLost, LogLine, Status, StoreError
from pinnspec_storage.checkpoints import write_checkpoint

logger = logging.getLogger(__name__)

WRITE_INTERVAL_SECONDS = 1.0
"""Each write also renews the heartbeat and polls the stop flag."""
WRITE_RETRY_TIMEOUT_SECONDS = 20.0
"""How long the final write is retried while the store is locked or full."""


def get_final_status(reason: str) -> Status:
    return "stopped" if reason == "stopped" else "finished"


class Recorder:
    """An event callback that buffers events and retries failed writes.

    Close it with `close_with_outcome` or `close_without_outcome`. `settings` are the run's settings at submission.
    """

    def __init__(
        self, lease: Lease, settings: dict[str, Any], write_timeout_seconds: float = WRITE_RETRY_TIMEOUT_SECONDS
    ) -> None:
        self._lease = lease
        self._write_timeout_seconds = write_timeout_seconds
        self._problem_settings = {key: value for key, value in settings.items() if key.startswith("problem")}
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._pending_start: JobStarted | None = None
        self._batch = HistoryBatch()
        self._latest_checkpoint: CheckpointRecord | None = None
        self._saved_checkpoint: CheckpointRecord | None = None
        self._last_write_failed = False
        self._stop_requested = threading.Event()
        self._closed = threading.Event()
        self._write_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_writer_loop, name=f"recorder of {lease.run}", daemon=True)
        self._thread.start()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Checkpoint):
            self._latest_checkpoint = CheckpointRecord(event.step, event.seconds, event.state, event.weights)
        else:
            self._events.put(event)
        if isinstance(event, JobStarted | Checkpoint):
            self._write_requested.set()

    def should_stop(self) -> bool:
        """Returns whether a stop was requested or the lease was lost."""
        return self._stop_requested.is_set()

    def close_with_outcome(self, outcome: Outcome) -> None:
        """Stores `outcome` and its weights. On failure, raises a `StoreError` that names the fallback checkpoint."""
        checkpoint = self._latest_checkpoint
        assert checkpoint is not None, "training reports a checkpoint before its outcome"
        self(Note(outcome.steps, outcome.message))
        try:
            self._flush_and_close(
                lambda: self._lease.record_outcome(
                    get_final_status(outcome.reason), outcome.to_record(), checkpoint.weights
                )
            )
        except StoreError as error:
            raise StoreError(f"{error}.\n{self._write_fallback_checkpoint(checkpoint)}") from error

    def close_without_outcome(self, status: Status, message: str) -> None:
        """Ends the run without an outcome. If this write fails too, the run is reported as interrupted."""
        with suppress(StoreError, LeaseLost):
            self._flush_and_close(lambda: self._lease.release_run(status, message))

    def _flush_and_close(self, write_final_status: Callable[[], None]) -> None:
        self._closed.set()
        self._write_requested.set()
        self._thread.join()
        deadline = time.monotonic() + self._write_timeout_seconds
        with suppress(StoreError):
            _retry_until_deadline(self._write_pending, deadline)
        _retry_until_deadline(write_final_status, deadline)

    def _run_writer_loop(self) -> None:
        while not self._closed.is_set():
            self._write_requested.clear()
            try:
                self._write_pending()
                self._last_write_failed = False
            except StoreError as error:
                if not self._last_write_failed:
                    logger.warning("%s. Training goes on, and its results are stored as soon as they can be.", error)
                self._last_write_failed = True
            except LeaseLost:
                self._stop_requested.set()
                return
            if not self._closed.is_set():
                self._write_requested.wait(WRITE_INTERVAL_SECONDS)

    def _write_pending(self) -> None:
        """Writes the history and then the checkpoint, so that a kill between the two leaves no gap in the curves."""
        checkpoint = self._latest_checkpoint
        try:
            self._write_history()
        except StoreError:
            self._save_checkpoint(checkpoint)
            raise
        self._save_checkpoint(checkpoint)

    def _write_history(self) -> None:
        while not self._events.empty():
            self._buffer_event(self._events.get())
        if started := self._pending_start:
            self._lease.record_start(
                after=started.after,
                resolved=started.resolved,
                settings=started.settings | self._problem_settings,
                device=started.device,
                threads=started.threads,
                environment=started.environment,
            )
            self._pending_start = None
        if self._lease.record_batch(self._batch):
            self._stop_requested.set()
        self._batch = HistoryBatch(summary_metrics=self._batch.summary_metrics)

    def _save_checkpoint(self, checkpoint: CheckpointRecord | None) -> None:
        if checkpoint and checkpoint is not self._saved_checkpoint:
            self._lease.save_checkpoint(checkpoint)
            self._saved_checkpoint = checkpoint

    def _buffer_event(self, event: Event) -> None:
        batch = self._batch
        match event:
            case JobStarted():
                self._pending_start = event
                batch.progress = [point for point in batch.progress if point[0] <= event.after]
                batch.snapshots = [snapshot for snapshot in batch.snapshots if snapshot[0] <= event.after]
                verb = "Started" if event.after < 0 else f"Resumed after step {event.after}"
                where = f"{event.device} in {event.precision}, with {event.threads} CPU thread(s)"
                self._buffer_event(Note(max(event.after, 0), f"{verb} on {where}."))
            case Progress(step, seconds, metrics):
                batch.progress.append((step, seconds, metrics))
                for name, value in metrics.items():
                    if name in ("error", "estimated_error", "residual"):
                        batch.summary_metrics[name] = value
                    elif name.startswith("unknown/"):
                        batch.summary_metrics.setdefault("unknowns", {})[name.removeprefix("unknown/")] = value
            case Snapshot(step, kind, columns):
                batch.snapshots.append((step, kind, columns))
            case Note(step, text):
                batch.log.append(LogLine(step, datetime.now(UTC), text))

    def _write_fallback_checkpoint(self, checkpoint: CheckpointRecord) -> str:
        resume_hint = f"Once that is mended, `pinnspec resume {self._lease.run}"
        if checkpoint is self._saved_checkpoint:
            return f"The run's weights are safe in its last checkpoint. {resume_hint}` completes it."
        for directory in (None, "."):
            with suppress(OSError):
                path = Path(tempfile.mkdtemp(prefix="pinnspec-", dir=directory)).absolute() / f"{self._lease.run}.zip"
                try:
                    write_checkpoint(path, checkpoint)
                except OSError:
                    path.parent.rmdir()
                    raise
                return f"The run's weights are safe in {path}. {resume_hint} --checkpoint {path}` completes it."
        return f"The last checkpoint could not be written anywhere. {resume_hint}` goes on from the one before, if any."


def _retry_until_deadline(write: Callable[[], None], deadline: float) -> None:
    """Calls `write` at least once, and retries on `StoreError` until the monotonic `deadline`."""
    while time.monotonic() < deadline:
        with suppress(StoreError):
            return write()
        time.sleep(WRITE_INTERVAL_SECONDS)
    return write()
