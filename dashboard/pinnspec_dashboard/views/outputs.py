"""A run's outputs, as numbers and as curves over time and the parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping

import streamlit as st

from pinnspec.plotting import (
    format_inputs,
    format_scientific,
    get_parameter_names,
    make_parameter_panels,
    make_time_panels,
)
from pinnspec_dashboard.run_cache import get_output_preview, get_problem, use_solution
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.views import slice_controls
from pinnspec_dashboard.views.solution import require_weights
from pinnspec_dashboard.widgets import render_caption, render_panel, render_table
from pinnspec_storage import Run


def render_tab(run: Run) -> None:
    if not require_weights(run):
        return
    problem = get_problem(run.id)
    with use_solution(run) as solution:
        evaluator = solution.output_evaluator
        time_names = [
            name for name in evaluator.list_inputs(*evaluator.scope.outputs.values()) if name == evaluator.time_name
        ]
    names = time_names + (evaluator.scalar_parameter_names if problem.system.eigenvalue is None else [])
    with slice_controls.create_row():
        x_name = names[0] if names else None
        if len(names) > 1:
            x_name = select_in_url(st.selectbox, "X axis", names, key="against", width=120)
        parameters = slice_controls.select_parameters(problem)
        inputs = dict(zip(get_parameter_names(problem), parameters, strict=True))
        inputs |= slice_controls.select_time(problem, parameters) if time_names else {}
    with st.grid(2, min_column_width=420):
        render_values(run, inputs)
        if x_name:
            with use_solution(run) as solution, st.spinner("Evaluating the outputs"):
                if x_name in time_names:
                    panels = make_time_panels(problem, solution, inputs)
                else:
                    panels = make_parameter_panels(problem, solution, get_output_preview(run), x_name, inputs)
            for panel in panels:
                render_panel(panel, f"{run.name} (run {run.id})")


def render_values(run: Run, inputs: Mapping[str, float], *, with_errors: bool = True) -> None:
    """Renders a table of the outputs at `inputs`, which contains every parameter and, if it is needed, the time."""
    header = ["Output", "Value"]
    with use_solution(run) as solution:
        if with_errors:
            table = solution.output_evaluator.evaluate_table(inputs)
            header.append("Estimated error")
            errors = dict.fromkeys(table.errors, math.nan) if run.is_ill_posed else table.errors
            rows = [[name, f"{value:.8g}", _format_error(float(errors[name]))] for name, value in table.values.items()]
        else:
            rows = [
                [name, f"{values[0]:.6g}"] for name, values in get_output_preview(run).evaluate_outputs(inputs).items()
            ]
    with st.card("Outputs", height="content", key="outputs"):
        render_table(header, rows)
        if text := format_inputs(get_problem(run.id), inputs):
            render_caption(f"At {text}.")


def _format_error(error: float) -> str:
    return format_scientific(None if math.isnan(error) else error)
