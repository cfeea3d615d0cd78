"""A trained family at any parameter values, and the studies that use it."""

from functools import partial

import streamlit as st

from pinnspec.plotting import (
    SlicePlotter,
    evaluate_slice,
    get_parameter_names,
    make_function_panels,
    make_solution_panels,
    make_vector_panel,
)
from pinnspec_dashboard import session
from pinnspec_dashboard.run_cache import get_problem, use_solution
from pinnspec_dashboard.views import outputs, slice_controls, studies
from pinnspec_dashboard.views.solution import (
    WIDE_PLOT_WIDTH,
    describe_slice,
    require_region,
    require_weights,
    select_vector,
    select_view,
)
from pinnspec_dashboard.widgets import render_caption, render_panel
from pinnspec_storage import Run


def render_tab(run: Run) -> None:
    """The two panels rerun separately, so that a slider redraws only the fields and the outputs."""
    if require_weights(run):
        session.render_fragment(partial(_render_task, run), key="explored-task", refresh=False)
        session.render_fragment(partial(studies.render_studies, run), key="studies", refresh=False)


def _render_task(run: Run) -> None:
    problem = get_problem(run.id)
    with slice_controls.create_row():
        field, spec = select_view(problem)
        inputs = dict(zip(get_parameter_names(problem), spec.parameters, strict=True))
        if (time := problem.system.time) is not None:
            time_name = problem.system.coordinates[time].symbol.name
            inputs |= (
                slice_controls.select_time(problem, spec.parameters)
                if time in spec.axes
                else {time_name: spec.point[time]}
            )
        vector = select_vector(problem, spec)
        with_errors = st.toggle("Estimate errors", key="errors", bind="query-params", help="This takes longer.")
    st.session_state[studies.INPUTS_KEY] = inputs
    with use_solution(run) as solution:
        data = evaluate_slice(problem, solution, spec, fields_only=not with_errors)
        panels = (
            make_solution_panels(SlicePlotter(data.grid, WIDE_PLOT_WIDTH), data, field, None) if data.fields else []
        )
        if vector and data.fields:
            panels.append(make_vector_panel(problem, solution, spec, vector, WIDE_PLOT_WIDTH))
    with st.grid(2, min_column_width=420):
        require_region(data)
        for panel in [*panels, *make_function_panels(problem, spec, WIDE_PLOT_WIDTH)]:
            render_panel(panel, describe_slice(run, problem, spec))
        if problem.document.spec.problem.outputs:
            outputs.render_values(run, inputs, with_errors=with_errors)
    if solution.requires_adaptation:
        render_caption("This model is fine-tuned to each new parameter value, which takes seconds.")
