"""The state of one browser tab: its store, navigation between pages, and panels that refresh."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from pinnspec import InputError, TrainingError
from pinnspec_dashboard.widgets import render_notice
from pinnspec_storage import RunError, Store, StoreError

REFRESH_INTERVAL_SECONDS = 2
USER_ERRORS = (InputError, TrainingError, RunError, StoreError)


def get_store() -> Store:
    if "store" not in st.session_state:
        st.session_state["store"] = Store()
    return st.session_state["store"]


def set_pages(pages: Mapping[str, Any]) -> None:
    st.session_state["pages"] = pages


def switch_page(page: str, **query: str) -> None:
    st.session_state.pop("view", None)  # Otherwise the next run would open on the tab that the last was left on.
    st.switch_page(st.session_state["pages"][page], query_params=query)


def render_page_link(page: str, label: str, **query: str) -> None:
    st.page_link(st.session_state["pages"][page], label=label, query_params=query)


@contextmanager
def report_errors() -> Iterator[None]:
    """Renders an error that is meant for users as a notice, and continues after the block."""
    try:
        yield
    except USER_ERRORS as error:
        render_notice("error", "", str(error))


def render_fragment(render: Callable[[], None], *, key: str, refresh: bool = True) -> None:
    """Renders a panel that reruns without the rest of the page: on its own widgets, and periodically if `refresh`."""

    @st.fragment(run_every=REFRESH_INTERVAL_SECONDS if refresh else None, key=key)
    def run_fragment() -> None:
        with report_errors():
            render()

    run_fragment()
