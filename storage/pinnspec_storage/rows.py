"""Conversion of submissions to rows, and of rows to runs."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select

from pinnspec_storage.errors import RunError
from pinnspec_storage.records import ACTIVE_STATUSES, SUMMARY_METRIC_NAMES, Run, Submission
from pinnspec_storage.tables import contents, details, files, runs
from pinnspec_storage.weights import write_weights
from pinnspec_storage.workers import Worker, is_alive

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz"
_SUBMISSION_COLUMNS = ("name", "settings", "fingerprint", "parent", "sweep")


def _generate_run_id() -> str:
    """Returns an id that starts with a letter, so spreadsheets read it as text, and has no ambiguous characters."""
    return secrets.choice(_ID_LETTERS) + "".join(secrets.choice(_ID_LETTERS + "23456789") for _ in range(7))


def insert_run(connection: Connection, submission: Submission, queued_columns: Mapping[str, Any]) -> str:
    run = _generate_run_id()
    submission_columns = {name: getattr(submission, name) for name in (*_SUBMISSION_COLUMNS, "variant")}
    connection.execute(insert(runs), {"id": run, "created": time.time(), **submission_columns, **queued_columns})
    source_columns = {"text": submission.text, "file": submission.file, "overrides": submission.overrides}
    connection.execute(insert(details), {"run": run, **source_columns})
    for name, content in submission.files.items():
        digest = hashlib.sha256(content).hexdigest()
        connection.execute(insert(contents).prefix_with("OR IGNORE"), {"digest": digest, "content": content})
        connection.execute(insert(files), {"run": run, "name": name, "digest": digest})
    if submission.warm_start is not None:
        write_weights(connection, run, "warm start", submission.warm_start)
    return run


def select_runs(connection: Connection, home: Path, *where: ColumnElement[bool], limit: int | None = None) -> list[Run]:
    """Returns the matching runs, newest first. A run whose worker is dead is reported as interrupted, without a write.

    A worker cannot commit its final status while the caller's transaction is open, so that check has no race.
    """
    rows = connection.execute(select(runs).where(*where).order_by(runs.c.number.desc()).limit(limit))
    return [_deserialize_run(row, home) for row in rows.mappings()]


def select_run(connection: Connection, home: Path, run: str) -> Run:
    if matches := select_runs(connection, home, runs.c.id == run):
        return matches[0]
    raise RunError(f"there is no run {run}")


def _deserialize_run(row: Mapping[Any, Any], home: Path) -> Run:
    status = row["status"]
    message = row["message"]
    has_worker = status in ACTIVE_STATUSES and row["worker"] is not None
    if has_worker and not is_alive(home, Worker(row["worker"], row["host"]), row["heartbeat"]):
        status = "interrupted"
        message = "Its process ended before the run did."
    metrics = {name: value for name, value in row["figures"].items() if name in SUMMARY_METRIC_NAMES}
    if status in ACTIVE_STATUSES and "verdict" in metrics:  # A resumed run's former final results no longer apply.
        metrics = {}
    return Run(
        **{name: row[name] for name in (*_SUBMISSION_COLUMNS, "id", "steps", "seconds", "device", "threads", "note")},
        **metrics,
        status=status,
        message=message,
        created=datetime.fromtimestamp(row["created"], UTC),
        variant=tuple(row["variant"]),
        tags=tuple(row["tags"]),
        stopping=row["stopping"] and status == "running",
    )
