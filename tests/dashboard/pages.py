"""Renders pages without a browser, and reads them."""

from pathlib import Path

from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from pinnspec.drafts import Draft
from pinnspec_dashboard.editor_state import EditorState

FAMILY = """\
problem:
  domain: {x: [-1, 1], y: [-1, 1], t: [0, 1]}
  shapes:
    hole: {kind: ball, center: [0, 0], radius: 0.3}
  region: not hole
  fields: [u, v]
  parameters:
    k: {range: [1, 4], train: 3, test: 2}
  equations:
    - u_t = k*laplacian(u)
    - v = u_x
  conditions:
    t = 0: u = x^2
    boundary: u = x^2 + 2*k*t
  reference: {exact: {u: x^2 + 2*k*t}}
"""


def run_script(root):
    from pinnspec_dashboard.app import render_app

    render_app(root)


def open_page(url_path, root=Path("missing"), text=None, **query):
    page = AppTest.from_function(run_script, args=(root,), default_timeout=300)
    page._page_hash = calc_hash(url_path)  # AppTest can switch only to pages that are files.
    page.query_params.update(query)
    if text:
        page.session_state["editor_state"] = EditorState(Draft(text, "mine.yaml"))
    return rerun_page(page)


def rerun_page(element):
    page = element.run()
    assert not page.exception
    return page


def get_html(page):
    return " ".join(element.proto.body for element in page.get("html") if not element.proto.body.startswith("<s"))


def list_chart_titles(page):
    return [element.proto.alt for element in page.get("vega_lite_chart")]


def find_widget(widgets, label):
    (widget,) = (widget for widget in widgets if widget.label == label)
    return widget
