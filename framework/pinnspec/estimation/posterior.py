"""The linearized fit of a problem with measurements, as a Gaussian model.

A change d of the weights minimizes |P(d)|^2 + f (|D(d)|^2 + s |S(d)|^2). P holds the equations and conditions, D the
misfit, and S the smoothness penalty; each is affine in d. As f tends to 0 this becomes least squares subject to the
equations. Each affine map is an augmented matrix [J | r], compressed to a triangle.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

_RELATIVE_RIDGE = 1e-11
"""Times the root mean square of the columns of P. It bounds d along directions that change no function."""
_UNKNOWN_RIDGE_FACTOR = 1e-4
"""An unknown's column may be small by its units alone."""
_PANEL_WIDTH = 48
_PHYSICS_MARGIN = 100.0
"""f keeps the variance of one weighted measurement this many times above the part of |P|^2 that no d removes."""
_MIN_DATA_FACTOR = 1e-12
_STRENGTH_FACTOR = 10**0.5
_MAX_STRENGTH_STEPS = 8
_MIN_LEVERAGE = 1e-7
_FLAT_PRIOR_PRECISION = 1e-8
"""Relative to the data's. It keeps the evidence finite along directions that S does not penalize."""
_MIN_DEVIANCE_GAINS = {1: 0.1, -1: 1.0}
"""A strength rises, or falls, only while each step lowers -2 log(marginal likelihood) by this much. Of two strengths
that the data cannot tell apart, the larger one amplifies less noise."""


def compress_rows(matrix: np.ndarray) -> np.ndarray:
    """Returns a matrix R with R'R = matrix'matrix and no more rows than columns."""
    if len(matrix) <= matrix.shape[1]:
        return matrix
    return scipy.linalg.qr(matrix, mode="r", check_finite=False)[0][: matrix.shape[1]]


def compress_physics(matrix: np.ndarray, unknown_count: int) -> np.ndarray:
    """Returns the triangle of P, with a ridge. The last columns of `matrix` are the unknowns' and the residual."""
    ridge = np.full(matrix.shape[1], _RELATIVE_RIDGE * np.linalg.norm(matrix[:, :-1]) / np.sqrt(matrix.shape[1]))
    ridge[-1 - unknown_count :] *= _UNKNOWN_RIDGE_FACTOR
    ridge[-1] = 0
    return _append_rows(np.diag(ridge), matrix)


