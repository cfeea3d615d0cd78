"""Networks with one fixed random hidden layer, whose outputs are linear in the remaining weights."""

import numpy as np
import torch

from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.mlp import MLP
from pinnspec.problem.taylor_mode import Channels

_STEEPNESS = 0.12
"""The largest slope of a unit's pre-activation across the half-width of the box, per unit along one axis. Steeper
units converge more slowly, and flatter ones are linearly dependent in floating point."""


def sample_hidden_layer(network: MLP, centers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns weights of a network of depth 1, with random hidden units and a zero output layer.

    Args:
        centers: Unit coordinates, shape (point_count, coordinate_count). Each unit changes sign at one of them.
    """
    dimension = centers.shape[1]
    coordinates = torch.as_tensor(centers.T[None])
    inputs = NetworkInputs(coordinates, coordinates[:, :0], [1.0] * dimension, Channels(dimension), [])
    weights = np.zeros(network.weight_count)
    for stack, (matrix, bias, _), _ in network.get_outer_layers():
        features = stack.features(inputs)[0, :, 0].T.numpy()
        linear_features = features[:, list(stack.features.get_linear_columns().values())]
        features = features[(abs(linear_features) <= 1).all(axis=1)]  # A subdomain's stack has a smaller box.
        axis_count = len(stack.features.coordinate_indices)
        directions = rng.standard_normal(matrix.shape)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        slopes = _STEEPNESS * (network.width * rng.random((network.width, 1))) ** (1 / axis_count)
        weights[matrix] = slopes * directions
        weights[bias] = -np.vecdot(weights[matrix], features[rng.integers(len(features), size=network.width)])
    return weights
