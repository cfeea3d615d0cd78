"""A solution on a regular grid over its bounding box."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnspec.errors import InputError
from pinnspec.problem.problem import SpecProblem
from pinnspec.solution.prediction import evaluate_masked
from pinnspec.solution.solution import Solution

DEFAULT_POINTS_PER_AXIS = {1: 1001, 2: 201, 3: 51, 4: 21}
"""Along each axis, by the number of axes."""
MAX_GRID_POINTS = 20_000_000


@dataclass(frozen=True)
class Grid:
    """The columns and `inside` run over the grid in C order. Values are NaN outside the region."""

    axes: dict[str, np.ndarray]
    fixed: dict[str, float]
    inputs: dict[str, np.ndarray]
    values: dict[str, np.ndarray]
    inside: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def make_grid_axes(problem: SpecProblem, at: Mapping[str, float], points: int | None) -> dict[str, np.ndarray]:
    """Evenly spaced values of each coordinate that `at` leaves free. It must fix every parameter."""
    system = problem.system
    for parameter in system.parameters:
        if str(parameter.symbol) not in at:
            example = f"--at {parameter.symbol}={parameter.test[0] if parameter.test else parameter.low:g}"
            if parameter.function:
                example = f"--function {parameter.function}=FILE.csv"
            raise InputError(f"a grid shows one member of the family: choose it, as in {example}")
    low, high = problem.geometry.get_bounds(np.array([[at[str(p.symbol)] for p in system.parameters]], dtype=float))
    names = [str(axis.symbol) for axis in system.coordinates]
    free_indices = [index for index, name in enumerate(names) if name not in at]
    if not free_indices:
        raise InputError("--at fixes every coordinate, which leaves no grid; `pinnspec predict` gives single points")
    points = DEFAULT_POINTS_PER_AXIS.get(len(free_indices)) if points is None else points
    if points is None or points ** len(free_indices) > MAX_GRID_POINTS:
        raise InputError(
            f"a grid over {len(free_indices)} coordinates is too large (the limit is {MAX_GRID_POINTS:,} points): "
            f"fix some with --at {names[free_indices[-1]]}=VALUE, or give fewer --points"
        )
    if points < 2:
        raise InputError("a grid needs at least 2 points along each axis")
    return {names[index]: np.linspace(low[0, index], high[0, index], points) for index in free_indices}


def evaluate_on_grid(
    solution: Solution, axes: dict[str, np.ndarray], at: Mapping[str, float], expressions: Sequence[str]
) -> Grid:
    flattened = dict(zip(axes, (mesh.ravel() for mesh in np.meshgrid(*axes.values(), indexing="ij")), strict=True))
    count = len(next(iter(flattened.values())))
    inputs = {
        name: flattened[name] if name in flattened else np.full(count, float(at[name])) for name in solution.inputs
    }
    outside, _ = solution.find_out_of_range(inputs)
    if outside.all():
        raise InputError("no point of the grid lies in the region: check the values of --at, or give more --points")
    return Grid(axes, dict(at), inputs, evaluate_masked(solution, inputs, ~outside, expressions), ~outside)
