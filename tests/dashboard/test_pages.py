"""The pages' logic, without a browser."""

import json
import re

import pytest
from streamlit.dataframe_util import convert_arrow_bytes_to_pandas_df
from tests.dashboard.harness import DECAY, make_template, store_run
from tests.dashboard.pages import FAMILY, find_widget, get_html, list_chart_titles, open_page, rerun_page

from pinnspec import api
from pinnspec.drafts import find_examples
from pinnspec_dashboard import frames
from pinnspec_dashboard.views import solution as solution_view
from pinnspec_storage import Run, Store

ROD = """\
problem:
  domain: {t: [0, 1]}
  fields: [u]
  parameters: {a: [1, 2], b: [1, 2]}
  equations: [u_t = a]
  conditions: {t = 0: u = b}
  outputs:
    final: u(1)
    doubled: 2*u
"""
STRING = """\
problem:
  domain: {x: [0, pi]}
  fields: [u]
  eigenvalues: {lam: {count: 2}}
  equations: [-u_xx = lam*u]
  conditions: {boundary: u = 0}
"""
TINY = {"model.width": 6, "model.depth": 1, "points.count": 20, "training.steps": 3}

pytestmark = pytest.mark.usefixtures("reset_server")


@pytest.fixture
def store(home):
    return Store(home)


@pytest.fixture(scope="module")
def trained_family(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("family"))
    return store, api.run(FAMILY, TINY | {"tasks.kind": "dats"}, store=store)


@pytest.fixture
def family_id(trained_family, monkeypatch):
    store, run = trained_family
    monkeypatch.setenv("PINNSPEC_HOME", str(store.home))
    return run.id


@pytest.mark.parametrize(
    ("view", "query", "expected"),
    [
        ("Training", {}, ["Error and residual", "Loss per term"]),
        ("Solution", {}, ["Solution u", "Reference u", "Estimated error of u", "Vector field (u, v)"]),
        ("Solution", {"up": "none"}, ["Solution u", "Absolute error of u", "Scaled residual of equation 1"]),
        ("Solution", {"field": "v", "up": "t"}, ["Solution v", "Scaled residual of equation 2"]),
        ("Solution", {"field": "v", "up": "none", "equation": "equation 1"}, ["Scaled residual of equation 1"]),
        ("Family", {}, ["Error against k", "Probability per task over time"]),
        ("Points", {}, ["Points at step 3", "Variance of the residual", "Density along x", "Density along y"]),
        ("Spec", {}, []),
        ("Log", {}, []),
    ],
)
def test_each_tab_of_a_trained_run_renders(family_id, view, query, expected):
    page = open_page("run", id=family_id, view=view, **query)
    assert set(expected) <= set(list_chart_titles(page))
    assert "Unconverged" in get_html(page)


@pytest.fixture
def rod_id(trained_family, family_id):
    """A family with the solution a*t + b, in the same store."""
    store, _ = trained_family
    runs = [run for run in store.list_runs() if run.name == "rod"]
    return (runs[0] if runs else api.run(ROD, {"name": "rod", "training.steps": 12}, store=store)).id


def read_number(page, label):
    return float(re.search(f">{label}</td><td[^>]*>([^ <]+)", get_html(page))[1])


def submit_form(page, label):
    return rerun_page(find_widget(page.button, label).click())


def test_outputs_are_shown_as_numbers_and_curves(rod_id):
    page = open_page("run", id=rod_id, view="Outputs", **{"at.a": "1.2", "at.b": "1.9", "at.t": "0.5"})
    assert [read_number(page, name) for name in ("final", "doubled")] == pytest.approx([3.1, 5.0], abs=0.02)
    assert list_chart_titles(page) == ["doubled against t"]
    assert list_chart_titles(open_page("run", id=rod_id, view="Outputs", against="a")) == [
        "final against a",
        "doubled against a",
    ]


def test_explore_calibrates_at_the_shown_values(rod_id):
    page = open_page("run", id=rod_id, view="Explore", **{"at.b": "1.25"})
    assert read_number(page, "final") == pytest.approx(2.75, abs=0.02)
    assert "Upload a file" in get_html(submit_form(page, "Calibrate"))
    page.file_uploader[0].set_value(("log.csv", b"t,u\n0.2,1.59\n0.5,2.1\n1,2.95\n", "text/csv"))
    assert read_number(submit_form(page, "Calibrate"), "a") == pytest.approx(1.7, abs=0.02)


