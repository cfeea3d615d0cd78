"""A run's training history: metrics, snapshots and log lines.

A metric is stored in chunks of packed (step, seconds, value) triples, keyed by the chunk's first step, so that a long
curve takes a few hundred rows.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from pinnspec_storage.records import Curve, HistoryBatch, LogLine
from pinnspec_storage.tables import log, metrics, snapshots

POINTS_PER_CHUNK = 512
_STORED_DTYPE = np.dtype("<f8")


def append_batch(connection: Connection, run: str, batch: HistoryBatch) -> None:
    """Appends `batch`. Stored points from the batch's first step on are replaced, so no step is duplicated."""
    series = defaultdict(list)
    for step, seconds, values in batch.progress:
        for name, value in values.items():
            series[name].append((step, seconds, value))
    for name, points in series.items():
        _splice_metric(connection, run, name, points[0][0] - 1, np.array(points, _STORED_DTYPE))
    for step, kind, columns in batch.snapshots:
        packed = np.array(list(columns.values()), _STORED_DTYPE).tobytes()
        row = {"run": run, "kind": kind, "step": step, "names": list(columns), "columns": packed}
        connection.execute(insert(snapshots).prefix_with("OR REPLACE"), row)
    for line in batch.log:
        connection.execute(
            insert(log), {"run": run, "step": line.step, "time": line.time.timestamp(), "text": line.text}
        )


def truncate_history(connection: Connection, run: str, step: int) -> None:
    """Deletes the metrics and snapshots after `step`, which a resumed run reports again. Keeps the log."""
    for name in list_metric_names(connection, run):
        _splice_metric(connection, run, name, step, np.empty((0, 3), _STORED_DTYPE))
    connection.execute(delete(snapshots).where(snapshots.c.run == run, snapshots.c.step > step))


def _splice_metric(connection: Connection, run: str, name: str, step: int, points: np.ndarray) -> None:
    """Truncates a metric after `step` and appends `points`, shape (point_count, 3), filling its last chunk first."""
    is_metric = (metrics.c.run == run) & (metrics.c.name == name)
    last_chunk_query = (
        select(metrics.c.step, metrics.c.points)
        .where(is_metric, metrics.c.step <= step)
        .order_by(metrics.c.step.desc())
    )
    first_replaced, packed = connection.execute(last_chunk_query.limit(1)).first() or (step, b"")
    retained = _unpack_points(packed)
    points = np.concatenate([retained[retained[:, 0] <= step], points], dtype=_STORED_DTYPE)
    connection.execute(delete(metrics).where(is_metric, metrics.c.step >= first_replaced))
    chunks = [points[start : start + POINTS_PER_CHUNK] for start in range(0, len(points), POINTS_PER_CHUNK)]
    if chunks:
        rows = [{"run": run, "name": name, "step": int(chunk[0, 0]), "points": chunk.tobytes()} for chunk in chunks]
        connection.execute(insert(metrics), rows)


def _unpack_points(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, _STORED_DTYPE).reshape(-1, 3)


def list_metric_names(connection: Connection, run: str) -> list[str]:
    query = select(metrics.c.name).where(metrics.c.run == run).distinct().order_by(metrics.c.name)
    return list(connection.scalars(query))


def read_curves(connection: Connection, run: str, names: Collection[str] | None) -> dict[str, Curve]:
    query = select(metrics.c.name, metrics.c.points).where(metrics.c.run == run)
    if names is not None:
        query = query.where(metrics.c.name.in_(names))
    curves = {}
    for name, rows in groupby(connection.execute(query.order_by(metrics.c.name, metrics.c.step)), lambda row: row.name):
        steps, seconds, values = _unpack_points(b"".join(row.points for row in rows)).T
        curves[name] = Curve(steps.astype(np.int64), seconds.copy(), values.copy())
    return curves


def read_snapshots(connection: Connection, run: str, kind: str) -> dict[int, dict[str, np.ndarray]]:
    query = select(snapshots).where(snapshots.c.run == run, snapshots.c.kind == kind).order_by(snapshots.c.step)
    return {
        row.step: dict(
            zip(row.names, np.frombuffer(row.columns, _STORED_DTYPE).reshape(len(row.names), -1), strict=True)
        )
        for row in connection.execute(query)
    }


def read_log(connection: Connection, run: str) -> list[LogLine]:
    rows = connection.execute(select(log).where(log.c.run == run).order_by(log.c.number))
    return [LogLine(row.step, datetime.fromtimestamp(row.time, UTC), row.text) for row in rows]
