"""A problem's residual blocks, with the scales that make them dimensionless."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy
from torch import Tensor

from pinnspec.analysis.causality import is_causal
from pinnspec.analysis.corners import find_corners
from pinnspec.analysis.probe import ProblemProbe
from pinnspec.analysis.scaling import ScaleEstimator
from pinnspec.analysis.singular_coefficients import SingularCoefficients
from pinnspec.analysis.singularities import (
    add_multipole_features,
    add_singular_features,
    find_diffusing_groups,
    find_singularities,
)
from pinnspec.analysis.singularities.base import compute_residual_growth
from pinnspec.analysis.stack_layouts import build_stack_layouts
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.problem import Problem
from pinnspec.problem.residual_block import build_residual_blocks
from pinnspec.problem.scales import Scales, evaluate_affine
from pinnspec.problem.stack_layout import StackLayout
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.sampling.points import subset_simulation
from pinnspec.symbolic.system import Derivative


class ScaledProblem:
    """A problem's residual blocks and their scales, which are estimated unless trained weights assume `scales`."""

    def __init__(self, problem: Problem, scales: Scales | None = None) -> None:
        self.unscaled, self.system, self.transform = problem, problem.system, CoordinateTransform(problem)
        self.blocks = build_residual_blocks(problem)
        task_set, rng = TaskSet.from_system(self.system, cells=True), np.random.default_rng(0)
        estimator = self._scale_estimator = ScaleEstimator(self.transform, self.blocks, task_set, rng)
        # The blocks of the subdomains share their expressions, whose source is searched once over the whole region.
        source_blocks = {
            id(block.expressions): replace(block, location=block.terms[0].location)
            for block in self.blocks
            if block.kind == "equations"
        }
        domains = (
            BlockSamplingDomain(self.transform, block, task_set, estimator.offsets) for block in source_blocks.values()
        )
        self.source_peak_points = PointSet.concatenate_all(
            *(subset_simulation.find_source_peak_points(domain, rng) for domain in domains)
        )
        """Points where the source is large, if it is concentrated; else none."""
        self.scales = scales or estimator.estimate_scales(self.source_peak_points)
        self._log_residual_scales = estimator.estimate_residual_scales(self.scales)
        probe = ProblemProbe(problem)
        summands = estimator.estimate_summands(self.scales)
        self._diffusing_groups = find_diffusing_groups(probe, summands)
        self.singularities = find_singularities(probe, self.transform, self.scales, self._diffusing_groups)
        self.corners = find_corners(probe, self.transform, self.scales, summands, self.singularities)
        """The jumps in prescribed values that are not among `singularities`."""
        self._singular_coefficients = {
            index: SingularCoefficients(self.transform, block)
            for index, block in enumerate(self.blocks)
            if block.kind == "equations"
        }
        self._rescalings: list[tuple[float, list[np.ndarray]]] = []
        self.wavenumber = estimator.estimate_wavenumber()
        self.initial_time_side = self._find_initial_time_side()
        """The end of the time interval, 0 or 1, that the solution evolves from; None if it is not of that kind."""
        time = self.system.time
        self.stiffness = 0.0
        """The number of time scales in the time interval; 0 unless the problem can be solved from its start onwards."""
        side = self.initial_time_side
        if side is not None and time is not None and is_causal(self.transform, self.blocks, side):
            self.stiffness = estimator.estimate_stiffness(self.scales, time)

    @property
    def term_names(self) -> list[str]:
        return [name for block in self.blocks for name in block.term_names]

    @cached_property
    def stack_layouts(self) -> list[StackLayout]:
        """The stacks of a new network; empty if the default ones suffice."""
        layouts = add_singular_features(build_stack_layouts(self.transform), self.singularities)
        layouts = add_multipole_features(self.transform, layouts, self._diffusing_groups)
        is_divided = self.transform.partition.subdomains or self.system.has_field_regions
        return layouts if is_divided or any(layout.singular_features for layout in layouts) else []

    def with_clamped_arguments(self) -> "ScaledProblem":
        """The problem in which a negative number under a root or a logarithm counts as zero."""
        clamped = copy(self)
        clamped.blocks = build_residual_blocks(self.unscaled, "clamp")
        return clamped

    def compute_residual_scales(self, block: int, points: PointSet) -> np.ndarray:
        """(points, terms) What the residuals are divided by."""
        logarithms = evaluate_affine(self._log_residual_scales[block], points.parameters)
        for elapsed, log_scales in self._rescalings:
            if elapsed < 0:
                logarithms = evaluate_affine(log_scales[block], points.parameters)
            elif self.blocks[block].kind == "equations":
                later = np.abs(points.unit_coordinates[:, self.system.time] - self.initial_time_side) > elapsed
                logarithms[later] = evaluate_affine(log_scales[block], points.parameters[later])
        return np.exp(logarithms) * self.compute_singularity_factors(block, points)

    def compute_singularity_factors(self, block: int, points: PointSet) -> np.ndarray:
        """(points, terms) The factor in the residual scales that is over 1 near a singularity."""
        residual_block = self.blocks[block]
        factors = compute_residual_growth(self.singularities, residual_block, points)
        if residual_block.kind == "equations":
            factors = factors * self._singular_coefficients[block].compute_factors(self.transform, points)
        for corner in self.corners if residual_block.kind != "data" else ():
            factors = np.maximum(factors, corner.compute_singularity_factors(residual_block, points))
        return factors

    def with_rescaling(self, rescalings: Sequence[Sequence[float]]) -> "ScaledProblem":
        """Returns the problem whose residual scales assume other amplitudes.

        Each row is a fraction of the time interval, and then a factor on each field's amplitude. It applies to the
        equations after that time or, if the fraction is negative, to all terms everywhere.
        """
        rescaled = copy(self)
        rescaled._rescalings = self._rescalings[: len(rescalings)]
        for elapsed, *output_scales in rescalings[len(rescaled._rescalings) :]:
            amplitudes = self.scales.amplitudes.copy()
            amplitudes[:, 0] += np.log(output_scales)
            rescaled._rescalings.append(
                (elapsed, self._scale_estimator.estimate_residual_scales(replace(self.scales, amplitudes=amplitudes)))
            )
        return rescaled

    def compute_output_magnitudes(self, builder: BatchBuilder, task_weights: Tensor, points: PointSet) -> np.ndarray:
        """The largest size of each of the network's outputs at these points, which is 1 if its amplitude is right."""
        offsets, amplitudes = self.scales.evaluate_at(points.parameters)
        outputs = self._evaluate_outputs(builder, task_weights, points, [(0,) * points.unit_coordinates.shape[1]])[
            ..., 0
        ]
        return np.abs((outputs - offsets) / amplitudes).max(0)

    def _evaluate_outputs(
        self, builder: BatchBuilder, task_weights: Tensor, points: PointSet, orders: list[tuple[int, ...]]
    ) -> np.ndarray:
        """(points, fields, orders) Derivatives of the fields, as they are before any built-in constraint."""
        unconstrained = replace(
            self.system, fields=tuple(replace(field, constraint=None) for field in self.system.fields)
        )
        derivatives = [
            Derivative(field, multi_index) for field in range(len(unconstrained.fields)) for multi_index in orders
        ]
        symbols = {sympy.Symbol(f"@{i}"): derivative for i, derivative in enumerate(derivatives)}
        shape = (len(points), len(derivatives))
        values = evaluate_batches(
            builder.build_batches(CompiledExpressions(unconstrained, list(symbols), symbols), points, np.ones(shape)),
            task_weights,
            shape,
        )
        return values.reshape(len(points), -1, len(orders))

    def evaluate_residuals(
        self, builder: BatchBuilder, task_weights: Tensor, block: int, points: PointSet
    ) -> np.ndarray:
        """(points, terms) Scaled residuals."""
        residual_block, factors = self.blocks[block], 1 / self.compute_residual_scales(block, points)
        return evaluate_batches(
            builder.build_batches(residual_block.expressions, points, factors, residual_block.measured),
            task_weights,
            factors.shape,
        )

    def _find_initial_time_side(self) -> int | None:
        time = self.system.time
        if time is None or self.system.coordinates[time].periodic or self.unscaled.data:
            return None
        axis = self.system.coordinates[time]
        components = [component for term in self.system.conditions for component in term.location.components]
        instants = {value for component in components for index, value in component.slices if index == time}
        ends = [i for i, end in enumerate((axis.low, axis.high)) for instant in instants if (instant - end).is_zero]
        return ends[0] if len(ends) == len(instants) == 1 else None
