"""Analyses a fit to measurements: how far it is from the exact least-squares solution, and how uncertain that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from pinnspec.analysis.field_structure import find_gauge_fields
from pinnspec.analysis.probe import ProblemProbe
from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import KIND_WEIGHTS, PENALTY, Objective
from pinnspec.assembly.regularization import SmoothnessPenalty
from pinnspec.assembly.robust_weights import weight_outliers
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import sample_validation_points
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.estimation.posterior import LinearizedFit, Posterior, compress_physics, compress_rows
from pinnspec.models.surrogate import Correction, Surrogate
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.unknowns import Unknowns
from pinnspec.sampling.block_domain import BlockSamplingDomain

MAX_WEIGHT_COUNT = 4000
"""The dense factorizations of a larger network would take longer than training."""
_HOST = TensorOptions(torch.device("cpu"), torch.float64)
_WIDTH_FACTOR = 1.25
_ROWS_PER_WEIGHT = 2.5
_MIN_POINT_COUNT = 600
_FIELD_POINT_COUNT = 400
_FIELDS = PENALTY - 1
"""The block index of the batches that evaluate the fields."""
_PADDING = PENALTY - 2
_MAX_LINEAR_CHANGE = 0.03
_MIN_MAGNITUDE_FRACTION = 1e-3
"""Of its initial value: the magnitude of an unknown that is zero."""
_COLLAPSE_FRACTION = 0.05
_SCALE_FREE_ERROR = 2.0
"""The relative error that is reported for a field whose scale is free. Any value over 1 would serve."""
_MIN_NOISE = 1e-8
"""As a fraction of a field's amplitude."""


@dataclass(frozen=True)
class FitAnalysis:
    """Each array has an entry per field, relative to its root mean square, and then one per unknown, in its units.

    Attributes:
        correction: What takes the solution to the linearized least-squares solution.
        changes: The size of that correction.
        discretization_changes: The size that it would have at the data weight of training.
        statistical_errors: The standard deviations that the noise causes.
        structural_errors: Those along directions that no measurement constrains.
        has_noise_estimate: Whether there are more measurements than fitted degrees of freedom.
        remainder: The fraction of the equations' residual that no correction removes.
        min_data_factor: The data weight factor under which the discretization error would decide the fit.
        strengths: By field index, the penalty strengths that the data favour. All other results assume them.
        magnitudes: 1 for a field, and an unknown's absolute value.
    """

    correction: Correction
    changes: np.ndarray
    discretization_changes: np.ndarray
    statistical_errors: np.ndarray
    structural_errors: np.ndarray
    has_noise_estimate: bool
    remainder: float
    min_data_factor: float
    strengths: dict[int, float]
    magnitudes: np.ndarray

    @property
    def is_linear(self) -> bool:
        """Whether the correction is small enough for the linearization to hold."""
        limits = _MAX_LINEAR_CHANGE * self.magnitudes + self.statistical_errors
        return bool((self.changes <= limits).all() and (self.structural_errors <= limits).all())

    @property
    def is_singular(self) -> bool:
        """Whether some quantity can change by its own size with no effect on the fit."""
        return bool(
            (self.structural_errors > np.max([self.magnitudes, self.statistical_errors, self.changes], 0)).any()
        )

    @property
    def corrected_changes(self) -> np.ndarray:
        """What is expected to remain of `changes` after the correction."""
        relative_changes = self.changes / np.maximum(self.magnitudes, self.statistical_errors).clip(
            np.finfo(float).tiny
        )
        return self.changes * np.minimum(self.remainder + relative_changes, 1)


def analyze_fit(
    problem: ScaledProblem,
    surrogate: Surrogate,
    domains: Sequence[BlockSamplingDomain],
    penalty: SmoothnessPenalty | None,
    strengths: dict[int, float],
    data_factor: float,
    rng: np.random.Generator,
) -> FitAnalysis | None:
    """Linearizes `surrogate` in the tangent space of a wider network, at fresh points.

    Args:
        strengths: Those of `penalty` in training, by field index, relative to the mean squared misfit.
        data_factor: The data weight factor of training.

    Returns:
        None if the network is too large, or the linearization is not finite.
    """
    base = Surrogate.from_record(replace(surrogate, correction=None).to_record(), _HOST)
    widened = base.widen_network(math.ceil(_WIDTH_FACTOR * base.model.network.width), rng)
    base = widened if len(widened.weights) <= MAX_WEIGHT_COUNT else base
    if len(base.weights) > MAX_WEIGHT_COUNT or not (
        linearized := _linearize(problem, base, domains, penalty, strengths, rng)
    ):
        return None
    fit, augmented_functionals, groups = linearized
    functionals = augmented_functionals[:, :-1]
    floor = fit.physics_floor
    min_data_factor = fit.choose_data_factor(data_factor)
    posterior = Posterior(fit, min_data_factor)
    ratios = posterior.choose_strengths() if penalty else []
    if any(ratio != 1 for ratio in ratios):
        strengths = {
            index: strength * ratio for (index, strength), ratio in zip(strengths.items(), ratios, strict=True)
        }
        fit = replace(
            fit, penalties=[math.sqrt(ratio) * matrix for ratio, matrix in zip(ratios, fit.penalties, strict=True)]
        )
        posterior = Posterior(fit, min_data_factor)
    training_step = posterior.step if min_data_factor == data_factor else Posterior(fit, data_factor).step
    variances = posterior.propagate_noise(functionals)

    def combine_rows(squares: np.ndarray) -> np.ndarray:
        return np.sqrt(np.bincount(groups, squares))

    system = problem.system
    values = combine_rows(augmented_functionals[:, -1] ** 2)
    min_magnitudes = [_MIN_MAGNITUDE_FRACTION * (abs(unknown.initial) or 1.0) for unknown in system.unknowns]
    magnitudes = np.maximum(values, [*[1.0] * len(system.fields), *min_magnitudes])
    changes = combine_rows((functionals @ posterior.step) ** 2)
    # If the equations are homogeneous in a field, the step removes it, and then any factor on it fits as well.
    remainders = combine_rows((augmented_functionals @ np.append(posterior.step, 1)) ** 2)
    is_scale_free = (remainders < _COLLAPSE_FRACTION * values) & (np.arange(len(values)) < len(system.fields))
    structural_errors = np.where(is_scale_free, _SCALE_FREE_ERROR, combine_rows(variances.structural))
    stored_base = Surrogate.from_record(base.to_record(), TensorOptions(surrogate.weights.device, torch.float64))
    return FitAnalysis(
        Correction(stored_base, stored_base.model.tensor_options.make_tensor(posterior.step[None])),
        changes,
        combine_rows((functionals @ training_step) ** 2),
        combine_rows(variances.statistical),
        structural_errors,
        variances.has_noise_estimate,
        math.sqrt(floor / max(float(np.square(fit.physics[:, -1]).sum()), floor, np.finfo(float).tiny)),
        min_data_factor,
        strengths,
        magnitudes,
    )


