"""A run that has not solved its problem must say so and say why, and an accurate run must not raise an alarm."""

import numpy as np
import pytest
from tests.problems import format_ode, format_problem, train_text

SMALL = ("model.width=8", "model.depth=2")


def format_interval_problem(equation, conditions, *more, domain="[0, 1]"):
    lines = [f"domain: {{x: {domain}}}", "fields: [u]", f"equations: ['{equation}']", f"conditions: {{{conditions}}}"]
    return format_problem(*lines, *more)


def compute_relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("text", "cause", "message"),
    [
        (format_interval_problem("-u_xx = cos(pi*x) + 0.001", "boundary: u_n = 0"), "no-solution", "balance"),
        (format_interval_problem("u_xx + pi^2*u = sin(2*pi*x)", "boundary: u = 0"), "not-unique", "resonance"),
        (
            format_interval_problem("0.025*u_xx = x*u_x", "x = -1: u = 1, x = 1: u = 3", domain="[-1, 1]"),
            "ill-conditioned",
            "amplifies",
        ),
        (format_interval_problem("u_xx + 400^2*u = 0", "x = 0: u = 1, x = 1: u = 0"), "out-of-time", "--steps"),
        (
            format_problem(
                "domain: {x: [0, 1], y: [0, 1]}",
                "fields: [u]",
                "equations: [u_x + u_y = 0]",
                "conditions: {y = 0: u = sin(3*x)}",
            ),
            "not-unique",
            "inflow",
        ),
    ],
    ids=["unbalanced fluxes", "resonance", "exponentially small terms", "unresolved waves", "missing inflow"],
)
def test_an_unconverged_run_names_its_cause(text, cause, message, device):
    outcome = train_text(text, "training.steps=18", device=device).outcome
    assert (outcome.verdict, outcome.cause) == ("unconverged", cause)
    assert message in outcome.message


def test_a_nonlinear_run_that_has_barely_started_is_out_of_time(device):
    text = format_problem(
        "domain: {x: [-1, 1], t: [0, 1]}",
        "fields: [u]",
        "equations: [u_t + u*u_x = 0.01/pi*u_xx]",
        "conditions: {t = 0: u = -sin(pi*x), boundary: u = 0}",
    )
    assert train_text(text, "training.steps=1", device=device).outcome.cause == "out-of-time"


def test_a_source_between_the_training_points_is_counted(device):
    text = format_interval_problem("-u_xx = 1 + where(abs(x - 0.37) < 1e-7, 5e6, 0)", "boundary: u = 0")
    run = train_text(text, *SMALL, "training.steps=9", device=device)
    x = np.linspace(0, 1, 201)
    error = compute_relative_error(run.load_solution()(x=x), x * (1 - x) / 2 + np.minimum(0.63 * x, 0.37 * (1 - x)))
    assert error > 0.3
    assert run.outcome.verdict == "unconverged"
    assert run.outcome.estimated_error == pytest.approx(error, rel=0.5)


def test_a_narrow_feature_of_a_condition_is_counted(device):
    text = format_problem(
        "domain: {x: [0, 1], y: [0, 1], t: [0, 0.1]}",
        "fields: [u]",
        "equations: [u_t = 1e-4*laplacian(u)]",
        "conditions: {t = 0: u = 0.01*x + exp(-((x - 0.3)^2 + (y - 0.5)^2)/0.01^2), boundary: u = 0.01*x}",
    )
    outcome = train_text(text, *SMALL, "model.fourier=0", "training.steps=6", device=device).outcome
    assert outcome.verdict == "unconverged" and "`t = 0`" in outcome.message


def test_a_pole_between_the_test_values_is_found(device):
    text = format_interval_problem(
        "u_xx + k^2*u = sin(2*pi*x) + 1e-4*sin(pi*x)", "boundary: u = 0", "parameters: {k: {range: [2, 4], test: 2}}"
    )
    outcome = train_text(text, *SMALL, "training.steps=24", device=device).outcome
    assert outcome.verdict == "unconverged" and "k = 3.1" in outcome.message
    test_errors = [task.estimated_error for task in outcome.tasks if not task.is_training_task]
    assert max(test_errors) < 1e-2 < outcome.estimated_error


def test_a_weak_condition_that_sets_the_level_is_solved(device):
    text = format_interval_problem("-u_xx = 1", "x = 0: u_x = 0, x = 1: u_x = -1e-4*u")
    run = train_text(text, "training.steps=30", device=device)
    assert (run.outcome.reason, run.outcome.verdict) == ("converged", "converged")
    assert run.load_solution()(x=0.5) == pytest.approx(1e4 + 0.375, rel=1e-8)


def test_an_equation_is_not_evaluated_on_its_singular_axis(device):
    text = format_problem(
        "domain: {r: [0, 1]}",
        "fields: [u]",
        "equations: [u_rr + u_r/r = -u]",
        "conditions: {r = 0: u_r = 0, r = 1: u = 1}",
    )
    run = train_text(text, "training={steps: 45, target_error: 0}", device=device)
    assert run.outcome.verdict == "converged"
    assert run.load_solution()(r=0) == pytest.approx(1 / 0.7651976865579666, rel=1e-7)  # 1/J0(1)


