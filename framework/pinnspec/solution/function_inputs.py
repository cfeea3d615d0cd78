"""Converts a user's function, as a callable or a file, to the coefficients of a function-valued parameter."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.io.files import read_bytes
from pinnspec.io.readers import read_table
from pinnspec.io.table import MAX_BYTES, raise_row_errors
from pinnspec.symbolic.gaussian_fields import COEFFICIENT_BOUND, GaussianField
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import System

FunctionSource = Callable[..., Any] | float | str | Path
"""A callable of the function's coordinates, a constant, or a file with those coordinates and the values."""

MAX_PROJECTION_ERROR = 1e-2
"""A function is reported if the family's nearest one differs by more, relative to its distance from the mean."""
MAX_SAMPLE_ROWS = 200_000
_GRID_LENGTHS = {1: 1024, 2: 96, 3: 24}
"""The points per axis at which a callable is evaluated, by its number of coordinates."""
_MIN_RELATIVE_NOISE = 1e-6
_BOUND_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Projection:
    """The nearest function in a family.

    Attributes:
        coefficients: The values of the scalar parameters, by name.
        warning: Why the result may be inaccurate; None if the family represents the function well.
    """

    coefficients: dict[str, float]
    warning: str | None


def project_functions(
    system: System, sources: Mapping[str, FunctionSource], affine_parameters: Collection[int]
) -> list[Projection]:
    """Projects each source onto the function-valued parameter of that name.

    Args:
        system: The problem.
        sources: The functions by name.
        affine_parameters: The indices of the parameters in which the model extrapolates exactly. Other coefficients
            are limited to their trained range.
    """
    functions = {function.name: function for function in system.functions}
    affine_names = {system.parameters[index].function for index in affine_parameters}
    projections = []
    for name, source in sources.items():
        if name not in functions:
            raise InputError(f"{name} is not a function-valued parameter; the run has {', '.join(functions) or 'none'}")
        is_file = isinstance(source, (str, Path))
        points, values = (_read_samples if is_file else _evaluate_callable)(functions[name], source)
        projections.append(_fit_coefficients(functions[name], points, values, is_bounded=name not in affine_names))
    return projections


def _fit_coefficients(field: GaussianField, points: np.ndarray, values: np.ndarray, is_bounded: bool) -> Projection:
    """Computes the posterior mean, with the omitted modes as noise. For many points that is the least-squares fit."""
    coordinates = {axis.symbol: column for axis, column in zip(field.axes, points.T, strict=True)}
    mean, *modes = np.broadcast_arrays(*Program([field.mean, *field.modes])(coordinates), values)[:-1]
    design = np.column_stack(modes)
    deviation = values - mean
    noise = max(field.truncation_error, _MIN_RELATIVE_NOISE) * field.std
    orthogonal, triangular = np.linalg.qr(np.vstack([design / noise, np.eye(len(modes))]))
    covariance_root = np.linalg.inv(triangular)
    coefficients = covariance_root @ (orthogonal[: len(values)].T @ deviation / noise)
    largest_coefficient = np.abs(coefficients).max()
    if is_bounded:
        coefficients = coefficients.clip(-COEFFICIENT_BOUND, COEFFICIENT_BOUND)
    magnitude = max(np.sqrt(np.mean(deviation**2)), noise)
    error = np.sqrt(np.mean((design @ coefficients - deviation) ** 2)) / magnitude
    uncertainty = np.sqrt(np.dot(field.variances, (covariance_root**2).sum(1)))
    warning = None
    if error > MAX_PROJECTION_ERROR:
        is_clipped = is_bounded and largest_coefficient > COEFFICIENT_BOUND
        advice = "a larger `std` or a shorter `length_scale`" if is_clipped else "a shorter `length_scale`"
        warning = (
            f"the family represents {field.name} poorly: the result is for its nearest function, which differs by "
            f"{error:.1%} of the distance from `mean`. Train with {advice}"
        )
    elif uncertainty > MAX_PROJECTION_ERROR:
        warning = (
            f"{len(values)} points leave {field.name} uncertain by {uncertainty:.1%} of `std`; the result is for the "
            "most probable function through them. Give more points, over the whole domain"
        )
    names = (symbol.name for symbol in field.coefficients)
    return Projection(dict(zip(names, coefficients.tolist(), strict=True)), warning)


def _evaluate_callable(field: GaussianField, source: Any) -> tuple[np.ndarray, np.ndarray]:
    length = _GRID_LENGTHS[len(field.axes)]
    axes = [np.linspace(axis.low, axis.high, length, endpoint=not axis.is_periodic) for axis in field.axes]
    points = np.column_stack([grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")])
    signature = f"{field.name}({', '.join(axis.symbol.name for axis in field.axes)})"
    if not callable(source) and np.ndim(source):
        raise InputError(f"{field.name} must be a callable {signature}, a constant or a file name, and is an array")
    result = source(*points.T.copy()) if callable(source) else source
    try:
        values = np.broadcast_to(np.asarray(result, dtype=float), len(points))
    except (TypeError, ValueError) as error:
        raise InputError(f"{signature} must return one number for each entry of its arrays: {error}") from None
    if not np.isfinite(values).all():
        point = ", ".join(f"{value:g}" for value in points[np.isfinite(values).argmin()])
        raise InputError(f"{signature} must be finite, and {field.name}({point}) is not")
    return points, values


def _read_samples(field: GaussianField, source: Any) -> tuple[np.ndarray, np.ndarray]:
    names = [axis.symbol.name for axis in field.axes]
    table = read_table(read_bytes(Path(source), MAX_BYTES + 1), str(source), [*names, field.name])
    if len(table.lines) > MAX_SAMPLE_ROWS:
        message = f"a function may have {MAX_SAMPLE_ROWS:,} rows, and this file has {len(table.lines):,}"
        raise InputError(Diagnostic(str(source), 0, message))
    for axis, name in zip(field.axes, names, strict=True):
        column = table.columns[name]
        margin = _BOUND_TOLERANCE * (axis.high - axis.low)
        is_outside = (column < axis.low - margin) | (column > axis.high + margin)
        messages = (f"{name} = {value:g} is outside [{axis.low:g}, {axis.high:g}]" for value in column[is_outside])
        raise_row_errors(str(source), table.lines[is_outside], messages)
    return np.column_stack([table.columns[name] for name in names]), table.columns[field.name]
