"""The GPU's form of training: on a GPU with `--device cuda`, and otherwise emulated on the CPU."""

import numpy as np
import pytest
import torch
from tests.emulated_gpu import emulate_gpu
from tests.problems import DECAY, HEAT, TINY, make_objective, train_text

from pinnspec.assembly.chunks import split_into_chunks
from pinnspec.backend import graphs
from pinnspec.driver import run as driver
from pinnspec.sampling.tasks.base import apportion_counts
from pinnspec.training import solver
from pinnspec.training.events import Checkpoint, Note, Snapshot

INVERSE = """
problem:
  domain: {x: [0, 1], y: [0, 1]}
  fields: [u, {name: k, depends: [x], positive: true}]
  unknowns: {a: {initial: 2, range: [0, 5]}}
  equations: ["div(k*grad(u)) = a*max(u, 0.1) + where(x < y, u^2, 1)"]
  conditions: {y = 0: u = 0, y = 1: u_n = 1}
  data: [{file: d.csv}]
"""
MATERIALS = """
problem:
  domain: {x: [0, 1], t: [0, 1]}
  fields: [{name: a, region: x < 0.4}, {name: b, region: x > 0.4}]
  parameters: {k: {range: [1, 2], train: 3}}
  equations: [a_t = k*a_xx, b_t = 5*b_xx]
  conditions: {t = 0: [a = 0, b = 0], x = 0: a = t, x = 0.4: [a = b, k*a_x = 5*b_x], x = 1: b = 0}
"""
INTEGRAL = HEAT.replace("u_t = u_xx", '"u_t = u_xx + integral(u, x)"').partition("  reference")[0]
FILES = {"d.csv": b"x,y,u\n0.3,0.4,1\n0.6,0.2,2\n"}
FAMILY = (DECAY, "points.count=60", "tasks={kind: dats, every: 3, beta: 0.3}")
ADAM = "training.optimizer={kind: adam, every: 3}"
CASES = {
    "gauss-newton": (HEAT, "points.count=60"),
    "few residuals": (HEAT,),
    "adam": (HEAT, ADAM),
    "inverse": (INVERSE, "points.count=80"),
    "pinn with dats": (*FAMILY, "model.kind=pinn"),
    "hyper with dats": (*FAMILY, "model.kind=hyper", "model.hidden=[3, 2]"),
    "mad with dats": (*FAMILY, "model.kind=mad", "model.penalty=0.1", "model.fine_tune_steps=0"),
    "hyper with dats and adam": (*FAMILY, "model.kind=hyper", ADAM),
    "materials with dats": (MATERIALS, *FAMILY[1:], "model.kind=pinn"),
    "integral": (INTEGRAL, "points.count=60"),
    "aas": (HEAT, "points.kind=aas"),
}


@pytest.fixture(autouse=True)
def train_only(monkeypatch):
    monkeypatch.setattr(solver, "search_initial_values", lambda *arguments: {})
    monkeypatch.setattr(driver, "verify", lambda *arguments: None)


def train_case(name, device, step_count=12, **options):
    text, *overrides = CASES[name]
    limits = f"training.steps={step_count}", "training.tolerance=1e-300", "training.correct=false"
    return train_text(text, *TINY, *overrides, *limits, device=device, files=FILES, **options)


@pytest.mark.parametrize("name", CASES)
def test_one_graph_without_host_reads_or_uploads_serves_all_rounds(name, device, monkeypatch, caplog):
    recorders = emulate_gpu(monkeypatch, device)
    captured = train_case(name, device)
    assert not [note.text for note in captured.get_events(Note) if "eagerly" in note.text] + caplog.messages
    assert len(recorders) == (2 if name == "aas" else 1)
    if "dats" in name:
        snapshots = [event for event in captured.get_events(Snapshot) if event.kind == "tasks"]
        assert len({tuple(snapshot.columns["@count"]) for snapshot in snapshots}) > 1
    monkeypatch.setattr(graphs, "supports_graphs", lambda device: False)
    assert captured.get_curve("loss") == pytest.approx(train_case(name, device).get_curve("loss"), rel=1e-6)


@pytest.mark.parametrize(
    "name", ["pinn with dats", "hyper with dats", "mad with dats", "inverse", "materials with dats"]
)
def test_the_static_form_has_the_same_derivatives(name, device, monkeypatch):
    def compute_derivatives(device):
        text, *overrides = CASES[name]
        objective, weights = make_objective(text, *TINY, *overrides, device=device, files=FILES)
        evaluation = objective(weights)
        gradient = evaluation.compute_gradient()
        gram = evaluation.compute_gram(torch.float64).triu()
        jacobian = evaluation.compute_jacobian()
        results = gradient, gram, evaluation.compute_vjp(evaluation.residuals), jacobian.T @ jacobian
        return [result.cpu() for result in (*results, evaluation.compute_task_losses())]

    expected = compute_derivatives("cpu")
    emulate_gpu(monkeypatch, device)
    torch.testing.assert_close(compute_derivatives(device), expected)


def test_the_static_form_converges(device, monkeypatch):
    emulate_gpu(monkeypatch, device)
    run = train_text(
        HEAT, "model.width=8", "model.depth=2", "training.steps=24", "training.correct=false", device=device
    )
    assert run.get_curve("error")[-1] < 1e-3


@pytest.mark.parametrize("name", ["hyper with dats", "aas"])
def test_a_resumed_run_repeats_the_uninterrupted_one(name, device, monkeypatch):
    emulate_gpu(monkeypatch, device)
    whole = train_case(name, device, checkpoint_seconds=0)
    resumed = train_case(name, device, resume=whole.get_events(Checkpoint)[1].state)
    assert resumed.get_curve("loss") == whole.get_curve("loss")[2:]


@pytest.mark.parametrize(("task_count", "point_count"), [(1, 700), (3, 5), (14, 4000), (50, 5000)])
def test_the_shape_of_static_chunks_does_not_depend_on_the_tasks_shares(task_count, point_count):
    rng = np.random.default_rng(0)
    shapes = set()
    for spread in (0, 0.1, 1, 10):
        counts = apportion_counts(np.exp(spread * rng.normal(size=task_count)), point_count)
        task_index = rng.permutation(np.repeat(np.arange(task_count), counts))
        chunks = split_into_chunks(task_index, 1024, is_static=True)
        assert sorted(chunks[chunks >= 0]) == list(range(point_count))
        assert all(len(set(task_index[chunk[chunk >= 0]])) <= 1 for chunk in chunks)
        shapes.add(chunks.shape)
    assert len(shapes) == 1