def test_a_field_that_is_zero_raises_no_alarm(device):
    text = format_problem(
        "domain: {x: [0, 1]}",
        "fields: [u, v]",
        "equations: [u_xx = -2, v_xx = u - x*(1 - x)]",
        "conditions: {boundary: [u = 0, v = 0]}",
    )
    assert train_text(text, "training.steps=12", device=device).outcome.verdict == "converged"


def test_an_offset_hides_no_error(device):
    text = format_interval_problem("u_xx + 400^2*(u - 1e5) = 0", "x = 0: u = 100001, x = 1: u = 1e5")
    outcome = train_text(text, *SMALL, "training.steps=6", device=device).outcome
    assert outcome.estimated_error < 1e-2 and outcome.verdict == "unconverged"


@pytest.mark.parametrize(
    "text",
    [
        format_ode("u_t = u^2", "u = 2"),
        format_interval_problem("u_xx = 0", "x = 0: [u = 0, u_x = 1], x = 1: u = -1"),
        format_ode("u_t = -1 - sqrt(u)", "u = 0.1"),
        format_interval_problem("u_xx + 3.6*exp(u) = 0", "boundary: u = 0"),
    ],
    ids=["blow-up", "overdetermined", "root of a negative number", "beyond a fold"],
)
def test_a_problem_with_no_solution_is_unconverged(text, device):
    assert train_text(text, *SMALL, "training.steps=45", device=device).outcome.verdict == "unconverged"


def test_a_jump_that_travels_into_the_region_is_counted(device):
    text = format_problem(
        "domain: {x: [0, 1], t: [0, 0.2]}",
        "fields: [u]",
        "equations: [u_t = -4*u_x]",
        "conditions: {t = 0: u = 1, x = 0: u = 0}",
    )
    assert train_text(text, *SMALL, "training.steps=24", device=device).outcome.verdict == "unconverged"


def test_a_reference_file_scores_only_the_tasks_that_it_contains(device):
    text = format_ode("u_t = a", "u = 1", "parameters: {a: [-1, 2]}", "reference: {file: r.csv}")
    files = {"r.csv": b"t,a,u\n0.5,0,1\n1,0,1\n0.5,1,1.5\n1,1,2\n"}
    tasks = train_text(text, *SMALL, "training.steps=1", files=files, device=device).outcome.tasks
    assert [task.parameters["a"] for task in tasks if task.error is not None] == pytest.approx([0, 1])


def test_a_field_that_is_fixed_up_to_a_constant_is_scored_without_it(device):
    text = format_ode("u_t = cos(t)", "u_t = 1", "reference: {exact: {u: 5 + sin(t)}}")
    outcome = train_text(text, *SMALL, "training.steps=12", device=device).outcome
    assert outcome.verdict == "verified" and outcome.estimated_error < 1e-6


def test_a_reference_for_one_field_does_not_vouch_for_another(device):
    text = format_ode("u_t = -u, v_t = v^2", "u = 1, v = 2", "reference: {exact: {u: exp(-t)}}")
    outcome = train_text(text, *SMALL, "training.steps=30", "training.window=false", device=device).outcome
    assert outcome.error < 1e-2 and outcome.verdict == "unconverged"


def test_a_wrong_reference_is_told_from_a_wrong_solution(device):
    text = format_ode("u_t = -u", "u = 1", "reference: {file: r.csv}")
    outcome = train_text(text, "training.steps=9", files={"r.csv": b"t,u\n0,1\n1,0.5\n"}, device=device).outcome
    assert outcome.cause == "reference-mismatch" and outcome.estimated_error < 1e-6


def test_a_family_is_judged_at_the_ends_of_its_range(device):
    text = format_ode("u_t = -a*b*u", "u = 1", "parameters: {a: {range: [1, 2], test: 1}, b: {range: [3, 4], test: 1}}")
    tasks = train_text(text, *SMALL, "training.steps=1", device=device).outcome.tasks
    assert {(1, 3), (1, 4), (2, 3), (2, 4)} <= {tuple(task.parameters.values()) for task in tasks}


def test_exponentially_small_terms_are_found_in_two_dimensions(device):
    text = format_problem(
        "domain: {x: [-1, 1], y: [0, 1]}",
        "fields: [u]",
        "equations: [0.025*laplacian(u) = x*u_x]",
        "conditions: {x = -1: u = 1, x = 1: u = 3, y = 0 or y = 1: u_n = 0}",
    )
    run = train_text(text, "training.steps=36", device=device)
    is_accurate = run.load_solution()(x=0, y=0.5) == pytest.approx(2, abs=0.02)  # By symmetry
    assert run.outcome.verdict == ("converged" if is_accurate else "unconverged")


def test_the_estimate_of_a_family_covers_the_corners_of_its_range(device):
    parameters = "parameters: {a: [1, 6], b: [1, 3], c: [1, 2]}"
    text = format_interval_problem("u_xx = (a*b/c)*u", "x = 0: u = 1, x = 1: u_x = 0", parameters)
    run = train_text(text, "model={width: 8, depth: 2}", "training.steps=9", device=device)
    x = np.linspace(0, 1, 201)
    expected = np.cosh(np.sqrt(18) * (1 - x)) / np.cosh(np.sqrt(18))
    assert compute_relative_error(run.load_solution()(x=x, a=6, b=3, c=1), expected) < 2 * run.outcome.estimated_error
