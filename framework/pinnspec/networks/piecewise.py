"""A solution that consists of one trained network for each time slab."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.networks.base import Backward, Factor, Network, NetworkInputs, reject_backward
from pinnspec.networks.linearized import LinearizedNetwork
from pinnspec.networks.mlp import MLP
from pinnspec.networks.separable import SeparableNetwork
from pinnspec.problem.scales import Scales

_MIN_MAGNITUDE_RATIO = 1e-3


@dataclass(frozen=True, eq=False)
class Slab:
    """A network whose unit time runs from 0 at `start` to 1 at `trained_end`.

    Attributes:
        start: In the user's units.
        end: Less than `start` in a slab that was solved backwards.
        trained_end: `end`, or a time beyond it if the slab was trained with an overlap.
        network: The architecture.
        weights: Shape (weight_count,).
        scales: The slab's own offsets and amplitudes.
        local_error: The estimated error that this slab adds, relative to its scales.
        training_record: What is needed to train the slab further. It is no part of a stored solution.
    """

    start: float
    end: float
    trained_end: float
    network: Network
    weights: Tensor
    scales: Scales
    local_error: float
    training_record: dict[str, Any] | None = None

    @property
    def unit_end(self) -> float:
        return (self.end - self.start) / (self.trained_end - self.start)

    @cached_property
    def compressed_weights(self) -> bytes:
        """The first bytes of all weights, then their second bytes, and so on, compressed."""
        planes = self.weights.cpu().numpy().astype("<f8", copy=False).view(np.uint8).reshape(-1, 8).T
        return zlib.compress(planes.tobytes(), 1)


def _decompress_weights(content: np.ndarray) -> Tensor:
    planes = np.frombuffer(zlib.decompress(content.data), np.uint8).reshape(8, -1)
    return torch.from_numpy(planes.T.copy().view("<f8").ravel())


def serialize_slabs(slabs: Sequence[Slab]) -> dict[str, Any]:
    """Returns the stored form, whose number of arrays does not grow with the slabs. Its keys are part of the format."""
    architectures: list[Network] = []
    networks = []
    for slab in slabs:
        if slab.network not in architectures:
            architectures.append(slab.network)
            networks.append(_serialize_network(slab.network))
    return {
        "networks": networks,
        "network_indices": np.array([architectures.index(slab.network) for slab in slabs], dtype=np.int64),
        "intervals": np.array([(slab.start, slab.end, slab.trained_end) for slab in slabs]),
        **_serialize_weights(slabs),
        "offsets": np.array([slab.scales.offsets for slab in slabs]),
        "amplitudes": np.array([slab.scales.amplitudes for slab in slabs]),
        "local_errors": np.array([slab.local_error for slab in slabs]),
    }


def deserialize_slabs(record: Mapping[str, Any], tensor_options: TensorOptions) -> list[Slab]:
    """The inverse of `serialize_slabs`."""
    architectures = [_deserialize_network(entry) for entry in record["networks"]]
    networks = [architectures[index] for index in record["network_indices"]]
    if "compressed_weights" in record:
        parts = list(map(_decompress_weights, np.split(record["compressed_weights"], record["compressed_ends"][:-1])))
    else:
        parts = record["weights"].split_with_sizes([network.weight_count for network in networks])
    weights = [part.to(tensor_options.device, tensor_options.dtype) for part in parts]
    scales = map(Scales, record["offsets"], record["amplitudes"])
    columns = (record["intervals"].tolist(), networks, weights, scales, record["local_errors"].tolist())
    return [Slab(*times, *others) for times, *others in zip(*columns, strict=True)]


def _serialize_weights(slabs: Sequence[Slab]) -> dict[str, Any]:
    """A separable network has many weights, which are rounded so that they compress well."""
    if not (slabs and isinstance(slabs[0].network, SeparableNetwork)):
        return {"weights": torch.cat([slab.weights for slab in slabs]) if slabs else torch.zeros(0)}
    parts = [slab.compressed_weights for slab in slabs]
    return {
        "compressed_weights": np.frombuffer(b"".join(parts), np.uint8),
        "compressed_ends": np.cumsum([len(part) for part in parts]),
    }


def _serialize_network(network: Network) -> dict[str, Any]:
    if isinstance(network, SeparableNetwork):
        return {"separable": network.to_record()}
    mlp = network.network if isinstance(network, LinearizedNetwork) else network
    assert isinstance(mlp, MLP)
    return {"mlp": mlp.to_record(), "linearized": mlp is not network}


def _deserialize_network(record: Mapping[str, Any]) -> Network:
    if "separable" in record:
        return SeparableNetwork.from_record(record["separable"])
    mlp = MLP.from_record(record["mlp"])
    return LinearizedNetwork(mlp) if record["linearized"] else mlp


class PiecewiseNetwork:
    """Implements the forward pass of `Network` with no weights of its own.

    At a time outside the slabs, it has the value at the nearest time that one was trained on.

    Args:
        slabs: Adjacent slabs, in any order.
        time_index: The coordinate along which they follow each other.
        time_range: The bounds of that coordinate.
        scales: What the outputs are relative to.
    """

    weight_count = 0
    affine_parameters = ()

    def __init__(self, slabs: Sequence[Slab], time_index: int, time_range: Sequence[float], scales: Scales) -> None:
        self.slabs = sorted(slabs, key=lambda slab: slab.start + slab.end)
        self.scales = scales
        self.time_index = time_index
        self.time_range = time_range
        self.unit_count = max(slab.network.unit_count for slab in slabs)
        low, high = time_range
        convert = slabs[0].weights.new_tensor
        self._starts = convert([(slab.start - low) / (high - low) for slab in self.slabs])
        self._lengths = convert([(slab.trained_end - slab.start) / (high - low) for slab in self.slabs])
        self._boundaries = convert([(min(slab.start, slab.end) - low) / (high - low) for slab in self.slabs[1:]])
        self._offsets = convert(np.array([slab.scales.offsets - scales.offsets for slab in self.slabs]))
        self._log_amplitudes = convert(np.array([slab.scales.amplitudes for slab in self.slabs]))
        self._output_log_amplitudes = convert(scales.amplitudes)
        is_uniform = all(slab.network == slabs[0].network for slab in slabs)
        is_uniform &= not isinstance(slabs[0].network, SeparableNetwork)  # Too many weights for a row at each point.
        self._weight_rows = torch.stack([slab.weights for slab in self.slabs]) if is_uniform else None

    def to_record(self) -> dict[str, Any]:
        """Returns the stored form. Its keys are part of the weights format."""
        return {"slabs": serialize_slabs(self.slabs), "time_index": self.time_index, "time_range": self.time_range}

    @staticmethod
    def from_record(record: Mapping[str, Any], scales: Scales, tensor_options: TensorOptions) -> "PiecewiseNetwork":
        """Restores the network. Its `scales` lack the offset of a field that falls far below it, to keep its digits."""
        slabs = deserialize_slabs(record["slabs"], tensor_options)
        magnitudes = np.array(
            [np.abs(slab.scales.offsets[:, 0]) + np.exp(slab.scales.amplitudes[:, 0]) for slab in slabs]
        )
        keeps_offset = magnitudes.min(0) > _MIN_MAGNITUDE_RATIO * np.abs(scales.offsets[:, 0])
        scales = Scales(scales.offsets * keeps_offset[:, None], scales.amplitudes)
        return PiecewiseNetwork(slabs, record["time_index"], record["time_range"], scales)

    def encode_inputs(self, inputs: NetworkInputs) -> NetworkInputs:
        return inputs

    def forward(self, weights: Tensor, encoded: NetworkInputs) -> tuple[Tensor, Backward]:
        inputs = encoded
        times = inputs.unit_coordinates[:, self.time_index]
        slab_indices = torch.searchsorted(self._boundaries, times.contiguous())
        lengths = self._lengths[slab_indices]
        columns = list(inputs.unit_coordinates.unbind(1))
        columns[self.time_index] = ((times - self._starts[slab_indices]) / lengths).clamp(0, 1)
        scale_factors = list(inputs.coordinate_scale_factors)
        scale_factors[self.time_index] = scale_factors[self.time_index] / lengths[:, None]
        local = replace(inputs, unit_coordinates=torch.stack(columns, 1), coordinate_scale_factors=scale_factors)
        if torch.compiler.is_exporting():
            outputs = self._evaluate_without_branches(local, slab_indices)
        else:
            outputs = self._evaluate_by_slab(local, slab_indices)

        basis = torch.cat([torch.ones_like(times)[:, None], inputs.parameters - 0.5], 1)
        outputs = outputs * torch.einsum("cpfk,ckp->cfp", self._log_amplitudes[slab_indices], basis).exp()[:, :, None]
        outputs.select(2, 0).add_(torch.einsum("cpfk,ckp->cfp", self._offsets[slab_indices], basis))
        return outputs / (self._output_log_amplitudes @ basis).exp()[:, :, None], reject_backward

    def _evaluate_by_slab(self, inputs: NetworkInputs, slab_indices: Tensor) -> Tensor:
        order = slab_indices.flatten().argsort()
        counts = slab_indices.flatten().bincount(minlength=len(self.slabs)).tolist()
        parts = []
        for slab, rows in zip(self.slabs, order.split(counts), strict=True):
            if len(rows):
                selected = _map_point_tensors(inputs, partial(_select_points, rows))
                parts.append(slab.network.forward(slab.weights[None], slab.network.encode_inputs(selected))[0][0])
        outputs = torch.cat(parts, 2)[..., order.argsort()]
        return outputs.unflatten(2, slab_indices.shape).movedim(2, 0)

    def _evaluate_without_branches(self, inputs: NetworkInputs, slab_indices: Tensor) -> Tensor:
        """Evaluates with shapes that do not depend on the data, as `torch.export` requires."""
        if self._weight_rows is not None:
            network = self.slabs[0].network
            one_per_chunk = _map_point_tensors(inputs, lambda tensor: _flatten_chunks(tensor)[:, :, None])
            outputs = network.forward(self._weight_rows[slab_indices.flatten()], network.encode_inputs(one_per_chunk))
            return outputs[0][..., 0].unflatten(0, slab_indices.shape).movedim(1, 3)
        total = inputs.unit_coordinates.new_zeros(())
        for index, slab in enumerate(self.slabs):
            weights = slab.weights.expand(len(slab_indices), -1)
            slab_outputs = slab.network.forward(weights, slab.network.encode_inputs(inputs))[0]
            total = torch.where((slab_indices == index)[:, None, None], slab_outputs, total)
        return total


def _flatten_chunks(tensor: Tensor) -> Tensor:
    """From (chunk_count, column_count, point_count) to (chunk_count * point_count, column_count)."""
    return tensor.transpose(1, 2).flatten(0, 1)


def _select_points(rows: Tensor, tensor: Tensor) -> Tensor:
    return _flatten_chunks(tensor)[rows].T[None]


def _map_point_tensors(inputs: NetworkInputs, function: Callable[[Tensor], Tensor]) -> NetworkInputs:
    def map_factors(factors: Sequence[Factor]) -> list[Factor]:
        return [function(factor) if isinstance(factor, Tensor) else factor for factor in factors]

    return replace(
        inputs,
        unit_coordinates=function(inputs.unit_coordinates),
        parameters=function(inputs.parameters),
        coordinate_scale_factors=map_factors(inputs.coordinate_scale_factors),
        coefficients=map_factors(inputs.coefficients),
        fused=False,
    )
