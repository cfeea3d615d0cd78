"""Values of the fields at points of the region, read from a spec's files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.geometry.parameter_transforms import map_to_unit
from pinnspec.geometry.region import Geometry
from pinnspec.io.columns import ColumnMap
from pinnspec.io.readers import read_table
from pinnspec.io.table import Table, raise_row_errors
from pinnspec.spec.document import Document
from pinnspec.symbolic.system import System

BOUNDARY_TOLERANCE = 5e-4
"""How far a point may lie outside, as a fraction of the box or the range: a bound written with four digits."""


@dataclass(frozen=True)
class Measurements:
    """One data set, with a row for each point."""

    name: str
    weight: float
    x: np.ndarray
    parameters: np.ndarray
    values: dict[int, np.ndarray]
    """By field index, for the fields that have a value somewhere. NaN where one was not measured."""
    column_summary: str = ""
    """The columns of the file that were read, and those that were ignored."""
    ambiguities: Sequence[Diagnostic] = ()
    """Those of the `Table`. `check` raises them, so that a run that was stored with such a file still opens."""
    lines: np.ndarray | None = None
    """Each row's line number in its file."""


def read_measurements(document: Document, system: System, geometry: Geometry) -> tuple[Measurements, ...]:
    """Reads the spec's data sets. Their names differ from each other and from those of the equations and conditions."""
    used_names = {term.name for term in (*system.equations, *system.conditions)}
    data_sets = []
    for entry in document.spec.problem.data:
        preferred_name = entry.name or entry.file
        candidates = (preferred_name, *(f"{preferred_name} ({i + 2})" for i in range(len(used_names))))
        name = next(candidate for candidate in candidates if candidate not in used_names)
        used_names.add(name)
        content = document.files[entry.file]
        data = read_values(
            content, entry.file, system, geometry, columns=entry.columns, sheet=entry.sheet, strict=False
        )
        data_sets.append(replace(data, name=name, weight=entry.weight))
    return tuple(data_sets)


def read_values(
    content: bytes,
    file: str,
    system: System,
    geometry: Geometry,
    *,
    columns: ColumnMap | Sequence[str | None] | None = None,
    sheet: str | None = None,
    complete: bool = False,
    strict: bool = True,
) -> Measurements:
    """Reads a file's coordinates, parameters and fields, and validates its points.

    Unless `complete` is set, a row needs a value of only one field. The other options are those of `read_table`.
    """
    coordinates = [axis.symbol.name for axis in system.coordinates]
    parameters = [parameter.symbol.name for parameter in system.parameters]
    fields = [field.symbol.name for field in system.fields]
    # Values of a field such as k(x) need no column for the coordinates that it does not depend on.
    optional_coordinates = [
        name for i, name in enumerate(coordinates) if any(i not in field.depends for field in system.fields)
    ]
    required = [name for name in (*coordinates, *parameters) if name not in optional_coordinates]
    optional = [*optional_coordinates, *fields]
    table = read_table(content, file, required, optional, columns=columns, sheet=sheet, strict=strict)
    try:
        values = _extract_field_values(table, file, fields, complete)
        _validate_coordinates_present(table, file, system, values)
        parameter_values = _extract_parameters(table, file, system)
        x = _extract_points(table, file, system, geometry, parameter_values)
    except InputError as error:  # An ambiguity, such as a totals row, is the likely cause.
        raise InputError(*table.ambiguities, *error.remarks) from None
    summary = table.header.describe_columns()
    return Measurements(file, 1.0, x, parameter_values, values, summary, table.ambiguities, table.lines)


def _validate_coordinates_present(table: Table, file: str, system: System, values: dict[int, np.ndarray]) -> None:
    for index, axis in enumerate(system.coordinates):
        name = axis.symbol.name
        needed = [~np.isnan(column) for field, column in values.items() if index in system.fields[field].depends]
        if needed and name not in table.columns:
            raise table.header.make_missing_column_error(file, name)
        lines = table.lines[np.any(needed, axis=0) & np.isnan(_stack_columns(table, [name])[:, 0])]
        raise_row_errors(file, lines, (f"the value of {name} is missing" for _ in lines))


def _extract_parameters(table: Table, file: str, system: System) -> np.ndarray:
    values = _stack_columns(table, [parameter.symbol.name for parameter in system.parameters])
    with np.errstate(all="ignore"):
        is_outside = ~(abs(map_to_unit(system, values) - 0.5) <= 0.5 + BOUNDARY_TOLERANCE)
    for parameter, column, rows in zip(system.parameters, values.T, is_outside.T, strict=True):
        limits = f"is outside its range, [{parameter.low:g}, {parameter.high:g}]"
        raise_row_errors(
            file, table.lines[rows], (f"{parameter.symbol} = {value:g} {limits}" for value in column[rows])
        )
    return values


def _extract_points(
    table: Table, file: str, system: System, geometry: Geometry, parameter_values: np.ndarray
) -> np.ndarray:
    """Returns the points, shape (row_count, coordinate_count). An unspecified coordinate is set to its midpoint."""
    coordinates = [axis.symbol.name for axis in system.coordinates]
    x = _stack_columns(table, coordinates)
    low, high = geometry.get_bounds(parameter_values)
    is_specified = ~np.isnan(x)
    x = np.where(is_specified, x, (low + high) / 2)
    in_box = (abs(x - (low + high) / 2) <= (0.5 + BOUNDARY_TOLERANCE) * (high - low)).all(axis=1)
    in_space = is_specified[:, [axis.normal is not None for axis in system.coordinates]].all(axis=1)
    outside = ~np.where(in_space, geometry.contains_points(x, parameter_values, BOUNDARY_TOLERANCE), in_box)
    points = (", ".join(f"{name} = {value:g}" for name, value in zip(coordinates, p, strict=True)) for p in x[outside])
    raise_row_errors(file, table.lines[outside], (f"the point {point} is outside the domain" for point in points))
    return x


def _extract_field_values(table: Table, file: str, fields: list[str], complete: bool) -> dict[int, np.ndarray]:
    present = [name for name in fields if name in table.columns]
    if not present:
        raise table.header.make_missing_column_error(file, " or ".join(fields))
    blank = np.isnan(_stack_columns(table, present))
    is_invalid = blank.any(axis=1) if complete else blank.all(axis=1)
    missing_names = (" and ".join(np.array(present)[row]) for row in blank[is_invalid])
    raise_row_errors(file, table.lines[is_invalid], (f"the value of {gap} is missing" for gap in missing_names))
    return {
        fields.index(name): table.columns[name] for name, gap in zip(present, blank.T, strict=True) if not gap.all()
    }


def _stack_columns(table: Table, names: list[str]) -> np.ndarray:
    """These columns side by side, with NaN for those that the file lacks."""
    stacked = np.full((len(table.lines), len(names)), np.nan)
    for i, name in enumerate(names):
        stacked[:, i] = table.columns.get(name, np.nan)
    return stacked
