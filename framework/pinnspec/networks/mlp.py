"""Multilayer perceptrons that propagate derivatives in the forward pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinnspec.backend.constants import get_index
from pinnspec.networks.activations import EagerActivation
from pinnspec.networks.base import Backward, JacobianBlock, NetworkInputs, ZeroBlock
from pinnspec.networks.features import Features
from pinnspec.networks.fusion import FusedActivation, stack_coefficients
from pinnspec.networks.stack import Activate, Stack
from pinnspec.problem.stack_layout import StackLayout
from pinnspec.problem.taylor_mode import Channels

_MAX_PEAK_INITIALIZATION_DIMENSION = 3
"""In more dimensions, steep units in random directions slow training down."""
_MAX_PEAK_POINT_COUNT = 1000
_PEAK_RADIUS_QUANTILE = 0.1
_MAX_REDUCED_STACK_DEPTH = 2
"""The depth limit of a stack whose fields depend on only some of the coordinates."""
_OUTPUT_WEIGHT_SCALE = 0.1


class _EncodedStack(NamedTuple):
    """A stack's input features, and the factors with which its outputs enter the values and the jumps."""

    features: Tensor
    value_factor: Tensor | float
    jump_factor: float


class Encoded(NamedTuple):
    """The weight-independent part of a forward pass."""

    activate: Activate
    channels: Channels
    stacks: dict[int, _EncodedStack]
    """The stacks that have to be evaluated, by index."""
    has_jumps: bool
    point_count: int


class _LayerIndices(NamedTuple):
    """The indices of a layer's matrix and bias in the weight vector."""

    matrix: np.ndarray
    bias: np.ndarray
    is_output: bool


