import numpy as np
import pytest
import torch
from tests.problems import DECAY, HEAT, WHOLE_RANGE, make_problem, train_text

from pinnspec.errors import InputError
from pinnspec.solution.solution import Solution
from pinnspec.training.serialization import deserialize_state, serialize_state

MORE_TASKS = "problem.parameters.k.train=8"
"""A code alone can only move between the solutions that were trained on."""
MODELS = {
    "pinn": (["model=pinn"], 1e-4),
    "hyper": (["model=hyper", "model.width=4"], 5e-3),
    "mad": (["model=mad", "model.fine_tune_steps=12"], 1e-4),
    "mad, code alone": (["model=mad", "model.fine_tune=latent", "model.fine_tune_steps=8", MORE_TASKS], 5e-4),
    "gpt": (["model=gpt", "model.basis_steps=24", "training.steps=200"], 1e-3),
}


@pytest.fixture(scope="module", params=MODELS)
def family(request, device):
    settings, tolerance = MODELS[request.param]
    text = WHOLE_RANGE if request.param == "pinn" else DECAY
    run = train_text(text, "training.steps=45", *settings, "model.depth=2", "points.count=80", device=device)
    return run.load_solution(device), tolerance


@pytest.fixture(scope="module")
def heat(device):
    return train_text(HEAT, "model.width=8", "training.steps=60", device=device)


def test_every_model_predicts_unseen_tasks_row_for_row(family):
    solution, tolerance = family
    rng = np.random.default_rng(0)
    t, k = rng.random(200), rng.choice([0.5, 0.8, 1.7], 200, p=[0.1, 0.2, 0.7])
    assert solution(t=t, k=k) == pytest.approx(np.exp(-k * t), abs=tolerance)
    assert solution(t=t[:0], k=1).shape == (0,)


def test_the_exported_program_is_the_solution(family, device):
    solution, t = family[0], np.linspace(0, 1, 9)
    inputs = torch.tensor(t[:, None], device=device)
    program = torch.export.export(solution.module(k=1.2), (inputs[:4],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    assert program.module()(inputs)[:, 0].tolist() == pytest.approx(solution(t=t, k=1.2), abs=1e-12)


def test_says_when_it_is_asked_outside_what_it_learned(family):
    with pytest.warns(UserWarning, match="1 of 2 points lie outside the trained range"):
        family[0](t=0.5, k=[2, 2.5])
    with pytest.warns(UserWarning, match="outside the region"):
        family[0](t=1.5, k=2)


def test_expressions_hold_derivatives_in_the_users_units(heat):
    x, t = np.linspace(0.1, 0.9, 7), np.array([[0.05], [0.15]])
    found, decay = heat.load_solution().evaluate({"x": x, "t": t}, ["u_x", "u_t + x"]), np.exp(-(np.pi**2) * t)
    assert found["u_x"] == pytest.approx(np.pi * np.cos(np.pi * x) * decay, abs=2e-3)
    assert found["u_t + x"] == pytest.approx(x - np.pi**2 * np.sin(np.pi * x) * decay, abs=1e-2)
    assert np.abs(heat.load_solution().residuals({"x": x, "t": t})["equation"]).max() < 1e-3


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"x": 0.5}, "no values of t"), ({"x": 0, "t": 0, "y": 1}, "no input y"), ({"x": [0, 1], "t": [0] * 3}, "shapes")],
)
def test_bad_inputs_are_explained(heat, inputs, message):
    with pytest.raises(InputError, match=message):
        heat.load_solution()(**inputs)


def test_damaged_weights_are_explained(heat):
    with pytest.raises(InputError, match="damaged"):
        Solution(make_problem(heat.resolved), heat.weights[:100])


def test_packing_keeps_every_kind_of_value(device):
    value = {"a": [1, None, float("inf"), 2**100], "t": torch.tensor(0.1, device=device), "e": np.zeros((0, 2), int)}
    back = deserialize_state(serialize_state(value), torch.device(device))
    assert back["a"] == value["a"] and torch.equal(back["t"], value["t"])
    assert (back["e"].shape, back["e"].dtype) == ((0, 2), int)
