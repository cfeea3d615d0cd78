"""Widgets whose values are kept in the URL. A value in the URL that a widget does not offer is reported."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import streamlit as st

from pinnspec_dashboard.widgets import render_notice


def report_unknown_values(key: str, options: Iterable[Any]) -> None:
    """Warns of values of the query parameter `key` that are not in `options`. Call it before rendering the widget."""
    known_values = {"", *map(str, options)}
    if unknown_values := [value for value in st.query_params.get_all(key) if value not in known_values]:
        render_notice("warning", "", f"The URL has {key}={', '.join(unknown_values)}, which does not exist here.")


def select_in_url(widget: Callable[..., Any], label: str, options: Sequence[Any], *, key: str, **settings: Any) -> Any:
    """Renders a selection widget that is bound to the query parameter `key`, and returns its value."""
    report_unknown_values(key, options)
    return widget(label, options, key=key, bind="query-params", **settings)


def select_tab(names: Sequence[str], *, key: str) -> tuple[str, Any]:
    """Renders tabs, and returns the name and the container of the open one."""
    report_unknown_values(key, names)
    tabs = st.tabs(names, key=key, bind="query-params")
    return next((name, tab) for name, tab in zip(names, tabs, strict=True) if tab.open)
