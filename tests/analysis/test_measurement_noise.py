"""Outliers and systematic misfit, on seeded noise."""

import numpy as np
import pytest

from pinnspec.analysis.measurement_noise import compute_outlier_thresholds, measure_systematic_misfit
from pinnspec.problem.point_set import PointSet

T = np.linspace(0, 1, 200)
POINTS = PointSet(T[:, None], np.zeros((200, 0)), np.zeros(200, dtype=int), np.zeros((200, 1)))


def find_outliers(residuals):
    return np.flatnonzero(abs(residuals) > compute_outlier_thresholds(POINTS, residuals)).tolist()


@pytest.mark.parametrize("deviations", [0.05, 0.1 * np.exp(-8 * T)], ids=["constant", "proportional"])
def test_noise_is_neither_outliers_nor_systematic(deviations):
    draws = deviations * np.random.default_rng(0).standard_normal((50, 200))
    assert sum(bool(find_outliers(residuals)) for residuals in draws) <= 1
    assert sum(bool(measure_systematic_misfit(POINTS, residuals)) for residuals in draws) <= 1


def test_a_spike_and_a_run_of_sentinels_are_outliers():
    residuals = 0.01 * np.random.default_rng(0).standard_normal(200)
    residuals[17] = 0.3
    residuals[100:120] = -999
    assert find_outliers(residuals) == [17, *range(100, 120)]


def test_a_local_model_error_is_systematic_and_no_outlier():
    bump = 0.3 * np.exp(-(((T - 0.5) / 0.05) ** 2))
    residuals = bump + 0.01 * np.random.default_rng(0).standard_normal(200)
    assert find_outliers(residuals) == []
    assert measure_systematic_misfit(POINTS, residuals) == pytest.approx(np.sqrt(np.mean(bump**2)), rel=0.1)
