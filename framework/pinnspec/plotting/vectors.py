"""Vector fields, drawn as arrows over their magnitude."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pinnspec.plotting.colors import ColorScale
from pinnspec.plotting.maps import make_arrow_layer
from pinnspec.plotting.panels import Panel
from pinnspec.plotting.slice_data import PREVIEW_CELL_COUNT, get_field_names, make_columns
from pinnspec.plotting.slices import SliceGrid, SliceSpec, get_coordinate_names
from pinnspec.plotting.solution_panels import SlicePlotter
from pinnspec.problem.problem import SpecProblem

if TYPE_CHECKING:
    from pinnspec.solution.solution import Solution

ARROW_SPACING_PIXELS = 24


def get_spatial_axes(problem: SpecProblem) -> list[int]:
    return [index for index in range(len(problem.system.coordinates)) if index != problem.system.time]


def find_vector_fields(problem: SpecProblem) -> dict[str, tuple[str, ...]]:
    """Returns the vectors that can be drawn, each as one expression per spatial coordinate.

    These are the definitions that list fields, such as `U: [u, v]`, the fields named as components by convention
    (`u, v, w`, or a name followed by each coordinate), and last the gradient of each field.
    """
    coordinates = [get_coordinate_names(problem)[index] for index in get_spatial_axes(problem)]
    fields = get_field_names(problem)
    if len(coordinates) < 2:
        return {}
    definitions = problem.document.spec.problem.define.items()
    candidates = {name: tuple(map(str, parts)) for name, parts in definitions if isinstance(parts, list)}
    stems = [name.removesuffix(coordinates[0]) for name in fields if name.endswith(coordinates[0])]
    conventional = [
        ("u", "v", "w")[: len(coordinates)],
        *(tuple(stem + axis for axis in coordinates) for stem in stems),
    ]
    candidates |= {f"({', '.join(parts)})": parts for parts in conventional if parts not in candidates.values()}
    vectors = {
        name: parts
        for name, parts in candidates.items()
        if len(parts) == len(coordinates) and set(parts) <= set(fields)
    }
    if any(factor != 1 for factor in problem.system.metric.scale_factors.values()):
        return vectors  # Along an angle, a derivative is not a component of the gradient.
    return vectors | {f"grad({name})": tuple(f"diff({name}, {axis})" for axis in coordinates) for name in fields}


def make_vector_panel(
    problem: SpecProblem, solution: Solution, spec: SliceSpec, name: str, width: int, *, responsive: bool = True
) -> Panel:
    """Draws the in-plane components of the vector `name` of `find_vector_fields`, over its full magnitude."""
    grid = SliceGrid(problem, spec, PREVIEW_CELL_COUNT)
    expressions = find_vector_fields(problem)[name]
    values = solution.evaluate(make_columns(problem, spec, grid.points), expressions)
    components = {
        axis: grid.scatter_values(np.real(values[expression]))
        for axis, expression in zip(get_spatial_axes(problem), expressions, strict=True)
    }
    magnitudes = np.linalg.norm(list(components.values()), axis=0)
    canvas = grid.make_canvas(width, responsive=responsive)
    pixel_width = min(width, 340 * (canvas.aspect_ratio or np.inf))
    stride = max(round(len(grid.ticks[0]) * ARROW_SPACING_PIXELS / pixel_width), 1)
    subset = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    columns = [*np.meshgrid(*grid.ticks), *(components[axis] for axis in spec.axes)]
    arrows = pd.DataFrame(
        np.column_stack([column[subset].ravel() for column in columns]), columns=["x", "y", "dx", "dy"]
    )
    layer = make_arrow_layer(arrows.dropna(), canvas, 0.9 * ARROW_SPACING_PIXELS)
    chart = SlicePlotter(grid, width, responsive).make_map(magnitudes, ColorScale.from_values([magnitudes]), layer)
    return Panel("vectors", f"Vector field {name}", chart, "Colour is the magnitude.")
