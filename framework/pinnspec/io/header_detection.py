"""Detection of the header line and the separator of a delimited text file."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from pinnspec.io.cells import COMMENT, NUMBER_PREFIX, is_number, parse_number
from pinnspec.io.columns import ASSIGNMENT, BRACKETS, ColumnRequest, Header, match_headings

SEPARATORS = ";\t,| "
"""In order of preference. A single column gets the first, so that its commas are decimal marks."""

_COMMENT_CHARACTERS = "#%/ \ufeff"
_HEADING_SUFFIX = re.compile(rf"(?<! )(?: *{BRACKETS}| +/ *| *@ *(?:\d+: *)?{ASSIGNMENT}(?:[,;] *{ASSIGNMENT})*)")
"""The parts of a heading in which a separator does not end the cell."""
_FIRST_PLACEHOLDER = 0xF0000
_PLACEHOLDER = re.compile("[\U000f0000-\U0010ffff]")


def split_line(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def compile_heading_pattern(request: ColumnRequest) -> re.Pattern[str]:
    """Returns a quick filter that matches every line on which `parse_header` can find a name."""
    words = {word for heading in request.headings.values() for word in re.findall(r"[a-zA-Z0-9_]+", heading)[:1]}
    alternatives = [rf"(?<!\w){word}(?![a-zA-Z0-9_])" for word in sorted(words)]
    return re.compile("|".join([*alternatives, r"[^\x00-\x7f]"]), re.IGNORECASE)


def parse_header(line_number: int, line: str, request: ColumnRequest, separators: str = SEPARATORS) -> Header:
    """Parses `line` as a header, with the separator that matches the most names."""
    suffixes: list[str] = []

    def mask_suffix(match: re.Match[str]) -> str:
        suffixes.append(match[0])
        return chr(_FIRST_PLACEHOLDER + len(suffixes) - 1)

    def unmask_suffixes(cell: str) -> str:
        return _PLACEHOLDER.sub(lambda match: suffixes[ord(match[0]) - _FIRST_PLACEHOLDER], cell)

    line = _PLACEHOLDER.sub("", unicodedata.normalize("NFKC", line)).lstrip(_COMMENT_CHARACTERS).rstrip(" \n")
    masked = _HEADING_SUFFIX.sub(mask_suffix, line)
    candidates = []
    for separator in [separator for separator in separators if separator in masked] or separators[0]:
        cells = list(map(unmask_suffixes, split_line(masked, separator)))
        candidates.append(replace(match_headings(line_number, cells, request), separator=separator))
    if len(separators) > 1 and candidates[0].separator == " ":  # A single heading may contain spaces.
        candidates.insert(0, replace(match_headings(line_number, [line], request), separator=separators[0]))
    return max(candidates, key=lambda header: len(header.names))


def find_header(lines: Sequence[str], request: ColumnRequest, separators: str = SEPARATORS) -> tuple[Header, int]:
    """Returns the header, and the number of lines before the rows.

    It is the first line that has the required names and numbers below them, since a title may contain the names too.
    """
    if request.positions and request.positions.keys() >= set(request.required):
        return _find_first_row(lines, request, separators)
    pattern = compile_heading_pattern(request)
    parsed = (parse_header(i, line, request, separators) for i, line in enumerate(lines, 1) if pattern.search(line))
    headers = [header for header in parsed if set(header.names) - request.positions.keys()]
    if not headers:
        expected = ", ".join(request.headings.get(name, name) for name in request.required or request.optional)
        is_binary = any("\0" in line for line in lines)
        advice = "save it as CSV" if is_binary else "add one, rename the columns, or map them with `columns`"
        raise request.make_error(0, f"found no header line that names the columns {expected}; {advice}")
    complete = [header for header in headers if set(header.names) >= set(request.required)]
    header = max(reversed(headers), key=lambda header: len(header.names))
    if complete:
        ends = [header.line - 1 for header in complete[1:]] + [len(lines)]
        aligned = [_align_to_rows(header, lines) for header in complete]
        blocks = zip(aligned, ends, strict=True)
        header = next((h for h, end in blocks if _precedes_numbers(h, lines[h.line : end], request)), aligned[-1])
    header.validate(request)
    return header, header.line


def _align_to_rows(header: Header, lines: Sequence[str]) -> Header:
    """Corrects a header that has one cell more or fewer at its start than the first row has."""
    line = next((line for line in lines[header.line :] if line.strip() and not COMMENT.match(line)), "")
    cells = split_line(line, header.separator)
    if len(cells) == len(header.cells) + 1 and cells[-1].strip():
        is_quoted_label = line.lstrip().startswith('"') and line.count('"') < 2 * len(cells)
        is_text_label = parse_number(cells[0]) is None and not NUMBER_PREFIX.match(cells[0])
        return header.shift_columns(1) if is_quoted_label or (is_text_label and header.separator != ",") else header
    has_separator_after_marker = COMMENT.match(lines[header.line - 1]) and not header.cells[0]
    return header.shift_columns(-1) if has_separator_after_marker and len(cells) == len(header.cells) - 1 else header


def _precedes_numbers(header: Header, lines: Sequence[str], request: ColumnRequest) -> bool:
    """Returns whether one of `lines` has numbers in the header's required columns."""
    positions = header.names_by_position
    indices = [index for index, name in positions.items() if name in request.required] or list(positions)
    rows = (split_line(line, header.separator) for line in lines if not COMMENT.match(line) or is_row(line, header))
    return any(all(i < len(cells) and parse_number(cells[i]) is not None for i in indices) for cells in rows)


