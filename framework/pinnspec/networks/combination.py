"""A linear combination of frozen networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pinnspec.networks.base import Backward, JacobianBlock, Network, NetworkInputs


@dataclass(frozen=True)
class LinearCombination:
    """u = sum of c_k u_k, where only the coefficients c_k are trainable weights."""

    basis: Sequence[tuple[Network, Tensor]]
    """Each basis function u_k: a network and its frozen weights."""

    @property
    def weight_count(self) -> int:
        return len(self.basis)

    @property
    def unit_count(self) -> int:
        return max(network.unit_count for network, _ in self.basis)

    def encode_inputs(self, inputs: NetworkInputs) -> Tensor:
        chunk_count = inputs.unit_coordinates.shape[0]
        dtype = inputs.unit_coordinates.dtype  # A float32 basis has its error estimated in float64.
        outputs = [
            network.forward(weights.to(dtype).expand(chunk_count, -1), network.encode_inputs(inputs))[0]
            for network, weights in self.basis
        ]
        return torch.stack(outputs, 1)

    def forward(self, weights: Tensor, encoded: Tensor) -> tuple[Tensor, Backward]:
        outputs = (weights[:, :, None, None, None] * encoded).sum(1)
        return outputs, lambda cotangent: [JacobianBlock((cotangent.unsqueeze(1) * encoded).sum((2, 3)))]
