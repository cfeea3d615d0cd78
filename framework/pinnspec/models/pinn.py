"""One network for all tasks, with the parameters, if any, among its inputs."""

import numpy as np
from torch import Tensor

from pinnspec.models.base import IdentityWeightMap, Model


class Pinn(IdentityWeightMap, Model):
    __init__ = Model.__init__

    @property
    def weight_count(self) -> int:
        return self.network.weight_count + self.unknown_count

    def initialize_weights(self, network: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([network, np.zeros(self.unknown_count)])

    def transfer_weights(self, source: Model, weights: np.ndarray, new_unit_weights: np.ndarray) -> np.ndarray:
        network, unknowns = np.split(weights, [source.network.weight_count])
        return np.concatenate(
            [self.network.embed_weights(source.network, network[None])[0] + new_unit_weights, unknowns]
        )

    def compute_weights_at(self, weights: Tensor, parameters: Tensor) -> Tensor:
        return self.compute_task_weights(weights)
