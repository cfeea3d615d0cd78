"""Forms that calibrate, optimize and propagate with a trained family, and the results that are stored with its run."""

from collections.abc import Collection, Sequence

import streamlit as st

import pinnspec
from pinnspec.plotting import format_inputs, iterate_study_rows, list_scalar_parameters, make_propagation_panels
from pinnspec_dashboard import session
from pinnspec_dashboard.run_cache import get_problem, use_solution
from pinnspec_dashboard.url_widgets import select_tab
from pinnspec_dashboard.widgets import escape_markdown, render_caption, render_notice, render_panel, render_table
from pinnspec_storage import Run, Study

INPUTS_KEY = "explored_inputs"
"""The key of the session state under which the Explore tab keeps its parameters and time, by name."""
EXPRESSION_HELP = "An expression in parameters, outputs, integrals and point values, such as `u(0.5)`."


def render_studies(run: Run) -> None:
    names = [parameter.symbol.name for parameter in list_scalar_parameters(get_problem(run.id))]
    if not names:
        return
    forms = {"Calibrate": _render_calibration, "Optimize": _render_optimization, "Propagate": _render_propagation}
    tab_name, container = select_tab(list(forms), key="study")
    with container:
        left, right = st.columns(2)
        with left, session.report_errors():
            forms[tab_name](run, names)
        with right:
            studies = [study for study in session.get_store().list_studies(run.id) if study.kind == tab_name.lower()]
            _render_results(run, studies[::-1])


def _render_calibration(run: Run, names: Sequence[str]) -> None:
    with st.form("calibration"):
        file = st.file_uploader("Measurements", help="A table with columns of coordinates, and of fields or outputs.")
        fitted_names = st.multiselect("Parameters to fit", names, names[:1], select_all=False)
        time_names = [name for name in st.session_state[INPUTS_KEY] if name == _get_time_name(run)]
        column_options = [*names, *time_names]
        column_names = st.multiselect(
            "Inputs that are columns of the file", column_options, time_names, select_all=False
        )
        render_caption("The other inputs are held at the values above.")
        is_submitted = st.form_submit_button("Calibrate", type="primary")
    if is_submitted:
        if file is None:
            raise pinnspec.InputError("Upload a file of measurements first.")
        inputs = _get_inputs(without=[*fitted_names, *column_names])
        with st.spinner("Fitting"):
            pinnspec.calibrate(
                run, file.name, fitted_names, at=inputs, content=file.getvalue(), store=session.get_store()
            )


def _render_optimization(run: Run, names: Sequence[str]) -> None:
    with st.form("optimization"):
        with st.container(horizontal=True):
            goal = st.selectbox("Goal", ["minimize", "maximize"], width=130)
            expression = _input_expression(run, "Objective")
        constraints = _split_lines(st.text_area("Constraints, one inequality per line", height=80))
        free_names = st.multiselect("Parameters to vary", names, names, select_all=False)
        render_caption("The other inputs are held at the values above.")
        is_submitted = st.form_submit_button("Optimize", type="primary")
    if is_submitted:
        objective = {goal: expression}
        with st.spinner("Optimizing"):
            pinnspec.optimize(
                run, **objective, subject_to=constraints, at=_get_inputs(without=free_names), store=session.get_store()
            )


def _render_propagation(run: Run, names: Sequence[str]) -> None:
    with st.form("propagation"):
        expression = _input_expression(run, "Quantity")
        with st.grid(2, min_column_width=200):
            texts = {
                name: st.text_input(f"Distribution of {escape_markdown(name)}", placeholder="fixed") for name in names
            }
        render_caption(
            "Write normal(mean, std), uniform(a, b) or lognormal(median, sigma). "
            "The other inputs are held at the values above."
        )
        is_submitted = st.form_submit_button("Propagate", type="primary")
    if is_submitted:
        distributions = {name: text for name, text in texts.items() if text.strip()}
        with st.spinner("Sampling"):
            pinnspec.propagate(
                run, expression, distributions, at=_get_inputs(without=distributions), store=session.get_store()
            )


def _render_results(run: Run, studies: Sequence[Study]) -> None:
    if not studies:
        render_caption("The result appears here, and is stored with the run.")
        return
    study = studies[0]
    if len(studies) > 1:
        labels = [
            f"{len(studies) - index}. {item.created.astimezone():%d %b %H:%M:%S}" for index, item in enumerate(studies)
        ]
        study = studies[labels.index(st.selectbox("Stored results", labels))]
    result = study.result
    conditions = [result.get("file"), *(f"{name} ~ {text}" for name, text in result.get("vary", {}).items())]
    conditions.append(format_inputs(get_problem(run.id), result["at"]))
    with st.card("Result", height="content", key="study-result"):
        for warning in result["warnings"]:
            render_notice("warning", "", warning)
        render_table((), iterate_study_rows(study.kind, result))
        render_caption(", ".join(filter(None, conditions)))
    for panel in make_propagation_panels(result) if study.kind == "propagate" else ():
        render_panel(panel, f"{run.name} (run {run.id})")


def _input_expression(run: Run, label: str) -> str:
    first_output = next(iter(get_problem(run.id).document.spec.problem.outputs), "")
    return st.text_input(label, first_output, help=EXPRESSION_HELP)


def _get_time_name(run: Run) -> str | None:
    with use_solution(run) as solution:
        return solution.output_evaluator.time_name


def _get_inputs(*, without: Collection[str]) -> dict[str, float]:
    return {name: value for name, value in st.session_state[INPUTS_KEY].items() if name not in without}


def _split_lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
