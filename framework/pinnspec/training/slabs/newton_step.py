"""One Newton step on the output weights of an ODE's slab, by a QR factorization of the scaled Jacobian."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from pinnspec.problem.residual_block import ResidualBlock

ROUNDING = 200 * np.finfo(float).eps
_CORRECTION_SIZE = 3
"""The number of trailing basis functions that the smaller network lacks."""
_CONDITION_WEIGHT = 70.0
"""The factor on the initial and continuity conditions, which are one row each among the equations' many."""


@dataclass(frozen=True)
class LinearizedRows:
    """Residuals, shape (row_count,), with their Jacobian, shape (row_count, basis_size, field_count)."""

    residuals: np.ndarray
    jacobian: np.ndarray
    field_sizes: np.ndarray
    """The summand of each row for a unit change of each field over the slab, shape (row_count, field_count)."""
    magnitudes: np.ndarray
    """The sum of each row's absolute summands, which sets its rounding error."""


class NewtonStep(NamedTuple):
    step: np.ndarray
    """Shape (basis_size, field_count)."""
    correction: np.ndarray
    """The part of `step` that the smaller network cannot take."""
    remainder: float
    """The root mean square of the scaled residual after the step, less its rounding error."""
    noise: np.ndarray
    """Each field's rounding error."""


def linearize_block(
    block: ResidualBlock, invariants: dict[Any, Any], basis: np.ndarray, outputs: np.ndarray, rate: float
) -> LinearizedRows:
    """Linearizes the terms of `block` at the points of `basis`.

    Args:
        block: Equations or initial conditions.
        invariants: The result of `block.expressions.evaluate_invariants`.
        basis: The basis functions' derivatives, shape (order_count, point_count, basis_size).
        outputs: The fields' derivatives, shape (order_count, point_count, field_count).
        rate: The inverse of the slab's length.
    """
    expressions = block.expressions
    values = {symbol: outputs[d.orders[0], :, d.field] for symbol, d in expressions.outputs.items()} | invariants
    shape = (len(expressions), outputs.shape[1])
    residuals = np.empty(shape)
    for term, residual in enumerate(expressions.unmerged_program(values)):
        residuals[term] = residual
    jacobian = np.zeros((*shape, basis.shape[2], outputs.shape[2]))
    field_sizes = np.zeros((*shape, outputs.shape[2]))
    magnitudes = np.zeros(shape)
    derivatives = expressions.unmerged_jacobian
    for (term, symbol), coefficient in zip(derivatives.pairs, derivatives.program(values), strict=True):
        field = expressions.outputs[symbol].field
        [order] = expressions.outputs[symbol].orders
        jacobian[term, :, :, field] += np.reshape(coefficient, (-1, 1)) * basis[order]
        field_sizes[term, :, field] += np.abs(coefficient) * rate**order
        magnitudes[term] += np.abs(coefficient * values[symbol])
    row_count = residuals.size
    return LinearizedRows(
        residuals.ravel(),
        jacobian.reshape(row_count, *jacobian.shape[2:]),
        field_sizes.reshape(row_count, -1),
        magnitudes.ravel(),
    )


def solve_newton_step(rows: list[LinearizedRows], field_scales: np.ndarray, is_zero: np.ndarray) -> NewtonStep:
    """Solves the linear least-squares problem. Raises `LinAlgError` if it is singular or not finite.

    Args:
        rows: The equations, one for each field at each point, and then the conditions.
        field_scales: The change of each field that counts as large.
        is_zero: Whether each field is zero throughout the slab.
    """
    equations = rows[0]
    field_count = len(field_scales)
    field_sizes = np.concatenate([part.field_sizes for part in rows])
    factors = 1 / (field_sizes * field_scales).max(1).clip(np.finfo(float).tiny)
    factors[len(equations.residuals) :] *= _CONDITION_WEIGHT
    jacobian = np.concatenate([part.jacobian for part in rows]) * field_scales
    residuals = np.concatenate([part.residuals for part in rows])
    system = np.column_stack([jacobian.reshape(len(jacobian), -1), -residuals]) * factors[:, None]
    if not np.isfinite(system).all():
        raise np.linalg.LinAlgError("the residuals or their derivatives are not finite")
    upper = scipy.linalg.lapack.dgeqrf(system, lwork=64 * system.shape[1])[0]
    column_count = system.shape[1] - 1
    right_sides = np.repeat(upper[:column_count, -1:], 2, axis=1)
    right_sides[: -_CORRECTION_SIZE * field_count, 1] = 0
    solutions = scipy.linalg.solve_triangular(upper[:column_count, :column_count], right_sides, check_finite=False)
    changes = solutions.T.reshape(2, -1, field_count)

    # A field that nothing drives stays exactly zero. Otherwise the other fields' rounding errors would seed it.
    term_sizes = equations.field_sizes.reshape(field_count, -1, field_count).mean(1)
    stays_zero = is_zero & (np.abs(changes[0]).max(0) < 100 * ROUNDING)
    is_idle = ~equations.residuals.reshape(field_count, -1).any(1) & ~term_sizes[:, ~stays_zero].any(1)
    changes[..., term_sizes[is_idle].any(0)] = 0

    magnitudes = ROUNDING * np.concatenate([part.magnitudes for part in rows])
    remainder = (abs(upper[column_count, -1]) - np.linalg.norm(magnitudes * factors)) / len(factors) ** 0.5
    # A field is known as precisely as the equation that determines it best allows.
    term_magnitudes = magnitudes[: len(equations.residuals)].reshape(field_count, -1).mean(1)
    noise = np.where(term_sizes > 0, term_magnitudes[:, None] / term_sizes, np.inf).min(0)
    step, correction = changes * field_scales
    return NewtonStep(step, correction, float(remainder), np.nan_to_num(noise, posinf=0.0))
