"""A model with its weights: all that is needed, besides the problem, to evaluate a solution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.analysis.linearity import find_affine_parameters
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.models.base import Model
from pinnspec.models.mode_set import ModeSet
from pinnspec.models.registry import MODELS
from pinnspec.networks.base import Network
from pinnspec.networks.linearized import LinearizedNetwork
from pinnspec.networks.mlp import MLP
from pinnspec.networks.piecewise import PiecewiseNetwork
from pinnspec.problem.scales import Scales
from pinnspec.problem.stack_layout import StackLayout
from pinnspec.problem.task_set import TaskSet
from pinnspec.spec import methods
from pinnspec.symbolic.gaussian_fields import COEFFICIENT_BOUND
from pinnspec.symbolic.system import System

_HOST = TensorOptions(torch.device("cpu"), torch.float64)
_DENSE_TASK_COUNT = 16
"""A network that sees fewer values of a parameter interpolates well only if it is nearly linear in it."""


@dataclass(frozen=True)
class TaskNetwork:
    """The network of some tasks, ready to evaluate.

    Attributes:
        weights: Shape (task_count, weight_count + unknown_count), or one row if the tasks share it.
        residual: The validation residual, if the network had to be adapted to its task.
    """

    network: Network
    weights: Tensor
    residual: float | None = None


@dataclass(frozen=True)
class Correction:
    """A first-order change of a solution. It is added to the outputs, not to the weights, so it may be large.

    Attributes:
        base: The uncorrected solution, on a wider network whose tangent space contains the change.
        directions: Shape (basis_count, base.model.network.weight_count + unknown_count). A task's direction in weight
            space combines the rows with `Model.compute_parameter_basis`.
    """

    base: "Surrogate"
    directions: Tensor

    def get_task_network(self, parameters: Tensor) -> TaskNetwork:
        model = self.base.model
        network = LinearizedNetwork(model.network)
        directions = model.compute_parameter_basis(self.base.weights, parameters) @ self.directions
        return TaskNetwork(
            network, network.join_weights(model.compute_weights_at(self.base.weights, parameters), directions)
        )


@dataclass(frozen=True)
class Surrogate:
    """A trained model.

    Attributes:
        weights: The trainable weights, shape (model.weight_count,).
        scales: The offsets and amplitudes that turn the network's outputs into fields.
        correction: What the linearized solve adds to the model. Training continues from `weights` without it.
    """

    model: Model
    weights: Tensor
    scales: Scales
    correction: Correction | None = None

    @property
    def unconstrained_unknowns(self) -> list[float]:
        """The trainable numbers from which the problem's unknown constants are computed."""
        count = self.model.unknown_count
        values = self.weights[len(self.weights) - count :]
        if count and self.correction:
            values = values + self.correction.directions[0, -count:]
        return values.tolist()

    def get_task_network(self, parameters: Tensor) -> TaskNetwork:
        """Returns the network at unit `parameters` (task_count, parameter_count), unless the model must adapt."""
        if self.correction:
            return self.correction.get_task_network(parameters)
        return TaskNetwork(self.model.network, self.model.compute_weights_at(self.weights, parameters))

    def transfer_to_network(self, network: MLP, random_weights: np.ndarray | None = None) -> "Surrogate":
        """Returns the same solution on a wider or rescaled `network`. New units get inputs from `random_weights`."""
        model = self.model.make_variant(network)
        new_unit_weights = np.zeros(network.weight_count)
        if random_weights is not None:
            new_unit_weights = network.select_new_unit_weights(self.model.network, random_weights)
        weights = model.transfer_weights(self.model, self.weights.cpu().numpy(), new_unit_weights)
        return Surrogate(model, model.tensor_options.make_tensor(weights), self.scales)

    def widen_network(self, width: int, rng: np.random.Generator) -> "Surrogate":
        """Returns the same solution on a network of this `width`, whose new units have random inputs."""
        network = replace(self.model.network, width=width)
        return self.transfer_to_network(network, network.initialize_weights(rng))

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. It has the architecture and the scales, so no later default can change them."""
        model = self.model
        record = {
            "options": model.options.model_dump(),
            "network": model.network.to_record(),
            "tasks": model.task_parameters,
            "unknowns": model.unknown_count,
            "scales": self.scales.to_record(),
            "weights": self.weights,
        }
        if isinstance(model, ModeSet):
            record["modes"] = True
        if self.correction:
            record["correction"] = {"base": self.correction.base.to_record(), "directions": self.correction.directions}
        return record

    @staticmethod
    def from_record(record: dict[str, Any], tensor_options: TensorOptions) -> "Surrogate":
        """The inverse of `to_record`."""
        kind = record["options"]["kind"]
        options = methods.MODELS[kind](**record["options"])
        scales = Scales.from_record(record["scales"])
        network: Any
        if "slabs" in record["network"]:
            network = PiecewiseNetwork.from_record(record["network"], scales, tensor_options)
            scales = network.scales
        else:
            network = MLP.from_record(record["network"])
        model_class = ModeSet if record.get("modes") else MODELS[kind]
        model = model_class(options, network, record["tasks"], record["unknowns"], tensor_options)
        weights = record["weights"].to(tensor_options.device, tensor_options.dtype)
        correction = None
        if stored := record.get("correction"):
            directions = stored["directions"].to(tensor_options.device, tensor_options.dtype)
            correction = Correction(Surrogate.from_record(stored["base"], tensor_options), directions)
        return Surrogate(model, weights, scales, correction)


def build_model(
    options: Any,
    system: System,
    layouts: Sequence[StackLayout],
    task_set: TaskSet,
    tensor_options: TensorOptions = _HOST,
) -> Model:
    """Builds the model that resolved `options` describe, with the stacks `layouts`, or else the default ones."""
    model_class = MODELS[options.kind]
    network = MLP(
        coordinate_indices=[list(field.depends) for field in system.fields],
        periodic=[axis.periodic for axis in system.coordinates],
        parameter_scales=_choose_parameter_scales(system),
        parametric=model_class.shares_weights,
        width=options.width,
        depth=options.depth,
        activation=options.activation,
        fourier=options.fourier,
        output_scales=[1.0] * len(system.fields),
        input_ranges=[[0.0, 1.0]] * len(system.coordinates),
        affine_parameters=find_affine_parameters(system) if options.superposes else (),
        layouts=tuple(layouts),
    )
    task_parameters = task_set.centers[:1] if model_class.is_greedy else task_set.centers
    return model_class(options, network, task_parameters, len(system.unknowns), tensor_options)


def _choose_parameter_scales(system: System) -> list[float]:
    """A function's coefficient enters the network in proportion to its mode, with unit variance in total."""
    scales = [
        min(len(parameter.train) / _DENSE_TASK_COUNT, 1.0) if parameter.train else 1.0
        for parameter in system.parameters
        if parameter.function is None
    ]
    return scales + [
        COEFFICIENT_BOUND * math.sqrt(variance) for field in system.functions for variance in field.variances
    ]
