import csv
import io

import numpy as np
import pytest
from tests.dashboard.harness import make_template, store_run

from pinnspec.models.registry import MODELS
from pinnspec.plotting import Axis
from pinnspec_dashboard import frames
from pinnspec_storage import Curve, Store


@pytest.fixture
def store(home):
    return Store(home)


def test_csv_contains_full_precision_and_no_formula(store):
    run_id = store_run(store, make_template(), name="=1+1", error=1.2345678901234e-5)
    store.annotate_run(run_id, tags=["@a", "b"], note='-2, "quoted"\nν')
    (row,) = csv.DictReader(io.StringIO(frames.format_runs_csv(store.list_runs()).decode("utf-8-sig")))
    assert (row["name"], row["tags"], row["note"]) == ("'=1+1", "'@a, b", '\'-2, "quoted"\nν')
    assert float(row["error"]) == 1.2345678901234e-5


def test_filters_intersect(store):
    template = make_template()
    plain_id = store_run(store, template, name="Heat (a)", error=None)
    tagged_id = store_run(store, template, name="heat", settings={"points.kind": "aas"})
    store.annotate_run(tagged_id, tags=["paper"])

    def find_ids(query="", states=(), tags=()):
        return {run.id for run in frames.filter_runs(store.list_runs(), query, states, tags)}

    assert find_ids("HEAT", ["finished"]) == {plain_id, tagged_id}
    assert find_ids("(a") == find_ids(states=["converged"]) == {plain_id}
    assert find_ids("heat aas") == find_ids(tags=["paper"]) == {tagged_id}
    assert find_ids("(a", tags=["paper"]) == set()


def test_curves_are_drawn_against_steps_or_seconds_and_exported_in_full():
    loss = Curve(np.array([0, 1, 2]), np.array([0.1, 0.5, 0.9]), np.array([4.0, 0.0, 1.0]))
    error = Curve(np.array([2]), np.array([0.9]), np.array([0.25]))
    assert frames.make_polyline(loss, Axis("seconds")).x.tolist() == [0.1, 0.9]
    assert frames.make_polyline(loss, Axis("step", log=True)).x.tolist() == [2]
    text = frames.format_curves_csv({"loss": loss, "error": error}).decode("utf-8-sig")
    assert text.split() == ["step,seconds,loss,error", "0,0.1,4.0,", "1,0.5,0.0,", "2,0.9,1.0,0.25"]


@pytest.mark.parametrize("task_count", [3, 500])
def test_allocation_is_per_task_however_many_tasks_share_a_stripe(task_count):
    values = np.geomspace(1e-3, 1, task_count)
    snapshots = {step: {"nu": values, "@count": np.full(task_count, 50 + step)} for step in (0, 10)}
    table = frames.make_allocation_frame(snapshots, "nu", "@count", last_step=25)
    assert set(table[["step", "end_step", "value"]].itertuples(index=False)) == {(0, 10, 50), (10, 25, 60)}
    assert table["task"].nunique() == min(task_count, frames.MAX_STRIPE_COUNT)
    assert table["task"].iloc[0].startswith("0.001")


def test_adapting_models_match_the_registry():
    assert set(frames.ADAPTING_MODELS) == {kind for kind, model in MODELS.items() if model.requires_adaptation}
