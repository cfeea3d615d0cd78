"""HyperPINN (de Avila Belbute-Peres et al., 2021): a hypernetwork gives each task's network its weights."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pinnspec.backend.matmul import allocate_zeros, mirror_upper_triangle, multiply_batched
from pinnspec.models.base import Model
from pinnspec.networks.features import compute_parameter_features


class Hyper(Model):
    """The weights are the last layer's matrix, whose last row is its bias, and then those of the hidden layers."""

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        """Each hidden layer's inputs, with one for its bias, and outputs."""
        return [
            (before + 1, after) for before, after in pairwise([self.task_parameters.shape[1], *self.options.hidden])
        ]

    @cached_property
    def _sizes(self) -> list[int]:
        return [rows * columns for rows, columns in self._shapes]

    @cached_property
    def _parameters(self) -> Tensor:
        return self.tensor_options.make_tensor(self.task_parameters)

    @property
    def weight_count(self) -> int:
        return (self.options.hidden[-1] + 1) * self.network.weight_count + sum(self._sizes)

    def initialize_weights(self, network: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        last = 0.01 * rng.standard_normal(self.options.hidden[-1] * self.network.weight_count)
        hidden = [rng.standard_normal(rows * columns) * np.sqrt(2 / rows) for rows, columns in self._shapes]
        return np.concatenate([last, network, *hidden])

    def transfer_weights(self, source: Model, weights: np.ndarray, new_unit_weights: np.ndarray) -> np.ndarray:
        last, hidden = np.split(weights, [-sum(self._sizes)])
        last = self.network.embed_weights(source.network, last.reshape(-1, source.network.weight_count))
        last[-1] += new_unit_weights
        return np.concatenate([last.ravel(), hidden])

    def compute_weights_at(self, weights: Tensor, parameters: Tensor) -> Tensor:
        last, hidden = self._split_weights(weights)
        return self._compute_features(hidden, parameters) @ last

    def compute_parameter_basis(self, weights: Tensor, parameters: Tensor) -> Tensor:
        return self._compute_features(self._split_weights(weights)[1], parameters)

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return self.compute_weights_at(weights, self._parameters)

    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        """The last layer is linear in the features h, so its block is the sum of kron(hh', G)."""
        last, hidden = self._split_weights(weights)
        features = self._compute_features(hidden, self._parameters).to(task_terms.dtype)
        with torch.enable_grad():
            feature_jacobian = torch.autograd.functional.jacobian(
                lambda trial: self._compute_features(trial, self._parameters), hidden, vectorize=True
            )
        inner = (feature_jacobian.mT @ last).to(task_terms.dtype)
        mixed = multiply_batched(inner, mirror_upper_triangle(task_terms))
        gram = allocate_zeros(task_terms, self.weight_count, self.weight_count)
        size, count = self.network.weight_count, features.shape[1]
        split = size * count
        for i in range(count):
            coefficients = (features[:, i:] * features[:, i, None]).T.expand(size, -1, -1)
            band = gram[i * size : (i + 1) * size, i * size : split]
            band.unflatten(1, (count - i, size)).copy_(multiply_batched(coefficients, task_terms.transpose(0, 1)))
        gram[:split, split:] = (features.T @ mixed.flatten(1)).view(count, -1, size).mT.flatten(0, 1)
        gram[split:, split:] = multiply_batched(mixed, inner.mT).sum(0)
        return gram

    def _split_weights(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        split = len(weights) - sum(self._sizes)
        return weights[:split].view(-1, self.network.weight_count), weights[split:]

    def _compute_features(self, hidden: Tensor, parameters: Tensor) -> Tensor:
        values, ones = (
            compute_parameter_features(parameters, self.network.parameter_scales),
            torch.ones_like(parameters[:, :1]),
        )
        for matrix, shape in zip(hidden.split(self._sizes), self._shapes, strict=True):
            values = torch.cat([values, ones], 1) @ matrix.view(shape)
            values = values.relu() if self.options.hyper_activation == "relu" else values.tanh()
        return torch.cat([values, ones], 1)
