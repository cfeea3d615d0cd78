"""The reader of delimited text: CSV, TSV and columns aligned by spaces."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from pinnspec.errors import Diagnostic
from pinnspec.io.cells import COMMENT, is_number
from pinnspec.io.columns import ColumnRequest, Header
from pinnspec.io.header_detection import SEPARATORS, compile_heading_pattern, find_header, is_row, parse_header
from pinnspec.io.rows import Row, RowParser
from pinnspec.io.table import Table

MAX_LINE_LENGTH = 100_000
MAX_PREAMBLE_LINES = 1000
"""The header must be among this many first lines."""
ROWS_PER_CHUNK = 1000


def read_text(content: bytes, request: ColumnRequest) -> Table:
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors="replace")
    return read_lines(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), request)


def read_lines(lines: Iterable[str], request: ColumnRequest, separators: str = SEPARATORS) -> Table:
    """Reads a table from `lines`, each of which ends in a newline. A later header starts a new block of rows."""
    lines = _limit_line_length(lines, request)
    preamble = list(islice(lines, MAX_PREAMBLE_LINES))
    header, skipped_count = find_header(preamble, request, separators)
    scanner = _BlockScanner(chain(preamble[skipped_count:], lines), skipped_count, header, request)
    parser = RowParser(request, header)
    while scanner.next_header:
        parser.start_block(scanner.next_header)
        rows = scanner.iterate_rows(scanner.next_header)
        while chunk := list(islice(rows, ROWS_PER_CHUNK)):
            parser.add_rows(chunk)
    table = parser.build_table()
    return replace(table, ambiguities=[*scanner.ambiguities, *table.ambiguities])


def _limit_line_length(lines: Iterable[str], request: ColumnRequest) -> Iterator[str]:
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            raise request.make_error(
                line_number, f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
            )
        yield line


class _BlockScanner:
    """Splits lines into rows, comments and the headers of further blocks."""

    def __init__(self, lines: Iterable[str], skipped_count: int, header: Header, request: ColumnRequest) -> None:
        self.next_header: Header | None = header
        self.ambiguities: list[Diagnostic] = []
        self._numbered_lines = enumerate(lines, skipped_count + 1)
        self._skipped_count = skipped_count
        self._request = request
        self._heading_pattern = compile_heading_pattern(request)

    def iterate_rows(self, header: Header) -> Iterator[Row]:
        """Yields the rows up to the next header, which it stores in `next_header`. Comments yield empty rows."""
        self.next_header = None
        first_line = self._skipped_count + 1
        lines = self._iterate_lines(header)
        if header.separator == " ":
            lines = (" ".join(line.split()) for line in lines)
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
        consumed_count = 0
        try:
            for cells in reader:
                yield first_line + consumed_count, cells
                consumed_count = reader.line_num
        except csv.Error as error:
            message = f"a quotation mark in this row is not closed at the end of its cell ({error})"
            raise self._request.make_error(first_line + consumed_count, message) from None

    def _iterate_lines(self, header: Header) -> Iterator[str]:
        for line_number, line in self._numbered_lines:
            if line[0] in "0123456789-":
                yield line
                continue
            is_comment = bool(COMMENT.match(line)) and not is_row(line, header)
            if self._heading_pattern.search(line):
                self.next_header = self._parse_block_header(line_number, line, header, is_comment)
                if self.next_header:
                    self._skipped_count = line_number
                    return
            yield "" if is_comment else line

    def _parse_block_header(self, line_number: int, line: str, current: Header, is_comment: bool) -> Header | None:
        """Returns `line` as a header if it names the required columns and is not a row or a remark."""
        if not is_comment and any(map(is_number, line.rstrip().split(current.separator))):
            return None
        header = parse_header(line_number, line, self._request, current.separator)
        if current.has_row_labels:
            header = header.shift_columns(1)
        elif len(header.cells) == len(current.cells) + 1 and is_comment and not header.cells[0]:
            header = header.shift_columns(-1)
        named_count = len(set(header.names) - self._request.positions.keys())
        if not named_count or not set(header.names) >= set(self._request.required):
            return None
        unused = {cell for index, cell in enumerate(header.cells) if index not in header.names_by_position}
        if is_comment and not unused <= set(current.cells):
            is_reordered = header.names_by_position != current.names_by_position
            if is_reordered and named_count > 1 and len(header.cells) == len(current.cells) and not self.ambiguities:
                message = "this comment may be a header with other columns; remove its comment sign, or reword it"
                self.ambiguities.append(Diagnostic(self._request.file, line_number, message))
            return None
        header.validate(self._request)
        return header
