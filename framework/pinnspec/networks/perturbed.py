"""A frozen network plus a linear combination of basis functions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from pinnspec.networks.base import Backward, JacobianBlock, Network, NetworkInputs
from pinnspec.networks.mlp import MLP, Encoded


class _Encoded(NamedTuple):
    offset: Tensor
    """The frozen network's outputs less those of the basis network."""
    basis: Encoded
    modes: Tensor | None
    """Shape (chunk_count, mode_count, output_channel_count, point_count)."""


@dataclass(frozen=True)
class PerturbedNetwork:
    """The function frozen(x) + (d basis/dw) d + sum(c_k B_k(x)). Its weights are d, then each field's c.

    Attributes:
        frozen_weights, basis_weights: One row each.
        mode_counts: The B_k are products of so many Chebyshev or Fourier modes of each coordinate, if any.
    """

    frozen: Network
    frozen_weights: Tensor
    basis: MLP
    basis_weights: Tensor
    mode_counts: tuple[int, ...] = ()

    @property
    def mode_count(self) -> int:
        return math.prod(self.mode_counts) if self.mode_counts else 0

    @property
    def weight_count(self) -> int:
        return self.basis.weight_count + len(self.basis.coordinate_indices) * self.mode_count

    @property
    def unit_count(self) -> int:
        return 2 * self.basis.unit_count

    def encode_inputs(self, inputs: NetworkInputs) -> _Encoded:
        inputs = replace(inputs, fused=False)
        chunk_count = len(inputs.unit_coordinates)
        frozen = self.frozen.forward(self.frozen_weights.expand(chunk_count, -1), self.frozen.encode_inputs(inputs))[0]
        encoded = self.basis.encode_inputs(inputs)
        offset = frozen - self.basis.forward(self.basis_weights.expand(chunk_count, -1), encoded)[0]
        return _Encoded(offset, encoded, self._evaluate_modes(inputs, offset.shape[2]) if self.mode_count else None)

    def forward(self, weights: Tensor, encoded: _Encoded) -> tuple[Tensor, Backward]:
        direction = weights[:, : self.basis.weight_count]
        outputs, backward_to_direction = self.basis.forward(
            self.basis_weights.expand_as(direction), encoded.basis, direction
        )
        outputs = outputs + encoded.offset
        modes = encoded.modes
        if modes is None:
            return outputs, backward_to_direction
        coefficients = weights[:, self.basis.weight_count :].unflatten(1, (-1, self.mode_count))

        def backward(cotangent: Tensor) -> Iterator[JacobianBlock]:
            yield JacobianBlock(cotangent, modes)
            yield from backward_to_direction(cotangent)

        return outputs + torch.einsum("cfs,cskp->cfkp", coefficients, modes), backward

    def _evaluate_modes(self, inputs: NetworkInputs, output_channel_count: int) -> Tensor:
        coordinates = inputs.unit_coordinates
        channels = inputs.channels

        @cache
        def evaluate_axis(axis: int, order: int) -> Tensor:
            evaluate = _evaluate_fourier_modes if self.basis.periodic[axis] else _evaluate_chebyshev_polynomials
            modes = coordinates.new_tensor(evaluate(coordinates[:, axis].cpu().numpy(), self.mode_counts[axis], order))
            return modes.mT * inputs.coordinate_scale_factors[axis] ** order

        values = coordinates.new_zeros(len(coordinates), self.mode_count, channels.channel_count, coordinates.shape[2])
        for channel, orders, coefficient_index in channels.summands:
            product = evaluate_axis(0, orders[0])
            for axis, order in enumerate(orders[1:], 1):
                product = (product.unsqueeze(2) * evaluate_axis(axis, order).unsqueeze(1)).flatten(1, 2)
            values[:, :, channel] += (
                product if coefficient_index is None else product * inputs.coefficients[coefficient_index]
            )
        # On an interface the outputs end with their jumps, and the modes have none.
        values = values[:, :, list(channels.output_channels)]
        return torch.nn.functional.pad(values, (0, 0, 0, output_channel_count - values.shape[2]))


def _evaluate_chebyshev_polynomials(x: np.ndarray, count: int, order: int) -> np.ndarray:
    """Returns the derivatives of this `order` at `x` in [0, 1], along a new last axis."""
    coefficients = chebyshev.chebder(np.eye(count), order, scl=2)
    return chebyshev.chebvander(2 * x - 1, len(coefficients) - 1) @ coefficients


def _evaluate_fourier_modes(x: np.ndarray, count: int, order: int) -> np.ndarray:
    """As `_evaluate_chebyshev_polynomials`, for 1, sin, cos, ... with period 1."""
    indices = np.arange(count)
    frequencies = 2 * np.pi * ((indices + 1) // 2)
    return frequencies**order * np.cos(frequencies * x[..., None] + np.pi / 2 * (order - indices % 2))
