"""Outputs and studies of trained runs, through the command line and the Python API."""

import numpy as np
import pytest
from tests.runner.support import invoke_cli, invoke_json, write_spec

import pinnspec
from pinnspec.spec.examples import find_examples
from pinnspec_storage import Store

SMALL = ("--set", "model={width: 10, depth: 2, max_width: 10}", "--set", "points={count: 400, conditions: 120}")
FIXED = ("--at", "k=180", "--at", "L=0.08")


def compute_fin_heat_flow(h, k=180, length=0.08):
    m = np.sqrt(800 * h / k)
    tanh = np.tanh(m * length)
    return 75 * k * m * np.pi * 0.005**2 / 4 * (tanh + h / (m * k)) / (1 + h / (m * k) * tanh)


@pytest.fixture(scope="module")
def fin_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("fin"))
    overrides = {f"problem.parameters.{name}.test": 1 for name in ("h", "k", "L")}
    pinnspec.run("pin_fin", overrides | {"training.steps": 20, "model.width": 12, "model.max_width": 12}, store=store)
    return store


@pytest.fixture
def fin(fin_store, monkeypatch, home):
    monkeypatch.setenv("PINNSPEC_HOME", str(fin_store.home))
    return pinnspec.show("latest")


def test_calibration_is_stored_with_the_run(fin):
    readings = find_examples()["pin_fin"].path.with_name("pin_fin_readings.csv")
    result = invoke_json("calibrate", "latest", str(readings), "--find", "h", *FIXED)
    assert result["unknowns"]["h"] == pytest.approx(64.926, abs=result["standard_errors"]["h"])
    assert 0.08 < result["standard_errors"]["h"] < 0.5
    assert invoke_json("show", "latest")["studies"][-1]["result"] == result
    assert (
        "undetermined" in invoke_cli("calibrate", "latest", str(readings), "--find", "h", "k", "--at", "L=0.08").stdout
    )
    assert "do not determine" in invoke_cli("show", "latest").stdout


def test_outputs_and_sensitivities_of_a_family(fin, tmp_path):
    assert fin.outputs == {"heat_flow": None, "T_tip": None, "T_mean": None}
    result = invoke_json("outputs", "latest", "--at", "h=65", *FIXED)
    assert result["outputs"]["heat_flow"] == pytest.approx(compute_fin_heat_flow(65), rel=1e-2)
    points = write_spec(tmp_path, "x,h,k,L\n0,65,180,0.08\n", "points.csv")
    text = "diff(-k*T_x*pi*d^2/4, h)"
    expected = compute_fin_heat_flow(65.5) - compute_fin_heat_flow(64.5)
    assert pinnspec.predict(fin, points, [text])[text] == pytest.approx(expected, rel=2e-2)


def test_optimum_and_distribution_of_a_family(fin):
    optimum = pinnspec.optimize(
        fin, minimize="L", subject_to=f"heat_flow > {compute_fin_heat_flow(65)}", at={"h": 65, "k": 180}
    )
    assert optimum.parameters["L"] == pytest.approx(0.08, rel=2e-2)
    result = invoke_json("propagate", "latest", "heat_flow", "--vary", "h=uniform(50, 80)", *FIXED)
    assert result["mean"] == pytest.approx(compute_fin_heat_flow(np.linspace(50, 80, 999)).mean(), rel=1e-2)
    assert result["sobol"] == {"h": 1}


@pytest.mark.parametrize(
    ("name", "steps", "settings", "expected"),
    [
        ("elliptic_shaft", 9, SMALL, {"stiffness": 1.6 * np.pi, "peak_stress": 1.6, "stress_per_torque": 1 / np.pi}),
        ("pipe_wall", 9, (), {"heat_flow": 4 * np.pi / np.log(2)}),
        ("stl_solid", 9, (), {"peak": 1 / 256}),
        ("welded_bar", 6, SMALL, {"heat_flow": 32000 / 19, "T_joint": 620 / 19, "T_copper": 500 / 19}),
    ],
)
def test_example_is_solved_and_its_outputs_are_within_their_errors(name, steps, settings, expected):
    run = invoke_json("run", name, "--set", f"training.steps={steps}", *settings)
    assert run["verdict"] == "verified"
    assert run["outputs"] == pytest.approx(expected, rel=1e-2)
    for output, value in expected.items():
        assert abs(run["outputs"][output] - value) < 30 * run["output_errors"][output] + 1e-8 * value
    [variant] = invoke_json("compare", "latest")["variants"]
    assert {output: item["median"] for output, item in variant["outputs"].items()} == run["outputs"]
    assert f"{next(iter(expected))} " in invoke_cli("show", "latest").stdout
