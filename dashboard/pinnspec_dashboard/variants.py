"""The variants of a comparison: their names, their table, and the data of their charts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pinnspec import api
from pinnspec.plotting import MISSING_VALUE, Axis, compute_envelope, format_duration, format_exactly, format_scientific
from pinnspec_dashboard import frames
from pinnspec_storage import Curve, Run

BUDGET_KEY = "points.count"
BUDGET_DEPENDENT_KEYS = ("points.conditions", "points.grow", "model.max_width", "training.compile")
"""Settings whose defaults follow from `BUDGET_KEY`."""
MAX_UNFINISHED_LINE_COUNT = 5


def name_variants(comparison: api.Comparison, *, ignored_keys: Collection[str] = ()) -> list[str]:
    """Returns a name for each variant, from the fewest settings that distinguish those that differ.

    Two models differ in many options at once, and `model hyper` implies them. Settings that users choose are therefore
    tried before those that follow from them. Variants that differ only in `ignored_keys` get the same name.
    """
    variants = comparison.variants
    swept_keys = _get_swept_keys(comparison)

    def get_priority(key: str) -> list[bool]:
        return [key in swept_keys, key.endswith(".kind"), key == "training.max_seconds", key == BUDGET_KEY]

    columns = [_name_problems(variants)]
    for key in sorted(comparison.keys, key=get_priority, reverse=True):
        if key not in ignored_keys:
            values = (variant.settings.get(key) for variant in variants)
            texts = ("unset" if value is None else format_setting(value) for value in values)
            columns.append([f"{key.removesuffix('.kind')} {text}" for text in texts])
    parts: list[tuple[str, ...]] = [() for _ in variants]
    for column in columns:
        extended_parts = [(*part, cell) for part, cell in zip(parts, column, strict=True)]
        if len(set(extended_parts)) > len(set(parts)):
            parts = extended_parts
    names = [", ".join(part) or variants[0].runs[0].name for part in parts]
    if ignored_keys:
        return names
    # A run that has not started has no resolved settings yet to distinguish it.
    return [
        name if names.count(name) == 1 or variant.runs[0].device else f"{name} ({variant.runs[0].id}, not started)"
        for name, variant in zip(names, variants, strict=True)
    ]


def format_setting(value: object) -> str:
    return MISSING_VALUE if value is None else format_exactly(value) if isinstance(value, float) else str(value)


def make_ranking_rows(comparison: api.Comparison) -> list[dict[str, object]]:
    """Returns a row per variant, best first, without the columns that are empty."""
    output_names = list(dict.fromkeys(key for variant in comparison.variants for key in variant.outputs))
    rows: list[dict[str, object]] = []
    for name, variant in zip(name_variants(comparison), comparison.variants, strict=True):
        states = Counter(map(_describe_state, variant.runs))
        error = _format_statistics(variant.error)
        if error and frames.has_training_task_error(variant.median_run):
            error += ", at training tasks"
        rows.append(
            {
                "Rank": variant.rank,
                "Variant": name,
                "Runs": ", ".join(f"{count} {state}" for state, count in states.items()),
                "Error": error,
                "Estimated error": _format_statistics(variant.estimated_error),
                **{
                    f"{key} ": _format_output(variant.outputs.get(key)) for key in output_names
                },  # The space avoids clashes.
                "Residual": variant.residual and format_scientific(variant.residual.median),
                "Time": variant.seconds and format_duration(variant.seconds.median),
                "Steps": variant.steps and f"{variant.steps.median:,.0f}",
            }
        )
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    return [{column: row[column] for column in columns} for row in rows]


@dataclass(frozen=True)
class SeedCurves:
    """The `lines` and the `band` of `make_line_chart`."""

    lines: pd.DataFrame
    band: pd.DataFrame | None


def make_seed_curves(variants: Mapping[str, api.Variant], curves: Mapping[str, Curve], x: Axis) -> SeedCurves | None:
    """Returns one metric of named variants, from `curves` by run id. Every drawn value was measured.

    The solid line is the median seed, in a band over the finished seeds. Unfinished seeds are dashed lines.
    """
    line_frames = []
    band_frames = []
    for name, variant in variants.items():
        lines = {run.id: frames.make_polyline(curves[run.id], x) for run in variant.runs if run.id in curves}
        runs = [run for run in variant.runs if run.id in lines and len(lines[run.id].x)]
        finished_runs = [run for run in runs if run.status == "finished"]
        unfinished_runs = [run for run in runs if run.status != "finished"][:MAX_UNFINISHED_LINE_COUNT]
        for run in [*(run for run in finished_runs if run == variant.median_run), *unfinished_runs]:
            columns = {"series": name, "line": run.id, "dashed": run.status != "finished"}
            line_frames.append(frames.make_line_frame(lines[run.id], x, **columns))
        if len(finished_runs) > 1:
            envelope = compute_envelope([lines[run.id] for run in finished_runs], log_x=x.log)
            band_frames.append(envelope.assign(series=name))
    if not line_frames:
        return None
    band = pd.concat(band_frames, ignore_index=True) if band_frames else None
    return SeedCurves(pd.concat(line_frames, ignore_index=True), band)


def make_budget_frame(comparison: api.Comparison, metric: str) -> pd.DataFrame:
    """Returns the median and the range of `metric` over finished seeds, against the points per task.

    `metric` is an attribute of `Run` or a key of `Run.family`. A series joins variants that differ only in the budget.
    """
    ignored_keys = {BUDGET_KEY, *(set(BUDGET_DEPENDENT_KEYS) - _get_swept_keys(comparison))}
    names = name_variants(comparison, ignored_keys=ignored_keys)
    budgets = [variant.settings.get(BUDGET_KEY) for variant in comparison.variants]
    if len(set(zip(names, budgets, strict=True))) < len(names):  # A dependent setting was chosen by hand.
        names = name_variants(comparison, ignored_keys={BUDGET_KEY})
    rows = []
    for name, variant in zip(names, comparison.variants, strict=True):
        runs = [run for run in variant.runs if run.status == "finished"]
        values = [np.nan_to_num(value, nan=np.inf) for run in runs if (value := _get_metric(run, metric))]
        if values and np.isfinite(np.median(values)) and (count := runs[0].settings.get(BUDGET_KEY)):
            high = max(value for value in values if np.isfinite(value))
            rows.append({"series": name, "x": count, "y": np.median(values), "low": min(values), "high": high})
    return pd.DataFrame(rows, columns=["series", "x", "y", "low", "high"]).sort_values(["series", "x"])


def _describe_state(run: Run) -> str:
    if run.status != "finished":
        return run.status
    return f"{run.verdict} ({run.cause.replace('-', ' ')})" if run.cause else str(run.verdict)


def _get_metric(run: Run, metric: str) -> float | None:
    if metric == "estimated_error" and run.is_ill_posed:
        return np.inf
    return getattr(run, metric) if hasattr(run, metric) else run.family.get(metric)


def _get_swept_keys(comparison: api.Comparison) -> set[str]:
    runs = (run for variant in comparison.variants for run in variant.runs)
    return {override.partition("=")[0] for run in runs for override in run.variant}


def _name_problems(variants: Sequence[api.Variant]) -> list[str]:
    """Returns a name for each variant's problem, numbered where different problems have the same name."""
    names: dict[str, str] = {}
    for variant in variants:
        names.setdefault(variant.runs[0].fingerprint, variant.runs[0].name)
    all_names = list(names.values())
    unique_names = {
        fingerprint: name if all_names.count(name) == 1 else f"{name} ({all_names[: index + 1].count(name)})"
        for index, (fingerprint, name) in enumerate(names.items())
    }
    return [unique_names[variant.runs[0].fingerprint] for variant in variants]


def _format_output(statistics: api.MetricStatistics | None) -> str | None:
    return None if statistics is None else f"{statistics.median:.7g}"


def _format_statistics(statistics: api.MetricStatistics | None) -> str | None:
    if statistics is None:
        return None
    median, low, high = map(format_scientific, statistics)
    return median if low == high else f"{median} ({low} to {high})"
