"""An activation function applied to all derivative channels at once, and its adjoint.

A layer's values have shape (chunk_count, unit_count, channel_count, point_count). Autograd records nothing here.
"""

from collections.abc import Callable, Sequence
from math import comb
from typing import Protocol

import torch
from torch import Tensor

from pinnspec.backend.constants import get_scalar
from pinnspec.networks.base import Factor
from pinnspec.problem.taylor_mode import ChainRuleTerm, Channels


def _differentiate_tanh(z: Tensor, lower_derivatives: Sequence[Tensor]) -> Tensor:
    order = len(lower_derivatives) - 1
    if order < 0:
        # On a CPU, torch's sigmoid is several times faster than its tanh.
        return torch.add(z.new_full((), -1), (z + z).sigmoid_(), alpha=2) if z.is_cpu else z.tanh()
    if order == 0:
        return torch.addcmul(get_scalar(1.0, z), lower_derivatives[0], lower_derivatives[0], value=-1)
    # Leibniz's rule on tanh' = 1 - tanh^2, with symmetric terms combined.
    total = torch.addcmul(get_scalar(0.0, z), lower_derivatives[0], lower_derivatives[order], value=-2)
    for j in range(1, order // 2 + 1):
        multiplicity = comb(order, j) * (1 if 2 * j == order else 2)
        total.addcmul_(lower_derivatives[j], lower_derivatives[order - j], value=-multiplicity)
    return total


def _differentiate_sin(z: Tensor, lower_derivatives: Sequence[Tensor]) -> Tensor:
    return -lower_derivatives[-2] if len(lower_derivatives) > 1 else z.cos() if lower_derivatives else z.sin()


ACTIVATIONS: dict[str, Callable[[Tensor, Sequence[Tensor]], Tensor]] = {
    "tanh": _differentiate_tanh,
    "sin": _differentiate_sin,
}
"""Each function returns the activation's next derivative at `z`, from all lower derivatives starting with the value."""


class ActivationResult(Protocol):
    """The result of an activation at pre-activations `z`."""

    output: Tensor

    def backward(self, cotangent: Tensor) -> Tensor:
        """Maps the cotangent of `output`, which may be overwritten, to the cotangent of `z`."""


class ChainRule:
    """Faà di Bruno's formula at the pre-activations `z`, with one tensor per channel.

    Args:
        activation: A key of `ACTIVATIONS`.
        z: Pre-activations, shape (chunk_count, unit_count, channel_count, point_count).
        channels: The derivatives that the channels contain.
        coefficients: The coefficients of the operator channels.
        output_channels: Indices of the channels to compute, starting with 0.
    """

    def __init__(
        self,
        activation: str,
        z: Tensor,
        channels: Channels,
        coefficients: Sequence[Factor],
        output_channels: Sequence[int],
    ) -> None:
        self._differentiate = ACTIVATIONS[activation]
        self._channels = channels
        self._coefficients = coefficients
        self._z = z.unbind(2)
        self._output_channels = output_channels
        self._derivatives: list[Tensor] = []
        self._sums: dict[tuple[int, int], Tensor] = {}
        for key, terms in channels.rules.items():
            for term in terms if key[0] in output_channels else ():
                self._sums[key] = self._accumulate_term(self._sums.get(key), term)

    def get_derivative(self, order: int) -> Tensor:
        """Returns the activation's derivative of this `order` at the value channel."""
        while len(self._derivatives) <= order:
            self._derivatives.append(self._differentiate(self._z[0], self._derivatives))
        return self._derivatives[order]

    def write_outputs(self, output: Sequence[Tensor]) -> None:
        """Writes each output channel to the corresponding tensor of `output`."""
        output[0].copy_(self.get_derivative(0))
        for destination, channel in zip(output[1:], self._output_channels[1:], strict=True):
            torch.mul(self._z[channel], self.get_derivative(1), out=destination)
        for (channel, order), total in self._sums.items():
            output[self._output_channels.index(channel)].addcmul_(total, self.get_derivative(order))

    def compute_vjp(self, cotangent: Sequence[Tensor]) -> None:
        """Converts the output's `cotangent` (zero outside `output_channels`) to the cotangent of `z`, in place."""
        value = cotangent[0]
        derivative_channels = self._output_channels[1:]
        first_derivative = self.get_derivative(1)
        value.mul_(first_derivative)
        if not derivative_channels:
            return
        inner_product = cotangent[derivative_channels[0]] * self._z[derivative_channels[0]]
        for channel in derivative_channels[1:]:
            inner_product.addcmul_(cotangent[channel], self._z[channel])
        value.addcmul_(inner_product, self.get_derivative(2))
        for (channel, order), total in self._sums.items():
            value.addcmul_(cotangent[channel] * total, self.get_derivative(order + 1))
        scaled = {(channel, order): cotangent[channel] * self.get_derivative(order) for channel, order in self._sums}
        for channel in derivative_channels:
            cotangent[channel].mul_(first_derivative)
        for key, factor in scaled.items():
            for channel, term in self._channels.rule_derivatives[key]:
                self._accumulate_term(cotangent[channel], term, factor)

    def compute_jvp(self, tangent: Sequence[Tensor]) -> list[Tensor]:
        """Returns the first-order change of each output channel when the channels of `z` change by `tangent`."""
        first_derivative = self.get_derivative(1)
        changes = {channel: tangent[channel] * first_derivative for channel in self._output_channels}
        for channel in self._output_channels[1:]:
            changes[channel].addcmul_(self._z[channel] * tangent[0], self.get_derivative(2))
        for (channel, order), total in self._sums.items():
            changes[channel].addcmul_(total * tangent[0], self.get_derivative(order + 1))
            for factor_channel, term in self._channels.rule_derivatives[channel, order]:
                self._accumulate_term(changes[channel], term, tangent[factor_channel], self.get_derivative(order))
        return list(changes.values())

    def _accumulate_term(self, total: Tensor | None, term: ChainRuleTerm, *extra_factors: Tensor) -> Tensor:
        factors = [*(self._z[channel] for channel in term.channel_indices), *extra_factors]
        scalar = float(term.multiplicity)
        coefficient = 1.0 if term.coefficient_index is None else self._coefficients[term.coefficient_index]
        if isinstance(coefficient, Tensor):
            factors.append(coefficient)
        else:
            scalar *= coefficient
        head = factors[0]
        for factor in factors[1:-1]:
            head = head * factor
        if total is None:
            return torch.addcmul(get_scalar(0.0, head), head, factors[-1], value=scalar)
        return total.addcmul_(head, factors[-1], value=scalar)


class EagerActivation:
    """Implements `ActivationResult` with one tensor operation at a time."""

    def __init__(
        self,
        channels: Channels,
        coefficients: Sequence[Factor],
        activation: str,
        z: Tensor,
        output_channels: Sequence[int],
    ) -> None:
        self._rule = ChainRule(activation, z, channels, coefficients, output_channels)
        self._shape = z.shape
        self._output_channels = output_channels
        if len(output_channels) == 1:
            self.output = self._rule.get_derivative(0).unsqueeze(2)
        else:
            self.output = z.new_empty(*z.shape[:2], len(output_channels), z.shape[3])
            self._rule.write_outputs(self.output.unbind(2))

    def push_forward(self, tangent: Tensor) -> Tensor:
        """Maps a change of `z` to the first-order change of `output`."""
        return torch.stack(self._rule.compute_jvp(tangent.unbind(2)), 2)

    def backward(self, cotangent: Tensor) -> Tensor:
        if cotangent.shape != self._shape:
            output_cotangents = cotangent.unbind(2)
            cotangent = cotangent.new_zeros(self._shape)
            for channel, output_cotangent in zip(self._output_channels, output_cotangents, strict=True):
                cotangent.select(2, channel).copy_(output_cotangent)
        self._rule.compute_vjp(cotangent.unbind(2))
        return cotangent
