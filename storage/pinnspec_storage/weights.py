"""A run's weights. SQLite limits a value to 10^9 bytes, so larger weights are split over several rows."""

from typing import Literal

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from pinnspec_storage.tables import weights

MAX_CHUNK_BYTES = 256 * 2**20

Role = Literal["final", "warm start"]


def write_weights(connection: Connection, run: str, role: Role, content: bytes) -> None:
    """Replaces the weights of `role`. The first chunk is keyed by `role`, and the others by `role/INDEX`."""
    delete_weights(connection, run, role)
    for index, start in enumerate(range(0, len(content), MAX_CHUNK_BYTES)):
        chunk = memoryview(content)[start : start + MAX_CHUNK_BYTES]
        key = f"{role}/{index:06d}" if index else role
        connection.execute(insert(weights), {"run": run, "role": key, "content": chunk})


def read_weights(connection: Connection, run: str, role: Role) -> bytes | None:
    query = select(weights.c.content).where(_match_chunks(run, role)).order_by(weights.c.role)
    return b"".join(connection.scalars(query)) or None


def delete_weights(connection: Connection, run: str, role: Role) -> None:
    connection.execute(delete(weights).where(_match_chunks(run, role)))


def _match_chunks(run: str, role: Role) -> ColumnElement[bool]:
    return (weights.c.run == run) & weights.c.role.startswith(role)
