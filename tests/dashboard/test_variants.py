from dataclasses import replace

import pytest
from tests.dashboard.harness import DECAY, make_template, store_run

from pinnspec import api
from pinnspec.plotting import Axis
from pinnspec_dashboard import variants
from pinnspec_storage import Store


@pytest.fixture
def store(home):
    return Store(home)


def compare_all():
    return api.compare(api.runs())


def list_ranks():
    return [(row.get("Rank"), row["Variant"]) for row in variants.make_ranking_rows(compare_all())]


def test_variants_are_named_briefly_ranked_by_error_and_traced_against_the_budget(store):
    template = make_template()
    cases = [("uniform", 100, [8, 9, 40]), ("uniform", 400, [2]), ("dats", 100, [4]), ("dats", 400, [1])]
    for kind, count, errors in cases:
        settings = {"tasks.kind": kind, "points.count": count, "points.conditions": count // 4}
        settings |= {"tasks.beta": 10.0} if kind == "dats" else {}
        for seed, error in enumerate(errors):
            family = {"test_disparity": error / 2}
            store_run(store, template, settings=settings | {"seed": seed}, error=error, family=family)
    assert list_ranks() == [
        (1, "tasks dats, points.count 400"),
        (2, "tasks uniform, points.count 400"),
        (3, "tasks dats, points.count 100"),
        (4, "tasks uniform, points.count 100"),
    ]
    assert variants.make_budget_frame(compare_all(), "test_disparity").to_numpy().tolist() == [
        ["tasks dats", 100, 2, 2, 2],
        ["tasks dats", 400, 0.5, 0.5, 0.5],
        ["tasks uniform", 100, 4.5, 4, 20],
        ["tasks uniform", 400, 1, 1, 1],
    ]


def test_methods_with_different_budgets_are_not_joined(store):
    for width, count in ((8, 100), (16, 200)):
        store_run(store, make_template(), settings={"model.width": width, "points.count": count})
    assert variants.make_budget_frame(compare_all(), "error")["series"].tolist() == ["model.width 16", "model.width 8"]


def test_different_problems_of_one_name_are_distinguished_and_not_ranked(store):
    store_run(store, make_template())
    store_run(store, make_template(DECAY.replace("[0, 1]", "[0, 2]")))
    assert list_ranks() == [(None, "decay (1)"), (None, "decay (2)")]


def test_runs_without_a_reference_are_ranked_by_the_estimate_and_stopped_ones_not_at_all(store):
    template = make_template()
    store_run(store, template, settings={"points.kind": "r3"}, error=None, estimated_error=1e-9, status="stopped")
    store_run(store, template, settings={"points.kind": "rad"}, error=None, estimated_error=1e-2, residual=1e-9)
    store_run(store, template, settings={"points.kind": "aas"}, error=None, estimated_error=1e-4)
    store_run(store, template, settings={"points.kind": "das"}, error=None)
    assert list_ranks() == [(1, "points aas"), (2, "points rad"), (None, "points das"), (None, "points r3")]


def test_runs_are_pooled_only_with_the_same_reference(store):
    text = DECAY.replace("{exact: {u: exp(-t)}}", "{file: a.csv}")
    first_id = store_run(store, make_template(text, files={"a.csv": b"t,u\n0,1\n"}))
    renamed_id = store_run(store, make_template(text.replace("a.csv", "b.csv"), files={"b.csv": b"t,u\n0,1\n"}))
    changed_id = store_run(store, make_template(text, files={"a.csv": b"t,u\n0,2\n"}))
    exact_text = DECAY.replace("exp(-t)", "f") + "  define: {f: exp(-a*t), a: 1}\n"
    exact_ids = [store_run(store, make_template(exact_text.replace("a: 1", f"a: {rate}"))) for rate in (1, 2)]
    comparison = compare_all()
    groups = {frozenset(run.id for run in variant.runs) for variant in comparison.variants}
    assert groups == set(map(frozenset, [[first_id, renamed_id], [changed_id], exact_ids[:1], exact_ids[1:]]))
    assert (comparison.keys, comparison.same_reference) == (["reference"], False)
    assert {variant.rank for variant in comparison.variants} == {None}


def test_queued_runs_add_no_settings_that_do_not_differ(store):
    submission, _ = template = make_template()
    resolved_settings = {"model.kind": "pinn", "model.width": 10, "training.device": "cpu", "points.count": 100}
    store_run(store, template, settings=resolved_settings)
    store.queue.add_runs([replace(submission, settings={**submission.settings, "points.count": 200})])
    assert compare_all().keys == ["points.count"]


def test_charts_agree_with_the_table_and_extend_no_seed(store):
    def store_seed(last_step, error, status):
        progress = [(1, 0.1, {"error": 1.0}), (last_step, 1.0, {"error": error})]
        return store_run(store, make_template(), error=error, progress=progress, status=status)

    stopped_id = store_seed(3, 0.5, "stopped")
    _, median_id, _ = (store_seed(*seed, "finished") for seed in ((50, 1e-6), (80, 1e-4), (100, 1e-2)))
    (variant,) = compare_all().variants
    assert (variant.median_run.id, variant.error.median) == (median_id, 1e-4)
    curves = {run.id: store.curves(run.id)["error"] for run in variant.runs}
    data = variants.make_seed_curves({"decay": variant}, curves, Axis("step"))
    last_points = data.lines.groupby("line").last()[["x", "y", "dashed"]]
    assert last_points.T.to_dict("list") == {median_id: [80, 1e-4, False], stopped_id: [3, 0.5, True]}
    assert data.band.iloc[-1][["x", "low", "high"]].tolist() == pytest.approx([100, 1e-2, 1e-2])
