"""The eigenvalues of a run, and its modes side by side."""

from dataclasses import replace

import streamlit as st

from pinnspec.plotting import Panel, SlicePlotter, evaluate_slice, get_parameter_names
from pinnspec_dashboard.run_cache import get_problem, use_solution
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.views import slice_controls
from pinnspec_dashboard.views.solution import (
    NARROW_PLOT_WIDTH,
    describe_slice,
    require_region,
    require_weights,
    select_field,
)
from pinnspec_dashboard.widgets import render_panel, render_table
from pinnspec_storage import Run

MODES_PER_PAGE = 8


def render_tab(run: Run) -> None:
    if not require_weights(run):
        return
    problem = get_problem(run.id)
    with use_solution(run) as solution:
        ((name, eigenvalues),) = solution.eigenvalues.items()
    modes = range(1, len(eigenvalues) + 1)
    with slice_controls.create_row():
        field = select_field(problem)
        axes = slice_controls.select_axes(problem, allow_line=True)
        spec = slice_controls.select_slice(problem, axes, except_for=get_parameter_names(problem)[0])
        first_mode = 1
        if len(modes) > MODES_PER_PAGE:
            first_mode = select_in_url(st.selectbox, "From mode", modes[::MODES_PER_PAGE], key="from", width=110)
    with st.grid(4 if len(modes) > 6 or len(modes) == 4 else 3, min_column_width=260):
        for mode in modes[first_mode - 1 :][:MODES_PER_PAGE]:
            mode_spec = replace(spec, parameters=(float(mode),))
            with use_solution(run) as solution:
                data = evaluate_slice(problem, solution, mode_spec, fields_only=True)
            if not require_region(data):
                break
            chart = SlicePlotter(data.grid, NARROW_PLOT_WIDTH).make_field_chart(
                field, data.fields[field], is_signed=True
            )
            panel = Panel(f"mode-{mode}", f"Mode {mode}: {name} = {eigenvalues[mode - 1]:.7g}", chart, context=field)
            render_panel(panel, describe_slice(run, problem, mode_spec))
    with st.card("Eigenvalues", height="content"):
        render_table(("Mode", name), ((mode, f"{value:.10g}") for mode, value in zip(modes, eigenvalues, strict=True)))
