"""An independent sequence of fully connected layers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pinnspec.backend.constants import get_vector
from pinnspec.backend.matmul import multiply_batched
from pinnspec.networks.activations import ActivationResult, EagerActivation
from pinnspec.networks.base import Backward, JacobianBlock
from pinnspec.networks.features import Features
from pinnspec.problem.taylor_mode import Channels

Activate = Callable[[str, Tensor, Sequence[int]], ActivationResult]
"""Applies the named activation to pre-activations, and computes the given output channels."""
_Tape = list[tuple[ActivationResult | None, Tensor, Tensor]]
"""For each layer: the activation before it, its input and its matrix."""


@dataclass(frozen=True)
class Stack:
    """Layers that map `features` to the fields `field_indices`, in one subdomain or, if that is None, everywhere.

    Attributes:
        layer_shapes: (output_count, input_count) of each layer.
        activation: One name for all layers, or `first-others`.
        output_scales: A factor on each output.
    """

    features: Features
    field_indices: list[int]
    subdomain: int | None
    layer_shapes: list[tuple[int, int]]
    activation: str
    output_scales: list[float]

    @cached_property
    def split_sizes(self) -> list[int]:
        """The number of weights in each layer's matrix and bias."""
        return [size for row_count, column_count in self.layer_shapes for size in (row_count * column_count, row_count)]

    def forward(
        self, weights: Tensor, values: Tensor, activate: Activate, channels: Channels, direction: Tensor | None = None
    ) -> tuple[Tensor, Backward]:
        """Maps the input features `values` to outputs (chunk_count, field_count, channel_count, point_count).

        With a `direction` in weight space, the outputs include their first-order change along it.
        """
        activation_names = self.activation.split("-")
        values, multipliers = self._split_multipliers(values)
        weight_slices = iter(weights.split_with_sizes(self.split_sizes, 1))
        tape: _Tape = []
        for i, shape in enumerate(self.layer_shapes):
            is_last = i == len(self.layer_shapes) - 1
            output_channels = channels.output_channels if is_last else range(channels.channel_count)
            activated = activate(activation_names[0 if i == 1 else -1], values, output_channels) if i else None
            values = activated.output if activated else values
            matrix = next(weight_slices).view(-1, *shape)
            tape.append((activated, values, matrix))
            values = _apply_matrix(matrix, values)
            values.select(2, 0).add_(next(weight_slices).unsqueeze(2))

        if direction is not None:
            values = values + self._push_forward(tape, direction)

        def backward(output_cotangent: Tensor) -> Iterator[JacobianBlock]:
            cotangent = self._scale_outputs(output_cotangent)
            if multipliers is not None:
                cotangent = (cotangent.unsqueeze(2) * multipliers).flatten(1, 2)
            for activated, layer_input, matrix in reversed(tape):
                yield from (JacobianBlock(cotangent.select(2, 0)), JacobianBlock(cotangent, layer_input))
                if activated:
                    cotangent = activated.backward(_apply_matrix(matrix.mT, cotangent))

        return self._scale_outputs(_superpose_outputs(values, multipliers)), backward

    def _split_multipliers(self, values: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns the features, and 1 and the affine parameters, shape (chunk_count, 1, term_count, 1, point_count)."""
        if not self.features.affine_parameters:
            return values, None
        features, parameters = values.split([self.features.feature_count, len(self.features.affine_parameters)], 1)
        return features, torch.nn.functional.pad(parameters[:, None, :, :1], (0, 0, 0, 0, 1, 0), value=1.0)

    def _push_forward(self, tape: _Tape, direction: Tensor) -> Tensor:
        direction_slices = iter(direction.split_with_sizes(self.split_sizes, 1))
        tangent = direction.new_zeros(())
        for activated, layer_input, matrix in tape:
            change = _apply_matrix(next(direction_slices).view_as(matrix), layer_input)
            change.select(2, 0).add_(next(direction_slices).unsqueeze(2))
            if isinstance(activated, EagerActivation):
                change.add_(_apply_matrix(matrix, activated.push_forward(tangent)))
            tangent = change
        return tangent

    def _scale_outputs(self, values: Tensor) -> Tensor:
        if all(scale == 1 for scale in self.output_scales):
            return values
        return values * get_vector(self.output_scales, values)[:, None, None]


def _superpose_outputs(values: Tensor, multipliers: Tensor | None) -> Tensor:
    """With affine parameters a_k, the last layer has rows u_0, u_1, ... for each field, which is u_0 + sum(a_k u_k)."""
    if multipliers is None:
        return values
    return (values.unflatten(1, (-1, multipliers.shape[2])) * multipliers).sum(2)


def _apply_matrix(matrix: Tensor, values: Tensor) -> Tensor:
    """Applies a layer's `matrix` to all channels of `values` as one matrix product."""
    chunk_count, _, channel_count, point_count = values.shape
    return multiply_batched(matrix, values.flatten(2)).view(chunk_count, -1, channel_count, point_count)