def is_row(comment: str, header: Header) -> bool:
    """Returns whether a line that starts like a comment fits the header, as `#1,0.5` fits `probe,x`."""
    if 0 in header.names_by_position:
        return False
    cells = split_line(comment, header.separator)
    width = len(header.cells)
    if "".join(cells[width:]).strip() or (header.separator == " " and len(cells) < width):
        return False
    if len(cells) == width and re.fullmatch(r"\s*[#%]\d+\s*", cells[0]):
        return True
    values = [cells[index] for index in header.names_by_position if index < len(cells)]
    return any(map(is_number, values)) and (header.separator != " " or None not in map(parse_number, values))


def _find_first_row(lines: Sequence[str], request: ColumnRequest, separators: str) -> tuple[Header, int]:
    """For columns that are mapped by position: makes a header from the first row of numbers and the line above it."""
    indices = list(request.positions.values())
    for line_index, line in enumerate(lines):
        candidates = [separator for separator in separators if separator in line.strip()] + [separators[0]]
        for separator in [] if COMMENT.match(line) else candidates:
            cells = split_line(line, separator)
            width = request.column_count or len(cells)
            if max(indices) >= min(width, len(cells)) or "".join(cells[width:]).strip() or len(cells) < width:
                continue
            if any(is_number(cells[i]) for i in indices) and all(parse_number(cells[i]) is not None for i in indices):
                return _make_positional_header(lines[:line_index], separator, width, request)
    count = f"exactly {request.column_count} cells and " if request.column_count else ""
    positions = ", ".join(str(index + 1) for index in sorted(indices))
    raise request.make_error(0, f"found no row with {count}numbers in the columns {positions}, which `columns` names")


def _make_positional_header(
    preamble: Sequence[str], separator: str, width: int, request: ColumnRequest
) -> tuple[Header, int]:
    """Lines of `preamble` that contain a mapped number are malformed rows, and are left for the row parser."""
    header = replace(match_headings(0, [""] * width, request), separator=separator)
    for line_index, line in enumerate(preamble):
        cells = split_line(line, separator)
        has_number = any(index < len(cells) and is_number(cells[index]) for index in request.positions.values())
        fits = len(cells) == width or (len(cells) > 1 and all(map(is_number, cells)))
        if has_number and fits and (not COMMENT.match(line) or is_row(line, header)):
            preamble = preamble[:line_index]
            break
        candidate = parse_header(line_index + 1, line, request, separator)
        if len(candidate.cells) == width and len(candidate.names) >= len(header.names):
            header = candidate
    header.validate(request)
    return header, len(preamble)
