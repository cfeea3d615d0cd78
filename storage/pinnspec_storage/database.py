"""The SQLite database: transactions and schema migration.

It uses the rollback journal, because write-ahead logging fails on network file systems.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine

from pinnspec_storage.errors import StoreError, translate_errors

SCHEMA_VERSION = "0002"
LOCK_TIMEOUT_SECONDS = 30.0
"""Timeout for acquiring a lock that another process holds."""


class Database:
    """Opens the database in `home`, creating or migrating it if necessary. Thread-safe."""

    def __init__(self, home: Path) -> None:
        self.home = home
        url = URL.create("sqlite", database=str(home / "pinnspec.db"))
        self._engine = create_engine(url, poolclass=NullPool, connect_args={"isolation_level": None})
        with translate_errors(home):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.read() as connection:
            is_current = self._read_schema_version(connection) == SCHEMA_VERSION
        if not is_current:
            self._upgrade_schema()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Opens a read transaction. From its first query to its end, no writer can commit."""
        with self._open_transaction("DEFERRED", LOCK_TIMEOUT_SECONDS) as connection:
            yield connection

    @contextmanager
    def write(self, timeout_seconds: float | None = None) -> Iterator[Connection]:
        """Opens a write transaction. The lock is acquired at the start, so reads inside it cannot become stale."""
        with self._open_transaction(
            "IMMEDIATE", timeout_seconds or LOCK_TIMEOUT_SECONDS, "foreign_keys = ON"
        ) as connection:
            yield connection

    @contextmanager
    def _open_transaction(self, kind: str, timeout_seconds: float, *pragmas: str) -> Iterator[Connection]:
        with translate_errors(self.home), self._engine.begin() as connection:
            for pragma in (f"busy_timeout = {round(1000 * timeout_seconds)}", *pragmas):
                connection.exec_driver_sql(f"PRAGMA {pragma}")
            connection.exec_driver_sql(f"BEGIN {kind}")
            yield connection

    def _read_schema_version(self, connection: Connection) -> str | None:
        if not connection.exec_driver_sql("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").first():
            return None
        version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        if version is not None and version > SCHEMA_VERSION:
            raise StoreError(
                f"the store in {self.home} was written by a newer pinnspec (its schema is {version}; this one knows up "
                f"to {SCHEMA_VERSION}) and is left as it is. Upgrade pinnspec, or set PINNSPEC_HOME to another folder"
            )
        return version

    def _upgrade_schema(self) -> None:
        """Migrates in one transaction, which serializes concurrent processes and rolls back on failure.

        Foreign keys stay disabled, or rebuilding a table would cascade to its children; they are checked at the end.
        """
        from alembic import command
        from alembic.config import Config

        with self._open_transaction("IMMEDIATE", LOCK_TIMEOUT_SECONDS, "auto_vacuum = FULL") as connection:
            if self._read_schema_version(connection) == SCHEMA_VERSION:
                return
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "pinnspec_storage:migrations")
            command.upgrade(config, SCHEMA_VERSION)
            if connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                raise StoreError(f"the store in {self.home} could not be upgraded, and is left as it was")
