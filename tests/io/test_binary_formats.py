import io
import zipfile

import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from pinnspec.errors import InputError
from pinnspec.io import table
from pinnspec.io.readers import read_table

X = np.array([0.1, 1 / 3, 0.7])
T = np.array([0.0, 2.0])
ROWS = [["x", "t", "u"], [0.5, 0, -1.25], [1.5, 2e-3, 1200.5]]
EXPECTED = {"x": [0.5, 1.5], "t": [0, 2e-3], "u": [-1.25, 1200.5]}


def make_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def make_arrays(suffix, **arrays):
    buffer = io.BytesIO()
    if suffix == ".npz":
        np.savez_compressed(buffer, **arrays)
    else:
        savemat(buffer, arrays, do_compression=True)
    return buffer.getvalue()


def read_columns(content, suffix, optional=("u",), **options):
    result = read_table(content, f"f{suffix}", ["x", "t"], optional, **options)
    return {name: column.tolist() for name, column in result.columns.items()}


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Rod 3, u at x and t"], [], *([None, *row, 'a "note" | b'] for row in ROWS)],
        [["x\n(m)", "t / s", "U"], ["m", "s", "K"], *ROWS[1:]],
        [ROWS[0], ["0.5", "0", "-1.25"], ROWS[2]],
        [[row[0], None, *row[1:]] for row in ROWS],
    ],
)
def test_worksheet_is_read_like_a_csv_file(rows):
    assert read_columns(make_workbook(notes=[["Measured x by hand"]], data=rows), ".XLSX") == EXPECTED


def test_several_matching_sheets_need_a_choice():
    content = make_workbook(first=[ROWS[0], [9, 9, 9]], second=ROWS)
    with pytest.raises(InputError, match="'first' and 'second' all have the columns"):
        read_columns(content, ".xlsx")
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_columns(content, ".xlsx", sheet="third")
    assert read_columns(content, ".xlsx", sheet="second") == EXPECTED


@pytest.mark.parametrize("cell", ["=A2*2", "#DIV/0!", True])
def test_cell_without_a_numeric_value_is_reported_by_row(cell):
    with pytest.raises(InputError, match=r"f\.xlsx:5: .* in column u is not a finite number"):
        read_columns(make_workbook(data=[*ROWS, [], [1, 2, cell]]), ".xlsx")


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_arrays_are_columns_or_a_grid(suffix):
    x, t = np.meshgrid(X, T, indexing="ij")
    u = x + 10 * t
    expected = sorted(zip(x.ravel(), t.ravel(), u.ravel(), strict=True))
    for arrays in (
        {"x": x.ravel(), "t": t.reshape(-1, 1), "u": u.ravel(), "note": "unused"},
        {"x": x, "t": t, "u": u},
        {"x": X, "t": T, "u": u},
        {"x": X, "t": T.astype(int), "u": u.T},
    ):
        assert sorted(zip(*read_columns(make_arrays(suffix, **arrays), suffix).values(), strict=True)) == expected


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_arrays_may_be_scalar_complex_or_mapped(suffix):
    content = make_arrays(suffix, x=X, time=2.0, p=X + 1j)
    columns = read_columns(content, suffix, ["re(p)", "im(p)"], columns={"t": "time"})
    assert columns == {"x": list(X), "t": [2, 2, 2], "re(p)": list(X), "im(p)": [1, 1, 1]}


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X, "t": X, "u": np.ones((3, 3))}, "which axis is x"),
        ({"x": X, "t": T, "u": X}, "matching shapes"),
        ({"x": X, "t": 1.0, "u": np.ones((3, 2))}, "no array of coordinates"),
        ({"x": X, "t": X, "u": X * 1j}, "no real numbers"),
        ({"x": X, "t": np.array([1, np.nan, 2])}, ":2: the value of t is nan"),
        ({"x": X, "time": X}, "no column is named t; the file has 'x', 'time'"),
    ],
)
def test_invalid_arrays_are_reported(suffix, arrays, cause):
    with pytest.raises(InputError, match=cause):
        read_columns(make_arrays(suffix, **arrays), suffix)


def test_object_array_is_not_unpickled():
    with pytest.raises(InputError, match="allow_pickle=False"):
        read_columns(make_arrays(".npz", x=np.array([{}, {}]), t=T), ".npz")


@pytest.mark.parametrize("suffix", [".xlsx", ".npz", ".mat", ".xls"])
@pytest.mark.parametrize("content", [b"", b"x,t\n1,2\n" * 30, make_arrays(".npz", x=X)[:-30]], ids=len)
def test_corrupt_or_unsupported_file_is_reported(suffix, content):
    with pytest.raises(InputError, match=rf"f\{suffix}: .*\{suffix} file"):
        read_columns(content, suffix)


@pytest.mark.parametrize("suffix", [".xlsx", ".npz"])
def test_decompressed_size_is_limited(suffix, monkeypatch):
    monkeypatch.setattr(table, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100_000))
    with pytest.raises(InputError, match="larger than the limit"):
        read_columns(buffer.getvalue(), suffix)
