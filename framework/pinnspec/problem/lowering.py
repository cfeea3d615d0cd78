"""Lowers the user's expressions to expressions in a network's outputs, in passes that run in this order:

1. `apply_constraints`: substitutes hard constraints for fields, and functions of unconstrained variables for unknowns.
2. `extend_domains`: defines powers and logarithms of the fields where a trial solution has the wrong sign.
3. `hoist_invariants`: extracts subexpressions that do not depend on the weights, to be evaluated once per point set.
4. `merge_operators`: replaces derivatives that occur only in a linear sum, such as a Laplacian, with one operator.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import sympy

from pinnspec.problem.taylor_mode import Orders, iterate_lower_orders
from pinnspec.symbolic.system import NETWORK, Derivative, System, Unknown

Outputs = dict[sympy.Symbol, Derivative]
"""Symbols that denote the network's outputs and their derivatives."""

Operator = tuple[tuple[Orders, sympy.Expr], ...]
"""A linear combination of derivatives: (orders, coefficient) pairs."""

Extension = Literal["mirror", "clamp", "none"]
"""How a negative base is treated. `mirror` keeps a gradient for training; `clamp` exposes a solution that needs one."""

_MIN_BOUND_DISTANCE = 1e-6
"""The minimum distance of an initial value from either bound, as a fraction of the interval."""
_DEFAULT_BOUND_OFFSET = 1e-3
"""The distance from its only bound at which an unknown starts if its initial value equals that bound."""


def _make_internal_symbol(name: str) -> sympy.Symbol:
    """Returns a symbol that no user can declare. Unlike a Dummy, it sorts the same way in every process."""
    return sympy.Symbol(f"@{name}", real=True)


def _make_output_symbol(field: int, orders: Orders) -> sympy.Symbol:
    return _make_internal_symbol(f"output{field}{orders}")


def make_unconstrained_symbol(index: int) -> sympy.Symbol:
    """Returns the symbol of the unconstrained trainable variable of the unknown at `index`."""
    return _make_internal_symbol(f"unknown{index}")


def apply_bounds(unknown: Unknown, variable: sympy.Symbol) -> sympy.Expr:
    """Expresses `unknown` as a function of an unconstrained `variable` that is 0 at the initial value."""
    low = unknown.low
    high = unknown.high
    initial = unknown.initial
    if math.isfinite(low) and math.isfinite(high):
        fraction = min(max((initial - low) / (high - low), _MIN_BOUND_DISTANCE), 1 - _MIN_BOUND_DISTANCE)
        return low + (high - low) / (1 + (1 / fraction - 1) * sympy.exp(-variable))
    if math.isfinite(low):
        return low + (initial - low or _DEFAULT_BOUND_OFFSET) * sympy.exp(variable)
    if math.isfinite(high):
        return high - (high - initial or _DEFAULT_BOUND_OFFSET) * sympy.exp(variable)
    return initial + (abs(initial) or 1.0) * sympy.sinh(variable)


def remove_bounds(unknown: Unknown, value: float) -> float:
    """Returns the variable at which `apply_bounds` gives `value`, which must lie strictly between the bounds."""
    low = unknown.low
    high = unknown.high
    initial = unknown.initial
    if math.isfinite(low) and math.isfinite(high):
        fraction = min(max((initial - low) / (high - low), _MIN_BOUND_DISTANCE), 1 - _MIN_BOUND_DISTANCE)
        return math.log((1 / fraction - 1) * (value - low) / (high - value))
    if math.isfinite(low):
        return math.log((value - low) / (initial - low or _DEFAULT_BOUND_OFFSET))
    if math.isfinite(high):
        return math.log((high - value) / (high - initial or _DEFAULT_BOUND_OFFSET))
    return math.asinh((value - initial) / (abs(initial) or 1.0))


def apply_constraints(
    system: System, expressions: Sequence[sympy.Expr], derivatives: Mapping[sympy.Symbol, Derivative]
) -> tuple[list[sympy.Expr], Outputs]:
    """Returns `expressions` in terms of network outputs and unconstrained unknowns, and the outputs that occur."""
    outputs: Outputs = {}

    def register_output(field: int, orders: Orders) -> sympy.Symbol:
        symbol = _make_output_symbol(field, orders)
        outputs[symbol] = Derivative(field, orders)
        return symbol

    def differentiate(expression: sympy.Expr, axis: int) -> sympy.Expr:
        total = expression.diff(system.coordinates[axis].symbol)
        for symbol in sorted(expression.free_symbols & outputs.keys(), key=str):
            output = outputs[symbol]
            if axis in system.fields[output.field].depends:
                higher_orders = tuple(order + (i == axis) for i, order in enumerate(output.orders))
                total += expression.diff(symbol) * register_output(output.field, higher_orders)
        return total

    replacements = {
        unknown.symbol: apply_bounds(unknown, make_unconstrained_symbol(i)) for i, unknown in enumerate(system.unknowns)
    }
    for symbol in _collect_symbols(expressions) & derivatives.keys():
        field = derivatives[symbol].field
        orders = derivatives[symbol].orders
        constraint = system.fields[field].constraint
        if constraint is None:
            replacements[symbol] = register_output(field, orders)
            continue
        expression = constraint.xreplace({NETWORK: register_output(field, (0,) * len(orders))})
        for axis, order in enumerate(orders):
            for _ in range(order):
                expression = differentiate(expression, axis)
        replacements[symbol] = expression.xreplace(replacements)
    result = [sympy.sympify(expression, strict=True).xreplace(replacements) for expression in expressions]
    used = _collect_symbols(result)
    return result, {symbol: outputs[symbol] for symbol in sorted(outputs, key=outputs.__getitem__) if symbol in used}


