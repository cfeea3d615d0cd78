"""Unusual scales and structures must not spoil a sound problem."""

import numpy as np
import pytest
from tests.problems import format_ode, format_problem, make_problem, train_text

from pinnspec import system_limits
from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.training.events import Note

SMALL = ("model.width=8", "model.depth=2")


SLAB = format_problem(
    "domain: {x: [0, 1], t: [0, 0.2]}",
    "fields: [u]",
    "equations: [u_t = u_xx]",
    "conditions: {t = 0: u = 1, boundary: u = 0}",
)


def test_a_thin_domain_cannot_hide_the_terms_that_matter(device):
    text = format_problem(
        "domain: {x: [0, 1], y: [0, 0.0005]}",
        "fields: [u]",
        "equations: [laplacian(u) = 25*u]",
        "conditions: {x = 0: u = 1, x = 1: u = 0, y = 0 or y = 0.0005: u_n = 0}",
    )
    run = train_text(text, *SMALL, "training.steps=24", device=device)
    is_accurate = run.load_solution()(x=0.5, y=0) == pytest.approx(np.sinh(2.5) / np.sinh(5), rel=0.02)
    assert run.outcome.verdict == ("converged" if is_accurate else "unconverged")


def test_a_solution_that_hardly_changes_is_not_held_to_its_weakest_term(device):
    text = format_problem(
        "domain: {x: [0, 1], t: [0, 0.1]}",
        "fields: [u]",
        "equations: [u_t = 1e-6*u_xx]",
        "conditions: {t = 0: u = x^2, boundary: u = x^2}",
    )
    assert train_text(text, *SMALL, "training.steps=24", device=device).outcome.verdict == "converged"


def test_a_quenched_slab_is_solved_despite_its_corners(device):
    run = train_text(SLAB, "training.steps=24", device=device)
    x, t = np.meshgrid(np.linspace(0, 1, 41), np.linspace(0.005, 0.2, 40))
    series = sum(4 / k * np.sin(k * x) * np.exp(-(k**2) * t) for k in np.pi * np.arange(1, 40, 2))
    assert np.abs(run.load_solution()(x=x, t=t) - series).max() < 1e-3
    assert run.outcome.verdict == "converged"


def test_a_run_must_fit_in_its_container(tmp_path, monkeypatch):
    limit, slab = tmp_path / "memory.max", make_problem(SLAB, "training.device=cpu")
    (tmp_path / "cgroup").write_text("0::/\n")
    monkeypatch.setattr(system_limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(system_limits, "CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    limit.write_text("max\n")
    assert resolve_spec(slab).model.kind == "pinn"
    limit.write_text("100000000\n")
    with pytest.raises(InputError, match=r"cpu has 0\.1 GB"):
        resolve_spec(slab)


def test_many_parameters_need_no_grid():
    names = [f"a{i}" for i in range(12)]
    ranges = ", ".join(f"{name}: {{range: [0, 1]}}" for name in names)
    assert (
        resolve_spec(
            make_problem(format_ode(f"u_t = {' + '.join(names)}", "u = 1", f"parameters: {{{ranges}}}"))
        ).model.kind
        == "linear"
    )


def test_a_condition_that_a_constraint_meets_up_to_rounding_does_no_harm(device):
    text = format_problem(
        "domain: {x: [0, 1]}",
        "fields: [{name: u, constraint: u = sin(pi*x)*network}]",
        "equations: [u_xx = -2]",
        "conditions: {x = 0: u = 0, x = 1: u = 0}",
    )
    assert train_text(text, *SMALL, "training.steps=30", device=device).load_solution()(x=0.5) == pytest.approx(
        0.25, rel=1e-3
    )


def test_an_amplitude_may_span_decades(device):
    text = format_ode("u_t = -u", "u = A", "parameters: {A: {range: [1e-4, 1e4], scale: log}}")
    amplitudes = np.geomspace(1e-4, 1e4, 7)
    found = train_text(text, "model.width=4", "model.depth=2", "training.steps=24", device=device).load_solution()(
        t=1, A=amplitudes
    )
    assert found / amplitudes == pytest.approx(np.exp(-1), rel=1e-2)


def test_a_whole_exponent_keeps_a_negative_base(device):
    text = format_ode("u_t = u^n", "u = -0.5", "parameters: {n: {range: [2, 3], train: [2, 3], test: [2.5]}}")
    solution = train_text(text, "model.width=4", "model.depth=2", "training.steps=24", device=device).load_solution()
    assert solution(t=1, n=[2, 3]) == pytest.approx([-1 / 3, -(0.5**0.5)], rel=1e-2)


def test_a_window_leaves_out_conditions_at_later_times(device):
    text = format_problem(
        "domain: {x: [0, 1], t: [0, 10]}",
        "fields: [u]",
        "equations: [u_tt = u_xx]",
        "conditions: {t = 0: [u = 0, u_t = 0], x = 1: u = 0, x = 0 and t < 5: u = 0, x = 0 and t >= 5: u = sin(pi*t)}",
    )
    assert min(train_text(text, *SMALL, "training.steps=9", device=device).get_curve("residual")) < 1e-2


def test_adam_works_in_extreme_units(device):
    text = format_problem(
        "domain: {x: [0, 1e-6]}",
        "fields: [n]",
        "equations: [1e-3*n_xx = 1e-17*n^2]",
        "conditions: {x = 0: n = 1e24, x = 1e-6: n = 0}",
    )
    losses = train_text(
        text, *SMALL, "training={optimizer: {kind: adam, every: 20}, steps: 60}", device=device
    ).get_curve("loss")
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("equation", "unknowns", "message"),
    [
        ("u_t = -a*b*u", "{a: {initial: 1}, b: {initial: 5}}", "do not determine `a` and `b`"),
        ("u_t = -a*u", "{a: {initial: 1, range: [0.1, 1.6]}}", "a has run into its bound"),
    ],
)
def test_verdict_is_unconverged_for_unidentifiable_or_bounded_unknowns(equation, unknowns, message, device):
    t = np.linspace(0.02, 1, 40)
    u = np.exp(-2 * t) + 0.01 * np.random.default_rng(0).standard_normal(len(t))
    files = {"d.csv": ("t,u\n" + "".join(f"{a},{b}\n" for a, b in zip(t, u, strict=True))).encode()}
    text = format_ode(equation, "u = 1", f"unknowns: {unknowns}", "data: [{file: d.csv}]")
    outcome = train_text(text, *SMALL, "training.steps=60", files=files, device=device).outcome
    assert outcome.verdict == "unconverged" and message in outcome.message


def test_scales_follow_a_field_that_is_far_smaller_than_estimated(device):
    text = format_problem(
        "domain: {x: [0, 1]}",
        "fields: [u]",
        "define: {exact: 1e-3*(2 + cos(pi*x))}",
        "equations: ['u_xx - 1e10*u^3 = diff(diff(exact, x), x) - 1e10*exact^3']",
        "conditions: {boundary: u_x = 0}",
    )
    run = train_text(text, "training.steps=120", device=device)
    assert any("scales now follow" in note.text for note in run.get_events(Note))
    assert run.outcome.verdict == "converged"
    assert run.load_solution()(x=0.5) == pytest.approx(2e-3, rel=1e-5)