def _append_rows(triangle: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the triangle of the QR factorization of `triangle` above `rows`."""
    return scipy.linalg.lapack.dtpqrt(0, min(_PANEL_WIDTH, len(triangle)), triangle, rows)[0]


@dataclass(frozen=True)
class LinearizedFit:
    """The augmented matrices at f = s = 1.

    Attributes:
        physics: From `compress_physics`.
        data: One matrix per data set.
        penalties: One matrix per regularized field, each with its own s.
        row_counts: The number of measurements in each.
        min_misfit: A lower bound on |D|^2, which stands for rounding in data without noise.
    """

    physics: np.ndarray
    data: Sequence[np.ndarray]
    penalties: Sequence[np.ndarray]
    row_counts: Sequence[int]
    min_misfit: float

    @property
    def physics_floor(self) -> float:
        """The minimum of |P|^2."""
        return float(self.physics[-1, -1] ** 2)

    def choose_data_factor(self, max_factor: float) -> float:
        """Returns the smallest f at which the measurements, and not the discretization error, decide the fit."""
        misfit = sum(float(matrix[:, -1] @ matrix[:, -1]) for matrix in self.data) + self.min_misfit
        factor = _PHYSICS_MARGIN * self.physics_floor * sum(self.row_counts) / misfit
        return min(max(factor, _MIN_DATA_FACTOR), max_factor)


class Posterior:
    """The solution of a `LinearizedFit` at f = `data_factor` and s = 1, with its uncertainty.

    Attributes:
        step: The minimizing d.
    """

    def __init__(self, fit: LinearizedFit, data_factor: float) -> None:
        self._fit = fit
        self._data_factor = data_factor
        self._data = [np.sqrt(data_factor) * matrix for matrix in fit.data]
        self._penalties = [np.sqrt(data_factor) * matrix for matrix in fit.penalties]
        factor = _append_rows(fit.physics, np.vstack([*self._data, *self._penalties]))
        self._triangle = factor[:-1, :-1]
        self.step = -scipy.linalg.solve_triangular(self._triangle, factor[:-1, -1])

    def _whiten_rows(self, rows: np.ndarray) -> np.ndarray:
        """Returns `rows` in the coordinates in which the Hessian is the identity."""
        return scipy.linalg.solve_triangular(self._triangle, rows.T, trans="T", check_finite=False).T

    @functools.cached_property
    def _whitened_data(self) -> list[np.ndarray]:
        return [self._whiten_rows(matrix[:, :-1]) for matrix in self._data]

    @functools.cached_property
    def _whitened_penalties(self) -> list[np.ndarray]:
        return [self._whiten_rows(matrix[:, :-1]) for matrix in self._penalties]

    def _evaluate_at_step(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[:, :-1] @ self.step + matrix[:, -1]

    def propagate_noise(self, functionals: np.ndarray) -> "Variances":
        """Returns the variances of the linear functionals of d in the rows of `functionals`."""
        whitened = self._whiten_rows(functionals)
        data = self._whitened_data
        misfits = np.array([np.square(self._evaluate_at_step(matrix)).sum() for matrix in self._data])
        degrees_of_freedom = np.array(self._fit.row_counts) - [np.square(matrix).sum() for matrix in data]
        # A data set that is fitted exactly says nothing about its noise, and borrows that of the others.
        has_noise_estimate = degrees_of_freedom > 0.5
        pooled = misfits[has_noise_estimate].sum() / max(degrees_of_freedom[has_noise_estimate].sum(), 0.5)
        variances = np.where(has_noise_estimate, misfits / degrees_of_freedom.clip(0.5), pooled)
        data_shares = np.array([np.square(whitened @ matrix.T).sum(axis=1) for matrix in data])
        prior_share = sum(np.square(whitened @ matrix.T).sum(axis=1) for matrix in self._whitened_penalties)
        slack_share = (np.square(whitened).sum(axis=1) - data_shares.sum(axis=0) - prior_share).clip(0)
        return Variances(
            variances @ data_shares + pooled * prior_share,
            max(pooled, _PHYSICS_MARGIN * self._fit.physics_floor) * slack_share,
            bool(has_noise_estimate.any()),
        )

    def choose_strengths(self) -> list[float]:
        """Returns for each penalty the s that maximizes the marginal likelihood of the data, with the others fixed.

        This is the generalized maximum likelihood of Wahba (1985).
        """
        data = np.vstack(self._whitened_data)
        eigenvalues, eigenvectors = np.linalg.eigh(data.T @ data)
        kept = eigenvalues > _MIN_LEVERAGE
        data = np.sqrt(eigenvalues[kept])[:, None] * eigenvectors[:, kept].T
        matrices = (self._fit.physics, *self._data, *self._penalties)
        loss = sum(float(np.square(self._evaluate_at_step(matrix)).sum()) for matrix in matrices)
        return [self._choose_strength(index, data, loss) for index in range(len(self._penalties))]

    def _choose_strength(self, index: int, data: np.ndarray, loss: float) -> float:
        penalty = self._whitened_penalties[index]
        shares, directions = np.linalg.eigh(penalty.T @ penalty)
        projected_data = data @ directions
        residuals = self._evaluate_at_step(self._penalties[index])
        gradient = (residuals @ penalty) @ directions

        @functools.cache
        def compute_deviance(step_count: int) -> float:
            """Returns -2 log(marginal likelihood), up to a constant."""
            change = _STRENGTH_FACTOR**step_count - 1
            inverse = 1 / (1 + change * shares.clip(0, 1))
            min_loss = loss + change * residuals @ residuals - change**2 * inverse @ gradient**2
            hat = (projected_data * inverse) @ projected_data.T
            log_determinant = np.linalg.slogdet((1 + _FLAT_PRIOR_PRECISION) * np.eye(len(hat)) - hat)[1]
            min_loss = max(min_loss, 0) + self._data_factor * self._fit.min_misfit
            return float(sum(self._fit.row_counts) * np.log(min_loss) - log_determinant)

        direction = 1 if compute_deviance(1) < compute_deviance(0) else -1
        step_count = 0
        while abs(step_count) < _MAX_STRENGTH_STEPS:
            if (
                not compute_deviance(step_count + direction)
                < compute_deviance(step_count) - _MIN_DEVIANCE_GAINS[direction]
            ):
                break
            step_count += direction
        return _STRENGTH_FACTOR**step_count


@dataclass(frozen=True)
class Variances:
    """Two parts of the variance of each functional.

    Attributes:
        statistical: From the noise, and from what the smoothness penalty fills in.
        structural: From directions that neither the data nor the penalty constrain, and the equations barely do.
        has_noise_estimate: Whether there are more measurements than fitted degrees of freedom.
    """

    statistical: np.ndarray
    structural: np.ndarray
    has_noise_estimate: bool
