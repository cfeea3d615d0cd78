"""The collocation points of a run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import streamlit as st

from pinnspec.plotting import (
    VIRIDIS,
    Axis,
    Canvas,
    Chart,
    ColorScale,
    Panel,
    format_distinctly,
    get_coordinate_names,
    get_parameter_names,
    is_spatial_plane,
    list_scalar_parameters,
    make_line_chart,
    make_scatter_map,
)
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.run_cache import get_problem
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.views import slice_controls, training
from pinnspec_dashboard.widgets import escape_markdown, render_caption, render_panel
from pinnspec_storage import Run

DENSITY_COLUMN = "@density"
MAX_SELECTABLE_TASK_COUNT = 100
ALL_TASKS = "all"


def render_tab(run: Run) -> None:
    store = session.get_store()
    snapshots = store.get_snapshots(run.id, "points")
    if frames.uses_separable_slabs(run):
        render_caption("Separable slabs are trained on a grid of quadrature points, which is not recorded.")
        return
    if not snapshots:
        render_caption("No points have been recorded for this run.")
        return
    problem = get_problem(run.id)
    names = get_coordinate_names(problem)
    parameter_names = get_parameter_names(problem)
    steps = sorted(snapshots)
    with slice_controls.create_row():
        indices = slice_controls.select_axes(problem, key_prefix="points.")
        step = steps[0]
        if len(steps) > 1:
            step = select_in_url(st.select_slider, "Step", steps, value=steps[-1], key="step", width=420)
        points, task_labels = _select_task(
            pd.DataFrame(snapshots[step]), parameter_names[: len(list_scalar_parameters(problem))]
        )
    low, high = problem.geometry.get_bounds(points[parameter_names].to_numpy(float))
    axes = [Axis(names[index], limits=(float(low[:, index].min()), float(high[:, index].max()))) for index in indices]
    context = ", ".join([f"{run.name} (run {run.id})", f"step {step:,}", *task_labels])
    if frames.uses_slabs(run):
        render_caption("These are the points of the time slab that was in training at this step.")
    with st.grid(2, min_column_width=420):
        if len(axes) == 2:
            caption = f"{len(points):,} points"
            caption += ", projected onto this plane" if len(names) > 2 else ""
            caption += ". Colour is the sampler's density, where 1 is uniform." if DENSITY_COLUMN in points else "."
            chart = _make_point_map(points, Canvas(axes[0], axes[1], is_spatial_plane(problem, indices)))
            render_panel(Panel("points", f"Points at step {step:,}", chart, caption), context)
        variance = store.curves(run.id, ["residual_variance"])
        y = Axis("variance", log=True)
        training.render_curves(run, "variance", "Variance of the residual", variance, Axis("step", is_integer=True), y)
        for number, axis in enumerate(axes, 1):
            panel = Panel(f"density-{number}", f"Density along {axis.title}", _make_histogram(points, axis))
            render_panel(panel, context)


def _select_task(points: pd.DataFrame, parameter_names: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Returns the points of the chosen tasks, and a label for each choice."""
    labels = []
    for name in parameter_names:
        values = np.unique(points[name])
        if 1 < len(values) <= MAX_SELECTABLE_TASK_COUNT:
            options = [ALL_TASKS, *format_distinctly(values, min_digit_count=6)]
            choice = select_in_url(st.selectbox, escape_markdown(name), options, key=f"task.{name}", width=140)
            if choice != ALL_TASKS:
                points = points[points[name] == values[options.index(choice) - 1]]
                labels.append(f"{name} = {choice}")
    return points, labels


def _make_point_map(points: pd.DataFrame, canvas: Canvas) -> Chart:
    frame = pd.DataFrame({"x": points[canvas.x.title], "y": points[canvas.y.title]})
    if DENSITY_COLUMN not in points or not (density := points[DENSITY_COLUMN]).gt(0).any():
        return make_scatter_map(frame, canvas, None)
    scale = ColorScale(min(density[density > 0].quantile(0.01), 0.5), max(density.max(), 2), VIRIDIS[2:], log=True)
    return make_scatter_map(frame.assign(value=density.clip(lower=scale.low)).sort_values("value"), canvas, scale)


def _make_histogram(points: pd.DataFrame, axis: Axis) -> Chart:
    """The histogram is scaled so that uniform points in a box give 1."""
    counts, edges = np.histogram(points[axis.title], bins=int(np.clip(len(points) // 50, 10, 50)), range=axis.limits)
    outline = pd.DataFrame({"x": edges.repeat(2)[1:-1], "y": counts.repeat(2) / counts.mean(), "series": axis.title})
    return make_line_chart(outline, axis, Axis("density", limits=(0, 1.05 * outline["y"].max())))
