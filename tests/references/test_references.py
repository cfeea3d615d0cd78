import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erfc, ive

from pinnspec.errors import InputError
from pinnspec.problem.problem import build_problem
from pinnspec.references import evolution
from pinnspec.spec.document import load_text

NO_PARAMETERS = np.zeros(0)
BURGERS = {
    "domain": "{x: [-1, 1], t: [0, 1]}",
    "equations": "[u_t + u*u_x = 0.05*u_xx]",
    "conditions": "{t = 0: u = -sin(pi*x), boundary: u = 0}",
}
RING = {"domain": "{x: [0, 2*pi], t: [0, 1]}", "periodic": "[x]", "conditions": "{t = 0: u = sin(x)}"}


def make_reference(source, files=None, **keys):
    keys = {"reference": source, "fields": "[u]"} | keys
    text = "problem:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items())
    return build_problem(load_text(text, files=files or {})).reference


def sample_solver(solver, parameters=None, task=NO_PARAMETERS, **keys):
    keys |= {"parameters": parameters} if parameters else {}
    x, values = make_reference(f"{{solver: {solver}}}", **keys).sample_values(
        np.array(task), 400, np.random.default_rng(0)
    )
    return *x.T, *values.values()


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_an_exact_reference_uses_definitions_parameters_and_extra_points():
    keys = RING | {"equations": "[u_t + a*u_x = 0]", "parameters": "{a: [1, 3]}", "define": "{phase: x - a*t}"}
    exact = make_reference("{exact: {u: sin(phase)}}", **keys)
    x, values = exact.sample_values(np.array([2.0]), 10, np.random.default_rng(0), extra=np.array([[1.0, 0.25]]))
    assert exact.tasks is None and len(x) == 11 and x[-1].tolist() == [1, 0.25]
    assert np.allclose(values[0], np.sin(x[:, 0] - 2 * x[:, 1]))


def test_a_constant_reference_has_a_value_for_each_point():
    assert make_reference("{exact: {u: 3}}", **BURGERS).evaluate_at(np.zeros((2, 2)), np.zeros((2, 0)))[0].tolist() == [
        3,
        3,
    ]


def test_a_file_serves_the_tasks_that_it_has_rows_for():
    keys = RING | {"equations": "[u_t + a*u_x = 0]", "parameters": "{a: [1, 3]}"}
    table = make_reference("{file: r.csv}", {"r.csv": b"a,t,x,u\n3,0,1,10\n2,0,2,20\n3,1,3,30\n"}, **keys)
    rng = np.random.default_rng(0)
    x, values = table.sample_values(np.array([3.0]), 100, rng, extra=np.zeros((5, 2)))
    assert table.tasks.tolist() == [[2], [3]] and table.evaluate_at(x, np.ones((2, 1))) is None
    assert x.tolist() == [[1, 0], [3, 1]] and values[0].tolist() == [10, 30]
    assert len(table.sample_values(np.array([3.0]), 1, rng)[0]) == 1
    assert len(table.sample_values(np.array([2.5]), 100, rng)[0]) == 0


def test_cole_hopf_matches_the_bessel_series():
    x, t, u = sample_solver("cole-hopf", **BURGERS)
    n, nu = np.arange(1, 60)[:, None], 0.05
    terms = 2 * (-1.0) ** n * ive(n, 1 / (2 * np.pi * nu)) * np.exp(-nu * (n * np.pi) ** 2 * t)
    phi = ive(0, 1 / (2 * np.pi * nu)) + (terms * np.cos(n * np.pi * x)).sum(axis=0)
    assert compute_relative_error(u, 2 * nu * np.pi * (n * terms * np.sin(n * np.pi * x)).sum(axis=0) / phi) < 1e-11


def test_cole_hopf_gives_the_published_slope_of_the_shock():
    """Basdevant et al. (1986): the steepest slope is 152.00516, at t = 1.6037/pi."""
    burgers = make_reference("{solver: cole-hopf}", **BURGERS | {"equations": "[u_t + u*u_x = 0.01/pi*u_xx]"})
    u = burgers.evaluate_at(np.array([[1e-6, 1.6037 / np.pi], [0.5, 0], [0.5, 1e-9]]), np.zeros((3, 0)))[0]
    assert u == pytest.approx([-152.00516e-6, -1, -1], rel=1e-6)


