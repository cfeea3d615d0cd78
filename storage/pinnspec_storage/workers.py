"""Liveness of the worker that holds a run.

A worker holds a file lock, which the OS releases when the process dies. Locks are unreliable on network file systems,
so a worker on another host is checked by its heartbeat.
"""

import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pinnspec_storage.errors import translate_errors

HEARTBEAT_TIMEOUT_SECONDS = 60.0
"""Seconds without a heartbeat after which a worker on another host counts as dead."""


@dataclass(frozen=True)
class Worker:
    """The identity of a registered worker process."""

    token: str
    host: str

    def make_lease_columns(self) -> dict[str, Any]:
        """Returns the column values that assign a run to this worker, with a current heartbeat."""
        return {"worker": self.token, "host": self.host, "heartbeat": time.time()}


def _get_lock_path(home: Path, token: str) -> Path:
    return home / "workers" / f"{token}.lock"


@contextmanager
def register_worker(home: Path) -> Iterator[Worker]:
    """Registers this process as a live worker for the duration of the block."""
    worker = Worker(secrets.token_hex(8), socket.gethostname())
    path = _get_lock_path(home, worker.token)
    lock = FileLock(path, thread_local=False)
    with translate_errors(home):
        path.parent.mkdir(exist_ok=True)
        path.touch()  # On Windows, `acquire` would take a read-only directory for a held lock, and wait.
        lock.acquire()
    try:
        yield worker
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


def is_locked(path: Path) -> bool:
    """Returns whether any process holds the lock on `path`."""
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def is_alive(home: Path, worker: Worker, heartbeat: float) -> bool:
    if worker.host == socket.gethostname():
        with suppress(OSError):  # Testing a lock needs write access, which a read-only store lacks.
            return is_locked(_get_lock_path(home, worker.token))
    return time.time() - heartbeat < HEARTBEAT_TIMEOUT_SECONDS
