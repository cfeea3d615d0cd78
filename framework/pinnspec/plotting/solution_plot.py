"""`solution.plot()`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import altair as alt

from pinnspec.errors import InputError
from pinnspec.plotting.panels import combine_panels
from pinnspec.plotting.slice_data import choose_equation, evaluate_slice, list_drawable_fields
from pinnspec.plotting.slices import is_spatial_plane, make_slice_spec
from pinnspec.plotting.solution_panels import SlicePlotter, make_solution_panels
from pinnspec.plotting.vectors import find_vector_fields, make_vector_panel
from pinnspec.problem.problem import SpecProblem

if TYPE_CHECKING:
    from pinnspec.solution.solution import Solution

PANEL_WIDTH = 320


def plot_solution(
    problem: SpecProblem,
    solution: Solution,
    field: str | None,
    axes: str | Sequence[str] | None,
    panel_keys: str | Sequence[str] | None,
    values: Mapping[str, float],
) -> alt.ConcatChart:
    """Returns the dashboard's Solution tab as one chart. See `Solution.plot` for the arguments."""
    spec = make_slice_spec(problem, [axes] if isinstance(axes, str) else axes, values)
    fields = list_drawable_fields(problem)
    field = field or fields[0]
    vectors = find_vector_fields(problem) if is_spatial_plane(problem, spec.axes) else {}
    if field not in (*fields, *vectors):
        raise InputError(f"field must be one of {', '.join([*fields, *vectors])}, not {field!r}")
    keys = [panel_keys] if isinstance(panel_keys, str) else panel_keys
    estimate_errors = keys is None or "estimated-error" in keys
    data = evaluate_slice(problem, solution, spec, fields_only=field in vectors, estimate_errors=estimate_errors)
    context = spec.format_fixed_values(problem)
    if not data.fields:
        raise InputError(f"the slice at {context} lies outside the region")
    if field in vectors:
        panels = [make_vector_panel(problem, solution, spec, field, 2 * PANEL_WIDTH, responsive=False)]
    else:
        plotter = SlicePlotter(data.grid, PANEL_WIDTH, responsive=False)
        panels = make_solution_panels(plotter, data, field, choose_equation(problem, data, field))
    if keys is not None:
        panels_by_key = {panel.key: panel for panel in panels}
        if not keys or not set(keys) <= set(panels_by_key):
            available = [*panels_by_key, *["estimated-error"] * (not estimate_errors)]
            raise InputError(f"panels must be among {', '.join(available)} for this slice, not {panel_keys!r}")
        panels = [panels_by_key[key] for key in keys]
    return combine_panels([replace(panel, context=context) for panel in panels], PANEL_WIDTH)