@dataclass(frozen=True)
class MLP:
    """An MLP that consists of independent stacks of layers, each for some fields in one subdomain.

    The weight vector contains each layer's matrix in row-major order and then its bias, stack after stack.
    """

    coordinate_indices: Sequence[Sequence[int]]
    """The coordinate indices of each field."""
    periodic: Sequence[bool]
    parameter_scales: Sequence[float]
    """For each parameter, the half-width of the interval that it is mapped to."""
    parametric: bool
    """Whether the parameters are inputs."""
    width: int
    depth: int
    activation: str
    fourier: int
    input_ranges: Sequence[Sequence[float]]
    """For each coordinate, the subinterval of [0, 1] that the network is trained on."""
    output_scales: Sequence[float]
    """A factor on each output, which keeps the weights of order one when a field exceeds its estimated amplitude."""
    layouts: Sequence[StackLayout] = ()
    """The stacks. If empty, there is one for each set of coordinates that some fields depend on."""
    affine_parameters: Sequence[int] = ()
    """The indices of the parameters in which the outputs are affine by construction. They are not inputs."""

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. Its keys are part of the weights format."""
        return {
            "depends": self.coordinate_indices,
            "periodic": self.periodic,
            "gains": self.parameter_scales,
            "parametric": self.parametric,
            "width": self.width,
            "depth": self.depth,
            "activation": self.activation,
            "fourier": self.fourier,
            "spans": self.input_ranges,
            "heights": self.output_scales,
            **({"stacks": [layout.to_record() for layout in self.layouts]} if self.layouts else {}),
            **({"affine": self.affine_parameters} if self.affine_parameters else {}),
        }

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "MLP":
        """The inverse of `to_record`."""
        return MLP(
            record["depends"],
            record["periodic"],
            record["gains"],
            record["parametric"],
            record["width"],
            record["depth"],
            record["activation"],
            record["fourier"],
            record["spans"],
            record["heights"],
            tuple(map(StackLayout.from_record, record.get("stacks", ()))),
            record.get("affine", ()),
        )

    @cached_property
    def _stacks(self) -> list[Stack]:
        whole_box = [(0.0, 1.0)] * len(self.periodic)
        default_layouts = [
            StackLayout(
                [i for i, field_axes in enumerate(self.coordinate_indices) if tuple(field_axes) == axes],
                None,
                whole_box,
            )
            for axes in dict.fromkeys(map(tuple, self.coordinate_indices))
        ]
        return [self._build_stack(layout) for layout in self.layouts or default_layouts]

    def _build_stack(self, layout: StackLayout) -> Stack:
        axes = tuple(self.coordinate_indices[layout.field_indices[0]])
        input_ranges = [
            trained if tuple(bounds) == (0, 1) else bounds
            for trained, bounds in zip(self.input_ranges, layout.box, strict=True)
        ]
        parameter_scales = self.parameter_scales if self.parametric else ()
        lengths = [] if layout.subdomain is None else [high - low for low, high in layout.box]
        features = Features(
            axes,
            self.periodic,
            input_ranges,
            self.fourier,
            parameter_scales,
            layout.singular_features,
            self.affine_parameters,
            fourier_lengths=lengths,
        )
        depth = self.depth if len(axes) == len(self.periodic) else min(self.depth, _MAX_REDUCED_STACK_DEPTH)
        widths = [
            features.feature_count,
            *[self.width] * depth,
            len(layout.field_indices) * (1 + len(self.affine_parameters)),
        ]
        shapes = [(after, before) for before, after in pairwise(widths)]
        output_scales = [self.output_scales[field] for field in layout.field_indices]
        return Stack(features, list(layout.field_indices), layout.subdomain, shapes, self.activation, output_scales)

    @cached_property
    def stack_weight_counts(self) -> list[int]:
        """The number of weights of each stack, in their order in the weight vector."""
        return [sum(stack.split_sizes) for stack in self._stacks]

    @property
    def weight_count(self) -> int:
        return sum(self.stack_weight_counts)

    @property
    def stack_count(self) -> int:
        return len(self._stacks)

    @cached_property
    def unit_count(self) -> int:
        return sum(
            row_count for stack in self._stacks if stack.subdomain in (None, 0) for row_count, _ in stack.layer_shapes
        )

    def encode_inputs(self, inputs: NetworkInputs) -> Encoded:
        is_selective = bool(self.layouts) and inputs.field_indices is not None
        stacks = {
            index: _EncodedStack(stack.features(inputs), *_get_output_factors(stack, inputs))
            for index, stack in enumerate(self._stacks)
            if stack.subdomain in (None, *inputs.subdomains)
            and not (is_selective and set(stack.field_indices).isdisjoint(inputs.field_indices or ()))
        }
        activate: Activate = partial(EagerActivation, inputs.channels, inputs.coefficients)
        if inputs.fused:
            coefficients = stack_coefficients(inputs.coefficients, inputs.unit_coordinates)
            activate = partial(FusedActivation, inputs.channels, coefficients)
        has_jumps = len(inputs.subdomains) == 2 and inputs.subdomain_masks is None
        return Encoded(activate, inputs.channels, stacks, has_jumps, inputs.unit_coordinates.shape[-1])

    def forward(self, weights: Tensor, encoded: Encoded, direction: Tensor | None = None) -> tuple[Tensor, Backward]:
        """Implements `Network.forward`. A `direction` adds the outputs' first-order change along it."""
        if len(self._stacks) == len(encoded.stacks) == 1 and not encoded.has_jumps:
            return self._stacks[0].forward(
                weights, encoded.stacks[0].features, encoded.activate, encoded.channels, direction
            )
        stack_weights = weights.split_with_sizes(self.stack_weight_counts, 1)
        directions = () if direction is None else direction.split_with_sizes(self.stack_weight_counts, 1)
        outputs = {}
        backward_passes = {}
        for index, stack in encoded.stacks.items():
            outputs[index], backward_passes[index] = self._stacks[index].forward(
                stack_weights[index],
                stack.features,
                encoded.activate,
                encoded.channels,
                directions[index] if directions else None,
            )

        def backward(cotangent: Tensor) -> Iterator[JacobianBlock]:
            parts = cotangent.chunk(1 + encoded.has_jumps, 2)
            for index in reversed(range(len(self._stacks))):
                if index not in outputs:
                    yield ZeroBlock.create(cotangent, self.stack_weight_counts[index])
                    continue
                stack = encoded.stacks[index]
                total = _multiply(parts[0], stack.value_factor)
                total = total + stack.jump_factor * parts[1] if stack.jump_factor else total
                yield from backward_passes[index](total[:, get_index(self._stacks[index].field_indices, cotangent)])

        return self.combine_stack_outputs(weights, outputs, encoded), backward

    def combine_stack_outputs(self, weights: Tensor, outputs: Mapping[int, Tensor], encoded: Encoded) -> Tensor:
        """Maps the `outputs` of the evaluated stacks, by stack index, linearly to the network's outputs."""
        zeros = weights.new_zeros(len(weights), len(encoded.channels.output_channels), encoded.point_count)
        parts = []
        for is_jump in range(1 + encoded.has_jumps):
            fields: dict[int, Tensor] = {}
            for index, stack in encoded.stacks.items():
                contributions = _multiply(outputs[index], stack.jump_factor if is_jump else stack.value_factor)
                for field, values in zip(self._stacks[index].field_indices, contributions.unbind(1), strict=True):
                    fields[field] = fields[field] + values if field in fields else values
            parts.append(torch.stack([fields.get(field, zeros) for field in range(len(self.coordinate_indices))], 1))
        return torch.cat(parts, 2) if encoded.has_jumps else parts[0]

    def initialize_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Returns random weights that keep each layer's values of order one, with small outputs."""
        weights = np.empty(self.weight_count)
        for matrix, bias, is_output in self._iterate_layers():
            scale = _OUTPUT_WEIGHT_SCALE if is_output else 1.0
            weights[matrix] = rng.standard_normal(matrix.shape) * scale / np.sqrt(matrix.shape[1])
            weights[bias] = 0 if is_output else rng.uniform(-0.5, 0.5, bias.shape)
        return weights

    def initialize_near_points(
        self, weights: np.ndarray, peak_points: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns `weights` with three in four first-layer units centred on points of `peak_points`.

        A unit's steepness follows the density of the points, so the network resolves a narrow peak from the start.

        Args:
            peak_points: Unit coordinates, shape (point_count, coordinate_count).
        """
        weights = weights.copy()
        for stack, (matrix, bias, _) in zip(self._stacks, self._get_first_layers(), strict=True):
            columns = stack.features.get_linear_columns()
            if not len(peak_points) or not 0 < len(columns) <= _MAX_PEAK_INITIALIZATION_DIMENSION:
                continue
            low, high = np.transpose(stack.features.input_ranges)
            points = ((2 * peak_points[:_MAX_PEAK_POINT_COUNT] - low - high) / (high - low))[:, list(columns)]
            for unit in (unit for unit in range(self.width) if unit % 4 < 3):
                centre = rng.choice(points)
                direction = rng.standard_normal(len(columns))
                radius = np.quantile(np.linalg.norm(points - centre, axis=1), _PEAK_RADIUS_QUANTILE) + 1e-4
                direction *= 0.5 / (radius * np.linalg.norm(direction))
                weights[matrix[unit, list(columns.values())]] = direction
                weights[bias[unit]] = -direction @ centre
        return weights

    def get_first_bias_indices(self) -> np.ndarray:
        """Returns the indices in the weight vector of the biases of each stack's first layer."""
        return np.concatenate([layer.bias for layer in self._get_first_layers()])

    def embed_weights(self, source: "MLP", rows: np.ndarray) -> np.ndarray:
        """Converts weights of `source` to weights of this network that represent the same functions.

        The map is linear in `rows`, and leaves the weights of new units at zero.

        Args:
            source: A network with fewer units, or with other `input_ranges` or `output_scales`.
            rows: Weights of `source`, shape (row_count, source.weight_count).
        """
        result = np.zeros((len(rows), self.weight_count))
        for layer, source_layer in zip(self._iterate_layers(), source._iterate_layers(), strict=True):
            output_count, input_count = source_layer.matrix.shape
            result[:, layer.matrix[:output_count, :input_count]] = rows[:, source_layer.matrix]
            result[:, layer.bias[:output_count]] = rows[:, source_layer.bias]
        for stack, source_stack, (matrix, bias, _) in zip(
            self._stacks, source._stacks, self._get_first_layers(), strict=True
        ):
            for axis, column in stack.features.get_linear_columns().items():
                low, high = stack.features.input_ranges[axis]
                source_low, source_high = source_stack.features.input_ranges[axis]
                source_length = source_high - source_low
                result[:, bias] += (
                    result[:, matrix[:, column]] * (low + high - source_low - source_high) / source_length
                )
                result[:, matrix[:, column]] *= (high - low) / source_length
        output_layers = [layer for layer in self._iterate_layers() if layer.is_output]
        scale_ratios = np.divide(source.output_scales, self.output_scales)
        for stack, (matrix, bias, _) in zip(self._stacks, output_layers, strict=True):
            row_fields = np.repeat(stack.field_indices, 1 + len(self.affine_parameters))
            result[:, np.column_stack([matrix, bias])] *= scale_ratios[row_fields, None]
        return result

    def select_new_unit_weights(self, source: "MLP", weights: np.ndarray) -> np.ndarray:
        """Returns `weights` with zeros everywhere except at the incoming weights of the units that `source` lacks."""
        weights = weights.copy()
        for layer, source_layer in zip(self._iterate_layers(), source._iterate_layers(), strict=True):
            unit_count = len(source_layer.bias)
            weights[layer.matrix[:unit_count]] = 0
            weights[layer.bias[:unit_count]] = 0
        return weights

    def get_outer_layers(self) -> list[tuple[Stack, _LayerIndices, _LayerIndices]]:
        """Returns each stack, with the weight indices of its first layer and of its output layer."""
        output_layers = [layer for layer in self._iterate_layers() if layer.is_output]
        return list(zip(self._stacks, self._get_first_layers(), output_layers, strict=True))

    def _get_first_layers(self) -> list[_LayerIndices]:
        layers = list(self._iterate_layers())
        return [layer for i, layer in enumerate(layers) if layers[i - 1].is_output]

    def _iterate_layers(self) -> Iterator[_LayerIndices]:
        split_sizes = [size for stack in self._stacks for size in stack.split_sizes]
        indices = iter(np.split(np.arange(self.weight_count), np.cumsum(split_sizes)))
        for stack in self._stacks:
            for i, shape in enumerate(stack.layer_shapes):
                yield _LayerIndices(next(indices).reshape(shape), next(indices), i == len(stack.layer_shapes) - 1)


def _get_output_factors(stack: Stack, inputs: NetworkInputs) -> tuple[Tensor | float, float]:
    if stack.subdomain is None:
        return 1.0, 0.0
    position = inputs.subdomains.index(stack.subdomain)
    if inputs.subdomain_masks is not None:
        return inputs.subdomain_masks[:, position, None, None], 0.0
    return (0.0, 1.0) if position else (1.0, -1.0 * (len(inputs.subdomains) == 2))


def _multiply(values: Tensor, factor: Tensor | float) -> Tensor:
    return values if isinstance(factor, float) and factor == 1 else values * factor
