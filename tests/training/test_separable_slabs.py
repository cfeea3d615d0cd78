import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from tests.problems import DECAY, HEAT, make_problem, train_text

from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.spec.examples import find_examples
from pinnspec.training.events import Checkpoint

SEPARABLE = ("training.slabs=separable", "training.steps=3000")


def make_spec(domain, equations, conditions, exact=None, fields="[u]", extra=""):
    reference = f"reference: {{exact: {{{exact}}}}}, " if exact else ""
    return (
        f"problem: {{domain: {{{domain}}}, fields: {fields}, {reference}{extra} "
        f"equations: {equations}, conditions: {{{conditions}}}}}"
    )


EXACT_PROBLEMS = {
    "third order, periodic": make_spec(
        "x: [-20, 20], t: [0, 4]",
        ["u_t + 6*u*u_x + u_xxx = 0"],
        "t = 0: u = 0.5/cosh((x + 2)/2)^2",
        "u: 0.5/cosh((x + 2 - t)/2)^2",
        extra="periodic: [x],",
    ),
    "robin and neumann": make_spec(
        "x: [0, 1], t: [0, 5]",
        ["u_t = u_xx"],
        "t = 0: u = 300 + cos(x), x = 0: u_n = 0, x = 1: u_n + tan(1)*(u - 300) = 0",
        "u: 300 + exp(-t)*cos(x)",
    ),
    "nonlinear condition": make_spec(
        "x: [0, 1], t: [0, 3]",
        ["u_t = diff(u*u_x, x) - 1 + cos(t)"],
        "t = 0: u = 2 + x, x = 0: u = 2 + sin(t), x = 1: u_x + u^4 = 1 + (3 + sin(t))^4",
        "u: 2 + x + sin(t)",
    ),
    "beam": make_spec(
        "x: [0, pi], t: [0, 6]",
        ["u_tt + u_xxxx = 0"],
        "t = 0: [u = sin(x) + sin(2*x), u_t = 0], boundary: [u = 0, u_xx = 0]",
        "u: sin(x)*cos(t) + sin(2*x)*cos(4*t)",
    ),
    "inflow": make_spec(
        "x: [0, 1], t: [0, 3]", ["u_t + u_x = 0"], "t = 0: u = sin(5*x), x = 0: u = -sin(5*t)", "u: sin(5*(x - t))"
    ),
    "final value": make_spec(
        "x: [0, pi], t: [0, 2]", ["u_t = -u_xx"], "t = 2: u = sin(x), boundary: u = 0", "u: exp(t - 2)*sin(x)"
    ),
    "marching in space": make_spec(
        "z: [0, 2], y: [0, pi]", ["u_z = u_yy"], "z = 0: u = sin(y), y = 0 or y = pi: u = 0", "u: exp(-z)*sin(y)"
    ),
    "cylindrical": make_spec(
        "r: [0, 1], t: [0, 2]",
        ["u_t = laplacian(u)"],
        "t = 0: u = exp(-r^2), boundary: u = exp(-1/(1 + 4*t))/(1 + 4*t)",
        "u: exp(-r^2/(1 + 4*t))/(1 + 4*t)",
        extra="coordinates: cylindrical,",
    ),
    "built-in constraint": make_spec(
        "x: [0, 1], t: [0, 0.3]",
        ["u_t = u_xx"],
        "t = 0: u = sin(pi*x)",
        "u: exp(-pi^2*t)*sin(pi*x)",
        fields="[{name: u, constraint: u = x*(1 - x)*network}]",
    ),
    "three dimensions": make_spec(
        "x: [0, 1], y: [0, 1], z: [0, 2*pi], t: [0, 1]",
        ["u_t = laplacian(u)/3"],
        "t = 0: u = sin(x)*cos(y)*sin(z), boundary: u = exp(-t)*sin(x)*cos(y)*sin(z)",
        "u: exp(-t)*sin(x)*cos(y)*sin(z)",
        extra="periodic: [z],",
    ),
    "incompressible flow": make_spec(
        "x: [0, 2*pi], y: [0, 2*pi], t: [0, 2]",
        [
            "u_t + u*u_x + v*u_y + p_x = 0.1*laplacian(u)",
            "v_t + u*v_x + v*v_y + p_y = 0.1*laplacian(v)",
            "u_x + v_y = 0",
        ],
        "t = 0: [u = cos(x)*sin(y), v = -sin(x)*cos(y)]",
        "u: exp(-0.2*t)*cos(x)*sin(y), v: -exp(-0.2*t)*sin(x)*cos(y), p: -exp(-0.4*t)*(cos(2*x) + cos(2*y))/4",
        fields="[u, v, p]",
        extra="periodic: [x, y],",
    ),
    "decay and regrowth": make_spec(
        "x: [0, pi], t: [0, 20]",
        ["u_t = u_xx + (1 + 0.4*(t - 10))*u"],
        "t = 0: u = sin(x), boundary: u = 0",
        "u: exp(0.2*t*(t - 20))*sin(x)",
    ),
    "start from zero": make_spec(
        "x: [0, pi], t: [0, 3]", ["u_t = u_xx + sin(x)"], "t = 0: u = 0, boundary: u = 0", "u: (1 - exp(-t))*sin(x)"
    ),
}
PLATE = make_spec(
    "x: [0, 2], y: [0, 2*pi], t: [0, 3]",
    ["u_tt = laplacian(u)/2"],
    "t = 0: [u = sin(x)*cos(y), u_t = 0], boundary: u = sin(x)*cos(y)*cos(t)",
    extra="periodic: [y],",
)


