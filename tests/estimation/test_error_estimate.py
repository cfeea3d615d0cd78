"""The estimate and the correction, against closed forms."""

import numpy as np
import pytest
import torch
from tests.problems import DECAY, HEAT, WHOLE_RANGE, make_objective, make_problem, train_text

from pinnspec.analysis.narrow_features import NarrowFeatures
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.least_squares import TriangularFactor
from pinnspec.networks.linearized import LinearizedNetwork
from pinnspec.networks.perturbed import PerturbedNetwork
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.problem import Problem
from pinnspec.symbolic.system import INTERIOR
from pinnspec.training.config import SolverConfig
from pinnspec.training.solver import solve

FRONT = """
problem:
  domain: {x: [-1, 1], t: [0, 1]}
  fields: [u]
  define: {front: 0.5 - 0.5*tanh((x - t/2)/0.4)}
  equations: [u_t + u*u_x = 0.1*u_xx]
  conditions: {t = 0 or boundary: u = front}
  reference: {exact: {u: front}}
"""
PLATE = """
problem:
  domain: {x: [0, 2], y: [0, 1]}
  periodic: [y]
  fields: [u, v]
  equations: [laplacian(laplacian(u)) = v*u_xy, laplacian(v) + x*v_x = u]
  conditions: {boundary: [u = 0, u_n = 1, v = 0]}
"""


def evaluate_expressions(problem, network, weights, expressions, tensor_options):
    points = problem.transform.sample_points(INTERIOR, np.zeros((9, 0)), np.zeros(9, int), np.random.default_rng(0))
    builder = BatchBuilder(problem.transform, problem.scales, network, tensor_options, False)
    shape = (9, len(expressions))
    return points, evaluate_batches(builder.build_batches(expressions, points, np.ones(shape)), weights[None], shape)


@pytest.mark.parametrize("activation", ["tanh", "sin-tanh"])
def test_the_linearized_network_adds_the_derivative_in_the_weights(activation, device):
    objective, weights = make_objective(
        PLATE, "model={width: 3, depth: 2}", f"model.activation={activation}", device=device
    )
    model, problem = objective.model, ScaledProblem(make_problem(PLATE))
    derivatives = problem.system.derivatives
    expressions = CompiledExpressions(problem.system, list(derivatives), derivatives)
    direction = model.tensor_options.make_tensor(np.random.default_rng(2).standard_normal(len(weights)))

    def evaluate(network, weights):
        return evaluate_expressions(problem, network, weights, expressions, model.tensor_options)[1]

    change = (
        evaluate(model.network, weights + 1e-6 * direction) - evaluate(model.network, weights - 1e-6 * direction)
    ) / 2e-6
    linearized = evaluate(LinearizedNetwork(model.network), torch.cat([weights, direction]))
    assert linearized == pytest.approx(evaluate(model.network, weights) + change, rel=1e-5, abs=1e-5)


def test_spectral_modes_have_the_derivatives_of_their_formula(device):
    objective, weights = make_objective(PLATE, "model={width: 3, depth: 2}", device=device)
    model, problem = objective.model, ScaledProblem(make_problem(PLATE))
    system = problem.system
    mixed = next(symbol for symbol, item in system.derivatives.items() if (item.field, item.orders) == (0, (1, 1)))
    expressions = CompiledExpressions(system, [mixed], system.derivatives)
    network = PerturbedNetwork(model.network, weights[None], model.network, weights[None], (4, 3))
    coefficients = weights.new_zeros(network.weight_count)
    points, before = evaluate_expressions(problem, network, coefficients, expressions, model.tensor_options)
    coefficients[len(weights) + 2 * 3 + 1] = 1  # T_2(x - 1) sin(2 pi y), in u
    after = evaluate_expressions(problem, network, coefficients, expressions, model.tensor_options)[1]
    x, y = problem.transform.to_physical(points)[0].T
    amplitude = problem.scales.evaluate_at(np.zeros((1, 0)))[1][0, 0]
    assert (after - before)[:, 0] == pytest.approx(amplitude * 4 * (x - 1) * 2 * np.pi * np.cos(2 * np.pi * y))


def test_the_streamed_factor_solves_what_the_normal_equations_cannot(device):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((rows, 20)))[0] for rows in (90, 20))
    matrix = torch.tensor(left * np.geomspace(1, 1e-10, 20) @ right, device=device)
    target = torch.tensor(left @ np.ones((20, 1)), device=device)
    factor = TriangularFactor(20, 1e-30, matrix)
    for block in matrix.split(35):
        factor.add_rows(block.T.clone())
    assert (matrix @ factor.solve_normal(matrix.T @ target) - target).norm() < 1e-4
    factor.add_damping(1e-4)
    expected = torch.linalg.solve(matrix.T @ matrix + 1e-4 * torch.eye(20).to(matrix), matrix.T @ target)
    torch.testing.assert_close(factor.solve_normal(matrix.T @ target), expected)


