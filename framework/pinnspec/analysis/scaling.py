"""Estimates a problem's scales from its conditions, its data and the balance of its terms.

Quantities are arrays with one entry for each of a few sampled parameter values.
"""

from collections.abc import Sequence

import numpy as np

from pinnspec.analysis.measurement_noise import drop_extreme_values
from pinnspec.analysis.stack_layouts import estimate_box
from pinnspec.analysis.subdomain_scaling import balance_subdomains
from pinnspec.analysis.term_magnitudes import TermMagnitudeEstimator
from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.scales import Scales, evaluate_affine, fit_affine
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.system import Derivative

_POINTS_PER_BATCH = 512
_BATCHES_PER_PARAMETER = 8
_BALANCE_ITERATION_COUNT = 3
_MAX_LOG_MISFIT = 2
"""Above this misfit of the affine fit to a log magnitude, small magnitudes are raised to a floor."""
_LOG_FLOOR_BELOW_MEDIAN = 3.5


class ScaleEstimator:
    """Estimates the offsets on construction, and the amplitudes in `estimate_scales`, which needs the source's peak."""

    def __init__(
        self, transform: CoordinateTransform, blocks: Sequence[ResidualBlock], tasks: TaskSet, rng: np.random.Generator
    ) -> None:
        self._transform = transform
        self._rng = rng
        batch_count = _BATCHES_PER_PARAMETER * tasks.low.shape[1] or 1
        self.parameters = tasks.sample_parameters(np.resize(rng.permutation(len(tasks)), batch_count), rng)
        point_parameters = np.repeat(self.parameters, _POINTS_PER_BATCH, axis=0)
        boxes = (estimate_box(transform, subdomain.location) for subdomain in transform.partition.subdomains)
        self._extents = [np.ptp(box, axis=1) for box in boxes]
        self._estimators = []
        for block in map(drop_extreme_values, blocks):
            if block.points is not None:
                self._estimators.append(TermMagnitudeEstimator(transform, block, block.points, 1, rng))
                continue
            points = transform.sample_points(
                block.location, point_parameters, np.zeros(len(point_parameters), int), rng
            )
            self._estimators.append(TermMagnitudeEstimator(transform, block, points, batch_count, rng))
        shape = (len(transform.system.fields), batch_count)
        low = np.full(shape, np.inf)
        high = np.full(shape, -np.inf)
        for estimator in self._estimators:
            if estimator.block.kind == "equations" or estimator.block.expressions.is_two_sided:
                continue
            for field, values in estimator.find_prescribed_values():
                low[field] = np.minimum(low[field], values.min(1))
                high[field] = np.maximum(high[field], values.max(1))
        low = np.where(np.isfinite(low), low, 0)
        high = np.where(np.isfinite(high), high, 0)
        middle = (low + high) / 2
        self.offsets = fit_affine(middle, self.parameters)
        # Data that vary by orders of magnitude over the parameter range determine an amplitude, not an offset.
        misfit = np.abs(evaluate_affine(self.offsets, self.parameters).T - middle)
        self.offsets[(misfit > np.maximum(high - low, 0.5 * np.abs(middle))).any(1)] = 0
        self._offsets = evaluate_affine(self.offsets, self.parameters).T
        half_range = np.maximum(high - self._offsets, self._offsets - low)
        self._data_half_range = np.where(half_range > 1e-12 * np.abs(self._offsets) + 1e-25, half_range, 0)

    def estimate_scales(self, peak_points: PointSet) -> Scales:
        """Returns the fields' scales. `peak_points` are where a concentrated source is large, and may be empty."""
        return Scales(self.offsets, self._fit_logarithms(self._estimate_amplitudes(peak_points)))

    def estimate_residual_scales(self, scales: Scales) -> list[np.ndarray]:
        """Returns, for each block, the affine fit to the logarithm of each term's largest summand."""
        offsets, amplitudes = (values.T for values in scales.evaluate_at(self.parameters))
        fits = []
        for estimator in map(self._localize_estimator, self._estimators):
            magnitudes = np.zeros((len(estimator.block.expressions), len(self.parameters)))
            if estimator.block.kind == "equations":
                magnitudes += estimator.estimate_source(offsets)[0]
            else:
                magnitudes += estimator.estimate_hard_constrained_terms()[:, None]
            for term, output, magnitude in estimator.estimate_summands(offsets, amplitudes):
                magnitudes[term] = np.maximum(magnitudes[term], magnitude * amplitudes[output.field])
            fits.append(self._fit_logarithms(magnitudes))
        blocks = [estimator.block for estimator in self._estimators]
        return balance_subdomains(self._transform, blocks, fits, self._extents) if self._extents else fits

    def estimate_summands(self, scales: Scales) -> list[tuple[int, Derivative, np.ndarray]]:
        """Returns (index in `system.equations`, derivative, magnitude) for each summand of each equation block."""
        equations = self._transform.system.equations
        return [
            (equations.index(estimator.block.terms[term]), output, magnitude)
            for block_index, estimator in enumerate(self._estimators)
            if estimator.block.kind == "equations"
            for term, output, magnitude in self.estimate_block_summands(scales, block_index)
        ]

    def estimate_block_summands(self, scales: Scales, block_index: int) -> list[tuple[int, Derivative, np.ndarray]]:
        """Returns (index of the term in the block, derivative, magnitude) for each summand of one block."""
        offsets, amplitudes = (values.T for values in scales.evaluate_at(self.parameters))
        summands = self._localize_estimator(self._estimators[block_index]).estimate_summands(offsets, amplitudes)
        return [(term, output, magnitude * amplitudes[output.field]) for term, output, magnitude in summands]

    def estimate_wavenumber(self) -> float:
        """Returns the largest spatial wavenumber of the sources and condition data, in radians per half box length."""
        is_spatial = [axis.normal is not None for axis in self._transform.system.coordinates]
        estimators = [estimator for estimator in self._estimators if estimator.block.kind != "data"]
        # A stack's Fourier features span its subdomain only.
        extents = np.max(self._extents, axis=0) if self._extents else 1
        wavenumbers = [
            (estimator.estimate_source(self._offsets)[1] * extents)[:, is_spatial] for estimator in estimators
        ]
        return float(max(block_wavenumbers.max(initial=1) for block_wavenumbers in wavenumbers))

    def estimate_stiffness(self, scales: Scales, time_axis: int) -> float:
        """Returns the approximate ratio of the time interval to the shortest time scale of the equations.

        Diffusion is excluded, since it damps errors. So are fields without a time derivative, such as a pressure.
        """
        summands = [(term, output, magnitude.max()) for term, output, magnitude in self.estimate_summands(scales)]
        evolving_fields = {output.field for _, output, _ in summands if output.orders[time_axis]}
        rates = [0.0]
        for term in {i for i, output, magnitude in summands if output.orders[time_axis] and magnitude}:
            term_summands = [(output, magnitude) for i, output, magnitude in summands if i == term and magnitude]
            order, inertia, field = max(
                (output.orders[time_axis], magnitude, output.field) for output, magnitude in term_summands
            )
            for output, magnitude in term_summands:
                is_diffusion = order == 1 and output.field == field and sum(output.orders) in (2, 4, 6)
                if output.field in evolving_fields and not (output.orders[time_axis] or is_diffusion):
                    rates.append(2 * (magnitude / inertia) ** (1 / order))
        return float(max(rates))

    def _estimate_amplitudes(self, peak_points: PointSet) -> np.ndarray:
        estimators = [
            self._focus_on_peak(estimator, peak_points)
            for estimator in self._estimators
            if estimator.block.kind != "data"
        ]
        sources = [estimator.estimate_source(self._offsets) for estimator in estimators]
        amplitudes = self._data_half_range.copy()
        negligible = np.maximum(3 * amplitudes.mean(1), 1e-12 * np.abs(self._offsets).max(1) + 1e-25)
        for _ in range(_BALANCE_ITERATION_COUNT):
            # A field whose matched terms leave its amplitude at zero takes the smallest balance of any other term.
            min_balances = np.full_like(amplitudes, np.inf)
            for estimator, (source_rms, wavenumbers) in zip(estimators, sources, strict=True):
                sensitivity = estimator.estimate_sensitivities(self._offsets, amplitudes, wavenumbers)
                matching = _match_terms_to_fields(sensitivity.mean(-1), estimator.block.kind == "equations")
                for term, field in np.argwhere(sensitivity.any(-1)).tolist():
                    other_summands = np.delete(sensitivity[term] * amplitudes, field, axis=0).max(0, initial=0)
                    field_sensitivity = np.maximum(sensitivity[term, field], 1e-3 * sensitivity[term, field].max())
                    balance = np.maximum(source_rms[term], other_summands) / field_sensitivity
                    if balance.mean() <= negligible[field]:
                        continue
                    if (term, field) in matching:
                        amplitudes[field] = np.maximum(amplitudes[field], balance)
                    min_balances[field] = np.minimum(min_balances[field], balance)
            amplitudes = np.where(amplitudes.any(1, keepdims=True) | np.isinf(min_balances), amplitudes, min_balances)
        fallback = np.abs(self._offsets).max(1, keepdims=True)
        return np.where(amplitudes.any(1, keepdims=True), amplitudes, np.where(fallback > 1e-25, fallback, 1.0))

    def _localize_estimator(self, estimator: TermMagnitudeEstimator) -> TermMagnitudeEstimator:
        """Returns an estimator for fields that vary across the block's own subdomains, as their stacks do."""
        subdomains = estimator.block.subdomains
        if not subdomains:
            return estimator
        return estimator.restrict_lengths(np.exp(np.log([self._extents[index] for index in subdomains]).mean(0)))

    def _focus_on_peak(self, estimator: TermMagnitudeEstimator, peak_points: PointSet) -> TermMagnitudeEstimator:
        """Returns an estimator on the `peak_points` in the location of an equation block, if there are any."""
        block = estimator.block
        if block.kind != "equations" or not len(peak_points):
            return estimator
        points = peak_points[self._transform.contains_points(block.location, peak_points)]
        return TermMagnitudeEstimator(self._transform, block, points, 1, self._rng) if len(points) else estimator

    def _fit_logarithms(self, magnitudes: np.ndarray) -> np.ndarray:
        """Fits affine functions to the logarithms of `magnitudes`, which may vanish at some or all parameter values."""
        medians = np.array([[np.median(np.log(row[row > 0])) if row.any() else 0.0] for row in magnitudes])
        positive = np.maximum(magnitudes, 1e-30 * np.exp(medians))
        logarithms = np.log(np.where(magnitudes.any(1, keepdims=True), positive, 1.0))
        # A magnitude has no trend in a function's coefficients. Centred columns get zero slopes.
        is_coefficient = [parameter.function is not None for parameter in self._transform.system.parameters]
        parameters = np.where(is_coefficient, 0.5, self.parameters)
        misfit = np.abs(evaluate_affine(fit_affine(logarithms, parameters), parameters).T - logarithms)
        floors = np.where(misfit.max(1, keepdims=True) > _MAX_LOG_MISFIT, medians - _LOG_FLOOR_BELOW_MEDIAN, -np.inf)
        return fit_affine(np.maximum(logarithms, floors), parameters)


def _match_terms_to_fields(sensitivity: np.ndarray, are_equations: bool) -> list[tuple[int, int]]:
    """Returns (term index, index of the field that has to balance it), from `sensitivity` (term_count, field_count)."""
    if not are_equations or sensitivity.shape[1] == 1:
        return [(term, int(row.argmax())) for term, row in enumerate(sensitivity) if np.count_nonzero(row) == 1]
    from scipy.optimize import linear_sum_assignment

    # The matching with the largest product does not depend on the units of the fields or of the equations.
    return list(zip(*linear_sum_assignment(np.log(sensitivity + 1e-300), maximize=True), strict=True))
