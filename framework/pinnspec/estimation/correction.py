"""Corrects a trained solution by solving the linearized problem in the tangent space of a wider network.

The direction d minimizes |r + J d| at fresh points, with almost no damping. Gauss-Newton cannot take such a step,
because the network is nonlinear in its weights. The linearized network can, so the solution becomes u + (du/dw) d.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinnspec.assembly.batch import Batch, BatchBuilder
from pinnspec.assembly.evaluation import compute_chunk_gradients, get_task_slices
from pinnspec.assembly.objective import BlockPoints, Objective
from pinnspec.backend.block_least_squares import BlockTriangularFactor
from pinnspec.backend.least_squares import TriangularFactor
from pinnspec.backend.task_least_squares import TaskGramFactor
from pinnspec.estimation.config import CorrectionConfig
from pinnspec.estimation.correction_size import CorrectionSize
from pinnspec.estimation.jacobian import iterate_jacobian_blocks
from pinnspec.estimation.sampler import Guide, LinearizationSampler
from pinnspec.models.surrogate import Correction, Surrogate
from pinnspec.networks.linearized import LinearizedNetwork

_MAX_BLOCK_ENTRIES = 2**24

Factor = TriangularFactor | BlockTriangularFactor | TaskGramFactor


class CorrectedSolution(NamedTuple):
    """A solution, and the factor by which its correction reduces the validation residual; 1 if it has none."""

    surrogate: Surrogate
    gain: float


class LinearizedModel:
    """The tangent space of a solution, after its network is widened by units that do not change it.

    Args:
        surrogate: An uncorrected solution, in float64, of a model that needs no adaptation.
        config: The widening and the limit on the size.
        rng: Chooses the new units.
        width: Of the widened network; by default `config.width_factor` times the trained one's.
    """

    def __init__(
        self, surrogate: Surrogate, config: CorrectionConfig, rng: np.random.Generator, width: int | None = None
    ) -> None:
        self._surrogate = surrogate
        self._config = config
        size = CorrectionSize(surrogate, config)
        width = width or size.default_width
        self._row_count = size.count_rows(width)
        self._uses_task_grams = size.uses_task_grams
        self._dampings = config.task_gram_dampings if size.uses_task_grams else config.relative_dampings
        self._basis = size.basis
        """(task_count, basis_count)"""
        narrow = surrogate.model.network
        self._base = surrogate.widen_network(width, rng)
        wide = self._base.model.network
        self._network = LinearizedNetwork(wide)
        self._frozen_weights = self._base.model.compute_task_weights(self._base.weights)

        # Nothing depends on the inputs of a new unit while its outputs are zero.
        columns = np.flatnonzero(wide.select_new_unit_weights(narrow, np.ones(wide.weight_count)) == 0)
        columns = np.sort(rng.permutation(columns)[: size.max_column_count])
        columns = np.concatenate([columns, np.arange(wide.weight_count, self._frozen_weights.shape[1])])
        self._columns = torch.as_tensor(columns, device=self._basis.device)
        segments = np.cumsum(wide.stack_weight_counts).searchsorted(columns, side="right")
        self._segment_sizes = np.unique(segments, return_counts=True)[1].tolist() if size.is_block_sparse else None

    @property
    def column_count(self) -> int:
        return len(self._columns) * self._basis.shape[1]

    def correct_solution(
        self,
        sampler: LinearizationSampler,
        task_shares: np.ndarray,
        task_loss_weights: np.ndarray,
        validation_samples: Sequence[BlockPoints],
        is_expired: Callable[[], bool] = lambda: False,
    ) -> CorrectedSolution:
        """Returns the corrected solution, or the uncorrected one if that has a smaller validation residual.

        Args:
            sampler: Provides fresh points.
            task_shares: Each task's share of the points, shape (task_count,).
            task_loss_weights: Shape (task_count,).
            validation_samples: Other points, which choose the damping.
            is_expired: Once it is true, no further damping or iteration is tried.
        """
        problem = sampler.problem
        model = self._base.model
        builder = BatchBuilder(
            problem.transform, problem.scales, self._network, model.tensor_options, not model.shares_weights
        )
        validation = Objective(problem, builder, model, validation_samples, task_loss_weights)
        best_step = self._basis.new_zeros(self.column_count)
        narrow = self._surrogate.model
        guide = (replace(builder, network=narrow.network), narrow.compute_task_weights(self._surrogate.weights))
        narrow_validation = Objective(problem, guide[0], narrow, validation_samples, task_loss_weights)
        initial_residual = best_residual = _measure_residual(narrow_validation, guide[1])

        def sample_objective(guide: Guide, row_count: float) -> Objective:
            samples = sampler.add_layer_points(sampler.sample_blocks(guide, row_count * task_shares))
            return Objective(problem, builder, model, samples, task_loss_weights)

        # Task Gram matrices make rows cheap, so they take more of them instead of a second factorization.
        objective = sample_objective(guide, self._row_count / (1 if self._uses_task_grams else 2))
        factor = self._factorize(objective, None)
        mean_diagonal = factor.damping / self._dampings[0]
        if not self._uses_task_grams:  # The second half of the points goes where a solve on the first half overfits.
            step = self._iterate_chord_method(objective, factor, 1, is_expired)
            second_objective = sample_objective((builder, self._compute_task_weights(step)), self._row_count / 2)
            self._factorize(second_objective, factor)
            objective.batches += second_objective.batches
            objective.block_indices += second_objective.block_indices

        for relative_damping in self._dampings:
            if relative_damping * mean_diagonal > 2 * factor.damping:
                factor.add_damping(relative_damping * mean_diagonal)
            step = self._iterate_chord_method(objective, factor, self._config.max_iterations, is_expired)
            task_weights = self._compute_task_weights(step)
            residual = _measure_residual(validation, task_weights)
            is_better = residual < best_residual
            if is_better:
                best_step = step
                best_residual = residual
            if is_expired() or (
                is_better and residual < self._config.max_overfitting * _measure_residual(objective, task_weights)
            ):
                break
        if not best_step.any():
            return CorrectedSolution(self._surrogate, 1.0)
        corrected = replace(self._surrogate, correction=Correction(self._base, self._expand_step(best_step)))
        return CorrectedSolution(corrected, initial_residual / max(best_residual, 1e-300))

    def _factorize(self, objective: Objective, factor: Factor | None) -> Factor:
        """Adds the rows of the Jacobian at d = 0 to `factor`, or to a new one with the least damping."""
        task_weights = self._compute_task_weights(self._basis.new_zeros(self.column_count))
        columns = self._columns + self._network.network.weight_count
        for batch in objective.batches:
            for _, transposed in iterate_jacobian_blocks(batch, task_weights, columns):
                if factor is None:
                    mean_square = float(transposed.norm() ** 2 / transposed.numel() * self._basis.square().mean())
                    factor = self._create_factor(self._dampings[0] * (mean_square * objective.row_count + 1e-300))
                self._add_rows(factor, batch, transposed)
        assert factor is not None
        return factor

    def _create_factor(self, damping: float) -> Factor:
        if self._uses_task_grams:
            return TaskGramFactor(self._basis, len(self._columns), damping)
        if self._segment_sizes:
            return BlockTriangularFactor(self._segment_sizes, damping)
        return TriangularFactor(self.column_count, damping, self._basis)

    def _add_rows(self, factor: Factor, batch: Batch, transposed: Tensor) -> None:
        """`transposed` is the Jacobian in each task's own weights, shape (columns, chunks, points)."""
        if isinstance(factor, TaskGramFactor):
            for task, chunks in get_task_slices(batch):
                factor.add_task_rows(task, transposed[:, chunks].flatten(1))
        elif self._basis.numel() == 1:
            factor.add_rows(transposed.flatten(1))
        else:
            basis = self._basis[batch.task_index].T[:, None, :, None]
            chunk_count = max(_MAX_BLOCK_ENTRIES // (self.column_count * transposed.shape[2]), 1)
            for block_basis, block in zip(basis.split(chunk_count, 2), transposed.split(chunk_count, 1), strict=True):
                factor.add_rows((block_basis * block).reshape(self.column_count, -1))

    def _iterate_chord_method(
        self, objective: Objective, factor: Factor, max_iterations: int, is_expired: Callable[[], bool]
    ) -> Tensor:
        """Returns the step with the smallest residual. Repeating the solve also removes its own rounding error."""
        step = self._basis.new_zeros(self.column_count)
        pullbacks, residuals = self._evaluate_batches(objective, step)
        best_step = step
        best_norm = math.inf
        previous_norm = math.inf
        for _ in range(max_iterations):
            gradient = self._compute_gradient(objective, pullbacks, residuals) + factor.damping * step
            step = step - factor.solve_normal(gradient[:, None])[:, 0]
            task_weights = self._compute_task_weights(step)
            residuals = [batch(task_weights)[0] for batch in objective.batches]
            norm = _compute_norm(residuals)
            if norm < best_norm:
                best_step = step
                best_norm = norm
            if not norm < self._config.max_iteration_ratio * previous_norm or is_expired():
                break
            previous_norm = norm
        return best_step

    def _evaluate_batches(self, objective: Objective, step: Tensor) -> tuple[list[Callable], list[Tensor]]:
        task_weights = self._compute_task_weights(step)
        results = [batch(task_weights) for batch in objective.batches]
        return [pullback for _, pullback in results], [values for values, _ in results]

    def _compute_gradient(
        self, objective: Objective, pullbacks: Sequence[Callable], residuals: Sequence[Tensor]
    ) -> Tensor:
        gradient = self._basis.new_zeros(self._basis.shape[1], len(self._columns))
        columns = self._columns + self._network.network.weight_count
        for batch, pullback, values in zip(objective.batches, pullbacks, residuals, strict=True):
            gradient += self._basis[batch.task_index].T @ compute_chunk_gradients(pullback, values)[:, columns]
        return gradient.flatten()

    def _expand_step(self, step: Tensor) -> Tensor:
        directions = step.new_zeros(self._basis.shape[1], self._frozen_weights.shape[1])
        directions[:, self._columns] = step.view(len(directions), -1)
        return directions

    def _compute_task_weights(self, step: Tensor) -> Tensor:
        return self._network.join_weights(self._frozen_weights, self._basis @ self._expand_step(step))


def _compute_norm(residuals: Sequence[Tensor]) -> float:
    return math.sqrt(sum(float(values.square().sum()) for values in residuals))


def _measure_residual(objective: Objective, task_weights: Tensor) -> float:
    """Returns the root of the loss, from mean magnitudes, which a singular point does not dominate."""
    sums: dict[int, Tensor] = {}
    counts: dict[int, int] = {}
    for index, batch in zip(objective.block_indices, objective.batches, strict=True):
        sums[index] = batch(task_weights)[0].abs().sum((0, 2)) + sums.get(index, 0)
        counts[index] = int((batch.point_indices >= 0).sum()) + counts.get(index, 0)
    return math.sqrt(sum(float(sums[index].square().sum()) / counts[index] for index in sums))
