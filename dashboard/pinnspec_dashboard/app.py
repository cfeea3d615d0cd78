"""The layout and the navigation that all pages share."""

from functools import partial
from pathlib import Path

import streamlit as st

from pinnspec_dashboard import session
from pinnspec_dashboard.views import actions, compare, new_run, run, runs
from pinnspec_dashboard.widgets import read_asset


def render_app(root: Path) -> None:
    """Renders the page that the URL names. Specs in the editor may read from and be saved in the directory `root`."""
    st.set_page_config(page_icon=read_asset("logo.svg"), layout="wide")
    st.logo(read_asset("logo.svg"))
    st.html(f"<style>{read_asset('page.css')}</style>")
    st.html(f"<script>{read_asset('history.js')}</script>", unsafe_allow_javascript=True)
    pages = {
        "runs": st.Page(runs.render_page, title="Runs", icon=":material/table_rows:", default=True),
        "new": st.Page(partial(new_run.render_page, root), title="New run", icon=":material/add:", url_path="new"),
        "compare": st.Page(
            compare.render_page, title="Compare", icon=":material/stacked_line_chart:", url_path="compare"
        ),
        "run": st.Page(run.render_page, title="Run", url_path="run", visibility="hidden"),
    }
    session.set_pages(pages)
    with session.report_errors():
        st.navigation(list(pages.values()), position="top").run()
    actions.render_requested_dialog()
