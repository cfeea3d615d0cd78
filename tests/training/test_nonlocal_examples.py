"""Solves problems with integrals, point values and delays."""

import pytest
from tests.problems import make_problem, train_text

from pinnspec.checks import check
from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.spec.document import load, load_text


def make_text(equation, conditions, domain="t: [0, 40]", extra=""):
    head = f"problem:\n  domain: {{{domain}}}\n  fields: y\n"
    return f"{head}  equations: ['{equation}']\n  conditions: {{{conditions}}}\n  {extra}"


@pytest.mark.parametrize(
    ("name", "max_error"), [("normalized_density", 1e-5), ("fading_memory", 1e-6), ("delayed_feedback", 1e-3)]
)
def test_bundled_examples_are_solved_and_their_errors_estimated(name, max_error):
    overrides = ("model.width=6", "model.depth=2", "points.count=100") if name == "fading_memory" else ()
    outcome = train_text(load(name).text, "training.steps=15", "training.window=false", *overrides).outcome
    assert outcome.verdict == "verified"
    assert outcome.error < max_error
    assert outcome.error / 10 < max(outcome.estimated_error, 1e-10) < max(100 * outcome.error, 1e-8)


@pytest.mark.parametrize(
    ("term", "has_window"),
    [("y(t/2)", True), ("integral(y(s), s, 0, t)", True), ("y(40 - t)", False), ("integral(y, t)", False)],
)
def test_the_time_window_is_used_only_if_no_term_needs_a_later_time(term, has_window):
    training = resolve_spec(make_problem(make_text(f"y_t = -y + {term}/100", "t = 0: y = 1"))).training
    assert (training.window, training.slabs) == (has_window, False)


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        (make_text("y_t = y(t - 1)", "t = 0: y = 1"), "spec.yaml:4: .*outside the domain. Give the history"),
        (make_text("y_t = y(t + 1)", "t <= 0: y = 1"), r"at t = 40\.\d+, which is outside"),
        (
            make_text(
                "laplacian(y) = integral(y, x)", "boundary: y = 1", "x: [-1, 1], z: [-1, 1]", "region: x^2 + z^2 < 1"
            ),
            "outside the domain",
        ),
    ],
    ids=["no history", "advance", "beyond a curved boundary"],
)
def test_fields_outside_the_domain_are_rejected(text, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        check(load_text(text))


def test_an_integral_in_the_flux_across_an_interface_is_rejected():
    text = make_text("diff(where(x < 0.5, 1, 3)*integral(y)*y_x, x) = 0", "boundary: y = x", "x: [0, 1]")
    with pytest.raises(InputError, match="flux across a jump"):
        check(load_text(text))


def test_an_integral_may_replace_a_condition():
    assert check(load_text(make_text("y_xx = 1", "x = 0: [y_x = 0, integral(y) = 1]", "x: [0, 1]"))).notes == ()
