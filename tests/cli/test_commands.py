import csv
import io
import json
import math
import os
import subprocess
import sys

import pytest
from tests.runner.support import DECAY, invoke_cli, invoke_json, write_spec
from tests.storage.support import store_finished_run

import pinnspec
from pinnspec.driver import run
from pinnspec.errors import TrainingError
from pinnspec_storage import Store

RUN_KEYS = {"id", "status", "verdict", "steps", "seconds", "error", "unknowns"}


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path)


def test_run_show_and_delete_round_trip(spec, tmp_path):
    run = invoke_json("run", spec, "--set", "seed=3")
    assert run.keys() >= RUN_KEYS
    assert (run["status"], run["settings"]["seed"]) == ("finished", 3)
    assert invoke_json("list") == [run]
    shown = invoke_json("show", run["id"][:4])
    assert shown.items() >= run.items()
    assert (shown["text"], shown["overrides"]) == (DECAY, ["seed=3"])
    assert shown["environment"]["versions"].keys() >= {"pinnspec", "torch"}
    assert run["verdict"].upper() in invoke_cli("show", "latest").stdout

    again = invoke_json("run", write_spec(tmp_path, invoke_cli("show", "latest", "--spec").stdout, "resolved.yaml"))
    assert (again["error"], again["fingerprint"]) == (run["error"], run["fingerprint"])
    invoke_cli("delete", "latest")
    assert invoke_json("list") == [run]


def test_unconverged_verdict_is_reported_by_every_command(spec, caplog):
    assert (
        "UNCONVERGED" in invoke_cli("run", spec, "--set", "training.steps=1", "--set", "training.optimizer=adam").stdout
    )
    pinnspec.load("latest")
    assert "UNCONVERGED" in caplog.text


def test_failed_run_exits_with_1_and_stores_the_message(spec, monkeypatch):
    def raise_divergence(*arguments, **options):
        raise TrainingError("The residual of [bold]equation 1 is NaN.")

    monkeypatch.setattr(run, "train_spec", raise_divergence)
    assert invoke_json("run", spec, status=1)["status"] == "failed"
    assert "[bold]equation 1 is NaN" in invoke_cli("show", "latest").stdout
    assert "no weights" in invoke_cli("predict", "latest", spec, status=2).stderr


def test_run_exceeding_memory_is_rejected_and_not_stored(spec):
    huge = ("--set", "points.count=100000000", "--set", "model={width: 4096, depth: 64}")
    assert "memory" in invoke_cli("run", spec, *huge, status=2).stderr
    assert invoke_json("list") == []


@pytest.mark.parametrize("name", ["check", "run"])
def test_invalid_input_exits_with_2_and_prints_json(tmp_path, name):
    spec = write_spec(tmp_path, DECAY.replace("-u\n", "-v\n"))
    result = invoke_cli(name, spec, "--json", status=2)
    [error] = json.loads(result.stdout)["errors"]
    assert error["line"] == 5
    assert f"{spec}:5: {error['message']}" in result.stderr


def test_check_describes_terms_without_creating_the_store(spec, home):
    report = invoke_json("check", spec)
    assert (report["errors"], [term["line"] for term in report["understood"]]) == ([], [5, 7])
    assert "u_t" in invoke_cli("check", spec).stdout
    assert not home.exists()


def test_fingerprint_is_invariant_to_formatting(spec):
    def fingerprint(*overrides):
        return pinnspec.run(spec, ("training.steps=1", "problem.reference=null", *overrides)).fingerprint

    assert fingerprint() == fingerprint("problem.equations=[u_t+u=0]", "model.width=3")
    assert "different problems" not in invoke_cli("compare", *(run.id for run in pinnspec.runs())).stdout
    fingerprint("problem.equations=[u_t+2*u=0]")
    assert "different problems" in invoke_cli("compare", *(run.id for run in pinnspec.runs())).stdout


def test_user_text_is_not_markup_and_json_has_no_nan():
    name = "[/red] :smile: [link=x]"
    run = store_finished_run(Store(), {"error": math.nan}, name=name, settings={name: name})
    Store().annotate_run(run.id, note=name)
    other = store_finished_run(Store(), settings={name: 1})
    for arguments in (["list"], ["show", run.id], ["compare", run.id, other.id]):
        assert name in invoke_cli(*arguments).stdout
    assert invoke_json("show", run.id)["error"] is None
    assert name in invoke_cli("show", name, status=2).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes as a name")
