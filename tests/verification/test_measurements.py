"""Fits to measurements, against SciPy's nonlinear least squares on closed forms."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from tests.problems import train_text

from pinnspec.training.events import Checkpoint

SMALL = ("model.width=8", "model.depth=2", "points.count=150")
T = np.linspace(0.02, 1, 50)
NOISE = np.random.default_rng(1).standard_normal(len(T))
DECAY = np.exp(-2 * T) + 0.01 * NOISE


def fit(equation, unknowns, t, y, *, fields="y", conditions="t = 0: y = 1", end=1, steps=150, **options):
    text = (
        f"problem: {{domain: {{t: [0, {end}]}}, fields: {fields}, unknowns: {{{unknowns}}}, equations: ['{equation}'], "
        f"conditions: {{{conditions}}}, data: d.csv}}"
    )
    rows = "".join(f"{time:.17g},{value:.17g}\n" for time, value in zip(t, y, strict=True))
    return train_text(text, *SMALL, f"training.steps={steps}", files={"d.csv": f"t,y\n{rows}".encode()}, **options)


def assert_matches_least_squares(outcome, function, t, y, guess):
    values, covariance = curve_fit(function, t, y, guess)
    errors = np.sqrt(covariance.diagonal())
    assert outcome.verdict == "converged"
    assert (abs(list(outcome.unknowns.values()) - values) < 0.1 * errors).all()
    assert list(outcome.standard_errors.values()) == pytest.approx(errors, rel=0.02)


def test_growth_from_a_tiny_value_matches_least_squares():
    def compute_logistic(t, rate, capacity):
        return capacity / (1 + (capacity / 1e-4 - 1) * np.exp(-rate * t))

    y = compute_logistic(20 * T, 1, 1) + 0.05 * NOISE
    run = fit("y_t = r*y*(1 - y/K)", "r: 0.7, K: 0.8", 20 * T, y, conditions="t = 0: y = 1e-4", end=20, steps=300)
    assert_matches_least_squares(run.outcome, compute_logistic, 20 * T, y, [1, 1])


@pytest.mark.parametrize("factor", [1e-9, -1e9])
def test_an_unknown_may_be_nine_orders_from_its_initial_value(factor):
    run = fit(f"y_t = -{factor}*k*y", "k: 1", T, DECAY)
    assert_matches_least_squares(run.outcome, lambda t, k: np.exp(-factor * k * t), T, DECAY, [2 / factor])
    solution = run.load_solution()
    assert solution.unknowns == pytest.approx(run.outcome.unknowns)
    assert solution.evaluate({"t": 0.5}, ["k"])["k"] == pytest.approx(run.outcome.unknowns["k"])


def test_a_resumed_fit_keeps_its_initial_values_and_ends_the_same():
    arguments = ("y_t = -1e-9*k*y", "k: 1", T, DECAY)
    state = fit(*arguments, steps=3).get_events(Checkpoint)[-1].state
    assert fit(*arguments, steps=6, resume=state).outcome.unknowns == fit(*arguments, steps=6).outcome.unknowns


def test_outliers_are_reported_by_line_and_left_out():
    y = DECAY.copy()
    y[[10, 30]] = -999, 0.9
    outcome = fit("y_t = -k*y", "k: 1", T, y).outcome
    assert "2 gross outliers, at lines 12, 32." in outcome.message
    assert_matches_least_squares(
        outcome, lambda t, k: np.exp(-k * t), np.delete(T, [10, 30]), np.delete(y, [10, 30]), 2
    )


def test_a_single_reading_gives_no_standard_error():
    outcome = fit("y_t = -k*y", "k: 1", [0.5], [0.37], steps=45).outcome
    assert outcome.unknowns["k"] == pytest.approx(-2 * np.log(0.37), rel=1e-5)
    assert (outcome.verdict, outcome.standard_errors) == ("converged", {})


def test_an_unknown_that_is_zero_is_determined():
    outcome = fit("y_t = c - k*y", "k: 1, c: 1", T, np.exp(-2 * T), steps=45).outcome
    assert outcome.verdict == "converged"
    assert outcome.unknowns == pytest.approx({"k": 2, "c": 0}, abs=1e-5)


def test_a_wrong_model_is_not_called_converged():
    outcome = fit("y_t = -k*y", "k: 1", T, 1 / (1 + 5 * T) + 0.01 * NOISE).outcome
    assert outcome.cause == "no-solution"
    assert "systematic" in outcome.message


def test_an_unknown_source_is_smoothed_and_its_estimate_includes_the_noise():
    y = np.sin(np.pi * T) + 0.005 * NOISE
    run = fit("-y_tt = f", "", T, y, fields="[y, f]", conditions="t = 0 or t = 1: y = 0")
    expected = np.pi**2 * np.sin(np.pi * T)
    error = np.linalg.norm(run.load_solution()(t=T)["f"] - expected) / np.linalg.norm(expected)
    assert run.outcome.verdict == "converged"
    assert error < 0.1
    assert error / 3 < run.outcome.estimated_errors["f"] < 3 * error


def test_a_field_that_is_determined_up_to_a_factor_is_flagged():
    fields = "[y, {name: k, positive: true}]"
    conditions = "t = 0: y = 0, t = 1: y = 1"
    outcome = fit(
        "diff(k*y_t, t) = 0", "", T, np.log2(1 + T) + 1e-3 * NOISE, fields=fields, conditions=conditions
    ).outcome
    assert outcome.cause == "not-unique"
    assert "`k`" in outcome.message
