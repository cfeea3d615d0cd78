import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import erfc
from tests.networks.test_mlp import differentiate_with_autograd

from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.mlp import MLP
from pinnspec.networks.singular_features import compute_singular_features
from pinnspec.problem.stack_layout import (
    InitialLayerFeatures,
    KinkFeatures,
    MultipoleFeatures,
    StackLayout,
    WedgeFeatures,
)
from pinnspec.problem.taylor_mode import Channels

ORDERS = [orders for orders in product(range(4), repeat=3) if sum(orders) <= 3]
WEDGE = WedgeFeatures([0, 1], [-0.1, -0.2], [2.0, 3.0], [-1.0, -0.5], 2 / 3, False)
WALL = InitialLayerFeatures([2, 0], [0.0, 1.0], [0.7, -1.5], 0.0, 0)
SINGULARITIES = [
    WEDGE,
    replace(WEDGE, exponent=1),
    replace(WEDGE, exponent=0, has_polar_features=True),
    WALL,
    InitialLayerFeatures([2, 0, 1], [0.0, -0.3, -0.1], [0.7, 1.5, 1.2], 0.2, 1),
    InitialLayerFeatures([2, 0, 1], [0.0, 0.5, 0.5], [0.7, 1.5, 1.2], -1.4, 1),
    KinkFeatures([2, 1], [1.0, 0.0], [-0.7, 3.0], 0.5, is_periodic=True),
    MultipoleFeatures([0, 1], [-0.2, 0.4], [5.0, 7.0], has_dipoles=True),
    MultipoleFeatures([0, 1, 2], [-0.2, 0.4, 0.3], [5.0, 7.0, 4.0], has_dipoles=True),
]
WHOLE_BOX = [[0, 1]] * 3
LAYOUTS = [
    StackLayout([0], 0, [[0, 0.5], [0, 1], [0, 1]], [WEDGE]),
    StackLayout([0], 1, [[0.5, 1], [0, 1], [0, 1]]),
    StackLayout([1], None, WHOLE_BOX),
    StackLayout([0], 2, WHOLE_BOX, [WALL]),
]
NETWORK = MLP([[0, 1, 2]] * 2, [False] * 3, [], True, 3, 2, "tanh", 0, WHOLE_BOX, [1.0, 2.0], LAYOUTS)


def make_inputs(x, channels, coefficients=(), **options):
    return NetworkInputs(x[None], x[None, :0], [1.0] * 3, channels, coefficients, **options)


def make_points():
    return torch.tensor(np.random.default_rng(0).uniform(0.1, 0.9, (3, 5)))


def evaluate_network(network, weights, subdomains):
    inputs = make_inputs(make_points(), Channels(3, [(1, 0, 0)]), subdomains=subdomains)
    return network.forward(weights[None], network.encode_inputs(inputs))


@pytest.mark.parametrize("singularity", SINGULARITIES)
def test_feature_derivatives_match_autograd(singularity):
    x = make_points().requires_grad_()
    channels = Channels(3, ORDERS)
    features = compute_singular_features([singularity], make_inputs(x, channels))[0]
    assert len(features) == singularity.feature_count
    for feature, orders in product(features, ORDERS):
        expected = differentiate_with_autograd(feature[0], x, orders)
        torch.testing.assert_close(feature[channels.get_output_index(orders)], expected)


def test_features_equal_their_closed_forms():
    x, y, t = make_points().numpy()
    offset = 2 * (x + 0.1) + 3j * (y + 0.2)
    power = (offset / (offset + 1 + 0.5j)) ** (2 / 3)
    expected = [power.real - 0.5, power.imag, erfc(1.5 * (1 - x) / (2 * np.sqrt(0.7 * t)))]
    features = compute_singular_features([WEDGE, WALL], make_inputs(make_points(), Channels(3)))
    assert features[0, :, 0].numpy() == pytest.approx(np.array(expected))


@pytest.mark.parametrize("singularity", SINGULARITIES[:4])
def test_features_are_finite_at_the_singular_point(singularity):
    x = torch.tensor([[-0.1, 1.0], [-0.2, 0.3], [0.0, 0.0]], dtype=torch.float64)
    assert compute_singular_features([singularity], make_inputs(x, Channels(3))).abs().max() < math.pi


def test_interface_pass_outputs_jumps_and_their_gradient():
    weights = torch.tensor(NETWORK.initialize_weights(np.random.default_rng(0)))
    outputs, backward = evaluate_network(NETWORK, weights, (2, 0))
    first, second = (evaluate_network(NETWORK, weights, (subdomain,))[0] for subdomain in (2, 0))
    torch.testing.assert_close(outputs, torch.cat([first, second - first], 2))
    assert (first != second)[0, 0].all() and (first == second)[0, 1].all()

    cotangent, direction = (
        torch.tensor(np.random.default_rng(1).normal(size=like.shape)) for like in (outputs, weights)
    )
    gradient = torch.cat([block.compute_gradient() for block in backward(cotangent)][::-1], 1)[0]
    ahead, behind = (evaluate_network(NETWORK, weights + step * direction, (2, 0))[0] for step in (1e-6, -1e-6))
    assert float(gradient @ direction) == pytest.approx(float(((ahead - behind) * cotangent).sum()) / 2e-6, rel=1e-6)


def test_stored_and_widened_network_computes_the_same_function():
    weights = NETWORK.initialize_weights(np.random.default_rng(0))
    wider = replace(MLP.from_record(NETWORK.to_record()), width=5, input_ranges=[[0, 1], [0, 1], [0, 0.4]])
    embedded = wider.embed_weights(NETWORK, weights[None])[0]
    expected = evaluate_network(NETWORK, torch.tensor(weights), (0, 1))[0]
    torch.testing.assert_close(evaluate_network(wider, torch.tensor(embedded), (0, 1))[0], expected)
