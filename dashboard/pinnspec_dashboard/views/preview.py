"""A spec as it was understood: its terms typeset, and a drawing of its domain."""

from __future__ import annotations

from itertools import groupby

import streamlit as st

from pinnspec import api
from pinnspec.drafts import describe_terms
from pinnspec.plotting import make_domain_panel, make_table_panels
from pinnspec_dashboard.views import slice_controls
from pinnspec_dashboard.widgets import render_caption, render_panel

MAX_TERM_COUNT = 60
MAX_TABLE_COUNT = 8


def render_preview(problem: api.SpecProblem) -> None:
    _render_terms(problem)
    panel_container = st.container()
    with st.container(horizontal=True):
        axes = slice_controls.select_axes(problem, key_prefix="domain.")
    with panel_container:
        render_panel(make_domain_panel(problem, axes))
    for panel in make_table_panels(problem)[:MAX_TABLE_COUNT]:
        render_panel(panel, problem.document.spec.name)


def _render_terms(problem: api.SpecProblem) -> None:
    terms = describe_terms(problem)
    groups = groupby(terms[:MAX_TERM_COUNT], lambda term: (term.kind, term.location_description))
    with st.card("Equations and conditions", height="content"), st.container(gap="xsmall", key="mathematics"):
        for (kind, location_description), group in groups:
            render_caption(location_description)
            row = st.container(horizontal=kind != "equation", vertical_alignment="center", gap="xsmall")
            # The components of a vector or complex equation are separate terms, with the same line and text.
            for _, latex in dict.fromkeys((term.line, term.latex) for term in group):
                row.latex(latex, width="content")
        if len(terms) > MAX_TERM_COUNT:
            render_caption(f"And {len(terms) - MAX_TERM_COUNT} more.")
