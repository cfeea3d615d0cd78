"""Writing CSV files that spreadsheets open safely."""

import csv
from collections.abc import Mapping
from typing import TextIO

import numpy as np

ROWS_PER_CHUNK = 50_000


def escape_formula(cell: str) -> str:
    """Marks text that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def write_csv_columns(columns: Mapping[str, np.ndarray], file: TextIO, separator: str = ",") -> None:
    """Writes each number with enough digits to round-trip, and NaN as an empty cell."""
    csv.writer(file, delimiter=separator, lineterminator="\n").writerow(map(escape_formula, columns))
    for start in range(0, len(next(iter(columns.values()))), ROWS_PER_CHUNK):
        cells = [map(repr, column[start : start + ROWS_PER_CHUNK].tolist()) for column in columns.values()]
        file.write("\n".join(map(separator.join, zip(*cells, strict=True))).replace("nan", "") + "\n")
