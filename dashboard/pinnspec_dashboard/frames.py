"""Stored runs as data frames for tables and charts. Nothing here renders."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pinnspec.plotting import Axis, Polyline, downsample_line, escape_formula, format_distinctly
from pinnspec_storage import Curve, Run

METHOD_KEYS = {"model": "model.kind", "tasks": "tasks.kind", "points": "points.kind"}
ADAPTING_MODELS = ("mad", "gpt")
"""These models are fine-tuned to each test task, so while they train their error is measured at training tasks."""
MAX_STRIPE_COUNT = 32


def get_state(run: Run) -> str:
    """Returns the status, or `stopping` between `running` and `stopped`."""
    return "stopping" if run.stopping and run.active else run.status


def get_page_version(run: Run) -> object:
    """Returns a value that changes whenever a page that shows the run must be rendered again as a whole."""
    return run.id, run.status, run.settings, run.steps > 0, None if run.active else run.seconds


def has_training_task_curve(run: Run) -> bool:
    """Whether the run's `error` curve is measured at training tasks."""
    return run.settings.get("model.kind") in ADAPTING_MODELS


def has_training_task_error(run: Run) -> bool:
    """Whether `run.error` is measured at training tasks."""
    return "test_worst" not in run.family and (bool(run.family) or has_training_task_curve(run))


def get_estimated_error(run: Run) -> float | None:
    """Returns the estimate, unless the problem has no unique solution for it to be a distance from."""
    return None if run.is_ill_posed else run.estimated_error


def uses_slabs(run: Run) -> bool:
    return bool(run.settings.get("training.slabs"))


def uses_separable_slabs(run: Run) -> bool:
    return run.settings.get("training.slabs") == "separable"


def get_methods(run: Run) -> dict[str, str]:
    """Returns the methods in use, by the keys of `METHOD_KEYS`. Separable slabs ignore those in the settings."""
    if uses_separable_slabs(run):
        return {"model": "separable", "points": "grid"}
    return {name: run.settings[key] for name, key in METHOD_KEYS.items() if key in run.settings}


def make_run_record(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "name": run.name,
        "status": get_state(run),
        "verdict": run.verdict,
        "error": run.error,
        "estimated_error": get_estimated_error(run),
        "residual": run.residual,
        "steps": run.steps,
        "seconds": run.seconds,
        **(dict.fromkeys(METHOD_KEYS) | get_methods(run)),
        "seed": run.settings.get("seed"),
        "created": run.created,
        "tags": ", ".join(run.tags),
        "note": run.note,
        "message": run.message,
    }


def format_runs_csv(runs: Sequence[Run]) -> bytes:
    """Returns a CSV file in which no text cell can act as a spreadsheet formula."""
    table = pd.DataFrame(map(make_run_record, runs))
    table = table.map(lambda value: escape_formula(value) if isinstance(value, str) else value)
    return table.to_csv(index=False).encode("utf-8-sig")


def filter_runs(runs: Sequence[Run], query: str, states: Sequence[str], tags: Sequence[str]) -> list[Run]:
    """Returns the runs that contain every word of `query` and all `tags`, and have a status or verdict in `states`."""
    words = query.casefold().split()

    def is_match(run: Run) -> bool:
        methods = map(str, get_methods(run).values())
        text = " ".join([run.id, run.name, run.note, run.sweep or "", *run.tags, *methods]).casefold()
        has_state = not states or run.status in states or run.verdict in states
        return has_state and all(word in text for word in words) and set(tags) <= set(run.tags)

    return list(filter(is_match, runs))


def make_polyline(curve: Curve, x: Axis, *, log_y: bool = True) -> Polyline:
    """Returns the drawable points of `curve`, against steps or seconds according to the title of `x`."""
    line = Polyline(curve.steps if x.title == "step" else curve.seconds, curve.values)
    return line.drop_undrawable(log_x=x.log, log_y=log_y)


def make_final_point(run: Run, x: Axis, value: float, series: str) -> dict[str, Any]:
    """Returns a row for the `points` of a line chart, at the end of the run."""
    return {"x": run.steps if x.title == "step" else run.seconds, "y": value, "series": series}


def get_final_metrics(run: Run) -> dict[str, float]:
    """Returns those results of an ended run that a logarithmic axis can show, by the name of their curve.

    The curves are measured during training, so they can end decades above the corrected solution's values.
    """
    error = None if has_training_task_error(run) else run.error
    metrics = {"error": error, "estimated_error": get_estimated_error(run), "residual": run.residual}
    has_ended = run.verdict is not None and not run.active
    return {name: value for name, value in metrics.items() if has_ended and value and np.isfinite(value)}


def make_line_frame(line: Polyline, x: Axis, /, **columns: Any) -> pd.DataFrame:
    """Returns a downsampled `line` as columns `x` and `y`, with constant `columns`."""
    return pd.DataFrame(downsample_line(line, log_x=x.log)._asdict(), dtype=float).assign(**columns)


def format_curves_csv(curves: Mapping[str, Curve]) -> bytes:
    """Returns every stored value, with a row per step and a column per metric. No metric name starts like a formula."""
    columns = {
        name: pd.Series(values, pd.MultiIndex.from_arrays([steps, seconds], names=["step", "seconds"]))
        for name, (steps, seconds, values) in curves.items()
    }
    return pd.DataFrame(columns).sort_index().to_csv().encode("utf-8-sig")


def make_allocation_frame(
    snapshots: Mapping[int, Mapping[str, np.ndarray]], parameter: str, column: str, last_step: int
) -> pd.DataFrame:
    """Returns the mean of `column` of the `tasks` snapshots at each value of `parameter`, or over ranges of values."""
    steps = sorted(snapshots)
    rows = pd.concat(
        pd.DataFrame({"step": step, "parameter": snapshots[step][parameter], "value": snapshots[step][column]})
        for step in steps
    )
    values = np.unique(rows["parameter"])
    groups = np.array_split(values, min(len(values), MAX_STRIPE_COUNT))
    rows["group"] = np.searchsorted([group[0] for group in groups], rows["parameter"], side="right") - 1
    table = rows.groupby(["group", "step"], as_index=False)["value"].mean()
    labels = dict(zip(values, format_distinctly(values), strict=True))
    names = [labels[group[0]] if len(group) == 1 else f"{labels[group[0]]} to {labels[group[-1]]}" for group in groups]
    end_steps = dict(zip(steps, [*steps[1:], max(last_step, steps[-1] + 1)], strict=True))
    return table.assign(task=[names[group] for group in table["group"]], end_step=table["step"].map(end_steps))
