"""Magnitudes of a residual block's terms on sample points, before a network exists: data, sources and summands."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from pinnspec.problem.compiled_expressions import Values
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.symbolic.system import Derivative

_ROUNDING_TOLERANCE = 1e-10
_BISECTION_BOUND = 128.0
"""Prescribed values are searched for between -sinh and sinh of this number."""
_BISECTION_STEP_COUNT = 100
_FINITE_DIFFERENCE_STEP = 1e-6
_MAX_WAVENUMBER = 1e3


def evaluate_source(
    transform: CoordinateTransform, block: ResidualBlock, points: PointSet, offsets: np.ndarray
) -> np.ndarray:
    """Returns the residuals of fields that are constant at `offsets`, shape (term_count, point_count).

    Args:
        offsets: Shape (point_count, field_count).
    """
    expressions = block.expressions
    values = expressions.evaluate_invariants(transform.get_symbol_values(points, block.measured)[0]) | dict.fromkeys(
        expressions.unconstrained_unknowns, 0.0
    )
    for symbol, output in expressions.outputs.items():
        is_value = not any(output.orders) and symbol not in expressions.jump_symbols
        values[symbol] = offsets[:, output.field] if is_value else np.zeros(len(points))
    return _stack_finite(expressions.unmerged_program(values), len(points))


def _stack_finite(rows: Sequence[np.ndarray | float], point_count: int) -> np.ndarray:
    """Broadcasts `rows` to shape (row_count, point_count), with zero in place of non-finite values."""
    array = np.array([np.broadcast_to(row, point_count) for row in rows], dtype=float).reshape(len(rows), point_count)
    return np.where(np.isfinite(array), array, 0.0)


class TermMagnitudeEstimator:
    """Evaluates a block's terms on `points`, which form `batch_count` equal batches with one parameter value each.

    The arguments `offsets` and `amplitudes` of the methods have shape (field_count, batch_count).
    """

    def __init__(
        self,
        transform: CoordinateTransform,
        block: ResidualBlock,
        points: PointSet,
        batch_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.block = block
        self._transform = transform
        self._points = points
        self._batch_count = batch_count
        values, self._lengths = transform.get_symbol_values(points, block.measured)
        self._invariants: Values = block.expressions.evaluate_invariants(values) | dict.fromkeys(
            block.expressions.unconstrained_unknowns, 0.0
        )
        self._noise = {symbol: rng.uniform(-1, 1, len(points)) for symbol in block.expressions.outputs}
        self._rng = rng

    def restrict_lengths(self, fractions: np.ndarray) -> "TermMagnitudeEstimator":
        """Returns a copy for fields that vary by their amplitudes over `fractions` of the bounding box's sides."""
        restricted = copy(self)
        restricted._lengths = self._lengths * fractions
        return restricted

    def estimate_hard_constrained_terms(self) -> np.ndarray:
        """Returns the off-location magnitude of each term that a hard constraint satisfies, and 0 for other terms."""
        system = self._transform.system
        magnitudes = np.zeros((2, len(self.block.expressions)))
        if self.block.kind == "conditions" and any(field.constraint is not None for field in system.fields):
            random_points = replace(
                self._points, unit_coordinates=self._rng.random(self._points.unit_coordinates.shape)
            )
            elsewhere = TermMagnitudeEstimator(self._transform, self.block, random_points, self._batch_count, self._rng)
            ones = np.ones((len(system.fields), self._batch_count))
            for row, estimator in enumerate([self, elsewhere]):
                for term, _, magnitude in estimator.estimate_summands(0 * ones, ones):
                    magnitudes[row, term] += magnitude.mean()
        return np.where(magnitudes[0] < _ROUNDING_TOLERANCE * magnitudes[1], magnitudes[1], 0)

    def find_prescribed_values(self) -> list[tuple[int, np.ndarray]]:
        """Returns (field index, values of shape (batch_count, point_count)) for each term that fixes a value."""
        expressions = self.block.expressions
        prescribed = []
        for term in np.flatnonzero(self.estimate_hard_constrained_terms() == 0).tolist():
            symbols = [symbol for i, symbol in expressions.unmerged_jacobian.pairs if i == term]
            if len(symbols) != 1 or any(expressions.outputs[symbols[0]].orders):
                continue

            def compute_sign(guess: np.ndarray, term: int = term) -> np.ndarray:
                outputs = dict.fromkeys(expressions.outputs, np.sinh(guess))
                return np.sign(expressions.unmerged_program(self._invariants | outputs)[term])

            # Bisection, since a hard constraint can make the term nonlinear in the network's output.
            low = np.full(len(self._points), -_BISECTION_BOUND)
            width = 2 * _BISECTION_BOUND
            low_sign = compute_sign(low)
            is_solvable = low_sign * compute_sign(low + width) < 0
            if is_solvable.mean() > 0.5:
                for _ in range(_BISECTION_STEP_COUNT):
                    width /= 2
                    low = np.where(compute_sign(low + width) == low_sign, low + width, low)
                values = np.sinh(low + width)
                values = np.where(is_solvable, values, np.median(values[is_solvable]))
                prescribed.append((expressions.outputs[symbols[0]].field, values.reshape(self._batch_count, -1)))
        return prescribed

    def estimate_source(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the RMS of each term's source, and its wavenumber (at least 1) in each coordinate on [-1, 1]."""
        point_offsets = self._repeat_per_point(offsets).T
        values = evaluate_source(self._transform, self.block, self._points, point_offsets)
        rms = self._compute_rms(values)
        if self.block.expressions.is_two_sided:  # A shifted point would leave the interface.
            return rms, np.ones((len(rms), self._points.unit_coordinates.shape[1]))
        wavenumbers = []
        for shift in np.eye(self._points.unit_coordinates.shape[1]) * _FINITE_DIFFERENCE_STEP:
            shifted_points = replace(self._points, unit_coordinates=self._points.unit_coordinates + shift)
            differences = evaluate_source(self._transform, self.block, shifted_points, point_offsets) - values
            derivative_rms = self._compute_rms(differences).max(-1) / (2 * _FINITE_DIFFERENCE_STEP)
            wavenumbers.append(derivative_rms / (rms.max(-1) + 1e-300))
        return rms, np.clip(np.array(wavenumbers).T, 1, _MAX_WAVENUMBER)

    def estimate_summands(
        self, offsets: np.ndarray, amplitudes: np.ndarray
    ) -> list[tuple[int, Derivative, np.ndarray]]:
        """Returns (term index, derivative, magnitude per unit of the field's amplitude) for each summand."""
        expressions = self.block.expressions
        point_offsets = self._repeat_per_point(offsets)
        point_amplitudes = self._repeat_per_point(amplitudes)
        values = dict(self._invariants)
        derivative_scales = {}
        for symbol, output in expressions.outputs.items():
            derivative_scales[symbol] = np.prod((2 / self._lengths) ** output.orders, axis=1)
            values[symbol] = point_amplitudes[output.field] * derivative_scales[symbol] * self._noise[symbol]
            if not any(output.orders) and symbol not in expressions.jump_symbols:
                values[symbol] += point_offsets[output.field]
        jacobian = expressions.unmerged_jacobian
        entries = _stack_finite(jacobian.program(values), len(self._points))
        return [
            (term, expressions.outputs[symbol], self._compute_rms(entry * derivative_scales[symbol]))
            for (term, symbol), entry in zip(jacobian.pairs, entries, strict=True)
        ]

    def estimate_sensitivities(
        self, offsets: np.ndarray, amplitudes: np.ndarray, wavenumbers: np.ndarray
    ) -> np.ndarray:
        """Returns the sum of each field's summands, shape (term_count, field_count, batch_count).

        Args:
            wavenumbers: Of the fields, shape (term_count, coordinate_count).
        """
        sensitivities = np.zeros((len(self.block.expressions), *offsets.shape))
        for term, output, magnitude in self.estimate_summands(offsets, amplitudes):
            sensitivities[term, output.field] += magnitude * np.prod(wavenumbers[term] ** output.orders)
        return sensitivities

    def _repeat_per_point(self, values: np.ndarray) -> np.ndarray:
        values = values if values.shape[1] == self._batch_count else values.mean(1, keepdims=True)
        return np.repeat(values, len(self._points) // self._batch_count, axis=1)

    def _compute_rms(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.mean(values.reshape(*values.shape[:-1], self._batch_count, -1) ** 2, axis=-1))
