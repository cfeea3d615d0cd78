"""Every method goes with every other, and resumes exactly. A new one joins these tests through its registry."""

from itertools import product

import numpy as np
import pytest
from tests.problems import DECAY, HEAT, TINY, train_text

from pinnspec.models.registry import MODELS
from pinnspec.optimizers.registry import OPTIMIZERS
from pinnspec.sampling.points.registry import SAMPLERS
from pinnspec.sampling.tasks.registry import TASK_SAMPLERS
from pinnspec.spec import methods
from pinnspec.training.events import Checkpoint, Progress, Snapshot

QUICK = {"mad": ["model.fine_tune_steps=0"], "gpt": ["model.basis_steps=4"], "hyper": ["model.hidden=[2]"]}
DISK = """
problem:
  domain: {x: [-1, 1], y: [-1, 1]}
  shapes: {hole: {kind: ball, center: [0, 0], radius: 0.5}}
  region: not hole
  fields: [u]
  parameters:
    a: {range: [1, 2], train: 3, test: 1}
  equations: [laplacian(u) = a]
  conditions: {boundary: u = 0}
"""


def make_settings(model="pinn", tasks="uniform", points="rad", optimizer="gauss-newton"):
    task_interval = [] if tasks == "uniform" else ["tasks.every=2"]
    chosen = [
        f"model={model}",
        f"tasks={tasks}",
        f"points={points}",
        f"training.optimizer={{kind: {optimizer}, every: 2}}",
    ]
    return [*chosen, *TINY, *QUICK.get(model, []), *task_interval]


def test_every_kind_in_the_schema_is_implemented():
    for kinds, registry in [
        (methods.MODELS, MODELS),
        (methods.TASK_SAMPLERS, TASK_SAMPLERS),
        (methods.POINT_SAMPLERS, SAMPLERS),
        (methods.OPTIMIZERS, OPTIMIZERS),
    ]:
        assert kinds.keys() - {"auto"} == registry.keys()


@pytest.mark.parametrize(("model", "tasks", "points"), list(product(MODELS, TASK_SAMPLERS, SAMPLERS)))
def test_every_point_sampler_serves_every_model_and_task_sampler(model, tasks, points, device):
    run = train_text(DISK, *make_settings(model, tasks, points), "training.steps=4", device=device)
    assert np.isfinite(run.get_curve("residual")).all() and len(set(run.get_curve("residual"))) == 2
    drawn = [shot.columns for shot in run.get_events(Snapshot) if shot.kind == "points"]
    assert drawn
    for columns in drawn:
        assert len(columns["x"]) == (24 if model == "gpt" else 72)
        assert (np.hypot(columns["x"], columns["y"]) >= 0.5).all()
        assert (np.abs([columns["x"], columns["y"]]) <= 1).all()


def assert_resumes_exactly(text, *overrides, at):
    whole = train_text(text, *overrides, checkpoint_seconds=0)
    for checkpoint in (whole.get_events(Checkpoint)[i] for i in at):
        rest = train_text(whole.resolved, resume=checkpoint.state)
        assert rest.weights == whole.weights
        later = [(event.step, event.metrics) for event in whole.get_events(Progress) if event.step > checkpoint.step]
        assert [(event.step, event.metrics) for event in rest.get_events(Progress)] == later
        assert rest.outcome.residual == whole.outcome.residual
    return whole


@pytest.mark.parametrize(
    "choice",
    [
        *({"model": model, "optimizer": optimizer} for model, optimizer in product(MODELS, OPTIMIZERS)),
        *({"tasks": tasks, "points": points} for tasks, points in zip([*TASK_SAMPLERS] * 3, SAMPLERS, strict=False)),
    ],
    ids=lambda choice: " ".join(choice.values()),
)
def test_resuming_gives_exactly_the_uninterrupted_run(choice):
    text = DECAY.replace("-k*u]", "k - u]").split("  reference")[0] if choice.get("model") == "linear" else DECAY
    assert_resumes_exactly(text, *make_settings(**choice), "training.steps=10", at=[1, 2])


def test_resuming_is_exact_across_growth_and_the_window():
    text = "problem: {domain: {t: [0, 12]}, fields: [u], equations: [u_t = u*(1 - u)], conditions: {t = 0: u = 0.02}}"
    settings = ["model={width: 2, depth: 1, max_width: 3}", "points.count=40", "training.steps=240"]
    run = assert_resumes_exactly(text, *settings, at=[15, 50, -1])
    assert len(set(run.get_curve("window"))) > 2 and len(set(run.get_curve("weights"))) == 2


def test_resuming_is_exact_across_error_checks():
    run = assert_resumes_exactly(
        HEAT, "model={width: 6, depth: 2}", "training={steps: 90, target_error: 1e-7}", at=[4, -2]
    )
    assert run.get_curve("estimated_error")
