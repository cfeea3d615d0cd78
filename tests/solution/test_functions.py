"""Function-valued parameters, from the expansion to the command line."""

import csv
import io
import warnings

import numpy as np
import pytest
import torch
from tests.problems import make_problem
from tests.runner.support import invoke_cli

import pinnspec
from pinnspec.analysis.linearity import find_affine_parameters
from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.geometry.parameter_transforms import get_test_values, map_from_unit
from pinnspec.problem.task_set import TaskSet
from pinnspec.solution.function_inputs import project_functions
from pinnspec.solution.solution import Solution
from pinnspec.spec.document import dump_spec, load
from pinnspec.symbolic.program import Program
from pinnspec.training.config import SolverConfig
from pinnspec.training.serialization import serialize_state
from pinnspec.training.solver import solve
from pinnspec_storage import Store

SPEC = """
problem:
  domain: {x: [0, L], y: [0, 1]}
  fields: [u]
  define: {L: 2}
  parameters:
    f: {kind: gaussian-field, depends: [x], mean: 1 + x, std: 0.5, length_scale: L/5}
  equations: [laplacian(u) = f(x)]
  conditions: {boundary: u = 0}
"""
X = np.linspace(0, 1, 21)


def compute_source(x):
    return 1 + 0.5 * np.sin(4 * x)


def compute_solution(x):
    return x * (1 - x) / 2 + (np.sin(4 * x) - x * np.sin(4)) / 32


@pytest.mark.parametrize(
    ("overrides", "periods"),
    [((), [0]), (("problem.periodic=x",), [-4, -2, 0, 2, 4]), (("problem.parameters.f.depends=[x, y]",), [0])],
)
def test_modes_reproduce_the_kernel(overrides, periods):
    system = make_problem(SPEC.replace("f(x)", "f"), *overrides).system
    [field] = system.functions
    points = np.random.default_rng(0).uniform(0, [2, 1], (30, 2))[:, : len(field.axes)]
    values = {axis.symbol: column for axis, column in zip(field.axes, points.T, strict=True)}
    modes = np.array(np.broadcast_arrays(*Program(field.modes)(values)))
    offsets = points[:, None] - points
    kernel = sum(np.exp(-((offsets + period) ** 2).sum(-1) / (2 * 0.4**2)) for period in periods)
    np.testing.assert_allclose(modes.T @ modes, 0.25 * kernel / kernel[0, 0], atol=2e-5)
    assert field.truncation_error < 1e-3


@pytest.mark.parametrize("cells", [True, False])
def test_tasks_are_samples_of_the_joint_distribution(cells):
    system = make_problem(SPEC, "problem.parameters.a={range: [1, 3], train: 2}", "problem.parameters.b=[0, 1]").system
    tasks = TaskSet.from_system(system, cells)
    assert len(tasks) == TaskSet.count_tasks(system, cells) < 100
    values = map_from_unit(system, tasks.sample_parameters(np.arange(20_000) % len(tasks), np.random.default_rng(0)))
    assert set(values[:, 0]) == {1, 3}
    assert values[:, 1].std() == pytest.approx(12**-0.5, rel=0.03)
    np.testing.assert_allclose(values[:, 2:].mean(0), 0, atol=0.06)
    np.testing.assert_allclose(values[:, 2:].std(0), 1, atol=0.12)
    assert get_test_values(system).shape == (20, len(system.parameters))


@pytest.mark.parametrize(
    ("function", "is_affine", "expected"),
    [
        (lambda x: 1 + x + 0.5 * np.sin(2 * x), False, None),
        (lambda x: 1 + x + 5 * np.sin(2 * x), True, None),
        (lambda x: 1 + x + 5 * np.sin(2 * x), False, "larger `std`"),
        (lambda x: 1 + x + np.sign(x - 1), True, "shorter `length_scale`"),
        (lambda x: 1 + x + 0.05 * np.sin(40 * x), True, "shorter `length_scale`"),
    ],
)
def test_poorly_represented_function_is_reported(function, is_affine, expected):
    [projection] = project_functions(make_problem(SPEC).system, {"f": function}, [0] * is_affine)
    assert projection.warning is None if expected is None else expected in projection.warning


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("problem.parameters.f.std=0", "must be positive"),
        ("problem.parameters.f.length_scale=1e-5", "at least 0.02"),
        ("problem.parameters.f={kind: gaussian-field, length_scale: 0.05}", "give `modes`"),
        ("problem.parameters.f.mean=y", "cannot depend on `y`"),
        ("problem.parameters.f.mean=f", "in terms of itself"),
        ("problem.parameters.f.depends=z", "not a coordinate"),
        ("problem.parameters.f.kind=gaussian", "gaussian-field"),
        ("problem.parameters.f.modes=1000", "128"),
        ("problem.equations=laplacian(u) = f(y)", "Write the Gaussian field as"),
    ],
)
def test_invalid_function_is_rejected(overrides, cause):
    with pytest.raises(InputError, match=cause):
        make_problem(SPEC, overrides)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["equations=u_xx = a*sin(x) + b"], [0, 1]),
        (["equations=a*u_xx = b*where(x < 1, 1, 2)"], [1]),
        (["equations=u_xx = a*b"], [0]),
        (["equations=u_xx = a^2", "conditions={boundary: u_n = a*(u - b)}"], [1]),
        (["equations=u_xx = a + b", "domain={x: [0, a]}"], [1]),
        (["equations=u_xx = a + b", "conditions={x = 0: u = 0, x = a: u = 0}"], [1]),
        (["equations=u_xx = where(x < a, b, 0)"], [1]),
        (["equations=u_xx + u^2 = a + b"], []),
        (["equations=u_xx = a + b", "fields=[{name: u, positive: true}]"], []),
    ],
)
def test_affine_parameters_are_detected(overrides, expected):
    text = "problem: {domain: {x: [0, 2]}, fields: u, parameters: {a: [1, 2], b: [1, 2]}, equations: u = a}"
    system = make_problem(text, *(f"problem.{override}" for override in overrides)).system
    assert find_affine_parameters(system) == expected


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    pinnspec.run("poisson_operator", overrides=["training.steps=25", "model.width=12", "model.depth=2"], store=store)
    return store


