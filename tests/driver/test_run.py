import numpy as np
import pytest
import torch
from scipy.optimize import curve_fit
from tests.problems import DECAY, HEAT, TINY, WHOLE_RANGE, make_problem, train_text

from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError, TrainingError
from pinnspec.training.events import Note, Snapshot


def format_ode(equation, conditions, end=1, more=""):
    body = f"domain: {{t: [0, {end}]}}, fields: [u], equations: ['{equation}'], conditions: {conditions}"
    return f"problem: {{{body}{more}}}"


def test_solves_the_heat_equation_and_stops_by_itself(device):
    run = train_text(HEAT, "training.tolerance=1e-4", "model.width=8", "training.steps=300", device=device)
    assert (run.outcome.reason, run.outcome.verdict) == ("converged", "verified")
    x = np.linspace(0, 1, 50)
    assert run.load_solution(device)(x=x, t=0.1) == pytest.approx(
        np.exp(-(np.pi**2) / 10) * np.sin(np.pi * x), abs=1e-4
    )
    assert run.outcome.error < 1e-4


def test_says_when_it_has_stalled(device):
    run = train_text(HEAT, "model={width: 2, depth: 1, max_width: 2}", *TINY[2:], "training.steps=3000", device=device)
    assert (run.outcome.reason, run.outcome.verdict) == ("stalled", "unconverged")


def test_keeps_the_weights_with_the_best_independent_residual(device):
    settings = ("model.width=12", "points={kind: random, count: 12, conditions: 3}", "training.correct=false")
    long = train_text(HEAT, *settings, "training.steps=60", device=device)
    best = int(np.argmin(long.get_curve("residual")))
    assert best < 19
    short = train_text(HEAT, *settings, f"training.steps={3 * best + 3}", device=device)
    assert long.load_solution()(x=0.3, t=0.1) == pytest.approx(short.load_solution()(x=0.3, t=0.1), rel=1e-9)


def test_the_seed_decides_the_result_and_the_reference_does_not():
    runs = [
        train_text(text, *TINY, "training.steps=9", f"seed={seed}")
        for text, seed in [(HEAT, 0), (HEAT.split("  reference")[0], 0), (HEAT, 1)]
    ]
    assert runs[0].weights == runs[1].weights != runs[2].weights
    assert runs[1].outcome.error is None


def test_the_resolved_spec_runs_again_as_it_is():
    first = train_text(DECAY, "training.steps=6", "tasks=dats")
    again = train_text(first.resolved)
    assert (again.resolved, again.weights) == (first.resolved, first.weights)


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        (["training.optimizer={kind: adam, learning_rate: 0.01, warmup: 10}", "training.steps=400"], 2e-2),
        (["training.optimizer=lbfgs", "training.steps=150"], 2e-2),
        (
            [
                "training.optimizer=[{kind: adam, steps: 20}, {kind: lbfgs, steps: 5}, gauss-newton]",
                "training.steps=60",
            ],
            1e-4,
        ),
        (["training.precision=float32", "training.steps=40"], 1e-3),
    ],
)
def test_every_optimizer_and_precision_learns(settings, error, device):
    assert (
        train_text(WHOLE_RANGE, "model={width: 8, depth: 2}", "points.count=20", *settings, device=device).outcome.error
        < error
    )


def test_a_long_interval_is_followed_by_a_growing_window(device):
    text = format_ode("u_t = u*(1 - u)", "{t = 0: u = 0.01}", 40, ", reference: {exact: {u: 1/(1 + 99*exp(-t))}}")
    run = train_text(text, "training.tolerance=1e-4", "training.steps=400", "points.count=300", device=device)
    windows = run.get_curve("window")
    assert windows[0] < 0.1 and windows == sorted(windows) and windows[-1] == 1
    assert run.outcome.error < 1e-3


def test_the_network_grows_when_the_residual_levels_off(device):
    run = train_text(
        HEAT, "model={width: 2, depth: 2, max_width: 3}", "points.count=60", "training.steps=180", device=device
    )
    assert run.get_curve("weights")[-1] > run.get_curve("weights")[0]
    assert any("grows" in note.text for note in run.get_events(Note))


