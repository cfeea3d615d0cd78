"""A run's training curves, which refresh while it trains, and its final results."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
import streamlit as st

from pinnspec.plotting import Axis, Panel, format_scientific, make_line_chart
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.run_cache import get_outcome
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.widgets import render_caption, render_panel, render_table
from pinnspec_storage import Curve, Run

DEFAULT_METRIC_GROUPS = ("loss", "error", "estimated_error", "residual", "unknown", "eigenvalue")
LINEAR_METRICS = ("window", "weights", "slabs")
SLAB_CAPTION = "The residual curve covers only the time slab in training, and the error curve the whole interval."


def select_x_axis() -> Axis:
    options = {"default": "step", "required": True, "label_visibility": "collapsed"}
    title = select_in_url(st.segmented_control, "X axis", ["step", "seconds"], key="by", **options)
    return Axis(title, log=st.toggle("Logarithmic", key="log", bind="query-params"), is_integer=title == "step")


def render_curves(
    run: Run,
    key: str,
    title: str,
    curves: Mapping[str, Curve],
    x: Axis,
    y: Axis,
    *,
    final_values: Mapping[str, float] | None = None,
    caption: str = "",
) -> None:
    """Renders one chart of those `curves` that have drawable points, with a marker for each of `final_values`."""
    lines = {name: frames.make_polyline(curve, x, log_y=y.log) for name, curve in curves.items()}
    if parts := [frames.make_line_frame(line, x, series=name) for name, line in lines.items() if len(line.x)]:
        rows = [frames.make_final_point(run, x, value, name) for name, value in (final_values or {}).items()]
        points = pd.DataFrame(rows) if rows else None
        chart = make_line_chart(pd.concat(parts, ignore_index=True), x, y, points=points)
        render_panel(Panel(key, title, chart, caption), f"{run.name} (run {run.id})")


def render_tab(run: Run) -> None:
    if not run.steps:
        render_caption("The curves appear with the first step." if run.active else "This run took no steps.")
        return
    names = session.get_store().list_metric_names(run.id)
    default_names = [name for name in names if name.split("/")[0] in DEFAULT_METRIC_GROUPS]
    with st.container(horizontal=True, vertical_alignment="center"):
        x = select_x_axis()
        st.space("stretch")
        options = {"placeholder": "More curves", "label_visibility": "collapsed", "width": 340}
        other_names = sorted(set(names) - set(default_names))
        extra_names = select_in_url(st.multiselect, "More curves", other_names, key="more", **options)
    session.render_fragment(
        partial(_render_charts, run, x, default_names, extra_names), key="curves", refresh=run.active
    )
    _render_final_results(run)


def _render_charts(run: Run, x: Axis, default_names: list[str], extra_names: list[str]) -> None:
    # A running run may report a metric for the first time at any step.
    curves = session.get_store().curves(run.id, None if run.active else [*default_names, *extra_names])

    def select_curves(labels: Mapping[str, str]) -> dict[str, Curve]:
        return {label: curves[name] for name, label in labels.items() if name in curves}

    def select_group(prefix: str) -> dict[str, Curve]:
        return {name.removeprefix(prefix): curve for name, curve in curves.items() if name.startswith(prefix)}

    error_label = "error at training tasks" if frames.has_training_task_curve(run) else "error"
    accuracy = select_curves({"error": error_label, "estimated_error": "estimated error", "residual": "residual"})
    final_values = {name.replace("_", " "): value for name, value in frames.get_final_metrics(run).items()}
    title = "Error and residual" if len({*accuracy, *final_values}) > 1 else "Validation residual"
    sentences = ["Markers are the final results."] * bool(final_values) + [SLAB_CAPTION] * frames.uses_slabs(run)
    with st.grid(2, min_column_width=420):
        y = Axis(title.lower(), log=True)
        render_curves(run, "error", title, accuracy, x, y, final_values=final_values, caption=" ".join(sentences))
        losses = select_curves({"loss": "total"}) | select_group("loss/")
        render_curves(run, "loss", "Loss per term", losses, x, Axis("loss", log=True))
        for group in ("unknown", "eigenvalue"):
            for index, (name, curve) in enumerate(select_group(f"{group}/").items()):
                render_curves(run, f"{group}-{index}", f"{group.capitalize()} {name}", {name: curve}, x, Axis(name))
        for name in extra_names:
            y = Axis(name, log=name not in LINEAR_METRICS)
            render_curves(run, name, name.replace("_", " ").capitalize(), select_curves({name: name}), x, y)


def _render_final_results(run: Run) -> None:
    outcome = get_outcome(run)
    if not outcome:
        return
    unknown_rows = [
        (name, f"{value:.6g}", format_scientific(outcome["standard_errors"].get(name)))
        for name, value in outcome["unknowns"].items()
    ]
    estimated_errors = {} if run.is_ill_posed else run.estimated_errors
    error_rows = [
        (name, format_scientific(outcome["errors"].get(name)), format_scientific(estimated_errors.get(name)))
        for name in outcome["errors"] | estimated_errors
    ]
    residual_rows = [(name, format_scientific(value)) for name, value in outcome["residuals"].items()]
    tables = (
        ("Unknowns", ("Unknown", "Value", "Standard error"), unknown_rows),
        ("Final error per field", ("Field", "Relative L2 error", "Estimated"), error_rows),
        ("Final residual per term", ("Term", "Scaled residual"), residual_rows),
    )
    with st.grid(2, min_column_width=420):
        for title, header, rows in tables:
            if rows:
                with st.card(title, height="content"):
                    render_table(header, rows)
