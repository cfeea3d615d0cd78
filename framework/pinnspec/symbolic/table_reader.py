"""Reads the files of a spec's `tables` into grids."""

import functools
import math

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.readers import read_table
from pinnspec.io.table import raise_row_errors
from pinnspec.spec.document import Document
from pinnspec.spec.problem import TableOptions
from pinnspec.symbolic.tables import Table

MAX_TABLE_ROWS = 4_000_000
_DEGREES = {"nearest": 0, "linear": 1, "cubic": 3}
_MERGE_TOLERANCE = 1e-12
"""Argument values that differ by less than this fraction of the range are one grid point, as 0.1 + 0.2 and 0.3 are."""
_CACHED_TABLE_COUNT = 32


def load_table(document: Document, name: str, options: TableOptions) -> Table:
    """Returns the table that the spec declares as `name`.

    Raises:
        InputError: The file is not a complete grid of at most `MAX_TABLE_ROWS` rows.
    """
    return _parse_table(document.files[options.file], name, options.model_dump_json())


@functools.lru_cache(maxsize=_CACHED_TABLE_COUNT)  # Every parsed expression needs the tables again.
def _parse_table(content: bytes, name: str, options_json: str) -> Table:
    options = TableOptions.model_validate_json(options_json)
    file = options.file
    arguments = tuple(options.arguments)
    column = options.column or name
    if column in arguments:
        raise InputError(Diagnostic(file, 0, f"the column {column} is both an argument and the value of {name}"))
    if content.count(b"\n") > 2 * MAX_TABLE_ROWS:  # Rejected without parsing. Some programs save a blank line per row.
        raise _make_size_error(file)
    rows = read_table(content, file, [*arguments, column], columns=options.columns, sheet=options.sheet)
    if len(rows.lines) > MAX_TABLE_ROWS:
        raise _make_size_error(file)
    axes, indices = zip(*(_find_grid_points(rows.columns[argument]) for argument in arguments), strict=True)
    for argument, points in zip(arguments, axes, strict=True):
        if len(points) < 2:
            message = f"a table needs at least 2 different values of {argument}, and has {len(points)}"
            raise InputError(Diagnostic(file, rows.header.line, message))
    shape = tuple(map(len, axes))

    def format_point(cell: int) -> str:
        values = (points[index] for points, index in zip(axes, np.unravel_index(cell, shape), strict=True))
        return ", ".join(f"{argument} = {value:.12g}" for argument, value in zip(arguments, values, strict=True))

    if math.prod(shape) > np.iinfo(np.intp).max:
        raise InputError(Diagnostic(file, rows.header.line, "the rows are scattered points, and a table needs a grid"))
    cells = np.asarray(np.ravel_multi_index(indices, shape))
    filled_cells, first_rows, inverse = np.unique(cells, return_index=True, return_inverse=True)
    repeated_rows = np.flatnonzero(first_rows[inverse] != np.arange(len(cells)))
    messages = (
        f"{format_point(cells[row])} is repeated; it is first given on line {rows.lines[first_rows[inverse[row]]]}"
        for row in repeated_rows
    )
    raise_row_errors(file, rows.lines[repeated_rows], messages)
    if missing_count := math.prod(shape) - len(cells):
        first_gap = int(np.count_nonzero(filled_cells == np.arange(len(filled_cells))))
        adjacent_line = int(rows.lines[first_rows[max(first_gap - 1, 0)]])
        message = (
            f"the grid has a gap next to this row: no row has {format_point(first_gap)}. "
            f"A table needs every combination of its arguments' values ({' x '.join(map(str, shape))}), "
            f"and lacks {missing_count:,}"
        )
        raise InputError(Diagnostic(file, adjacent_line, message))
    return Table(
        name, arguments, axes, rows.columns[column][first_rows].reshape(shape), _DEGREES[options.interpolation]
    )


def _find_grid_points(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct values in increasing order, and each row's index among them."""
    values, indices = np.unique(column, return_inverse=True)
    is_new = np.diff(values, prepend=-np.inf) > _MERGE_TOLERANCE * (values[-1] - values[0])
    return values[is_new], (np.cumsum(is_new) - 1)[indices]


def _make_size_error(file: str) -> InputError:
    return InputError(Diagnostic(file, 0, f"a table may have at most {MAX_TABLE_ROWS:,} rows, and this file has more"))
