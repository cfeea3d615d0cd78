"""Slabs of an ODE: a shallow sine network whose output layer is trained by Newton steps with QR.

The hidden layer is the same in every slab, so its outputs at the collocation points are computed once. Output weights
are expressed in the singular vectors of those outputs. The leading vectors span a smaller network, and the change from
its solution to the whole network's is the slab's correction and its error estimate. One QR factorization gives both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pinnspec.analysis.initial_value import InitialValueStructure
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.networks.base import NetworkInputs
from pinnspec.networks.mlp import MLP
from pinnspec.networks.piecewise import Slab
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.scales import Scales
from pinnspec.problem.taylor_mode import Channels
from pinnspec.training.slabs.fitter import SlabAttempt, SlabFitter, SlabRequest, TolerancePolicy
from pinnspec.training.slabs.newton_step import ROUNDING, LinearizedRows, linearize_block, solve_newton_step

_MAX_FREQUENCY = 12.0
"""In radians over half a slab. A slab then resolves about three periods."""
_FREQUENCY_COUNT = 16
_POINT_COUNT = 48
_MIN_SINGULAR_VALUE = 1e-14
_ERROR_ORDER = 6
"""The power of the slab length that the error is assumed to follow."""
_END_MARGIN = 1e-14
"""The end points lie this fraction inside the slab, so that they are on its side of a switch."""
_MAX_NEWTON_STEPS = 10
_STEP_TOLERANCE = 1e-2
"""Newton steps stop when the remaining change is this fraction of the slab's tolerance."""
_MIN_END_RATIO = 1e-3
"""The magnitude near the smaller end of a slab counts, down to this fraction of the largest."""
_MIN_RELATIVE_RANGE = 1e-4
_MIN_SCALE = 1e-200


