import numpy as np
import pytest
import torch
from scipy.fft import dctn, idctn
from scipy.optimize import brentq
from tests.sampling.points.mock_domain import (
    MockDomain,
    build_sampler,
    make_midpoint_grid,
    make_peak,
    sample_last_round,
)

from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.points.generative import FlowBatch


def make_perturbed_sampler():
    sampler = build_sampler(MockDomain(2), "aas")
    sampler.flow.weights = sampler.flow.weights + torch.from_numpy(
        0.15 * sampler.rng.normal(size=len(sampler.flow.weights))
    )
    return sampler


def make_grid_batch(coordinates, square, sampling_density=1.0):
    ones = np.ones(len(coordinates))
    return FlowBatch(
        *map(
            torch.from_numpy,
            (coordinates, coordinates[:, :0], np.log(square * ones), np.log(sampling_density * ones), 0 * ones),
        )
    )


def integrate_squared_gradient(flow, coordinates, step=1e-5):
    """The integral of |grad p|^2, by central differences and the midpoint rule."""
    derivatives = [
        (
            flow.compute_density(coordinates + shift, coordinates[:, :0])
            - flow.compute_density(coordinates - shift, coordinates[:, :0])
        )
        / (2 * step)
        for shift in step * np.eye(coordinates.shape[1])
    ]
    return np.square(derivatives).sum(axis=0).mean()


def test_the_estimates_from_another_density_match_quadrature():
    sampler, grid = make_perturbed_sampler(), make_midpoint_grid(100, 2)
    coordinates = grid + 0.1 * np.sin(2 * np.pi * grid)
    sampling_density = 1 / np.prod(1 + 0.2 * np.pi * np.cos(2 * np.pi * grid), axis=1)
    log_gain, log_roughness = sampler.estimate_integrals(
        make_grid_batch(coordinates, 1 + coordinates[:, 0] ** 2, sampling_density)
    )
    gain = np.mean((1 + grid[:, 0] ** 2) * sampler.flow.compute_density(grid, grid[:, :0]))
    assert log_gain.exp().item() == pytest.approx(gain, rel=1e-3)
    assert log_roughness.exp().item() == pytest.approx(integrate_squared_gradient(sampler.flow, grid), rel=5e-3)


def test_the_penalty_gradient_matches_finite_differences():
    sampler, grid = make_perturbed_sampler(), make_midpoint_grid(80, 2)
    flow, weights = sampler.flow, sampler.flow.weights
    gradient = flow.compute_gradient(lambda: sampler.estimate_integrals(make_grid_batch(grid, 1.0))[1].exp(), weights)
    for direction in torch.from_numpy(np.random.default_rng(1).normal(size=(4, len(weights)))):
        values = []
        for step in (1e-4, -1e-4):
            flow.weights = weights + step * direction
            values.append(integrate_squared_gradient(flow, grid))
        assert (gradient @ direction).item() == pytest.approx((values[0] - values[1]) / 2e-4, rel=2e-3)


def solve_neumann_maximizer(square, strength):
    """Solve 2 beta Lap p + r^2 - mean(r^2) = 0 by a cosine transform, with beta = strength G / (pi^2 + H)."""
    eigenvalues = ((np.pi * np.indices(square.shape)) ** 2).sum(axis=0)
    shape = idctn(dctn(square) / np.where(eigenvalues > 0, 2 * eigenvalues, np.inf))
    overlap = np.mean(square * shape)  # Twice the shape's H, by parts.

    def compute_mismatch(beta):
        return beta * (np.pi**2 + overlap / (2 * beta**2)) - strength * (square.mean() + overlap / beta)

    # Of the two roots, the larger beta is the maximum that is reached from the uniform density.
    return 1 + shape / brentq(compute_mismatch, np.sqrt(overlap / 2) / np.pi, 1e3)


@pytest.mark.parametrize(("dimension", "height"), [(1, 0.3), (2, 0.9)])
def test_for_a_fixed_residual_the_flow_approaches_the_exact_maximiser(dimension, height):
    bump = make_peak([0.25, 0.65][:dimension], 0.2)
    domain = MockDomain(dimension, compute_residual_norms=lambda points: 1e-6 * np.sqrt(1 + height * bump(points)))
    grid = make_midpoint_grid(64, dimension)
    square = (domain.compute_residual_norms(PointSet(grid, None, grid[:, 0], None)) * 1e6) ** 2
    exact = solve_neumann_maximizer(square.reshape([64] * dimension), 0.5 * dimension / (dimension + 2)).ravel()
    assert exact.min() > 0
    assert exact.max() > 1.25

    sampler = build_sampler(domain, "aas", beta=0.5, steps=20, learning_rate=0.003)
    sample_last_round(sampler, [8000], 20)
    density = sampler.flow.compute_density(grid, grid[:, :0])
    assert np.linalg.norm(density - exact) < 0.15 * np.linalg.norm(exact - 1)


@pytest.mark.parametrize(("dimension", "width"), [(2, 0.02), (10, 0.06)])
def test_beta_sets_the_width_in_any_dimension(dimension, width):
    shape = make_peak(0.4, width)
    sampler = build_sampler(
        MockDomain(dimension, compute_residual_norms=shape, compute_source_magnitudes=shape), "aas", beta=0.5, steps=10
    )
    sample_last_round(sampler, [3000], 15)
    samples = sampler.flow.sample_points(np.empty((2000, 0)), sampler.rng)
    assert np.median(np.abs(samples - 0.4)) / 0.6745 == pytest.approx(width / np.sqrt(2), rel=0.25)


def test_points_are_invariant_to_the_residual_scale():
    def sample_scaled(scale):
        domain = MockDomain(compute_residual_norms=lambda points: scale * make_peak(0.3, 0.2)(points))
        return sample_last_round(build_sampler(domain, "aas"), [200], 5).points.unit_coordinates

    np.testing.assert_allclose(sample_scaled(1e-9), sample_scaled(1e9), atol=1e-4)


@pytest.mark.parametrize("kind", ["aas", "das"])
def test_points_are_drawn_after_the_flow_responds_to_the_current_residual(kind):
    domain = MockDomain(compute_residual_norms=make_peak(0.3, 0.1))
    points = sample_last_round(build_sampler(domain, kind, uniform=0, steps=30), [1000], 1).points
    assert (np.linalg.norm(points.unit_coordinates - 0.3, axis=1) < 0.2).mean() > 3 * np.pi * 0.2**2
