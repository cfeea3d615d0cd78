"""The error of a pass, with its growth from slab to slab, measured against the pass before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.networks.piecewise import PiecewiseNetwork, Slab
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.scales import Scales
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import INTERIOR

_SAMPLE_COUNTS = (1024, 16_384)
"""Without and with other inputs than time."""
_MIN_SAMPLES_PER_SLAB = 8
_MAX_LINEAR_DIFFERENCE = 0.2
"""A larger difference between passes has saturated, and is no longer proportional to the local errors."""
_ERROR_RATIOS = (1e-3, 0.9)
_NEGLIGIBLE_FIELD = 1e-7
"""In a PDE, a field below this fraction of its amplitude counts as zero."""
_ROUNDING_ERROR = 1e-13


@dataclass(frozen=True)
class ErrorMeasurement:
    """What the comparison of two passes shows.

    Attributes:
        estimated_errors: Each field's relative L2 error in the finer pass, at its worst task.
        error_ratio: The finer pass's local errors over the coarser pass's.
        sensitivities: How much an error in each slab of the finer pass grows, relative to one in the first. The slabs
            are in the order of their distance from the initial time.
    """

    estimated_errors: np.ndarray
    error_ratio: float
    sensitivities: np.ndarray


class PassComparator:
    def __init__(self, problem: ScaledProblem, structure: InitialValueStructure, task_set: TaskSet) -> None:
        self._problem = problem
        self._structure = structure
        self._task_set = task_set
        system = problem.system
        self._fields = CompiledExpressions(system, [field.symbol for field in system.fields], system.derivatives)
        self._is_ode = len(system.coordinates) + len(system.parameters) == 1

    def measure_error(self, coarse: Sequence[Slab], fine: Sequence[Slab]) -> ErrorMeasurement:
        """Compares two complete passes.

        Their difference is the error that `fine` has removed, with all that its slabs carried forward. If its local
        errors are q times those of `coarse`, q / (1 - q) times the difference remains. The estimate has the root of q
        in the numerator, as a margin.
        """
        structure = self._structure
        fine = sorted(fine, key=lambda slab: abs(slab.end - structure.start))
        starts, ends = np.array([(slab.start, slab.end) for slab in fine]).T
        points = self._sample_points(starts, ends)
        coarse_values, fine_values = (self._evaluate_fields(slabs, points) for slabs in (coarse, fine))
        magnitudes = np.abs(fine_values).max(0) + np.finfo(float).tiny
        negligible = _NEGLIGIBLE_FIELD * np.exp(self._problem.scales.amplitudes[:, 0]) * (not self._is_ode)
        floors = np.minimum(negligible / magnitudes, 1e100) ** 2 + np.finfo(float).tiny
        squared_errors = ((fine_values - coarse_values) / magnitudes) ** 2
        squared_values = (fine_values / magnitudes) ** 2 + floors
        lengths = np.repeat(np.abs(ends - starts), len(points) // len(fine))
        task_weights = (points.task_index == np.unique(points.task_index)[:, None]) * lengths / structure.length
        differences = np.sqrt(task_weights @ squared_errors / (task_weights @ squared_values)).max(0)

        slab_errors, slab_values = (
            values.reshape(len(fine), -1, len(floors)).mean(1) for values in (squared_errors, squared_values)
        )
        # The local errors add up. A difference beyond their sum has grown.
        total_local_error = sum(slab.local_error for slab in coarse) + _ROUNDING_ERROR
        growth = np.maximum.accumulate(np.sqrt(slab_errors / slab_values).max(1) / total_local_error).clip(1, 1e30)
        distances = np.abs(ends - structure.start)
        sensitivities = growth[0] / growth

        def sum_local_errors(slabs: Sequence[Slab]) -> float:
            factors = np.interp([abs(slab.end - structure.start) for slab in slabs], distances, sensitivities)
            return float(factors @ [slab.local_error + _ROUNDING_ERROR for slab in slabs])

        ratio = sum_local_errors(fine) / sum_local_errors(coarse)
        limited_ratio = float(np.clip(ratio, *_ERROR_RATIOS))
        factor = limited_ratio**0.5 / (1 - limited_ratio)
        if self._is_ode:
            factor = max(factor, 1.0)  # Its passes are close to rounding errors, which no tolerance reduces.
        estimates = differences * (factor if differences.max() < _MAX_LINEAR_DIFFERENCE else 1)
        return ErrorMeasurement(np.maximum(estimates, _ROUNDING_ERROR), ratio, sensitivities)

    def _sample_points(self, starts: np.ndarray, ends: np.ndarray) -> PointSet:
        """Returns equally many points in each slab, slab after slab."""
        structure = self._structure
        rng = np.random.default_rng(0)
        count = max(_SAMPLE_COUNTS[not self._is_ode] // len(starts), _MIN_SAMPLES_PER_SLAB)
        task_index = np.arange(count * len(starts)) % len(self._task_set)
        parameters = self._task_set.sample_parameters(task_index, rng)
        points = self._problem.transform.sample_points(INTERIOR, parameters, task_index, rng)
        times = starts[:, None] + (ends - starts)[:, None] * rng.random((len(starts), count))
        points.unit_coordinates[:, structure.time_index] = (times.ravel() - structure.low) / structure.length
        return points

    def _evaluate_fields(self, slabs: Sequence[Slab], points: PointSet) -> np.ndarray:
        structure = self._structure
        # Without an offset, a field that has fallen by many decades keeps its digits.
        scales = Scales(np.zeros_like(self._problem.scales.offsets), self._problem.scales.amplitudes)
        network = PiecewiseNetwork(slabs, structure.time_index, (structure.low, structure.high), scales)
        weights = slabs[0].weights
        builder = BatchBuilder(self._problem.transform, scales, network, TensorOptions.from_tensor(weights), False)
        shape = (len(points), len(self._fields))
        return evaluate_batches(builder.build_batches(self._fields, points, np.ones(shape)), weights[None, :0], shape)