class ShallowFitter(SlabFitter):
    """Trains the slabs of a problem with one coordinate and no parameters."""

    policy = TolerancePolicy(
        first=1e-6,
        minimum=1e-11,
        factors=(1e-2, 1e-1),
        first_length=1e-2,
        max_length=0.25,
        min_length=1e-24,
        keeps_slabs=False,
    )

    def __init__(self, problem: ScaledProblem, structure: InitialValueStructure) -> None:
        self._system = problem.system
        self._structure = structure
        self._blocks = problem.with_clamped_arguments().blocks
        self._time_orders = np.array(structure.time_orders)
        self._initial_offsets, self._amplitudes = (row[0] for row in problem.scales.evaluate_at(np.zeros((1, 0))))
        field_count = len(problem.system.fields)
        self._network = MLP(
            [[0]] * field_count, [False], [], True, 2 * _FREQUENCY_COUNT, 1, "sin", 0, [[0.0, 1.0]], [1.0] * field_count
        )
        frequencies = _MAX_FREQUENCY * np.cos(np.pi * (np.arange(_FREQUENCY_COUNT) + 0.5) / (2 * _FREQUENCY_COUNT))
        self._hidden_weights = np.concatenate([frequencies, frequencies, np.repeat([0, np.pi / 2], _FREQUENCY_COUNT)])
        self._unit_times = (1 - np.cos(np.linspace(0, np.pi, _POINT_COUNT))) / 2
        max_order = max(output.orders[0] for block in self._blocks for output in block.expressions.outputs.values())
        self._hidden_outputs = self._evaluate_hidden_layer(max_order)
        _, singular_values, right_vectors = np.linalg.svd(self._hidden_outputs[0], full_matrices=False)
        is_kept = singular_values > _MIN_SINGULAR_VALUE * singular_values[0]
        self._to_output_weights = right_vectors[is_kept].T / singular_values[is_kept]
        self._basis = self._hidden_outputs @ self._to_output_weights
        self._is_state = np.arange(max_order + 1)[:, None] < np.maximum(self._time_orders, 1)
        """(order, field) The derivatives whose errors are controlled."""

    def run_round(
        self, request: SlabRequest, max_steps: float, is_expired: Callable[[], bool]
    ) -> tuple[SlabAttempt, dict[str, float]]:
        with np.errstate(all="ignore"):
            attempt = self._fit_slab(request, int(min(max_steps, _MAX_NEWTON_STEPS)))
        if attempt.slab is None or not attempt.is_accurate:
            return attempt, {}
        return attempt, {"residual": attempt.slab.local_error, "loss": attempt.slab.local_error**2}

    def _fit_slab(self, request: SlabRequest, max_steps: int) -> SlabAttempt:
        length = request.end - request.start
        rates = (1 / length) ** np.arange(len(self._basis))
        start_state = self._get_end_state(request.previous)
        offsets = start_state[0]
        basis = self._basis * rates[:, None, None]
        margin = min(max(_END_MARGIN, 64 * np.spacing(abs(request.start) + abs(length)) / abs(length)), 1e-3)
        times = request.start + length * self._unit_times.clip(margin, 1 - margin)
        invariants = [
            block.expressions.evaluate_invariants(self._get_symbol_values(block, times)) for block in self._blocks
        ]
        coefficients = np.zeros((basis.shape[2], len(offsets)))
        previous_size = np.inf
        for step_index in range(max_steps):
            self.step_count += 1
            outputs = self._evaluate_outputs(basis, coefficients, offsets)
            rows = self._build_rows(request, invariants, basis, outputs, start_state)
            scales = self._compute_scales(outputs, request)
            try:
                step, correction, remainder, noise = solve_newton_step(
                    rows, self._get_field_scales(scales, length), ~outputs[0].any(0)
                )
            except np.linalg.LinAlgError:
                break
            coefficients = coefficients + step
            scales = self._compute_scales(self._evaluate_outputs(basis, coefficients, offsets), request)
            noise = noise + (ROUNDING + margin) * np.abs(coefficients).max(0)
            noise_levels = noise * (_POINT_COUNT * np.abs(rates[1])) ** np.arange(len(rates))[:, None]
            allowed = scales + noise_levels / request.tolerance + _MIN_SCALE
            size, error = (
                float((np.abs(basis @ change).max(1) / allowed)[self._is_state].max()) for change in (step, correction)
            )
            error = max(error, remainder - 10 * margin if step_index else 0.0)
            contraction = size / (previous_size + 1e-300) if step_index else 1.0
            if not np.isfinite(size + error):
                break
            if step_index and size * min(contraction, 1) <= _STEP_TOLERANCE * max(request.tolerance, error):
                factor = 0.8 * (request.tolerance / (error + 1e-300)) ** (1 / _ERROR_ORDER)
                slab = self._make_slab(request, coefficients, offsets, scales[0], error)
                return SlabAttempt(slab, error <= request.tolerance, factor)
            if step_index > 2 and contraction > 1:
                break
            previous_size = size
        return SlabAttempt(None, False, 0.3)

    def _evaluate_hidden_layer(self, max_order: int) -> np.ndarray:
        """Returns the hidden units and the bias unit, shape (max_order + 1, point_count, width + 1)."""
        width = self._network.width
        network = replace(self._network, coordinate_indices=[[0]] * (width + 1), output_scales=[1.0] * (width + 1))
        selection = np.eye(width + 1)
        weights = np.concatenate([self._hidden_weights, selection[:, :-1].ravel(), selection[:, -1]])
        points = torch.as_tensor(self._unit_times)[None, None]
        channels = Channels(1, [(order,) for order in range(max_order + 1)])
        encoded = network.encode_inputs(NetworkInputs(points, points[:, :0], [1.0], channels, []))
        return network.forward(torch.as_tensor(weights)[None], encoded)[0][0].permute(1, 2, 0).numpy()

    def _get_symbol_values(self, block: ResidualBlock, times: np.ndarray) -> dict[Any, Any]:
        axis = self._system.coordinates[0]
        normal = -1.0 if self._structure.start == self._structure.low else 1.0
        return {axis.symbol: times if block.kind == "equations" else self._structure.start, axis.normal: normal}

    def _get_end_state(self, slab: Slab | None) -> np.ndarray:
        """Returns the derivatives of the outputs at the end of `slab`, shape (order_count, field_count)."""
        state = np.zeros(self._is_state.shape)
        if slab is None:
            state[0] = self._initial_offsets
            return state
        matrix, bias = np.split(slab.weights.numpy()[len(self._hidden_weights) :], [-state.shape[1]])
        state += self._hidden_outputs[:, -1] @ np.vstack([matrix.reshape(len(bias), -1).T, bias])
        state *= np.exp(slab.scales.amplitudes[:, 0]) / (slab.end - slab.start) ** np.arange(len(state))[:, None]
        state[0] += slab.scales.offsets[:, 0]
        return state

    @staticmethod
    def _evaluate_outputs(basis: np.ndarray, coefficients: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Returns shape (order_count, point_count, field_count)."""
        outputs = basis @ coefficients
        outputs[0] += offsets
        return outputs

    def _compute_scales(self, outputs: np.ndarray, request: SlabRequest) -> np.ndarray:
        """Returns what errors are relative to, by order and field: the magnitude in this slab.

        So a field that falls by many decades keeps its digits. If a field's range so far is smaller than its magnitude,
        the range counts instead, so that an offset does not hide a variation.
        """
        head, _, tail = (part.max(1) for part in np.array_split(np.abs(outputs), 3, axis=1))
        scales = np.maximum(np.minimum(head, tail), _MIN_END_RATIO * np.abs(outputs).max(1))
        first_values = self._initial_offsets if request.first is None else request.first.scales.offsets[:, 0]
        ranges = np.abs(outputs[0] - first_values).max(0)
        if request.previous is not None:
            ranges = np.maximum(ranges, np.exp(request.previous.scales.amplitudes[:, 0]))
        scales[0] = np.minimum(scales[0], np.maximum(ranges, _MIN_RELATIVE_RANGE * scales[0]))
        return np.maximum(scales, scales[0] / self._structure.length ** np.arange(len(scales))[:, None])

    def _get_field_scales(self, scales: np.ndarray, length: float) -> np.ndarray:
        """Returns the largest change of each field over the slab that keeps all its derivatives within their scales."""
        changes = np.where(self._is_state, scales * abs(length) ** np.arange(len(scales))[:, None], np.inf).min(0)
        return np.where(changes > 0, np.maximum(changes, _MIN_SCALE), self._amplitudes)

    def _build_rows(
        self,
        request: SlabRequest,
        invariants: list[dict[Any, Any]],
        basis: np.ndarray,
        outputs: np.ndarray,
        start_state: np.ndarray,
    ) -> list[LinearizedRows]:
        """Returns the equations, and then the initial conditions or the continuity with the previous slab."""
        rate = 1 / abs(request.end - request.start)
        rows = [linearize_block(self._blocks[0], invariants[0], basis, outputs, rate)]
        if request.previous is None:
            conditions = zip(self._blocks[1:], invariants[1:], strict=True)
            return rows + [linearize_block(*pair, basis[:, :1], outputs[:, :1], rate) for pair in conditions]
        orders, fields = np.nonzero(np.arange(len(basis))[:, None] < self._time_orders)
        is_field = np.eye(outputs.shape[2])[fields]
        continuity = LinearizedRows(
            outputs[orders, 0, fields] - start_state[orders, fields],
            basis[orders, 0, :, None] * is_field[:, None],
            is_field * rate ** orders[:, None],
            np.abs(start_state[orders, fields]),
        )
        return [*rows, continuity]

    def _make_slab(
        self, request: SlabRequest, coefficients: np.ndarray, offsets: np.ndarray, scales: np.ndarray, error: float
    ) -> Slab:
        amplitudes = np.log(np.maximum(scales, _MIN_SCALE))
        output_weights = self._to_output_weights @ (coefficients / np.exp(amplitudes))
        weights = np.concatenate([self._hidden_weights, output_weights[:-1].T.ravel(), output_weights[-1]])
        slab_scales = Scales(offsets[:, None], amplitudes[:, None])
        return Slab(
            request.start, request.end, request.end, self._network, torch.as_tensor(weights), slab_scales, error
        )
