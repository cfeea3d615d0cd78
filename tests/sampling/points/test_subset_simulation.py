import math

import numpy as np
import pytest
from tests.sampling.points.mock_domain import MockDomain, evaluate_zero, make_peak

from pinnspec.sampling.points.subset_simulation import find_source_peak_points, find_superlevel_sets


def evaluate_waves(points):
    return np.abs(np.prod(np.sin(4 * np.pi * points.unit_coordinates), axis=1))


@pytest.mark.parametrize(
    "source", [evaluate_zero, lambda points: np.full(len(points), 3.0), evaluate_waves, make_peak(0.5, 0.2)]
)
@pytest.mark.parametrize("task_count", [1, 50])
def test_a_smooth_source_gives_no_points(source, task_count):
    points = find_source_peak_points(
        MockDomain(2, task_count, compute_source_magnitudes=source), np.random.default_rng(0)
    )
    assert points.unit_coordinates.shape == (0, 2)


@pytest.mark.parametrize(
    ("dimension", "centers", "width"),
    [(1, [0.9], 1e-3), (2, [0.25, 0.75], 0.01), (3, [0.0], 0.02), (5, [0.2, 0.5, 0.8], 0.04), (10, [0.3, 0.7], 0.03)],
)
def test_every_peak_is_covered_at_every_scale(dimension, centers, width):
    domain = MockDomain(
        dimension, compute_source_magnitudes=lambda points: sum(make_peak(center, width)(points) for center in centers)
    )
    points = find_source_peak_points(domain, np.random.default_rng(0))
    assert domain.contains_points(points).all()
    for center in centers:
        distance = np.linalg.norm(points.unit_coordinates - center, axis=1) / width
        assert (np.histogram(distance, [0, 1.5, 3, 6, 12])[0] > 0.01 * len(points)).all()


@pytest.mark.parametrize(
    "source",
    [
        lambda points: evaluate_waves(points) + 100 * make_peak(0.3, 0.003)(points),
        lambda points: 1.0 * (np.linalg.norm(points.unit_coordinates - 0.3, axis=1) < 0.008),
        lambda points: 1 / np.linalg.norm(points.unit_coordinates - 0.3, axis=1),
    ],
    ids=["background", "compact", "singular"],
)
def test_other_kinds_of_peak_are_found(source):
    points = find_source_peak_points(MockDomain(compute_source_magnitudes=source), np.random.default_rng(0))
    assert np.mean(np.linalg.norm(points.unit_coordinates - 0.3, axis=1) < 0.008) > 0.2


def test_the_volumes_are_those_of_the_level_sets():
    levels = find_superlevel_sets(
        MockDomain(10, compute_source_magnitudes=make_peak(0.5, 0.1)), np.random.default_rng(0)
    )
    radius = 0.1 * np.sqrt(-2 * np.log(levels.thresholds[0]))
    is_inside_box = radius < 0.5
    ratio = levels.volume[0, is_inside_box] / (math.pi**5 / 120 * radius[is_inside_box] ** 10)
    assert levels.volume[0, -1] < 1e-8
    assert ((ratio > 0.5) & (ratio < 2)).all()


def test_each_task_finds_its_peak_at_any_amplitude():
    def get_center(points):
        return 0.2 + 0.6 * points.parameters

    domain = MockDomain(
        2, 40, compute_source_magnitudes=lambda points: 2.0**points.task_index * make_peak(get_center, 0.01)(points)
    )
    rng = np.random.default_rng(0)
    points = find_superlevel_sets(domain, rng).sample_points(np.repeat(np.arange(40), 200), domain, rng)
    near = np.linalg.norm(points.unit_coordinates - get_center(points), axis=1) < 0.04
    assert (np.bincount(points.task_index, near) / 200 > 0.3).all()
