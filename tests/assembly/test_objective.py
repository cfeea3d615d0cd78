from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.problems import make_objective

from pinnspec.assembly import objective as module
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.models.registry import MODELS
from pinnspec.models.surrogate import Surrogate

FAMILY = """
problem:
  domain: {x: [0, L], t: [0, 1]}
  fields: [u, v]
  parameters:
    L: {range: [1, 3], train: 3}
  equations:
    - u_t + u*u_x = (1 + x*L)*u_xx + v^1.5
    - v_tt = v_xx + sin(u)
  conditions:
    t = 0: [u = sin(x), v = 2, v_t = 0]
    boundary: [u_n = u^2, v = 2]
"""

LINEAR_FAMILY = """
problem:
  domain: {x: [0, 1], t: [0, 1]}
  fields: [u, v]
  parameters:
    q: {range: [1, 3], train: 3}
  equations:
    - u_t = u_xx + v + q
    - v_t = v_xx
  conditions:
    t = 0: [u = 0, v = sin(pi*x)]
    boundary: [u = 0, v = 0]
"""

INVERSE = """
problem:
  domain: {x: [0, 1], y: [0, 1]}
  fields:
    - {name: u, constraint: u = x*(1 - x)*network}
    - {name: k, depends: [x], positive: true}
  unknowns:
    a: {initial: 2, range: [0, 5]}
    b: {initial: 1}
  equations:
    - div(k*grad(u)) = a*u + b*y
  conditions:
    y = 0 or y = 1: u = 0
  data:
    - file: d.csv
"""

SMALL = ("model.width=3", "model.depth=2")
CASES = {
    "pinn": (FAMILY, "model.kind=pinn"),
    "hyper": (FAMILY, "model.kind=hyper", "model.hidden=[3, 2]"),
    "mad": (FAMILY, "model.kind=mad", "model.penalty=0.1"),
    "inverse": (INVERSE,),
}


def make_case(name, device, **options):
    return make_objective(
        *CASES[name], *SMALL, device=device, files={"d.csv": b"x,y,u\n0.3,0.4,1\n0.6,0.2,2\n"}, **options
    )


def compute_finite_differences(function, weights):
    steps = 1e-6 * torch.eye(len(weights), dtype=weights.dtype, device=weights.device)
    return torch.stack([(function(weights + step) - function(weights - step)) / 2e-6 for step in steps], -1)


@pytest.mark.parametrize("name", CASES)
def test_jacobian_gram_and_gradient_match_differences(name, device):
    objective, weights = make_case(name, device)
    at, expected = objective(weights), compute_finite_differences(lambda shifted: objective(shifted).residuals, weights)
    torch.testing.assert_close(at.compute_jacobian(), expected, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(
        at.compute_gram(torch.float64).triu(), (expected.T @ expected).triu(), rtol=1e-5, atol=1e-5
    )
    torch.testing.assert_close(
        at.compute_gram(torch.float32).triu(), at.compute_gram(torch.float64).triu().float(), rtol=1e-3, atol=1e-3
    )
    torch.testing.assert_close(at.compute_vjp(at.residuals), expected.T @ at.residuals, rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(objective(weights).compute_gradient(), 2 * at.compute_vjp(at.residuals))


@pytest.mark.parametrize("name", ["pinn", "hyper", "mad"])
def test_each_tasks_gradient_matches_differences(name, device):
    objective, weights = make_case(name, device, by_task=True)
    expected = compute_finite_differences(lambda shifted: objective(shifted).compute_task_losses(), weights)
    torch.testing.assert_close(objective(weights).compute_task_gradients(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["pinn", "hyper"])
def test_results_do_not_depend_on_the_batch_size(name, device, monkeypatch):
    objective, weights = make_case(name, device)
    monkeypatch.setattr(TensorOptions, "get_batch_size", lambda self, values: 7)
    one = objective(weights)
    gram = one.compute_gram(torch.float64)
    monkeypatch.setattr(module, "_MAX_CACHED_VALUES", 0)
    monkeypatch.setattr(module, "_MAX_CACHED_JACOBIAN_ENTRIES", 0)
    batched = make_case(name, device)[0]
    assert len(batched.batches) > len(objective.batches)
    other = batched(weights)
    torch.testing.assert_close(other.compute_gram(torch.float64).triu(), gram.triu())
    torch.testing.assert_close(other.compute_vjp(other.residuals), one.compute_vjp(one.residuals))


@pytest.mark.parametrize("kind", MODELS)
def test_every_model_keeps_its_solutions_when_its_network_changes(kind, device):
    spec = LINEAR_FAMILY if kind == "linear" else FAMILY
    objective, weights = make_objective(spec, f"model.kind={kind}", *SMALL, device=device)
    old = Surrogate(objective.model, weights, None)
    network = replace(old.model.network, width=5, input_ranges=[[0, 1], [0, 0.4]], output_scales=[2.0, 3.0])
    new = old.transfer_to_network(network, network.initialize_weights(np.random.default_rng(0)))
    expected = network.embed_weights(old.model.network, old.model.compute_task_weights(weights).cpu().numpy())
    is_embedded = expected != 0
    assert new.model.compute_task_weights(new.weights).cpu().numpy()[is_embedded] == pytest.approx(
        expected[is_embedded]
    )
