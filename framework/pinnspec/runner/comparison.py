"""Runs side by side: what differs between them, and how each variant did over its seeds."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from types import MappingProxyType
from typing import Any, NamedTuple

from pinnspec_storage import Run

RANKING_METRICS = ("error", "estimated_error", "residual")
"""In order of priority. A run without a reference has no `error`, so it is ranked by the estimate."""
REFERENCE_KEY = "reference"


class MetricStatistics(NamedTuple):
    median: float
    low: float
    high: float

    def to_json(self) -> dict[str, float]:
        return {"median": self.median, "low": self.low, "high": self.high}


@dataclass(frozen=True)
class Variant:
    """Runs of one problem that differ only in their seed.

    The statistics are over those that finished or, if none has, over those that were stopped.
    """

    settings: dict[str, Any]
    """Those that differ between the variants."""
    runs: list[Run]
    error: MetricStatistics | None
    """Against the reference; for a family, at the worst test task."""
    estimated_error: MetricStatistics | None
    """An ill-posed run counts as infinite. None if no run has a finite estimate."""
    residual: MetricStatistics | None
    seconds: MetricStatistics | None
    steps: MetricStatistics | None
    rank: int | None
    """Counted from 1. None without a finished run, or without an error that is comparable with the others."""

    @property
    def outputs(self) -> dict[str, MetricStatistics]:
        """The statistics of each output that is a single number."""
        runs = _select_counted_runs(self.runs)
        names = dict.fromkeys(name for run in runs for name in run.outputs)
        statistics = {name: _compute_statistics(run.outputs.get(name) for run in runs) for name in names}
        return {name: item for name, item in statistics.items() if item is not None}

    @property
    def best(self) -> Run:
        """The first run in the order of `RANKING_METRICS`, among the finished runs if there are any."""
        return min(self.runs, key=_get_run_order)

    @property
    def median_run(self) -> Run:
        """The middle one of the runs that the statistics are over; of two middle ones, the better."""
        runs = sorted(_select_counted_runs(self.runs) or self.runs, key=_get_run_order)
        return runs[(len(runs) - 1) // 2]


@dataclass(frozen=True)
class Comparison:
    keys: list[str]
    """The settings that differ, apart from the seed. A warm start's `parent` and the `reference` count as settings."""
    variants: list[Variant]
    """Best first: the finished before the others, then by the median error or else its estimate, then by residual.

    The estimate of an unconverged run can be far too small, so where estimates decide, such variants come last.
    """
    same_problem: bool
    same_reference: bool
    """If not, the errors are not comparable, and only their estimates rank the variants."""


def find_differing_settings(runs: Sequence[Run]) -> list[str]:
    """Returns the keys of the settings that differ. A default that a run has not resolved yet differs from nothing."""
    differing_keys = []
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [run.settings.get(key) for run in runs if not _is_unresolved(run, key)]
        if any(value != values[0] for value in values):
            differing_keys.append(key)
    return differing_keys


def compare_runs(runs: Sequence[Run], references: Mapping[str, str | None] = MappingProxyType({})) -> Comparison:
    """Groups `runs` into variants, and ranks those.

    Runs that have not started lack their resolved settings, so they join a sibling in their sweep that has them.

    Args:
        references: An identifier of the reference of each started run, by id. Runs with different ones are not pooled.
    """
    started = {_get_variant_key(run): run for run in runs if run.sweep and run.device}
    representatives = [run if run.device else started.get(_get_variant_key(run), run) for run in runs]
    representatives = [
        replace(run, settings=run.settings | {"parent": run.parent, REFERENCE_KEY: references.get(run.id)})
        for run in representatives
    ]
    keys = [key for key in find_differing_settings(representatives) if key != "seed"]
    groups = defaultdict(list)
    for run, representative in zip(runs, representatives, strict=True):
        settings = json.dumps({key: representative.settings.get(key) for key in keys})
        groups[run.fingerprint, settings].append(run)
    variants = [_summarize_variant(json.loads(settings), group) for (_, settings), group in groups.items()]
    same_problem = len({run.fingerprint for run in runs}) <= 1
    same_reference = len({references.get(run.id) for run in runs} - {None}) <= 1
    return Comparison(keys, _rank_variants(variants, same_problem, same_reference), same_problem, same_reference)


def _is_unresolved(run: Run, key: str) -> bool:
    is_resolved_at_start = key == REFERENCE_KEY or key.startswith(("model.", "tasks.", "points.", "training."))
    return is_resolved_at_start and not run.device and run.settings.get(key) in (None, "auto")


def _get_variant_key(run: Run) -> tuple[str | None, ...]:
    return run.sweep, *(override for override in run.variant if not override.startswith("seed="))


def _summarize_variant(settings: dict[str, Any], runs: list[Run]) -> Variant:
    counted_runs = _select_counted_runs(runs)
    names = (*RANKING_METRICS, "seconds", "steps")
    statistics = {name: _compute_statistics(_get_metric(run, name) for run in counted_runs) for name in names}
    if (estimate := statistics["estimated_error"]) and math.isinf(estimate.low):
        statistics["estimated_error"] = None
    return Variant(settings, runs, **statistics, rank=None)


def _select_counted_runs(runs: Sequence[Run]) -> list[Run]:
    ended_runs = [run for run in runs if run.verdict and not run.active]
    return [run for run in ended_runs if run.status == "finished"] or ended_runs


def _rank_variants(variants: Sequence[Variant], same_problem: bool, same_reference: bool) -> list[Variant]:
    """Sorts `variants`, and numbers those that have a finished run and a comparable error."""

    def get_measured_error(variant: Variant) -> MetricStatistics | None:
        return variant.error if same_reference or not same_problem else None

    def get_error(variant: Variant) -> MetricStatistics | None:
        return get_measured_error(variant) or variant.estimated_error

    def get_order(variant: Variant) -> list[float]:
        medians = [
            statistics.median if statistics else math.inf for statistics in (get_error(variant), variant.residual)
        ]
        is_unreliable = not get_measured_error(variant) and variant.median_run.verdict == "unconverged"
        return [variant.best.status != "finished", get_error(variant) is None, is_unreliable, *medians]

    return [
        replace(variant, rank=rank)
        if same_problem and variant.best.status == "finished" and get_error(variant)
        else variant
        for rank, variant in enumerate(sorted(variants, key=get_order), 1)
    ]


def _get_run_order(run: Run) -> list[float]:
    error, *other_keys = (_get_sort_key(_get_metric(run, name)) for name in RANKING_METRICS)
    return [run.status != "finished", error, run.verdict == "unconverged", *other_keys]


def _get_metric(run: Run, name: str) -> float | None:
    return math.inf if name == "estimated_error" and run.is_ill_posed else getattr(run, name)


def _compute_statistics(metrics: Iterable[float | None]) -> MetricStatistics | None:
    known = [_get_sort_key(metric) for metric in metrics if metric is not None]
    return MetricStatistics(median(known), min(known), max(known)) if known else None


def _get_sort_key(metric: float | None) -> float:
    """Sorts a missing or NaN metric last."""
    return math.inf if metric is None or math.isnan(metric) else metric
