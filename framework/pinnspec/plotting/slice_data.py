"""A solution and its reference, evaluated on a slice."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from pinnspec.analysis.field_structure import find_gauge_fields
from pinnspec.checks.check_context import CheckContext
from pinnspec.plotting.slices import PLANE_CELL_COUNT, SliceGrid, SliceSpec, get_coordinate_names, get_parameter_names
from pinnspec.problem.problem import SpecProblem

if TYPE_CHECKING:
    from pinnspec.solution.solution import Solution

MAX_REFERENCE_ROW_COUNT = 200_000
MAX_REFERENCE_POINT_COUNT = 4000
MAX_MEASUREMENT_COUNT = 2000
PREVIEW_CELL_COUNT = 120 * 120

SliceValues: TypeAlias = np.ndarray | pd.DataFrame
"""Values in the shape of a grid, or scattered points with columns `x`, `y` and `value`."""


@dataclass
class SliceData:
    """Arrays in the shape of `grid`, by the name of a field or an equation.

    Attributes:
        reference: On the grid or, for a reference file, at its own points on the slice.
        errors: The solution minus the reference, at the points of `reference`.
        estimated_errors: An estimate of `errors` on the grid, made without the reference.
        measurements: The measured points on the slice.
        gauge_fields: Fields that are determined only up to a constant. Their estimated errors have zero mean.
        mean_aligned_fields: Those of them that were shifted to the reference's mean.
    """

    grid: SliceGrid
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    residuals: dict[str, np.ndarray] = field(default_factory=dict)
    reference: dict[str, SliceValues] = field(default_factory=dict)
    errors: dict[str, SliceValues] = field(default_factory=dict)
    estimated_errors: dict[str, np.ndarray] = field(default_factory=dict)
    measurements: dict[str, pd.DataFrame] = field(default_factory=dict)
    gauge_fields: list[str] = field(default_factory=list)
    mean_aligned_fields: list[str] = field(default_factory=list)


def get_field_names(problem: SpecProblem) -> list[str]:
    return [field.symbol.name for field in problem.system.fields]


def list_complex_fields(problem: SpecProblem) -> list[str]:
    return [name[3:-1] for name in get_field_names(problem) if name.startswith("re(")]


def list_drawable_fields(problem: SpecProblem) -> list[str]:
    """Returns the real fields, and then the modulus and the argument of each complex field."""
    polar_parts = [f"{part}({name})" for name in list_complex_fields(problem) for part in ("abs", "arg")]
    return [*get_field_names(problem), *polar_parts]


def get_array(values: SliceValues) -> np.ndarray:
    return values["value"].to_numpy() if isinstance(values, pd.DataFrame) else values


def subtract_mean(values: np.ndarray) -> np.ndarray:
    return values - np.nanmean(values) if np.isfinite(values).any() else values


def choose_equation(problem: SpecProblem, data: SliceData, field_name: str) -> str | None:
    """Returns the equation whose residual is drawn beside a field by default.

    It is the one at the field's index, unless another holds on more of the field's region.
    """
    equations = list(data.residuals)
    if not equations:
        return None
    default = equations[min(list_drawable_fields(problem).index(field_name), len(equations) - 1)]
    is_defined = ~np.isnan(data.fields[field_name])
    return max([default, *equations], key=lambda name: np.sum(is_defined & ~np.isnan(data.residuals[name])))


def make_columns(problem: SpecProblem, spec: SliceSpec, points: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the inputs of a solution at `points`, shape (point_count, coordinate_count), by name."""
    columns = dict(zip(get_coordinate_names(problem), points.T, strict=True))
    parameters = zip(get_parameter_names(problem), spec.parameters, strict=True)
    return columns | {name: np.full(len(points), value) for name, value in parameters}


def evaluate_slice(
    problem: SpecProblem,
    solution: Solution,
    spec: SliceSpec,
    *,
    fields_only: bool = False,
    estimate_errors: bool = True,
) -> SliceData:
    """Evaluates `solution` on a slice. The result has no fields if the slice lies outside the region.

    Args:
        fields_only: Evaluate only the fields, on a coarser grid. This is fast enough for a slider.
        estimate_errors: Whether to estimate the error field, which takes a linear solve for each new task.
    """
    grid = SliceGrid(problem, spec, PREVIEW_CELL_COUNT if fields_only else PLANE_CELL_COUNT)
    data = SliceData(grid)
    if not len(grid.points):
        return data
    columns = make_columns(problem, spec, grid.points)
    data.fields = {name: grid.scatter_values(values) for name, values in solution.evaluate(columns).items()}
    if not fields_only:
        data.residuals = {name: grid.scatter_values(values) for name, values in solution.residuals(columns).items()}
        if estimate_errors and (error_solution := solution.get_error_solution()) is not None:
            improved_fields = error_solution.evaluate(columns).items()
            data.estimated_errors = {
                name: data.fields[name] - grid.scatter_values(item) for name, item in improved_fields
            }
        data.measurements = _select_measurements(problem, grid)
        _add_reference(problem, solution, data)
        _align_gauge_fields(problem, data)
    for name in list_complex_fields(problem):
        _add_polar_parts(data, name)
    return data


