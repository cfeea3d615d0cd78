"""Expands total derivatives down to the fields, subject to limits on expression size and total work."""

import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import sympy

from pinnspec.symbolic.functions import STEP_FUNCTIONS, RealFunction, where
from pinnspec.symbolic.names import TIME
from pinnspec.symbolic.nonlocal_operators import CoordinateSubstitution, IntervalIntegral, NonlocalOperator
from pinnspec.symbolic.syntax import MathError, ResultError
from pinnspec.symbolic.system import Derivative, System

MAX_ORDER = 12
MAX_SIZE = 50_000
"""The maximum node count of one expression, after definitions and derivatives are expanded."""
MAX_DEPTH = 64
MAX_WORK = 20_000
"""The maximum number of operands that are processed for one problem."""


class TooLargeError(MathError):
    """The problem exceeds `MAX_WORK` or another global limit, so parsing cannot continue."""


class ExpressionInfo(NamedTuple):
    """The node count, depth and free symbols of an expression, and whether it contains a discontinuous function."""

    size: int
    depth: int
    symbols: frozenset[sympy.Symbol]
    has_discontinuity: bool


class Differentiator:
    """Differentiates with respect to coordinates, and creates one symbol for each derivative of a field.

    Subexpressions are shared, and every traversal here visits each of them once. SymPy's traversals do not, so
    an expression must be validated by `get_expression_info` before it is used elsewhere.
    """

    def __init__(
        self,
        coordinates: Sequence[sympy.Symbol],
        fields: Sequence[tuple[sympy.Symbol, Collection[int]]],
        reserved_names: Collection[str] = (),
    ) -> None:
        """Initializes the differentiator.

        Args:
            coordinates: The coordinate symbols, in axis order.
            fields: Each field's symbol, with the indices of the coordinates that it depends on.
            reserved_names: Names that no derivative symbol may have.
        """
        self.coordinates = coordinates
        self._fields = fields
        self.derivatives = {symbol: Derivative(i, (0,) * len(coordinates)) for i, (symbol, _) in enumerate(fields)}
        self._symbols = {derivative: symbol for symbol, derivative in self.derivatives.items()}
        self._reserved_names = set(reserved_names)
        self._info_cache: dict[sympy.Basic, ExpressionInfo] = {}
        self._derivative_cache: dict[tuple[sympy.Expr, int], sympy.Expr] = {}
        self._work = 0
        spatial_axes = [axis for axis, symbol in enumerate(coordinates) if symbol.name != TIME]
        self.substitution = CoordinateSubstitution(coordinates, spatial_axes, self._get_field_axes)

    def _get_field_axes(self, symbol: sympy.Symbol) -> Collection[int]:
        return self._fields[self.derivatives[symbol].field][1] if symbol in self.derivatives else ()

    @classmethod
    def from_system(cls, system: System) -> Self:
        """Creates a differentiator with a full work budget that reuses the derivative symbols of `system`."""
        fields = [(field.symbol, field.depends) for field in system.fields]
        coordinates = [axis.symbol for axis in system.coordinates]
        constants = [parameter.symbol for parameter in system.parameters] + [
            unknown.symbol for unknown in system.unknowns
        ]
        records = [record for term in (*system.equations, *system.conditions) for record in term.piecewise_derivatives]
        known_derivatives = {**system.derivatives, **dict(pair for record in records for pair in record.derivatives)}
        reserved_names = [symbol.name for symbol in (*known_derivatives, *coordinates, *constants)]
        differentiator = cls(coordinates, fields, reserved_names)
        differentiator.derivatives |= known_derivatives
        differentiator._symbols |= {derivative: symbol for symbol, derivative in known_derivatives.items()}
        return differentiator

    def filter_derivatives(self, symbols: Collection[sympy.Symbol]) -> dict[sympy.Symbol, Derivative]:
        """Returns the entries of `derivatives` whose symbol is in `symbols`, in creation order."""
        return {symbol: derivative for symbol, derivative in self.derivatives.items() if symbol in symbols}

    def charge_work_budget(self, work: int) -> None:
        """Adds `work` to the total, and raises TooLargeError if the total exceeds `MAX_WORK`."""
        self._work += work
        if self._work > MAX_WORK:
            raise TooLargeError(
                "The problem is too large once its definitions and derivatives are written out. "
                "Give a repeated or highly differentiated part a field and an equation of its own."
            )

    def get_expression_info(self, expression: sympy.Basic) -> ExpressionInfo:
        """Returns the cached properties of `expression`.

        Raises:
            ResultError: It exceeds `MAX_SIZE` or `MAX_DEPTH`, or contains a number that is not a finite float.
        """
        if expression not in self._info_cache:
            self.charge_work_budget(len(expression.args))
            child_infos = [self.get_expression_info(arg) for arg in expression.args]
            if not child_infos:
                _validate_atom(expression)
            symbols = frozenset([expression] if expression.is_Symbol else ()).union(
                *(child.symbols for child in child_infos)
            )
            info = ExpressionInfo(
                1 + sum(child.size for child in child_infos),
                1 + max((child.depth for child in child_infos), default=0),
                symbols - {expression.variable} if isinstance(expression, IntervalIntegral) else symbols,
                isinstance(expression, (where, *STEP_FUNCTIONS))
                or any(child.has_discontinuity for child in child_infos),
            )
            if info.size > MAX_SIZE or info.depth > MAX_DEPTH:
                raise ResultError(
                    "is too large or too deeply nested once its definitions and derivatives are written out"
                )
            self._info_cache[expression] = info
        return self._info_cache[expression]

    def get_symbol(self, derivative: Derivative) -> sympy.Symbol:
        """Returns the symbol of `derivative`, and creates it on first use."""
        if derivative not in self._symbols:
            if sum(derivative.orders) > MAX_ORDER:
                raise ResultError(f"has a derivative of order above {MAX_ORDER}")
            suffix = "".join(axis.name * order for axis, order in zip(self.coordinates, derivative.orders, strict=True))
            name = f"{self._fields[derivative.field][0].name}_{suffix}"
            while name in self._reserved_names:
                name += "'"
            self._reserved_names.add(name)
            self._symbols[derivative] = sympy.Symbol(name, real=True)
            self.derivatives[self._symbols[derivative]] = derivative
        return self._symbols[derivative]

    def differentiate(self, expression: sympy.Expr, axis: int) -> sympy.Expr:
        """Returns the total derivative with respect to the coordinate with index `axis`."""
        key = (expression, axis)
        if key not in self._derivative_cache:
            self.charge_work_budget(1)
            self._derivative_cache[key] = self._compute_derivative(expression, axis)
            self.get_expression_info(self._derivative_cache[key])
        return self._derivative_cache[key]

    def differentiate_by_orders(self, expression: sympy.Expr, orders: Sequence[int]) -> sympy.Expr:
        """Differentiates `orders[i]` times with respect to coordinate i."""
        for axis, order in enumerate(orders):
            for _ in range(order):
                expression = self.differentiate(expression, axis)
        return expression

    def _compute_derivative(self, expression: sympy.Expr, axis: int) -> sympy.Expr:
        symbols = self.get_expression_info(expression).symbols
        if self.coordinates[axis] not in symbols and symbols.isdisjoint(self.derivatives):
            return sympy.S.Zero
        if expression.is_Symbol:
            return self._differentiate_symbol(expression, axis)
        if isinstance(expression, NonlocalOperator):
            return self.substitution.differentiate_operator(expression, axis, self.differentiate)
        if isinstance(expression, RealFunction):
            return expression.apply_chain_rule(lambda arg: self.differentiate(arg, axis))
        if isinstance(expression, STEP_FUNCTIONS):
            return sympy.S.Zero
        args = expression.args
        inner_derivatives = {
            i: derivative for i, arg in enumerate(args) if (derivative := self.differentiate(arg, axis)) != 0
        }
        if expression.is_Add:
            self.charge_work_budget(
                sum(len(derivative.args) for derivative in inner_derivatives.values() if derivative.is_Add) // 2
            )
            return sympy.Add(*inner_derivatives.values())
        self.charge_work_budget(len(args) * len(inner_derivatives))
        if expression.is_Mul:
            return sympy.Add(
                *[sympy.Mul(*args[:i], derivative, *args[i + 1 :]) for i, derivative in inner_derivatives.items()]
            )
        return sympy.Add(
            *[_compute_outer_derivative(expression, i) * derivative for i, derivative in inner_derivatives.items()]
        )

    def _differentiate_symbol(self, symbol: sympy.Symbol, axis: int) -> sympy.Expr:
        if symbol not in self.derivatives:
            return sympy.S.One
        field = self.derivatives[symbol].field
        orders = self.derivatives[symbol].orders
        if axis not in self._fields[field][1]:
            return sympy.S.Zero
        return self.get_symbol(Derivative(field, tuple(order + (i == axis) for i, order in enumerate(orders))))


def _compute_outer_derivative(expression: sympy.Expr, index: int) -> sympy.Expr:
    """Returns the derivative of a power or a function with respect to its argument at `index`."""
    if not expression.is_Pow:
        return expression.fdiff(index + 1)
    base, exponent = expression.args
    return exponent * base ** (exponent - 1) if index == 0 else expression * sympy.log(base, evaluate=base.is_number)


def _validate_atom(atom: sympy.Basic) -> None:
    if atom in (sympy.I, sympy.nan):
        raise ResultError("is not a real number")
    if atom in (sympy.zoo, sympy.oo, -sympy.oo):
        raise ResultError("is not finite")
    if atom.is_Number and atom != 0:
        sizes = [abs(atom.p), atom.q] if atom.is_Rational else [abs(float(atom))]
        if not all(0 < size <= sys.float_info.max for size in sizes):
            raise ResultError("holds a number that is too large or too small to compute with")
