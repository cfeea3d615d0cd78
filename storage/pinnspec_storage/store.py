"""Reading, annotating and deleting runs."""

import os
import shutil
import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from sqlalchemy import delete, insert, select, update

from pinnspec_storage import history, tables
from pinnspec_storage.checkpoints import CheckpointDirectory
from pinnspec_storage.database import Database
from pinnspec_storage.errors import RunError
from pinnspec_storage.queue import SPEC_BACKUP_KEY, Queue
from pinnspec_storage.records import ACTIVE_STATUSES, Curve, LogLine, Run, RunDetails, Status, Study
from pinnspec_storage.rows import select_run, select_runs
from pinnspec_storage.tables import contents, runs
from pinnspec_storage.weights import Role, read_weights


class Store:
    """The runs in the directory `home`: by default `$PINNSPEC_HOME`, or else the user's data directory.

    Thread-safe: no connection is held between calls. Methods take a full run id, except `find_run`.
    """

    def __init__(self, home: Path | str | None = None) -> None:
        directory = home or os.environ.get("PINNSPEC_HOME") or platformdirs.user_data_path("pinnspec", appauthor=False)
        self.home = Path(directory).expanduser().absolute()
        self._database = Database(self.home)
        self.queue = Queue(self._database, self.get_checkpoints)

    def list_runs(
        self, *, sweep: str | None = None, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        """Returns the matching runs, newest first."""
        where = [runs.c.sweep == _replace_surrogates(sweep)] if sweep else []
        if status:
            where.append(runs.c.status.in_((status, *ACTIVE_STATUSES) if status == "interrupted" else (status,)))
        with self._database.read() as connection:
            matches = select_runs(connection, self.home, *where, limit=None if status else limit)
        return [run for run in matches if status in (None, run.status)][:limit]

    def find_run(self, name: str) -> Run:
        """Returns the run identified by `name`: an id, a unique prefix of one, or `latest`."""
        prefix = _replace_surrogates(name).strip().lower()
        with self._database.read() as connection:
            if prefix == "latest":
                matches = select_runs(connection, self.home, limit=1)
            else:
                matches = select_runs(connection, self.home, runs.c.id.between(prefix, prefix + "~"), limit=5)
        if not matches or not prefix:
            raise RunError(f"there is no run '{name}' in {self.home}; `pinnspec list` shows the runs")
        if len(matches) > 1:
            raise RunError(f"'{name}' starts several ids, such as {', '.join(run.id for run in matches)}")
        return matches[0]

    def get_details(self, run: str) -> RunDetails:
        with self._database.read() as connection:
            row = connection.execute(select(tables.details).where(tables.details.c.run == run)).first()
        if row is None:
            raise RunError(f"there is no run {run}")
        environment = {key: value for key, value in row.environment.items() if key != SPEC_BACKUP_KEY}
        return RunDetails(row.text, row.file, tuple(row.overrides), row.resolved, environment, row.outcome)

    def get_files(self, run: str) -> dict[str, bytes]:
        """Returns the contents of the files that the spec references, by their names in the spec."""
        query = select(tables.files.c.name, contents.c.content).join(contents).where(tables.files.c.run == run)
        with self._database.read() as connection:
            return {row.name: row.content for row in connection.execute(query)}

    def get_file_digests(self, run: str) -> dict[str, str]:
        """Returns the SHA-256 of each of `get_files`, without reading their contents."""
        query = select(tables.files.c.name, tables.files.c.digest).where(tables.files.c.run == run)
        with self._database.read() as connection:
            return {row.name: row.digest for row in connection.execute(query)}

    def list_metric_names(self, run: str) -> list[str]:
        with self._database.read() as connection:
            return history.list_metric_names(connection, run)

    def curves(self, run: str, names: Collection[str] | None = None) -> dict[str, Curve]:
        """Returns the history of every metric, or of those in `names` that the run has."""
        with self._database.read() as connection:
            return history.read_curves(connection, run, names)

    def get_snapshots(self, run: str, kind: str) -> dict[int, dict[str, np.ndarray]]:
        """Returns the columns of each snapshot of `kind` (`points` or `tasks`), by step."""
        with self._database.read() as connection:
            return history.read_snapshots(connection, run, kind)

    def get_log(self, run: str) -> list[LogLine]:
        with self._database.read() as connection:
            return history.read_log(connection, run)

    def add_study(self, run: str, kind: str, result: dict[str, Any]) -> None:
        with self._database.write() as connection:
            select_run(connection, self.home, run)
            connection.execute(insert(tables.studies).values(run=run, kind=kind, created=time.time(), result=result))

    def list_studies(self, run: str) -> list[Study]:
        """Returns the results of the run's studies, oldest first."""
        table = tables.studies
        with self._database.read() as connection:
            rows = connection.execute(select(table).where(table.c.run == run).order_by(table.c.number))
            return [Study(row.kind, datetime.fromtimestamp(row.created, UTC), row.result) for row in rows]

    def get_checkpoints(self, run: str) -> CheckpointDirectory:
        return CheckpointDirectory(self.home / "checkpoints" / run)

    def get_weights(self, run: str) -> bytes | None:
        """Returns the final weights or, for a run without an outcome, the best weights of its latest checkpoint."""
        if final := self._read_weights(run, "final"):
            return final
        checkpoint, _ = self.get_checkpoints(run).load_latest()
        return checkpoint.weights if checkpoint else None

    def get_warm_start_weights(self, run: str) -> bytes | None:
        """Returns the parent's weights as copied at submission."""
        return self._read_weights(run, "warm start")

    def _read_weights(self, run: str, role: Role) -> bytes | None:
        with self._database.read() as connection:
            return read_weights(connection, run, role)

    def annotate_run(self, run: str, *, tags: Iterable[str] | None = None, note: str | None = None) -> None:
        """Replaces the tags, the note or both."""
        changes: dict[str, Any] = {} if note is None else {"note": note}
        if tags is not None:
            changes["tags"] = list(dict.fromkeys(filter(None, map(str.strip, tags))))
        with self._database.write() as connection:
            select_run(connection, self.home, run)
            if changes:
                connection.execute(update(runs).where(runs.c.id == run).values(changes))

    def delete_run(self, run: str) -> None:
        """Deletes a run and the file contents that no other run uses. Its worker stops at its next write.

        Checkpoints are deleted first: on a full disk, that frees the space that the database's journal needs.
        """
        with self._database.write() as connection:
            select_run(connection, self.home, run)
            shutil.rmtree(self.get_checkpoints(run).directory, ignore_errors=True)
            connection.execute(delete(runs).where(runs.c.id == run))
            connection.execute(delete(contents).where(contents.c.digest.not_in(select(tables.files.c.digest))))


def _replace_surrogates(name: str) -> str:
    """Replaces lone surrogates, which command-line arguments may contain and SQLite rejects."""
    return name.encode(errors="replace").decode()