def _add_polar_parts(data: SliceData, name: str) -> None:
    """Adds `abs(name)` and `arg(name)`, with their reference and error if the reference is on the grid."""
    values = data.fields[f"re({name})"] + 1j * data.fields[f"im({name})"]
    data.fields |= {f"abs({name})": np.abs(values), f"arg({name})": np.angle(values)}
    if f"re({name})" in data.estimated_errors:
        improved = values - data.estimated_errors[f"re({name})"] - 1j * data.estimated_errors[f"im({name})"]
        data.estimated_errors |= _compute_polar_errors(name, values, improved)
    real, imaginary = (data.reference.get(f"{part}({name})") for part in ("re", "im"))
    if isinstance(real, np.ndarray) and isinstance(imaginary, np.ndarray):
        exact = real + 1j * imaginary
        data.reference |= {f"abs({name})": np.abs(exact), f"arg({name})": np.angle(exact)}
        data.errors |= _compute_polar_errors(name, values, exact)


def _compute_polar_errors(name: str, values: np.ndarray, exact: np.ndarray) -> dict[str, np.ndarray]:
    return {f"abs({name})": np.abs(values) - np.abs(exact), f"arg({name})": np.angle(values * exact.conj())}


def _add_reference(problem: SpecProblem, solution: Solution, data: SliceData) -> None:
    grid = data.grid
    reference = problem.reference
    if reference is None or (task := _find_reference_task(reference.tasks, grid.spec.parameters)) is None:
        return
    names = get_field_names(problem)
    if (exact := reference.evaluate_at(grid.points, np.tile(task, (len(grid.points), 1)))) is not None:
        for index, values in exact.items():
            is_undefined = np.isnan(data.fields[names[index]])
            data.reference[names[index]] = np.where(is_undefined, np.nan, grid.scatter_values(values))
            data.errors[names[index]] = data.fields[names[index]] - data.reference[names[index]]
        return
    rng = np.random.default_rng(0)
    points, tabulated = reference.sample_values(task, MAX_REFERENCE_ROW_COUNT, rng)
    rows = rng.permutation(np.flatnonzero(grid.is_near(points)))[:MAX_REFERENCE_POINT_COUNT]
    if not len(rows):
        return
    predicted = solution.evaluate(make_columns(problem, grid.spec, points[rows]))
    projected = grid.project_points(points[rows])
    for index, values in tabulated.items():
        if np.isfinite(values[rows]).any():
            data.reference[names[index]] = projected.assign(value=values[rows]).dropna()
            data.errors[names[index]] = projected.assign(value=predicted[names[index]] - values[rows]).dropna()


def _align_gauge_fields(problem: SpecProblem, data: SliceData) -> None:
    names = get_field_names(problem)
    for index in find_gauge_fields(CheckContext(problem)):
        name = names[index]
        data.gauge_fields.append(name)
        if name in data.estimated_errors:
            data.estimated_errors[name] = subtract_mean(data.estimated_errors[name])
        if (error := data.errors.get(name)) is not None:
            offset = np.nanmean(get_array(error))
            data.fields[name] -= offset
            data.errors[name] = (
                error - offset if isinstance(error, np.ndarray) else error.assign(value=error["value"] - offset)
            )
            data.mean_aligned_fields.append(name)


def _select_measurements(problem: SpecProblem, grid: SliceGrid) -> dict[str, pd.DataFrame]:
    names = get_field_names(problem)
    frames: dict[str, list[pd.DataFrame]] = {}
    for dataset in problem.data:
        mask = grid.is_near(dataset.x) & np.isclose(dataset.parameters, grid.tile_parameters(1), atol=0).all(axis=1)
        for index, values in dataset.values.items():
            frame = grid.project_points(dataset.x[mask]).assign(value=values[mask]).dropna()
            if len(frame):
                frames.setdefault(names[index], []).append(frame.head(MAX_MEASUREMENT_COUNT))
    return {name: pd.concat(parts) for name, parts in frames.items()}


def _find_reference_task(tasks: np.ndarray | None, parameters: tuple[float, ...]) -> np.ndarray | None:
    """Returns `parameters` as the reference stores them, or None if it does not cover them."""
    if tasks is None:
        return np.array(parameters, dtype=float)
    return next((task for task in tasks if np.allclose(task, parameters, rtol=1e-6, atol=0)), None)
