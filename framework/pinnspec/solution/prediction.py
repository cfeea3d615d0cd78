"""A solution's values at the rows of a table."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.columns import ColumnMap
from pinnspec.io.files import read_bytes
from pinnspec.io.readers import read_table
from pinnspec.io.table import MAX_BYTES
from pinnspec.solution.function_inputs import FunctionSource
from pinnspec.solution.solution import Solution

logger = logging.getLogger(__name__)

MAX_LISTED_LINES = 8


def predict_from_file(
    solution: Solution,
    points: Path,
    expressions: Sequence[str] = (),
    extrapolate: bool = False,
    *,
    columns: ColumnMap | None = None,
    sheet: str | None = None,
    functions: Mapping[str, FunctionSource] | None = None,
) -> dict[str, np.ndarray]:
    """The input columns, then the fields and the expressions, row for row.

    Rows outside the region are NaN unless `extrapolate` is set, and their lines are logged.
    """
    coefficients = solution.project_functions(functions or {}, logger.warning)
    if missing := [name for name in solution.functions if name not in (functions or {})]:
        raise InputError(f"the parameter {missing[0]} is a function: give it with --function {missing[0]}=FILE.csv")
    required = [name for name in solution.inputs if name not in coefficients]
    content = read_bytes(points, MAX_BYTES + 1)
    # The fields are named but not read, or a column `T` could be taken for a missing `t`.
    column_map = {**dict.fromkeys(solution.fields), **(columns or {})}
    table = read_table(content, str(points), required, solution.fields, columns=column_map, sheet=sheet)
    inputs = {name: column for name, column in table.columns.items() if name in solution.inputs}
    all_inputs = inputs | {name: np.broadcast_to(value, len(table.lines)) for name, value in coefficients.items()}
    outside, untrained = solution.find_out_of_range(all_inputs)
    for rows, message in (
        (outside, "outside the region; " + ("extrapolated" if extrapolate else "left empty (see --extrapolate)")),
        (untrained, "parameters outside the trained range; the values are extrapolated and may be far off"),
    ):
        if rows.any():
            lines = table.lines[rows]
            logger.warning("%s", Diagnostic(str(points), int(lines[0]), message + _format_line_list(lines)))
    return inputs | evaluate_masked(solution, all_inputs, ~outside | extrapolate, expressions)


def evaluate_masked(
    solution: Solution, columns: Mapping[str, np.ndarray], mask: np.ndarray, expressions: Sequence[str] = ()
) -> dict[str, np.ndarray]:
    """The fields and the expressions at the rows in `mask`, and NaN at the others. Inputs are not repeated."""
    selected = {name: column[mask] for name, column in columns.items()}
    results = {}
    for name, values in solution.evaluate(selected, [text for text in expressions if text not in columns]).items():
        results[name] = np.full(len(mask), np.nan)
        results[name][mask] = values
    return results


def _format_line_list(lines: np.ndarray) -> str:
    if len(lines) == 1:
        return ""
    named = ", ".join(map(str, lines[:MAX_LISTED_LINES]))
    return f" ({len(lines):,} rows, on lines {named}{', ...' if len(lines) > MAX_LISTED_LINES else ''})"
