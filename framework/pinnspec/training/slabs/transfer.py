"""What one slab gives the next: its weights, and scales and a length that are measured on its solution."""

from dataclasses import replace

import numpy as np

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.models.surrogate import Surrogate
from pinnspec.networks.piecewise import Slab
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.scales import Scales
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import INTERIOR
from pinnspec.training.slabs.slab_problem import SlabProblemBuilder

_POSITION_COUNT = 256
_TIME_COUNT = 7
_FROZEN_LENGTH = 1e-9
_KEPT_RATIOS = (0.4, 2.5)
"""A slab keeps the scales of the one before while its outputs' half-range is within these."""
_TOLERATED_RATIOS = (0.03, 5.0)
"""Outside these, a slab in training is rescaled."""
_MIN_RATIO = 0.02
"""The largest reduction of an amplitude at a time. Less than this may be the network's error."""
_MIN_RELATIVE_LEVEL = 0.03
"""Relative to their first estimates, no amplitude falls below this fraction of the largest."""
_MIN_LEVEL = 1e-12
_NOISE_FACTOR = 30.0
_MIN_NOISE = 1e-6
"""A range below this, or below `_NOISE_FACTOR` times the residual, may be error alone, as before a source starts."""
_MAX_OUTPUT_WEIGHT = 100.0
"""Larger output weights cancel each other and train badly, so they are reduced even though the solution changes."""
_MIN_RELATIVE_RANGE = 1e-4
_MAX_SHRINKING_RESIDUAL = 3e-3
_MAX_PLAUSIBLE_RESIDUAL = 30.0


def freeze_at_end(surrogate: Surrogate, structure: InitialValueStructure, unit_end: float) -> Surrogate:
    """Returns the network that has, at all times, the state of `surrogate` at `unit_end`.

    It satisfies the next slab's continuity exactly. Extrapolating in time, or keeping the weights, trains more slowly.
    """
    network = surrogate.model.network
    input_ranges = list(network.input_ranges)
    input_ranges[structure.time_index] = (unit_end, unit_end + _FROZEN_LENGTH)
    frozen = surrogate.transfer_to_network(replace(network, input_ranges=input_ranges))
    return replace(surrogate, weights=frozen.weights)


def rescale_outputs(surrogate: Surrogate, scales: Scales) -> Surrogate:
    """Returns the same solution with `scales`, which differ from its own by a constant factor and offset per field."""
    field_count = len(scales.offsets)
    factors = surrogate.weights.new_tensor(np.exp(surrogate.scales.amplitudes - scales.amplitudes)[:, 0])
    shifts = (surrogate.scales.offsets - scales.offsets)[:, 0] / np.exp(scales.amplitudes[:, 0])
    weights = surrogate.weights.clone()
    matrix, bias = weights[-field_count * (surrogate.model.network.width + 1) :].tensor_split([-field_count])
    matrix.view(field_count, -1).mul_(factors[:, None])
    bias.mul_(factors).add_(weights.new_tensor(shifts))
    if (largest_weight := float(matrix.abs().max())) > _MAX_OUTPUT_WEIGHT:
        matrix.div_(largest_weight)
        bias.zero_()
    return replace(surrogate, weights=weights, scales=scales)


