"""A solution as a torch module in the user's units, for `torch.export`."""

import math
from collections.abc import Mapping
from dataclasses import replace

import sympy
import torch
from torch import Tensor

from pinnspec.errors import InputError
from pinnspec.geometry.partition import Partition
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.networks.base import NetworkInputs
from pinnspec.problem.scales import evaluate_affine
from pinnspec.problem.taylor_mode import Channels
from pinnspec.problem.unknowns import Unknowns
from pinnspec.symbolic.mesh_shapes import MeshLevel
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import NETWORK, Parameter, System


class SolutionModule(torch.nn.Module):
    """Maps rows of the coordinates and the free parameters to rows of the fields.

    Args:
        task_network: The adapted network, for a model that requires adaptation; otherwise None.
        fixed_parameters: Values of the parameters that are not inputs.
    """

    def __init__(
        self,
        system: System,
        partition: Partition,
        surrogate: Surrogate,
        task_network: TaskNetwork | None,
        fixed_parameters: Mapping[sympy.Symbol, float],
    ) -> None:
        super().__init__()
        if any(
            condition.has(MeshLevel) for condition in (*partition.switches, *(field.region for field in system.fields))
        ):
            raise InputError(
                "a solution whose subdomains come from a mesh cannot be a torch module, since finding a point's "
                "subdomain needs the mesh; export it on a grid, as .vtu or .csv"
            )
        self._system = system
        self._surrogate = surrogate
        self._task_network = task_network
        symbols = [axis.symbol for axis in system.coordinates] + [parameter.symbol for parameter in system.parameters]
        self._input_symbols = [symbol for symbol in symbols if symbol not in fixed_parameters]
        unknown_values = Unknowns(system).get_values(surrogate.unconstrained_unknowns)
        self._constants = {unknown.symbol: unknown_values[unknown.symbol.name] for unknown in system.unknowns}
        self._constants.update(fixed_parameters)
        unit_coordinates = [(axis.symbol - axis.low) / (axis.high - axis.low) for axis in system.coordinates]
        self._to_unit = Program([*unit_coordinates, *map(_express_unit_parameter, system.parameters)])
        self._fields = [Program([NETWORK if field.constraint is None else field.constraint]) for field in system.fields]
        self._regions = Program([field.region for field in system.fields])
        self._switches = Program(partition.switches)
        self._signatures = surrogate.model.tensor_options.make_tensor(2.0 * partition.signatures - 1)
        self._offsets = surrogate.model.tensor_options.make_tensor(surrogate.scales.offsets)
        self._log_amplitudes = surrogate.model.tensor_options.make_tensor(surrogate.scales.amplitudes)

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps (row_count, input_count) to (row_count, field_count)."""
        model = self._surrogate.model
        dimension = len(self._system.coordinates)
        values = {**self._constants, **dict(zip(self._input_symbols, inputs.unbind(1), strict=True))}
        unit_inputs = torch.stack(
            [torch.zeros_like(inputs[:, 0]) + column for column in self._to_unit(values, torch)], 1
        )
        parameters = unit_inputs[:, dimension:]
        task_network = self._task_network or self._surrogate.get_task_network(parameters)
        # With a row of weights for each point, each point is a chunk.
        has_row_weights = not (model.shares_weights or model.requires_adaptation)
        chunks = unit_inputs[:, :, None] if has_row_weights else unit_inputs.T[None]
        network = task_network.network
        network_inputs = NetworkInputs(
            chunks[:, :dimension], chunks[:, dimension:], [1.0] * dimension, Channels(dimension), []
        )
        if subdomain_count := len(self._signatures):
            switches = torch.stack(self._switches(values, torch), 1).to(inputs.dtype)
            labels = ((2 * switches - 1) @ self._signatures.T).argmax(1, keepdim=True)
            masks = (labels == torch.arange(subdomain_count, device=inputs.device)).to(inputs.dtype)
            masks = masks[:, :, None] if has_row_weights else masks.T[None]
            network_inputs = replace(network_inputs, subdomains=tuple(range(subdomain_count)), subdomain_masks=masks)
        outputs = network.forward(
            task_network.weights[:, : network.weight_count], network.encode_inputs(network_inputs)
        )[0]
        outputs = outputs[:, :, 0, 0] if has_row_weights else outputs[0, :, 0].T
        amplitudes = evaluate_affine(self._log_amplitudes, parameters).exp()
        outputs = evaluate_affine(self._offsets, parameters) + amplitudes * outputs
        fields = [field({**values, NETWORK: outputs[:, index]}, torch)[0] for index, field in enumerate(self._fields)]
        for index, is_defined in enumerate(self._regions(values, torch)):
            if isinstance(is_defined, Tensor):
                fields[index] = torch.where(is_defined, fields[index], math.nan)
        return torch.stack(fields, 1)


def _express_unit_parameter(parameter: Parameter) -> sympy.Expr:
    """Returns the map of the parameter's range, on its own scale, to [0, 1]."""
    if parameter.log:
        return sympy.log(parameter.symbol / parameter.low) / math.log(parameter.high / parameter.low)
    return (parameter.symbol - parameter.low) / (parameter.high - parameter.low)
