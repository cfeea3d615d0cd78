"""A line or a plane through a problem's domain, and a grid of points on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from pinnspec.errors import InputError
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.io.formatting import format_exactly
from pinnspec.plotting.axes import Axis
from pinnspec.plotting.maps import Canvas
from pinnspec.problem.problem import SpecProblem
from pinnspec.symbolic.system import Parameter

LINE_POINT_COUNT = 801
PLANE_CELL_COUNT = 200 * 200
SLICE_TOLERANCE = 0.02
"""A scattered point lies on a slice if it is within this fraction of the bounding box."""


@dataclass(frozen=True)
class SliceSpec:
    """A line or a plane of one task.

    Attributes:
        axes: The indices of the one or two coordinates that vary.
        point: A value for every coordinate. Those of `axes` are ignored.
        parameters: A value for every parameter.
    """

    axes: tuple[int, ...]
    point: tuple[float, ...]
    parameters: tuple[float, ...]

    def get_fixed_values(self, problem: SpecProblem) -> dict[str, float]:
        """Returns the parameters and the coordinates that do not vary, by name."""
        coordinates = zip(get_coordinate_names(problem), self.point, strict=True)
        values = {name: value for index, (name, value) in enumerate(coordinates) if index not in self.axes}
        return values | dict(zip(get_parameter_names(problem), self.parameters, strict=True))

    def format_fixed_values(self, problem: SpecProblem) -> str:
        return format_inputs(problem, self.get_fixed_values(problem))


def format_inputs(problem: SpecProblem, values: Mapping[str, float]) -> str:
    """Formats inputs by name. The coefficients of functions are named by the test draw that they equal, if any."""
    coefficient_names = get_parameter_names(problem)[len(list_scalar_parameters(problem)) :]
    parts = [f"{name} = {format_exactly(value)}" for name, value in values.items() if name not in coefficient_names]
    coefficients = tuple(values.get(name) for name in coefficient_names)
    if coefficients in (draws := list_function_draws(problem)):
        parts.append(f"test draw {draws.index(coefficients) + 1}")  # type: ignore[arg-type]
    return ", ".join(parts)


def list_scalar_parameters(problem: SpecProblem) -> list[Parameter]:
    """Returns the parameters that are not coefficients of a function. They precede those that are."""
    return [parameter for parameter in problem.system.parameters if parameter.function is None]


def list_function_draws(problem: SpecProblem) -> list[tuple[float, ...]]:
    """Returns the coefficients of the function-valued parameters in each test draw."""
    return list(zip(*(parameter.test for parameter in problem.system.parameters if parameter.function), strict=True))


def get_coordinate_names(problem: SpecProblem) -> list[str]:
    return [coordinate.symbol.name for coordinate in problem.system.coordinates]


def get_parameter_names(problem: SpecProblem) -> list[str]:
    return [parameter.symbol.name for parameter in problem.system.parameters]


def get_bounds(problem: SpecProblem, parameters: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the low and high corners of one task's bounding box."""
    low, high = problem.geometry.get_bounds(np.array([parameters], dtype=float))
    return low[0], high[0]


def is_spatial_plane(problem: SpecProblem, axes: Sequence[int]) -> bool:
    """Whether `axes` are two lengths, as opposed to a time or an angle."""
    scale_factors = problem.system.metric.scale_factors
    return len(axes) == 2 and all(index != problem.system.time and scale_factors.get(index, 1) == 1 for index in axes)


def get_default_axes(problem: SpecProblem) -> tuple[int, ...]:
    """Returns the indices of the first two coordinates, with time last."""
    system = problem.system
    return tuple(sorted(range(len(system.coordinates)), key=lambda index: index == system.time)[:2])


