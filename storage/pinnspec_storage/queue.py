"""The run queue: submitting, claiming, stopping and requeueing runs."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from pinnspec_storage.checkpoints import CheckpointDirectory
from pinnspec_storage.database import Database
from pinnspec_storage.errors import RunError
from pinnspec_storage.lease import Lease
from pinnspec_storage.records import Submission
from pinnspec_storage.rows import insert_run, select_run
from pinnspec_storage.tables import details, preferences, runs
from pinnspec_storage.workers import Worker, register_worker

_IS_CLAIMABLE = (runs.c.status == "queued") & runs.c.worker.is_(None)
SPEC_BACKUP_KEY = "spec_before_extension"
"""The key of a run's `environment` that holds its former limits, from requeueing until training replaces it."""


class WaitingRun(NamedTuple):
    run: str
    concurrency: int | None
    threads: int | None
    """The thread count of its earlier training, if any."""


class Queue:
    """Any worker may claim a queued run, unless the run is reserved for one `worker`.

    `concurrency` overrides the worker limit for one run: the number of simultaneous runs, itself included.
    """

    def __init__(self, database: Database, checkpoints: Callable[[str], CheckpointDirectory]) -> None:
        self._database = database
        self._checkpoints = checkpoints

    def register_worker(self) -> AbstractContextManager[Worker]:
        """Registers this process as a worker. Runs that it still holds on exit become interrupted."""
        return register_worker(self._database.home)

    def add_runs(
        self, submissions: Iterable[Submission], worker: Worker | None = None, concurrency: int | None = None
    ) -> list[str]:
        """Queues `submissions` atomically, and returns their run ids."""
        with self._database.write() as connection:
            return [
                insert_run(connection, submission, _make_queued_columns(worker, concurrency))
                for submission in submissions
            ]

    def requeue_run(self, run: str, worker: Worker | None = None, concurrency: int | None = None, **spec: Any) -> None:
        """Requeues an ended run, replacing its `overrides` and `resolved` spec if they are passed."""
        with self._database.write() as connection:
            if (current := select_run(connection, self._database.home, run)).active:
                raise RunError(f"run {run} is already {current.status}")
            connection.execute(update(runs).where(runs.c.id == run).values(_make_queued_columns(worker, concurrency)))
            if spec:
                row = connection.execute(select(details).where(details.c.run == run)).one()
                backup = {SPEC_BACKUP_KEY: {"overrides": row.overrides, "resolved": row.resolved}}
                spec["environment"] = backup | row.environment
                connection.execute(update(details).where(details.c.run == run).values(spec))

    def list_waiting_runs(self) -> list[WaitingRun]:
        """Returns the unreserved queued runs, oldest first."""
        with self._database.read() as connection:
            query = select(runs.c.id, runs.c.concurrency, runs.c.threads).where(_IS_CLAIMABLE).order_by(runs.c.number)
            return [WaitingRun(*row) for row in connection.execute(query)]

    def claim_run(self, run: str, worker: Worker) -> Lease | None:
        """Marks a queued run as running. Returns None if it has been stopped, deleted or claimed."""
        claim = update(runs).where(runs.c.id == run, _IS_CLAIMABLE | (runs.c.worker == worker.token))
        checkpoints = self._checkpoints(run)
        with self._database.write() as connection:
            if not connection.execute(claim.values(status="running", **worker.make_lease_columns())).rowcount:
                return None
            checkpoints.directory.mkdir(parents=True, exist_ok=True)
        return Lease(self._database, checkpoints, run, worker)

    def update_heartbeat(self, worker: Worker) -> None:
        """Renews the heartbeat of every run that `worker` has reserved or claimed."""
        with self._database.write() as connection:
            connection.execute(update(runs).where(runs.c.worker == worker.token).values(worker.make_lease_columns()))

    def request_stop(self, *ids: str) -> None:
        """Dequeues queued runs, and flags running ones to stop at the end of their round."""
        with self._database.write() as connection:
            for run in ids:
                run_update = update(runs).where(runs.c.id == run)
                stopped_columns = {"status": "stopped", "message": "Stopped while it was queued.", "worker": None}
                if connection.execute(run_update.where(runs.c.status == "queued").values(stopped_columns)).rowcount:
                    _cancel_extension(connection, run)
                connection.execute(run_update.where(runs.c.status == "running").values(stopping=True))

    def mark_failed(self, run: str, message: str) -> None:
        """Marks a waiting run as failed, because its worker could not be started."""
        with self._database.write() as connection:
            connection.execute(
                update(runs).where(runs.c.id == run, _IS_CLAIMABLE).values(status="failed", message=message)
            )

    def get_worker_limit(self) -> int | None:
        """Returns the user's limit on simultaneous runs, or None if it is not set."""
        with self._database.read() as connection:
            return connection.scalar(select(preferences.c.value).where(preferences.c.name == "workers"))

    def set_worker_limit(self, workers: int) -> None:
        with self._database.write() as connection:
            connection.execute(insert(preferences).prefix_with("OR REPLACE"), {"name": "workers", "value": workers})


def _cancel_extension(connection: Connection, run: str) -> None:
    """If a dequeued run had finished before, restores its status and the limits that it finished with."""
    row = connection.execute(select(details).where(details.c.run == run)).one()
    if row.outcome and row.outcome["reason"] != "stopped":
        environment = dict(row.environment)
        spec = environment.pop(SPEC_BACKUP_KEY, {})
        connection.execute(update(details).where(details.c.run == run).values(environment=environment, **spec))
        connection.execute(
            update(runs).where(runs.c.id == run).values(status="finished", message=row.outcome["message"])
        )


def _make_queued_columns(worker: Worker | None, concurrency: int | None) -> dict[str, Any]:
    lease_columns = worker.make_lease_columns() if worker else {"worker": None}
    return {"status": "queued", "message": "", "stopping": False, "concurrency": concurrency, **lease_columns}
