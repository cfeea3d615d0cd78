"""GPT-PINN (Chen and Koohy, 2024): a new task's solution is a combination of the solutions of a few chosen tasks."""

import numpy as np
import torch
from torch import Tensor

from pinnspec.models.base import Adaptation, IdentityWeightMap, Model
from pinnspec.networks.combination import LinearCombination

_ADAPTATION_STEPS = 8
"""Gauss-Newton steps on the coefficients. A linear problem needs one."""


class Gpt(Model):
    """The weights are those of one network for each task, in turn."""

    requires_adaptation = is_greedy = True

    @property
    def weight_count(self) -> int:
        return len(self.task_parameters) * self.network.weight_count

    def initialize_weights(self, network: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.tile(network, len(self.task_parameters))

    def transfer_weights(self, source: Model, weights: np.ndarray, new_unit_weights: np.ndarray) -> np.ndarray:
        return (
            self.network.embed_weights(source.network, weights.reshape(len(self.task_parameters), -1))
            + new_unit_weights
        ).ravel()

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return weights.view(len(self.task_parameters), -1)

    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        return torch.block_diag(*task_terms)

    def make_adaptation(self, weights: Tensor, parameters: np.ndarray) -> Adaptation:
        nearest, coefficients = self.find_nearest_tasks(parameters)
        start = np.zeros(len(self.task_parameters))
        start[nearest] = coefficients
        basis = [(self.network, row[None]) for row in self.compute_task_weights(weights)]
        return Adaptation(
            IdentityWeightMap(LinearCombination(basis)), self.tensor_options.make_tensor(start), _ADAPTATION_STEPS
        )
