import numpy as np
import pytest
import torch
from tests.sampling.points.mock_domain import make_midpoint_grid

from pinnspec.sampling.points.flow import BoxFlow


def make_perturbed_flow(dimension, parameter_count):
    rng = np.random.default_rng(dimension)
    flow = BoxFlow(dimension, parameter_count, rng)
    flow.weights = flow.weights + torch.from_numpy(0.2 * rng.normal(size=len(flow.weights)))
    return flow


@pytest.mark.parametrize(("dimension", "parameter_count"), [(1, 0), (1, 2), (2, 0), (3, 1), (10, 0)])
def test_the_density_starts_uniform_on_the_closed_box(dimension, parameter_count):
    rng = np.random.default_rng(0)
    coordinates = np.vstack([rng.random((50, dimension)), rng.integers(2, size=(20, dimension))])
    density = BoxFlow(dimension, parameter_count, rng).compute_density(coordinates, rng.random((70, parameter_count)))
    np.testing.assert_allclose(density, 1, atol=1e-7)


@pytest.mark.parametrize(("dimension", "side"), [(1, 4000), (2, 200), (3, 40)])
@pytest.mark.parametrize("parameters", [[], [0.1], [0.9]])
def test_the_density_integrates_to_one_and_samples_follow_it(dimension, side, parameters):
    flow = make_perturbed_flow(dimension, len(parameters))
    grid = make_midpoint_grid(side, dimension)
    density = flow.compute_density(grid, np.tile(parameters, (len(grid), 1)))
    assert density.max() > 2 * density.min()
    assert density.mean() == pytest.approx(1, abs=2e-3)

    samples = flow.sample_points(np.tile(parameters, (10_000, 1)), np.random.default_rng(0))
    cells = {"bins": 4, "range": [(0, 1)] * dimension}
    expected = np.histogramdd(grid, weights=density / len(grid), **cells)[0] * len(samples)
    assert (np.abs(np.histogramdd(samples, **cells)[0] - expected) < 4.5 * np.sqrt(expected)).all()


def test_a_step_with_a_non_finite_gradient_is_skipped():
    flow = make_perturbed_flow(2, 0)
    before = flow.weights.clone()
    coordinates = torch.full((3, 2), 0.3, dtype=torch.float64)
    flow.take_ascent_step(lambda: torch.nan * flow.compute_log_density(coordinates, coordinates[:, :0]).sum(), 0.1)
    assert torch.equal(flow.weights, before)
