"""The model interface: a map from the trainable weights to the weights of each task's network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.networks.base import Network
from pinnspec.networks.mlp import MLP


class WeightMap(ABC):
    """All that the objective needs of a model."""

    network: Network
    shares_weights: ClassVar[bool] = False
    """Whether all tasks have the same network."""
    ridge: Tensor | None = None
    """A factor on each weight that makes it a residual, as a penalty."""

    @abstractmethod
    def compute_task_weights(self, weights: Tensor) -> Tensor:
        """Returns network weights of shape (task_count, network_weight_count), or one row if they are shared."""

    @abstractmethod
    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        """Returns the sum of B'GB over the tasks, where B is the Jacobian of a task's network weights.

        Args:
            task_terms: Each task's G, shape (task_count, network_weight_count, network_weight_count). Only the upper
                triangles are read, and the lower ones may be overwritten.
        """

    def assemble_gradient(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        """Returns the sum of B'g over the tasks, where `task_terms` has a row g for each."""
        with torch.enable_grad():
            weights = weights.detach().requires_grad_()
            return torch.autograd.grad((self.compute_task_weights(weights) * task_terms).sum(), weights)[0]

    def pull_back_rows(self, weights: Tensor, task: int, task_terms: Tensor) -> Tensor:
        """Returns B'g for each row g of `task_terms`, with the B of this `task`."""
        pullback = torch.func.vjp(lambda trial: self.compute_task_weights(trial)[task], weights)[1]
        return torch.func.vmap(pullback)(task_terms)[0]


class IdentityWeightMap(WeightMap):
    """The trainable weights are the network's, followed by any unconstrained unknowns."""

    shares_weights = True

    def __init__(self, network: Network) -> None:
        self.network = network

    def compute_task_weights(self, weights: Tensor) -> Tensor:
        return weights[None]

    def assemble_gram(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        return task_terms[0]

    def assemble_gradient(self, weights: Tensor, task_terms: Tensor) -> Tensor:
        return task_terms.sum(0)

    def pull_back_rows(self, weights: Tensor, task: int, task_terms: Tensor) -> Tensor:
        return task_terms


@dataclass(frozen=True)
class Adaptation:
    """How to get the network of one task: `step_count` Gauss-Newton steps on `weight_map`."""

    weight_map: WeightMap
    initial_weights: Tensor
    step_count: int


class Model(WeightMap):
    """A kind of model.

    Args:
        options: Its resolved options.
        network: The architecture of each task's network.
        task_parameters: The training tasks' unit parameters, shape (task_count, parameter_count).
        unknown_count: The number of unknown constants, which are the last trainable weights.
        tensor_options: The device and the precision of the weights.
    """

    network: MLP
    requires_adaptation: ClassVar[bool] = False
    """Whether a task's network comes from `make_adaptation` rather than from `compute_weights_at`."""
    is_greedy: ClassVar[bool] = False
    """Whether it starts with one task, and the greedy strategy adds the others one at a time."""

    def __init__(
        self, options: Any, network: MLP, task_parameters: np.ndarray, unknown_count: int, tensor_options: TensorOptions
    ) -> None:
        self.options = options
        self.network = network
        self.task_parameters = task_parameters
        self.unknown_count = unknown_count
        self.tensor_options = tensor_options

    @property
    @abstractmethod
    def weight_count(self) -> int:
        """The number of trainable weights."""

    @abstractmethod
    def initialize_weights(self, network: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns weights that give every task approximately the weights `network`."""

    @abstractmethod
    def transfer_weights(self, source: "Model", weights: np.ndarray, new_unit_weights: np.ndarray) -> np.ndarray:
        """Converts the `weights` of `source` to ones that give the same solutions. See `MLP.embed_weights`."""

    def make_variant(self, network: MLP | None = None, task_parameters: np.ndarray | None = None) -> "Model":
        """Returns the same kind of model with another network or other tasks."""
        if task_parameters is None:
            task_parameters = self.task_parameters
        return type(self)(
            self.options, network or self.network, task_parameters, self.unknown_count, self.tensor_options
        )

    def compute_weights_at(self, weights: Tensor, parameters: Tensor) -> Tensor:
        """As `compute_task_weights`, at any unit `parameters` of shape (task_count, parameter_count)."""
        raise NotImplementedError

    def compute_parameter_basis(self, weights: Tensor, parameters: Tensor) -> Tensor:
        """Returns the functions of unit `parameters` that a correction combines, shape (task_count, basis_count).

        A model whose tasks share their weights returns one row.
        """
        return weights.new_ones(1, 1)

    def make_adaptation(self, weights: Tensor, parameters: np.ndarray) -> Adaptation:
        raise NotImplementedError

    def find_nearest_tasks(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of the two nearest training tasks, nearest first, and their interpolation weights."""
        distances = np.linalg.norm(self.task_parameters - parameters, axis=1)
        nearest = np.argsort(distances, kind="stable")[:2]
        closeness = 1 / (distances[nearest] + 1e-30)
        return nearest, closeness / closeness.sum()
