"""Integrals, point values and delays, against closed forms and against finite differences."""

import functools

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from tests.problems import make_objective, make_problem

from pinnspec.assembly import nonlocal_batch
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.scales import Scales
from pinnspec.symbolic.build import parse_expression

EVERY_FORM = """
problem:
  domain: {x: [0, L], t: [0, 1]}
  fields: [u, {name: k, depends: [x], positive: true}]
  define: {mass: "integral(u, x)"}
  equations:
    - u_t = k*u_xx + u*mass^2 + u_x(0, t)*u(x, t - 0.3) + c*integral(exp(s - t)*u(x, s)*u, s, 0, t)
    - k_x = integral(abs(x - s)*k(s)^2, s, 0, L) + integral(integral(c*u*k), t) + x*integral(k) + k(L/2)
  conditions:
    t <= 0: u = sin(x + t)
    boundary: u_n = integral(u^2) - u(L - x, t)
"""
CASES = {
    "unknown": ("problem.define.L=2", "problem.unknowns={c: 1}"),
    "pinn family": ("problem.define.c=1", "problem.parameters={L: {range: [1, 2], train: 2}}", "model.kind=pinn"),
    "hyper family": (
        *("problem.define.c=1", "problem.parameters={L: {range: [1, 2], train: 2}}"),
        *("model.kind=hyper", "model.hidden=[2, 2]"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_jacobian_gram_and_gradient_match_differences(name, device, monkeypatch):
    monkeypatch.setattr(nonlocal_batch, "_MIN_ORDER", 4)
    objective, weights = make_objective(EVERY_FORM, *CASES[name], "model.width=2", "model.depth=1", device=device)
    evaluation = objective(weights)
    steps = 1e-6 * torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
    differences = [objective(weights + step).residuals - objective(weights - step).residuals for step in steps]
    expected = torch.stack(differences, 1) / 2e-6
    tolerances = {"rtol": 1e-5, "atol": 1e-5}
    torch.testing.assert_close(evaluation.compute_jacobian(), expected, **tolerances)
    torch.testing.assert_close(
        evaluation.compute_gram(torch.float64).triu(), (expected.T @ expected).triu(), **tolerances
    )
    torch.testing.assert_close(evaluation.compute_gradient(), 2 * evaluation.residuals @ expected, **tolerances)


def test_splitting_into_batches_does_not_change_the_loss(monkeypatch):
    losses = []
    for limit in (2**15, 100):
        monkeypatch.setattr(nonlocal_batch, "_MAX_POINTS_PER_BATCH", limit)
        objective, weights = make_objective(EVERY_FORM, *CASES["unknown"], "model.width=2", "model.depth=1")
        losses.append((len(objective.batches), float(objective(weights).residuals.square().sum())))
    assert losses[0][0] < losses[1][0]
    assert losses[0][1] == pytest.approx(losses[1][1], rel=1e-9)


def make_evaluator(text):
    """Returns a function that evaluates an expression at rows of coordinates, for a network with random weights."""
    problem = make_problem(text)
    objective, weights = make_objective(text, "model.width=4", "model.depth=2")
    transform = CoordinateTransform(problem)
    scales = Scales(np.ones((1, 1)), np.zeros((1, 1)))
    builder = BatchBuilder(transform, scales, objective.model.network, TensorOptions.from_tensor(weights), False)

    @functools.cache
    def compile_text(expression_text):
        expression, derivatives = parse_expression(problem.document, expression_text)
        return CompiledExpressions(problem.system, [expression], derivatives)

    def evaluate_expression(expression_text, x):
        points = transform.to_point_set(np.array(x, dtype=float), np.zeros((len(x), 0)))
        batches = builder.build_batches(compile_text(expression_text), points, np.ones((len(x), 1)))
        return evaluate_batches(batches, weights[None], (len(x), 1))[:, 0]

    return evaluate_expression


@pytest.fixture(scope="module")
def evaluate():
    return make_evaluator("problem: {domain: {x: [0, 2], t: [0, 1]}, fields: u, equations: u_t = u_xx}")


@pytest.mark.parametrize(
    ("text", "kernel", "options"),
    [
        ("u(s, t)", lambda s: 1, {}),
        ("abs(x - s)*u(s, t)", lambda s: abs(0.7 - s), {"points": [0.7]}),
        ("where(s < x, s, 2)*u(s, t)", lambda s: s if s < 0.7 else 2, {"points": [0.7]}),
        ("exp(-((x - s)/0.03)^2)*u(s, t)", lambda s: np.exp(-(((0.7 - s) / 0.03) ** 2)), {"points": [0.7]}),
        ("u(s, t)/(2 - s)^0.9", lambda s: 1, {"weight": "alg", "wvar": (0, -0.9)}),
        ("u(s, t)/sqrt(s)", lambda s: 1, {"weight": "alg", "wvar": (-0.5, 0)}),
        ("log(abs(x - s))*u(s, t)", lambda s: np.log(abs(0.7 - s)), {"points": [0.7]}),
    ],
)
def test_kernels_with_kinks_peaks_and_singularities_match_adaptive_quadrature(evaluate, text, kernel, options):
    expression = f"integral({text}, s, 0, 2)"
    expected = quad(lambda s: kernel(s) * evaluate("u", [[s, 0.4]])[0], 0, 2, epsabs=1e-8, **options)[0]
    actual = evaluate(expression, [[0.7, 0.4], [1.1, 0.9]])[0]
    assert actual == pytest.approx(expected, rel=1e-6)


def test_integral_over_a_curved_region():
    text = """
problem:
  domain: {x: [-1, 1], y: [-1, 1]}
  shapes: {disk: {kind: ball, center: [0, 0], radius: 1}}
  region: disk
  fields: u
  equations: laplacian(u) = integral(u)
  conditions: {boundary: u = 1}
"""
    assert make_evaluator(text)("integral(x^2)", [[0, 0]]) == pytest.approx(np.pi / 4, rel=1e-8)
