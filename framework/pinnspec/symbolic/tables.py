"""Tables as SymPy functions, and queries on the table calls in an expression."""

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy

from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.functions import Differentiate, RealFunction, fold_constant, where
from pinnspec.symbolic.splines import Spline
from pinnspec.symbolic.syntax import ResultError

RANGE_TOLERANCE = 1e-3
"""How far an argument may lie beyond a table, as a fraction of its range. It allows for rounded bounds."""


class Table:
    """A named function that interpolates values on a grid.

    Args:
        name: The name in expressions.
        arguments: The name of each argument.
        axes: Per argument, the increasing grid points.
        values: The values on the grid; one dimension per argument.
        degree: 0 for nearest-neighbour, 1 for linear and 3 for cubic interpolation.
    """

    def __init__(
        self, name: str, arguments: Sequence[str], axes: Sequence[np.ndarray], values: np.ndarray, degree: int
    ) -> None:
        self.name = name
        self.arguments = tuple(arguments)
        self.axes = tuple(axes)
        self.values = values
        self.degree = degree
        self._functions: dict[tuple[int, ...], type[TableCall]] = {}
        self.function = self.get_function(Spline.from_grid(axes, values, degree))

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the name and the interpolant, independent of the file's formatting and row order."""
        digest = hashlib.sha256(f"{self.name} {self.degree} {self.values.shape}".encode())
        for array in (*self.axes, self.values):
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()

    def get_function(self, spline: Spline) -> type["TableCall"]:
        """Returns the SymPy function for the interpolant or one of its derivatives."""
        if spline.orders not in self._functions:
            attributes = {"table": self, "spline": spline, "derivatives": {}}
            self._functions[spline.orders] = type(f"table {self.name} {spline.orders}", (TableCall,), attributes)
        return self._functions[spline.orders]

    def build_call(self, *arguments: sympy.Expr) -> sympy.Expr:
        """Applies the table. Raises ResultError if a constant argument is out of range."""
        arguments = tuple(fold_constant(argument) if argument.is_number else argument for argument in arguments)
        for index, argument in enumerate(arguments):
            if argument.is_number and self.compute_excess(index, np.array(float(argument))) > 0:
                raise ResultError(f"needs {self.describe_excess(index, float(argument))}")
        return self.function(*arguments)

    def compute_excess(self, argument: int, values: np.ndarray) -> np.ndarray:
        """Returns how far each value lies beyond the tolerated range of an argument; negative inside it."""
        points = self.axes[argument]
        margins = np.full(2, RANGE_TOLERANCE * (points[-1] - points[0]))
        if self.degree == 0:  # The points may be the centres of cells.
            margins += np.diff(points)[[0, -1]] / 2
        return np.maximum(points[0] - margins[0] - values, values - points[-1] - margins[1])

    def describe_excess(self, argument: int, value: float) -> str:
        points = self.axes[argument]
        return (
            f"{quote_text(self.name)} at {self.arguments[argument]} = {value:.6g}, "
            f"outside the table's range [{points[0]:.6g}, {points[-1]:.6g}]"
        )


class TableCall(RealFunction):
    """A call of a table, or of one of its derivatives. `Table.get_function` creates a subclass for each."""

    table: ClassVar[Table]
    spline: ClassVar[Spline]
    derivatives: ClassVar[dict[int, type["TableCall"]]]
    """The partial derivatives that have been needed, by argument index."""

    def apply_chain_rule(self, differentiate: Differentiate) -> sympy.Expr:
        terms = []
        for index, argument in enumerate(self.args):
            if self.spline.degrees[index] and (inner_derivative := differentiate(argument)) != 0:
                if index not in self.derivatives:
                    self.derivatives[index] = self.table.get_function(self.spline.differentiate(index))
                terms.append(self.derivatives[index](*self.args) * inner_derivative)
        return sympy.Add(*terms)

    def list_jump_arguments(self) -> list[sympy.Expr]:
        """Returns the arguments in which this function is discontinuous."""
        return [
            argument
            for index, argument in enumerate(self.args)
            if self.spline.degrees[index] == 0 and len(self.spline.get_breakpoints(index))
        ]

    def _sympystr(self, printer: Any) -> str:
        orders = self.spline.orders
        suffix = "'" * orders[0] if len(orders) == 1 else str(list(orders)).replace(" ", "") * any(orders)
        return f"{self.table.name}{suffix}({printer.stringify(self.args, ', ')})"


def find_table_calls(expressions: Iterable[sympy.Basic]) -> list[tuple[TableCall, sympy.Basic]]:
    """Returns each table call, with the condition under which the enclosing `where` branches use it."""
    visited: set[tuple[sympy.Basic, sympy.Basic]] = set()

    def iterate_calls(node: sympy.Basic, guard: sympy.Basic) -> Iterator[tuple[TableCall, sympy.Basic]]:
        if (node, guard) in visited:
            return
        visited.add((node, guard))
        if isinstance(node, TableCall):
            yield node, guard
        guards = [guard] * len(node.args)
        if isinstance(node, where):
            guards[1:] = [sympy.And(guard, node.args[0]), sympy.And(guard, sympy.Not(node.args[0]))]
        for argument, argument_guard in zip(node.args, guards, strict=True):
            yield from iterate_calls(argument, argument_guard)

    return [call for expression in expressions for call in iterate_calls(expression, sympy.true)]


def find_breakpoints(expressions: Iterable[sympy.Basic], coordinate: sympy.Symbol, max_order: int = 1) -> np.ndarray:
    """Returns the sorted values of `coordinate` at which tables make the expressions non-smooth.

    Only arguments of the form a*coordinate + b, with numbers a and b, are considered. The values are not restricted to
    the domain.

    Args:
        expressions: For example, the residuals of all terms.
        coordinate: The coordinate's symbol.
        max_order: The highest derivative whose jumps count: 0 for jumps, 1 for kinks too, 3 for all spline knots.
    """
    breakpoints = [np.empty(0)]
    for call, _ in find_table_calls(expressions):
        for index, argument in enumerate(call.args):
            if call.spline.degrees[index] <= max_order and argument.free_symbols == {coordinate}:
                rate = argument.diff(coordinate)
                if rate.is_number and rate != 0:
                    offset = float(argument.subs(coordinate, 0))
                    breakpoints.append((call.spline.get_breakpoints(index) - offset) / float(rate))
    return np.unique(np.concatenate(breakpoints))
