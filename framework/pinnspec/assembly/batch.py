"""A residual block's expressions at fixed points, as a function of the weights."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from pinnspec.assembly.chunks import fill_padding, split_into_chunks
from pinnspec.assembly.nonlocal_batch import build_nonlocal_batches
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.networks.base import Backward, Factor, JacobianBlock, Network, NetworkInputs
from pinnspec.problem.compiled_expressions import CompiledExpressions, Values
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.scales import Scales


class Batch(Protocol):
    """Residuals at fixed points, in chunks of equal length and of one task each.

    On a GPU, a call is captured in a CUDA graph, and the next round's tensors are copied into this object's (see
    `backend.refill`). So the constructor uploads all data as tensors, and a call neither uploads nor reads a tensor on
    the host, nor stores anything in the object.
    """

    host_attributes: ClassVar[tuple[str, ...]]
    """The arrays that change from round to round, which a call must not read."""
    expressions: CompiledExpressions
    point_indices: np.ndarray
    """(chunks, points) Indices into the point set, with -1 for padding."""
    tasks: np.ndarray
    """(chunks,) Each chunk's row of the task weights, in ascending order."""
    task_index: Tensor
    """`tasks`, on the device."""
    value_count: int
    """The number of values that a forward pass stores."""

    def __call__(self, task_weights: Tensor, /) -> tuple[Tensor, Backward]:
        """Evaluates the residuals.

        Args:
            task_weights: (tasks, weights) Each task's network weights and unknowns; one row if the tasks share them.

        Returns:
            Values (chunks, expressions, points), which are zero on the padding, and their pullback. That maps a
            cotangent, which broadcasts against the values, to the Jacobian blocks of each point's weighted sum.
        """


class ResidualBatch:
    """The `Batch` of expressions that depend on one network at one point.

    Args:
        builder: The network, the scales and the device.
        expressions: What is evaluated.
        point_set: The points of all of the block's batches.
        point_indices: (chunks, points) This batch's indices into `point_set`, with -1 for padding.
        factors: (points, expressions) The factors on the results, for all of `point_set`.
        measured: (points,) The measured values of a data block.
    """

    host_attributes: ClassVar[tuple[str, ...]] = ("point_indices", "tasks")

    def __init__(
        self,
        builder: "BatchBuilder",
        expressions: CompiledExpressions,
        point_set: PointSet,
        point_indices: np.ndarray,
        factors: np.ndarray,
        measured: np.ndarray | None,
    ) -> None:
        self.network = builder.network
        self.expressions = expressions
        self.point_indices = point_indices
        self.value_count = self.network.unit_count * point_indices.size * expressions.channels.channel_count
        rows = fill_padding(point_indices).ravel()
        point_set = point_set[rows]
        self.tasks = point_set.task_index[:: point_indices.shape[1]] if builder.by_task else np.zeros(1, dtype=int)
        self.task_index = torch.as_tensor(self.tasks.copy(), device=builder.tensor_options.device)

        def upload_columns(values: np.ndarray) -> Tensor:
            """From (points, columns) to (chunks, columns, points)."""
            return builder.tensor_options.make_tensor(values.reshape(*point_indices.shape, -1).transpose(0, 2, 1))

        def make_factor(values: Any) -> Factor:
            values = np.asarray(values, dtype=float)
            return float(values.flat[0]) if values.min() == values.max() else upload_columns(values)

        symbol_values, lengths = builder.transform.get_symbol_values(
            point_set, None if measured is None else measured[rows]
        )
        invariants = expressions.evaluate_invariants(symbol_values)
        coordinates = upload_columns(point_set.unit_coordinates)
        labels = builder.transform.find_subdomains(point_set, expressions.is_two_sided)
        subdomains = labels[0] if (labels == labels[0]).all() else np.unique(labels)
        inputs = NetworkInputs(
            coordinates,
            upload_columns(point_set.parameters) if point_set.parameters.size else coordinates[:, :0],
            [make_factor(1 / length) for length in lengths.T],
            expressions.channels,
            [make_factor(values) for values in expressions.coefficients(invariants)],
            expressions is builder.fused_expressions,
            tuple(subdomains.tolist()),
            {field for field, _ in expressions.slots.values()},
            upload_columns(labels == subdomains) if len(subdomains) > labels.shape[1] else None,
        )
        self.encoded = self.network.encode_inputs(inputs)
        self._invariants = {
            symbol: upload_columns(np.broadcast_to(invariants[symbol], len(point_set)))[:, 0]
            for symbol in expressions.program.symbols
            if symbol in invariants
        }
        self._offset, self._amplitude = map(upload_columns, builder.scales.evaluate_at(point_set.parameters))
        self._factors = upload_columns(factors[rows] * (point_indices >= 0).reshape(-1, 1))

    def __call__(self, task_weights: Tensor) -> tuple[Tensor, Backward]:
        expressions = self.expressions
        unknowns = expressions.unconstrained_unknowns
        weight_count = self.network.weight_count
        chunk_count = len(self.task_index)
        weights = task_weights[self.task_index] if len(task_weights) > 1 else task_weights.expand(chunk_count, -1)
        raw_outputs, backward = self.network.forward(weights[:, :weight_count], self.encoded)
        outputs = raw_outputs * self._amplitude.unsqueeze(2)
        outputs.select(2, 0).add_(self._offset)
        values: Values = {symbol: outputs[:, field, channel] for symbol, (field, channel) in expressions.slots.items()}
        values |= self._invariants
        values |= {symbol: weights[:, weight_count + index, None] for index, symbol in enumerate(unknowns)}
        terms = zip(self._factors.unbind(1), expressions.program(values, torch), strict=True)
        residuals = torch.stack([factor * value for factor, value in terms], 1)
        derivatives: list[Any] = []

        def pull_back(cotangent: Tensor) -> Iterator[JacobianBlock]:
            if not derivatives:
                derivatives.extend(expressions.jacobian.program(values, torch))
            term_cotangents = (cotangent * self._factors).unbind(1)
            output_cotangent = torch.zeros_like(outputs)
            unknown_cotangent = outputs.new_zeros(chunk_count, len(unknowns), outputs.shape[-1])
            for (term, symbol), derivative in zip(expressions.jacobian.pairs, derivatives, strict=True):
                slot = expressions.slots.get(symbol)
                target = output_cotangent[:, slot[0], slot[1]] if slot else unknown_cotangent[:, unknowns.index(symbol)]
                target.add_(term_cotangents[term] * derivative)
            if unknowns:
                yield JacobianBlock(unknown_cotangent)
            yield from backward(output_cotangent.mul_(self._amplitude.unsqueeze(2)))

        return residuals, pull_back


