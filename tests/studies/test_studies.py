import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from tests.solution.exact_source import make_evaluator

from pinnspec.errors import InputError
from pinnspec.io.study_rows import iterate_study_rows
from pinnspec.studies import propagation
from pinnspec.studies.calibration import calibrate_parameters
from pinnspec.studies.optimization import find_optimum
from pinnspec.studies.propagation import propagate_uncertainty

X = np.linspace(0, 1, 25)
NOISE = np.random.default_rng(0).normal(size=(2, len(X)))
DECAY = "a*exp(-b*x)"


def make_family(*formulas, **keys):
    keys = {"parameters": "{a: [0.5, 4], b: {range: [0.1, 10], scale: log}}"} | keys
    return make_evaluator(keys.pop("domain", "{x: [0, 1]}"), *formulas, **keys)


def calibrate_columns(evaluator, find, at=None, **columns):
    rows = (",".join(map(repr, row)).replace("nan", "") for row in np.column_stack(list(columns.values())).tolist())
    return calibrate_parameters(evaluator, "\n".join([",".join(columns), *rows]).encode(), "data.csv", find, at or {})


def test_fit_and_standard_errors_match_least_squares():
    measured = 2 * np.exp(-3 * X) + 0.01 * NOISE[0]
    expected, covariance = curve_fit(lambda x, a, b: a * np.exp(-b * x), X, measured, [1, 1])
    result = calibrate_columns(make_family(DECAY), ["a", "b"], x=X, u=measured)
    assert list(result.unknowns.values()) == pytest.approx(expected, rel=1e-6)
    assert list(result.standard_errors.values()) == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-4)
    assert result.warnings == []


def test_standard_error_includes_the_solution_error():
    result = calibrate_columns(make_family(DECAY, error="0.01*exp(-b*x)"), ["a"], {"b": 3}, x=X, u=2 * np.exp(-3 * X))
    assert result.standard_errors["a"] == pytest.approx(0.01, rel=1e-4) == result.surrogate_errors["a"]


def test_columns_in_different_units_are_weighted_by_their_noise():
    evaluator = make_family("a*x", "1e6*a*x", fields="[u, p]")
    result = calibrate_columns(evaluator, ["a"], {"b": 1}, x=X, u=2 * X + 1e-3 * NOISE[0], p=2e6 * X + 1e5 * NOISE[1])
    assert result.unknowns["a"] == pytest.approx(2, abs=1e-3)
    assert result.standard_errors["a"] == pytest.approx(1e-3 / np.linalg.norm(X), rel=0.3)


def test_outputs_can_be_measured_at_several_settings():
    b = np.array([0.5, 1, 2, 4])
    evaluator = make_family(DECAY, outputs="{total: {integral: u}}")
    assert calibrate_columns(evaluator, ["a"], b=b, total=-3 * np.expm1(-b) / b).unknowns["a"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("formula", "find", "at", "measured", "warning"),
    [
        (DECAY, ["a"], {"b": 3}, 5 * np.exp(-3 * X), "upper edge"),
        ("exp(-a*b*x)", ["a", "b"], {}, np.exp(-3 * X), "do not determine `a` and `b`"),
        ("a*x", ["a", "b"], {}, 2 * X, "do not determine `b`."),
        ("(a - 2)^2*x", ["a"], {"b": 1}, X, "fits as well"),
    ],
)
def test_unreliable_fit_has_a_warning(formula, find, at, measured, warning):
    result = calibrate_columns(make_family(formula), find, at, x=X, u=measured + 1e-3 * NOISE[0])
    assert [warning in text for text in result.warnings].count(True) == 1


@pytest.mark.parametrize(
    ("find", "at", "columns", "cause"),
    [
        (["c"], {}, {"x": X, "u": X}, "not one of the run's `parameters`"),
        (["a"], {}, {"x": X, "u": X}, "--at b=VALUE"),
        (["a"], {"a": 1, "b": 1}, {"x": X, "u": X}, "both varied and fixed"),
        (["a"], {"b": 1}, {"x": X, "v": X}, "no column"),
        (["a"], {"b": 1}, {"x": [0, 2], "u": [1, 1]}, "data.csv:3: the point is outside"),
        (["a"], {"b": 1}, {"x": [0, np.nan], "u": [1, 1]}, "data.csv:3: the value of x is missing"),
        (["a", "b"], {}, {"x": [0], "u": [1]}, "cannot determine 2"),
    ],
)
def test_invalid_calibration_is_rejected(find, at, columns, cause):
    with pytest.raises(InputError, match=cause):
        calibrate_columns(make_family(DECAY), find, at, **columns)


@pytest.mark.parametrize("constraint", ["a + 2*b <= 4", "4 = a + 2*b", "1 < a + 2*b < 4"])
def test_constrained_optimum_matches_lagrange(constraint):
    result = find_optimum(make_family("2*a*b*x"), "maximize", "integral(u)", [constraint], {})
    assert result.parameters == pytest.approx({"a": 2, "b": 1}, rel=1e-4)
    assert result.value == pytest.approx(2, rel=1e-7) and list(result.slacks.values())[-1] == 0 and not result.warnings


