"""The table of runs.

`st.dataframe` identifies a selection by row position and fixes its column widths when it is first drawn, neither of
which suits a table that is sorted and refreshed. This is a plain HTML table instead.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import streamlit as st

from pinnspec.plotting import format_duration, format_scientific
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.widgets import STATE_COLORS, read_asset
from pinnspec_storage import Run

MAX_CELL_LENGTH = 300
_HTML = '<div class="scroller"><table><thead></thead><tbody></tbody></table><button class="more"></button></div>'


class Column(NamedTuple):
    title: str
    kind: str = "text"
    format_value: Callable[[Any], str] = str
    help: str = ""


COLUMNS = {
    "id": Column("Run", "link"),
    "name": Column("Name"),
    "status": Column("Status", "badge"),
    "verdict": Column("Verdict", "badge"),
    "error": Column("Error", "number", format_scientific, "Relative L2 error; in a family, at the worst test task"),
    "estimated_error": Column("Est. error", "number", format_scientific, "The error, estimated without a reference"),
    "residual": Column("Residual", "number", format_scientific, "Scaled residual at points that were not trained on"),
    "steps": Column("Steps", "number", "{:,}".format),
    "seconds": Column("Time", "number", format_duration),
    "model": Column("Model"),
    "tasks": Column("Tasks"),
    "points": Column("Points"),
    "seed": Column("Seed", "number"),
    "created": Column("Created", "time"),
    "tags": Column("Tags"),
    "note": Column("Note"),
    "message": Column("Message"),
}


def render_run_table(runs: Sequence[Run]) -> list[Run]:
    """Renders the table, and returns those of `runs` that are selected."""

    def store_selection() -> None:
        st.session_state["selected_ids"] = st.session_state["run_table"].get("selected") or []

    selected_ids = st.session_state.get("selected_ids", [])
    data = {
        "columns": [{"title": column.title, "kind": column.kind, "help": column.help} for column in COLUMNS.values()],
        "rows": [_make_row(run) for run in runs],
        "selected": selected_ids,
        "colors": STATE_COLORS,
    }
    mount = st.components.v2.component(
        "run_table", html=_HTML, css=read_asset("run_table.css"), js=read_asset("run_table.js")
    )
    result = mount(key="run_table", data=data, on_selected_change=store_selection, on_opened_change=lambda: None)
    if run_id := result.get("opened"):
        session.switch_page("run", id=run_id)
    selected_ids = set(selected_ids)
    return [run for run in runs if run.id in selected_ids]


def _make_row(run: Run) -> list[list[Any]]:
    """Returns [text] for each cell or, for a number, [text, sort value]."""
    record = frames.make_run_record(run)
    cells: dict[str, list[Any]] = {}
    for name, column in COLUMNS.items():
        value = record[name]
        if value is None:
            cells[name] = [""]
        elif column.kind == "number":
            cells[name] = [column.format_value(value), value if math.isfinite(value) else None]
        else:
            cells[name] = ["", value.timestamp()] if column.kind == "time" else [str(value)[:MAX_CELL_LENGTH]]
    if run.error is not None and frames.has_training_task_error(run):
        cells["error"][0] = f"(training tasks) {cells['error'][0]}"
    return list(cells.values())
