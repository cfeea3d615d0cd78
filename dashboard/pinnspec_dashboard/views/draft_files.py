"""Where a draft comes from and where it goes: examples, files, uploads, earlier runs, saving and downloading."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from pinnspec import api
from pinnspec.drafts import (
    Draft,
    find_examples,
    get_packed_name,
    import_uploads,
    list_file_uses,
    list_spec_files,
    open_draft,
    pack_draft,
    plan_save,
)
from pinnspec_dashboard import session
from pinnspec_dashboard.views import actions
from pinnspec_dashboard.views.editor import get_editor_state, list_unsaved_drafts
from pinnspec_dashboard.widgets import render_caption, render_download_button, render_notice
from pinnspec_storage import Run


def render_buttons(document: api.Document | None, root: Path) -> None:
    """Each dialog receives its options as arguments, so that they cannot change under the user's choice."""
    state = get_editor_state()
    if state.earlier_drafts:
        st.button("Back to my edited spec", icon=":material/undo:", type="tertiary", on_click=state.restore_draft)
    if st.button("Blank", icon=":material/draft:", key="blank"):
        state.open_draft(Draft().with_uploads(state.draft.get_uploads()))
        st.rerun()
    if st.button("Examples", icon=":material/grid_view:"):
        _render_gallery()
    if st.button("Open", icon=":material/folder_open:", key="open"):
        _render_open_dialog(list_spec_files(root), list_unsaved_drafts(), root)
    if st.button("Upload", icon=":material/upload:"):
        _render_upload_dialog(root)
    if st.button("Copy a run", icon=":material/content_copy:"):
        _render_copy_dialog(session.get_store().list_runs())
    if st.button("Save", icon=":material/save:", key="save"):
        _render_save_dialog(document, root)


def render_file_uses(document: api.Document | None, root: Path) -> None:
    """Renders the file that each name in the spec resolves to, and the attachments that it does not use."""
    state = get_editor_state()
    uses = list_file_uses(state.draft, document, root)
    if not uses:
        return
    with st.card("Files", height="content", key="files"), st.container(gap="xxsmall"):
        for index, use in enumerate(uses):
            kind = "upload" if use.attachment in state.draft.uploaded_names else "attached file"
            source = f"the {kind} {use.attachment}" if use.attachment else f"{use.path} on the disk"
            source += f" ({use.byte_count:,} bytes)"
            unused_text = f"Not used: {source}" if document else f"Available: {source}"
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                render_caption(f"{use.name} → {source}" if use.name else unused_text)
                if use.attachment and st.button("Remove", key=f"remove-{index}-{use.attachment}", type="tertiary"):
                    state.change_draft(state.draft.without_attachment(use.attachment))
                    st.rerun()


@st.dialog("Examples", width="large")
def _render_gallery() -> None:
    with st.grid(3, min_column_width=230):
        for example in find_examples().values():
            with st.container(border=True, height="stretch", gap="xxsmall", key=f"tile-{example.name}"):
                if st.button(f"**{example.name.replace('_', ' ')}**", key=f"example-{example.name}", type="tertiary"):
                    get_editor_state().open_draft(Draft.from_example(example.name))
                    st.rerun()
                render_caption(example.summary)


@st.dialog("Open a spec", width="medium")
def _render_open_dialog(names: Sequence[str], unsaved_drafts: Sequence[Draft], root: Path) -> None:
    name = st.selectbox("File", names, placeholder="There are no YAML files")
    render_caption(f"In {root}")
    if st.button("Open", type="primary", disabled=not name, key="open-file"):
        with session.report_errors():
            get_editor_state().open_draft(open_draft(name, root))
            st.rerun()
    if unsaved_drafts:
        labels = [f"{number}. {draft.file}" for number, draft in enumerate(unsaved_drafts, 1)]
        draft = unsaved_drafts[labels.index(st.selectbox("Or an unsaved draft of any tab, the latest first", labels))]
        st.code(draft.text, None, height=200)
        if st.button("Open the draft", key="open-draft"):
            get_editor_state().open_draft(draft, is_edited=True)
            st.rerun()


@st.dialog("Upload a spec, data files, or both")
def _render_upload_dialog(root: Path) -> None:
    files = st.file_uploader("Files", accept_multiple_files=True, label_visibility="collapsed")
    render_caption(
        "A spec replaces the text. Other files are attached, and are used instead of files of the same name."
    )
    if st.button("Use these files", type="primary", disabled=not files):
        with session.report_errors():
            state = get_editor_state()
            draft, is_new = import_uploads(state.draft, {file.name: file.getvalue() for file in files}, root)
            (state.open_draft if is_new else state.change_draft)(draft)
            st.rerun()


@st.dialog("Copy an earlier run")
def _render_copy_dialog(runs: Sequence[Run]) -> None:
    runs_by_label = {"  ·  ".join([run.name, run.id, *run.variant]): run for run in runs}
    label = st.selectbox("Run", list(runs_by_label), placeholder="There are no runs yet")
    if st.button("Copy its spec", type="primary", disabled=not runs):
        with session.report_errors():
            actions.copy_run(runs_by_label[label])
            st.rerun()


@st.dialog("Save the spec")
def _render_save_dialog(document: api.Document | None, root: Path) -> None:
    state = get_editor_state()
    name = st.text_input("File name", state.draft.file, live=True)
    render_caption(f"In {root}")
    with session.report_errors():
        plan = plan_save(state.draft, document, name, root)
        names = {path: str(path.relative_to(root.resolve())) for path in plan.contents}
        existing_names = [names[path] for path in plan.list_existing_paths()]
        if existing_names:
            render_notice("warning", "Already exists, with other content:", ", ".join(existing_names))
        render_caption(f"Writes {', '.join(names.values())}." if names else "It is already saved under this name.")
        # The key contains the names, so a click applies only to the files that the user was shown.
        key = f"save-{name}-{existing_names}"
        if st.button("Overwrite" if existing_names else "Save", type="primary", key=key):
            plan.write_files(overwrite=bool(existing_names))
            state.draft = plan.saved_draft
            state.is_edited = bool(state.draft.attachments)
            st.toast("Saved", icon=":material/check:")
            st.rerun()
    draft = Draft.from_document(document, keep_sweep=True) if document else state.draft
    label = "Download with its files" if draft.attachments else "Download"
    render_download_button(
        label, get_packed_name(draft), partial(pack_draft, draft), icon=":material/download:", type="tertiary"
    )
