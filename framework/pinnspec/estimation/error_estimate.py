"""Estimates the error of one task's solution, without a reference.

With the residuals r and their Jacobian J in a fresh basis, d minimizes |r + J d|. The change F d of the fields is the
part of the error that the basis can represent. The remainder r + J d causes the rest, whose size is estimated by
solving again with random signs on it. The singular values of F R^-1 say how much the operator amplifies a residual.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinnspec.analysis.field_structure import find_coefficient_axes, find_gauge_fields
from pinnspec.analysis.narrow_features import NarrowFeatures
from pinnspec.analysis.probe import ProblemProbe
from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.assembly.validation import sample_validation_points
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.estimation.config import EstimateConfig
from pinnspec.estimation.error_equation import ErrorEquation, Remainder
from pinnspec.estimation.sampler import Guide, LinearizationSampler
from pinnspec.models.surrogate import Surrogate, TaskNetwork
from pinnspec.networks.linearized import LinearizedNetwork
from pinnspec.networks.mlp import MLP
from pinnspec.networks.perturbed import PerturbedNetwork
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.task_set import TaskSet
from pinnspec.spec import methods

_MAX_FIELD_POINT_COUNT = 1500
_GUIDE_PERTURBATION = 1e-3
"""Of random weights. The residual of the perturbed network is large where the basis varies quickly."""


@dataclass(frozen=True)
class ErrorEstimate:
    """The estimated error of one task's solution, and the evidence on whether it is reliable.

    Attributes:
        errors: Each field's L2 error, relative to its magnitude. See `_compute_field_magnitudes`.
        range_relative_error: The worst field's L2 error relative to its range, so that no offset can hide it.
        gains: The largest ratios of a relative change of the fields to the change of the scaled residual that causes
            it, in descending order.
        sensitivity: The largest gain in units of the fields' amplitudes, which does not depend on the solution's size.
        residual_norm: The norm of the weighted residuals.
        remainder: What the linear solve leaves of them.
        worst_point: Where the estimated error is largest.
        sensitive_point: Where the change with the largest gain is largest.
        improved: The solution plus its estimated error.
    """

    errors: dict[str, float]
    range_relative_error: float
    gains: np.ndarray
    sensitivity: float
    residual_norm: float
    remainder: Remainder
    worst_point: PointSet
    sensitive_point: PointSet
    improved: TaskNetwork

    @property
    def error(self) -> float:
        return max(self.errors.values())


class ErrorEstimator:
    """Estimates errors of solutions of one `problem`."""

    def __init__(self, problem: ScaledProblem, config: EstimateConfig) -> None:
        self._problem = problem
        self._config = config
        system = problem.system
        self._fields = CompiledExpressions(system, [field.symbol for field in system.fields], system.derivatives)
        self._gauge_fields = find_gauge_fields(ProblemProbe(problem.unscaled))
        self._features = [NarrowFeatures(problem.transform, block) for block in problem.blocks]

    def estimate_error(
        self, surrogate: Surrogate, task_network: TaskNetwork, parameters: np.ndarray, is_quick: bool = False
    ) -> ErrorEstimate:
        """Returns the estimate for the `task_network` that `surrogate` has at unit `parameters`.

        It is deterministic. With `is_quick`, the basis is smaller, as for each of many tasks.
        """
        config = self._config.make_quick() if is_quick else self._config
        mode_counts = (config.mode_count,) if len(self._problem.system.coordinates) == 1 else ()
        return self._estimate_in_basis(surrogate, task_network, parameters, config, mode_counts)

    def confirm_estimate(
        self, surrogate: Surrogate, task_network: TaskNetwork, parameters: np.ndarray, estimate: ErrorEstimate
    ) -> ErrorEstimate:
        """Returns `estimate`, or a larger one from spectral modes if a problem in 2-D may be ill-conditioned."""
        system = self._problem.system
        axes = find_coefficient_axes(system) if len(system.coordinates) == 2 else None
        if axes is None or (not axes and estimate.gains[0] < self._config.min_plane_gain):
            return estimate
        counts = np.array(self._config.plane_mode_counts) / len(system.fields) ** 0.5
        counts = np.roll(counts, axes[0]) if len(axes) == 1 else np.full(2, counts.prod() ** 0.5)
        config = replace(self._config.make_quick(), rows_per_column=self._config.plane_rows_per_column)
        second = self._estimate_in_basis(
            surrogate, task_network, parameters, config, tuple(counts.astype(int).tolist())
        )
        return second if second.gains[0] > self._config.min_plane_gain_ratio * estimate.gains[0] else estimate

    def _estimate_in_basis(
        self,
        surrogate: Surrogate,
        task_network: TaskNetwork,
        parameters: np.ndarray,
        config: EstimateConfig,
        mode_counts: tuple[int, ...],
    ) -> ErrorEstimate:
        problem = self._problem
        rng = np.random.default_rng(0)
        network, weights = self._build_basis(surrogate, task_network, parameters, mode_counts, rng)
        options = TensorOptions.from_tensor(weights)
        builder = BatchBuilder(problem.transform, problem.scales, network, options, by_task=False)
        max_column_count = config.max_column_count * network.basis.stack_count * math.sqrt(len(problem.system.fields))
        column_count = int(min(max_column_count, config.max_total_column_count, network.basis.weight_count))
        mode_count = network.weight_count - network.basis.weight_count
        row_counts = np.array([config.rows_per_column / 2 * (column_count + mode_count)])

        point_options = methods.Rad(weighting=1, pool=3)
        sampler = LinearizationSampler(
            problem, point_options, TaskSet.from_values(parameters[None]), rng, options.device
        )
        noise = _GUIDE_PERTURBATION * options.make_tensor(rng.standard_normal(network.basis_weights.shape))
        unknowns = weights[:, network.weight_count :]
        guide = (replace(builder, network=network.basis), torch.cat([network.basis_weights + noise, unknowns], 1))
        for _ in range(config.refinement_count):
            sampler.sample_blocks(guide, row_counts / 2)
        samples = self._sample_blocks(sampler, guide, row_counts)
        equation = ErrorEquation(problem, builder, weights, samples, column_count, config.damping, rng)
        # The second half of the points goes where the residual is large, and where a solve on the first half overfits.
        guide = (builder, equation.get_weights(equation.step + equation.sample_spread(1, rng)))
        equation.add_samples(self._sample_blocks(sampler, guide, row_counts))
        if problem.singularities:  # Points that are graded towards them do not measure volume.
            samples = sample_validation_points(problem, sampler.collocation.domains, _MAX_FIELD_POINT_COUNT, 1, rng)
        return self._summarize(equation, builder, samples, parameters, rng)

    def _sample_blocks(self, sampler: LinearizationSampler, guide: Guide, row_counts: np.ndarray) -> list[BlockPoints]:
        samples = sampler.sample_blocks(guide, row_counts)
        return sampler.add_layer_points(sampler.add_feature_points(samples, self._features))

    def _build_basis(
        self,
        surrogate: Surrogate,
        task_network: TaskNetwork,
        parameters: np.ndarray,
        mode_counts: tuple[int, ...],
        rng: np.random.Generator,
    ) -> tuple[PerturbedNetwork, Tensor]:
        """Returns the solution plus the tangent space of its MLP, widened again, and the weights of no change."""
        frozen = task_network.network
        frozen_weights = task_network.weights.double()
        source = frozen.network if isinstance(frozen, LinearizedNetwork) else frozen
        source_weights = frozen_weights
        if not isinstance(source, MLP):
            model = surrogate.model
            source = model.network
            source_weights = model.compute_task_weights(surrogate.weights)[model.find_nearest_tasks(parameters)[0][:1]]
        basis = replace(source, width=math.ceil(self._config.width_factor * source.width))
        basis_weights = basis.embed_weights(source, source_weights[:, : source.weight_count].cpu().numpy())
        basis_weights += basis.select_new_unit_weights(source, basis.initialize_weights(rng))
        network_weights, unknowns = frozen_weights.tensor_split([frozen.weight_count], 1)
        network = PerturbedNetwork(
            frozen, network_weights, basis, frozen_weights.new_tensor(basis_weights), mode_counts
        )
        return network, torch.cat([unknowns.new_zeros(1, network.weight_count), unknowns], 1)

    def _summarize(
        self,
        equation: ErrorEquation,
        builder: BatchBuilder,
        samples: Sequence[BlockPoints],
        parameters: np.ndarray,
        rng: np.random.Generator,
    ) -> ErrorEstimate:
        problem = self._problem
        points, shares = self._choose_field_points(samples)
        volumes = builder.tensor_options.make_tensor(shares)
        values, jacobian = equation.linearize_expressions(self._fields, points)
        for field in self._gauge_fields:
            values[field] -= volumes[field] @ values[field]
            jacobian[field] -= volumes[field] @ jacobian[field]
        step = equation.step
        changes = (jacobian @ step)[..., 0]
        spreads = (jacobian @ equation.sample_spread(self._config.probe_count, rng)).square().mean(2)
        errors = (volumes * (changes.square() + self._config.spread_factor**2 * spreads)).sum(1).sqrt()
        amplitudes = builder.tensor_options.make_tensor(problem.scales.evaluate_at(parameters[None])[1][0])
        magnitudes, ranges = _compute_field_magnitudes(values + changes, volumes, errors, amplitudes)
        jacobian *= (volumes.sqrt() / magnitudes[:, None])[..., None]
        names = [field.symbol.name for field in problem.system.fields]
        relative_changes = (volumes > 0) * changes.abs() / magnitudes[:, None]
        gains, sensitive_row = equation.compute_gains(jacobian.flatten(0, 1), self._config.probe_count, rng)
        return ErrorEstimate(
            errors=dict(zip(names, (errors / magnitudes).nan_to_num(math.inf).tolist(), strict=True)),
            range_relative_error=float((errors / ranges).nan_to_num(math.inf).max()),
            gains=gains,
            sensitivity=gains[0] * float((magnitudes / amplitudes).max()),
            residual_norm=equation.residual_norm,
            remainder=equation.describe_remainder(),
            worst_point=points[np.array([int(relative_changes.amax(0).argmax())])],
            sensitive_point=points[np.array([sensitive_row % len(points)])],
            improved=TaskNetwork(builder.network, equation.get_weights(step)),
        )

    def _choose_field_points(self, samples: Sequence[BlockPoints]) -> tuple[PointSet, np.ndarray]:
        """Returns points of the region, and the share of each field's region that each stands for (fields, points)."""
        transform = self._problem.transform
        parts = [pair for pair in zip(self._problem.blocks, samples, strict=True) if pair[0].kind == "equations"]
        points = PointSet.concatenate_all(*(sample.points for _, sample in parts))
        fractions = [subdomain.volume_fraction for subdomain in transform.partition.subdomains] or [1.0] * len(parts)
        volumes = np.concatenate(
            [
                fraction * sample.weight / len(sample.weight)
                for fraction, (_, sample) in zip(fractions, parts, strict=True)
            ]
        )
        rows = slice(None, None, len(points) // _MAX_FIELD_POINT_COUNT + 1)
        volumes = volumes[rows] * transform.find_defined_fields(*transform.to_physical(points[rows])[:2]).T
        return points[rows], volumes / volumes.sum(1, keepdims=True).clip(1e-300)


def _compute_field_magnitudes(
    values: Tensor, volumes: Tensor, errors: Tensor, amplitudes: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns what each field's error is divided by in `errors`, and in `range_relative_error`.

    The first is its root mean square. For a field with a large offset it is the range, down to a 30th of that. A field
    that cannot be told from zero has no magnitude of its own, and takes its amplitude from the scales.
    """
    rms = (volumes * values.square()).sum(1).sqrt()
    is_zero = (rms < 10 * errors) & (rms < 1e-4 * amplitudes) | (rms < 1e-12 * amplitudes)
    rms = torch.where(is_zero, amplitudes, rms)
    ranges = values.where(volumes > 0, -math.inf).amax(1) - values.where(volumes > 0, math.inf).amin(1)
    ranges = torch.minimum(rms, torch.maximum(ranges, 0.1 * amplitudes))
    return torch.where(rms < 3 * ranges, rms, torch.maximum(ranges, rms / 30)), ranges