def test_cole_hopf_recognises_the_equation_in_any_form_names_and_units():
    keys = {
        "domain": "{t: [5, 7], z: [0, 3]}",
        "fields": "[v]",
        "equations": "['2*v_t = diff(2*mu*v_z - 3*v^2, z)']",
        "define": "{k: pi/3, decay: exp(-mu*k^2*(t - 5))}",
        "conditions": "{t = 5: 3*v = 2*mu*k*sin(k*z)/(1.2 + cos(k*z)), z = 0: v = 0, z = 3: 0 = v}",
    }
    t, z, v = sample_solver("cole-hopf", "{mu: [0.1, 1]}", [0.3], **keys)
    k, decay = np.pi / 3, np.exp(-0.3 * (np.pi / 3) ** 2 * (t - 5))
    assert compute_relative_error(v, 0.2 * k * decay * np.sin(k * z) / (1.2 + decay * np.cos(k * z))) < 1e-10


def test_cole_hopf_takes_initial_data_that_disagree_with_a_wall():
    keys = {"domain": "{x: [0, 40], t: [0, 1]}", "conditions": "{t = 0: u = -1, boundary: u = 0}"}
    x, t, u = sample_solver("cole-hopf", equations="[u_t + u*u_x = u_xx/2]", **keys)
    right, left = (np.exp(sign * x) * erfc((-sign * x - t) / np.sqrt(2 * t)) for sign in (1, -1))
    assert compute_relative_error(u[x < 25], ((left - right) / (left + right))[x < 25]) < 1e-7


def test_the_two_solvers_agree_on_a_ring_with_drift_and_a_mean():
    keys = RING | {"equations": "[u_t + (2*u - 1)*u_x = 0.1*u_xx]", "conditions": "{t = 0: u = exp(sin(x))/2}"}
    assert compute_relative_error(sample_solver("spectral", **keys)[2], sample_solver("cole-hopf", **keys)[2]) < 1e-7


