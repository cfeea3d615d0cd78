"""Weights that keep gross outliers from steering a fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from pinnspec.analysis.measurement_noise import compute_outlier_thresholds
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem


def evaluate_misfit(
    problem: ScaledProblem, builder: BatchBuilder, task_weights: Tensor, block_index: int, sample: BlockPoints
) -> np.ndarray:
    """Returns the scaled residual of each measurement in `sample`."""
    factors = 1 / problem.compute_residual_scales(block_index, sample.points)
    batches = builder.build_batches(problem.blocks[block_index].expressions, sample.points, factors, sample.measured)
    return evaluate_batches(batches, task_weights, factors.shape)[:, 0]


def weight_outliers(
    problem: ScaledProblem, builder: BatchBuilder, task_weights: Tensor, samples: Sequence[BlockPoints], rejects: bool
) -> list[BlockPoints]:
    """Returns `samples` with lower weights on the measurements that are outliers at `task_weights`.

    Args:
        rejects: Whether their weight is 0. Otherwise it is Huber's, so that a fit that is still poor can reach them.
    """
    weighted = list(samples)
    for index, (block, sample) in enumerate(zip(problem.blocks, samples, strict=True)):
        if block.kind == "data":
            magnitudes = abs(evaluate_misfit(problem, builder, task_weights, index, sample))
            thresholds = compute_outlier_thresholds(sample.points, magnitudes)
            is_outlier = magnitudes > thresholds
            weights = np.ones(len(magnitudes))
            weights[is_outlier] = 0 if rejects else thresholds[is_outlier] / magnitudes[is_outlier]
            weighted[index] = replace(sample, weight=weights)
    return weighted
