"""Quadrature rules for integrals over an interval whose limits, kinks and singularities differ from point to point."""

import functools
from collections.abc import Iterator, Mapping, Set

import numpy as np
import sympy

from pinnspec.geometry.gauss_rules import get_interval_rule
from pinnspec.symbolic.functions import Abs, Max, Min, sign
from pinnspec.symbolic.nonlocal_operators import IntervalIntegral, is_nonlocal
from pinnspec.symbolic.program import Program

MAX_BREAKPOINTS = 16
"""Further kinks of an integrand are not located, and are resolved by raising the order."""
_SINGULAR_CUTOFF = 1e-10
"""The fraction of a subinterval, next to a singularity, that is integrated analytically: nodes closer to the singular
point would lose their distance from it to rounding."""
_SINGULAR_EXTRA_ORDER = 16
"""The additional nodes that the double-exponential map spends near the ends."""


class IntervalRule:
    """Gauss-Legendre rules between the points at which the integrand is not smooth.

    Those points are found where the argument of a piecewise function, a root, a negative power or a logarithm is
    affine in the variable. With a root or a singularity, the nodes are clustered at both ends of each subinterval.

    Args:
        integral: The integral.
        known_symbols: The symbols that have values when the nodes are computed.
    """

    def __init__(self, integral: IntervalIntegral, known_symbols: Set[sympy.Symbol]) -> None:
        breakpoints: dict[sympy.Expr, None] = {}
        exponents = []
        for argument, exponent in _iterate_nonsmooth_parts(integral.integrand):
            root = _solve_affine(argument, integral.variable)
            is_pole = exponent is not None and exponent <= -1  # Integrable only if another factor cancels it.
            if root is None or is_pole or not root.free_symbols <= known_symbols:
                continue
            exponents += [] if exponent is None else [exponent]
            if root not in integral.limits:
                breakpoints[root] = None
        self._singular_exponent = min(exponents, default=None)
        self._edges = Program([*integral.limits, *list(breakpoints)[:MAX_BREAKPOINTS]])

    def compute_nodes(self, values: Mapping[sympy.Symbol, np.ndarray], order: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nodes and the weights, in a new last axis, for the broadcastable arrays in `values`."""
        low, high, *breakpoints = np.broadcast_arrays(*(np.asarray(edge, float) for edge in self._edges(values)))
        length = np.where(high == low, 1.0, high - low)
        inner_fractions = [np.nan_to_num((point - low) / length).clip(0, 1) for point in breakpoints]
        fractions = np.sort(np.stack([np.zeros_like(low), *inner_fractions, np.ones_like(low)], -1))
        edges = low[..., None] * (1 - fractions) + high[..., None] * fractions
        if self._singular_exponent is None:
            unit_nodes, unit_weights = get_interval_rule(order)
        else:
            unit_nodes, unit_weights = _get_singular_rule(order + _SINGULAR_EXTRA_ORDER, self._singular_exponent)
        lengths = np.diff(edges)[..., None]
        nodes = edges[..., :-1, None] + lengths * unit_nodes
        return nodes.reshape(*low.shape, -1), (lengths * unit_weights).reshape(*low.shape, -1)


def _iterate_nonsmooth_parts(integrand: sympy.Expr) -> Iterator[tuple[sympy.Expr, float | None]]:
    """Yields each expression at whose zero `integrand` is not smooth, with the exponent of the singularity if any."""
    for node in sorted(integrand.atoms(sympy.Rel, Abs, sign, Max, Min, sympy.Pow, sympy.log), key=str):
        if isinstance(node, (sympy.Rel, Max, Min)):
            yield node.args[0] - node.args[1], None
        elif isinstance(node, (Abs, sign)):
            yield node.args[0], None
        elif not (node.is_Pow and node.exp.is_Integer and node.exp > 0):
            base = node.args[0].args[0] if isinstance(node.args[0], Abs) else node.args[0]
            yield base, float(node.exp) if node.is_Pow and node.exp.is_Number else 0.0


def _solve_affine(expression: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr | None:
    """Returns the zero of `expression`, if it is affine in `variable`."""
    if variable not in expression.free_symbols or is_nonlocal(expression) or expression.has(Abs, sign, Max, Min):
        return None
    slope = expression.diff(variable)
    if slope == 0 or variable in slope.free_symbols:
        return None
    return -expression.xreplace({variable: sympy.S.Zero}) / slope


@functools.cache
def _get_singular_rule(order: int, exponent: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns a rule on [0, 1] for integrands that behave like distance^exponent at either end.

    It is Gauss-Legendre after the tanh-sinh map of Takahasi and Mori (1974), plus one node for each cut-off end.
    """
    nodes, weights = get_interval_rule(order)
    half_width = np.arcsinh(np.log(1 / _SINGULAR_CUTOFF - 1) / np.pi)
    argument = half_width * (2 * nodes - 1)
    mapped = 1 / (1 + np.exp(-np.pi * np.sinh(argument)))
    mapped_weights = 2 * half_width * weights * np.pi * np.cosh(argument) * mapped * mapped[::-1]
    end_weight = _SINGULAR_CUTOFF / (1 + min(exponent, 0.0))
    return (
        np.concatenate([[_SINGULAR_CUTOFF], mapped, [1 - _SINGULAR_CUTOFF]]),
        np.concatenate([[end_weight], mapped_weights, [end_weight]]),
    )