def test_spectral_matches_finite_differences_on_kinked_reaction_diffusion():
    keys = RING | {
        "equations": "[u_t = u_xx + 5*u*(1 - u)]",
        "conditions": "{t = 0: u = exp(-8*(x/pi - 1)^2)}",
    }
    times = np.array([0.05, 0.3, 1])

    def solve_finite_differences(n):
        def compute_rate(_, u):
            return (np.roll(u, 1) - 2 * u + np.roll(u, -1)) * (n / (2 * np.pi)) ** 2 + 5 * u * (1 - u)

        start = np.exp(-8 * (np.arange(n) * 2 / n - 1) ** 2)
        return solve_ivp(compute_rate, (0, 1), start, "DOP853", times, rtol=1e-10, atol=1e-12).y[:: n // 16]

    points = np.stack(np.meshgrid(np.arange(16) * np.pi / 8, times, indexing="ij"), axis=-1).reshape(-1, 2)
    actual = make_reference("{solver: spectral}", **keys).evaluate_at(points, np.zeros((48, 0)))[0]
    assert (
        compute_relative_error(
            actual, ((4 * solve_finite_differences(256) - solve_finite_differences(128)) / 3).ravel()
        )
        < 1e-7
    )


def test_spectral_carries_a_kdv_soliton():
    keys = {"domain": "{x: [-15, 15], t: [0, 1]}", "conditions": "{t = 0: u = 2/cosh(x + 2)^2}"}
    x, t, u = sample_solver("spectral", **RING | keys, equations="[u_t + 6*u*u_x + u_xxx = 0]")
    assert compute_relative_error(u, 2 / np.cosh(x + 2 - 4 * t) ** 2) < 2e-7


def test_spectral_solves_a_system():
    keys = {
        "domain": "{x: [-22, 22], t: [0, 2]}",
        "fields": "[u, v]",
        "equations": "[u_t + v_xx/2 + (u^2 + v^2)*v = 0, v_t - u_xx/2 - (u^2 + v^2)*u = 0]",
        "conditions": "{t = 0: [u = 1/cosh(x), v = 0]}",
    }
    x, t, u, v = sample_solver("spectral", **RING | keys)
    assert compute_relative_error(u + 1j * v, np.exp(0.5j * t) / np.cosh(x)) < 1e-7


def test_spectral_solves_a_forced_equation_of_second_order_in_time():
    keys = {
        "define": "{g: cos(3*t)*exp(sin(x)) + t, f: 'diff(g, t, 2) - diff(g, x, 2) + cos(x)*diff(g, x) + sin(g)'}",
        "equations": "[u_tt - u_xx + cos(x)*u_x + sin(u) = f]",
        "conditions": "{t = 0: [u = g, u_t = 1]}",
    }
    x, t, u = sample_solver("spectral", **RING | keys)
    assert compute_relative_error(u, np.cos(3 * t) * np.exp(np.sin(x)) + t) < 1e-7


@pytest.mark.parametrize("cache", [evolution.CACHE_BYTES, 0])
def test_solver_uses_the_parameters_of_each_row(monkeypatch, cache):
    monkeypatch.setattr(evolution, "CACHE_BYTES", cache)
    keys = {"domain": "{x: [0, L], t: [0, 1]}", "conditions": "{t = 0: u = sin(2*pi*x/L)}", "parameters": "{L: [4, 8]}"}
    heat = make_reference("{solver: spectral}", **RING | keys, equations="[u_t = u_xx]")
    x, length = np.random.default_rng(0).random((6, 2)), np.array([4.0, 8, 4, 6, 8, 6])
    expected = np.sin(2 * np.pi * x[:, 0] / length) * np.exp(-((2 * np.pi / length) ** 2) * x[:, 1])
    for _ in range(2):
        assert compute_relative_error(heat.evaluate_at(x, length[:, None])[0], expected) < 1e-10


@pytest.mark.parametrize("shape", [(0,), (0, 0), (2, 0), (3, 1)])
def test_a_solver_needs_a_row_of_parameters_for_each_point(shape):
    with pytest.raises(ValueError, match="a row of parameters each"):
        make_reference("{solver: spectral}", **RING, equations="[u_t = u_xx]").evaluate_at(
            np.full((3, 2), 0.5), np.zeros(shape)
        )


@pytest.mark.parametrize(
    ("source", "keys", "cause"),
    [
        ("{exact: {v: x}}", BURGERS, "not a field"),
        ("{exact: {u: u_x}}", BURGERS, "not `u_x`"),
        ("{exact: {u: y}}", BURGERS, "`y`"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t = u_xx]"}, "solves only"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t + u*u_x = u_xx + 1]"}, "solves only"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t + u*u_x = (2 + x)*u_xx]"}, "solves only"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t + u*u_x = -u_xx]"}, "positive viscosity"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t + u*u_x = 1e-12*u_xx]"}, "cannot"),
        ("{solver: cole-hopf}", BURGERS | {"equations": "[u_t + (u + 1)*u_x = u_xx]"}, "no drift"),
        ("{solver: cole-hopf}", BURGERS | {"conditions": "{t = 0: u = x, boundary: u = x}"}, "both ends"),
        ("{solver: cole-hopf}", BURGERS | {"conditions": "{t = 0: u = x, boundary: u_x = 0}"}, "both ends"),
        ("{solver: cole-hopf}", BURGERS | {"conditions": "{t = 0: u = x, x = 1: u = 0}"}, "both ends"),
        ("{solver: cole-hopf}", BURGERS | {"conditions": "{t = 0: u = sign(x - 0.3), boundary: u = 0}"}, "jump"),
        ("{solver: cole-hopf}", BURGERS | {"conditions": "{t = 1: u = x, boundary: u = 0}"}, "initial time"),
        ("{solver: spectral}", BURGERS, "periodic"),
        ("{solver: spectral}", {"domain": "{x: [0, 1]}", "equations": "[u_xx = 1]"}, "time and one interval"),
        ("{solver: spectral}", RING | {"equations": "[u_xx = u]"}, "time derivative"),
        ("{solver: spectral}", RING | {"equations": "[u_t = u_xxt + u_x]"}, "explicitly"),
        ("{solver: spectral}", RING | {"equations": "[u_tt = u_xx]"}, "`u_t`"),
        ("{solver: spectral}", RING | {"equations": "[u_t = u^2*u_xx]"}, "linear"),
        ("{solver: spectral}", RING | {"equations": "[u_t = D*u_xx]", "unknowns": "{D: 1}"}, "unknown"),
        ("{solver: spectral}", RING | {"equations": "[u_t = u_xx + 9*u^2]"}, "blows up"),
    ],
)
def test_a_reference_that_does_not_suit_the_problem_is_a_located_error(source, keys, cause):
    with pytest.raises(InputError, match=cause) as caught:
        make_reference(source, **keys).sample_values(NO_PARAMETERS, 10, np.random.default_rng(0))
    assert caught.value.remarks[0].line == 2
