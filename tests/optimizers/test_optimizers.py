from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import least_squares

from pinnspec.optimizers.base import DeviceOptimizer
from pinnspec.optimizers.registry import OPTIMIZERS
from pinnspec.spec import methods


@dataclass
class Evaluation:
    function: object
    weights: torch.Tensor

    def __post_init__(self):
        self.residuals = self.function(self.weights)

    def compute_jacobian(self):
        return torch.autograd.functional.jacobian(self.function, self.weights)

    def compute_gradient(self):
        return 2 * self.compute_vjp(self.residuals)

    def compute_vjp(self, vector):
        return vector @ self.compute_jacobian()

    def compute_gram(self, dtype):
        return (self.compute_jacobian().T @ self.compute_jacobian()).triu().to(dtype)


@pytest.fixture(params=["host", "device"])
def form(request):
    return request.param


def run_optimizer(options, function, start, steps, device, form="host"):
    optimizer = OPTIMIZERS[options.kind](options)
    current = Evaluation(function, torch.tensor(start, dtype=torch.float64, device=device))
    objective = partial(Evaluation, function)
    for _ in range(steps):
        if form == "device" and isinstance(optimizer, DeviceOptimizer):
            state = optimizer.step_on_device(objective, optimizer.get_device_state(current.weights))
            optimizer.set_device_state(state)
            current = objective(state.weights)
        else:
            current = optimizer.step(objective, current)
    return current


def compute_valley_residuals(w):
    return torch.stack([30 * (w[1] - w[0] ** 2), 1 - w[0], 0.1 * w[0] * w[1]])


@pytest.mark.parametrize(("options", "steps"), [(methods.GaussNewton(), 30), (methods.Lbfgs(), 120)])
def test_finds_the_minimum_that_scipy_does(options, steps, device, form):
    expected = least_squares(
        lambda w: compute_valley_residuals(torch.tensor(w)).numpy(), [-1.2, 1], xtol=1e-14, ftol=1e-14
    ).x
    assert run_optimizer(
        options, compute_valley_residuals, [-1.2, 1], steps, device, form
    ).weights.tolist() == pytest.approx(expected, abs=1e-6)


def test_corrections_get_further_in_a_curved_valley(device, form):
    uncorrected, corrected = (
        run_optimizer(methods.GaussNewton(corrections=n), compute_valley_residuals, [-1.2, 1], 5, device, form)
        for n in (0, 5)
    )
    assert corrected.residuals.norm() < uncorrected.residuals.norm() / 3


@pytest.mark.parametrize("rows", [3, 9])
def test_a_step_on_a_linear_problem_is_ridge_regression(rows, device, form):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((rows, 5)), rng.standard_normal(rows)
    result = run_optimizer(
        methods.GaussNewton(damping=0.3), lambda w: w.new_tensor(a) @ w - w.new_tensor(b), [0] * 5, 1, device, form
    )
    assert result.weights.tolist() == pytest.approx(np.linalg.solve(a.T @ a + 0.3 * np.eye(5), a.T @ b), abs=1e-5)


@pytest.mark.parametrize("options", [methods.GaussNewton(), methods.Lbfgs()])
def test_a_non_finite_trial_is_rejected(options, device, form):
    assert run_optimizer(options, lambda w: w.log() + 5, [1.0], 60, device, form).weights.item() == pytest.approx(
        np.exp(-5)
    )


def test_adam_matches_torch(device, form):
    weights = torch.tensor([-1.2, 1], dtype=torch.float64, device=device, requires_grad=True)
    reference = torch.optim.Adam([weights])
    for step in range(1, 21):
        decay = 0.01 + 0.99 * (1 + np.cos(np.pi * (step - 5) / 15)) / 2
        reference.param_groups[0]["lr"] = 0.02 * (step / 5 if step <= 5 else decay)
        reference.zero_grad()
        compute_valley_residuals(weights).square().sum().backward()
        reference.step()
    result = run_optimizer(
        methods.Adam(learning_rate=0.02, warmup=5, steps=20), compute_valley_residuals, [-1.2, 1], 20, device, form
    )
    torch.testing.assert_close(result.weights, weights.detach())
