"""A network whose frozen hidden units are products of one feature of each coordinate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.networks.base import Backward, NetworkInputs, reject_backward

_MAX_INTERMEDIATE_VALUES = 2**22


def evaluate_features(positions: Tensor, size: int, is_periodic: bool) -> Tensor:
    """Returns shape (*positions.shape, size) for `positions` in [0, 1].

    The features are Chebyshev polynomials or, on a periodic axis with an odd `size`, a constant followed by pairs of a
    cosine and a sine. In both cases a smaller size gives the leading features of a larger one.
    """
    ones = torch.ones_like(positions)[..., None]
    if is_periodic:
        wavenumbers = torch.arange(1, size // 2 + 1, dtype=positions.dtype, device=positions.device)
        phases = 2 * math.pi * positions[..., None] * wavenumbers
        return torch.cat([ones, torch.stack([phases.cos(), phases.sin()], -1).flatten(-2)], -1)
    features = torch.cat([ones, 2 * positions[..., None] - 1], -1)
    while features.shape[-1] < size:  # T(m + k) = 2 T(m) T(k) - T(m - k) doubles the degree m.
        higher = 2 * features[..., -1:] * features[..., 1:] - features[..., :-1].flip(-1)
        features = torch.cat([features, higher], -1)
    return features[..., :size]


@lru_cache(maxsize=64)
def build_derivative_matrix(size: int, is_periodic: bool, order: int) -> np.ndarray:
    """Returns the matrix that maps the features' weights to those of the derivative in the unit coordinate."""
    if order != 1:
        return np.linalg.matrix_power(build_derivative_matrix(size, is_periodic, 1), order)
    rows, columns = np.ogrid[:size, :size]
    if is_periodic:
        upper = 2 * np.pi * (columns // 2) * ((columns == rows + 1) & (rows % 2 == 1))
        return upper - upper.T
    return np.where(rows, 4.0, 2.0) * columns * ((columns > rows) & ((columns - rows) % 2 == 1))


@dataclass(frozen=True)
class SeparableNetwork:
    """Implements the forward pass of `Network`. The weights are its output layer, of shape (field_count, *sizes).

    Attributes:
        sizes: The number of features of each coordinate.
        periodic: Whether each coordinate is periodic.
    """

    sizes: tuple[int, ...]
    periodic: tuple[bool, ...]
    field_count: int

    @property
    def weight_count(self) -> int:
        return self.field_count * math.prod(self.sizes)

    @property
    def unit_count(self) -> int:
        """The forward pass limits the size of its own intermediate results, so only the outputs count."""
        return self.field_count

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. Its keys are part of the weights format."""
        return {"sizes": self.sizes, "periodic": self.periodic, "fields": self.field_count}

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "SeparableNetwork":
        return SeparableNetwork(tuple(record["sizes"]), tuple(record["periodic"]), record["fields"])

    def encode_inputs(self, inputs: NetworkInputs) -> NetworkInputs:
        return inputs

    def forward(self, weights: Tensor, encoded: NetworkInputs) -> tuple[Tensor, Backward]:
        """All chunks use the first row of `weights`."""
        channels = encoded.channels
        summands = [summand for summand in channels.summands if summand[0] in channels.output_channels]
        all_orders = sorted({orders for _, orders, _ in summands})
        chunk_count, _, point_count = encoded.unit_coordinates.shape
        positions = encoded.unit_coordinates.transpose(1, 2).flatten(0, 1)
        output_layer = weights[0].view(self.field_count, *self.sizes)
        values_per_point = self.weight_count // max(self.sizes) + sum(self.sizes)
        parts = (
            [positions]
            if torch.compiler.is_exporting()
            else positions.split(_MAX_INTERMEDIATE_VALUES // values_per_point + 1)
        )
        derivatives = torch.cat([self._evaluate_derivatives(output_layer, part, all_orders) for part in parts], -1)
        derivatives = derivatives.unflatten(-1, (chunk_count, point_count)).transpose(1, 2)
        outputs: dict[int, Any] = dict.fromkeys(channels.output_channels, 0.0)
        for channel, orders, coefficient_index in summands:
            factor = 1.0 if coefficient_index is None else encoded.coefficients[coefficient_index]
            for scale_factor, order in zip(encoded.coordinate_scale_factors, orders, strict=True):
                factor = factor * scale_factor**order if order else factor
            outputs[channel] = outputs[channel] + factor * derivatives[all_orders.index(orders)]
        return torch.stack(list(outputs.values()), 2), reject_backward

    def _evaluate_derivatives(
        self, output_layer: Tensor, positions: Tensor, all_orders: Sequence[tuple[int, ...]]
    ) -> Tensor:
        """Returns shape (len(all_orders), field_count, point_count), in unit coordinates."""
        axes = sorted(range(len(self.sizes)), key=self.sizes.__getitem__)
        features = [evaluate_features(positions[:, axis], self.sizes[axis], self.periodic[axis]) for axis in axes]
        output_layer = output_layer.permute(0, *(axis + 1 for axis in axes))

        def differentiate(index: int, orders: tuple[int, ...]) -> Tensor:
            axis = axes[index]
            if not orders[axis]:
                return features[index].T
            matrix = build_derivative_matrix(self.sizes[axis], self.periodic[axis], orders[axis])
            return (features[index] @ torch.as_tensor(matrix).to(positions)).T

        results = []
        for orders in all_orders:
            values = output_layer @ differentiate(-1, orders)
            for index in reversed(range(len(axes) - 1)):
                values = (values * differentiate(index, orders)).sum(-2)
            results.append(values)
        return torch.stack(results)
