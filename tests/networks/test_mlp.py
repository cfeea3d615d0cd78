from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.mlp import MLP
from pinnspec.problem.taylor_mode import Channels, count_partitions

ORDERS = [orders for orders in product(range(5), repeat=3) if sum(orders) <= 4]
COORDINATE_SCALE_FACTORS = [0.5, 2.0, 1.5]


def make_network(activation="tanh", fourier=0, depends=((0, 1, 2), (0, 1, 2))):
    input_ranges = [[0, 1]] * 3
    output_scales = [1] * len(depends)
    return MLP(depends, [False, True, False], [1.0], True, 4, 3, activation, fourier, input_ranges, output_scales)


def evaluate_reference_network(network, weights, unit, parameters):
    """An independent implementation of the forward pass, for autograd to differentiate."""
    outputs, start = {}, 0
    for coordinates in dict.fromkeys(network.coordinate_indices):
        rows = []
        for i in coordinates:
            rows += [] if network.periodic[i] else [2 * unit[i] - 1]
            for k in range(1, network.fourier + network.periodic[i] + 1):
                rows += [torch.sin(2 * np.pi * k * unit[i]), torch.cos(2 * np.pi * k * unit[i])]
        values = torch.stack([*rows, *(2 * parameters - 1)])
        fields = [i for i, axes in enumerate(network.coordinate_indices) if axes == coordinates]
        depth = network.depth if len(coordinates) == 3 else 2
        for layer, width in enumerate([*[network.width] * depth, len(fields)]):
            end = start + width * len(values)
            values = weights[start:end].view(width, -1) @ values + weights[end : end + width, None]
            start = end + width
            if layer < depth:
                sine = network.activation == "sin" or (network.activation == "sin-tanh" and layer == 0)
                values = values.sin() if sine else values.tanh()
        outputs |= dict(zip(fields, values, strict=True))
    return [outputs[field] for field in sorted(outputs)]


def differentiate_with_autograd(values, x, orders):
    for axis, order in enumerate(orders):
        for _ in range(order):
            values = torch.autograd.grad(values.sum() + 0 * x.exp().sum(), x, create_graph=True)[0][axis]
    return values


def make_random_tensor(device, *shape):
    return torch.tensor(np.random.default_rng(sum(shape)).random(shape), device=device)


def run_forward_pass(network, weights, x, parameters, channels, coefficients=()):
    unit = (x * x.new_tensor(COORDINATE_SCALE_FACTORS)[:, None]).detach()
    inputs = NetworkInputs(unit[None], parameters[None], COORDINATE_SCALE_FACTORS, channels, coefficients)
    return network.forward(weights.detach()[None], network.encode_inputs(inputs))


NETWORKS = [
    make_network(),
    make_network("sin"),
    make_network("sin-tanh", fourier=2),
    make_network(depends=((0, 1, 2), (0,), (0, 1, 2))),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_propagated_derivatives_to_fourth_order_match_autograd(network, device):
    x, parameters, weights = (
        make_random_tensor(device, 3, 5).requires_grad_(),
        make_random_tensor(device, 1, 5),
        make_random_tensor(device, network.weight_count) - 0.5,
    )
    channels = Channels(3, ORDERS)
    outputs = run_forward_pass(network, weights, x, parameters, channels)[0][0]
    for field, values in enumerate(
        evaluate_reference_network(network, weights, x * x.new_tensor(COORDINATE_SCALE_FACTORS)[:, None], parameters)
    ):
        for orders in ORDERS:
            torch.testing.assert_close(
                outputs[field, channels.get_output_index(orders)], differentiate_with_autograd(values, x, orders)
            )


@pytest.mark.parametrize("network", NETWORKS)
def test_operator_and_pointwise_jacobian_match_autograd(network, device):
    x, parameters = make_random_tensor(device, 3, 4).requires_grad_(), make_random_tensor(device, 1, 4)
    weights = (make_random_tensor(device, network.weight_count) - 0.5).requires_grad_()
    operator, varying = [(2, 0, 0), (0, 0, 1), (2, 2, 0), (1, 1, 1)], make_random_tensor(device, 1, 1, 4)
    coefficients = [varying, 3.0, -0.5, 2 * varying]
    channels = Channels(3, [(0, 3, 0)], [operator])
    outputs, backward = run_forward_pass(network, weights, x, parameters, channels, coefficients)

    cotangent, total = make_random_tensor(device, *outputs.shape), 0
    for field, values in enumerate(
        evaluate_reference_network(network, weights, x * x.new_tensor(COORDINATE_SCALE_FACTORS)[:, None], parameters)
    ):
        summed = sum(
            c * differentiate_with_autograd(values, x, orders) for c, orders in zip(coefficients, operator, strict=True)
        )
        plain = [differentiate_with_autograd(values, x, orders) for orders in [(0, 0, 0), (0, 3, 0)]]
        expected = torch.stack([*plain, summed.flatten()])
        torch.testing.assert_close(outputs[0, field], expected)
        total = total + (cotangent[0, field] * expected).sum(0)
    rows = torch.stack([torch.autograd.grad(value, weights, retain_graph=True)[0] for value in total])

    jacobian, end = weights.new_empty(network.weight_count, 1, 4), network.weight_count
    for block in backward(cotangent):
        end -= block.write_transposed(jacobian[:end])
    torch.testing.assert_close(jacobian[:, 0].T, rows)
    torch.testing.assert_close(
        torch.cat([block.compute_gradient() for block in backward(cotangent)][::-1], 1)[0], rows.sum(0)
    )


def test_partitions_are_counted_by_the_bell_numbers():
    assert [count_partitions(orders).total() for orders in [(1,), (1, 1), (2, 1), (2, 2), (5,)]] == [1, 2, 5, 15, 52]


@pytest.mark.parametrize("network", NETWORKS)
def test_embedding_in_wider_rescaled_network_preserves_outputs(network, device):
    x, parameters, weights = (
        make_random_tensor(device, 3, 5),
        make_random_tensor(device, 1, 5),
        make_random_tensor(device, network.weight_count),
    )
    wider_network = replace(
        network,
        width=7,
        input_ranges=[[0, 0.3], [0, 1], [0.6, 1]],
        output_scales=[2.0 + i for i in range(len(network.coordinate_indices))],
    )
    new_unit_weights = wider_network.select_new_unit_weights(
        network, wider_network.initialize_weights(np.random.default_rng(0))
    )
    embedded_weights = weights.new_tensor(
        wider_network.embed_weights(network, weights[None].cpu().numpy())[0] + new_unit_weights
    )
    before, after = (
        run_forward_pass(*arguments, x, parameters, Channels(3, [(2, 0, 1)]))[0]
        for arguments in ((network, weights), (wider_network, embedded_weights))
    )
    torch.testing.assert_close(after, before)
    assert new_unit_weights.any()
