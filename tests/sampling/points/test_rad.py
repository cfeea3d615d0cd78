import numpy as np
import pytest
import torch

from pinnspec.backend.arrays import ArrayBackend
from pinnspec.sampling.points import morton
from pinnspec.sampling.points.rad import RadSampler
from pinnspec.sampling.points.task_counts import make_interior_points
from pinnspec.spec.methods import Rad


class Ridge:
    """The unit square, with a residual that is a thin ridge."""

    dimension, parameter_count, task_count = 2, 0, 2

    def __init__(self, width, slope=0.1):
        self.width, self.slope = width, slope

    def sample_parameters(self, task_index, rng):
        return np.empty((len(task_index), 0))

    def sample_uniform(self, task_index, rng):
        return make_interior_points(
            rng.random((len(task_index), 2)), self.sample_parameters(task_index, rng), task_index
        )

    def contains_points(self, points):
        return np.ones(len(points), bool)

    def compute_residual_norms(self, points):
        return (
            np.abs(points.unit_coordinates[:, 0] - 0.4 - self.slope * points.unit_coordinates[:, 1]) < self.width / 2
        ).astype(float)


def sample_rounds(domain, rounds, **options):
    sampler = RadSampler(Rad(**options), domain, np.random.default_rng(0))
    return [sampler.sample_points(np.array([300, 500])) for _ in range(rounds)]


@pytest.mark.parametrize("refine", [False, True])
def test_inverse_density_weights_integrate_without_bias(refine):
    domain = Ridge(0.05)
    samples = sample_rounds(domain, 30, weighting=1, refine=refine)
    assert np.mean(
        [sampled.weight @ domain.compute_residual_norms(sampled.points) / 800 for sampled in samples]
    ) == pytest.approx(0.05, rel=0.03)
    assert np.mean(
        [sampled.weight @ sampled.points.unit_coordinates[:, 1] ** 2 / 800 for sampled in samples]
    ) == pytest.approx(1 / 3, rel=0.02)


def test_the_published_density():
    domain = Ridge(0.2)
    [sampled] = sample_rounds(domain, 1, floor=1, pool=40, refine=False, weighting=0)
    assert domain.compute_residual_norms(sampled.points).mean() == pytest.approx((1 + 0.2) / 2, abs=0.02)
    assert (sampled.weight == 1).all()


def test_refinement_resolves_a_ridge_that_a_uniform_pool_misses():
    domain = Ridge(0.002, slope=0)
    plain, refined = (
        domain.compute_residual_norms(sample_rounds(domain, 20, refine=refine)[-1].points).sum()
        for refine in (False, True)
    )
    assert refined > 5 * max(plain, 6)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_the_curve_and_its_inverse_agree(dimension):
    rng = np.random.default_rng(0)
    positions = rng.random(1000)
    assert morton.encode_morton(morton.decode_morton(positions, dimension, rng)) == pytest.approx(positions, abs=1e-8)


@pytest.mark.parametrize("dimension", [1, 2, 3, 7, 31])
def test_the_curve_interleaves_the_bits_of_the_coordinates(dimension):
    points = np.random.default_rng(0).random((50, dimension))
    bits = [np.floor(points[:, bit % dimension] * 2 ** (1 + bit // dimension)) % 2 for bit in range(30)]
    assert np.array_equal(morton.encode_morton(points), 0.5 ** np.arange(1, 31) @ bits + 2**-31)


@pytest.mark.parametrize("options", [{}, {"refine": False}, {"floor": 0, "power": 8, "refine": False}, {"pool": 1}])
def test_tensors_select_the_same_points_as_numpy(options, device, monkeypatch):
    expected = sample_rounds(Ridge(0.01), 3, **options)
    monkeypatch.setattr(RadSampler, "_get_array_backend", lambda self, counts: ArrayBackend(torch.device(device)))
    for actual, reference in zip(sample_rounds(Ridge(0.01), 3, **options), expected, strict=True):
        np.testing.assert_allclose(actual.points.unit_coordinates, reference.points.unit_coordinates, atol=1e-4)
        np.testing.assert_allclose(actual.density, reference.density, rtol=1e-3)
        assert len(np.unique(actual.points.unit_coordinates, axis=0)) == 800