@pytest.fixture(scope="module")
def plate_run():
    return train_text(PLATE, *SEPARABLE, checkpoint_seconds=0)


@pytest.mark.parametrize("name", EXACT_PROBLEMS)
def test_solution_and_estimate_match_the_closed_form(name):
    outcome = train_text(EXACT_PROBLEMS[name], *SEPARABLE, "training.target_error=1e-5").outcome
    assert (outcome.reason, outcome.verdict) == ("converged", "verified")
    assert outcome.error < min(3e-5, 10 * max(outcome.estimated_error, 1e-7))


def test_chaotic_pde_matches_a_spectral_integrator():
    text = make_spec(
        "x: [0, 32*pi], t: [0, 40]",
        ["u_t + u*u_x + u_xx + u_xxxx = 0"],
        "t = 0: u = cos(x/16)*(1 + sin(x/16))",
        extra="periodic: [x],",
    )
    x = np.arange(256) * 32 * np.pi / 256
    wavenumbers = np.arange(129) / 16

    def compute_rate(t, u):
        spectrum = (wavenumbers**2 - wavenumbers**4) * np.fft.rfft(u) - 0.5j * wavenumbers * np.fft.rfft(u**2)
        return np.fft.irfft(spectrum)

    expected = solve_ivp(compute_rate, (0, 40), np.cos(x / 16) * (1 + np.sin(x / 16)), "BDF", rtol=1e-8, atol=1e-9)
    run = train_text(text, *SEPARABLE, "training.target_error=1e-3")
    assert run.outcome.verdict == "converged"
    np.testing.assert_allclose(run.load_solution()(x=x, t=40), expected.y[:, -1], atol=1e-3)


def test_vortex_example_matches_its_reference():
    path = find_examples()["vortex_merger"].path
    files = {table.name: table.read_bytes() for table in path.parent.glob("vortex_merger_*.csv")}
    outcome = train_text(path.read_text(), *SEPARABLE, "training.target_error=1e-2", files=files).outcome
    assert outcome.verdict == "verified"
    assert outcome.error < 3 * outcome.estimated_error < 1e-2


def test_narrow_source_that_starts_late_is_not_missed():
    source = "where(t > 0.5, exp(-((x - 0.37)/0.02)^2), 0)"
    text = make_spec("x: [0, 1], t: [0, 1]", [f"u_t = 1e-9*u_xx + {source}"], "t = 0: u = 0", extra="periodic: [x],")
    solution = train_text(text, *SEPARABLE, "training.target_error=1e-3").load_solution()
    assert solution(x=0.37, t=1) == pytest.approx(0.5, rel=1e-3)


def compute_step_response(x, t):
    """The temperature of a cold rod whose end at x = 0 is held at 1 from t = 0 on."""
    wavenumbers = np.pi * np.arange(1, 3000)[:, None]
    transient = 2 / wavenumbers * np.sin(wavenumbers * x) * np.exp(-(wavenumbers**2) * np.maximum(t, 0))
    return (t > 0) * (1 - x - transient.sum(0))


@pytest.mark.parametrize(
    ("wall_value", "switch_times"),
    [("1", (0, 9)), ("where(t > 0.2 and t < 0.6, 1, 0)", (0.2, 0.6))],
    ids=["initial layer", "switched wall"],
)
def test_jump_at_a_wall_matches_the_series_solution(wall_value, switch_times):
    text = make_spec("x: [0, 1], t: [0, 1]", ["u_t = u_xx"], f"t = 0: u = 0, x = 0: 'u = {wall_value}', x = 1: u = 0")
    run = train_text(text, *SEPARABLE, "training.target_error=1e-4")
    x, t = np.random.default_rng(0).random((2, 1000))
    expected = compute_step_response(x, t - switch_times[0]) - compute_step_response(x, t - switch_times[1])
    error = np.linalg.norm(run.load_solution()(x=x, t=t) - expected) / np.linalg.norm(expected)
    assert run.outcome.verdict == "converged"
    assert error < 3 * run.outcome.estimated_error < 3e-4