def test_trained_operator_solves_an_unseen_function(store):
    solution = pinnspec.load("latest", store=store)
    with warnings.catch_warnings(action="error"):
        values = solution(x=X, f=compute_source)
        np.testing.assert_allclose(solution(x=X, f=2), X * (1 - X), atol=2e-4)
    np.testing.assert_allclose(values, compute_solution(X), atol=1e-4)
    np.testing.assert_allclose(solution.module(f=compute_source)(torch.tensor(X)[:, None])[:, 0], values, atol=1e-12)
    with pytest.warns(UserWarning, match="represents f poorly|outside the trained range") as records:
        solution(x=X, f=lambda x: np.sign(x - 0.5))
    assert "represents f poorly" in str(records[0].message)
    for inputs, cause in (({}, "no values of f;"), ({"f": X}, "is an array"), ({"f": lambda x: x[:3]}, "one number")):
        with pytest.raises(InputError, match=cause):
            solution(x=X, **inputs)


def test_predict_and_export_read_a_function_from_a_file(store, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PINNSPEC_HOME", str(store.home))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "points.csv").write_text("x\n0.25\n0.5\n")
    for name, points in (("dense.csv", X), ("sparse.csv", X[::10])):
        (tmp_path / name).write_text("x,f\n" + "".join(f"{x},{compute_source(x)}\n" for x in points))
    result = invoke_cli("predict", "latest", "points.csv", "--function", "f=dense.csv")
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(rows[0]) == ["x", "u"]
    np.testing.assert_allclose([float(row["u"]) for row in rows], compute_solution(np.array([0.25, 0.5])), atol=1e-4)
    invoke_cli("predict", "latest", "points.csv", "--function", "f=sparse.csv")
    assert "3 points leave f uncertain" in caplog.text
    assert "--function f=FILE.csv" in invoke_cli("predict", "latest", "points.csv", status=2).stderr
    invoke_cli("export", "latest", "--function", "f=dense.csv", "-o", "dense.csv", status=2)
    invoke_cli("export", "latest", "--function", "f=dense.csv", "-o", "u.npz", "--points", "21")
    np.testing.assert_allclose(np.load("u.npz")["u"].ravel(), compute_solution(X), atol=1e-4)


def test_nonlinear_operator_is_fine_tuned_to_each_function():
    problem = make_problem(load("burgers_operator").text)
    config = SolverConfig.from_spec(problem.document.spec).with_training(steps=6)
    solver = solve(problem, config)
    assert solver.config.model.kind == "mad"
    resolved = problem.document.spec.model_copy(
        update={key: getattr(solver.config, key) for key in ("model", "training")}
    )
    solution = Solution(make_problem(dump_spec(resolved)), serialize_state(solver.strategy.get_surrogate().to_record()))

    def compute_exact(x, t):
        """The Cole-Hopf transform of 1 + 0.1 cos(2 pi x) exp(-4 pi^2 nu t), carried by a mean flow of 0.3."""
        amplitude = 0.1 * np.exp(-4 * np.pi**2 * 0.01 * t)
        angle = 2 * np.pi * (x - 0.3 * t)
        return 0.3 + 4 * np.pi * 0.01 * amplitude * np.sin(angle) / (1 + amplitude * np.cos(angle))

    np.testing.assert_allclose(solution(x=X, t=0.8, u0=lambda x: compute_exact(x, 0)), compute_exact(X, 0.8), atol=2e-4)


@pytest.mark.parametrize(("model", "expected"), [("auto", 40), ("pinn", 300)])
def test_fine_tuned_operator_has_the_time_limit_of_a_single_problem(model, expected):
    problem = make_problem(SPEC.replace("laplacian(u) =", "laplacian(u) - u^3 ="), f"model={model}")
    assert resolve_spec(problem).training.max_seconds == expected