@pytest.mark.parametrize(
    ("source", "position"),
    [
        ("where(x > 0.3 and x < 0.300001, 1, 0)", 0.3),
        ("where((x - 0.7)^2 < 1e-12, 1, 0)", 0.7),
        ("exp(-((x - 0.45)/1e-6)^2)", 0.45),
        ("where(mod(x, 0.4) < 1e-6, 1, 0)", 0.8),
    ],
)
def test_points_are_sampled_in_a_narrow_feature(source, position):
    text = (
        f"problem: {{domain: {{x: [0, 1]}}, fields: [u], equations: ['u_x = {source}'], conditions: {{x = 1: u = 0}}}}"
    )
    problem, rng = ScaledProblem(make_problem(text)), np.random.default_rng(0)
    starts = problem.transform.sample_points(INTERIOR, np.zeros((600, 0)), np.zeros(600, int), rng)
    points, _ = NarrowFeatures(problem.transform, problem.blocks[0]).sample_points(starts, rng)
    assert (np.abs(points.unit_coordinates[:, 0] - position - 5e-7) < 5e-7).sum() >= 5


@pytest.fixture(scope="module")
def front_runs(device):
    settings = ("model.width=8", "training.steps=15", "training.target_error=0")
    return [train_text(FRONT, *settings, f"training.correct={value}", device=device) for value in ("false", "true")]


def test_the_estimate_matches_the_error_of_a_nonlinear_problem(front_runs):
    uncorrected, corrected = (run.outcome for run in front_runs)
    assert uncorrected.estimated_error == pytest.approx(uncorrected.error, rel=0.2)
    assert corrected.error / 4 < corrected.estimated_error < 4 * corrected.error
    assert corrected.error < uncorrected.error / 20


def test_the_error_map_matches_the_error_at_each_point(front_runs, device):
    solution = front_runs[0].load_solution(device)
    x, t = np.random.default_rng(0).random((2, 200))
    error = 0.5 - 0.5 * np.tanh((x - t / 2) / 0.4) - solution(x=x, t=t)
    estimate = solution.get_error_solution()(x=x, t=t) - solution(x=x, t=t)
    assert np.linalg.norm(estimate - error) < 0.2 * np.linalg.norm(error)


def test_derivatives_and_exports_include_the_correction(front_runs, device):
    x = np.linspace(-0.9, 0.9, 20)
    expected = -1.25 / np.cosh((x - 0.25) / 0.4) ** 2
    solutions = [run.load_solution(device) for run in front_runs]
    before, after = (np.abs(item.evaluate({"x": x, "t": 0.5}, ["u_x"])["u_x"] - expected).max() for item in solutions)
    assert after < before / 10
    inputs = torch.tensor(np.column_stack([x, np.full(20, 0.5)]), device=device)
    assert solutions[1].module()(inputs)[:, 0].tolist() == pytest.approx(solutions[1](x=x, t=0.5), abs=1e-10)


@pytest.mark.parametrize(("text", "model"), [(WHOLE_RANGE, "pinn"), (DECAY, "hyper")], ids=["pinn", "hyper"])
def test_each_task_of_a_family_gets_an_estimate(text, model, device):
    settings = (f"model={{kind: {model}, width: 5, depth: 2}}", "training.steps=9", "training.target_error=0")
    outcome = train_text(text, *settings, device=device).outcome
    for task in outcome.tasks:
        assert task.estimated_error == pytest.approx(task.error, rel=0.3, abs=1e-10)
    assert outcome.estimated_error == pytest.approx(max(task.error for task in outcome.tasks), rel=0.3)


def test_training_stops_at_the_target_error(device):
    loose, tight = (
        train_text(
            HEAT, "model.width=8", "training.steps=300", f"training.target_error={target}", device=device
        ).outcome
        for target in (1e-3, 1e-7)
    )
    assert loose.reason == tight.reason == "converged" and loose.steps < tight.steps
    assert loose.estimated_error <= 1e-3 and tight.estimated_error <= 1e-7
    assert tight.error < 5e-7


def test_solve_needs_no_spec():
    parsed = make_problem(HEAT)
    config = SolverConfig().with_training(device="cpu", steps=6, correct=False)
    solver = solve(Problem(parsed.system, parsed.geometry), config)
    resumed = solve(Problem(parsed.system, parsed.geometry), solver.config.with_training(steps=12), solver.get_state())
    assert (solver.strategy.step, resumed.strategy.step) == (6, 12)
    assert resumed.strategy.trainer.state.best_residual < solver.strategy.trainer.state.best_residual
