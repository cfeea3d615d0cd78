"""Panels of a problem's inputs: its tables, and its function-valued parameters."""

import numpy as np
import pandas as pd

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.plotting.axes import Axis
from pinnspec.plotting.colors import ColorScale
from pinnspec.plotting.curves import make_line_chart
from pinnspec.plotting.downsampling import Polyline, downsample_line
from pinnspec.plotting.maps import Canvas, make_heatmap
from pinnspec.plotting.panels import Panel
from pinnspec.plotting.slice_data import PREVIEW_CELL_COUNT
from pinnspec.plotting.slices import SliceGrid, SliceSpec, get_coordinate_names
from pinnspec.plotting.solution_panels import SlicePlotter
from pinnspec.problem.problem import SpecProblem
from pinnspec.symbolic.tables import Table

CURVE_POINT_COUNT = 600
MAP_CELLS_PER_AXIS = 160
MAX_MARKER_COUNT = 300
INTERPOLATION_NAMES = {0: "Nearest-neighbour", 1: "Linear", 3: "Cubic"}


def make_table_panels(problem: SpecProblem) -> list[Panel]:
    """Draws the interpolant of each table that the spec declares."""
    tables = (table for table in problem.system.tables if table.name in problem.document.spec.problem.tables)
    return [_make_table_panel(table, f"table-{number}") for number, table in enumerate(tables, 1)]


def make_function_panels(problem: SpecProblem, spec: SliceSpec, width: int) -> list[Panel]:
    """Draws each function-valued parameter of a task, along the first two coordinates that it depends on."""
    names = get_coordinate_names(problem)
    panels = []
    for number, function in enumerate(problem.system.functions, 1):
        symbol_names = {str(symbol) for symbol in function.expression.free_symbols}
        axes = tuple(index for index, name in enumerate(names) if name in symbol_names)[:2] or spec.axes
        grid = SliceGrid(problem, SliceSpec(axes, spec.point, spec.parameters), PREVIEW_CELL_COUNT)
        evaluator = ExpressionEvaluator(problem.system, [function.expression])
        values = grid.scatter_values(evaluator(grid.tile_parameters(len(grid.points)), grid.points)[:, 0])
        chart = SlicePlotter(grid, width).make_field_chart(function.name, values)
        panels.append(Panel(f"function-{number}", f"Parameter {function.name}", chart))
    return panels


def _make_table_panel(table: Table, key: str) -> Panel:
    limits = [(float(points[0]), float(points[-1])) for points in table.axes]
    axes = [Axis(name, limits=ends) for name, ends in zip(table.arguments, limits, strict=True)]
    spline = table.function.spline
    caption = f"{INTERPOLATION_NAMES[table.degree]} interpolation of {table.values.size:,} values."
    if len(axes) == 1:
        x = np.union1d(np.linspace(*limits[0], CURVE_POINT_COUNT), table.axes[0])
        line = downsample_line(Polyline(x, spline.evaluate(np, x)))
        points = pd.DataFrame({"x": table.axes[0], "y": table.values, "series": table.name})
        frame = pd.DataFrame({"x": line.x, "y": line.y, "series": table.name})
        chart = make_line_chart(
            frame, axes[0], Axis(table.name), points=points if len(points) <= MAX_MARKER_COUNT else None
        )
    else:
        x, y = (np.linspace(*ends, 2 * MAP_CELLS_PER_AXIS + 1)[1::2] for ends in limits[:2])
        centers = [(low + high) / 2 for low, high in limits[2:]]
        values = spline.evaluate(np, *np.broadcast_arrays(*np.meshgrid(x, y), *centers))
        chart = make_heatmap(
            pd.DataFrame(values, y, x), Canvas(axes[0], axes[1], False), ColorScale.from_values([values])
        )
        caption += "".join(f" At {name} = {value:g}." for name, value in zip(table.arguments[2:], centers, strict=True))
    return Panel(key, f"Table {table.name}({', '.join(table.arguments)})", chart, caption)
