"""Parsing of one cell of a table as a number."""

import math
import re
import unicodedata

MAX_QUOTED_LENGTH = 40

EXCEL_ERROR = "#N/A|#[A-Z/0]+[!?]"
COMMENT = re.compile(rf"\s*(?!{EXCEL_ERROR})(?:#|%|//|```)")
NUMBER_PREFIX = re.compile(rf"[+\-−]?[.,]?\d(?!/)|{EXCEL_ERROR}")
"""Matches a cell that was meant as a number, even if it is malformed. A unit such as `1/s` does not match."""
AMBIGUOUS_MARK = re.compile(r"\s*[+\-−]?[1-9]\d{0,2}[.,]\d{3}\s*")
"""Matches a number whose point or comma may be a decimal mark or a thousands separator."""

_BLANKS = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?!\1)([.,]\d*)?")


def normalize_number(cell: str) -> str:
    """Removes digit grouping, and normalizes the minus sign and the exponent. Keeps the decimal mark."""
    cell = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")
    grouped = _GROUPED.fullmatch(cell)
    if grouped and (grouped[1] not in ".," or grouped[2] or cell.count(grouped[1]) > 1):
        return cell.replace(grouped[1], "")
    return re.sub(r"(?<=[\d.,])d(?=[+-]?\d+$)", "e", cell)


def parse_number(cell: str) -> float | None:
    """Returns the cell's value, NaN if it is blank, or None if it is not a finite number."""
    if any(character.isdigit() and not character.isdecimal() for character in cell):
        return None  # NFKC would turn 10² into 102.
    cell = normalize_number(cell)
    if cell in _BLANKS:
        return math.nan
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


def is_number(cell: str) -> bool:
    value = parse_number(cell)
    return value is not None and not math.isnan(value)


def quote_cell(cell: str) -> str:
    return repr(cell if len(cell) <= MAX_QUOTED_LENGTH else cell[:MAX_QUOTED_LENGTH] + "…")