@pytest.mark.parametrize("at", [{"b": 10}, {}])
def test_error_of_an_active_constraint_moves_the_optimal_value(at):
    evaluator = make_family("a^2*b*x", error="0.2*x")
    result = find_optimum(evaluator, "minimize", "a", ["u(1) >= 40", "u(1) < 90"], at)
    assert result.value == pytest.approx(2)
    assert result.value_error == pytest.approx(2 - np.sqrt(3.98), rel=1e-2)


def test_exact_optimal_value_is_printed_without_an_error():
    result = find_optimum(make_family(DECAY, error="0.01*x"), "minimize", "a", ["u(0) > 0"], {"b": 1})
    assert next(iterate_study_rows("optimize", result.to_json())) == ("minimum of a", "0.5")


def test_global_minimum_is_found_among_local_ones():
    result = find_optimum(make_family("x*((a - 3.3)^2/9 - cos(9*(a - 3.3)))"), "minimize", "u(1)", [], {"b": 1})
    assert result.parameters == pytest.approx({"a": 3.3}, abs=1e-5) and result.value == pytest.approx(-1)


def test_time_is_optimized_and_an_edge_is_reported():
    result = find_optimum(make_family("a*t*exp(-b*t)", domain="{t: [0, 2]}"), "maximize", "u", [], {"b": 2})
    assert result.parameters == pytest.approx({"a": 4, "t": 0.5}, rel=1e-5)
    assert ["a = 4 is at the upper edge" in text for text in result.warnings] == [True]


@pytest.mark.parametrize(
    ("constraints", "at", "cause"),
    [
        (["u(0) > 5"], {}, "a = 4.*misses `u\\(0\\) > 5` by 1"),
        (["a"], {}, "not an inequality"),
        ([], {"a": 1, "b": 1}, "Nothing"),
    ],
)
def test_invalid_optimization_is_rejected(constraints, at, cause):
    with pytest.raises(InputError, match=cause):
        find_optimum(make_family(DECAY), "minimize", "u(1)", constraints, at)


@pytest.mark.parametrize("tolerance", [propagation.INTERPOLATION_TOLERANCE, 0])
def test_ishigami_function_has_its_known_moments_and_indices(monkeypatch, tolerance):
    monkeypatch.setattr(propagation, "INTERPOLATION_TOLERANCE", tolerance)
    formula = "x*(sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a))"
    evaluator = make_family(formula, parameters="{a: [-4, 4], b: [-4, 4], c: [-4, 4]}")
    result = propagate_uncertainty(evaluator, "u(1)", dict.fromkeys("abc", "uniform(-pi, pi)"), {}, 2**16)
    first, second, interaction = (1 + 0.02 * np.pi**4) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    variance = first + second + interaction
    assert (result.mean, result.std) == pytest.approx((3.5, np.sqrt(variance)), rel=1e-3)
    expected = np.array([[first + interaction, second, interaction], [first, second, 0]]) / variance
    np.testing.assert_allclose(
        [list(result.sobol.values()), list(result.sobol_first_order.values())], expected, atol=0.01
    )


def test_quantiles_match_the_distributions():
    evaluator = make_family("a + b*x")
    for text, vary, at, distribution in (
        ("u(0)", {"a": "normal(2, 0.2)"}, {"b": 1}, stats.norm(2, 0.2)),
        ("u(1) - a", {"b": "lognormal(1, 0.3)"}, {"a": 1}, stats.lognorm(0.3)),
    ):
        result = propagate_uncertainty(evaluator, text, vary, at, None)
        assert list(result.quantiles.values()) == pytest.approx(distribution.ppf(propagation.PROBABILITIES), rel=1e-3)
        assert result.mean == pytest.approx(distribution.mean(), rel=1e-4) and not result.warnings


def test_truncated_distribution_has_a_warning():
    result = propagate_uncertainty(make_family(DECAY), "u(0)", {"a": "normal(3, 0.5)"}, {"b": 1}, None)
    assert result.mean == pytest.approx(stats.truncnorm(-5, 2, 3, 0.5).mean(), rel=1e-4)
    assert "2.3% outside" in result.warnings[0]


@pytest.mark.parametrize(
    ("vary", "at", "cause"),
    [
        ({"a": "normal(4, 1)"}, {"b": 1}, "wider range"),
        ({"a": "normal(2, 0)"}, {"b": 1}, "no positive width"),
        ({"a": "beta(1, 2)"}, {"b": 1}, "not one of"),
        ({"a": "normal(b, 1)"}, {"b": 1}, "constants"),
        ({"a": "uniform(1, 2)"}, {}, "no value of `b`"),
        ({}, {"a": 1, "b": 1}, "at least one"),
    ],
)
def test_invalid_propagation_is_rejected(vary, at, cause):
    with pytest.raises(InputError, match=cause):
        propagate_uncertainty(make_family(DECAY), "u(0)", vary, at, None)
