"""Writing columns of numbers in the format that a file's suffix names."""

import re
import unicodedata
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.csv_writer import write_csv_columns
from pinnspec.io.files import write_atomically

MAX_WORKSHEET_ROWS = 2**20
"""Excel's limit, including the header."""
MAX_MATLAB_NAME_LENGTH = 63

Columns = Mapping[str, np.ndarray]


def validate_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        listed = ", ".join(filter(None, suffixes))
        raise InputError(Diagnostic(str(path), 0, f"the suffix selects the format, and must be one of {listed}"))


def write_table(columns: Columns, path: Path) -> None:
    """Writes `columns` atomically. A name with no suffix, such as that of a device or a pipe, gets CSV."""
    validate_suffix(path, TABLE_SUFFIXES)
    with write_atomically(path) as temporary_path:
        _WRITERS[path.suffix.lower()](columns, temporary_path)


def make_ascii_names(names: Sequence[str], max_length: int | None = None) -> dict[str, str]:
    """Returns distinct identifiers of ASCII characters, as NetCDF 3, VTK and MATLAB need: `ν` becomes `nu`."""
    ascii_names: dict[str, str] = {}
    for name in names:
        transliterated = "".join(c if c.isascii() else unicodedata.name(c, "_").split()[-1].lower() for c in name)
        word = re.sub(r"\W", "_", transliterated, flags=re.ASCII)
        word = word if word[0].isalpha() else f"expr_{word}"
        if max_length and len(word) >= max_length:
            word = f"{word[: max_length // 2]}_{len(ascii_names)}"
        while word in ascii_names.values() or (word != name and word in names):
            word += "_"
        ascii_names[name] = word
    return ascii_names


def _write_text(columns: Columns, path: Path, separator: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv_columns(columns, file, separator)


def _write_workbook(columns: Columns, path: Path) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    values = np.column_stack(list(columns.values()))
    if len(values) >= MAX_WORKSHEET_ROWS:
        raise InputError(f"a worksheet holds {MAX_WORKSHEET_ROWS - 1:,} rows, not {len(values):,}; write .csv or .npz")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("pinnspec")
    headings = [WriteOnlyCell(sheet, name) for name in columns]
    for heading in headings:
        heading.data_type = "s"  # Never a formula.
    sheet.append(headings)
    for row in values:
        sheet.append([value if value == value else None for value in row.tolist()])
    workbook.save(path)


def _write_npz(columns: Columns, path: Path) -> None:
    """`np.savez` takes the names as keywords, so it cannot write a column named `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, column, allow_pickle=False)


def _write_mat(columns: Columns, path: Path) -> None:
    from scipy.io import savemat

    names = make_ascii_names(list(columns), MAX_MATLAB_NAME_LENGTH)
    with path.open("wb") as file:
        savemat(file, {names[name]: column for name, column in columns.items()}, oned_as="column")


_WRITERS: dict[str, Callable[[Columns, Path], None]] = {
    **dict.fromkeys((".csv", ".txt", ".dat", ""), _write_text),
    ".tsv": partial(_write_text, separator="\t"),
    ".xlsx": _write_workbook,
    ".npz": _write_npz,
    ".mat": _write_mat,
}
TABLE_SUFFIXES = tuple(_WRITERS)
