"""Checks that an eigenvalue problem is linear and homogeneous in the fields, and linear in the eigenvalue."""

from collections.abc import Iterator

import numpy as np
import sympy

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.problem.nonlocal_expansion import approximate_locally
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.system import NETWORK, Term

_TOLERANCE = 1e-9


def check_eigenproblem(context: CheckContext) -> Iterator[CheckResult]:
    system = context.system
    if system.eigenvalue is None:
        return
    symbol = system.eigenvalue.symbol
    mode = system.parameters[0].symbol
    for field in system.fields:
        if field.constraint is not None and field.constraint.diff(NETWORK) * NETWORK != field.constraint:
            yield context.make_error(
                ("problem", "fields", field.spec_index),
                f"A mode may have either sign and any amplitude, so {quote_text(field.symbol)} cannot be `positive`, "
                "and its constraint must be a multiple of `network`.",
            )
    for term in (*system.equations, *system.conditions):
        text = quote_text(term.text)
        if mode in context.get_symbols(term):
            yield context.make_error(term.loc, f"{text} contains `mode`, but all modes satisfy the same equations.")
        elif not _is_linear_in_fields(context, term):
            yield context.make_error(
                term.loc,
                f"{text} is not linear and homogeneous in the fields, as an eigenvalue problem must be. The modes need "
                "no normalization. For a nonlinear problem, declare the eigenvalue under `unknowns`.",
            )
        elif not _is_affine_in_eigenvalue(context, term):
            yield context.make_error(
                term.loc,
                f"{text} is not linear in {quote_text(symbol)} or in one power of it. For a quadratic problem, add a "
                f"field v with the equation `v = {symbol}*{system.fields[0].symbol}`.",
            )


def _evaluate_residual(context: CheckContext, term: Term, values: dict[sympy.Symbol, float]) -> np.ndarray:
    residual = approximate_locally(context.system, term.residual)
    return context.evaluate([residual], context.get_points(term.location), values)[0]


def _sums_to_zero(*summands: np.ndarray) -> bool:
    return not (abs(np.sum(summands, axis=0)) > _TOLERANCE * np.abs(summands).sum(axis=0)).any()


def _is_linear_in_fields(context: CheckContext, term: Term) -> bool:
    """Tests r(a - 3b) = r(a) - 3 r(b) at trial values, and that r(0) has no source."""
    assert context.system.eigenvalue is not None
    first = context.sample_trial_values(term)
    second = context.sample_trial_values(term)
    combined = {symbol: first[symbol] - 3 * second[symbol] for symbol in first}
    results = [
        _evaluate_residual(context, term, values | {context.system.eigenvalue.symbol: 0.7})
        for values in (first, second, combined, dict.fromkeys(first, 0.0))
    ]
    return _sums_to_zero(results[0], -3 * results[1], -results[2]) and not (abs(results[3]) > 0).any()


def _is_affine_in_eigenvalue(context: CheckContext, term: Term) -> bool:
    eigenvalue = context.system.eigenvalue
    assert eigenvalue is not None
    fields = context.sample_trial_values(term)
    for magnitude in (1e-9, 1.0, 1e9):
        low, middle, high = (
            _evaluate_residual(
                context, term, fields | {eigenvalue.symbol: (k * magnitude) ** (1 / eigenvalue.exponent)}
            )
            for k in (0, 1, 2)
        )
        if not np.isfinite(low).any() or not _sums_to_zero(low, -2 * middle, high):
            return False
    return True
