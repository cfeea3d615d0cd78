"""The interface between networks and the rest of the engine.

Points are split into equal chunks, and each chunk has its own row of weights, so one pass evaluates many tasks.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor

from pinnspec.backend.matmul import multiply_batched
from pinnspec.problem.taylor_mode import Channels

Factor = Tensor | float
"""A scalar, or a tensor of shape (chunk_count, 1, point_count)."""


@dataclass(frozen=True)
class NetworkInputs:
    """Points, and the derivatives requested at them."""

    unit_coordinates: Tensor
    """Coordinates in [0, 1], shape (chunk_count, coordinate_count, point_count)."""
    parameters: Tensor
    """Parameters in [0, 1], shape (chunk_count, parameter_count, point_count)."""
    coordinate_scale_factors: Sequence[Factor]
    """The derivative of each unit coordinate with respect to the physical coordinate."""
    channels: Channels
    coefficients: Sequence[Factor]
    """The coefficients of the operators in `channels`."""
    fused: bool = False
    """Whether activations run as compiled kernels."""
    subdomains: tuple[int, ...] = (0,)
    """The subdomain of all the points. On an interface, the two subdomains that it separates: the network then outputs
    the channels of the first, followed by their jumps from the first to the second."""
    field_indices: Collection[int] | None = None
    """The fields that are read; None for all. The outputs of the others may be zero."""
    subdomain_masks: Tensor | None = None
    """For points in several subdomains, 1 in each point's own and 0 in the others of `subdomains`; shape
    (chunk_count, len(subdomains), point_count). No jumps are output then."""


@dataclass(frozen=True)
class JacobianBlock:
    """The Jacobian of a residual with respect to one weight matrix or bias vector, in factored form."""

    cotangent: Tensor
    """Shape (chunk_count, output_count, channel_count, point_count); a bias has no channel axis."""
    input: Tensor | None = None
    """The layer's input, shape (chunk_count, input_count, channel_count, point_count); None for a bias."""

    @property
    def weight_count(self) -> int:
        return self.cotangent.shape[1] * (1 if self.input is None else self.input.shape[1])

    def compute_gradient(self) -> Tensor:
        """Returns the sum of the Jacobian's rows over each chunk, shape (chunk_count, weight_count)."""
        if self.input is None:
            return self.cotangent.sum(-1)
        return multiply_batched(self.cotangent.flatten(2), self.input.flatten(2).mT).flatten(1)

    def write_transposed(self, out: Tensor) -> int:
        """Writes the transposed Jacobian to the last rows of `out` and returns the number of rows written.

        Args:
            out: Shape (weight_count, chunk_count, point_count).
        """
        left = self.cotangent.transpose(0, 1)
        if self.input is None:
            out[-len(left) :] = left
            return len(left)
        right = self.input.transpose(0, 1)
        rows = out[-len(left) * len(right) :].unflatten(0, (len(left), len(right)))
        channel_pairs = zip(left.to(out.dtype)[:, None].unbind(3), right.to(out.dtype).unbind(2), strict=True)
        torch.mul(*next(channel_pairs), out=rows)
        for left_channel, right_channel in channel_pairs:
            rows.addcmul_(left_channel, right_channel)
        return len(left) * len(right)

    def write_selected(self, indices: Tensor, out: Tensor) -> None:
        """Writes the rows `indices`, in ascending order, of the transposed Jacobian to all of `out`."""
        left = self.cotangent.transpose(0, 1)
        if self.input is None:
            out.copy_(left[indices])
            return
        right = self.input.transpose(0, 1)
        if int(indices[-1]) + 1 == len(indices) and not len(indices) % len(right):
            JacobianBlock(self.cotangent[:, : len(indices) // len(right)], self.input).write_transposed(out)
            return
        out.zero_()
        for left_channel, right_channel in zip(left.unbind(2), right.unbind(2), strict=True):
            out.addcmul_(
                left_channel.index_select(0, indices // len(right)), right_channel.index_select(0, indices % len(right))
            )


class ZeroBlock(JacobianBlock):
    """The Jacobian with respect to weights on which a batch does not depend. Its cotangent occupies no memory."""

    @staticmethod
    def create(outputs: Tensor, weight_count: int) -> "ZeroBlock":
        return ZeroBlock(outputs.new_zeros(()).expand(len(outputs), weight_count, outputs.shape[-1]))

    def compute_gradient(self) -> Tensor:
        return self.cotangent[..., 0]


Backward = Callable[[Tensor], Iterable[JacobianBlock]]
"""Maps the cotangent of the outputs at each point to the Jacobian blocks of all weights, from the last to the first.

The blocks are yielded one at a time, so that each can be consumed while it is in the cache.
"""


def reject_backward(cotangent: Tensor) -> NoReturn:
    """The `Backward` of a network that is only evaluated."""
    raise NotImplementedError("this network has no per-point Jacobians")


class Network(Protocol):
    """A function of points and weights that also returns derivatives and its backward pass."""

    @property
    def weight_count(self) -> int:
        """The number of weights."""

    @property
    def unit_count(self) -> int:
        """The number of values that a forward pass stores per channel and point."""

    def encode_inputs(self, inputs: NetworkInputs) -> Any:
        """Precomputes everything that does not depend on the weights."""

    def forward(self, weights: Tensor, encoded: Any) -> tuple[Tensor, Backward]:
        """Evaluates the network.

        Args:
            weights: Shape (chunk_count, weight_count).
            encoded: The result of `encode_inputs`.

        Returns:
            Outputs of shape (chunk_count, field_count, output_channel_count, point_count), and the backward pass.
        """