def lower_two_sided(
    system: System, expressions: Sequence[sympy.Expr], derivatives: Mapping[sympy.Symbol, Derivative]
) -> tuple[list[sympy.Expr], Outputs, set[sympy.Symbol]]:
    """As `apply_constraints`, for expressions in the fields on both sides of an interface.

    An output on the second side becomes the output on the first side plus its jump. Also returns the jumps' symbols.
    """
    field_count = len(system.fields)
    constrained, outputs = apply_constraints(replace(system, fields=system.fields * 2), expressions, derivatives)
    replacements = {}
    for symbol, output in list(outputs.items()):
        if output.field >= field_count:
            first_side = _make_output_symbol(output.field - field_count, output.orders)
            outputs[symbol] = outputs[first_side] = Derivative(output.field - field_count, output.orders)
            replacements[symbol] = first_side + symbol
    result = [expression.xreplace(replacements) for expression in constrained]
    used = _collect_symbols(result)
    return result, {symbol: output for symbol, output in outputs.items() if symbol in used}, set(replacements)


def extend_domains(expression: sympy.Expr, trainable: Collection[sympy.Symbol], extension: Extension) -> sympy.Expr:
    """Makes fractional powers and logarithms of `trainable` symbols defined for negative arguments."""

    def is_partial_function(node: sympy.Basic) -> bool:
        is_fractional = node.is_Pow and not (node.exp.is_integer or (node.exp.is_Float and node.exp % 1 == 0))
        if not (is_fractional or isinstance(node, sympy.log)):
            return False
        return not node.args[0].is_nonnegative and not node.args[0].free_symbols.isdisjoint(trainable)

    def make_total_function(node: sympy.Expr) -> sympy.Expr:
        base = node.args[0]
        # The small term keeps the derivative finite where the base is exactly zero.
        magnitude = sympy.sqrt(base**2 + 1e-36)
        clamped = node.func((base + magnitude) / 2 + 1e-18, *node.args[1:])
        if not node.is_Pow:
            return clamped if extension == "clamp" else sympy.log(magnitude)
        odd_extension = base * magnitude ** (node.exp - 1)
        extended = clamped if extension == "clamp" else odd_extension
        if node.exp.is_number or not node.exp.free_symbols.isdisjoint(trainable):
            return extended
        # An exponent that is a parameter may be an integer, for which the power of a negative base is defined.
        is_even, is_odd = (
            sympy.Piecewise((1, function(sympy.pi * node.exp / 2) ** 2 < 1e-20), (0, True))
            for function in (sympy.sin, sympy.cos)
        )
        return is_even * magnitude**node.exp + is_odd * odd_extension + (1 - is_even - is_odd) * extended

    return expression if extension == "none" else expression.replace(is_partial_function, make_total_function)


def hoist_invariants(
    expression: sympy.Basic, trainable: Collection[sympy.Symbol], invariants: dict[sympy.Expr, sympy.Symbol]
) -> sympy.Basic:
    """Replaces subexpressions without `trainable` symbols with new symbols, and records them in `invariants`."""
    if expression.free_symbols.isdisjoint(trainable) and isinstance(expression, sympy.Expr):
        if not expression.free_symbols:
            return expression
        return invariants.setdefault(expression, _make_internal_symbol(f"given{len(invariants)}"))
    arguments = list(expression.args)
    if expression.is_Add or expression.is_Mul:
        fixed = [argument for argument in arguments if argument.free_symbols.isdisjoint(trainable)]
        arguments = [expression.func(*fixed), *(argument for argument in arguments if argument not in fixed)]
    if not arguments:
        return expression
    return expression.func(*(hoist_invariants(argument, trainable, invariants) for argument in arguments))


def merge_operators(
    expressions: Sequence[sympy.Expr], outputs: Outputs, trainable: Collection[sympy.Symbol]
) -> tuple[list[sympy.Expr], dict[sympy.Symbol, tuple[int, Operator]]]:
    """Returns the rewritten `expressions`, and the field index and operator that each new symbol denotes."""
    all_orders = {output.orders for output in outputs.values()}
    intermediate = {lower for orders in all_orders for lower in iterate_lower_orders(orders) if lower != orders}
    mergeable = {orders for orders in all_orders if any(orders)} - intermediate
    gradients = [
        {symbol: expression.diff(symbol) for symbol in outputs if outputs[symbol].orders in mergeable}
        for expression in expressions
    ]
    for expression, gradient in zip(expressions, gradients, strict=True):
        function_arguments = _collect_symbols(list(expression.atoms(sympy.Function)))
        for symbol, coefficient in gradient.items():
            if symbol in function_arguments or not coefficient.free_symbols.isdisjoint(trainable):
                mergeable.discard(outputs[symbol].orders)

    merged = []
    operators = {}
    for i, (expression, gradient) in enumerate(zip(expressions, gradients, strict=True)):
        symbols = [symbol for symbol in gradient if outputs[symbol].orders in mergeable]
        summands = [(outputs[symbol], gradient[symbol]) for symbol in symbols if gradient[symbol] != 0]
        expression = expression.xreplace(dict.fromkeys(symbols, sympy.S.Zero))
        for field in sorted({output.field for output, _ in summands}):
            operator_symbol = _make_internal_symbol(f"operator{i},{field}")
            operator = tuple((output.orders, coefficient) for output, coefficient in summands if output.field == field)
            operators[operator_symbol] = (field, operator)
            expression += operator_symbol
        merged.append(expression)
    if len({operator for _, operator in operators.values()}) >= len(mergeable):
        return list(expressions), {}
    return merged, operators


def _collect_symbols(expressions: Sequence[sympy.Expr]) -> set[sympy.Symbol]:
    return {symbol for expression in expressions for symbol in expression.free_symbols}