class SlabInspector:
    """Measures slabs at fixed positions and equally spaced times."""

    def __init__(self, builder: SlabProblemBuilder, structure: InitialValueStructure, task_set: TaskSet) -> None:
        self._builder = builder
        problem = builder.problem
        self._first_log_amplitudes = problem.scales.amplitudes[:, 0]
        rng = np.random.default_rng(0)
        task_index = np.arange(_POSITION_COUNT) % len(task_set)
        positions = problem.transform.sample_points(
            INTERIOR, task_set.sample_parameters(task_index, rng), task_index, rng
        )
        self._positions = PointSet.concatenate_all(positions, problem.source_peak_points[: _POSITION_COUNT // 8])
        self._points = PointSet.concatenate_all(*[self._positions] * _TIME_COUNT)
        times = np.repeat(np.linspace(0, 1, _TIME_COUNT), len(self._positions))
        self._points.unit_coordinates[:, structure.time_index] = times
        self._is_evolving = np.array(structure.time_orders) > 0

    def choose_scales(self, slab: Slab) -> Scales:
        """Returns the scales for the slab after `slab`."""
        return self._fit_scales(slab, _KEPT_RATIOS) or slab.scales

    def find_better_scales(self, slab: Slab, residual: float) -> Scales | None:
        """Returns other scales for a slab in training if its own are far off, and otherwise None."""
        if residual > _MAX_PLAUSIBLE_RESIDUAL:
            # A source has started that is much larger than the fields were.
            amplitudes = slab.scales.amplitudes.copy()
            amplitudes[:, 0] = np.minimum(amplitudes[:, 0] + np.log(residual), self._first_log_amplitudes)
            if (amplitudes > slab.scales.amplitudes + 1).any():
                return Scales(slab.scales.offsets, np.maximum(amplitudes, slab.scales.amplitudes))
        low, high = _TOLERATED_RATIOS
        return self._fit_scales(slab, (low if residual < _MAX_SHRINKING_RESIDUAL else 0, high))

    def measure_path_length(self, slab: Slab) -> float:
        """Returns how far the fastest field travels during the slab, relative to its root mean square output."""
        outputs = self._evaluate_outputs(slab)[..., self._is_evolving]
        distances = np.sqrt(np.square(np.diff(outputs, axis=0)).mean(1)).sum(0)
        return float((distances / np.maximum(outputs.std((0, 1)), 0.1)).max()) + 1e-12

    def measure_mismatch(self, previous: Slab, slab: Slab) -> float:
        """Returns the jump from the end of `previous` to the start of `slab`, relative to the amplitudes of `slab`."""
        end = self._builder.evaluate_fields(previous, self._positions, previous.unit_end)
        start = self._builder.evaluate_fields(slab, self._positions, 0.0)
        jumps = (end - start) / slab.scales.evaluate_at(self._positions.parameters)[1]
        return float(np.sqrt(np.square(jumps[:, self._is_evolving]).mean(0)).max())

    def _evaluate_outputs(self, slab: Slab) -> np.ndarray:
        """Returns the outputs in the slab's own scales, shape (time_count, position_count, field_count)."""
        offsets, amplitudes = slab.scales.evaluate_at(self._points.parameters)
        values = self._builder.evaluate_fields(slab, self._points)
        return ((values - offsets) / amplitudes).reshape(_TIME_COUNT, len(self._positions), -1)

    def _fit_scales(self, slab: Slab, kept_ratios: tuple[float, float]) -> Scales | None:
        outputs = self._evaluate_outputs(slab)
        offsets = slab.scales.offsets.copy()
        log_amplitudes = slab.scales.amplitudes.copy()
        amplitudes = np.exp(log_amplitudes[:, 0])
        # An offset that follows an amplitude through a family's parameters would not be affine in them.
        is_family = offsets.shape[1] > 1
        centers = (outputs.max((0, 1)) + outputs.min((0, 1))) / 2 * (not is_family)
        offsets[:, 0] += amplitudes * centers
        ratios = np.abs(outputs - centers).max((0, 1))
        if ratios.max() < min(max(_NOISE_FACTOR * slab.local_error, _MIN_NOISE), 1):
            ratios = np.ones_like(ratios)
        ratios = np.maximum(ratios, _MIN_RATIO)
        ratios = np.maximum(ratios, _MIN_RELATIVE_RANGE * np.abs(offsets[:, 0]) / amplitudes)
        levels = np.exp(log_amplitudes[:, 0] - self._first_log_amplitudes)
        ratios = np.maximum(ratios, max(_MIN_RELATIVE_LEVEL * min((ratios * levels).max(), 1), _MIN_LEVEL) / levels)
        if ((ratios >= kept_ratios[0]) & (ratios + np.abs(centers) <= kept_ratios[1])).all():
            return None
        log_amplitudes[:, 0] += np.log(ratios)
        return Scales(offsets, log_amplitudes)