@dataclass(frozen=True)
class BatchBuilder:
    """Splits point sets into batches for a network."""

    transform: CoordinateTransform
    scales: Scales
    network: Network
    tensor_options: TensorOptions
    by_task: bool
    """Whether each chunk contains one task only, so that each task may have different weights."""
    fused_expressions: CompiledExpressions | None = None
    """The expressions whose activations run as compiled kernels."""

    def build_batches(
        self,
        expressions: CompiledExpressions,
        point_set: PointSet,
        factors: np.ndarray,
        measured: np.ndarray | None = None,
    ) -> Iterator[Batch]:
        """Yields batches that together cover `point_set`. The arguments are those of `ResidualBatch`."""
        values_per_point = self.network.unit_count * expressions.channels.channel_count
        for point_indices in self._split_by_subdomain(expressions, point_set, values_per_point):
            if expressions.nonlocal_plan is None:
                yield ResidualBatch(self, expressions, point_set, point_indices, factors, measured)
            else:
                yield from build_nonlocal_batches(self, expressions, point_set, point_indices, factors)

    def build_local_batch(
        self, expressions: CompiledExpressions, point_set: PointSet, point_indices: np.ndarray
    ) -> Batch:
        """Returns one batch of the unscaled values of `expressions`, which contain no integral or point value."""
        factors = np.ones((len(point_set), len(expressions)))
        return ResidualBatch(self, expressions, point_set, point_indices, factors, None)

    def _split_by_subdomain(
        self, expressions: CompiledExpressions, point_set: PointSet, values_per_point: int
    ) -> list[np.ndarray]:
        """As `split_points`, with one subdomain or interface in each batch, so that only its stacks are evaluated."""
        # The subdomains' shares of the points change from round to round, so static batches use masks instead.
        if not self.transform.partition.subdomains or not len(point_set) or self.tensor_options.has_static_shapes:
            return self.split_points(point_set, values_per_point)
        labels = self.transform.find_subdomains(point_set, expressions.is_two_sided)
        keys = labels[:, 0] * len(self.transform.partition.subdomains) + labels[:, -1]
        return [
            np.where(indices < 0, -1, rows[indices])
            for rows in (np.flatnonzero(keys == key) for key in np.unique(keys))
            for indices in self.split_points(point_set[rows], values_per_point)
        ]

    def split_points(self, point_set: PointSet, values_per_point: int) -> list[np.ndarray]:
        """Returns the `point_indices` of each batch, for a forward pass that stores `values_per_point`."""
        if not len(point_set):
            return []
        max_size = self.tensor_options.get_batch_size(values_per_point)
        if not self.by_task:
            return list(split_into_chunks(np.zeros(len(point_set), dtype=int), max_size)[:, None])
        chunks = split_into_chunks(point_set.task_index, max_size, self.tensor_options.has_static_shapes)
        return np.array_split(chunks, min(len(chunks), -(-chunks.size // max_size)))


def evaluate_batches(batches: Iterable[Batch], task_weights: Tensor, shape: tuple[int, int]) -> np.ndarray:
    """Returns the batches' values, of `shape` (points, expressions), in the order of their point set."""
    result = np.empty(shape)
    for batch in batches:
        is_point = batch.point_indices >= 0
        result[batch.point_indices[is_point]] = batch(task_weights)[0].mT.cpu().numpy()[is_point]
    return result
