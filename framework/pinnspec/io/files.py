"""Reading and writing the files that the user names."""

import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pinnspec.errors import Diagnostic, InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path that atomically replaces `path` on success. Devices and pipes are written directly.

    The temporary file is deleted on an exception or SIGTERM. After SIGKILL, the next write to its directory deletes it.
    """
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        target = Path(os.path.realpath(path))
        prefix = f"pinnspec-partial-{zlib.crc32(socket.gethostname().encode()):08x}-"
        _delete_orphaned_files(target.parent, prefix)
        temporary_path = target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}{path.suffix.lower()}")
        with _exit_on_sigterm():
            try:
                temporary_path.touch()
                if target.exists():
                    shutil.copymode(target, temporary_path)
                yield temporary_path
                temporary_path.replace(target)
            finally:
                temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(Diagnostic(str(path), 0, f"cannot be written: {error.strerror or error}")) from error


def validate_not_input(output: Path, input_paths: Iterable[Path] = (), input_contents: Iterable[bytes] = ()) -> None:
    """Raises if `output` is one of `input_paths`, by any name, or is a file whose content is in `input_contents`."""
    with suppress(OSError):  # The read or the write that follows reports an invalid path.
        if output.is_file() and (
            any(output.samefile(path) for path in input_paths)
            or any(
                output.stat().st_size == len(content) and output.read_bytes() == content for content in input_contents
            )
        ):
            raise InputError(
                Diagnostic(str(output), 0, "is an input of this command or its run; write to another file")
            )


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Returns up to `max_bytes` bytes of a file or a pipe."""
    try:
        with path.open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise InputError(Diagnostic(str(path), 0, f"cannot be read: {error.strerror or error}")) from error


def _delete_orphaned_files(directory: Path, prefix: str) -> None:
    """Deletes this host's temporary files whose process no longer exists."""
    for path in directory.glob(f"{prefix}*"):
        process_id = path.name.removeprefix(prefix).partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            with suppress(OSError):
                path.unlink()


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM raise `SystemExit`, so that `finally` blocks run, unless the program handles it itself."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
