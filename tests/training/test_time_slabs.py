import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from tests.problems import DECAY, HEAT, ODE, make_problem, train_text

from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.spec.examples import find_examples
from pinnspec.training.events import Checkpoint

STEP_LIMIT = ("training.slabs=true", "training.steps=20000")


def make_ode(domain, equations, conditions, fields="y"):
    return f"problem: {{domain: {{{domain}}}, fields: {fields}, equations: {equations}, conditions: {{{conditions}}}}}"


def train_example(name, *overrides):
    path = find_examples()[name].path
    files = {table.name: table.read_bytes() for table in path.parent.glob(f"{name}_*.csv")}
    return train_text(path.read_text(), *STEP_LIMIT, *overrides, files=files)


OSCILLATOR = make_ode("x: [-100, 100]", ["y_xx = -2*y"], "x = 0: [y = 1, y_x = 0]")
WAVE = """
problem:
  domain: {x: [0, 1], t: [0, 2]}
  fields: [u]
  equations: [u_tt = u_xx]
  conditions:
    t = 0: [u = sin(pi*x), u_t = 0]
    boundary: u = 0
"""
SMALL_NETWORK = ("model.width=6", "model.depth=2", "points.count=150", "training.target_error=1e-2")


@pytest.fixture(scope="module")
def oscillator_run():
    return train_text(OSCILLATOR, *STEP_LIMIT, checkpoint_seconds=0)


@pytest.fixture(scope="module")
def wave_run():
    return train_text(WAVE, *STEP_LIMIT, *SMALL_NETWORK, checkpoint_seconds=0)


@pytest.mark.parametrize(("name", "max_error"), [("stiff_kinetics", 1e-8), ("lorenz", 1e-5)])
def test_ode_examples_match_their_references(name, max_error):
    outcome = train_example(name).outcome
    assert outcome.verdict == "verified"
    assert outcome.error < max_error
    assert outcome.error < 10 * max(outcome.estimated_error, 1e-9) < 1e-4


def test_slabs_of_a_pde_break_where_its_source_switches():
    outcome = train_example("pulsed_heating", *SMALL_NETWORK).outcome
    assert outcome.verdict == "verified"
    assert outcome.error < 1e-4
    assert outcome.error / 10 < outcome.estimated_error < 1e-2


@pytest.mark.parametrize(
    ("text", "times", "compute_expected"),
    [
        (
            make_ode("t: [0, 20]", ["y_t = 0.4*(t - 10)*y"], "t = 0: y = 1"),
            [5, 10, 20],
            lambda t: np.exp(0.2 * t * (t - 20)),
        ),
        (
            make_ode("t: [0, 40]", ["y_t = 0.4*(t - 20)*y"], "t = 0: y = 1"),
            [20, 40],
            lambda t: np.exp(0.2 * t * (t - 40)),
        ),
        (
            make_ode("t: [0, 1e5]", ["y_t = where(t > 4e4 and t < 40001, 2, 0)"], "t = 0: y = 1"),
            [3e4, 40000.5, 1e5],
            lambda t: 1 + 2 * np.clip(t - 4e4, 0, 1),
        ),
        (make_ode("t: [0, 5]", ["y_t = -y"], "t = 5: y = 1"), [0, 2], lambda t: np.exp(5 - t)),
        (
            make_ode("r: [0, 10]", ["y_rr + 2/r*y_r + y = 0"], "r = 0: [y = 1, y_r = 0]"),
            [1, 10],
            lambda r: np.sin(r) / r,
        ),
        (
            make_ode("t: [0, 5]", ["y_t = where(y < 1, 1, 0.2)"], "t = 0: y = 0"),
            [0.5, 5],
            lambda t: np.minimum(t, 0.8 + 0.2 * t),
        ),
        (make_ode("t: [0, 2]", ["y_t = -z", "z = y^2"], "t = 0: y = 1", "[y, z]"), [1, 2], lambda t: 1 / (1 + t)),
    ],
    ids=["nine decades", "35 decades", "short dose", "final value", "singular start", "state switch", "algebraic"],
)
def test_ode_values_have_small_relative_errors(text, times, compute_expected):
    run = train_text(text, *STEP_LIMIT)
    solution = run.load_solution()
    times = np.array(times, dtype=float)
    assert run.outcome.verdict == "converged"
    np.testing.assert_allclose(solution.evaluate({solution.inputs[0]: times})["y"], compute_expected(times), rtol=1e-6)


