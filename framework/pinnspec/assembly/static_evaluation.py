"""The GPU's form of an evaluation: few large kernels, no host reads, and sums in a fixed order."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pinnspec.assembly.evaluation import Evaluation, compute_chunk_gradients, write_transposed_jacobian
from pinnspec.backend.matmul import add_rows_by_index, add_upper_product
from pinnspec.backend.streams import map_concurrently
from pinnspec.networks.base import Backward

if TYPE_CHECKING:
    from pinnspec.assembly.objective import Objective

_MAX_JACOBIAN_MEMORY_FRACTION = 0.125
"""A larger Jacobian is never stored whole, and its Gram matrix is accumulated batch by batch."""


def fits_jacobian(objective: "Objective", weights: Tensor) -> bool:
    """Returns whether the Jacobian in the network weights, and the chunks' Gram matrices, fit on the device."""
    if not weights.is_cuda:
        return True
    size = len(weights) if objective.model.shares_weights else objective.model.network.weight_count
    gram_count = 0 if objective.model.shares_weights else sum(len(batch.task_index) for batch in objective.batches)
    byte_count = size * (objective.row_count + gram_count * size) * weights.element_size()
    return byte_count <= _MAX_JACOBIAN_MEMORY_FRACTION * torch.cuda.get_device_properties(weights.device).total_memory


class StaticEvaluation(Evaluation):
    """Evaluates the batches concurrently, and stores the Jacobian of all of them in one matrix.

    No result depends on a batch's `host_attributes` if `Objective.has_static_gram`.
    """

    def compute_jacobian(self) -> Tensor:
        if not self._model.shares_weights or not fits_jacobian(self.objective, self.weights):
            return super().compute_jacobian()
        rows = self._model.pull_back_rows(self.weights, 0, self._transposed_jacobian.T)
        return rows if self._ridge is None else torch.cat([rows, self._ridge.diag()])

    def _run_forward_passes(self) -> None:
        if not self.objective.caches_forward_pass:
            super()._run_forward_passes()
            return
        for values, pullback in map_concurrently(lambda batch: batch(self._task_weights), self.objective.batches):
            self._values.append(values)
            self._pullbacks.append(pullback)

    @cached_property
    def _row_slices(self) -> list[slice]:
        """Each batch's part of the residuals."""
        offsets = accumulate((values.numel() for values in self.values), initial=0)
        return [slice(start, end) for start, end in pairwise(offsets)]

    @cached_property
    def _transposed_jacobian(self) -> Tensor:
        """(network weights, residuals)"""
        row_slices = self._row_slices
        transposed = self.weights.new_empty(self._task_weights.shape[1], row_slices[-1].stop)

        def write_batch(index: int) -> None:
            values = self.values[index]
            pullback = self._get_pullback(index)
            terms = transposed[:, row_slices[index]].unflatten(1, values.shape).unbind(2)
            cotangents = torch.eye(len(terms), dtype=values.dtype, device=values.device)
            for cotangent, out in zip(cotangents, terms, strict=True):
                write_transposed_jacobian(pullback, cotangent[:, None], out)

        map_concurrently(write_batch, range(len(row_slices)))
        return transposed

    @cached_property
    def _chunk_tasks(self) -> Tensor:
        """(chunks,) The task of each chunk, over all batches."""
        return torch.cat([batch.task_index for batch in self.objective.batches])

    def _get_pullback(self, index: int) -> Backward:
        return self._pullbacks[index] if self._pullbacks else self.objective.batches[index](self._task_weights)[1]

    def _get_chunk_jacobians(self, index: int) -> Tensor:
        """Returns a view (chunks, network weights, residuals per chunk) of a batch's transposed Jacobian."""
        columns = self._transposed_jacobian[:, self._row_slices[index]]
        return columns.unflatten(1, (len(self.values[index]), -1)).transpose(0, 1)

    def _compute_task_grams(self, dtype: torch.dtype) -> Tensor:
        if not fits_jacobian(self.objective, self.weights):
            return super()._compute_task_grams(dtype)
        transposed = self._transposed_jacobian
        grams = transposed.new_zeros(len(self._task_weights), len(transposed), len(transposed))
        if len(grams) == 1:
            add_upper_product(grams[0], transposed)
            return grams.to(dtype)
        for index, batch in enumerate(self.objective.batches):
            jacobians = self._get_chunk_jacobians(index)
            add_rows_by_index(grams.flatten(1), batch.task_index, torch.bmm(jacobians, jacobians.mT).flatten(1))
        return grams.to(dtype)

    def _compute_task_vjp(self, vector: Tensor | None) -> Tensor:
        if not self.objective.caches_forward_pass:
            return super()._compute_task_vjp(vector)
        row_slices = self._row_slices

        def pull_back_batch(index: int) -> Tensor:
            values = self.values[index]
            cotangent = values if vector is None else vector[row_slices[index]].view_as(values)
            return compute_chunk_gradients(self._pullbacks[index], cotangent)

        return self._sum_by_task(map_concurrently(pull_back_batch, range(len(row_slices))))

    def _compute_fastest_task_vjp(self, vector: Tensor) -> Tensor:
        if "_transposed_jacobian" not in vars(self):
            return super()._compute_fastest_task_vjp(vector)
        if self.objective.task_count == 1:
            return (self._transposed_jacobian @ vector[: self._row_slices[-1].stop])[None]

        def multiply_batch(index: int) -> Tensor:
            jacobians = self._get_chunk_jacobians(index)
            return torch.bmm(jacobians, vector[self._row_slices[index]].view(len(jacobians), -1, 1)).squeeze(2)

        return self._sum_by_task(map_concurrently(multiply_batch, range(len(self._row_slices))))

    def _sum_by_task(self, chunk_rows: list[Tensor]) -> Tensor:
        """Returns (tasks, columns) from each batch's (chunks, columns)."""
        rows = torch.cat(chunk_rows)
        if self.objective.task_count == 1:
            return rows.sum(0, keepdim=True)
        totals = rows.new_zeros(self.objective.task_count, rows.shape[1])
        add_rows_by_index(totals, self._chunk_tasks, rows)
        return totals