def _linearize(
    problem: ScaledProblem,
    base: Surrogate,
    domains: Sequence[BlockSamplingDomain],
    penalty: SmoothnessPenalty | None,
    strengths: dict[int, float],
    rng: np.random.Generator,
) -> tuple[LinearizedFit, np.ndarray, np.ndarray] | None:
    """Returns the fit, the augmented rows of the fields and the unknowns, and the index of each row's quantity."""
    system = problem.system
    weight_count = len(base.weights)
    builder = BatchBuilder(problem.transform, base.scales, base.model.network, _HOST, by_task=False)
    count = max(math.ceil(_ROWS_PER_WEIGHT * weight_count / len(system.equations)), _MIN_POINT_COUNT)
    samples = sample_validation_points(problem, domains, count, count // 5, rng)
    samples = weight_outliers(problem, builder, base.weights[None], samples, rejects=True)
    task_count = domains[0].task_count
    interior = PointSet.concatenate_all(
        *(sample.points for sample, block in zip(samples, problem.blocks, strict=True) if block.kind == "equations")
    )
    interior = interior[rng.permutation(len(interior))]
    field_points = interior[:_FIELD_POINT_COUNT]
    is_defined = problem.transform.find_defined_fields(*problem.transform.to_physical(field_points)[:2])
    fields = CompiledExpressions(system, [field.symbol for field in system.fields], system.derivatives, "none")
    extra_batches = {_FIELDS: builder.build_batches(fields, field_points, is_defined.astype(float))}
    if penalty:
        points = interior[: penalty.count_points(weight_count)]
        extra_batches[PENALTY] = penalty.build_batches(builder, points, strengths)
    objective = Objective(
        problem, builder, base.model, samples, np.full(task_count, 1 / task_count), 1.0, extra_batches
    )
    evaluation = objective(base.weights)
    augmented = torch.column_stack([evaluation.compute_jacobian(), evaluation.residuals]).numpy()
    if not np.isfinite(augmented).all():
        return None
    row_blocks, row_terms = _label_rows(objective)
    data_indices = [index for index, block in enumerate(problem.blocks) if block.kind == "data"]
    fit = LinearizedFit(
        compress_physics(augmented[(row_blocks >= 0) & ~np.isin(row_blocks, data_indices)], len(system.unknowns)),
        [compress_rows(augmented[row_blocks == index]) for index in data_indices],
        [
            compress_rows(
                augmented[(row_blocks == PENALTY) & np.isin(row_terms, np.flatnonzero(penalty.term_fields == index))]
            )
            for index in strengths
            if penalty
        ],
        [int(np.count_nonzero(samples[index].weight)) for index in data_indices],
        KIND_WEIGHTS["data"] * _MIN_NOISE**2,
    )
    gauge_fields = find_gauge_fields(ProblemProbe(problem.unscaled))
    functionals = []
    for index in range(len(system.fields)):
        rows = augmented[(row_blocks == _FIELDS) & (row_terms == index)]
        rows = rows - rows.mean(axis=0) if index in gauge_fields else rows
        min_norm = _MIN_NOISE * math.exp(base.scales.amplitudes[index, 0]) * math.sqrt(len(rows))
        functionals.append(rows / max(np.linalg.norm(rows[:, -1]), min_norm))
    unknowns = Unknowns(system)
    values = unknowns.get_values(base.unconstrained_unknowns)
    derivatives = unknowns.get_derivatives(base.unconstrained_unknowns)
    for index, name in enumerate(values, weight_count - len(values)):
        functionals.append(np.append(derivatives[name] * np.eye(1, weight_count, index), values[name])[None])
    return fit, np.vstack(functionals), np.repeat(np.arange(len(functionals)), list(map(len, functionals)))


def _label_rows(objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """Returns the block index and the term index of each residual."""
    row_blocks = []
    row_terms = []
    for batch, block_index in zip(objective.batches, objective.block_indices, strict=True):
        labels = np.where(batch.point_indices >= 0, block_index, _PADDING)[:, None]
        blocks, terms = np.broadcast_arrays(labels, np.arange(len(batch.expressions))[:, None])
        row_blocks.append(blocks.ravel())
        row_terms.append(terms.ravel())
    return np.concatenate(row_blocks), np.concatenate(row_terms)
