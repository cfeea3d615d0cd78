"""A run's solution beside its reference, error and residual; and several runs' solutions side by side."""

from __future__ import annotations

from collections.abc import Mapping

import streamlit as st

from pinnspec import api
from pinnspec.plotting import (
    SliceData,
    SlicePlotter,
    SliceSpec,
    choose_equation,
    find_vector_fields,
    is_spatial_plane,
    list_drawable_fields,
    make_comparison_panels,
    make_function_panels,
    make_solution_panels,
    make_vector_panel,
)
from pinnspec_dashboard import frames
from pinnspec_dashboard.run_cache import get_problem, get_slice, has_weights, use_solution
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.views import slice_controls
from pinnspec_dashboard.widgets import render_caption, render_panel
from pinnspec_storage import Run

NARROW_PLOT_WIDTH = 240
WIDE_PLOT_WIDTH = 560
"""The approximate pixel widths of a plot in a row of four, and in a row of two."""
PLOT_WIDTHS = {2: WIDE_PLOT_WIDTH, 3: 340, 4: NARROW_PLOT_WIDTH}
NO_VECTOR = "none"


def render_tab(run: Run) -> None:
    if not require_weights(run):
        return
    problem = get_problem(run.id)
    equations = [term.name for term in problem.system.equations]
    with slice_controls.create_row():
        field, spec = select_view(problem)
        equation = None
        if len(equations) > 1:
            options = {"index": None, "placeholder": "auto", "width": 180}
            equation = select_in_url(st.selectbox, "Residual of", equations, key="equation", **options)
        vector = select_vector(problem, spec)
        if run.active:
            st.button("Load the latest weights", icon=":material/refresh:")
    data = get_slice(run, spec)
    if not require_region(data):
        return
    for name, eigenvalues in run.eigenvalues.items():
        render_caption(f"{name} = {eigenvalues[int(spec.parameters[0]) - 1]:.8g}")
    _render_reference_note(problem, data, field)
    if frames.get_estimated_error(run) is not None and field not in data.estimated_errors:
        render_caption("For this kind of run, the estimated error is a number without a map.")
    optional_panels = (
        problem.system.has_field_regions,
        field in data.errors,
        field in data.estimated_errors,
        field in data.reference and len(spec.axes) == 2,
    )
    panel_count = 2 + sum(optional_panels) + bool(vector) + len(problem.system.functions)
    column_count = 2 if data.grid.is_wide else panel_count if panel_count <= 4 else 3
    width = PLOT_WIDTHS[column_count]
    panels = make_solution_panels(
        SlicePlotter(data.grid, width), data, field, equation or choose_equation(problem, data, field)
    )
    if vector:
        with use_solution(run) as solution:
            panels.append(make_vector_panel(problem, solution, spec, vector, width))
    panels += make_function_panels(problem, spec, width)
    with st.grid(column_count, min_column_width=280):
        for panel in panels:
            render_panel(panel, describe_slice(run, problem, spec))


def render_side_by_side(runs: Mapping[str, Run]) -> None:
    """Renders the solutions of named runs of one problem."""
    first_run = next(iter(runs.values()))
    problem = get_problem(first_run.id)
    with slice_controls.create_row():
        field, spec = select_view(problem)
    slices = {name: get_slice(run, spec, estimate_errors=problem.reference is None) for name, run in runs.items()}
    first = next(iter(slices.values()))
    if not require_region(first):
        return
    context = ", ".join(filter(None, [first_run.name, spec.format_fixed_values(problem)]))
    rows = make_comparison_panels(SlicePlotter(first.grid, NARROW_PLOT_WIDTH), slices, field)
    for panels in filter(None, rows):
        with st.grid(min(max(len(rows[0]), 2), 4), min_column_width=280):
            for panel in panels:
                render_panel(panel, context)


def select_field(problem: api.SpecProblem) -> str:
    fields = list_drawable_fields(problem)
    return fields[0] if len(fields) == 1 else select_in_url(st.selectbox, "Field", fields, key="field", width=110)


def select_view(problem: api.SpecProblem) -> tuple[str, SliceSpec]:
    field = select_field(problem)
    return field, slice_controls.select_slice(problem, slice_controls.select_axes(problem, allow_line=True))


def select_vector(problem: api.SpecProblem, spec: SliceSpec) -> str | None:
    """Returns the vector field to draw as arrows. A gradient is drawn only on request."""
    names = list(find_vector_fields(problem)) if is_spatial_plane(problem, spec.axes) else []
    if not names:
        return None
    default_index = len(names) if names[0].startswith("grad(") else 0
    name = select_in_url(st.selectbox, "Arrows", [*names, NO_VECTOR], index=default_index, key="arrows", width=130)
    return None if name == NO_VECTOR else name


def describe_slice(run: Run, problem: api.SpecProblem, spec: SliceSpec) -> str:
    return ", ".join(filter(None, [f"{run.name} (run {run.id})", spec.format_fixed_values(problem)]))


def require_weights(run: Run) -> bool:
    """Returns whether the run has weights, and explains if it has none."""
    if has_weights(run):
        return True
    render_caption("The solution appears with the first checkpoint." if run.active else "This run stored no weights.")
    if run.active:
        st.button("Check again", icon=":material/refresh:")
    return False


def require_region(data: SliceData) -> bool:
    """Returns whether the slice intersects the region, and explains if it does not."""
    if not data.fields:
        render_caption("This slice lies entirely outside the region.")
    return bool(data.fields)


def _render_reference_note(problem: api.SpecProblem, data: SliceData, field: str) -> None:
    if problem.reference is not None and field not in data.reference:
        render_caption("The reference has no values for this field, slice or parameter value.")
