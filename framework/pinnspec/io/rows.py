"""Conversion of the rows below a header to numbers."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io import table as limits
from pinnspec.io.cells import AMBIGUOUS_MARK, NUMBER_PREFIX, normalize_number, parse_number, quote_cell
from pinnspec.io.columns import ColumnRequest, Header
from pinnspec.io.table import MAX_DIAGNOSTICS, Table

Row = tuple[int, list[str]]
"""A line number and the cells of the row that starts there."""

MIN_SUMMED_ROWS = 4
"""With fewer nonzero rows above it, a row can equal their sum by coincidence, as in 0.1, 0.2, 0.3."""
SUM_TOLERANCE = 1e-4

_SUMMARY_WORDS = (
    r"(?:sub-?)?totals?|totale|sum|mean|average|avg|median|st(?:d|dev|d\.? dev)|summe|gesamt|mittelwert|somme|moyenne|Σ"
)
_SUMMARY_WORD = re.compile(_SUMMARY_WORDS, re.IGNORECASE)
_SUMMARY_LABEL = re.compile(rf"\W*(?:\w+ )?(?:{_SUMMARY_WORDS})(?: \(.*\))?\W*", re.IGNORECASE)


class RowParser:
    """Accumulates the rows of a file. Regular chunks are converted by column, and others row by row."""

    def __init__(self, request: ColumnRequest, header: Header) -> None:
        self._request = request
        self._first_header = header
        self._blocks: list[dict[str, np.ndarray]] = []
        self._lines: list[np.ndarray] = []
        self._row_count = 0
        self._errors: list[Diagnostic] = []
        self._summary_lines: dict[str, list[int]] = defaultdict(list)
        self._decimal_marks: dict[str, tuple[int, str]] = {}
        """For the point and the comma, a line and a cell in which it is the decimal mark."""
        self._is_comma_decimal = header.separator == ";" and len(header.cells) > 1
        self._is_point_decimal = header.separator != ";"
        self.start_block(header)

    def start_block(self, header: Header) -> None:
        """Sets the header of the rows that follow."""
        self._header = header
        self._names = header.names_by_position
        self._is_first_row = True
        # Where repeated separators align the columns, the cells of a short row cannot be assigned.
        has_padding = header.separator == "\t" and "" in header.cells[1 : max(self._names)] and header.line > 0
        self._requires_full_rows = header.separator == " " or has_padding or header.has_row_labels

    def add_rows(self, rows: list[Row]) -> None:
        rows = [row for row in rows if any(row[1])]
        if rows and not self._add_regular_rows(rows):
            parsed = {line: values for line, cells in rows if (values := self._parse_row(line, cells))}
            if parsed:
                self._append_block(np.array(list(parsed.values())).T, list(parsed))
                self._record_summary_labels([row for row in rows if row[0] in parsed])
        if len(self._errors) > MAX_DIAGNOSTICS:
            raise InputError(
                *self._errors[:MAX_DIAGNOSTICS], Diagnostic(self._request.file, 0, "more rows have errors")
            )
        limits.validate_row_count(self._request.file, self._row_count)

    def build_table(self) -> Table:
        if len(self._decimal_marks) == 2:
            (_, first), (line, second) = sorted(self._decimal_marks.values())
            advice = "use one throughout, and no mark between thousands"
            self._add_error(
                line, f"{quote_cell(second)} and {quote_cell(first)} differ in their decimal marks; {advice}"
            )
        elif "," in self._decimal_marks and not self._is_comma_decimal:
            line, cell = self._decimal_marks[","]
            self._add_error(
                line, f"the comma in {quote_cell(cell)} may mark decimals or thousands; write it with a point"
            )
        if not self._row_count and not self._errors:
            self._add_error(self._first_header.line, "there are no rows below the header")
        if self._errors:
            raise InputError(*self._errors)
        blocks = list(zip(self._blocks, self._lines, strict=True))
        columns = {
            name: np.concatenate([block.get(name, np.broadcast_to(np.nan, len(lines))) for block, lines in blocks])
            for name in dict.fromkeys(chain(self._first_header.names, *self._blocks))
        }
        lines = np.concatenate(self._lines)
        ambiguities = [*self._find_thousands_points(columns), *self._find_summary_rows(columns, lines)]
        return Table(columns, lines, self._first_header, ambiguities)

    def _add_regular_rows(self, chunk: list[Row]) -> bool:
        """Adds `chunk` if all of its rows are complete and plain, and returns whether it did."""
        lines, rows = zip(*chunk, strict=True)
        width = len(self._header.cells)
        widths = set(map(len, rows))
        if min(widths) < width or (max(widths) > width and any(any(row[width:]) for row in rows)):
            return False
        columns = list(zip(*rows, strict=False))
        cells = list(chain.from_iterable(columns[index] for index in self._names))
        cells = cells if all(cells) else [cell or "nan" for cell in cells]
        text = "\0".join(cells)
        try:
            numbers = text.replace(",", ".").split("\0") if "," in text else cells
            block = np.fromiter(map(float, numbers), float).reshape(len(self._names), len(rows))
        except ValueError:
            return False
        is_required = [name in self._request.required for name in self._names.values()]
        if "_" in text or np.isinf(block).any() or np.isnan(block[is_required]).any():
            return False
        has_new_mark = any(mark in text and mark not in self._decimal_marks for mark in ".,")
        is_undecided = ("," in text and not self._is_comma_decimal) or ("." in text and not self._is_point_decimal)
        if has_new_mark or is_undecided:
            for line, cell in zip(lines * len(self._names), cells, strict=True):
                self._record_decimal_mark(line, cell)
        self._append_block(block, lines)
        ignored_columns = (column for index, column in enumerate(columns) if index not in self._names)
        if any(_SUMMARY_WORD.search("\0".join(set(column))) for column in ignored_columns if not _is_numeric(column)):
            self._record_summary_labels(chunk)
        return True

    def _parse_row(self, line: int, cells: list[str]) -> list[float] | None:
        """Returns a row's values, or None if it is blank, is invalid, or holds the units of the columns."""
        if not "".join(cells).strip():
            return None
        is_first_row = self._is_first_row
        self._is_first_row = False
        width = len(self._header.cells)
        if "".join(cells[width:]).strip() or (self._requires_full_rows and len(cells) < width):
            self._add_error(line, f"the row has {len(cells)} cells and the header {width}{self._explain_width(cells)}")
            return None
        texts = [cells[index].strip() if index < len(cells) else "" for index in self._names]
        values = list(map(parse_number, texts))
        has_no_number = is_first_row and len(texts) > 1 and not any(map(NUMBER_PREFIX.match, texts))
        if has_no_number and (None in values or set(texts) == {"-"}):
            return None
        for name, text, value in zip(self._names.values(), texts, values, strict=True):
            if value is None or (math.isnan(value) and name in self._request.required):
                cause = f"the value of {name} is missing"
                if value is None:
                    cause = f"{quote_cell(text)} in column {name} is not a finite number"
                is_summary = any(map(_SUMMARY_LABEL.fullmatch, cells))
                self._add_error(line, cause + ("; delete this summary row" if is_summary else ""))
                return None
            self._record_decimal_mark(line, text)
        return [value for value in values if value is not None]

    def _explain_width(self, cells: list[str]) -> str:
        excess = len(cells) - len(self._header.cells)
        if self._header.separator == "," and excess > 0:
            return "; with decimal commas, separate the columns by semicolons"
        return "; if the first cell is a row number, give it a heading" if excess == 1 else ""

    def _record_decimal_mark(self, line: int, cell: str) -> None:
        if len(self._decimal_marks) == 2:
            return
        normalized = normalize_number(cell)
        for mark in ".,":
            if mark in normalized:
                self._decimal_marks.setdefault(mark, (line, cell))
        self._is_comma_decimal |= "," in normalized and not AMBIGUOUS_MARK.fullmatch(cell)
        self._is_point_decimal |= "." in normalized and not AMBIGUOUS_MARK.fullmatch(cell)

    def _find_thousands_points(self, columns: dict[str, np.ndarray]) -> list[Diagnostic]:
        """Reports `1.200` beside `950` in a file with semicolons, where no number shows that points are decimal."""
        if self._is_point_decimal or "." not in self._decimal_marks:
            return []
        if not any(
            (column % 1 > 0).any() and (abs(column[column % 1 == 0]) >= 100).any() for column in columns.values()
        ):
            return []
        line, cell = self._decimal_marks["."]
        message = f"the point in {quote_cell(cell)} may mark decimals or thousands; remove it, or use a decimal comma"
        return [Diagnostic(self._request.file, line, message)]

    def _record_summary_labels(self, rows: list[Row]) -> None:
        for line, cells in rows:
            for label in {cell.strip() for cell in cells if _SUMMARY_LABEL.fullmatch(cell)}:
                self._summary_lines[label].append(line)

    def _find_summary_rows(self, columns: dict[str, np.ndarray], lines: np.ndarray) -> list[Diagnostic]:
        """Reports totals and averages. A label that many rows share, such as `total` pressure, is a category."""
        reasons = {
            labeled[0]: f"this row is labeled {quote_cell(label)}; if it is no summary of other rows, change the label"
            for label, labeled in self._summary_lines.items()
            if 3 * (len(labeled) - 1) < len(lines) - 1 or "sub" in label.lower()
        }
        if not reasons and len(columns) > 1 and _is_last_row_a_sum(list(columns.values())):
            reasons[int(lines[-1])] = "this row is the sum of the rows above; if it is no total, move it up"
        return [
            Diagnostic(self._request.file, line, f"delete the totals row: {reason}")
            for line, reason in sorted(reasons.items())[:MAX_DIAGNOSTICS]
        ]

    def _append_block(self, block: np.ndarray, lines: Sequence[int]) -> None:
        """Stores `block`, shape (column_count, row_count), once for each of the header's groups."""
        by_position = dict(zip(self._names, block, strict=True))
        for constants, positions in self._header.groups:
            columns = {name: np.broadcast_to(value, len(lines)) for name, value in constants.items()}
            self._blocks.append(columns | {name: by_position[cells[0]] for name, cells in positions.items()})
            self._lines.append(np.array(lines))
            self._row_count += len(lines)
        self._is_first_row = False

    def _add_error(self, line: int, message: str) -> None:
        self._errors.append(Diagnostic(self._request.file, line, message))


def _is_numeric(column: Sequence[str]) -> bool:
    """A quick test that spares most ignored columns the search for labels."""
    return not "".join(column).encode().translate(None, b"0123456789.,+-eE ")


def _is_last_row_a_sum(columns: list[np.ndarray]) -> bool:
    """A sum of zero is no evidence: it is usual for a symmetric grid followed by its center."""
    has_evidence = False
    with np.errstate(all="ignore"):
        for column in columns:
            magnitude = np.nansum(abs(column[:-1]))
            if abs(np.nansum(column[:-1]) - column[-1]) > SUM_TOLERANCE * magnitude:
                return False
            is_long = np.count_nonzero(np.nan_to_num(column[:-1])) >= MIN_SUMMED_ROWS
            has_evidence |= bool(is_long and abs(column[-1]) > SUM_TOLERANCE * magnitude)
    return has_evidence
