import csv
import io

import numpy as np

from pinnspec.io import csv_writer


def test_numbers_round_trip_and_formula_headers_are_escaped(monkeypatch):
    monkeypatch.setattr(csv_writer, "ROWS_PER_CHUNK", 2)
    values = np.array([0.1 + 0.2, -1e-300, np.nan, 1 / 3, np.inf])
    csv_writer.write_csv_columns({"nan": values, "-u_x": -values, "max(u, 0)": values}, file := io.StringIO())
    heading, *rows = csv.reader(io.StringIO(file.getvalue()))
    assert heading == ["nan", "'-u_x", "max(u, 0)"]
    assert rows[2] == ["", "", ""]
    np.testing.assert_array_equal([float(row[0] or "nan") for row in rows], values)
