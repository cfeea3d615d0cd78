"""Multiplies equations in curvilinear coordinates by powers of r and sin(theta), so that they are finite on the axis.

Otherwise the few points nearest the axis dominate the loss. On the axis the result states the regularity condition,
such as u_r = 0, which therefore needs no condition of its own.
"""

import functools
from collections.abc import Sequence

import sympy

from pinnspec.symbolic.functions import where


def clear_denominators(sides: Sequence[sympy.Expr], denominators: Sequence[sympy.Expr]) -> tuple[sympy.Expr, ...]:
    """Multiplies all `sides` by the lowest power of each denominator that cancels its poles."""
    for denominator in denominators:
        sides = _clear_denominator(sides, denominator)
    return tuple(sides)


def _clear_denominator(sides: Sequence[sympy.Expr], denominator: sympy.Expr) -> list[sympy.Expr]:
    @functools.cache
    def compute_pole_order(node: sympy.Expr) -> int:
        if node.is_Add or isinstance(node, where):
            return max(map(compute_pole_order, node.args[not node.is_Add :]))
        if node.is_Mul:
            return sum(map(compute_pole_order, node.args))
        base, exponent = node.as_base_exp()
        if base == denominator and exponent.is_Integer:
            return -int(exponent)
        is_positive_power = node.is_Pow and exponent.is_Integer and exponent > 0
        return int(exponent) * compute_pole_order(base) if is_positive_power else 0

    @functools.cache
    def multiply_node(node: sympy.Expr, power: int) -> sympy.Expr:
        """Returns node*denominator^power, with the poles cancelled. `power` is at least the pole order."""
        if node.is_Add:
            return sympy.Add(*[multiply_node(term, power) for term in node.args])
        if isinstance(node, where):
            return where(node.args[0], *[multiply_node(branch, power) for branch in node.args[1:]])
        excess = denominator ** (power - compute_pole_order(node))
        if node.is_Mul:
            return excess * sympy.Mul(*[multiply_node(factor, compute_pole_order(factor)) for factor in node.args])
        if node.is_Pow and node.base != denominator and compute_pole_order(node):
            return excess * multiply_node(node.base, compute_pole_order(node.base)) ** node.exp
        return node * denominator**power

    order = max(map(compute_pole_order, sides))
    return [multiply_node(side, order) for side in sides] if order > 0 else list(sides)
