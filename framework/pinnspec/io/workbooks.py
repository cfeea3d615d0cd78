"""The reader of Excel workbooks. A worksheet is converted to lines, and then follows the rules of a text file."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import openpyxl

from pinnspec.errors import InputError
from pinnspec.io.cells import quote_cell
from pinnspec.io.columns import ColumnRequest
from pinnspec.io.delimited import MAX_PREAMBLE_LINES, read_lines
from pinnspec.io.header_detection import find_header
from pinnspec.io.table import Table, validate_byte_count

MAX_WORKSHEET_ROWS = 2**20
"""Excel's own limit."""
_SEPARATOR = "|"


def read_workbook(content: bytes, request: ColumnRequest, sheet_name: str | None) -> Table:
    """Reads the worksheet `sheet_name`, or else the only visible one that has the requested columns."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        validate_byte_count(request.file, sum(member.file_size for member in archive.infolist()))
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # About styles and extensions that it drops.
        closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as values,
        closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True)) as formulas,
    ):
        if sheet_name is None:
            sheet_name = _choose_sheet(values, formulas, request)
        elif sheet_name not in values.sheetnames:
            names = ", ".join(map(quote_cell, values.sheetnames))
            raise request.make_error(0, f"there is no sheet {quote_cell(sheet_name)}; the workbook has {names}")
        return read_lines(_iterate_lines(values[sheet_name], formulas[sheet_name]), request, _SEPARATOR)


def _choose_sheet(values: Any, formulas: Any, request: ColumnRequest) -> str:
    visible = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
    matching = []
    errors = []
    for name in visible:
        preamble = list(islice(_iterate_lines(values[name], formulas[name]), MAX_PREAMBLE_LINES))
        try:
            find_header(preamble, request, _SEPARATOR)
            matching.append(name)
        except InputError as error:
            errors.append(error)
    if len(matching) > 1:
        names = " and ".join(map(quote_cell, matching))
        raise request.make_error(0, f"the sheets {names} all have the columns; choose one with `sheet`")
    if not matching:
        raise max(errors, key=lambda error: error.remarks[0].line > 0)
    return matching[0]


def _iterate_lines(value_sheet: Any, formula_sheet: Any) -> Iterator[str]:
    """Yields a line per row. A formula with no cached value yields its text, so that it is not read as a blank."""
    value_sheet.reset_dimensions()  # Some programs store wrong dimensions, which would cut the rows off.
    formula_sheet.reset_dimensions()
    formula_rows = enumerate(formula_sheet.iter_rows(values_only=True))
    for row_index, cells in enumerate(islice(value_sheet.iter_rows(), MAX_WORKSHEET_ROWS)):
        values = [cell.value for cell in cells]
        # Empty results of formulas have a string type. Only the other empty cells need the second, slow pass.
        unevaluated = [
            i for i, cell in enumerate(cells) if cell.value is None and hasattr(cell, "row") and cell.data_type == "n"
        ]
        if unevaluated:
            formula_row = next(row for index, row in formula_rows if index == row_index)
            for index in unevaluated:
                values[index] = formula_row[index]
        yield _SEPARATOR.join(map(_format_cell, values)) + "\n"


def _format_cell(value: object) -> str:
    text = "" if value is None else " ".join(str(value).split())
    return '"' + text.replace('"', '""') + '"' if _SEPARATOR in text or '"' in text else text
