"""Exceptions of the store. Their messages are shown to users."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError


class StoreError(RuntimeError):
    """The store cannot be read or written: it is locked, full, corrupt or has a newer schema."""


class RunError(ValueError):
    """The run does not exist, or its status does not allow the operation."""


class LeaseLost(RuntimeError):
    """The run was deleted, or claimed by another worker, during training."""


_SQLITE_ERROR_MESSAGES = {
    "SQLITE_BUSY": "another program keeps it locked; try again when that has finished",
    "SQLITE_FULL": "the disk is full; free some space, or set PINNSPEC_HOME to another folder",
    "SQLITE_IOERR": "the disk refused, and may be full or over its quota",
    "SQLITE_READONLY": "it is read-only",
    "SQLITE_CANTOPEN": "its file cannot be opened; check the folder's permissions and the disk's free space",
    "SQLITE_CORRUPT": "its file is damaged; restore a backup, or set PINNSPEC_HOME to another folder",
    "SQLITE_NOTADB": "its file is not a database; restore a backup, or set PINNSPEC_HOME to another folder",
}


@contextmanager
def translate_errors(home: Path) -> Iterator[None]:
    """Translates `OSError` and SQLite errors into `StoreError`."""
    try:
        yield
    except DBAPIError as error:
        primary_code = "_".join(getattr(error.orig, "sqlite_errorname", "").split("_")[:2])
        raise StoreError(
            f"cannot use the store in {home}: {_SQLITE_ERROR_MESSAGES.get(primary_code, error.orig)}"
        ) from error
    except OSError as error:
        raise StoreError(f"cannot use the store in {home}: {error.strerror or error}") from error
