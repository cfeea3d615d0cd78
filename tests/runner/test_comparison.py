import math

from tests.storage.support import store_finished_run

from pinnspec import api
from pinnspec.runner.comparison import MetricStatistics, find_differing_settings
from pinnspec_storage import Store, Submission


def store_seed_runs(store, kind, errors, **submitted):
    return [
        store_finished_run(
            store,
            {"error": error, "seconds": 1.0 + seed},
            settings={"points.kind": kind, "model.width": 8, "seed": seed},
            variant=(f"points.kind={kind}", f"seed={seed}"),
            **submitted,
        )
        for seed, error in enumerate(errors)
    ]


def test_variants_are_ranked_by_their_median_over_seeds():
    store = Store()
    runs = store_seed_runs(store, "lucky", [1e-9, 0.3, math.nan]) + store_seed_runs(store, "steady", [0.03, 0.01, 0.02])
    comparison = api.compare(runs)
    assert find_differing_settings(runs) == ["points.kind", "seed"]
    assert (comparison.keys, comparison.same_problem) == (["points.kind"], True)
    assert [(variant.settings["points.kind"], variant.error) for variant in comparison.variants] == [
        ("steady", MetricStatistics(0.02, 0.01, 0.03)),
        ("lucky", MetricStatistics(0.3, 1e-9, math.inf)),
    ]
    assert comparison.variants[0].seconds == MetricStatistics(2.0, 1.0, 3.0)


def test_runs_of_different_problems_are_never_pooled():
    store = Store()
    comparison = api.compare(
        store_seed_runs(store, "rad", [0.1], fingerprint="a") + store_seed_runs(store, "rad", [0.2], fingerprint="b")
    )
    assert not comparison.same_problem
    assert len(comparison.variants) == 2


def test_queued_sweep_runs_join_their_variant_without_metrics():
    store = Store()
    store_seed_runs(store, "rad", [0.1], sweep="demo-1")
    store.queue.add_runs([Submission("demo", "", sweep="demo-1", variant=("points.kind=rad", "seed=1"))])
    [variant] = api.compare(["demo-1"]).variants
    assert (len(variant.runs), variant.error) == (2, MetricStatistics(0.1, 0.1, 0.1))


def test_stopped_runs_count_only_where_none_has_finished():
    store = Store()
    stopped = store_seed_runs(store, "rad", [0.5], status="stopped")
    assert api.compare(stopped).variants[0].error.median == 0.5
    assert api.compare(stopped + store_seed_runs(store, "rad", [0.1])).variants[0].error.high == 0.1


def test_best_run_ranks_missing_metrics_last():
    store = Store()
    broken, good, _ = runs = store_seed_runs(store, "rad", [math.nan, 0.1, 0.2])
    assert api.compare(runs).variants[0].best == good != broken
    [stopped] = store_seed_runs(store, "rad", [0.5], status="stopped", sweep="demo-1")
    store.queue.add_runs([Submission("demo", "", sweep="demo-1", variant=("points.kind=rad", "seed=1"))])
    assert api.compare(["demo-1"]).variants[0].best == stopped


def test_warm_start_is_not_pooled_with_a_cold_one():
    store = Store()
    comparison = api.compare(
        store_seed_runs(store, "rad", [0.1]) + store_seed_runs(store, "rad", [0.01], parent="abcd2222")
    )
    assert [variant.settings for variant in comparison.variants] == [{"parent": "abcd2222"}, {"parent": None}]


def test_runs_without_a_reference_are_ranked_by_estimated_error():
    store = Store()
    runs = [
        store_finished_run(store, {"error": None, **outcome}, settings={"model.width": width})
        for width, outcome in enumerate(
            [{"residual": 1e-9}, {"residual": 1e-8, "estimated_error": 1e-2}, {"residual": 1, "estimated_error": 1e-4}]
        )
    ]
    assert [variant.best for variant in api.compare(runs).variants] == runs[::-1]


def test_small_estimate_of_an_unconverged_run_does_not_win():
    store = Store()
    outcomes = [
        {"verdict": "converged", "estimated_error": 1e-3},
        {"verdict": "unconverged", "cause": "ill-conditioned", "estimated_error": 1e-6},
        {"verdict": "unconverged", "cause": "no-solution", "estimated_error": 1e-9},
        {"verdict": "unconverged", "cause": "not-unique", "estimated_error": 1e-12},
    ]
    runs = [
        store_finished_run(store, {"error": None, **outcome}, settings={"model.width": width})
        for width, outcome in enumerate(outcomes)
    ]
    variants = api.compare(runs[::-1]).variants
    assert [variant.best for variant in variants[:2]] == runs[:2]
    assert [(variant.rank, variant.estimated_error) for variant in variants[2:]] == [(None, None)] * 2
    seeds = [
        store_finished_run(store, {"error": None, **outcome}, settings={"seed": seed})
        for seed, outcome in enumerate(outcomes[:3])
    ]
    (variant,) = api.compare(seeds).variants
    assert (variant.best, variant.estimated_error.high) == (seeds[0], math.inf)
