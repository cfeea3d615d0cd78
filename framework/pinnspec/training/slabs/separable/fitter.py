"""Trains each slab's separable network, and adapts its feature counts and its length to the tolerance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import torch

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.networks.piecewise import Slab
from pinnspec.networks.separable import SeparableNetwork
from pinnspec.problem.scales import Scales
from pinnspec.training.slabs.fitter import SlabAttempt, SlabFitter, SlabRequest, TolerancePolicy
from pinnspec.training.slabs.separable.axes import Axis, compute_tail_norms, get_feature_matrix, resize_weights
from pinnspec.training.slabs.separable.box import SIZES, Box, round_up_size
from pinnspec.training.slabs.separable.layers import LayerSchedule
from pinnspec.training.slabs.separable.least_squares import StepSolver
from pinnspec.training.slabs.separable.rows import SlabRows

_MAX_STEPS = 12
_LINEAR_SOLVE = (0.05, 0.03)
"""Conjugate gradients stop when the gradient falls by the first factor, or to the second times the tolerance."""
_CONSTRAINED_LINEAR_SOLVE = (0.01, 0.003)
"""With a field that has no time derivative, such as a pressure, a small gradient can hide a larger error."""
_STEP_TOLERANCE = 0.1
"""Steps stop when the remaining change is this fraction of the slab's tolerance."""
_MAX_ROUNDING_ERROR = 1e-8
_TAIL_START = 0.8
"""The weights from this fraction of an axis's features on stand for those that it lacks."""
_MIN_RELATIVE_SPREAD = 1e-3
_MIN_RELATIVE_SCALE = 1e-2
"""Of a field's amplitude. Errors in a smaller field count relative to this, unless it has decayed to its size."""
_MIN_SCALE = 1e-200
_TARGET_STEPS = 6
_TARGET_ITERATIONS = 400
"""Slabs do not grow once they take more steps, or more iterations of conjugate gradients, than this."""
_INCONSISTENT_RESIDUAL_RATIO = 1e3
_ROUNDING_FRACTION = 3e-3
"""Rounding a slab's weights changes it by less than this fraction of its tolerance."""


@dataclass(frozen=True)
class _Fit:
    """Trained weights of shape (field_count, *sizes), in the fields' units, with errors relative to `scales`."""

    weights: np.ndarray
    scales: np.ndarray
    tails: list[np.ndarray]
    """For each axis and index, the largest norm of a field's weights from that index on."""
    residual: float
    step_count: int
    iteration_count: int
    rounding_error: float = 0.0
    """The size of the last step, if the steps stopped shrinking."""

    @property
    def time_error(self) -> float:
        """A symmetric solution has every second weight zero, so the last two count."""
        return float(max(self.tails[0][-1], 0.1 * self.tails[0][-2]))

    @property
    def space_errors(self) -> list[float]:
        return [float(tails[_get_tail_start(len(tails))]) for tails in self.tails[1:]]


def _get_tail_start(size: int) -> int:
    return min(int(_TAIL_START * size), size - 2)