def test_explore_optimizes_and_propagates(rod_id):
    page = open_page("run", id=rod_id, view="Explore", study="Optimize")
    find_widget(page.text_area, "Constraints, one inequality per line").set_value("a >= 1.3\nb >= 1.1\n")
    assert read_number(submit_form(page, "Optimize"), "minimum of final") == pytest.approx(2.4, abs=0.02)
    page = open_page("run", id=rod_id, view="Explore", study="Propagate")
    find_widget(page.text_input, "Distribution of a").set_value("uniform(1, 2)")
    find_widget(page.text_input, "Distribution of b").set_value("normal(1.25, 0.01)")
    page = submit_form(page, "Propagate")
    assert read_number(page, "mean of final") == pytest.approx(2.75, abs=0.02)
    assert list_chart_titles(page)[-2:] == ["Distribution of final", "Sensitivity of final"]


def test_modes_are_shown_with_their_eigenvalues():
    run = api.run(STRING, {"training.steps": 6})
    titles = list_chart_titles(open_page("run", id=run.id, view="Modes"))
    assert [float(title.partition("= ")[2]) for title in titles] == pytest.approx([1, 4], abs=1e-3)
    assert titles[1].partition(": ")[2][:9] in get_html(open_page("run", id=run.id, view="Solution", mode="2"))


def test_cause_and_estimated_error_are_shown(store):
    outcome = {"verdict": "unconverged", "cause": "out-of-time", "estimated_error": 0.25, "error": None}
    page = open_page("run", id=store_run(store, make_template(), **outcome))
    assert (page.metric[0].label, page.metric[0].value) == ("Estimated error", "2.50e-1")
    assert "Unconverged (out of time)" in get_html(page)


def test_slice_outside_the_region_is_explained(family_id):
    page = open_page("run", id=family_id, view="Solution", across="t", up="none")
    assert not list_chart_titles(page)
    assert "outside the region" in get_html(page)


def test_typed_and_slid_values_are_evaluated_exactly_as_shown(family_id, monkeypatch):
    specs = []
    get_slice = solution_view.get_slice
    monkeypatch.setattr(solution_view, "get_slice", lambda run, spec: specs.append(spec) or get_slice(run, spec))
    page = open_page("run", id=family_id, view="Solution", up="none", **{"at.k": "2.5801", "at.y": "0.77"})
    assert (specs[-1].parameters, specs[-1].point[1]) == ((2.5801,), 0.77)
    labels = page.select_slider("slider.k").options
    label = next(label for label in labels if label.startswith("2.6"))
    page = rerun_page(page.select_slider("slider.k").set_value(label))
    assert specs[-1].parameters == (float(label),) == (float(page.text_input("at.k").value),)
    page = rerun_page(page.text_input("at.k").set_value("9"))
    assert "k must be a number from 1 to 4, not 9. Using 4." in get_html(page)


def test_solution_is_exported_at_the_typed_value(family_id, monkeypatch):
    fixed_values = []
    export = api.export
    monkeypatch.setattr(
        api, "export", lambda *args, **kwargs: fixed_values.append(kwargs["at"]) or export(*args, **kwargs)
    )
    page = open_page("run", id=family_id, view="Downloads", **{"at.k": "2.58"})
    assert rerun_page(find_widget(page.multiselect, "Grid axes").set_value([])).button("export").disabled
    page = rerun_page(find_widget(page.multiselect, "Grid axes").set_value(["x"]))
    page = rerun_page(page.button("export").click())
    assert fixed_values == [{"y": 0, "t": 1, "k": 2.58}]
    assert page.get("download_button")[-1].proto.label.startswith("Download ")


@pytest.mark.parametrize(
    ("url_path", "query", "expected"),
    [
        ("", {"tag": "papr"}, "No run has the tag</b> papr"),
        ("", {"status": "done"}, "No run matches"),
        ("compare", {"sweep": "lost-1"}, "There is no sweep named</b> lost-1"),
        ("run", {"id": "nothing"}, "there is no run"),
        ("run", {"view": "Plots"}, "view=Plots"),
        ("run", {"view": "Solution", "up": "none", "field": "w"}, "field=w"),
        ("run", {"view": "Solution", "up": "none", "at.nu": "1"}, "at.nu=1"),
    ],
)
def test_unknown_value_in_the_url_is_reported(family_id, url_path, query, expected):
    query = {"id": family_id} | query if url_path == "run" else query
    assert expected in get_html(open_page(url_path, **query))


