"""The loss of one round: weighted residuals on fixed points."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pinnspec.assembly.batch import Batch, BatchBuilder
from pinnspec.assembly.block_evaluation import BlockEvaluation, has_block_structure
from pinnspec.assembly.evaluation import Evaluation
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.static_evaluation import StaticEvaluation, fits_jacobian
from pinnspec.models.base import WeightMap
from pinnspec.networks.mlp import MLP
from pinnspec.problem.point_set import PointSet

__all__ = ["KIND_WEIGHTS", "PENALTY", "BlockPoints", "Evaluation", "Objective"]

KIND_WEIGHTS = {"equations": 1.0, "conditions": 9.0, "data": 0.02}
"""The factor on the mean squared residual of each kind of term."""
PENALTY = -1
"""The block index of the smoothness penalty on unknown fields."""

_MAX_CACHED_VALUES = 2**22
"""On a CPU, forward passes of up to this many values are cached for the backward pass. Larger ones are repeated."""
_MAX_CACHED_GPU_VALUES = 2**27
_SMALL_JACOBIAN_ENTRIES = 2**23
"""A product with a Jacobian of up to this size is always faster than a backward pass."""
_MAX_CACHED_JACOBIAN_ENTRIES = 2**25
_ENTRIES_PER_VALUE = 6
"""The entries of a Jacobian that a product processes in the time that a backward pass needs for one value."""
_WORK_PER_VALUE = 300
_WORK_PER_BATCH = 1.8e7
_WORK_PER_ASSEMBLED_ENTRY = 450
"""Of a Gram matrix that is assembled from those of the tasks."""
_PASSES_PER_STEP = 12
"""A Gauss-Newton step's trials and Jacobian, with its share of sampling and validation, cost so many forward passes."""


@dataclass(frozen=True)
class BlockPoints:
    """The points of one residual block."""

    points: PointSet
    weight: np.ndarray
    """(points,) The sampler's factors on the squared residuals."""
    measured: np.ndarray | None = None
    """(points,) The measured values of a data block."""


class Objective:
    """Maps trainable weights to an `Evaluation`. No other code applies the weights of terms, tasks and points.

    The loss is the sum over terms and tasks of their weights times the mean over the task's points of the point's
    weight times the squared scaled residual. Measurements belong to no task.

    Args:
        problem: The residual blocks and their scales.
        builder: Splits the points into batches.
        model: Maps the trainable weights to each task's network weights.
        samples: The points of each block.
        task_loss_weights: (tasks,) The factor on each task's loss.
        data_weight_factor: The factor on the loss of the measurements.
        extra_batches: Further residuals, which are already weighted, by a negative block index such as `PENALTY`.
    """

    def __init__(
        self,
        problem: ScaledProblem,
        builder: BatchBuilder,
        model: WeightMap,
        samples: Sequence[BlockPoints],
        task_loss_weights: np.ndarray,
        data_weight_factor: float = 1.0,
        extra_batches: Mapping[int, Iterable[Batch]] | None = None,
    ) -> None:
        self.model = model
        self.task_count = len(task_loss_weights) if builder.by_task else 1
        self.batches: list[Batch] = []
        self.block_indices: list[int] = []
        """The residual block of each batch."""
        for index, (block, sample) in enumerate(zip(problem.blocks, samples, strict=True)):
            task_index = sample.points.task_index
            task_factors = data_weight_factor if block.kind == "data" else task_loss_weights[task_index]
            point_weights = sample.weight * task_factors / np.bincount(task_index)[task_index]
            term_weights = KIND_WEIGHTS[block.kind] * np.array(block.term_weights)
            residual_scales = problem.compute_residual_scales(index, sample.points)
            factors = np.sqrt(np.outer(point_weights, term_weights)) / residual_scales
            self.batches += builder.build_batches(block.expressions, sample.points, factors, sample.measured)
            self.block_indices += [index] * (len(self.batches) - len(self.block_indices))
        for index, batches in (extra_batches or {}).items():
            self.batches += batches
            self.block_indices += [index] * (len(self.batches) - len(self.block_indices))

        self.is_static = builder.tensor_options.has_static_shapes
        """Whether the residuals and the gradient can be captured in a CUDA graph."""
        self._has_block_structure = builder.tensor_options.device.type == "cpu" and has_block_structure(
            model, self.batches
        )
        value_count = self._value_count = sum(batch.value_count for batch in self.batches)
        self.caches_forward_pass = value_count <= (_MAX_CACHED_GPU_VALUES if self.is_static else _MAX_CACHED_VALUES)
        self.max_cached_entries = min(
            max(_SMALL_JACOBIAN_ENTRIES, _ENTRIES_PER_VALUE * value_count), _MAX_CACHED_JACOBIAN_ENTRIES
        )
        """The size of the largest Jacobian for which products are faster than backward passes."""
        self.row_count = sum(batch.point_indices.size * len(batch.expressions) for batch in self.batches)
        """The number of residuals, with the padding and without the model's ridge."""

    def __call__(self, weights: Tensor) -> Evaluation:
        if self.is_static:
            return StaticEvaluation(self, weights)
        return BlockEvaluation(self, weights) if self._has_block_structure else Evaluation(self, weights)

    def predict_step_work(self, weight_count: int, is_second_order: bool) -> float:
        """Returns the cost of an optimizer's step, in floating-point operations of a large matrix product."""
        pass_work = _WORK_PER_VALUE * self._value_count + _WORK_PER_BATCH * len(self.batches)
        if not is_second_order:
            return 3 * pass_work
        network = self.model.network
        stack_count = network.stack_count if self._has_block_structure and isinstance(network, MLP) else 1
        gram_work = self.row_count * (network.weight_count / stack_count) ** 2
        if not self.model.shares_weights:
            gram_work += _WORK_PER_ASSEMBLED_ENTRY * weight_count**2
        return _PASSES_PER_STEP * pass_work + gram_work + weight_count**3 / (2 * stack_count**2)

    def has_static_gram(self, weights: Tensor) -> bool:
        """Returns whether the normal equations at `weights` can be captured in a CUDA graph."""
        # The dense Jacobian, which the normal equations use if it has few rows, is assembled task by task.
        needs_task_slices = not self.model.shares_weights and self.row_count < len(weights)
        return self.is_static and not needs_task_slices and fits_jacobian(self, weights)
