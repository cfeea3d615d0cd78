"""The page on which a spec is written and started."""

from __future__ import annotations

from pathlib import Path

import streamlit as st

from pinnspec import api
from pinnspec.drafts import DraftValidation, DraftValidator
from pinnspec_dashboard import session
from pinnspec_dashboard.views import draft_files, preview
from pinnspec_dashboard.views.controls import SpecControls
from pinnspec_dashboard.views.editor import get_editor_state, render_editor
from pinnspec_dashboard.widgets import Severity, render_caption, render_notice, render_title


def render_page(root: Path) -> None:
    draft = get_editor_state().draft
    validator: DraftValidator = st.session_state.setdefault("validator", DraftValidator(root))
    validation = validator.validate_draft(draft)
    with st.container(horizontal=True, vertical_alignment="center"):
        render_title("New run", draft.file)
        draft_files.render_buttons(validation.document, root)
        is_started = _render_start_button(validation)
    with st.container(), session.report_errors():
        if is_started and validation.document and not validation.errors:
            _submit_document(validation.document)
    diagnostics: list[tuple[Severity, api.Diagnostic]] = [("warning", warning) for warning in validation.warnings]
    diagnostics += [("error", error) for error in validation.errors]
    left, right = st.columns([11, 9], gap="medium")
    with left:
        render_editor({item.line: severity for severity, item in diagnostics if item.file == draft.file})
    with right:
        with st.container():
            for severity, diagnostic in sorted(diagnostics, key=lambda pair: pair[0] != "error"):
                render_notice(severity, _format_position(diagnostic, draft.file), diagnostic.message)
            draft_files.render_file_uses(validation.document, root)
        if validation.problem:
            preview.render_preview(validation.problem)
        else:
            render_caption("The equations and the domain are drawn here once the errors are fixed.")
    with left, st.container():
        # While the text is invalid, the controls stay in position, disabled, so that the layout does not shift.
        if validation.document:
            st.session_state["last_valid_document"] = validation.document
        if document := st.session_state.get("last_valid_document"):
            SpecControls(document.spec, root, disabled=validation.document is None).render_all()


def _format_position(diagnostic: api.Diagnostic, draft_file: str) -> str:
    if diagnostic.file in ("", draft_file):
        return f"Line {diagnostic.line}:" if diagnostic.line else ""
    return f"{diagnostic.file}, line {diagnostic.line}:" if diagnostic.line else f"{diagnostic.file}:"


def _render_start_button(validation: DraftValidation) -> bool:
    label = f"Start {validation.run_count:,} runs" if validation.run_count > 1 else "Start the run"
    return st.button(label, icon=":material/play_arrow:", type="primary", disabled=bool(validation.errors), key="start")


def _submit_document(document: api.Document) -> None:
    store = session.get_store()
    if document.spec.sweep:
        session.switch_page("compare", sweep=api.submit_sweep(document, store=store)[0].sweep or "")
    else:
        session.switch_page("run", id=api.submit(document, store=store).id)
