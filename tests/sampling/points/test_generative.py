"""DAS, and what it shares with AAS."""

import numpy as np
import pytest
from tests.sampling.points.mock_domain import MockDomain, build_sampler, make_peak, sample_last_round


def test_das_fits_the_squared_residual():
    sampler = build_sampler(MockDomain(compute_residual_norms=make_peak([0.3, 0.6], 0.07)), "das", steps=10)
    sample_last_round(sampler, [2000], 15)
    samples = sampler.flow.sample_points(np.empty((4000, 0)), sampler.rng)
    np.testing.assert_allclose(np.median(samples, axis=0), [0.3, 0.6], atol=0.015)
    np.testing.assert_allclose(np.median(np.abs(samples - [0.3, 0.6]), axis=0) / 0.6745, 0.07 / np.sqrt(2), rtol=0.2)


def test_das_grows_its_set_and_keeps_the_uniform_fraction():
    sampler = build_sampler(
        MockDomain(compute_residual_norms=make_peak(0.3, 0.1)), "das", strategy="grow", add=0.1, uniform=0.4
    )
    sets = [set(map(tuple, sampler.sample_points(np.array([100])).points.unit_coordinates)) for _ in range(20)]
    assert len(sets[1] - sets[0]) == len(sets[-1] - sets[-2]) == 10
    assert len(sets[0] & sets[-1]) == 40


@pytest.mark.parametrize("kind", ["das", "aas"])
def test_one_flow_follows_a_peak_that_moves_with_the_parameter(kind):
    def get_center(points):
        return 0.2 + 0.6 * points.parameters

    # Each task's flow adapts, however small its residual is beside the others'.
    domain = MockDomain(2, 4, lambda points: 100.0**points.task_index * make_peak(get_center, 0.08)(points))
    points = sample_last_round(build_sampler(domain, kind, steps=10), [300] * 4, 15).points
    near = np.linalg.norm(points.unit_coordinates - get_center(points), axis=1) < 0.15
    assert (np.bincount(points.task_index, near) / 300 > 0.5).all()


@pytest.mark.parametrize("hole", [0.0, 0.35])
def test_the_density_is_that_of_the_points(hole):
    """So importance weights give integrals over the region, here those of the uniform points."""
    shape = make_peak([0.15, 0.5], 0.03)
    domain = MockDomain(
        compute_residual_norms=make_peak([0.2, 0.5], 0.1), compute_source_magnitudes=shape, hole=hole, window=0.8
    )
    sampled = sample_last_round(build_sampler(domain, "aas", spacing_power=2), [20_000], 2)
    uniform = domain.sample_uniform(np.zeros(400_000, dtype=int), np.random.default_rng(1))
    assert sampled.density.max() > 20
    assert np.mean(1 / sampled.density) == pytest.approx(1, abs=0.04)
    for evaluate in (shape, make_peak([0.9, 0.1], 0.3)):
        assert np.mean(sampled.weight * evaluate(sampled.points)) == pytest.approx(evaluate(uniform).mean(), rel=0.08)


@pytest.mark.parametrize("warm_start", [True, False])
def test_only_the_warm_start_finds_a_peak_in_ten_dimensions(warm_start):
    domain = MockDomain(
        10, compute_residual_norms=lambda points: np.ones(len(points)), compute_source_magnitudes=make_peak(0.35, 0.1)
    )
    sampler = build_sampler(domain, "aas", warm_start=warm_start)
    for coordinates in (
        sampler.sample_points(np.array([1000])).points.unit_coordinates,
        sampler.flow.sample_points(np.empty((1000, 0)), sampler.rng),
    ):
        near = np.mean(np.linalg.norm(coordinates - 0.35, axis=1) < 0.25)
        assert near > 0.03 if warm_start else near == 0


def test_a_smooth_source_gives_no_warm_start():
    domain = MockDomain(compute_source_magnitudes=make_peak(0.5, 0.3))
    np.testing.assert_allclose(build_sampler(domain, "aas").sample_points(np.array([100])).density, 1, atol=1e-6)


def test_the_density_is_right_when_the_flow_has_low_acceptance_in_a_narrow_window():
    domain = MockDomain(compute_source_magnitudes=make_peak([0.5, 0.01], 0.001), window=0.02)
    sampler = build_sampler(domain, "aas")
    sampler.flow.step_count += 1  # No warm fit, so the flow stays spread over the whole box.
    sampled = sampler.sample_points(np.array([20_000]))
    assert np.mean(1 / sampled.density) == pytest.approx(1, abs=0.04)
