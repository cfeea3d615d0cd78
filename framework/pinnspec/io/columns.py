"""Matching of a file's column headings to the names that the caller expects. All file formats share it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.cells import parse_number, quote_cell

MAX_LISTED_HEADINGS = 20
MIN_MISSPELLED_LENGTH = 3
"""A shorter name is one edit away from too many unrelated headings."""
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"

ColumnMap = Mapping[str, str | int | None]
"""From an expected name to a heading, to a position counted from 1, or to None if the file has no such column."""

BRACKETS = r"[(\[{](?:[^()\[\]{}]|[(\[{](?:[^()\[\]{}]|[(\[{][^()\[\]{}]*[)\]}])*[)\]}]){0,80}[)\]}]"
"""A bracketed unit, nested up to three deep."""
ASSIGNMENT = rf"([^\W\d]\w*) *= *([+\-−]?[\d.]+(?:[eE][+\-−]?\d+)?)(?: *{BRACKETS})?"
"""One `name=value` after the `@` of a COMSOL heading."""


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read from a file."""

    file: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    column_map: ColumnMap = field(default_factory=dict)
    column_count: int | None = None
    """The number of columns in the file, if the user listed all of them."""

    @cached_property
    def headings(self) -> dict[str, str]:
        """The expected heading of each name that is not mapped to a position or to None."""
        sources = {name: self.column_map.get(name, name) for name in (*self.required, *self.optional)}
        return {name: normalize_heading(source) for name, source in sources.items() if isinstance(source, str)}

    @cached_property
    def positions(self) -> dict[str, int]:
        """The cell index of each name that is mapped to a position."""
        return {name: source - 1 for name, source in self.column_map.items() if isinstance(source, int)}

    def make_error(self, line: int, message: str) -> InputError:
        return InputError(Diagnostic(self.file, line, message))


class ColumnGroup(NamedTuple):
    """Columns that together give one copy of the rows. A COMSOL export has a group for each `@ t=...`."""

    constants: dict[str, float]
    positions: dict[str, list[int]]
    """For each name, the indices of the matching cells. `Header.validate` rejects more than one."""


@dataclass(frozen=True)
class Header:
    """A file's headings, matched to the expected names. `line` is 0 if the file has no header line."""

    line: int
    cells: list[str]
    groups: list[ColumnGroup]
    separator: str = ""
    has_row_labels: bool = False
    """Whether each row starts with a label that has no heading, as R's `write.table` writes."""

    @cached_property
    def names_by_position(self) -> dict[int, str]:
        pairs = ((cells[0], name) for group in self.groups for name, cells in group.positions.items())
        return dict(sorted(pairs))

    @cached_property
    def names(self) -> list[str]:
        """The matched names, in the order of the file."""
        constants = (name for group in self.groups for name in group.constants)
        return list(dict.fromkeys([*self.names_by_position.values(), *constants]))

    def shift_columns(self, offset: int) -> "Header":
        """Returns the header with a blank first cell added (`offset` 1) or its first cell removed (-1)."""
        groups = [
            ColumnGroup(constants, {name: [index + offset for index in cells] for name, cells in positions.items()})
            for constants, positions in self.groups
        ]
        return replace(self, cells=["", *self.cells][1 - offset :], groups=groups, has_row_labels=offset > 0)

    def describe_columns(self) -> str:
        """Returns which columns are read and which are ignored, as `check` prints it."""
        sources: dict[str, str] = {}
        for index, name in self.names_by_position.items():
            heading = self.cells[index].partition("@")[0].strip()
            source = quote_cell(heading) if heading else f"column {index + 1}"
            sources.setdefault(name, name if heading == name else f"{name} from {source}")
        used = ", ".join(sources.get(name, f"{name} from the headings") for name in self.names)
        ignored = _format_headings(self._list_unused_headings())
        return f"columns {used}" + (f"; ignored {ignored}" if ignored else "")

    def make_missing_column_error(self, file: str, names: str) -> InputError:
        headings = _format_headings(self.cells)
        advice = "save the file as UTF-8" if UNDECODABLE in headings else "rename one, or map it with `columns`"
        message = f"no column is named {names}; the file has {headings}; {advice}"
        return InputError(Diagnostic(file, self.line, message))

    def validate(self, request: ColumnRequest) -> None:
        """Raises if a required, mapped or undecodable column is missing, or a name matches several columns."""
        mapped = [name for name, source in request.column_map.items() if source is not None]
        expected = dict.fromkeys([*request.required, *mapped])
        if missing := [request.headings.get(name, name) for name in expected if name not in self.names]:
            raise self.make_missing_column_error(request.file, ", ".join(missing))
        undecodable = [name for name in request.headings if name not in self.names and not name.isascii()]
        if undecodable and UNDECODABLE in "".join(self.cells):
            raise self.make_missing_column_error(request.file, " or ".join(undecodable))
        for constants, positions in self.groups:
            for name, cells in positions.items():
                if len(cells) > 1:
                    numbers = " and ".join(str(index + 1) for index in cells[:MAX_LISTED_HEADINGS])
                    raise request.make_error(self.line, f"columns {numbers} are all named {name}; rename all but one")
            if missing := [name for name in request.required if name not in positions and name not in constants]:
                raise request.make_error(self.line, f"some headings with @ give no value of {', '.join(missing)}")

    def find_misspelled_columns(self, request: ColumnRequest) -> list[Diagnostic]:
        """Returns an error for each unmatched optional name that an ignored heading resembles."""
        errors = []
        headings = self._list_unused_headings()
        for name in request.headings:
            similar = [] if name in self.names else [text for text in headings if _is_similar(text, name)]
            if similar:
                heading = quote_cell(similar[0])
                message = (
                    f"the column {heading} would be ignored, but it resembles {name}. Rename it, or "
                    f"give `columns: {{{name}: {heading}}}` to read it or `{{{name}: null}}` to ignore it"
                )
                errors.append(Diagnostic(request.file, self.line, message))
        return errors

    def _list_unused_headings(self) -> list[str]:
        return [cell for index, cell in enumerate(self.cells) if cell and index not in self.names_by_position]


