"""Eigenvalue problems, against closed forms."""

import numpy as np
import pytest
import torch
from scipy.special import jn_zeros
from tests.problems import train_text

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.runner.fingerprints import compute_fingerprint
from pinnspec.spec.document import load, load_text
from pinnspec.training.events import Checkpoint


def make_text(equation="-u_xx = lam*u", conditions="boundary: u = 0", request="count: 3", extra="", domain="[0, 1]"):
    return (
        f"problem:\n  domain: {{x: {domain}}}\n  fields: u\n  eigenvalues: {{lam: {{{request}}}}}\n"
        f"  equations: ['{equation}']\n  conditions: {{{conditions}}}\n  {extra}\n"
    )


@pytest.fixture(scope="module")
def string_run():
    return train_text(make_text(), "training.steps=3")


def test_bundled_drum_has_bessel_frequencies_and_orthonormal_degenerate_modes():
    run = train_text(load("membrane_modes").text, "training.steps=3")
    zeros = [jn_zeros(order, 2) for order in range(3)]
    expected = [zeros[0][0], zeros[1][0], zeros[1][0], zeros[2][0], zeros[2][0], zeros[0][1]]
    assert run.outcome.eigenvalues["omega"] == pytest.approx(expected, rel=1e-5)
    assert (run.outcome.verdict, run.outcome.unknowns) == ("converged", {})
    nodes, weights = np.polynomial.legendre.leggauss(24)
    radius, angle = np.meshgrid((nodes + 1) / 2, np.linspace(0, 2 * np.pi, 32, endpoint=False))
    mode = np.arange(1, 7)[:, None, None]
    values = run.load_solution()(x=radius * np.cos(angle), y=radius * np.sin(angle), mode=mode)
    gram = np.einsum("iab,jab,ab->ij", values, values, radius * weights * np.pi / 32)
    np.testing.assert_allclose(gram, np.eye(6), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"conditions": "boundary: u_x = 0"}, [0, np.pi**2, 4 * np.pi**2]),
        ({"request": "count: 2, near: 100*pi^2 + 30"}, [100 * np.pi**2, 121 * np.pi**2]),
        ({"equation": "-u_xx + 6*u_x - 500*u = lam*u"}, np.pi**2 * np.array([1, 4, 9]) - 491),
        ({"equation": "-1e-30*u_xx = 1e-12*lam*u", "domain": "[0, 1e-9]"}, np.pi**2 * np.array([1, 4, 9])),
        ({"equation": "-u_xx = 1e-20*lam*u"}, 1e20 * np.pi**2 * np.array([1, 4, 9])),
        ({"equation": "u = lam*integral(min(x, s)*u(s), s, 0, 1)", "conditions": ""}, (np.pi * np.arange(0.5, 3)) ** 2),
    ],
    ids=["zero", "near", "negative and not symmetric", "small units", "large eigenvalues", "integral"],
)
def test_eigenvalues_match_closed_forms(options, expected):
    check(load_text(make_text(**options)))
    outcome = train_text(make_text(**options), "training.steps=4").outcome
    assert outcome.verdict == "converged"
    assert outcome.eigenvalues["lam"] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_estimate_follows_the_error_of_an_unresolved_basis():
    text = make_text("-u_xx + x^2*u = lam*u", domain="[-12, 12]")
    run = train_text(text, "training.steps=2")
    x = np.linspace(-12, 12, 2001)
    expected = (2 * x**2 - 1) * np.exp(-(x**2) / 2) / (2 * np.pi**0.5) ** 0.5
    error = np.linalg.norm(run.load_solution()(x=x, mode=3) - expected) / np.linalg.norm(expected)
    assert error > 1e-6
    assert error / 10 < run.outcome.estimated_error < 30 * error


def test_modes_are_evaluated_and_exported_by_number(string_run):
    solution = string_run.load_solution()
    x = np.linspace(0, 1, 7)
    np.testing.assert_allclose(solution(x=x, mode=2), 2**0.5 * np.sin(2 * np.pi * x), atol=1e-6)
    assert solution.evaluate({"x": 0.5, "mode": [3, 1]}, ["lam"])["lam"] == pytest.approx([9 * np.pi**2, np.pi**2])
    assert solution.eigenvalues["lam"] == pytest.approx(string_run.outcome.eigenvalues["lam"])
    exported = solution.module()(torch.tensor([[0.25, 2.0], [0.5, 1.0]], dtype=torch.float64))
    np.testing.assert_allclose(exported[:, 0], 2**0.5, atol=1e-6)
    for mode in (0, 1.5, 4):
        with pytest.raises(InputError, match="whole number from 1 to 3"):
            solution.evaluate({"x": 0.5, "mode": mode})


def test_resuming_gives_the_same_modes(string_run):
    state = train_text(make_text(), "training.steps=1").get_events(Checkpoint)[-1].state
    resumed = train_text(make_text(), "training.steps=3", resume=state)
    assert resumed.outcome.eigenvalues == string_run.outcome.eigenvalues
    assert resumed.outcome.estimated_error == string_run.outcome.estimated_error


def test_complex_eigenvalues_are_not_called_converged():
    outcome = train_text(make_text("-u_xx + 9*u_x = lam*u", "", extra="periodic: x"), "training.steps=2").outcome
    assert outcome.verdict == "unconverged"
    assert "complex eigenvalue 39.478" in outcome.message


def test_the_request_is_part_of_the_fingerprint():
    requests = ("count: 3", "count: 3, near: 50")
    assert len({compute_fingerprint(check(load_text(make_text(request=request)))) for request in requests}) == 2


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ({"equation": "-u_xx = lam*u + u^3"}, "spec.yaml:5: .*not linear and homogeneous"),
        ({"conditions": "boundary: u = 1"}, "spec.yaml:6: .*not linear and homogeneous"),
        ({"equation": "-u_xx = (lam + lam^2)*u"}, "not linear in `lam`"),
        ({"equation": "-u_xx = u"}, "No equation or condition holds"),
        ({"conditions": "x = 0: u = 0"}, "condition is missing"),
        ({"extra": "parameters: {a: [1, 2]}"}, "spec.yaml:7: .*sweep"),
    ],
)
def test_unsupported_problems_are_rejected(options, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        check(load_text(make_text(**options)))
