"""The functions that are available in expressions.

Some SymPy functions are replaced by real-valued classes of the same name that SymPy never rewrites. SymPy's
`exp` expands exp(2000*(0.5 - x)) to infinity times zero, its `Abs` and `sign` have complex-valued derivatives,
and its `Max`, `Min` and `Piecewise` have unbounded evaluation time.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import sympy

from pinnspec.symbolic.program import Program
from pinnspec.symbolic.syntax import ResultError

Differentiate = Callable[[sympy.Expr], sympy.Expr]


class RealFunction(sympy.Function):
    """A function that is evaluated for numeric arguments and is otherwise never rewritten."""

    is_real = True
    is_commutative = True

    @classmethod
    def eval(cls, *args: sympy.Basic) -> sympy.Expr | None:
        if all(arg.is_Number for arg in args):
            return convert_to_number(Program([cls(*args, evaluate=False)])({})[0])
        return None

    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        """Returns the derivative, given a function that differentiates an argument. Jumps contribute zero."""
        return sympy.S.Zero

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return self.apply_chain_rule(lambda arg: arg.diff(symbol))

    def _eval_evalf(self, precision: int) -> sympy.Expr | None:
        return convert_to_number(Program([self])({})[0]) if not self.free_symbols else None


class exp(RealFunction):
    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        return self * differentiate(self.args[0])


class sign(RealFunction):
    pass


class floor(RealFunction):
    pass


class Abs(RealFunction):
    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        return sign(self.args[0]) * differentiate(self.args[0])


class where(RealFunction):
    """`where(condition, a, b)` is `a` if the condition is true and `b` otherwise."""

    @classmethod
    def eval(cls, *args: sympy.Basic) -> sympy.Expr | None:
        condition, if_true, if_false = args
        if condition is sympy.true or if_true == if_false:
            return if_true
        return if_false if condition is sympy.false else None

    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        return where(self.args[0], differentiate(self.args[1]), differentiate(self.args[2]))


class Max(RealFunction):
    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        return where(sympy.Ge(*self.args, evaluate=False), *map(differentiate, self.args))


class Min(RealFunction):
    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        return where(sympy.Le(*self.args, evaluate=False), *map(differentiate, self.args))


STEP_FUNCTIONS = (sign, floor, sympy.sign)
"""The piecewise constant functions."""


def convert_to_number(value: float) -> sympy.Expr:
    """Converts a float to a SymPy number. Integers stay exact, so that `u^2.0` is a square."""
    return sympy.Integer(int(value)) if abs(value) < 2**53 and value == int(value) else sympy.Float(value)


def fold_constant(expression: sympy.Expr) -> sympy.Expr:
    """Evaluates a constant expression in floating point. Exact arithmetic would not terminate for 9^9^9."""
    [value] = Program([expression])({})
    if math.isnan(value):
        raise ResultError("is not a real number")
    if math.isinf(value):
        raise ResultError("is too large to be a finite number")
    return convert_to_number(value)


def build_power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if base.is_number and exponent.is_number and (exponent != -1 or base.is_zero):
        if base.is_zero and exponent.is_negative:
            raise ResultError("divides by zero")
        return fold_constant(sympy.Pow(base, exponent, evaluate=False))
    factor, remainder = base.as_coeff_Mul()
    if abs(factor) != 1 and not (exponent.is_Integer and abs(exponent) <= 16):
        base = sympy.Float(factor) * remainder  # SymPy would raise an exact factor to the power exactly.
    return base**exponent


def _make_builder(function: type[sympy.Function]) -> Callable[..., sympy.Expr]:
    """Wraps `function` so that constant calls are folded and no other call is simplified."""

    def build_call(*args: sympy.Expr) -> sympy.Expr:
        call = function(*args, evaluate=False)
        if not all(arg.is_number for arg in args):
            return call
        is_zero = function in (sympy.sin, sympy.cos, sympy.tan) and args[0].has(sympy.pi) and function(*args) == 0
        return sympy.S.Zero if is_zero else fold_constant(call)

    return build_call


def _make_reduction(function: type[sympy.Function]) -> Callable[..., sympy.Expr]:
    return lambda *args: functools.reduce(_make_builder(function), args)


def _build_logarithm(value: sympy.Expr, base: Any = None) -> sympy.Expr:
    log = _make_builder(sympy.log)
    return log(value) if base is None else log(value) * build_power(log(sympy.S(base)), sympy.S.NegativeOne)


def _build_remainder(value: sympy.Expr, modulus: sympy.Expr) -> sympy.Expr:
    return value - modulus * _make_builder(floor)(value * build_power(modulus, sympy.S.NegativeOne))


_SMOOTH_FUNCTION_NAMES = (
    "sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech csch asinh acosh atanh erf erfc"
)
_UNARY = range(1, 2)
_BINARY = range(2, 3)
_VARIADIC = range(2, 33)

FUNCTIONS: dict[str, tuple[range, Callable[..., sympy.Expr]]] = {
    **{name: (_UNARY, _make_builder(getattr(sympy, name))) for name in _SMOOTH_FUNCTION_NAMES.split()},
    "exp": (_UNARY, _make_builder(exp)),
    "log": (range(1, 3), _build_logarithm),
    "log2": (_UNARY, lambda value: _build_logarithm(value, 2)),
    "log10": (_UNARY, lambda value: _build_logarithm(value, 10)),
    "sqrt": (_UNARY, lambda value: build_power(value, sympy.S.Half)),
    "pow": (_BINARY, build_power),
    "atan2": (_BINARY, _make_builder(sympy.atan2)),
    "sigmoid": (_UNARY, lambda value: (1 + _make_builder(sympy.tanh)(value / 2)) / 2),
    "abs": (_UNARY, _make_builder(Abs)),
    "sign": (_UNARY, _make_builder(sign)),
    "heaviside": (_UNARY, lambda value: (1 + _make_builder(sign)(value)) / 2),
    "floor": (_UNARY, _make_builder(floor)),
    "ceil": (_UNARY, lambda value: -_make_builder(floor)(-value)),
    "mod": (_BINARY, _build_remainder),
    "min": (_VARIADIC, _make_reduction(Min)),
    "max": (_VARIADIC, _make_reduction(Max)),
}
"""The scalar functions by name: the valid argument counts, and the function that builds the expression."""

ALIASES = {"ln": "log", "sgn": "sign", "step": "heaviside", "minimum": "min", "maximum": "max", "arctan2": "atan2"}
ALIASES |= {"real": "re", "imag": "im", "conjugate": "conj", "angle": "arg", "tr": "trace"}
ALIASES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}


def normalize_function_name(raw_name: str) -> str:
    return ALIASES.get(raw_name.lower(), raw_name.lower())
