"""Actions on runs, from the table or from a run's own page."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import streamlit as st

from pinnspec import api
from pinnspec.drafts import Draft
from pinnspec.plotting import format_duration
from pinnspec_dashboard import session
from pinnspec_dashboard.views.editor import get_editor_state
from pinnspec_dashboard.widgets import escape_markdown, render_caption, render_notice
from pinnspec_storage import Run

MAX_SUGGESTED_TAG_COUNT = 30


def render_buttons(runs: Sequence[Run]) -> None:
    """Renders a button for each action that applies to `runs`."""
    active_runs = [run for run in runs if run.active]
    resumable_runs = [run for run in runs if run.status in ("stopped", "interrupted", "failed")]
    only_run = runs[0] if len(runs) == 1 else None
    if active_runs and st.button("Stop", icon=":material/stop_circle:", key="stop"):
        stop_runs(active_runs)
    if resumable_runs and st.button("Resume", icon=":material/play_arrow:", key="resume"):
        with _report_errors_in_dialog("Not resumed"):
            for run in resumable_runs:
                api.requeue(run, store=session.get_store())
        st.rerun()
    if only_run and only_run.status == "finished" and st.button("Extend", icon=":material/more_time:", key="extend"):
        _request_dialog("Extend the run", partial(_render_extension_form, only_run))
    if only_run and st.button("Copy", icon=":material/content_copy:", key="copy", help="Start a new run from its spec"):
        with _report_errors_in_dialog("Not copied"):
            copy_run(only_run)
        session.switch_page("new")
    annotation_title = "Tags and note" if only_run else "Add tags"
    if st.button(annotation_title, icon=":material/sell:", key="annotate"):
        _request_dialog(annotation_title, partial(_render_annotation_form, runs))
    if st.button("Delete", icon=":material/delete:", key="delete"):
        title = "Delete this run?" if only_run else f"Delete {len(runs)} runs?"
        _request_dialog(title, partial(_render_deletion_form, runs))


def stop_runs(runs: Sequence[Run]) -> None:
    with _report_errors_in_dialog("Not stopped"):
        for run in runs:
            api.stop(run, store=session.get_store())
    st.rerun()


def copy_run(run: Run) -> None:
    """Opens the run's spec in the editor."""
    get_editor_state().open_draft(Draft.from_document(api.get_run_document(run, store=session.get_store())))


def render_requested_dialog() -> None:
    """Renders the dialog that an action requested. It is outside the refreshing panels, which would close it."""
    if request := st.session_state.get("dialog"):
        title, render_body = request

        @st.dialog(title, on_dismiss=_close_dialog)
        def render_dialog() -> None:
            with session.report_errors():
                if render_body():
                    _close_dialog()
                    st.rerun()

        render_dialog()


def _request_dialog(title: str, render_body: Callable[[], bool]) -> None:
    """Opens a dialog, which stays open until `render_body` returns True."""
    st.session_state["dialog"] = title, render_body
    st.rerun()


def _close_dialog() -> None:
    st.session_state.pop("dialog", None)


@contextmanager
def _report_errors_in_dialog(title: str) -> Iterator[None]:
    """In a refreshing panel, a notice would disappear before it was read."""
    try:
        yield
    except session.USER_ERRORS as error:
        _request_dialog(title, partial(_render_error, str(error)))


def _render_error(message: str) -> bool:
    render_notice("error", "", message)
    return st.button("Close", key="close")


def _render_deletion_form(runs: Sequence[Run]) -> bool:
    with st.container(height=220 if len(runs) > 8 else "content", border=False):
        st.text("\n".join(f"{run.id}  {run.name}  ({run.status})" for run in runs))
    render_caption("Weights, curves and logs are deleted permanently.")
    row = st.container(horizontal=True, horizontal_alignment="right")
    is_cancelled = row.button("Cancel", key="cancel")
    if not row.button("Delete", type="primary", key="confirm-delete"):
        return is_cancelled
    for run in runs:
        api.delete(run, store=session.get_store())
    st.session_state["deleted_ids"] = [run.id for run in runs]
    return True


def _render_annotation_form(runs: Sequence[Run]) -> bool:
    """Tags are typed as plain text. A multiselect would complete them to existing tags, and drop unconfirmed ones."""
    store = session.get_store()
    only_run = runs[0] if len(runs) == 1 else None
    current_tags = only_run.tags if only_run else ()
    if st.session_state.get("suggested_tags", (None,))[0] is not runs:  # The options must not change while it is open.
        used_tags = dict.fromkeys(tag for run in store.list_runs() for tag in run.tags if tag not in current_tags)
        st.session_state["suggested_tags"] = runs, sorted(list(used_tags)[:MAX_SUGGESTED_TAG_COUNT])
    suggestions = st.session_state["suggested_tags"][1]
    with st.form("annotation", border=False, enter_to_submit=False):
        tags = st.text_area("Tags, one per line", "\n".join(current_tags)).splitlines()
        if suggestions:
            tags += st.pills("Add existing tags", suggestions, selection_mode="multi", format_func=escape_markdown)
        note = st.text_area("Note", only_run.note) if only_run else None
        if not st.form_submit_button("Save", type="primary"):
            return False
    for run in runs:
        store.annotate_run(run.id, tags=tags if only_run else [*store.find_run(run.id).tags, *tags], note=note)
    return True


def _render_extension_form(run: Run) -> bool:
    render_caption(f"It has taken {run.steps:,} steps in {format_duration(run.seconds)}, and resumes from the last.")
    with st.form("extension", border=False):
        step_count = st.number_input("Additional step limit", 1, value=max(run.steps, 100))
        seconds = st.number_input("Additional time limit (s)", 1, value=max(round(run.seconds), 30))
        if not st.form_submit_button("Extend", type="primary"):
            return False
    total_seconds = math.ceil(run.seconds) + seconds
    api.requeue(run, steps=run.steps + step_count, seconds=total_seconds, store=session.get_store())
    return True
