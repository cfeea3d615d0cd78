import numpy as np
import openpyxl
import pytest

from pinnspec.errors import InputError
from pinnspec.io import writers
from pinnspec.io.readers import read_table
from pinnspec.io.writers import write_table


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".XLSX", ".npz", ".mat"])
def test_written_table_is_read_back(tmp_path, suffix):
    columns = {"x": np.array([1 / 3, 1e-300, 2]), "file": np.array([-5.5, np.nan, 7])}
    write_table(columns, path := tmp_path / f"out{suffix}")
    table = read_table(path.read_bytes(), path.name, ["x"], ["file"])
    for name, column in columns.items():
        np.testing.assert_allclose(table.columns[name], column, rtol=1e-15)


def test_worksheet_heading_is_never_a_formula(tmp_path):
    write_table({"=1+1": np.ones(1)}, tmp_path / "out.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A1"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_too_many_rows_for_a_worksheet_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "MAX_WORKSHEET_ROWS", 3)
    with pytest.raises(InputError, match="holds 2 rows, not 3"):
        write_table({"x": np.ones(3)}, tmp_path / "out.xlsx")
    assert not list(tmp_path.glob("*.xlsx"))