def test_non_utf8_names_are_accepted(tmp_path):
    (directory := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    assert invoke_json("run", write_spec(directory))["status"] == "finished"
    assert "no run" in invoke_cli("compare", directory.name, status=2).stderr


@pytest.mark.parametrize("count", [0, 10**30])
def test_invalid_worker_count_is_rejected(spec, count):
    for arguments in (["workers"], ["sweep", spec, "--set", "sweep.seed=[0]", "--workers"]):
        assert "number of workers" in invoke_cli(*arguments, count, status=2).stderr


def test_examples_and_schema_are_printed():
    assert "burgers" in invoke_cli("examples").stdout
    assert "equations:" in invoke_cli("examples", "burgers").stdout
    assert "problem" in json.loads(invoke_cli("schema").stdout)["properties"]


def test_training_and_evaluation_modules_defer_optional_libraries():
    optional = {"scipy.optimize", "scipy.spatial", "scipy.special", "scipy.stats", "pandas", "zuko"}
    imports = "sys, pinnspec.checks, pinnspec.driver.run, pinnspec.solution.prediction"
    script = f"import {imports}; sys.exit(' '.join({optional} & set(sys.modules)) or None)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_store_commands_do_not_import_torch_or_sympy():
    run = store_finished_run(Store()).id
    script = f"""
import sys
from pinnspec.cli import app
for arguments in (["--help"], ["list"], *([name, "{run}"] for name in ("show", "compare", "stop", "delete"))):
    app(arguments, standalone_mode=False)
sys.exit(" ".join({{"torch", "sympy", "pandas", "scipy", "alembic"}} & set(sys.modules)) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_predict_writes_each_input_row_at_full_precision(spec, tmp_path, caplog):
    run = pinnspec.run(spec)
    points = write_spec(tmp_path, "label;t\na;0,25\nb;7\nd;1,0000000001\n", "points.csv")
    printed = invoke_cli("predict", run.id, points, "--expr", "-u_t").stdout
    heading, inside, outside, edge = csv.reader(io.StringIO(printed))
    assert heading == ["t", "u", "'-u_t"]
    assert float(inside[1]) == pytest.approx(pinnspec.load(run)(t=0.25), rel=1e-14)
    assert [float(cell) for cell in inside[1:] + edge[1:]] == pytest.approx([0.7788] * 2 + [0.3679] * 2, abs=0.01)
    assert outside == ["7.0", "", ""]
    assert f"{points}:3: outside the region" in caplog.text

    invoke_cli("predict", run.id, points, "--expr", "-u_t", "--output", tmp_path / "answers.csv")
    assert (tmp_path / "answers.csv").read_text() == printed
    assert math.isfinite(pinnspec.predict(run, points, extrapolate=True)["u"][1])
    assert invoke_cli("predict", run.id, points, "--expr", "-u_t", "--expr", "t").stdout == printed
    for bad in (points, tmp_path / "no" / "folder.csv", tmp_path / ("long" * 100)):
        invoke_cli("predict", run.id, points, "--output", bad, status=2)
    invoke_cli("predict", run.id, points, "--expr", "w_t", status=2)
    assert points.read_text().startswith("label")


def test_estimate_outputs_and_eigenvalues_are_shown_and_default_to_empty():
    outcome = {
        "estimated_error": 3e-5,
        "estimated_errors": {"u": 3e-5, "v": 2e-6},
        "cause": "stalled",
        "outputs": {"drag": 5.5795},
        "output_errors": {"drag": 0.002},
        "eigenvalues": {"lam": [9.869604, 39.47842]},
    }
    old_run = store_finished_run(Store())
    assert not any(invoke_json("show", old_run.id)[key] for key in outcome)
    run = store_finished_run(Store(), outcome)
    assert invoke_json("list")[0].items() >= outcome.items()
    for arguments in (["show", run.id], ["list"], ["compare", run.id]):
        assert "3.00e-05" in invoke_cli(*arguments).stdout
    summary = invoke_cli("show", run.id).stdout
    assert "v 2.00e-06" in summary and "5.5795 +/- 0.002" in summary and "9.869604, 39.47842" in summary
