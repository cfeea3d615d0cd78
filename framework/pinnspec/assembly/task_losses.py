"""Each task's loss and its gradient, as the task samplers read them. Measurements belong to no task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import KIND_WEIGHTS, BlockPoints, Evaluation, Objective
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.base import WeightMap


@dataclass
class TaskLosses:
    """Implements the task samplers' `TaskLosses`. The gradients cost a forward and a backward pass, and are lazy."""

    problem: ScaledProblem
    builder: BatchBuilder
    model: WeightMap
    weights: Tensor
    samples: Sequence[BlockPoints]
    losses: np.ndarray

    @cached_property
    def gradients(self) -> np.ndarray:
        builder = replace(self.builder, by_task=True)
        task_loss_weights = np.ones(len(self.losses))
        objective = Objective(self.problem, builder, self.model, self.samples, task_loss_weights, data_weight_factor=0)
        return objective(self.weights).compute_task_gradients().double().cpu().numpy()


def sum_training_losses(
    problem: ScaledProblem, samples: Sequence[BlockPoints], evaluation: Evaluation, task_loss_weights: np.ndarray
) -> np.ndarray:
    """Returns (tasks,) unweighted losses, from the `evaluation` of an objective with these samples and weights."""
    objective = evaluation.objective
    losses = np.zeros(len(task_loss_weights))
    for block_index, batch, values in zip(objective.block_indices, objective.batches, evaluation.values, strict=True):
        if problem.blocks[block_index].kind != "data":
            # The padding's index of -1 selects some task, to which it adds zero.
            task_index = samples[block_index].points.task_index[batch.point_indices]
            squares = values.double().square().sum(1).cpu().numpy()
            losses += np.bincount(task_index.ravel(), squares.ravel(), len(losses))
    return losses / task_loss_weights


def sum_validation_losses(
    problem: ScaledProblem, samples: Sequence[BlockPoints], residuals: Sequence[np.ndarray], task_count: int
) -> np.ndarray:
    """Returns (tasks,) losses, from the result of `ValidationSet.evaluate_residuals` at these samples."""
    losses = np.zeros(task_count)
    for block, sample, values in zip(problem.blocks, samples, residuals, strict=True):
        if block.kind != "data":
            task_index = sample.points.task_index
            squares = KIND_WEIGHTS[block.kind] * np.square(values) @ block.term_weights
            point_counts = np.bincount(task_index, minlength=task_count)
            losses += np.bincount(task_index, squares, task_count) / np.maximum(point_counts, 1)
    return losses
