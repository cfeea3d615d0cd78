"""`read_table`, the entry point for data, reference, table and point files of every format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.arrays import read_mat, read_npz
from pinnspec.io.columns import ColumnMap, ColumnRequest
from pinnspec.io.delimited import read_text
from pinnspec.io.table import Table, validate_byte_count

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".npy", ".pkl", ".pickle", ".h5", ".hdf5", ".parquet")


def read_table(
    content: bytes,
    file: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    columns: ColumnMap | Sequence[str | None] | None = None,
    sheet: str | None = None,
    strict: bool = True,
) -> Table:
    """Reads the named columns of a file, and ignores the others.

    Args:
        content: The file's bytes.
        file: Its name, for messages. The suffix selects the format; the default is delimited text.
        required: Names that need a column with a value in every row.
        optional: Names that may have no column, or empty cells.
        columns: A mapping from names to headings or positions, or the name (or None) of every column in order.
        sheet: The worksheet of a workbook.
        strict: Whether `Table.ambiguities` are raised, or left for the caller to report.

    Raises:
        InputError: The file is invalid. Its diagnostics have line numbers.
    """
    validate_byte_count(file, len(content))
    request = _build_request(file, tuple(required), tuple(optional), columns or {})
    table = _read_format(content, request, sheet)
    table = replace(table, ambiguities=[*table.header.find_misspelled_columns(request), *table.ambiguities])
    if strict and table.ambiguities:
        raise InputError(*table.ambiguities)
    return table


def _build_request(
    file: str, required: tuple[str, ...], optional: tuple[str, ...], columns: ColumnMap | Sequence[str | None]
) -> ColumnRequest:
    names = (*required, *optional)
    if isinstance(columns, Mapping):
        request = ColumnRequest(file, required, optional, columns)
    else:
        positions = {name: position for position, name in enumerate(columns, 1) if name is not None}
        if len(positions) < len(columns) - columns.count(None):
            raise InputError(Diagnostic(file, 0, "`columns` lists a name twice"))
        request = ColumnRequest(file, required, optional, dict.fromkeys(optional) | positions, len(columns))
    for name in request.column_map:
        if name not in names:
            raise request.make_error(0, f"`columns` maps '{name}', which is not one of {', '.join(names)}")
    sources = [source for source in request.column_map.values() if source is not None]
    if len(set(sources)) < len(sources):
        raise request.make_error(0, "`columns` maps two names to the same column")
    if request.column_count and (missing := [name for name in required if name not in request.positions]):
        raise request.make_error(0, f"`columns` does not list {', '.join(missing)}")
    return request


def _read_format(content: bytes, request: ColumnRequest, sheet: str | None) -> Table:
    suffix = PurePath(request.file).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise request.make_error(0, f"{suffix} files are not supported; save it as CSV, .xlsx, .npz or .mat")
    if suffix in WORKBOOK_SUFFIXES:
        from pinnspec.io.workbooks import read_workbook

        with _translate_format_errors(request, suffix):
            return read_workbook(content, request, sheet)
    if sheet is not None:
        raise request.make_error(0, "`sheet` applies only to an .xlsx file")
    if suffix in (".npz", ".mat"):
        with _translate_format_errors(request, suffix):
            return (read_npz if suffix == ".npz" else read_mat)(content, request)
    return read_text(content, request)


@contextmanager
def _translate_format_errors(request: ColumnRequest, suffix: str) -> Iterator[None]:
    """The format libraries raise many undocumented exception types on corrupt input."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise request.make_error(0, f"cannot be read as a {suffix} file: {error or type(error).__name__}") from error