def test_a_root_of_the_field_trains_through_negative_values(device):
    run = train_text(format_ode("u_t = -u^1.5", "{t = 0: u = 1}", 2), "training.steps=45", device=device)
    assert run.outcome.verdict == "converged"
    assert run.load_solution()(t=2) == pytest.approx(0.25, abs=1e-4)


def test_a_non_finite_residual_names_the_term_and_the_point(device):
    with pytest.raises(TrainingError, match=r"`equation` is not finite at t = 0\.[0-4]"):
        train_text(format_ode("u_t = sqrt(t - 0.5)", "{t = 0: u = 1}"), *TINY, device=device)


def test_an_unknown_is_found_with_the_standard_error_of_least_squares(device):
    t = np.linspace(0.02, 1, 50)
    u = np.exp(-2 * t) + 0.01 * np.random.default_rng(0).standard_normal(50)
    files = {"d.csv": ("t,u\n" + "".join(f"{a},{b}\n" for a, b in zip(t, u, strict=True))).encode()}
    text = format_ode(
        "u_t = -k*u", "{t = 0: u = 1}", more=", unknowns: {k: {initial: 0.5, range: [0, 10]}}, data: [{file: d.csv}]"
    )
    outcome = train_text(text, "training.steps=75", "points.count=300", files=files, device=device).outcome
    [k], [[variance]] = curve_fit(lambda t, k: np.exp(-k * t), t, u)
    assert outcome.unknowns["k"] == pytest.approx(k, abs=np.sqrt(variance))
    assert outcome.standard_errors["k"] == pytest.approx(np.sqrt(variance), rel=0.3)
    assert outcome.verdict == "converged"


def test_a_family_reports_each_task(device):
    run = train_text(DECAY, "tasks=dats", "points.count=50", "training.steps=30", device=device)
    seen, unseen = (
        [task.error for task in run.outcome.tasks if task.is_training_task == expected] for expected in (True, False)
    )
    assert (len(seen), len(unseen)) == (4, 2)
    assert run.outcome.error == run.outcome.family["test_worst"] == max(unseen)
    assert run.outcome.family["train_disparity"] == max(seen) - min(seen)
    allocations = [shot.columns for shot in run.get_events(Snapshot) if shot.kind == "tasks"]
    assert allocations and all(columns["@count"].sum() == 200 for columns in allocations)
    assert np.ptp(allocations[-1]["@probability"]) > 0


def test_a_warm_start_goes_on_from_its_parent_and_rejects_another_shape(device):
    parent = train_text(HEAT, "model.width=6", "training.steps=30", device=device)
    child = train_text(HEAT, "training.steps=3", warm_start=parent.weights, device=device)
    assert child.get_curve("residual")[0] < parent.get_curve("residual")[0] / 20
    with pytest.raises(InputError, match="width is 6"):
        train_text(HEAT, "model.width=9", warm_start=parent.weights)
    with pytest.raises(InputError, match="same coordinates"):
        train_text(DECAY, warm_start=parent.weights)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("points={count: 100000000, conditions: 10}", "GB.*points.count"),
        ("model={width: 3000, depth: 40}", "GB.*model.width"),
        ("model=hyper", "no `parameters`"),
        ("training.device=cuda:99", "no device"),
    ],
)
def test_rejects_before_training(setting, message):
    with pytest.raises(InputError, match=message):
        resolve_spec(make_problem(HEAT, setting))


@pytest.mark.parametrize(
    "settings",
    [
        ["model=pinn", "points.kind=aas"],
        [
            "model=hyper",
            "tasks={kind: dats, score: cosine}",
            "training.optimizer={kind: lbfgs, every: 3}",
            "tasks.every=3",
        ],
        ["model=mad", "model.fine_tune_steps=2", "model.penalty=0.1", "training.optimizer={kind: adam, every: 3}"],
        ["model=mad", "model.fine_tune_steps=2", "model.fine_tune=latent", "points.kind=das"],
        ["model=hyper", "points.kind=sobol"],
        ["model=gpt", "model.basis_steps=3"],
    ],
)
def test_no_tensor_is_made_on_the_default_device(settings, device):
    # A tensor on the meta device holds no values, so one that is used by accident raises an error.
    with torch.device("meta"):
        run = train_text(DECAY, *settings, *TINY, "training.steps=6", device=device)
        assert np.isfinite(run.load_solution(device).evaluate({"t": 0.5, "k": 1.1}, ["u_t"])["u_t"])
