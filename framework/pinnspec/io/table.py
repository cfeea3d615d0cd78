"""The result of reading a table, and the limits on its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.columns import Header

MAX_BYTES = 2**30
"""Applies to a file, and to its content after decompression."""
MAX_ROWS = 20_000_000
MAX_DIAGNOSTICS = 10


@dataclass(frozen=True)
class Table:
    """The requested columns that a file has, in its order. An empty cell of an optional column is NaN."""

    columns: dict[str, np.ndarray]
    lines: np.ndarray
    """Each row's line in the file, row in the worksheet, or index in the arrays, counted from 1."""
    header: Header
    ambiguities: Sequence[Diagnostic] = ()
    """Signs that `columns` is not what the file's author meant, such as a totals row."""


def validate_byte_count(file: str, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(Diagnostic(file, 0, f"the content is larger than the limit of {MAX_BYTES // 2**30} GiB"))


def validate_row_count(file: str, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(Diagnostic(file, 0, f"the file has more rows than the limit of {MAX_ROWS:,}"))


def raise_row_errors(file: str, lines: np.ndarray, messages: Iterable[str]) -> None:
    """Raises an `InputError` for the first few of `lines`, if there are any. Only their `messages` are consumed."""
    reported = zip(lines[:MAX_DIAGNOSTICS], messages, strict=False)
    diagnostics = [Diagnostic(file, int(line), message) for line, message in reported]
    if len(lines) > MAX_DIAGNOSTICS:
        diagnostics.append(Diagnostic(file, 0, f"and {len(lines) - MAX_DIAGNOSTICS:,} more rows like these"))
    if diagnostics:
        raise InputError(*diagnostics)
