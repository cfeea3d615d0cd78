"""Files for other tools. The format follows the file's suffix."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from pinnspec.errors import InputError
from pinnspec.io.files import write_atomically
from pinnspec.io.writers import TABLE_SUFFIXES, make_ascii_names, validate_suffix, write_table
from pinnspec.problem.problem import SpecProblem
from pinnspec.solution.grid import Grid, evaluate_on_grid, make_grid_axes
from pinnspec.solution.solution import Solution
from pinnspec.solution.torch_program import write_program

logger = logging.getLogger(__name__)

PROGRAM_SUFFIX = ".pt2"
_VTK_CELLS: dict[int, tuple[str, list[tuple[int, ...]]]] = {
    1: ("line", [(0,), (1,)]),
    2: ("quad", [(0, 0), (1, 0), (1, 1), (0, 1)]),
    3: ("hexahedron", [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]),
}
"""VTK's cell for each dimension, and the order of its corners."""


def export_solution(
    problem: SpecProblem,
    solution: Solution,
    path: Path,
    at: Mapping[str, float],
    points: int | None,
    expressions: Sequence[str],
    metadata: Mapping[str, str],
) -> None:
    """Writes `solution` to `path`. `metadata` is its provenance, stored in the formats that support attributes."""
    suffix = path.suffix.lower()
    validate_suffix(path, [*filter(None, TABLE_SUFFIXES), *_WRITERS, PROGRAM_SUFFIX])
    _validate_fixed_values(problem, solution, at)
    if suffix == PROGRAM_SUFFIX:
        if expressions or points or set(at) - {str(parameter.symbol) for parameter in problem.system.parameters}:
            raise InputError("a program gives the fields at any point: it takes --at for parameters, and nothing else")
        with write_atomically(path) as temporary_path:
            write_program(solution, at, temporary_path, metadata)
        return
    grid = evaluate_on_grid(solution, make_grid_axes(problem, at, points), at, expressions)
    if suffix in TABLE_SUFFIXES:
        write_table({name: column[grid.inside] for name, column in (grid.inputs | grid.values).items()}, path)
    else:
        with write_atomically(path) as temporary_path:
            _WRITERS[suffix](grid, temporary_path, metadata)


def _validate_fixed_values(problem: SpecProblem, solution: Solution, at: Mapping[str, float]) -> None:
    for name, value in at.items():
        if name not in solution.inputs:
            raise InputError(f"cannot fix '{name}': the coordinates and parameters are {', '.join(solution.inputs)}")
        if not math.isfinite(value):
            raise InputError(f"cannot fix {name} at {value}")
    for parameter in problem.system.parameters:
        low, high = (min(parameter.train), max(parameter.train)) if parameter.train else (parameter.low, parameter.high)
        value = at.get(str(parameter.symbol), low)
        if not low <= value <= high and not np.isclose(value, (low, high), atol=0).any():
            logger.warning(f"{parameter.symbol} = {value:g} is outside the trained range, {low:g} to {high:g}.")


def _write_netcdf(grid: Grid, path: Path, metadata: Mapping[str, str]) -> None:
    import xarray

    ascii_names = make_ascii_names([*grid.inputs, *grid.values])
    dimensions = [ascii_names[name] for name in grid.axes]
    variables = {ascii_names[n]: (dimensions, v.reshape(grid.shape), {"long_name": n}) for n, v in grid.values.items()}
    coordinates = {ascii_names[name]: values for name, values in (grid.axes | grid.fixed).items()}
    xarray.Dataset(variables, coordinates, dict(metadata)).to_netcdf(path, engine="scipy")


def _write_vtk(grid: Grid, path: Path, metadata: Mapping[str, str]) -> None:
    """The mesh has the grid's cells whose corners are all in the region."""
    import meshio

    if len(grid.axes) not in _VTK_CELLS:
        raise InputError(f"VTK holds at most 3 coordinates: fix the others, as in --at {[*grid.axes][-1]}=VALUE")
    kind, corners = _VTK_CELLS[len(grid.axes)]
    point_indices = np.where(grid.inside, np.cumsum(grid.inside) - 1, -1).reshape(grid.shape)
    shifted = (point_indices[tuple(slice(1, None) if step else slice(-1) for step in corner)] for corner in corners)
    cells = np.column_stack([corner.ravel() for corner in shifted])
    positions = np.zeros((grid.inside.sum(), 3))
    positions[:, : len(grid.axes)] = np.column_stack([grid.inputs[name][grid.inside] for name in grid.axes])
    ascii_names = make_ascii_names(list(grid.values))
    values = {ascii_names[name]: column[grid.inside] for name, column in grid.values.items()}
    meshio.Mesh(positions, [(kind, cells[(cells >= 0).all(axis=1)])], values).write(path)


_WRITERS: dict[str, Callable[[Grid, Path, Mapping[str, str]], None]] = {
    ".nc": _write_netcdf,
    ".vtu": _write_vtk,
    ".vtk": _write_vtk,
}