def normalize_heading(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).strip("'")


def match_headings(line: int, cells: Sequence[str], request: ColumnRequest) -> Header:
    """Matches `cells` to the requested names. The result may lack names, or have duplicates."""
    headings = [normalize_heading(cell) for cell in cells]
    mapped_positions = {name: [index] for name, index in request.positions.items() if index < len(headings)}
    grouped: dict[tuple[tuple[str, float], ...], dict[int, str]] = defaultdict(dict)
    for index, heading in enumerate(headings):
        if [index] not in mapped_positions.values():
            title, constants = _split_constants(heading, request)
            grouped[constants][index] = title
    shared = _match_names(grouped.pop((), {}), request) | mapped_positions
    groups = [
        ColumnGroup(dict(constants), shared | {name: shared.get(name, []) + cells for name, cells in matches.items()})
        for constants, titles in grouped.items()
        if (matches := _match_names(titles, request))
    ]
    return Header(line, headings, groups or [ColumnGroup({}, shared)])


def _split_constants(heading: str, request: ColumnRequest) -> tuple[str, tuple[tuple[str, float], ...]]:
    """Splits `T (K) @ t=0.1` into `T (K)` and the values of the expected names after the `@`."""
    title, _, annotation = heading.partition("@")
    assignments = re.findall(ASSIGNMENT, annotation)
    if not assignments or heading in request.headings.values():
        return heading, ()
    matches = _match_names({index: name for index, (name, _) in enumerate(assignments)}, request)
    values = {name: parse_number(assignments[indices[0]][1]) for name, indices in matches.items()}
    return title.strip(), tuple(sorted((name, value) for name, value in values.items() if value is not None))


def _match_names(headings: Mapping[int, str], request: ColumnRequest) -> dict[str, list[int]]:
    """Returns the indices of the headings that match each name.

    A bracketed unit is ignored. A unit after a slash, and then letter case, are ignored only for a name that has no
    better match, and never so that a heading takes the place of another name: `T` is not read as `t`.
    """
    expected = request.headings
    unbracketed = {
        index: text if text in expected.values() else _strip_brackets(text) for index, text in headings.items()
    }
    bare = {index: text if text in expected.values() else _strip_unit(text) for index, text in headings.items()}
    reserved = {*expected.values(), *request.required, *request.optional}
    unmatched = [heading.casefold() for heading in expected.values() if heading not in bare.values()]
    matches = {}
    for name, heading in expected.items():
        indices = [index for index, text in unbracketed.items() if text == heading]
        indices = indices or [index for index, text in bare.items() if text == heading]
        for texts in (unbracketed, bare):
            if not indices and unmatched.count(heading.casefold()) == 1:
                indices = [
                    i for i, text in texts.items() if text.casefold() == heading.casefold() and text not in reserved
                ]
        if indices:
            matches[name] = indices
    claimed = [matches[name] for name in request.column_map if name in matches]
    return {name: cells for name, cells in matches.items() if name in request.column_map or cells not in claimed}


def _strip_brackets(heading: str) -> str:
    return re.sub(BRACKETS, "", heading).strip()


def _strip_unit(heading: str) -> str:
    return _strip_brackets(heading).partition("/")[0].strip()


def _is_similar(heading: str, name: str) -> bool:
    """Returns whether `heading` contains `name` as a word, starts with it, or misspells it by one edit."""
    title = _strip_unit(heading.partition("@")[0])
    if name in re.split(r"[\W_]+", title) or re.search(rf"(?<!\w){re.escape(name)}(?![^\W_])", title):
        return True
    title, name = (re.sub(r"[\s_-]", "", text).casefold() for text in (title, name))
    if len(name) < MIN_MISSPELLED_LENGTH:
        return title == name and len(name) > 1
    return title.startswith(name) or _is_one_edit_apart(title, name)


def _is_one_edit_apart(first: str, second: str) -> bool:
    """Returns whether one insertion, deletion, substitution or adjacent transposition makes the strings equal."""
    prefix_length = next((i for i, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1]), None)
    if prefix_length is None:
        return abs(len(first) - len(second)) <= 1
    first, second = first[prefix_length:], second[prefix_length:]
    is_transposed = first[:2] == second[:2][::-1] and first[2:] == second[2:]
    return is_transposed or first[1:] in (second, second[1:]) or first == second[1:]


def _format_headings(headings: Sequence[str]) -> str:
    suffix = ", ..." if len(headings) > MAX_LISTED_HEADINGS else ""
    return ", ".join(map(quote_cell, headings[:MAX_LISTED_HEADINGS])) + suffix