def test_run_without_any_error_is_called_unverified(store):
    assert "accuracy is unverified" in get_html(open_page("run", id=store_run(store, make_template(), error=None)))


@pytest.mark.parametrize(
    ("family", "expected"),
    [({"train_worst": 0.1}, "Error at training tasks"), ({"test_worst": 0.1}, "Worst test error")],
)
def test_error_is_labelled_with_its_kind_of_task(store, family, expected):
    assert open_page("run", id=store_run(store, make_template(), family=family)).metric[0].label == expected


def test_failed_run_shows_its_message_and_a_dead_worker_shows_as_interrupted(store):
    with store.queue.register_worker() as worker:
        failed_id, abandoned_id = store.queue.add_runs([make_template()[0]] * 2, worker)
        store.queue.claim_run(failed_id, worker).release_run("failed", "The residual is <infinite> at t = 0.")
        store.queue.claim_run(abandoned_id, worker)
    for view in ("Training", "Solution", "Points", "Spec", "Downloads"):
        assert "The residual is &lt;infinite&gt; at t = 0." in get_html(open_page("run", id=failed_id, view=view))
    page = open_page("run", id=abandoned_id)
    assert "Interrupted" in get_html(page)
    assert page.button("resume")


def test_different_problems_and_references_get_a_notice(store):
    first_id, second_id = (store_run(store, make_template()) for _ in range(2))
    other_problem_id = store_run(store, make_template(DECAY.replace("[0, 1]", "[0, 2]")))
    other_reference_id = store_run(store, make_template(DECAY.replace("exp(-t)", "1 - t")))
    assert "These runs" not in get_html(open_page("compare", runs=f"{first_id},{second_id}"))
    assert "different problems" in get_html(open_page("compare", runs=f"{first_id},{other_problem_id}"))
    assert "different references" in get_html(open_page("compare", runs=f"{first_id},{other_reference_id}"))


def test_training_task_errors_are_not_drawn_beside_test_task_errors(store):
    progress = [(step, step, {"error": 1 / step}) for step in (1, 2)]
    ids = [
        store_run(store, make_template(), settings={"model.kind": kind}, progress=progress, family={"test_worst": 0.1})
        for kind in ("mad", "hyper")
    ]
    page = open_page("compare", runs=",".join(ids))
    assert list_chart_titles(page)[:2] == ["Error at test tasks", "Error at training tasks"]
    assert json.loads(page.get("vega_lite_chart")[1].proto.spec)["layer"][0]["encoding"]["color"]["legend"]


def test_first_run_is_offered_and_can_be_stopped_and_resumed(store):
    rerun_page(open_page("").button("first").click())
    (run,) = store.list_runs()
    assert (run.name, run.status) == ("burgers", "queued")
    rerun_page(open_page("run", id=run.id).button("stop").click())
    assert api.show(run).status == "stopped"
    rerun_page(open_page("run", id=run.id).button("resume").click())
    assert api.show(run).status == "queued"


def test_extension_hides_the_final_results_and_stopping_it_restores_them(store):
    run_id = store_run(store, make_template())
    original = store.find_run(run_id), store.get_details(run_id)
    page = open_page("run", id=run_id)
    assert "Scaled residual" in get_html(page)
    page = rerun_page(page.button("extend").click())
    find_widget(page.number_input, "Additional step limit").set_value(7)
    find_widget(page.number_input, "Additional time limit (s)").set_value(20)
    page = rerun_page(page.button("FormSubmitter:extension-Extend").click())
    limits = api.get_run_problem(run_id).document.spec.training
    assert (limits.steps, limits.max_seconds) == (3 + 7, 1 + 20)
    assert (api.show(run_id).status, api.show(run_id).verdict) == ("queued", None)
    assert "Scaled residual" not in get_html(page)
    rerun_page(open_page("run", id=run_id).button("stop").click())
    assert (store.find_run(run_id), store.get_details(run_id)) == original


def test_worker_limit_is_set_here_and_follows_a_change_elsewhere(store):
    store_run(store, make_template())
    page = rerun_page(find_widget(open_page("").number_input, "Concurrent runs").set_value(137))
    assert api.get_worker_limit() == 137
    api.set_worker_limit(3)
    assert find_widget(rerun_page(page).number_input, "Concurrent runs").value == 3


