"""Splits complex expressions into real and imaginary parts.

A complex value is a SymPy expression that contains `IMAGINARY_UNIT`, which is a constant to the differentiator.
Functions and fractional powers are split when they are applied, so the symbol occurs only in sums, products, integer
powers and the branches of `where`.
"""

import functools
from collections.abc import Callable

import sympy

from pinnspec.symbolic.functions import FUNCTIONS, build_power, where
from pinnspec.symbolic.syntax import ResultError

IMAGINARY_UNIT = sympy.Symbol("@i", complex=True)
PART_FUNCTIONS = ("re", "im", "conj", "arg")
"""The unary functions that exist for complex values only. They accept real values too."""

_MAX_EXPANDED_EXPONENT = 16
"""Integer powers up to this exponent are expanded, which is valid at 0. Higher ones use the polar form."""

Parts = tuple[sympy.Expr, sympy.Expr]


def split_complex(expression: sympy.Expr) -> Parts:
    """Returns the real and imaginary parts. A real expression is returned unchanged, with 0."""

    @functools.cache
    def is_complex(node: sympy.Basic) -> bool:
        return node == IMAGINARY_UNIT or any(map(is_complex, node.args))

    @functools.cache
    def split_node(node: sympy.Expr) -> Parts:
        if not is_complex(node):
            return node, sympy.S.Zero
        if node == IMAGINARY_UNIT:
            return sympy.S.Zero, sympy.S.One
        if node.is_Add:
            real_terms, imaginary_terms = zip(*map(split_node, node.args), strict=True)
            return sympy.Add(*real_terms), sympy.Add(*imaginary_terms)
        if node.is_Mul:
            return functools.reduce(_multiply_parts, map(split_node, node.args))
        if node.is_Pow and node.exp.is_Integer:
            return _raise_to_integer(split_node(node.base), int(node.exp))
        if isinstance(node, where):
            condition, if_true, if_false = node.args
            real, imaginary = zip(split_node(if_true), split_node(if_false), strict=True)
            return where(condition, *real), where(condition, *imaginary)
        raise ResultError("needs a real argument; take re, im, abs or arg of the complex one")

    return split_node(expression)


def apply_to_parts(operator: Callable[[sympy.Expr], sympy.Expr], expression: sympy.Expr) -> sympy.Expr:
    """Applies a real linear operator to a real or complex expression."""
    real, imaginary = split_complex(expression)
    return operator(real) if imaginary == 0 else operator(real) + IMAGINARY_UNIT * operator(imaginary)


def compute_squared_modulus(expression: sympy.Expr) -> sympy.Expr:
    real, imaginary = split_complex(expression)
    return real * real + imaginary * imaginary


def build_complex_power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Returns the principal value of `base^exponent`."""
    if exponent.is_Integer and abs(exponent) <= _MAX_EXPANDED_EXPONENT:
        return base**exponent
    return apply_complex_function("exp", exponent * apply_complex_function("log", base))


def apply_complex_function(name: str, *args: sympy.Expr) -> sympy.Expr:
    """Applies a function in `FUNCTIONS` or `PART_FUNCTIONS` to arguments that may be complex."""
    if name == "pow":
        return build_complex_power(*args)
    real, imaginary = split_complex(args[0])

    def call(function_name: str, *operands: sympy.Expr) -> sympy.Expr:
        return FUNCTIONS[function_name][1](*operands)

    def join(real_part: sympy.Expr, imaginary_part: sympy.Expr) -> sympy.Expr:
        return real_part + IMAGINARY_UNIT * imaginary_part

    match name if len(args) == 1 else None:
        case "re":
            return real
        case "im":
            return imaginary
        case "conj":
            return join(real, -imaginary)
        case "arg":
            return call("atan2", imaginary, real)
        case "abs":
            return build_power(compute_squared_modulus(args[0]), sympy.S.Half)
        case "exp":
            return call("exp", real) * join(call("cos", imaginary), call("sin", imaginary))
        case "log":
            return join(call("log", compute_squared_modulus(args[0])) / 2, call("atan2", imaginary, real))
        case "sqrt":
            return build_complex_power(args[0], sympy.S.Half)
        case "sin":
            return join(call("sin", real) * call("cosh", imaginary), call("cos", real) * call("sinh", imaginary))
        case "cos":
            return join(call("cos", real) * call("cosh", imaginary), -call("sin", real) * call("sinh", imaginary))
        case "sinh":
            return join(call("sinh", real) * call("cos", imaginary), call("cosh", real) * call("sin", imaginary))
        case "cosh":
            return join(call("cosh", real) * call("cos", imaginary), call("sinh", real) * call("sin", imaginary))
        case "tan":
            return apply_complex_function("sin", args[0]) / apply_complex_function("cos", args[0])
        case "tanh":
            return apply_complex_function("sinh", args[0]) / apply_complex_function("cosh", args[0])
    raise ResultError("needs a real argument; take re, im, abs or arg of the complex one")


def _multiply_parts(first: Parts, second: Parts) -> Parts:
    return first[0] * second[0] - first[1] * second[1], first[0] * second[1] + first[1] * second[0]


def _raise_to_integer(base: Parts, exponent: int) -> Parts:
    if exponent < 0:
        real, imaginary = base
        factor = build_power(real * real + imaginary * imaginary, sympy.S.NegativeOne)
        return _raise_to_integer((real * factor, -imaginary * factor), -exponent)
    if exponent == 1:
        return base
    half = _raise_to_integer(base, exponent // 2)
    square = _multiply_parts(half, half)
    return _multiply_parts(square, base) if exponent % 2 else square
