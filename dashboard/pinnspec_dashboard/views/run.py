"""The page of one run."""

import math

import streamlit as st

from pinnspec.plotting import format_duration, format_scientific
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.run_cache import list_problem_sections
from pinnspec_dashboard.url_widgets import select_tab
from pinnspec_dashboard.views import actions, explore, family, modes, outputs, points, records, solution, training
from pinnspec_dashboard.widgets import (
    STATE_COLORS,
    Severity,
    escape_markdown,
    render_caption,
    render_notice,
    render_title,
)
from pinnspec_storage import Run, RunError

MAX_HEADER_QUANTITY_COUNT = 3
STATE_HEADINGS: dict[str, tuple[Severity, str]] = {
    "verified": ("success", "Verified."),
    "converged": ("info", "Converged, without a reference."),
    "unconverged": ("error", "Unconverged: do not rely on this solution."),
    "failed": ("error", "This run failed."),
    "interrupted": ("warning", "Interrupted."),
    "stopped": ("warning", "Stopped."),
}


def render_page() -> None:
    name = st.query_params.get("id", "latest")
    if name in st.session_state.pop("deleted_ids", ()):
        session.switch_page("runs")
    store = session.get_store()
    run = store.find_run(name)
    if name != run.id:
        st.query_params["id"] = run.id
    st.set_page_config(page_title=f"{run.name} · {run.id}")

    def render_current_summary() -> None:
        try:
            current = store.find_run(run.id)
        except RunError:
            st.rerun()
        if frames.get_page_version(current) != frames.get_page_version(run):
            st.rerun()
        _render_summary(current)

    session.render_fragment(render_current_summary, key="summary")
    tabs = {"Training": training.render_tab, "Solution": solution.render_tab}
    sections = list_problem_sections(run)
    if "eigenvalues" in sections:
        tabs["Modes"] = modes.render_tab
    if "outputs" in sections:
        tabs["Outputs"] = outputs.render_tab
    if "parameters" in sections:
        tabs |= {"Explore": explore.render_tab, "Family": family.render_tab}
    tabs |= {"Points": points.render_tab, "Spec": records.render_spec_tab, "Log": records.render_log_tab}
    tabs["Downloads"] = records.render_downloads_tab
    tab_name, container = select_tab(list(tabs), key="view")
    with container, session.report_errors():
        tabs[tab_name](run)


def _render_summary(run: Run) -> None:
    state = frames.get_state(run)
    with st.container(horizontal=True, vertical_alignment="center"):
        render_title(run.name, run.id)
        actions.render_buttons([run])
    with st.container(horizontal=True, vertical_alignment="center", key="state"):
        st.badge(state, color=STATE_COLORS[state])
        items = [f"{name} {method}" for name, method in frames.get_methods(run).items()]
        items += [
            "time slabs" * frames.uses_slabs(run),
            f"seed {run.settings.get('seed', 0)}",
            run.device or "",
            f"started from {run.parent}" * bool(run.parent),
        ]
        render_caption("  ·  ".join(filter(None, [*items, *(f"#{tag}" for tag in run.tags), run.note])))
        if run.sweep:
            session.render_page_link("compare", "Compare its sweep", sweep=run.sweep)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        for label, value in _list_metrics(run):
            st.metric(escape_markdown(label), value, width="content")
        with st.container(gap="xsmall", key="verdict"):
            if not run.active:
                has_verdict = run.status == "finished" or run.verdict == "unconverged"
                severity, heading = STATE_HEADINGS[run.verdict if run.verdict and has_verdict else run.status]
                if run.verdict == "unconverged" and run.cause:
                    heading = heading.replace(":", f" ({run.cause.replace('-', ' ')}):")
                render_notice(severity, heading, run.message)
            if run.steps and run.error is None and run.estimated_error is None:
                render_caption("There is neither a measured nor an estimated error, so accuracy is unverified.")


def _list_metrics(run: Run) -> list[tuple[str, str]]:
    error_label = "Worst test error" if "test_worst" in run.family else "Relative error"
    training_error = run.family.get("train_worst", 0.0)
    errors = {
        "Error at training tasks" if frames.has_training_task_error(run) else error_label: run.error,
        "Worst training error": training_error if training_error > run.family.get("test_worst", math.inf) else None,
        "Estimated error": frames.get_estimated_error(run),
        "Residual": run.residual,
    }
    metrics = [(label, format_scientific(value)) for label, value in errors.items() if value is not None]
    quantities = {f"{name}, mode 1": values[0] for name, values in run.eigenvalues.items() if values}
    quantities |= run.unknowns | {name: value for name, value in run.outputs.items() if value is not None}
    metrics += [(name, f"{value:.6g}") for name, value in list(quantities.items())[:MAX_HEADER_QUANTITY_COUNT]]
    return [*metrics, ("Steps", f"{run.steps:,}"), ("Training time", format_duration(run.seconds))]