def test_stiff_relaxation_oscillation_matches_an_implicit_integrator():
    text = make_ode("t: [0, 200]", ["y_tt = 100*(1 - y^2)*y_t - y"], "t = 0: [y = 2, y_t = 0]")
    times = np.linspace(0, 200, 9)
    expected = solve_ivp(
        lambda t, y: [y[1], 100 * (1 - y[0] ** 2) * y[1] - y[0]],
        (0, 200),
        [2, 0],
        "LSODA",
        times,
        rtol=1e-11,
        atol=1e-12,
    )
    np.testing.assert_allclose(train_text(text, *STEP_LIMIT).load_solution()(t=times), expected.y[0], rtol=1e-6)


def test_undriven_field_stays_zero_despite_its_instability():
    text = make_ode("t: [0, 100]", ["y_t = sin(t) - y*z", "z_t = y*z"], "t = 0: [y = 1, z = 0]", "[y, z]")
    values = train_text(text, *STEP_LIMIT).load_solution()(t=100)
    assert (values["y"], values["z"]) == (pytest.approx(2 - np.cos(100)), 0)


def test_derivatives_are_right_on_both_sides_of_the_initial_point(oscillator_run):
    x = np.linspace(-100, 100, 501)
    values = oscillator_run.load_solution().evaluate({"x": x}, ["y_x"])
    np.testing.assert_allclose(values["y"], np.cos(2**0.5 * x), atol=1e-8)
    np.testing.assert_allclose(values["y_x"], -(2**0.5) * np.sin(2**0.5 * x), atol=1e-7)


def test_second_order_pde_carries_its_velocity(wave_run):
    x, t = np.random.default_rng(0).random((2, 500)) * [[1], [2]]
    expected = np.sin(np.pi * x) * np.cos(np.pi * t)
    error = np.linalg.norm(wave_run.load_solution()(x=x, t=t) - expected) / np.linalg.norm(expected)
    assert wave_run.outcome.verdict == "converged"
    assert error < 1e-3
    assert wave_run.outcome.estimated_error / 100 < error < 10 * wave_run.outcome.estimated_error


def test_solution_that_is_zero_until_its_source_starts():
    text = HEAT.replace("u = sin(pi*x)", "u = 0").replace("u_xx", "u_xx + heaviside(t - 0.1)*sin(pi*x)")
    text = text.replace("exp(-pi^2*t)", "heaviside(t - 0.1)*(1 - exp(-pi^2*(t - 0.1)))/pi^2")
    outcome = train_text(text, *STEP_LIMIT, *SMALL_NETWORK).outcome
    assert (outcome.verdict, outcome.error < 1e-4) == ("verified", True)


def test_family_is_solved_in_slabs():
    text = DECAY.replace(", train: 4", "").replace("t: [0, 1]", "t: [0, 2]")
    outcome = train_text(text, *STEP_LIMIT, *SMALL_NETWORK).outcome
    assert (outcome.verdict, outcome.error < 1e-4) == ("verified", True)


