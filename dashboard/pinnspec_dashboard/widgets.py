"""Small elements that the pages share.

Streamlit reads labels, captions and alerts as Markdown. Users' text goes through these functions, which escape it.
"""

import mimetypes
import re
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from html import escape
from importlib.resources import files
from typing import Any, Literal, get_args

import streamlit as st
from streamlit import runtime

from pinnspec.plotting import CHART_CONFIG, ImageFormat, Panel, format_html_table

Severity = Literal["success", "info", "warning", "error"]
BadgeColor = Literal["gray", "blue", "green", "orange", "red"]

STATE_COLORS: dict[str, BadgeColor] = {
    "queued": "gray",
    "running": "blue",
    "stopping": "orange",
    "finished": "gray",
    "stopped": "orange",
    "interrupted": "orange",
    "failed": "red",
    "verified": "green",
    "converged": "blue",
    "unconverged": "red",
}
_CHART_PADDING = {"top": 4, "right": 10, "bottom": 0, "left": 0}


@cache
def read_asset(name: str) -> str:
    return (files("pinnspec_dashboard") / "assets" / name).read_text(encoding="utf-8")


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_{}\[\]<>#!|$~:&@]", r"\\\g<0>", text)


def make_file_stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:80] or "pinnspec"


def render_title(text: str, subtitle: str = "") -> None:
    st.html(f'<div class="ps-title"><h1>{escape(text)}</h1><span class="ps-caption">{escape(subtitle)}</span></div>')


def render_caption(text: str) -> None:
    st.html(f'<div class="ps-caption">{escape(text)}</div>')


def render_notice(severity: Severity, heading: str, text: str = "") -> None:
    role = "alert" if severity == "error" else "status"
    prefix = f"<b>{escape(heading)}</b> " if heading else ""
    body = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    st.html(f'<div class="ps-notice ps-{severity}" role="{role}">{prefix}{body}</div>')


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Renders a table whose columns always fit their text. Those of `st.dataframe` keep their first width."""
    st.html(f'<div class="ps-table">{format_html_table(header, rows)}</div>')


def render_controlled_widget(
    widget: Callable[..., Any], label: str, current: Any, on_change: Callable[[Any], None], *, key: str, **options: Any
) -> None:
    """Renders a widget whose value `current` is stored elsewhere, and calls `on_change` with a new value.

    The browser sends its widgets' values with every event, and they may be out of date. With the value in its key, an
    outdated widget is a different widget, and cannot revert a change.
    """
    key = f"{key}-{zlib.crc32(repr(current).encode())}"

    def handle_change() -> None:
        if st.session_state[key] != current:
            on_change(st.session_state[key])

    st.session_state[key] = current
    widget(label, key=key, on_change=handle_change, **options)


def render_download_button(label: str, file_name: str, make_content: Callable[[], str | bytes], **options: Any) -> None:
    """Renders a button that calls `make_content` only when it is clicked.

    Streamlit discards such a file after two reruns, which on a refreshing page can happen before the browser has
    fetched it. The latest file is therefore also registered as in use.
    """
    mime_type = mimetypes.guess_type(file_name)[0] or "application/octet-stream"

    def make_bytes() -> bytes:
        content = make_content()
        content = content.encode() if isinstance(content, str) else content
        media_files = runtime.get_instance().media_file_mgr
        media_files.add(content, mime_type, "latest download", file_name, is_for_static_download=True)
        return content

    st.download_button(label, make_bytes, file_name, mime_type, on_click="ignore", **options)


def render_panel(panel: Panel, context: str = "") -> None:
    """Renders a panel as a card with export buttons. `context` is added to the exported images."""
    panel = replace(panel, context=", ".join(filter(None, [context, panel.context])))
    card = st.card(escape_markdown(panel.title), key=f"card-{panel.key}", height="content")
    with card.header_extras:
        for image_format in get_args(ImageFormat):
            file_name = f"{make_file_stem(panel.key)}.{image_format}"
            export = partial(panel.export_image, image_format)
            key = f"{image_format}-{panel.key}"
            render_download_button(image_format.upper(), file_name, export, key=key, type="tertiary")
    with card:
        chart = panel.chart.copy(deep=False)
        chart.padding = _CHART_PADDING
        chart.config = CHART_CONFIG
        st.altair_chart(chart, width="stretch", alt=panel.title)
        if panel.caption:
            render_caption(panel.caption)
