"""An objective's residuals at some weights, and their derivatives in the trainable weights."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pinnspec.assembly.batch import Batch
from pinnspec.backend.matmul import (
    add_rows_by_index,
    add_upper_product,
    allocate_empty,
    allocate_zeros,
    multiply_batched,
)
from pinnspec.networks.base import Backward

if TYPE_CHECKING:
    from pinnspec.assembly.objective import Objective


class Evaluation:
    """Implements the optimizers' `Evaluation`. Everything is computed lazily.

    Derivatives are first taken in each task's network weights, and the model then maps them to the trainable weights.
    """

    def __init__(self, objective: "Objective", weights: Tensor) -> None:
        self.objective = objective
        self.weights = weights
        self._model = objective.model
        self._task_weights = self._model.compute_task_weights(weights)
        self._ridge = self._model.ridge
        self._values: list[Tensor] = []
        self._pullbacks: list[Backward] = []
        self._cached_jacobians: list[list[Tensor]] = []
        """The result of `_iterate_transposed_jacobians` for each batch, once J'J has been formed."""

    @property
    def values(self) -> list[Tensor]:
        """Each batch's weighted residuals (chunks, terms, points)."""
        if not self._values:
            self._run_forward_passes()
        return self._values

    @cached_property
    def residuals(self) -> Tensor:
        """(residuals,) All of `values`, followed by the model's ridge terms."""
        parts = [values.flatten() for values in self.values]
        return torch.cat(parts if self._ridge is None else [*parts, self._ridge * self.weights])

    def compute_gradient(self) -> Tensor:
        gradient = self._model.assemble_gradient(self.weights, self._compute_task_vjp(None))
        return 2 * (gradient if self._ridge is None else gradient + self._ridge.square() * self.weights)

    def compute_vjp(self, vector: Tensor) -> Tensor:
        gradient = self._model.assemble_gradient(self.weights, self._compute_fastest_task_vjp(vector))
        return gradient if self._ridge is None else gradient + self._ridge * vector[-len(gradient) :]

    def compute_task_gradients(self) -> Tensor:
        """Returns (tasks, weights): the gradient of each task's part of the loss."""
        gradients = 2 * self._compute_task_vjp(None)
        return torch.cat(
            [self._model.pull_back_rows(self.weights, task, row[None]) for task, row in enumerate(gradients)]
        )

    def compute_task_losses(self) -> Tensor:
        """Returns (tasks,): each task's part of the loss."""
        losses = self.residuals.new_zeros(self.objective.task_count, 1)
        for batch, values in zip(self.objective.batches, self.values, strict=True):
            add_rows_by_index(losses, batch.task_index, values.square().sum((1, 2))[:, None])
        return losses[:, 0]

    def compute_gram(self, dtype: torch.dtype) -> Tensor:
        gram = self._model.assemble_gram(self.weights, self._compute_task_grams(dtype))
        if self._ridge is not None:
            gram.diagonal().add_(self._ridge.square())
        return gram

    def compute_jacobian(self) -> Tensor:
        parts = []
        for batch, values, pullback in self._iterate_passes():
            rows = self.weights.new_empty(*values.shape, len(self.weights))
            for term, columns in enumerate(self._iterate_transposed_jacobians(values, pullback, self.weights.dtype)):
                for task, chunks in self._get_task_slices(batch):
                    task_rows = self._model.pull_back_rows(self.weights, task, columns[:, chunks].flatten(1).T)
                    rows[chunks, term] = task_rows.unflatten(0, (-1, values.shape[2]))
            parts.append(rows.flatten(0, 2))
        return torch.cat(parts if self._ridge is None else [*parts, self._ridge.diag()])

    def _run_forward_passes(self) -> None:
        for batch in self.objective.batches:
            values, pullback = batch(self._task_weights)
            self._values.append(values)
            if self.objective.caches_forward_pass:
                self._pullbacks.append(pullback)

    def _iterate_passes(self) -> Iterator[tuple[Batch, Tensor, Backward]]:
        """Yields each batch's forward pass. An uncached one runs now, so that its backward pass hits the CPU cache."""
        all_values = []
        for i, batch in enumerate(self.objective.batches):
            values, pullback = (self._values[i], self._pullbacks[i]) if self._pullbacks else batch(self._task_weights)
            all_values.append(values)
            yield batch, values, pullback
        self._values = all_values

    def _compute_task_grams(self, dtype: torch.dtype) -> Tensor:
        """Returns (tasks, size, size): the upper triangle of J'J in each task's network weights."""
        size = self._task_weights.shape[1]
        grams = allocate_zeros(self._task_weights.to(dtype), len(self._task_weights), size, size)
        should_cache = len(self.residuals) * size <= self.objective.max_cached_entries
        self._cached_jacobians = []
        for batch, values, pullback in self._iterate_passes():
            terms: Iterable[Tensor] = self._iterate_transposed_jacobians(values, pullback, dtype)
            if should_cache:
                self._cached_jacobians.append(terms := list(terms))
            for columns in terms:
                for task, chunks in self._get_task_slices(batch):
                    add_upper_product(grams[task], columns[:, chunks].flatten(1))
        return grams

    def _compute_task_vjp(self, vector: Tensor | None) -> Tensor:
        """Returns (tasks, size): J' times `vector`, by default the residuals, in each task's network weights."""
        totals = self._task_weights.new_zeros(self.objective.task_count, self._task_weights.shape[1])
        start = 0
        for batch, values, pullback in self._iterate_passes():
            cotangent = values if vector is None else vector[start : start + values.numel()].view_as(values)
            add_rows_by_index(totals, batch.task_index, compute_chunk_gradients(pullback, cotangent))
            start += values.numel()
        return totals

    def _compute_fastest_task_vjp(self, vector: Tensor) -> Tensor:
        """As `_compute_task_vjp`, from the Jacobian if that was cached."""
        if not self._cached_jacobians:
            return self._compute_task_vjp(vector)
        totals = self._task_weights.new_zeros(self.objective.task_count, self._task_weights.shape[1])
        start = 0
        for batch, values, terms in zip(self.objective.batches, self._values, self._cached_jacobians, strict=True):
            cotangents = vector[start : start + values.numel()].view(*values.shape, 1).to(terms[0].dtype).unbind(1)
            for columns, cotangent in zip(terms, cotangents, strict=True):
                rows = multiply_batched(columns.transpose(0, 1), cotangent).squeeze(2)
                add_rows_by_index(totals, batch.task_index, rows.to(totals.dtype))
            start += values.numel()
        return totals

    def _iterate_transposed_jacobians(self, values: Tensor, pullback: Backward, dtype: torch.dtype) -> Iterator[Tensor]:
        """Yields each term's transposed Jacobian (network weights, chunks, points)."""
        chunk_count, term_count, point_count = values.shape
        size = self._task_weights.shape[1]
        for cotangent in torch.eye(term_count, dtype=values.dtype, device=values.device):
            columns = allocate_empty(values.new_empty(0, dtype=dtype), size, chunk_count, point_count)
            write_transposed_jacobian(pullback, cotangent[:, None], columns)
            yield columns

    def _get_task_slices(self, batch: Batch) -> list[tuple[int, slice]]:
        """Returns the rows of the task weights that `batch` uses, each with its chunks."""
        if self._model.shares_weights:
            return [(0, slice(None))]
        return get_task_slices(batch)


def get_task_slices(batch: Batch) -> list[tuple[int, slice]]:
    """Returns each task of a `batch` that is split by task, with its chunks."""
    starts = [*np.flatnonzero(np.diff(batch.tasks, prepend=-1)), len(batch.tasks)]
    return [(int(batch.tasks[start]), slice(start, end)) for start, end in pairwise(starts)]


def compute_chunk_gradients(pullback: Backward, cotangent: Tensor) -> Tensor:
    """Returns (chunks, network weights): the gradient of each chunk's sum of `cotangent` times the values."""
    return torch.cat([block.compute_gradient() for block in pullback(cotangent)][::-1], 1)


def write_transposed_jacobian(pullback: Backward, cotangent: Tensor, out: Tensor) -> None:
    """Fills `out` (network weights, chunks, points) with the gradient of each point's `cotangent`-weighted sum."""
    end = len(out)
    for block in pullback(cotangent):
        end -= block.write_transposed(out[:end])