def test_contradictory_conditions_are_not_called_converged():
    text = make_spec("x: [0, 1], t: [0, 1]", ["u_t + u_x = 0"], "t = 0: u = sin(pi*x)^4, boundary: u = 0")
    assert train_text(text, "training.slabs=separable", "training.steps=150").outcome.verdict == "unconverged"


def test_blow_up_is_located():
    text = make_spec("x: [0, 1], t: [0, 2]", ["u_t = u_xx + u^2"], "t = 0: u = 1, boundary: u_n = 0")
    outcome = train_text(text, *SEPARABLE).outcome
    assert outcome.verdict == "unconverged"
    assert "t from 0 to 1, 50%" in outcome.message


@pytest.mark.parametrize(
    ("equation", "conditions", "expected"),
    [
        ("u_t + u_x - u_y = 0", "x = 0: u = sin(y), y = 1: u = sin(x + 1)", "separable"),
        ("u_t + u_x + u*u_y = 0", "x = 0: u = sin(y)", False),
        ("u_t + u_x - u_y/20 = 0", "x = 0: u = sin(y), y = 0: u = sin(x)", False),
    ],
    ids=["both inflows", "nonlinear velocity", "slow inflow"],
)
def test_wall_without_a_condition_must_be_an_outflow(equation, conditions, expected):
    text = make_spec("x: [0, 1], y: [0, 1], t: [0, 0.3]", [equation], f"t = 0: u = sin(x + y), {conditions}")
    assert resolve_spec(make_problem(text)).training.slabs == expected


def test_box_of_two_dimensions_gets_separable_slabs_by_default():
    assert resolve_spec(make_problem(PLATE)).training.slabs == "separable"


def test_derivatives_are_right(plate_run):
    x, y, t = np.random.default_rng(0).random((3, 200)) * [[2], [2 * np.pi], [3]]
    values = plate_run.load_solution().evaluate({"x": x, "y": y, "t": t}, ["u_xyt", "laplacian(u)"])
    np.testing.assert_allclose(values["u"], np.sin(x) * np.cos(y) * np.cos(t), atol=1e-6)
    np.testing.assert_allclose(values["u_xyt"], np.cos(x) * np.sin(y) * np.sin(t), atol=1e-4)
    np.testing.assert_allclose(values["laplacian(u)"], -2 * values["u"], atol=1e-4)


def test_exported_module_matches_the_solution(plate_run):
    solution = plate_run.load_solution()
    rows = torch.rand(50, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) * 2
    program = torch.export.export(solution.module(), (rows[:4],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    expected = solution(**dict(zip(solution.inputs, rows.T.numpy(), strict=True)))
    np.testing.assert_allclose(program.module()(rows)[:, 0], expected, atol=1e-9)


def test_resumed_run_equals_the_uninterrupted_one(plate_run):
    checkpoints = plate_run.get_events(Checkpoint)
    resumed = train_text(PLATE, "training.steps=3000", resume=checkpoints[3 * len(checkpoints) // 4].state)
    assert (resumed.outcome.steps, resumed.weights) == (plate_run.outcome.steps, plate_run.weights)


@pytest.mark.parametrize(
    ("text", "override", "cause"),
    [
        (DECAY, "seed=0", "has parameters"),
        (HEAT, "problem.equations=u_t = u_xx + heaviside(x - 0.5)", "data jump"),
        (PLATE.replace("boundary:", "x = 2: u_x = cos(2)*cos(y)*cos(t), x = 1:"), "seed=0", "inside the region"),
        (PLATE.replace("boundary:", "x = 0 and y < 1: u_x = cos(y)*cos(t), boundary:"), "seed=0", "part of a face"),
        (PLATE.replace("*cos(t)", "*heaviside(1 - t)"), "seed=0", "do not smooth the jump"),
        (HEAT, "training.optimizer=adam", "gauss-newton"),
    ],
    ids=["family", "jump", "interior condition", "patch", "jump in a wave", "adam"],
)
def test_unsuitable_request_is_rejected(text, override, cause):
    with pytest.raises(InputError, match=cause):
        resolve_spec(make_problem(text, "training.slabs=separable", override))
