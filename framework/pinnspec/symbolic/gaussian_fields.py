"""Function-valued parameters: truncated Karhunen-Loeve expansions of Gaussian fields.

The kernel exp(-|x - y|^2 / (2 length_scale^2)) is a product over coordinates, so each mode is a product of
one-dimensional modes. Along a periodic coordinate the kernel is summed over all periods, and its modes are sinusoids.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from pinnspec.symbolic.tables import Table

COEFFICIENT_BOUND = 4.0
"""The coefficients are standard normal, truncated to this magnitude."""
TRUNCATION_TOLERANCE = 1e-3
"""By default, modes are added until the omitted ones have this root mean square, relative to `std`."""
DEFAULT_MAX_MODES = 64

_MIN_RELATIVE_EIGENVALUE = 1e-13
"""Smaller eigenvalues of the discretized kernel are dominated by rounding."""
_MODE_TABLE_LENGTH = 2049


class FieldAxis(NamedTuple):
    """A coordinate that a Gaussian field depends on."""

    coordinate_index: int
    symbol: sympy.Symbol
    low: float
    high: float
    is_periodic: bool


@dataclass(frozen=True, eq=False)
class GaussianField:
    """A function-valued parameter: `mean + sum(coefficients[k]*modes[k])`, with standard normal coefficients.

    Attributes:
        name: The name in expressions.
        axes: The coordinates that it depends on.
        mean: An expression in those coordinates.
        std: The pointwise standard deviation before truncation.
        coefficients: The scalar parameters `name[1]`, `name[2]`, and so on.
        modes: Expressions that are orthogonal on the box, each scaled by its standard deviation.
        variances: Each mode's fraction of the total variance, in decreasing order.
        test_count: The number of draws that a run is scored on.
    """

    name: str
    axes: tuple[FieldAxis, ...]
    mean: sympy.Expr
    std: float
    coefficients: tuple[sympy.Symbol, ...]
    modes: tuple[sympy.Expr, ...]
    variances: tuple[float, ...]
    test_count: int

    @property
    def expression(self) -> sympy.Expr:
        return sympy.Add(self.mean, *map(sympy.Mul, self.coefficients, self.modes))

    @property
    def truncation_error(self) -> float:
        """The root mean square of the omitted modes, relative to `std`."""
        return math.sqrt(max(1 - sum(self.variances), 0))


def expand_kernel(
    name: str, axes: Sequence[FieldAxis], length_scale: float, mode_count: int | None
) -> tuple[list[sympy.Expr], list[float]]:
    """Computes the leading modes of a field of unit variance.

    Args:
        name: The field's name, for the modes' names.
        axes: Its coordinates.
        length_scale: The kernel's length scale, in the coordinates' units.
        mode_count: The number of modes; None selects it by `TRUNCATION_TOLERANCE`. Modes below rounding are omitted.

    Returns:
        The modes, scaled by their standard deviations, and the fraction of the variance in each.
    """
    limit = mode_count or DEFAULT_MAX_MODES
    axis_modes = [
        _compute_periodic_modes(axis, length_scale, limit)
        if axis.is_periodic
        else _compute_interval_modes(name, axis, length_scale, limit)
        for axis in axes
    ]
    products: list[tuple[float, tuple[sympy.Expr, ...]]] = [(1.0, ())]
    for modes in axis_modes:
        products = [(total * variance, (*factors, mode)) for total, factors in products for variance, mode in modes]
        # Rounding makes the order of tied modes the same on every platform.
        products = sorted(products, key=lambda product: -round(math.log(product[0]), 4))[:limit]
    if mode_count is None:
        omitted_variances = 1 - np.cumsum([variance for variance, _ in products])
        count = int(np.count_nonzero(omitted_variances > TRUNCATION_TOLERANCE**2)) + 1
        tie_threshold = 0.999 * products[min(count, len(products)) - 1][0]  # Keeps a cosine with its sine.
        products = [product for product in products if product[0] > tie_threshold]
    return [sympy.Mul(*factors) for _, factors in products], [variance for variance, _ in products]


def _compute_periodic_modes(axis: FieldAxis, length_scale: float, limit: int) -> list[tuple[float, sympy.Expr]]:
    period = axis.high - axis.low
    relative_scale = length_scale / period
    harmonics = np.arange(math.ceil(1.3 / relative_scale) + 1)  # The variance is below rounding from there on.
    variances = np.exp(-2 * (np.pi * harmonics * relative_scale) ** 2)
    variances /= 2 * variances.sum() - 1
    modes = [(float(variances[0]), _round_number(math.sqrt(variances[0])))]
    for harmonic, variance in enumerate(variances[1 : limit // 2 + 1].tolist(), 1):
        if variance > _MIN_RELATIVE_EIGENVALUE:
            angle = 2 * math.pi * harmonic / period * (axis.symbol - axis.low)
            amplitude = _round_number(math.sqrt(2 * variance))
            modes += [(variance, amplitude * wave(angle, evaluate=False)) for wave in (sympy.cos, sympy.sin)]
    return modes


@functools.lru_cache(maxsize=32)  # Every parsed expression needs the modes again, as the same SymPy functions.
def _compute_interval_modes(
    name: str, axis: FieldAxis, length_scale: float, limit: int
) -> list[tuple[float, sympy.Expr]]:
    """Solves the kernel's eigenproblem by Nystrom's method on Gauss-Legendre nodes, and tabulates the modes."""
    relative_scale = length_scale / (axis.high - axis.low)
    nodes, weights = np.polynomial.legendre.leggauss(32 + math.ceil(4 / relative_scale))
    nodes = (nodes + 1) / 2
    root_weights = np.sqrt(weights / 2)

    def evaluate_kernel(points: np.ndarray) -> np.ndarray:
        return np.exp(-(((points[:, None] - nodes) / relative_scale) ** 2) / 2) * root_weights

    eigenvalues, eigenvectors = np.linalg.eigh(root_weights[:, None] * evaluate_kernel(nodes))
    kept = np.flatnonzero(eigenvalues > _MIN_RELATIVE_EIGENVALUE)[::-1][:limit]
    values = evaluate_kernel(np.linspace(0, 1, _MODE_TABLE_LENGTH)) @ eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])
    values *= np.sign(values[0])  # The sign of an eigenvector depends on the platform; stored weights must not.
    points = np.linspace(axis.low, axis.high, _MODE_TABLE_LENGTH)
    tables = [
        Table(f"{name}_mode{number}[{length_scale:.12g}]", [axis.symbol.name], [points], column, degree=3)
        for number, column in enumerate(values.T, 1)
    ]
    return list(zip(eigenvalues[kept].tolist(), (table.function(axis.symbol) for table in tables), strict=True))


def _round_number(value: float) -> sympy.Expr:
    """Rounds to fewer digits than differ between platforms, since expressions are part of a run's fingerprint."""
    return sympy.Float(float(f"{value:.10g}"))
