"""Runs and comparisons, rendered as tables or serialized as JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.text import Text

from pinnspec.cli.terminal import make_table
from pinnspec.io.study_rows import format_estimate, iterate_study_rows

if TYPE_CHECKING:
    from pinnspec.runner.comparison import Comparison, MetricStatistics
    from pinnspec_storage import Run, RunDetails, Study

STATUS_COLORS = {
    "verified": "green",
    "converged": "cyan",
    "unconverged": "red",
    "failed": "red",
    "interrupted": "yellow",
}


def serialize_comparison(comparison: Comparison) -> dict[str, Any]:
    variants = [
        {"rank": variant.rank, "settings": variant.settings, "runs": [run.id for run in variant.runs]}
        | {name: (statistics := getattr(variant, name)) and statistics.to_json() for name in _METRIC_FORMATS}
        | {"outputs": {name: statistics.to_json() for name, statistics in variant.outputs.items()}}
        for variant in comparison.variants
    ]
    return {
        "same_problem": comparison.same_problem,
        "same_reference": comparison.same_reference,
        "keys": comparison.keys,
        "variants": variants,
    }


def _render_status(label: str | None) -> Text:
    return Text(label or "", STATUS_COLORS.get(label or "", ""))


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.2e}"


def render_run_summary(run: Run, details: RunDetails, full: bool = False) -> RenderableType:
    """Renders the verdict as a banner, above the run's metrics. `full` adds its provenance."""
    label = run.verdict if run.verdict and run.status in ("finished", "stopped") else run.status
    banner = Text.assemble((f" {label.upper()} ", f"bold reverse {STATUS_COLORS.get(label, '')}"), " ", run.message)
    rows = [
        *_iterate_metric_rows(run, details.outcome or {}),
        *(_iterate_provenance_rows(run, details) if full else ()),
    ]
    return Group(banner, make_table((), ((Text(label, "dim"), Text(value)) for label, value in rows if value)))


def _iterate_metric_rows(run: Run, outcome: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "run", f"{run.id} ({run.name}), {run.status}"
    yield "trained", f"{run.steps} steps in {run.seconds:.1f} s" + (f" on {run.device}" if run.device else "")
    if run.error is not None:
        mse = f" (mean square {_format_metric(outcome['mse'])})" if outcome.get("mse") is not None else ""
        yield "error", f"{_format_metric(run.error)} relative L2{mse}"
    elif run.verdict and run.estimated_error is None:
        yield "error", "unverified: the spec has no reference"
    if run.estimated_error is not None:
        by_field = ", ".join(f"{name} {_format_metric(value)}" for name, value in run.estimated_errors.items())
        suffix = f" ({by_field})" if len(run.estimated_errors) > 1 else ""
        yield "estimated error", f"{_format_metric(run.estimated_error)} relative L2{suffix}"
    if run.residual is not None:
        yield "residual", _format_metric(run.residual)
    for group, label in (("train", "training tasks"), ("test", "test tasks")):
        metrics = {key.partition("_")[2]: value for key, value in run.family.items() if key.startswith(group)}
        yield label, ", ".join(f"{name} {_format_metric(value)}" for name, value in metrics.items())
    for name, value in run.unknowns.items():
        standard_error = outcome.get("standard_errors", {}).get(name)
        yield name, f"{value:.6g}" + ("" if standard_error is None else f" +/- {standard_error:.2g}")
    for name, values in run.eigenvalues.items():
        yield name, ", ".join(f"{value:.7g}" for value in values)
    for name, output in run.outputs.items():
        if output is not None:
            yield name, format_estimate(output, run.output_errors.get(name))
    if curves := ", ".join(name for name, output in run.outputs.items() if output is None):
        yield "outputs", f"{curves}: see `pinnspec outputs {run.id}`"


def _iterate_provenance_rows(run: Run, details: RunDetails) -> Iterator[tuple[str, str]]:
    for term, residual in (details.outcome or {}).get("residuals", {}).items():
        yield "term", f"{_format_metric(residual)}  {term}"
    yield "created", f"{run.created.astimezone():%Y-%m-%d %H:%M:%S}"
    yield "spec", " --set ".join((details.file, *details.overrides))
    yield "parent", run.parent or ""
    yield "sweep", run.sweep or ""
    yield "tags", ", ".join(run.tags)
    yield "note", run.note
    yield (
        "versions",
        ", ".join(f"{name} {version}" for name, version in details.environment.get("versions", {}).items()),
    )


def render_study(study: Study) -> RenderableType:
    fixed = "".join(f", at {name} = {value:g}" for name, value in study.result["at"].items())
    rows = [*iterate_study_rows(study.kind, study.result), *(("warning", text) for text in study.result["warnings"])]
    heading = Text(f"\n{study.kind}, {study.created.astimezone():%Y-%m-%d %H:%M}{fixed}", "bold")
    return Group(heading, make_table((), ((Text(label, "dim"), Text(value)) for label, value in rows)))


def render_run_list(runs: Iterable[Run]) -> RenderableType:
    rows = (
        (
            run.id,
            Text(run.name),
            _render_status(run.status),
            _render_status(run.verdict),
            _format_metric(run.error),
            _format_metric(run.estimated_error),
            str(run.steps),
            f"{run.seconds:.1f}",
            f"{run.created.astimezone():%m-%d %H:%M}",
        )
        for run in runs
    )
    return make_table(("id", "name", "status", "verdict", "error", "estimate", "steps", "seconds", "created"), rows)


_METRIC_FORMATS = {"error": ".2e", "estimated_error": ".2e", "residual": ".2e", "seconds": ".1f", "steps": ".0f"}


def _format_statistics(statistics: MetricStatistics | None, format_spec: str) -> str:
    if statistics is None:
        return "-"
    low = format(statistics.low, format_spec)
    high = format(statistics.high, format_spec)
    return format(statistics.median, format_spec) + (f" ({low} to {high})" if low != high else "")


def render_ranking(comparison: Comparison) -> RenderableType:
    """Renders a row per variant, with the median and the range over its seeds."""
    output_names = dict.fromkeys(name for variant in comparison.variants for name in variant.outputs)
    rows: list[list[RenderableType]] = []
    for variant in comparison.variants:
        first = variant.runs[0]
        problem = [] if comparison.same_problem else [f"{first.name} ({first.fingerprint[:6]})"]
        settings = ["-" if value is None else str(value) for value in variant.settings.values()]
        status_counts = Counter(run.verdict if run.status == "finished" else run.status for run in variant.runs)
        runs = Text(", ").join(
            Text.assemble(f"{count} ", _render_status(status)) for status, count in status_counts.items()
        )
        metrics = [
            _format_statistics(getattr(variant, name), format_spec) for name, format_spec in _METRIC_FORMATS.items()
        ]
        metrics += [_format_statistics(variant.outputs.get(name), ".7g") for name in output_names]
        rows.append([*map(Text, problem + settings), runs, *metrics, variant.best.id])
    headings = [
        *([] if comparison.same_problem else ["problem"]),
        *comparison.keys,
        "runs",
        *(name.replace("_", " ") for name in _METRIC_FORMATS),
        *output_names,
        "best run",
    ]
    table = make_table(headings, rows)
    if comparison.same_problem and comparison.same_reference:
        return table
    difference = "have different references" if comparison.same_problem else "solve different problems"
    return Group(Text(f"These runs {difference}, so their errors cannot be compared.", "bold yellow"), table)