def test_whole_sweep_is_queued(store, tmp_path):
    page = open_page("new", tmp_path, DECAY + "sweep: {points.count: [10, 20], seed: [0, 1]}\n")
    page = rerun_page(page.button("start").click())
    assert len(store.list_runs()) == 4
    assert all(f">points.count {count}<" in get_html(page) for count in (10, 20))


def list_markers(page, index=0):
    """Returns the `points` of a line chart, by series."""
    chart = page.get("vega_lite_chart")[index].proto
    layer = json.loads(chart.spec)["layer"][0]
    assert layer["mark"]["type"] == "circle"
    (dataset,) = (item for item in chart.datasets if item.name == layer["data"]["name"])
    return {row.series: (row.x, row.y) for row in convert_arrow_bytes_to_pandas_df(dataset.data.data).itertuples()}


def test_curves_end_in_markers_at_the_final_results(store):
    run_id = store_run(store, make_template(), error=1e-11, estimated_error=2e-11, residual=3e-10)
    expected = {"error": (3, 1e-11), "estimated error": (3, 2e-11), "residual": (3, 3e-10)}
    assert list_markers(open_page("run", id=run_id)) == expected
    page = open_page("compare", runs=run_id)
    assert [list_markers(page, index)["decay"] for index in range(3)] == list(expected.values())


@pytest.mark.parametrize("cause", ["no-solution", "not-unique"])
def test_ill_posed_run_shows_its_cause_instead_of_an_estimate(store, cause):
    outcome = {"verdict": "unconverged", "cause": cause, "estimated_error": 2.5e-9, "estimated_errors": {"u": 2.5e-9}}
    run_id = store_run(store, make_template(), error=None, **outcome)
    for page in (open_page("run", id=run_id), open_page("compare", runs=run_id)):
        text = get_html(page) + " ".join(metric.value for metric in page.metric)
        assert f"nconverged ({cause.replace('-', ' ')})" in text
        assert "2.50e-9" not in text
    assert frames.make_run_record(store.find_run(run_id))["estimated_error"] is None


def test_family_shows_a_training_error_that_exceeds_its_test_errors(store):
    page = open_page("run", id=store_run(store, make_template(), family={"test_worst": 1e-6, "train_worst": 1e-4}))
    assert (page.metric[1].label, page.metric[1].value) == ("Worst training error", "1.00e-4")


def test_run_in_time_slabs_says_what_its_curves_and_maps_cover():
    run = api.run(DECAY)
    assert "only the time slab in training" in get_html(open_page("run", id=run.id))
    text = get_html(open_page("run", id=run.id, view="Solution"))
    assert "·  time slabs" in text
    assert "without a map" in text


def test_test_tasks_of_a_function_are_numbered_as_its_draws(store):
    template = make_template(find_examples()["poisson_operator"].path.read_text())
    task = {"parameters": {}, "residual": 0.5, "adaptation_seconds": 0}
    tasks = [task | {"seen": is_training_task} for is_training_task in (True, True, False)]
    text = get_html(open_page("run", id=store_run(store, template, tasks=tasks), view="Family"))
    assert re.findall(r">(\d+)</td><td[^>]*>test<", text) == ["1"]


def test_ill_posed_family_shows_no_estimate_of_its_tasks_fields_or_outputs(rod_id, monkeypatch):
    monkeypatch.setattr(Run, "is_ill_posed", True)
    assert "Estimated error" not in get_html(open_page("run", id=rod_id, view="Family"))
    assert list_chart_titles(open_page("run", id=rod_id, view="Solution")) == ["Solution u", "Scaled residual"]
    assert get_html(open_page("run", id=rod_id, view="Outputs")).count(">–<") == 2


def test_separable_run_does_not_claim_the_methods_that_it_ignores(store):
    settings = {"model.kind": "pinn", "points.kind": "rad", "training.slabs": "separable"}
    run_id = store_run(store, make_template(), settings=settings)
    text = get_html(open_page("run", id=run_id, view="Points"))
    assert "model separable  ·  points grid  ·  time slabs" in text
    assert "quadrature points" in text
    assert frames.make_run_record(store.find_run(run_id))["model"] == "separable"
