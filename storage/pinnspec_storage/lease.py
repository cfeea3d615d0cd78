"""Exclusive write access to one run's results."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, select, update

from pinnspec_storage import history
from pinnspec_storage.checkpoints import CheckpointDirectory
from pinnspec_storage.database import Database
from pinnspec_storage.errors import LeaseLost
from pinnspec_storage.records import SUMMARY_METRIC_NAMES, CheckpointRecord, HistoryBatch, Status
from pinnspec_storage.tables import details, runs
from pinnspec_storage.weights import delete_weights, write_weights
from pinnspec_storage.workers import Worker

LOCK_TIMEOUT_SECONDS = 2.0
"""Lock timeout of one write. The caller buffers what it could not write, and retries."""


class Lease:
    """A worker's claim on a running run. Each write renews the heartbeat, or raises `LeaseLost`."""

    def __init__(self, database: Database, checkpoints: CheckpointDirectory, run: str, worker: Worker) -> None:
        self.run = run
        self._database = database
        self._checkpoints = checkpoints
        self._worker = worker

    def record_start(
        self,
        *,
        after: int,
        resolved: str,
        settings: Mapping[str, Any],
        device: str,
        threads: int,
        environment: Mapping[str, Any],
    ) -> None:
        """Records that training starts at step `after + 1`, and deletes the later history and the outcome."""
        with self._open_transaction() as connection:
            history.truncate_history(connection, self.run, after)
            delete_weights(connection, self.run, "final")
            self._update_run(
                connection, settings=settings, device=device, threads=threads, figures={}, steps=max(after, 0)
            )
            self._update_details(connection, resolved=resolved, environment=environment, outcome=None)

    def record_batch(self, batch: HistoryBatch) -> bool:
        """Writes `batch`, and returns whether a stop has been requested."""
        with self._open_transaction() as connection:
            history.append_batch(connection, self.run, batch)
            if batch.progress:
                step, seconds, _ = batch.progress[-1]
                self._update_run(connection, steps=step, seconds=seconds, figures=batch.summary_metrics)
            return bool(connection.scalar(select(runs.c.stopping).where(runs.c.id == self.run)))

    def save_checkpoint(self, checkpoint: CheckpointRecord) -> None:
        """Writes a checkpoint file. Does not access the database."""
        self._checkpoints.save_checkpoint(checkpoint)

    def record_outcome(self, status: Status, outcome: Mapping[str, Any], best_weights: bytes) -> None:
        """Ends the run, storing `outcome` and `best_weights` in one transaction."""
        with self._open_transaction() as connection:
            write_weights(connection, self.run, "final", best_weights)
            self._update_details(connection, outcome=outcome)
            summary_metrics = {name: outcome[name] for name in SUMMARY_METRIC_NAMES if name in outcome}
            self._update_run(connection, figures=summary_metrics, steps=outcome["steps"], seconds=outcome["seconds"])
            self._update_run(connection, status=status, message=outcome["message"], worker=None, stopping=False)

    def release_run(self, status: Status, message: str) -> None:
        """Ends the run without an outcome."""
        with self._open_transaction() as connection:
            self._update_run(connection, status=status, message=message, worker=None, stopping=False)

    @contextmanager
    def _open_transaction(self) -> Iterator[Connection]:
        with self._database.write(LOCK_TIMEOUT_SECONDS) as connection:
            heartbeat_update = update(runs).where(runs.c.id == self.run, runs.c.worker == self._worker.token)
            if not connection.execute(heartbeat_update.values(self._worker.make_lease_columns())).rowcount:
                raise LeaseLost(f"run {self.run} was deleted, or taken over by another process, while it trained")
            yield connection

    def _update_run(self, connection: Connection, **values: Any) -> None:
        connection.execute(update(runs).where(runs.c.id == self.run).values(values))

    def _update_details(self, connection: Connection, **values: Any) -> None:
        connection.execute(update(details).where(details.c.run == self.run).values(values))
