"""MAD-PINN (Huang et al., 2022): one network, with a latent code for each task among its inputs.

A code is constant over a task's points, so all that it does is to shift the first layer's biases.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pinnspec.backend.matmul import allocate_zeros, mirror_upper_triangle
from pinnspec.models.base import Adaptation, IdentityWeightMap, Model, WeightMap


class Mad(Model):
    """The weights are the network's, then the first layer's matrix for the codes, then the codes."""

    requires_adaptation = True

    @cached_property
    def biases(self) -> Tensor:
        return torch.as_tensor(self.network.get_first_bias_indices(), device=self.tensor_options.device)

    @cached_property
    def ridge(self) -> Tensor | None:  # type: ignore[override]
        if not self.options.penalty:
            return None
        codes = len(self.task_parameters) * self.options.latent
        return self.tensor_options.make_tensor(
            np.sqrt(self.options.penalty / codes) * (np.arange(self.weight_count) >= self.weight_count - codes)
        )

    @property
    def weight_count(self) -> int:
        return (
            self.network.weight_count
            + (self.network.width * self.network.stack_count + len(self.task_parameters)) * self.options.latent
        )

    def initialize_weights(self, network: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Codes start as the tasks' parameters, so that similar tasks get similar codes.
        codes = 0.01 * rng.standard_normal((len(self.task_parameters), self.options.latent))
        shared = min(self.task_parameters.shape[1], self.options.latent)
        codes[:, :shared] += 2 * self.task_parameters[:, :shared] - 1
        matrix = 0.5 * rng.standard_normal(self.options.latent * len(self.biases))
        return np.concatenate([network, matrix, codes.ravel()])

    def transfer_weights(self, source: Model, weights: np.ndarray, new_unit_weights: np.ndarray) -> np.ndarray:
        network, matrix, codes = np.split(
            weights, [source.network.weight_count, -len(self.task_parameters) * self.options.latent]
        )
        rows = np.zeros((1 + self.options.latent, len(network)))
        rows[0], rows[1:, source.network.get_first_bias_indices()] = network, matrix.reshape(self.options.latent, -1)
        rows = self.network.embed_weights(source.network, rows)
        return np.concatenate(
            [rows[0] + new_unit_weights, rows[1:, self.network.get_first_bias_indices()].ravel(), codes]
        )

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        network, matrix, codes = self._split_weights(weights)
        return network.expand(len(codes), -1).index_add(1, self.biases, codes @ matrix)

    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        _, matrix, codes = self._split_weights(weights)
        tasks, size = len(codes), self.network.weight_count
        # The Jacobian of each task's shift of the biases, in the matrix and in the codes.
        same_bias, same_task = (torch.eye(n, dtype=codes.dtype, device=codes.device) for n in (len(self.biases), tasks))
        in_matrix = (codes[:, :, None, None] * same_bias).flatten(1, 2)
        in_codes = (same_task[:, :, None, None] * matrix).flatten(1, 2)
        inner = torch.cat([in_matrix, in_codes], 1).to(task_terms.dtype)
        rows = mirror_upper_triangle(task_terms)[:, self.biases]
        gram = allocate_zeros(task_terms, self.weight_count, self.weight_count)
        gram[:size, :size] = task_terms.sum(0)
        gram[:size, size:] = torch.einsum("tkb,tbp->pk", inner, rows)
        gram[size:, size:] = torch.einsum("tkb,tjb->kj", inner @ rows[:, :, self.biases], inner)
        return gram

    def make_adaptation(self, weights: Tensor, parameters: np.ndarray) -> Adaptation:
        network, matrix, codes = self._split_weights(weights)
        nearest, coefficients = self.find_nearest_tasks(parameters)
        code = self.tensor_options.make_tensor(coefficients) @ codes[nearest.tolist()]
        steps = (
            0
            if np.allclose(self.task_parameters[nearest[0]], parameters, rtol=0, atol=1e-9)
            else self.options.fine_tune_steps
        )
        latent = _LatentCodeMap(self, network, matrix)
        if self.options.fine_tune == "latent":
            return Adaptation(latent, code, steps)
        return Adaptation(IdentityWeightMap(self.network), latent.compute_task_weights(code)[0], steps)

    def _split_weights(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        latent = self.options.latent
        network, matrix, codes = weights.split(
            [self.network.weight_count, latent * len(self.biases), latent * len(self.task_parameters)]
        )
        return network, matrix.view(latent, -1), codes.view(-1, latent)


class _LatentCodeMap(WeightMap):
    """One task's code, with the rest frozen."""

    def __init__(self, model: Mad, weights: Tensor, matrix: Tensor) -> None:
        self.network, self._weights = model.network, weights
        self._basis = matrix.new_zeros(len(matrix), len(weights)).index_add(1, model.biases, matrix)
        self.ridge = None if model.ridge is None else model.ridge[-len(matrix) :] * len(model.task_parameters) ** 0.5

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return (self._weights + weights @ self._basis)[None]

    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        basis = self._basis.to(task_terms.dtype)
        return basis @ mirror_upper_triangle(task_terms[0]) @ basis.T
