"""How well each task of a family is solved, and how the points were allocated among the tasks."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from pinnspec.plotting import (
    Axis,
    Panel,
    format_scientific,
    list_scalar_parameters,
    make_allocation_chart,
    make_point_chart,
)
from pinnspec_dashboard import frames, session
from pinnspec_dashboard.run_cache import get_outcome, get_problem
from pinnspec_dashboard.url_widgets import select_in_url
from pinnspec_dashboard.widgets import render_caption, render_panel, render_table
from pinnspec_storage import Run

TASK_NUMBER = "task number"
TASK_KINDS = {True: "training", False: "test"}
TASK_METRICS = {"error": "Error", "estimated_error": "Estimated error", "residual": "Residual"}
ALLOCATION_COLUMNS = {"@count": "points", "@probability": "probability"}

TaskResults = Sequence[Mapping[str, Any]]


def render_tab(run: Run) -> None:
    problem = get_problem(run.id)
    axes = {item.symbol.name: Axis(item.symbol.name, log=item.log) for item in list_scalar_parameters(problem)}
    if problem.system.functions:
        axes[TASK_NUMBER] = Axis(TASK_NUMBER, is_integer=True)
    names = list(axes)
    name = names[0] if len(names) == 1 else select_in_url(st.selectbox, "X axis", names, key="against", width=160)
    if tasks := get_outcome(run).get("tasks"):
        # The coefficients of a function are too many to list, so its training and test tasks are numbered instead.
        counters = {is_training_task: count(1) for is_training_task in TASK_KINDS}
        numbers = [next(counters[task["seen"]]) for task in tasks]
        tasks = [
            task | {"parameters": {key: task["parameters"].get(key, number) for key in axes}}
            for number, task in zip(numbers, tasks, strict=True)
        ]
        metrics = [metric for metric in TASK_METRICS if any(task.get(metric) for task in tasks)]
        metrics = [metric for metric in metrics if metric != "estimated_error" or not run.is_ill_posed] or ["residual"]
        with st.grid(2, min_column_width=420):
            _render_metric(run, tasks, metrics[0], axes[name])
            _render_task_table(tasks, metrics, run.family)
    else:
        render_caption("Each task's error is measured when the run ends.")
    if name != TASK_NUMBER:
        session.render_fragment(partial(_render_allocation, run, name), key="allocation", refresh=run.active)


def _render_metric(run: Run, tasks: TaskResults, metric: str, x: Axis) -> None:
    rows = [(task["parameters"][x.title], task[metric], TASK_KINDS[task["seen"]]) for task in tasks if task.get(metric)]
    y = Axis(TASK_METRICS[metric].lower(), log=True)
    chart = make_point_chart(pd.DataFrame(rows, columns=["x", "y", "series"]), x, y, order=list(TASK_KINDS.values()))
    render_panel(Panel("tasks", f"{TASK_METRICS[metric]} against {x.title}", chart), f"{run.name} (run {run.id})")


def _render_task_table(tasks: TaskResults, metrics: Sequence[str], summary: Mapping[str, float]) -> None:
    is_adapted = any(task["adaptation_seconds"] for task in tasks)
    header = [*tasks[0]["parameters"], "Task", *map(TASK_METRICS.__getitem__, metrics), *["Fine-tuning"] * is_adapted]
    rows = [
        [
            *(f"{value:.6g}" for value in task["parameters"].values()),
            TASK_KINDS[task["seen"]],
            *(format_scientific(task.get(metric)) for metric in metrics),
            *[f"{task['adaptation_seconds']:.2f} s"] * is_adapted,
        ]
        for task in sorted(tasks, key=lambda task: list(task["parameters"].values()))
    ]
    with st.card("Tasks", height="stretch", key="task-table"):
        render_table(header, rows)
        for prefix, label in (("test", "Test errors"), ("train", "Training errors")):
            if f"{prefix}_mean" in summary:
                statistics = (
                    f"{name} {format_scientific(summary[f'{prefix}_{name}'])}"
                    for name in ("mean", "worst", "disparity")
                )
                render_caption(f"{label}: {', '.join(statistics)}")


def _render_allocation(run: Run, parameter: str) -> None:
    store = session.get_store()
    snapshots = store.get_snapshots(run.id, "tasks")
    columns = [name for name in ALLOCATION_COLUMNS if any(np.ptp(item[name]) > 1e-12 for item in snapshots.values())]
    if snapshots and not columns:
        render_caption("Every task has had an equal share of the training.")
    last_step = store.find_run(run.id).steps
    with st.grid(2, min_column_width=420):
        for column in columns:
            name = ALLOCATION_COLUMNS[column]
            chart = make_allocation_chart(
                frames.make_allocation_frame(snapshots, parameter, column, last_step), parameter, name
            )
            render_panel(Panel(name, f"{name.capitalize()} per task over time", chart), f"{run.name} (run {run.id})")
