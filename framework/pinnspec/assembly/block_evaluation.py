"""Derivatives of an objective whose batches each depend on few of the network's stacks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from pinnspec.assembly.batch import Batch, ResidualBatch
from pinnspec.assembly.evaluation import Evaluation
from pinnspec.backend.block_matrix import BlockMatrix
from pinnspec.backend.matmul import allocate_empty
from pinnspec.models.base import IdentityWeightMap, WeightMap
from pinnspec.networks.base import ZeroBlock
from pinnspec.networks.mlp import MLP

if TYPE_CHECKING:
    from pinnspec.assembly.objective import Objective


class _BatchJacobian(NamedTuple):
    """A batch's transposed Jacobian (weights of `segments`, residuals), with the residuals ordered by term."""

    segments: list[int]
    columns: Tensor


class BlockEvaluation(Evaluation):
    """Stores the Jacobian and J'J by stack, so that their cost is proportional to the number of stacks.

    The segments of the weight vector are the stacks, followed by the unknowns if there are any.
    """

    def __init__(self, objective: "Objective", weights: Tensor) -> None:
        super().__init__(objective, weights)
        network = objective.model.network
        assert isinstance(network, MLP)
        unknown_count = len(weights) - network.weight_count
        self._segment_sizes = network.stack_weight_counts + [unknown_count] * bool(unknown_count)
        self._unknown_segments = [network.stack_count] * bool(unknown_count)
        self._jacobians: list[_BatchJacobian] = []

    def compute_block_gram(self, dtype: torch.dtype) -> BlockMatrix:
        """Returns J'J."""
        gram = BlockMatrix(self._segment_sizes, dtype)
        self._jacobians = []
        for batch, values, pullback in self._iterate_passes():
            assert isinstance(batch, ResidualBatch)
            segments = [*batch.encoded.stacks, *self._unknown_segments]
            chunk_count, term_count, point_count = values.shape
            size = sum(self._segment_sizes[segment] for segment in segments)
            columns = allocate_empty(values.new_empty(0, dtype=dtype), size, term_count, chunk_count, point_count)
            for term, cotangent in enumerate(torch.eye(term_count, dtype=values.dtype)):
                end = size
                for block in pullback(cotangent[:, None]):
                    if not isinstance(block, ZeroBlock):
                        end -= block.write_transposed(columns[:end, term])
            self._jacobians.append(_BatchJacobian(segments, columns.flatten(1)))
            gram.add_product(*self._jacobians[-1])
        return gram

    def compute_vjp(self, vector: Tensor) -> Tensor:
        if not self._jacobians:
            return super().compute_vjp(vector)
        result = torch.zeros_like(self.weights)
        totals = result.split(self._segment_sizes)
        cotangents = vector.split([values.numel() for values in self.values])
        for (segments, columns), values, cotangent in zip(self._jacobians, self.values, cotangents, strict=True):
            product = columns @ cotangent.view_as(values).transpose(0, 1).flatten().to(columns.dtype)
            for segment, part in zip(segments, product.split([self._segment_sizes[i] for i in segments]), strict=True):
                totals[segment].add_(part)
        return result


def has_block_structure(model: WeightMap, batches: Sequence[Batch]) -> bool:
    """Returns whether `BlockEvaluation` applies: the weights are those of several subdomains' or regions' stacks."""
    network = model.network
    return (
        isinstance(model, IdentityWeightMap)
        and model.ridge is None
        and isinstance(network, MLP)
        and len(network.layouts) > 1
        and all(type(batch) is ResidualBatch for batch in batches)
    )
