"""An MLP that is linearized in its weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pinnspec.networks.base import Backward, JacobianBlock, NetworkInputs, ZeroBlock
from pinnspec.networks.mlp import MLP, Encoded


@dataclass(frozen=True)
class LinearizedNetwork:
    """The function u(w) + (du/dw) d. Its weights are the frozen w, followed by the direction d."""

    network: MLP

    @property
    def weight_count(self) -> int:
        return 2 * self.network.weight_count

    @property
    def unit_count(self) -> int:
        return 2 * self.network.unit_count

    def join_weights(self, task_weights: Tensor, directions: Tensor) -> Tensor:
        """Returns rows of w, d and the moved unknowns. The rows of both arguments end in the unknowns."""
        count = self.network.weight_count
        unknowns = task_weights[:, count:] + directions[:, count:]
        return torch.cat([task_weights[:, :count], directions[:, :count], unknowns], 1)

    def encode_inputs(self, inputs: NetworkInputs) -> Encoded:
        return self.network.encode_inputs(replace(inputs, fused=False))

    def forward(self, weights: Tensor, encoded: Encoded) -> tuple[Tensor, Backward]:
        count = self.network.weight_count
        outputs, backward_to_direction = self.network.forward(weights[:, :count], encoded, weights[:, count:])

        def backward(cotangent: Tensor) -> Iterator[JacobianBlock]:
            yield from backward_to_direction(cotangent)
            yield ZeroBlock.create(cotangent, count)

        return outputs, backward