class SeparableFitter(SlabFitter):
    """Trains the slabs of a PDE in a box. Its arrays have time as their first axis after the fields."""

    def __init__(self, problem: ScaledProblem, structure: InitialValueStructure, box: Box) -> None:
        self._structure = structure
        self._box = box
        self._layers = LayerSchedule(structure, box.jump_times)
        self._is_state = np.array(structure.time_orders) > 0
        """The fields that one slab gives the next. Only their errors are controlled; they determine the others."""
        self._offsets, self._amplitudes = (row[0] for row in problem.scales.evaluate_at(np.zeros((1, 0))))
        # In one space dimension three more digits cost little. In more, each digit multiplies the cost.
        is_one_dimensional = len(box.min_sizes) == 1
        self.policy = TolerancePolicy(
            first=1e-4 if is_one_dimensional else 1e-2,
            minimum=1e-12,
            factors=(1e-2 if is_one_dimensional else 0.1, 0.2),
            first_length=1e-2,
            max_length=0.25,
            min_length=1e-11,
            keeps_slabs=False,
            has_size_limit=True,
        )

    def shorten_request(self, request: SlabRequest) -> SlabRequest:
        return self._layers.shorten_request(request)

    def run_round(
        self, request: SlabRequest, max_steps: float, is_expired: Callable[[], bool]
    ) -> tuple[SlabAttempt | None, dict[str, float]]:
        last_step = self.step_count + max_steps
        tolerance = self._layers.get_tolerance(request)
        state = self._get_end_state(request.previous) if request.previous else None
        weights = self._guess_weights(request, state)
        # Two passes with the same features would share their errors, which their difference then cannot show.
        max_size = SIZES[SIZES.index(self._box.max_size) - 2 * (request.tolerance >= self.policy.first)]
        max_size = max(max_size, *weights.shape[2:])
        first_step_count = 0
        while True:
            with np.errstate(all="ignore"):
                fit = self._fit_weights(request, state, weights, last_step, is_expired)
            if fit is None:
                is_interrupted = self.step_count >= last_step or is_expired()
                return None if is_interrupted else SlabAttempt(None, False, 0.3), {}
            first_step_count = first_step_count or fit.step_count
            sizes = fit.weights.shape[2:]
            larger_sizes = tuple(
                min(round_up_size(size * (1.5 if error > 10 * tolerance else 1) + 1), max_size)
                if error > max(tolerance, fit.rounding_error)
                else size
                for size, error in zip(sizes, fit.space_errors, strict=True)
            )
            allowed = max(tolerance, 0.3 * max(fit.space_errors), fit.rounding_error)
            if larger_sizes == sizes or fit.time_error > 2 * allowed:
                break
            weights = resize_weights(fit.weights, (*fit.weights.shape[:2], *larger_sizes))
        factor = 0.85 * (allowed / (fit.time_error + 1e-300)) ** (1 / (len(fit.tails[0]) - 1))
        effort = max(fit.iteration_count / _TARGET_ITERATIONS, (first_step_count / _TARGET_STEPS) ** 2)
        factor = min(factor, max(1 / effort, 0.8))
        slab = self._make_slab(request, fit, tolerance)
        if fit.time_error > 2 * allowed:
            return SlabAttempt(slab, False, factor), {}
        return SlabAttempt(slab, True, factor), {"residual": slab.local_error, "loss": slab.local_error**2}

    def _get_end_state(self, slab: Slab) -> list[list[np.ndarray]]:
        """Returns the weights in space of each field's value, and of the time derivatives that continue."""
        network = slab.network
        assert isinstance(network, SeparableNetwork)
        weights = (
            slab.weights.numpy().reshape(-1, *network.sizes).transpose(0, *np.add(self._box.coordinate_indices, 1))
        )
        weights = weights * self._broadcast(np.exp(slab.scales.amplitudes[:, 0]))
        time_axis = Axis(weights.shape[1], False, 1)
        return [
            [
                np.tensordot(get_feature_matrix(time_axis, 1.0, order)[0], field_weights, 1)
                / (slab.end - slab.start) ** order
                for order in range(max(time_order, 1))
            ]
            for field_weights, time_order in zip(weights, self._structure.time_orders, strict=True)
        ]

    def _guess_weights(self, request: SlabRequest, state: list[list[np.ndarray]] | None) -> np.ndarray:
        """Returns fields that are constant in time. More digits make a higher degree in time the cheaper choice."""
        time_order = max(self._structure.time_orders)
        time_size = round(1 + 2 * time_order - 0.8 * math.log10(min(request.tolerance, 1e-2)))
        box = self._box
        if request.previous and request.previous.training_record:
            sizes = request.previous.training_record["sizes"]
        else:  # After a jump, the tolerance is too large to make the network grow to what the initial values need.
            sizes = box.get_data_sizes(request.tolerance) if request.start in box.jump_times else box.min_sizes
        layer_size = min(round_up_size(self._layers.get_min_size(request)), box.max_size)
        sizes = [
            size if periodic else max(size, layer_size) for size, periodic in zip(sizes, box.periodic[1:], strict=True)
        ]
        values = (
            np.array([derivatives[0] for derivatives in state])[:, None] if state else self._broadcast(self._offsets)
        )
        return resize_weights(values, (len(values), time_size, *sizes))

    def _fit_weights(
        self,
        request: SlabRequest,
        state: list[list[np.ndarray]] | None,
        weights: np.ndarray,
        last_step: float,
        is_expired: Callable[[], bool],
    ) -> _Fit | None:
        """Takes Gauss-Newton steps from `weights`. Returns None if they diverge or are interrupted."""
        time_size, *sizes = weights.shape[1:]
        axes = [Axis(time_size, False, time_size)]
        axes += [Axis(size, periodic, size) for size, periodic in zip(sizes, self._box.periodic[1:], strict=True)]
        start_state = state and [
            [resize_weights(values, sizes) for values in derivatives[:time_order]]
            for derivatives, time_order in zip(state, self._structure.time_orders, strict=True)
        ]
        slab_rows = SlabRows(self._box, axes, (request.start, request.end), start_state)
        reduction, relative_tolerance = _LINEAR_SOLVE if self._is_state.all() else _CONSTRAINED_LINEAR_SOLVE
        solver = None
        scales = solver_scales = self._compute_scales(weights, request)
        previous_size = math.inf
        iteration_count = 0
        for step_index in range(_MAX_STEPS):
            self.step_count += 1
            rows = slab_rows.linearize(weights)
            try:
                if (
                    solver is None
                    or np.abs(np.log10(scales / solver_scales)).max() > 1
                    or (not state and step_index < 3)
                ):
                    solver = StepSolver(axes, rows, scales, self._estimate_wavenumbers(weights))
                    solver_scales = scales
                step = solver.solve_step(rows, reduction, relative_tolerance * request.tolerance, is_expired)
            except np.linalg.LinAlgError:
                return None
            change = step.change * self._broadcast(solver_scales)
            weights = weights + change
            scales = self._compute_scales(weights, request)
            size = float(_compute_norms(change / self._broadcast(scales))[self._is_state].max())
            iteration_count += step.iteration_count
            if not math.isfinite(size) or is_expired():
                return None
            relative = (weights / self._broadcast(scales))[self._is_state]
            tails = [np.max([compute_tail_norms(part, axis) for part in relative], 0) for axis in range(len(axes))]
            fit = _Fit(weights, scales, tails, step.residual, step_index + 1, iteration_count)
            contraction = size / (previous_size + 1e-300)
            target = max(request.tolerance, fit.time_error, 0.3 * max(fit.space_errors))
            if step_index and max(step.gradient, size * min(2 * contraction, 1)) <= _STEP_TOLERANCE * target:
                return fit
            if step_index > 2 and contraction > 0.5 and size < _MAX_ROUNDING_ERROR:
                return replace(fit, rounding_error=size)
            if (step_index > 2 and contraction > 1) or self.step_count >= last_step:
                return None
            previous_size = size
        return None

    def _compute_scales(self, weights: np.ndarray, request: SlabRequest) -> np.ndarray:
        """Returns what each field's errors are relative to: its spread in this slab.

        So a field that decays by many decades keeps its digits, and an offset does not hide a variation.
        """
        magnitudes = _compute_norms(weights)
        spreads = _compute_norms(weights.reshape(len(weights), -1)[:, 1:])
        peaks = self._get_peaks(request, magnitudes)
        decay = np.where(peaks > _MIN_RELATIVE_SCALE * self._amplitudes, magnitudes / peaks, 1.0)
        floors = np.maximum(_MIN_RELATIVE_SPREAD * magnitudes, _MIN_RELATIVE_SCALE * self._amplitudes * decay)
        return np.maximum(spreads, floors).clip(_MIN_SCALE)

    @staticmethod
    def _get_peaks(request: SlabRequest, magnitudes: np.ndarray) -> np.ndarray:
        record = request.previous and request.previous.training_record
        return np.maximum(magnitudes, record["peaks"]) if record else magnitudes

    def _estimate_wavenumbers(self, weights: np.ndarray) -> np.ndarray:
        """Returns shape (field_count, axis_count): pi times the root mean square of the features' indices."""
        wavenumbers = np.full((len(weights), weights.ndim - 1), 2.0)
        for field, field_weights in enumerate(weights):
            for axis in range(1, field_weights.ndim):
                squares = -np.diff(compute_tail_norms(field_weights, axis)[1:] ** 2, append=0)
                mean_square = squares @ np.arange(1, len(squares) + 1) ** 2 / (squares.sum() + 1e-300)
                wavenumbers[field, axis] = np.pi * max(mean_square, 1.0) ** 0.5
        return wavenumbers

    def _make_slab(self, request: SlabRequest, fit: _Fit, tolerance: float) -> Slab:
        """Its local error is the part that lasts, if `tolerance` is above the request's."""
        error = max(fit.time_error, *fit.space_errors, fit.rounding_error)
        # Truncation leaves a residual of the size of the last weights. A larger one means contradictory terms.
        if fit.residual > _INCONSISTENT_RESIDUAL_RATIO * max(error, tolerance):
            error = fit.residual
        error *= request.tolerance / tolerance
        coordinate_axes = np.argsort(self._box.coordinate_indices)
        relative = (fit.weights / self._broadcast(fit.scales)).transpose(0, *(coordinate_axes + 1))
        periodic = tuple(self._box.periodic[axis] for axis in coordinate_axes)
        network = SeparableNetwork(relative.shape[1:], periodic, len(relative))
        record = {
            "sizes": self._choose_next_sizes(fit, request.tolerance),
            "peaks": self._get_peaks(request, _compute_norms(fit.weights)).tolist(),
        }
        scales = Scales(np.zeros((len(relative), 1)), np.log(fit.scales)[:, None])
        # Rounded weights compress several times.
        quantum = 2.0 ** math.floor(math.log2(_ROUNDING_FRACTION * request.tolerance / relative.size**0.5))
        weights = torch.from_numpy(np.round(relative.flatten() / quantum) * quantum + 0.0)
        return Slab(request.start, request.end, request.end, network, weights, scales, error, record)

    def _choose_next_sizes(self, fit: _Fit, tolerance: float) -> list[int]:
        sizes = []
        for tails, min_size in zip(fit.tails[1:], self._box.min_sizes, strict=True):
            candidates = (size for size in SIZES if min_size <= size < len(tails))
            sizes.append(
                next((size for size in candidates if tails[_get_tail_start(size)] < tolerance / 2), len(tails))
            )
        return sizes

    def _broadcast(self, field_values: np.ndarray) -> np.ndarray:
        return field_values.reshape(-1, *[1] * len(self._box.bounds))


def _compute_norms(weights: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Returns the norm of each field's weights, without underflow."""
    return np.array([scipy.linalg.norm(part.ravel(), check_finite=False) for part in weights])
