"""A run's spec, its log, and its downloads."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from pinnspec import api
from pinnspec.drafts import Draft, get_packed_name, pack_draft
from pinnspec.plotting import get_coordinate_names
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.run_cache import get_problem, has_weights
from pinnspec_dashboard.views import slice_controls
from pinnspec_dashboard.widgets import make_file_stem, render_caption, render_download_button
from pinnspec_storage import LogLine, Run

MAX_LOG_LINE_COUNT = 2000
HIGHLIGHTED_LANGUAGE = "python"  # YAML highlighting reads every product, such as u*u_x, as an alias.
EXPORT_FORMATS = {".csv": "CSV", ".nc": "NetCDF", ".vtu": "VTK", ".pt2": "torch.export program"}


def render_spec_tab(run: Run) -> None:
    details = session.get_store().get_details(run.id)
    with st.grid(2, min_column_width=420):
        with st.card("Source"):
            st.code(details.text, HIGHLIGHTED_LANGUAGE, line_numbers=True, wrap_lines=True)
            if details.overrides:
                render_caption("Overrides: " + ", ".join(details.overrides))
        with st.card("Resolved, with every default filled in"):
            st.code(details.resolved or "# The run has not started.", HIGHLIGHTED_LANGUAGE, wrap_lines=True)
    environment = dict(details.environment)
    provenance = {"device": run.device, "threads": run.threads, **environment.pop("versions", {}), **environment}
    render_caption("  ·  ".join(f"{name} {value}" for name, value in provenance.items() if value))


def render_log_tab(run: Run) -> None:
    def render_lines() -> None:
        text = _format_log(session.get_store().get_log(run.id)[-MAX_LOG_LINE_COUNT:])
        st.code(text or "Nothing has been logged.", None, wrap_lines=True)

    session.render_fragment(render_lines, key="log-lines", refresh=run.active)


def render_downloads_tab(run: Run) -> None:
    store = session.get_store()
    stem = f"{make_file_stem(run.name)}-{run.id}"
    render_button = partial(render_download_button, icon=":material/download:")

    def render_spec_button(label: str, document: api.Document, file_name: str) -> None:
        draft = replace(Draft.from_document(document), file=file_name)
        if draft.get_section("name") != run.name:  # The name would otherwise default to that of the new file.
            draft = draft.with_value("name", run.name)
        render_button(
            f"{label} with its files" if draft.attachments else label,
            get_packed_name(draft),
            partial(pack_draft, draft),
        )

    with st.card("The run", height="content"), st.container(horizontal=True):
        with session.report_errors():
            render_spec_button("Spec", api.get_run_document(run, store=store), f"{stem}.yaml")
            if store.get_details(run.id).resolved:
                render_spec_button("Resolved spec", get_problem(run.id).document, f"{stem}-resolved.yaml")
        render_button("Curves as CSV", f"{stem}-curves.csv", lambda: frames.format_curves_csv(store.curves(run.id)))
        render_button("Log", f"{stem}.log", lambda: _format_log(store.get_log(run.id)))
        if has_weights(run):
            render_button("Weights", f"{stem}.safetensors", lambda: store.get_weights(run.id) or b"")
    if has_weights(run):
        with st.card("The solution", height="content"), session.report_errors():
            _render_export_form(run, stem)


def _render_export_form(run: Run, stem: str) -> None:
    problem = get_problem(run.id)
    names = get_coordinate_names(problem)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        suffix = st.selectbox("Format", list(EXPORT_FORMATS), format_func=EXPORT_FORMATS.__getitem__, width=220)
        is_grid = suffix != ".pt2"
        axis_names = st.multiselect("Grid axes", names, names[:3], max_selections=4, width=380, disabled=not is_grid)
        keeps_parameters = (
            bool(problem.system.parameters) and not is_grid and st.toggle("Keep the parameters as inputs")
        )
    fixed_values = {}
    if not keeps_parameters:
        axes = tuple(index for index, name in enumerate(names) if name in axis_names or not is_grid)
        with slice_controls.create_row():
            fixed_values = slice_controls.select_slice(problem, axes).get_fixed_values(problem)
    row = st.container(horizontal=True)
    if row.button("Prepare the file", key="export", disabled=is_grid and not axis_names):
        with tempfile.TemporaryDirectory() as directory, st.spinner("Evaluating the solution"):
            path = api.export(run, Path(directory, stem + suffix), at=fixed_values, store=session.get_store())
            content = path.read_bytes()
        label = f"Download {len(content) / 1e6:.2g} MB"
        row.download_button(label, content, path.name, type="primary", on_click="ignore", key="exported")


def _format_log(lines: list[LogLine]) -> str:
    return "\n".join(f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}  step {line.step:>6}  {line.text}" for line in lines)