def get_default_parameters(problem: SpecProblem) -> tuple[float, ...]:
    """Returns a central task: one that a tabulated reference covers, or else the middle of each range.

    Functions take their first test draw, and an eigenvalue problem its first mode.
    """
    if problem.system.eigenvalue is not None:
        return (1.0,)
    if problem.reference is not None and problem.reference.tasks is not None:
        return tuple(problem.reference.tasks[len(problem.reference.tasks) // 2].tolist())
    centers = map_from_unit(problem.system, np.full(len(problem.system.parameters), 0.5))
    return tuple(
        parameter.test[0]
        if parameter.function
        else round_within(center, parameter.low, parameter.high, log=parameter.log)
        for center, parameter in zip(centers, problem.system.parameters, strict=True)
    )


def get_default_point(problem: SpecProblem, parameters: Sequence[float]) -> tuple[float, ...]:
    """Returns the centre of the bounding box, at the final time."""
    return tuple(
        float(high) if index == problem.system.time else round_within((low + high) / 2, low, high)
        for index, (low, high) in enumerate(zip(*get_bounds(problem, parameters), strict=True))
    )


def round_within(value: float, low: float, high: float, *, log: bool = False) -> float:
    """Rounds `value` to about a thousandth of the range from `low` to `high`, without leaving the range."""
    resolution = min(high - low, value) if log else high - low
    decimal_count = 2 - int(np.floor(np.log10(resolution))) if resolution > 0 else 17
    return float(np.clip(round(float(value), decimal_count), low, high)) + 0.0  # Adding zero turns -0.0 into 0.0.


def make_slice_spec(problem: SpecProblem, axes: Sequence[str] | None, values: Mapping[str, float]) -> SliceSpec:
    """Returns the slice along `axes` through `values`, with defaults for the inputs that are not given."""
    names = get_coordinate_names(problem)
    parameter_names = get_parameter_names(problem)
    for name, value in values.items():
        if name not in (*names, *parameter_names):
            raise InputError(f"the solution has no input {name}; it takes {', '.join([*names, *parameter_names])}")
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"{name} must be one finite number, not {value!r}")
    free_names = [name for name in names if name not in values]
    if axes is None:
        axes = sorted(free_names, key=lambda name: names.index(name) == problem.system.time)[:2]
    if len(axes) not in (1, 2) or len(set(axes) & set(free_names)) != len(axes):
        raise InputError(f"axes must be one or two of the coordinates that are not fixed ({', '.join(free_names)})")
    defaults = zip(parameter_names, get_default_parameters(problem), strict=True)
    parameters = tuple(float(values.get(name, default)) for name, default in defaults)
    defaults = zip(names, get_default_point(problem, parameters), strict=True)
    point = tuple(float(values.get(name, default)) for name, default in defaults)
    return SliceSpec(tuple(map(names.index, axes)), point, parameters)


class SliceGrid:
    """Evenly spaced points on a slice: a line from end to end, or the centres of a plane's cells.

    Attributes:
        ticks: The values along each axis.
        mask: Which grid points lie in the region, shape (x_count,) or (y_count, x_count).
        points: Those points, shape (point_count, coordinate_count).
    """

    def __init__(self, problem: SpecProblem, spec: SliceSpec, cell_count: int = PLANE_CELL_COUNT) -> None:
        self.spec = spec
        self.low, self.high = get_bounds(problem, spec.parameters)
        self.limits = [(float(self.low[index]), float(self.high[index])) for index in spec.axes]
        names = get_coordinate_names(problem)
        self.axes = [Axis(names[index], limits=limits) for index, limits in zip(spec.axes, self.limits, strict=True)]
        self.equal_aspect = is_spatial_plane(problem, spec.axes)
        self.ticks = self._make_ticks(cell_count)
        self.is_wide = len(self.ticks[0]) > 2 * len(self.ticks[-1])
        mesh = np.meshgrid(*self.ticks)
        points = np.full((mesh[0].size, len(spec.point)), spec.point, dtype=float)
        points[:, spec.axes] = np.stack([values.ravel() for values in mesh], axis=1)
        is_inside = problem.geometry.contains_points(points, self.tile_parameters(len(points)), tolerance=1e-9)
        self.mask = is_inside.reshape(mesh[0].shape)
        self.points = points[is_inside]

    def make_canvas(self, width: int, *, responsive: bool = True) -> Canvas:
        return Canvas(self.axes[0], self.axes[1], self.equal_aspect, width, responsive)

    def tile_parameters(self, row_count: int) -> np.ndarray:
        return np.tile(np.array(self.spec.parameters, dtype=float), (row_count, 1))

    def scatter_values(self, values: np.ndarray) -> np.ndarray:
        """Returns the `values` at `points` in the shape of the grid, with NaN outside the region."""
        result = np.full(self.mask.shape, np.nan, dtype=np.result_type(values, float))
        result[self.mask] = values
        return result

    def is_near(self, points: np.ndarray) -> np.ndarray:
        """Returns which `points` lie on the slice, within `SLICE_TOLERANCE`."""
        distances = np.abs(points - self.spec.point) / (self.high - self.low)
        return (np.delete(distances, self.spec.axes, axis=1) <= SLICE_TOLERANCE).all(axis=1)

    def project_points(self, points: np.ndarray) -> pd.DataFrame:
        """Returns `points` as columns `x` and, on a plane, `y`."""
        return pd.DataFrame(points[:, self.spec.axes], columns=["x", "y"][: len(self.spec.axes)])

    def _make_ticks(self, cell_count: int) -> list[np.ndarray]:
        if len(self.limits) == 1:
            return [np.linspace(*self.limits[0], LINE_POINT_COUNT)]
        width, height = np.ptp(self.limits, axis=1)
        ratio = np.clip(width / height, 1 / 8, 8) if self.equal_aspect else 1
        counts = int(np.sqrt(cell_count * ratio)) | 1, int(np.sqrt(cell_count / ratio)) | 1
        return [np.linspace(*ends, 2 * count + 1)[1::2] for ends, count in zip(self.limits, counts, strict=True)]
