"""The page that lists runs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from pinnspec import api
from pinnspec.drafts import Draft, find_examples
from pinnspec.plotting import format_duration, format_scientific
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.views import actions
from pinnspec_dashboard.views.editor import FIRST_EXAMPLE
from pinnspec_dashboard.views.run_table import render_run_table
from pinnspec_dashboard.widgets import (
    STATE_COLORS,
    render_caption,
    render_controlled_widget,
    render_download_button,
    render_notice,
    render_title,
)
from pinnspec_storage import Run

MAX_CARD_COUNT = 4
FILTER_STATES = [state for state in STATE_COLORS if state != "stopping"]


def render_page() -> None:
    session.render_fragment(_render_content, key="runs")


def _render_content() -> None:
    runs = session.get_store().list_runs()
    if not runs:
        _render_welcome()
        return
    running_runs = [run for run in runs if run.status == "running"]
    queued_runs = [run for run in runs if run.status == "queued"]
    with st.container(horizontal=True, vertical_alignment="center"):
        render_title("Runs", f"{len(runs):,} stored, {len(running_runs)} running, {len(queued_runs)} queued")
        _render_queue_settings()
        if st.button("New run", icon=":material/add:", type="primary"):
            session.switch_page("new")
    with st.container():
        if active_runs := [*running_runs, *queued_runs[::-1]][:MAX_CARD_COUNT]:
            with st.grid(MAX_CARD_COUNT):
                for run in active_runs:
                    _render_card(run)
    with st.container():
        matching_runs = _render_filters(runs)
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    if not matching_runs:
        render_caption("No run matches these filters.")
        return
    selected_runs = render_run_table(matching_runs)
    with toolbar:
        _render_toolbar(matching_runs, selected_runs)


def _render_welcome() -> None:
    with st.container(horizontal_alignment="center"), st.container(width=560):
        st.space("large")
        render_title("No runs yet")
        st.write("Write a PDE as you would on a blackboard, and watch it being solved. Burgers' equation is a start:")
        st.latex(r"u_t + u\,u_x = \nu\,u_{xx}, \qquad u(x, 0) = -\sin \pi x")
        row = st.container(horizontal=True)
        if row.button("Solve it", icon=":material/play_arrow:", type="primary", key="first"):
            document = Draft.from_example(FIRST_EXAMPLE).load_document(find_examples()[FIRST_EXAMPLE].path.parent)
            session.switch_page("run", id=api.submit(document, store=session.get_store()).id)
        if row.button("Write a spec", icon=":material/edit:"):
            session.switch_page("new")


def _render_queue_settings() -> None:
    store = session.get_store()
    with st.popover("Queue", icon=":material/tune:"):
        set_limit = partial(api.set_worker_limit, store=store)
        limit = api.get_worker_limit(store=store)
        render_controlled_widget(st.number_input, "Concurrent runs", limit, set_limit, key="limit", min_value=1)
        render_caption("The others stay queued. They start, and continue, after the dashboard is closed.")


def _render_card(run: Run) -> None:
    state = frames.get_state(run)
    with st.container(border=True, gap="xsmall", key=f"active-{run.id}"):
        st.text(f"{run.name}  ·  {run.id}", wrap=False)
        metric = f"residual {format_scientific(run.residual)}"
        if run.error is not None:
            metric = f"{'training ' * frames.has_training_task_error(run)}error {format_scientific(run.error)}"
        progress = f"step {run.steps:,}  ·  {format_duration(run.seconds)}  ·  {metric}"
        render_caption(progress if run.steps else "No steps yet")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.badge(state, color=STATE_COLORS[state])
            st.space("stretch")
            if st.button("Open", key=f"open-{run.id}", size="small"):
                session.switch_page("run", id=run.id)
            if st.button("Stop", key=f"stop-{run.id}", size="small", disabled=run.stopping):
                actions.stop_runs([run])


def _render_filters(runs: Sequence[Run]) -> list[Run]:
    """Renders the filters, and returns the runs that match. An unknown value in the URL stays, and matches no run."""
    search_column, state_column, tag_column = st.columns([2, 1, 1])
    common: dict[str, Any] = {"label_visibility": "collapsed", "bind": "query-params"}
    query = search_column.text_input(
        "Search", key="search", placeholder="Search names, ids, methods and notes", icon=":material/search:", **common
    )

    def select_values(column: Any, key: str, options: Sequence[str]) -> list[str]:
        url_values = [value for value in st.query_params.get_all(key) if value]
        offered = list(dict.fromkeys([*options, *url_values]))
        values = column.multiselect(key.capitalize(), offered, key=key, placeholder=f"Any {key}", **common)
        if unknown_values := [value for value in values if value not in options]:
            render_notice("warning", f"No run has the {key}", ", ".join(unknown_values))
        return values

    states = select_values(state_column, "status", FILTER_STATES)
    tags = select_values(tag_column, "tag", sorted({tag for run in runs for tag in run.tags}))
    return frames.filter_runs(runs, query, states, tags)


def _render_toolbar(matching_runs: Sequence[Run], selected_runs: Sequence[Run]) -> None:
    if len(selected_runs) == 1:
        if st.button("Open", icon=":material/open_in_new:", type="primary"):
            session.switch_page("run", id=selected_runs[0].id)
    elif selected_runs and st.button(
        f"Compare {len(selected_runs)}", icon=":material/stacked_line_chart:", type="primary"
    ):
        session.switch_page("compare", runs=",".join(run.id for run in selected_runs))
    if selected_runs:
        actions.render_buttons(selected_runs)
        st.space("stretch")
    else:
        render_caption("Click an id to open a run. Select runs to compare, stop, resume, copy, tag or delete them.")
    exported_runs = selected_runs or matching_runs
    export = partial(frames.format_runs_csv, exported_runs)
    render_download_button(f"CSV of {len(exported_runs):,}", "runs.csv", export, icon=":material/download:", key="csv")