@pytest.mark.parametrize("fixture_name", ["oscillator_run", "wave_run"])
def test_exported_module_matches_the_solution(request, fixture_name):
    solution = request.getfixturevalue(fixture_name).load_solution()
    rows = torch.rand(50, len(solution.inputs), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    rows[:, -1] *= 2 if fixture_name == "wave_run" else -100
    program = torch.export.export(solution.module(), (rows[:4],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    expected = solution(**dict(zip(solution.inputs, rows.T.numpy(), strict=True)))
    np.testing.assert_allclose(program.module()(rows)[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("fixture_name", "text", "overrides"),
    [("oscillator_run", OSCILLATOR, ()), ("wave_run", WAVE, SMALL_NETWORK)],
    ids=["ode", "pde"],
)
def test_resumed_run_equals_the_uninterrupted_one(request, fixture_name, text, overrides):
    run = request.getfixturevalue(fixture_name)
    checkpoints = run.get_events(Checkpoint)
    resumed = train_text(text, *STEP_LIMIT, *overrides, resume=checkpoints[3 * len(checkpoints) // 4].state)
    assert (resumed.outcome.steps, resumed.weights) == (run.outcome.steps, run.weights)


def test_checkpoint_of_a_single_network_resumes_without_slabs():
    first = train_text(ODE, "training.steps=3")
    resumed = train_text(ODE, "training.target_error=0.1", resume=first.get_events(Checkpoint)[-1].state)
    assert "slabs: false" in resumed.resolved
    assert resumed.outcome.verdict == "verified"


def test_warm_start_from_slabs_trains_anew(oscillator_run):
    assert train_text(OSCILLATOR, *STEP_LIMIT, warm_start=oscillator_run.weights).outcome.verdict == "converged"


def test_run_that_ends_early_reports_its_coverage():
    outcome = train_text(OSCILLATOR, "training.slabs=true", "training.steps=10").outcome
    assert (outcome.verdict, outcome.cause, outcome.estimated_error) == ("unconverged", "out-of-time", None)
    assert "cover only x from 0 to" in outcome.message


def test_blow_up_is_located():
    outcome = train_text(make_ode("t: [0, 2]", ["y_t = y^2"], "t = 0: y = 1"), *STEP_LIMIT).outcome
    assert outcome.verdict == "unconverged"
    assert "t from 0 to 1, 50%" in outcome.message


def test_growth_of_rounding_errors_is_reported():
    outcome = train_text(make_ode("t: [0, 50]", ["y_t = y - 2*exp(-t)"], "t = 0: y = 1"), *STEP_LIMIT).outcome
    assert (outcome.verdict, outcome.cause) == ("unconverged", "ill-conditioned")


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        (ODE, (), True),
        (ODE, ("training.window=true",), False),
        (ODE, ("model.width=8",), False),
        (DECAY, (), False),
        (HEAT, (), False),
        (WAVE, (), False),
        (WAVE, ("problem.domain.t=[0, 40]",), "separable"),
        (WAVE, ("problem.domain.t=[0, 40]", "problem.equations=u_tt = u_xx + heaviside(x - 0.5)"), True),
        (HEAT, ("problem.equations=u_t = u_xx + heaviside(t - 0.1)*sin(pi*x)",), "separable"),
        (HEAT, ("problem.conditions.boundary=u = heaviside(t - 0.1)",), "separable"),
        (WAVE, ("problem.conditions.boundary=u = heaviside(t - 0.1)",), False),
    ],
    ids=[
        "ode",
        "window",
        "width",
        "family",
        "heat",
        "short wave",
        "long wave",
        "rough data",
        "switch",
        "wall jump",
        "wave jump",
    ],
)
def test_slabs_are_chosen_from_the_structure(text, overrides, expected):
    assert resolve_spec(make_problem(text, *overrides)).training.slabs == expected


@pytest.mark.parametrize(
    ("text", "override", "cause"),
    [
        (make_ode("x: [0, 1]", ["y_xx = 1"], "boundary: y = 0"), "seed=0", "whole state"),
        (DECAY, "model=hyper", "need the model `pinn`"),
        (ODE, "training.window=true", "cannot both be true"),
        (ODE, "training.optimizer=adam", "gauss-newton"),
    ],
    ids=["boundary value", "hyper", "window", "adam"],
)
def test_unsuitable_request_is_rejected(text, override, cause):
    with pytest.raises(InputError, match=cause):
        resolve_spec(make_problem(text, "training.slabs=true", override))
