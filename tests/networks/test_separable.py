import numpy as np
import pytest
import torch
from numpy.polynomial import Chebyshev

from pinnspec.networks.separable import build_derivative_matrix, evaluate_features

POSITIONS = np.linspace(0, 1, 23)


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("size", [1, 2, 7, 40])
def test_polynomial_features_match_numpy(size, order):
    weights = np.random.default_rng(0).normal(size=size)
    features = evaluate_features(torch.tensor(POSITIONS), size, False).numpy()
    expected = Chebyshev(weights, domain=[0, 1]).deriv(order)(POSITIONS)
    actual = features @ build_derivative_matrix(size, False, order) @ weights
    np.testing.assert_allclose(actual, expected, atol=1e-12 * (1 + np.abs(expected).max()))


@pytest.mark.parametrize("order", [0, 1, 2])
def test_periodic_features_match_complex_exponentials(order):
    waves = (2j * np.pi * np.arange(4)) ** order * np.exp(2j * np.pi * np.outer(POSITIONS, np.arange(4)))
    expected = np.delete(waves.view(float), 1, axis=1)
    actual = evaluate_features(torch.tensor(POSITIONS), 7, True).numpy() @ build_derivative_matrix(7, True, order)
    np.testing.assert_allclose(actual, expected, atol=1e-10)
