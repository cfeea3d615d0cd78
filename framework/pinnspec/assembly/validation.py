"""Residuals at validation points, which are never trained on."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.objective import KIND_WEIGHTS, BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.errors import TrainingError
from pinnspec.problem.point_set import PointSet
from pinnspec.sampling.block_domain import BlockSamplingDomain

MAX_MEASUREMENTS = 20_000
"""Of a larger data set, this many rows are sampled in each round."""


def sample_measurements(domain: BlockSamplingDomain, rng: np.random.Generator) -> BlockPoints:
    points, measured = domain.block.points, domain.block.measured
    assert points is not None and measured is not None
    rows = np.arange(len(points)) if len(points) <= MAX_MEASUREMENTS else rng.choice(len(points), MAX_MEASUREMENTS)
    return BlockPoints(points[rows], np.ones(len(rows)), measured[rows])


def sample_validation_points(
    problem: ScaledProblem,
    domains: Sequence[BlockSamplingDomain],
    count: int,
    condition_count: int,
    rng: np.random.Generator,
) -> list[BlockPoints]:
    """Samples about `count` uniform points, more at source peaks, and `condition_count` on each condition."""
    samples = []
    for domain in domains:
        if domain.block.kind == "data":
            samples.append(sample_measurements(domain, rng))
            continue
        block_count = math.ceil(
            domain.block.point_fraction * (count if domain.block.kind == "equations" else condition_count)
        )
        count_per_task = math.ceil(domain.limit_point_count(block_count) / domain.task_count)
        points = domain.sample_uniform(np.repeat(np.arange(domain.task_count), count_per_task), rng)
        if domain.block.kind == "equations" and len(problem.source_peak_points):
            points = PointSet.concatenate_all(
                points, domain.assign_to_nearest_task(problem.source_peak_points[: count // 2])
            )
        samples.append(BlockPoints(points, domain.is_in_window(points).astype(float)))
    return samples


class ValidationSet:
    def __init__(self, problem: ScaledProblem, builder: BatchBuilder, samples: Sequence[BlockPoints]) -> None:
        self._problem, self.samples = problem, samples
        self._batches = [
            list(
                builder.build_batches(
                    block.expressions,
                    sample.points,
                    sample.weight[:, None] / problem.compute_residual_scales(i, sample.points),
                    sample.measured,
                )
            )
            for i, (block, sample) in enumerate(zip(problem.blocks, samples, strict=True))
        ]

    @property
    def values_per_point(self) -> float:
        """The number of values that a forward pass stores for a point of the first block, with its integrals' nodes."""
        return sum(batch.value_count for batch in self._batches[0]) / max(len(self.samples[0].points), 1)

    def evaluate_residuals(self, task_weights: Tensor) -> list[np.ndarray]:
        """Returns each block's scaled residuals, shape (point_count, term_count)."""
        residuals = []
        for block, sample, batches in zip(self._problem.blocks, self.samples, self._batches, strict=True):
            residuals.append(evaluate_batches(batches, task_weights, (len(sample.points), len(block.term_names))))
            require_finite(self._problem, block.term_names, sample.points, residuals[-1])
        return residuals

    def combine_residuals(self, residuals: Sequence[np.ndarray]) -> float:
        """Returns the root of the loss, but from mean magnitudes, which a singular corner does not dominate."""
        parts = zip(self._problem.blocks, residuals, strict=True)
        return float(
            np.sqrt(
                sum(
                    KIND_WEIGHTS[block.kind] * np.abs(values).mean(0) ** 2 @ block.term_weights
                    for block, values in parts
                )
            )
        )


def require_finite(problem: ScaledProblem, names: Sequence[str], points: PointSet, residuals: np.ndarray) -> None:
    if np.isfinite(residuals).all():
        return
    row, term = np.argwhere(~np.isfinite(residuals))[0]
    point = ", ".join(f"{name} = {values[row]:.6g}" for name, values in problem.transform.to_columns(points).items())
    raise TrainingError(
        f"the residual of `{names[term]}` is not finite at {point}. Either the expression is undefined there, "
        "or training has diverged, which a lower learning rate, Gauss-Newton or float64 may prevent"
    )
