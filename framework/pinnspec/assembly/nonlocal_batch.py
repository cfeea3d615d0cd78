"""Expressions with integrals and point values on tensors, with their exact Jacobians.

Every field value comes from an ordinary `ResidualBatch` at the expanded points. This module adds the chain rule through
the quadrature sums. Tensors have the axes of `problem.nonlocal_expansion`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import sympy
import torch
from torch import Tensor

from pinnspec.assembly.chunks import fill_padding
from pinnspec.networks.base import Backward, JacobianBlock
from pinnspec.problem.compiled_expressions import CompiledExpressions, CompiledPlan
from pinnspec.problem.nonlocal_expansion import Expansion, expand_plan
from pinnspec.problem.point_set import PointSet

if TYPE_CHECKING:
    from pinnspec.assembly.batch import BatchBuilder

_MIN_ORDER = 24
_MAX_ORDER = 96
"""Limits on the quadrature order, which otherwise follows the network's unit count. A wider network thus gets a finer
rule, and the widened network of the error estimate exposes the quadrature error of training."""
_MAX_POINTS_PER_BATCH = 2**15
"""A limit on the expanded points of one batch, which bounds the memory of a pass."""


def build_nonlocal_batches(
    builder: "BatchBuilder",
    expressions: CompiledExpressions,
    point_set: PointSet,
    rows: np.ndarray,
    factors: np.ndarray,
) -> Iterator["NonlocalBatch"]:
    """Yields the batches for `rows` (chunk_count, row_count), split so that each stays within the memory limit."""
    assert expressions.nonlocal_plan is not None
    sample_rows = rows[:1, :: max(rows.shape[1] // 2, 1)]
    sample = _expand_rows(builder, expressions.nonlocal_plan, point_set, sample_rows)
    row_limit = max(_MAX_POINTS_PER_BATCH // sample.count_points_per_row(), 1)
    for chunks in np.array_split(rows, min(len(rows), math.ceil(rows.size / row_limit))):
        for part in np.array_split(chunks, math.ceil(chunks.size / row_limit), axis=1):
            if len(part := part[part[:, 0] >= 0]):  # Padding is at the end of a chunk.
                yield NonlocalBatch(builder, expressions, point_set, part, factors)


def _expand_rows(builder: "BatchBuilder", compiled: CompiledPlan, point_set: PointSet, rows: np.ndarray) -> Expansion:
    points = point_set[fill_padding(rows).ravel()]
    values = builder.transform.get_symbol_values(points)[0]
    arrays = {key: array.reshape(rows.shape) for key, array in values.items() if key is not None and array is not None}
    order = int(np.clip(builder.network.unit_count, _MIN_ORDER, _MAX_ORDER))
    return expand_plan(compiled.plan, builder.transform.geometry, arrays, order)


class NonlocalBatch:
    """Implements `Batch`."""

    host_attributes: ClassVar[tuple[str, ...]] = ("point_indices", "tasks")

    def __init__(
        self,
        builder: "BatchBuilder",
        expressions: CompiledExpressions,
        point_set: PointSet,
        rows: np.ndarray,
        factors: np.ndarray,
    ) -> None:
        assert expressions.nonlocal_plan is not None
        self.network = builder.network
        self.expressions = expressions
        self.point_indices = rows
        self.tasks = point_set.task_index[rows[:, 0]] if builder.by_task else np.zeros(1, dtype=int)
        self.task_index = torch.as_tensor(self.tasks.copy(), device=builder.tensor_options.device)
        expansion = _expand_rows(builder, expressions.nonlocal_plan, point_set, rows)
        self._level = _Level(builder, expressions.nonlocal_plan, expansion, self.tasks)
        self._factors = builder.tensor_options.make_tensor((factors[rows] * (rows >= 0)[..., None]).transpose(0, 2, 1))
        self.value_count = self._level.count_values()

    def __call__(self, task_weights: Tensor) -> tuple[Tensor, Backward]:
        """Returns the values (chunk_count, expression_count, row_count) and their pullback."""
        forward = _ForwardPass(self._level, task_weights)
        factors = self._factors.unbind(1)
        result = torch.stack([factor * value for factor, value in zip(factors, forward.results, strict=True)], 1)

        def pullback(cotangent: Tensor) -> Iterator[Any]:
            row_factors = (cotangent * self._factors).unbind(1)
            yield _NonlocalJacobian(list(forward.iterate_paths(row_factors)), task_weights.shape[1], result)

        return result, pullback


class _Level:
    """The tensors of one level of an expansion."""

    def __init__(self, builder: "BatchBuilder", compiled: CompiledPlan, expansion: Expansion, tasks: np.ndarray):
        make_tensor = builder.tensor_options.make_tensor
        self.compiled = compiled
        self.invariants = {symbol: make_tensor(array) for symbol, array in expansion.invariants.items()}
        self.integrals = {
            symbol: (make_tensor(weights), _Level(builder, compiled.integrands[symbol], integrand, tasks))
            for symbol, (weights, integrand) in expansion.integrals.items()
        }
        self.batches = []
        for index, expressions in enumerate(compiled.evaluations):
            x, parameters, normal = expansion.get_points(index)
            count = math.prod(x.shape[:-1])
            rows = np.arange(count).reshape(len(tasks), -1)
            flat_x, flat_parameters = (array.reshape(count, array.shape[-1]) for array in (x, parameters))
            points = builder.transform.to_point_set(flat_x, flat_parameters, np.repeat(tasks, rows.shape[1]))
            points.normal[:] = normal.reshape(count, -1)
            batch = builder.build_local_batch(expressions, points, rows)
            self.batches.append((batch, x.shape[:-1]))

    def count_values(self) -> int:
        """Returns the number of values that a forward pass keeps."""
        nested_count = sum(level.count_values() for _, level in self.integrals.values())
        return nested_count + sum(batch.value_count for batch, _ in self.batches)


@dataclass(frozen=True)
class _Path:
    """The derivative of the rows with respect to the results of one ordinary batch.

    Attributes:
        row_factor: A factor for each row, (chunk_count, row_count).
        derivatives: By index of the batch's expression; each is broadcastable with `shape`.
        shape: The shape of each of the batch's results.
    """

    row_factor: Tensor
    derivatives: dict[int, Tensor]
    shape: tuple[int, ...]
    expression_count: int
    pullback: Backward

    def stack_derivatives(self, row_count: int, factor: Tensor | None = None) -> Tensor:
        """Returns (chunk_count, expression_count, row_count, node_count), summed over the axes that the batch lacks."""
        shape = (self.shape[0], row_count, *self.shape[2:])
        stacked = self.row_factor.new_zeros(shape[0], self.expression_count, *shape[1:])
        for index, derivative in self.derivatives.items():
            if factor is not None:
                derivative = derivative * factor.reshape(*factor.shape, *[1] * (len(shape) - 2))
            full_shape = torch.broadcast_shapes(derivative.shape, shape)
            stacked[:, index] = derivative.expand(full_shape).sum_to_size(shape)
        return stacked.view(*stacked.shape[:3], -1)


class _ForwardPass:
    """The values of one level at given weights."""

    def __init__(self, level: _Level, task_weights: Tensor) -> None:
        self._level = level
        self._values: dict[sympy.Symbol, Tensor] = dict(level.invariants)
        self._sources: dict[sympy.Symbol, tuple[int, int]] = {}
        self._pullbacks = []
        for batch_index, (batch, shape) in enumerate(level.batches):
            results, pullback = batch(task_weights)
            self._pullbacks.append(pullback)
            for index, symbol in enumerate(level.compiled.plan.evaluations[batch_index].expressions.values()):
                self._values[symbol] = results[:, index].reshape(shape)
                self._sources[symbol] = batch_index, index
        self._integrands: dict[sympy.Symbol, _ForwardPass] = {}
        for symbol, (weights, integrand_level) in level.integrals.items():
            self._integrands[symbol] = _ForwardPass(integrand_level, task_weights)
            self._values[symbol] = (weights * self._integrands[symbol].results[0]).sum(-1)
        self.results: list[Tensor] = level.compiled.program(self._values, torch)

    @cached_property
    def _partials(self) -> list[tuple[tuple[int, sympy.Symbol], Any]]:
        jacobian = self._level.compiled.jacobian
        return list(zip(jacobian.pairs, jacobian.program(self._values, torch), strict=True))

    def iterate_paths(self, row_factors: tuple[Tensor, ...]) -> Iterator[_Path]:
        """Yields the paths of the outermost level, for a cotangent of each expression."""
        cotangents: dict[sympy.Symbol, Any] = {}
        is_used = [not factor.is_cpu or bool(factor.any()) for factor in row_factors]
        for (index, symbol), partial in self._partials:
            if is_used[index]:
                cotangents[symbol] = cotangents.get(symbol, 0) + row_factors[index] * partial
        yield from self._group_paths(torch.ones_like(row_factors[0]), cotangents)
        # The row factor stays separate, so that an integral that all rows share has a single gradient.
        for symbol, integrand in self._integrands.items():
            if symbol in cotangents:
                yield from integrand._iterate_inner_paths(cotangents[symbol], self._level.integrals[symbol][0])

    def _iterate_inner_paths(self, row_factor: Tensor, weights: Tensor) -> Iterator[_Path]:
        cotangents = {symbol: weights * partial for (_, symbol), partial in self._partials}
        yield from self._group_paths(row_factor, cotangents)
        for symbol, integrand in self._integrands.items():
            if symbol in cotangents:
                inner_weights = cotangents[symbol][..., None] * self._level.integrals[symbol][0]
                yield from integrand._iterate_inner_paths(row_factor, inner_weights)

    def _group_paths(self, row_factor: Tensor, cotangents: dict[sympy.Symbol, Tensor]) -> Iterator[_Path]:
        for batch_index, (batch, shape) in enumerate(self._level.batches):
            derivatives = {
                index: cotangents[symbol]
                for symbol, (source, index) in self._sources.items()
                if source == batch_index and symbol in cotangents
            }
            if derivatives:
                yield _Path(row_factor, derivatives, shape, len(batch.expressions), self._pullbacks[batch_index])


@dataclass(frozen=True)
class _NonlocalJacobian:
    """The Jacobian with respect to all weights. It has the methods of `JacobianBlock`."""

    paths: list[_Path]
    weight_count: int
    values: Tensor

    def compute_gradient(self) -> Tensor:
        gradient = self.values.new_zeros(len(self.values), self.weight_count)
        for path in self.paths:
            gradient += _compute_gradient(path, path.stack_derivatives(path.shape[1], path.row_factor))
        return gradient

    def write_transposed(self, out: Tensor) -> int:
        out.zero_()
        row_count = out.shape[2]
        for path in self.paths:
            if path.shape[1] == row_count:
                _add_row_jacobians(path, out)
            elif all(derivative.shape[1] == 1 for derivative in path.derivatives.values()):
                gradient = _compute_gradient(path, path.stack_derivatives(1))
                out.addcmul_(gradient.T[..., None].to(out.dtype), path.row_factor.to(out.dtype))
            else:
                _add_shared_jacobians(path, out)
        return len(out)

    def write_selected(self, indices: Tensor, out: Tensor) -> None:
        transposed = out.new_empty(self.weight_count, *out.shape[1:])
        self.write_transposed(transposed)
        out.copy_(transposed[indices])


def _compute_gradient(path: _Path, derivatives: Tensor) -> Tensor:
    return torch.cat([block.compute_gradient() for block in path.pullback(derivatives.flatten(2))][::-1], 1)


def _add_row_jacobians(path: _Path, out: Tensor) -> None:
    """Adds a path on which each row has its own nodes. The sum over the nodes is part of a matrix product."""
    end, _, row_count = out.shape
    for block in path.pullback(path.stack_derivatives(row_count, path.row_factor).flatten(2)):
        columns = _sum_over_nodes(block, row_count)
        out[end - len(columns) : end] += columns
        end -= len(columns)


def _sum_over_nodes(block: JacobianBlock, row_count: int) -> Tensor:
    """Returns (weight_count, chunk_count, row_count) for a block whose points are the nodes of each row in turn."""
    cotangent = block.cotangent.unflatten(-1, (row_count, -1))
    if block.input is None:
        return cotangent.sum(-1).transpose(0, 1)
    return torch.einsum("cohrk,cihrk->oicr", cotangent, block.input.unflatten(-1, (row_count, -1))).flatten(0, 1)


def _add_shared_jacobians(path: _Path, out: Tensor) -> None:
    """Adds a path on which all rows share the nodes, with a kernel that differs from row to row."""
    weight_count, chunk_count, row_count = out.shape
    derivatives = path.stack_derivatives(row_count, path.row_factor)
    columns = out.new_empty(weight_count, chunk_count, derivatives.shape[-1])
    selectors = torch.eye(path.expression_count, dtype=derivatives.dtype, device=derivatives.device)
    for index in path.derivatives:
        end = weight_count
        for block in path.pullback(selectors[index, :, None]):
            end -= block.write_transposed(columns[:end])
        out += torch.einsum("wck,crk->wcr", columns, derivatives[:, index].to(out.dtype))
