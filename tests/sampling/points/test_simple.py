"""The specific behavior of each sampler without a flow."""

import numpy as np
import pytest
from tests.sampling.points.mock_domain import MockDomain, build_sampler, make_peak, sample_last_round


def sample_set(sampler, *counts):
    return set(map(tuple, sampler.sample_points(np.array(counts)).points.unit_coordinates))


def test_fixed_points_stay_while_counts_change():
    sampler = build_sampler(MockDomain(2, 2), "fixed")
    first = sample_set(sampler, 20, 20)
    assert len(sample_set(sampler, 35, 5) & first) == 25
    assert sample_set(sampler, 20, 20) == first


@pytest.mark.parametrize("kind", ["random", "sobol"])
def test_redrawn_points_are_all_new(kind):
    sampler = build_sampler(MockDomain(), kind)
    assert not sample_set(sampler, 50) & sample_set(sampler, 50)


def test_sobol_points_fill_every_cell_for_each_task():
    points = build_sampler(MockDomain(2, 2), "sobol").sample_points(np.array([64, 64])).points
    for task_index in range(2):
        assert (
            np.histogram2d(*points.unit_coordinates[points.task_index == task_index].T, bins=8, range=[(0, 1)] * 2)[0]
            == 1
        ).all()


def test_greedy_rar_adds_the_largest_residuals_up_to_its_max_fraction():
    sampler = build_sampler(MockDomain(compute_residual_norms=make_peak(0.3, 0.2)), "rar", add=0.05, share=0.4, pool=10)
    first, second = sample_set(sampler, 200), sample_set(sampler, 200)
    assert len(second - first) == 10
    added = np.array(list([sample_set(sampler, 200) for _ in range(12)][-1] - first))
    assert len(added) == 80
    assert np.linalg.norm(added - 0.3, axis=1).max() < 0.07


def test_rar_by_distribution_adds_in_proportion_to_the_squared_residual():
    sampler = build_sampler(
        MockDomain(1, compute_residual_norms=lambda points: points.unit_coordinates[:, 0]),
        "rar",
        strategy="distribution",
        add=0.1,
    )
    first = sample_set(sampler, 20_000)
    added = np.array(list(sample_set(sampler, 20_000) - first))
    np.testing.assert_allclose(np.quantile(added, [0.125, 0.729]), [0.5, 0.9], atol=0.025)


def test_r3_retains_exactly_the_points_above_their_task_mean():
    domain = MockDomain(2, 2, lambda points: 1000.0**points.task_index * points.unit_coordinates[:, 0])
    sampler = build_sampler(domain, "r3")
    points = sample_last_round(sampler, [50, 50], 3).points
    second = sample_set(sampler, 50, 50)
    for task_index in range(2):
        coordinates = points.unit_coordinates[points.task_index == task_index]
        assert [tuple(point) in second for point in coordinates] == list(coordinates[:, 0] > coordinates[:, 0].mean())
