"""The YAML editor, and the state of this tab behind it."""

import secrets
from collections.abc import Mapping
from dataclasses import replace

import streamlit as st

from pinnspec.drafts import Draft
from pinnspec_dashboard.editor_state import EditorState
from pinnspec_dashboard.widgets import read_asset

FIRST_EXAMPLE = "burgers"

_HTML = """<div class="editor"><div class="sheet"><div class="backdrop" aria-hidden="true"></div>
<textarea aria-label="Spec" spellcheck="false" autocapitalize="off" autocomplete="off"></textarea></div></div>"""


@st.cache_resource(show_spinner=False)
def _get_all_states() -> dict[str, EditorState]:
    """Returns the state of every tab that this server has seen, by id, the latest last."""
    return {}


def get_editor_state() -> EditorState:
    """Returns this tab's state, with the latest typing.

    A reloaded tab is a new session, and finds its state by the id in the URL. It takes a copy, because a duplicated tab
    has the same URL.
    """
    if "editor_state" not in st.session_state:
        state = st.session_state["editor_state"] = _create_state(st.query_params.get("draft"))
        _get_all_states()[state.id] = state
    state = st.session_state["editor_state"]
    if typed := st.session_state.get("editor", {}).get("typed"):
        state.accept_typing(typed["text"], typed["revision"])
    return state


def list_unsaved_drafts() -> list[Draft]:
    """Returns the edited drafts of all tabs, open or closed, other than the one being edited here; the latest first."""
    drafts = [get_editor_state().draft]
    for state in reversed(list(_get_all_states().values())):
        for draft in [*[state.draft] * state.is_edited, *reversed(state.earlier_drafts)]:
            if draft not in drafts:
                drafts.append(draft)
    return drafts[1:]


def render_editor(marks: Mapping[int, str]) -> None:
    """Renders the draft's text with line numbers. `marks` gives the severity of the lines that have a diagnostic."""
    state = get_editor_state()
    if st.query_params.get("draft") != state.id:
        st.query_params["draft"] = state.id
    mount = st.components.v2.component(
        "spec_editor", html=_HTML, css=read_asset("editor.css"), js=read_asset("editor.js")
    )
    mount(key="editor", data=state.serialize_for_browser() | {"marks": marks}, on_typed_change=_store_typing)


def _create_state(origin_id: str | None) -> EditorState:
    if origin := _get_all_states().get(origin_id or ""):
        return replace(origin, id=secrets.token_hex(4), origin_id=origin_id, is_unknown_origin=False)
    if origin_id:
        return EditorState(Draft(), origin_id=origin_id, is_unknown_origin=True)
    return EditorState(Draft.from_example(FIRST_EXAMPLE))


def _store_typing() -> None:
    """A callback runs even if the user has just left for another page, which would not read the editor's state."""
    get_editor_state()
