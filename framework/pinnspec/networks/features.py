"""A network's input features, with their derivatives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.singular_features import compute_singular_features
from pinnspec.problem.stack_layout import SingularFeatures


def compute_parameter_features(parameters: Tensor, scales: Sequence[float]) -> Tensor:
    """Maps each parameter, along the second axis of `parameters`, from [0, 1] to [-scale, scale]."""
    columns = zip(parameters.unbind(1), scales, strict=True)
    return torch.stack([scale * (2 * column - 1) for column, scale in columns], 1)


@dataclass(frozen=True)
class Features:
    """Coordinates on [-1, 1], then parameters. A periodic coordinate enters only through sines and cosines."""

    coordinate_indices: Sequence[int]
    periodic: Sequence[bool]
    input_ranges: Sequence[Sequence[float]]
    """For each coordinate, the subinterval of [0, 1] that is mapped to [-1, 1]."""
    fourier_count: int
    parameter_scales: Sequence[float]
    singularities: Sequence[SingularFeatures] = ()
    """Their features follow all others."""
    affine_parameters: Sequence[int] = ()
    """The indices of the parameters that are no features, because they multiply the outputs."""
    fourier_lengths: Sequence[float] = ()
    """For each coordinate, the period of the first Fourier feature; 1 by default."""

    @property
    def feature_count(self) -> int:
        return self._regular_count + sum(singularity.feature_count for singularity in self.singularities)

    @property
    def _regular_count(self) -> int:
        return sum(map(self._count_features, self.coordinate_indices)) + len(self._input_parameters)

    @property
    def _input_parameters(self) -> list[int]:
        return [index for index in range(len(self.parameter_scales)) if index not in self.affine_parameters]

    def get_linear_columns(self) -> dict[int, int]:
        """Maps each non-periodic coordinate to the index of its linear feature."""
        starts = accumulate(map(self._count_features, self.coordinate_indices), initial=0)
        pairs = zip(self.coordinate_indices, starts, strict=False)
        return {axis: start for axis, start in pairs if not self.periodic[axis]}

    def __call__(self, inputs: NetworkInputs) -> Tensor:
        """Returns the features, then the affine parameters; shape (chunk_count, rows, channel_count, point_count)."""
        chunk_count, _, point_count = inputs.unit_coordinates.shape
        features = inputs.unit_coordinates.new_zeros(
            chunk_count, self._regular_count + len(self.affine_parameters), inputs.channels.channel_count, point_count
        )
        row = 0
        for axis in self.coordinate_indices:
            coordinate = inputs.unit_coordinates[:, axis : axis + 1]
            for channel, orders, coefficient_index in inputs.channels.summands:
                if sum(orders) == orders[axis]:
                    factor = inputs.coordinate_scale_factors[axis] ** orders[axis]
                    factor = factor if coefficient_index is None else factor * inputs.coefficients[coefficient_index]
                    values = self._compute_derivative(axis, coordinate, orders[axis])
                    features[:, row : row + values.shape[1], channel] += values * factor
            row += self._count_features(axis)
        if self.parameter_scales:
            order = [*self._input_parameters, *self.affine_parameters]
            columns = compute_parameter_features(inputs.parameters, self.parameter_scales).unbind(1)
            features[:, row:, 0] = torch.stack([columns[index] for index in order], 1)
        if self.singularities:
            regular, affine = features.split([self._regular_count, len(self.affine_parameters)], 1)
            return torch.cat([regular, compute_singular_features(self.singularities, inputs), affine], 1)
        return features

    def _count_features(self, axis: int) -> int:
        return 2 * len(self._get_frequencies(axis)) + (not self.periodic[axis])

    def _get_frequencies(self, axis: int) -> list[float]:
        period = self.fourier_lengths[axis] if self.fourier_lengths and not self.periodic[axis] else 1
        return [2 * math.pi * k / period for k in range(1, self.fourier_count + self.periodic[axis] + 1)]

    def _compute_derivative(self, axis: int, coordinate: Tensor, order: int) -> Tensor:
        low, high = self.input_ranges[axis]
        linear = (2 * coordinate - low - high) if order == 0 else torch.full_like(coordinate, 2.0 * (order == 1))
        rows = [] if self.periodic[axis] else [linear / (high - low)]
        for frequency in self._get_frequencies(axis):
            angle = frequency * coordinate + order * math.pi / 2
            rows += [frequency**order * angle.sin(), frequency**order * angle.cos()]
        return torch.cat(rows, 1)
