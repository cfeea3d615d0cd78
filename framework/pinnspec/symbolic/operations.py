"""The array operations of compiled expressions, for NumPy and torch."""

import functools
import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

import numpy as np

Operation = Callable[..., Any]


class NumericFunction(Protocol):
    """A function that is defined by data, such as a table's spline or the distance to a mesh."""

    def evaluate(self, xp: ModuleType, *arguments: Any) -> Any: ...


OPERATORS: dict[str, Operation] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": operator.pow,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
"""Operations for which the Python operator is the fastest way to combine arrays and Python scalars."""

_SCIPY_FUNCTIONS = ("erf", "erfc")


def get_array_operation(name: str, xp: ModuleType) -> Operation:
    """Returns the operation for operands that include an array. NumPy and torch use the same names."""
    return OPERATORS.get(name) or _get_function(name, xp)


def get_scalar_operation(name: str) -> Operation:
    """Returns the operation for Python scalars. It returns inf or NaN where Python's operator would raise."""
    function = _get_function(name, np)
    return lambda *numbers: function(*numbers).item()


def get_numeric_operation(function: NumericFunction, xp: ModuleType | None) -> Operation:
    """Returns the evaluation of `function` on arrays of `xp`, or on Python scalars if `xp` is None."""
    if xp is None:
        return lambda *numbers: function.evaluate(np, *numbers).item()
    return functools.partial(function.evaluate, xp)


def as_tensor(number: float | bool, like: Any) -> Any:
    """Converts a Python scalar to a tensor with the device of `like` and, unless it is a bool, its dtype."""
    return like.new_full((), number) > 0 if isinstance(number, bool) else like.new_full((), number)


def _get_function(name: str, xp: ModuleType) -> Operation:
    if xp is np and name in _SCIPY_FUNCTIONS:
        from scipy import special  # Slow to import, and few problems need it.

        return getattr(special, name)
    return getattr(xp, name)


def get_safe_operand(name: str) -> float | None:
    """Returns an operand for which the operation and its gradient are finite; None if all operands are safe."""
    if name == "acosh":
        return math.e
    partial_operations = ("divide", "pow", "sqrt", "log", "exp", "sinh", "cosh", "asin", "acos", "atanh", "atan2")
    return 0.5 if name in partial_operations else None
