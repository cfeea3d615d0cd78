"""Derives the conditions that the equations imply where a coefficient jumps under a derivative.

Across a surface with normal n, the derivative of F along axis a contains n_a [F] times a delta function, where [F] is
the jump of F. An equation holds across the surface if its delta functions cancel, which is continuity of the flux. A
delta function cannot be differentiated again, so whatever is differentiated twice must be continuous itself.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy

from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.functions import STEP_FUNCTIONS, floor
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.system import Coordinate, Derivative, InterfaceCondition, Term

SIDE_OFFSET = 1e-8
"""The distance from an interface, as a fraction of the bounding box, at which a side is identified."""


class _Delta(NamedTuple):
    """The delta function in the derivative of `operand` along `axis`; `nested` are those that `operand` contained."""

    operand: sympy.Expr
    axis: int
    nested: tuple[sympy.Symbol, ...]


class DeltaScope(Scope):
    """A scope in which each spatial derivative also contains a symbol for its delta function."""

    def __init__(self, document: Document) -> None:
        self.deltas: dict[sympy.Symbol, _Delta] = {}
        self._delta_symbols: dict[_Delta, sympy.Symbol] = {}
        super().__init__(document)

    def differentiate(self, value: sympy.Expr, axis: int, target: ast.expr, operator: str) -> sympy.Expr:
        if self.is_complex(value):
            return super().differentiate(value, axis, target, operator)
        nested = self.list_deltas(value)
        operand = value.xreplace(dict.fromkeys(nested, sympy.S.Zero))
        derivative = super().differentiate(operand, axis, target, operator)
        if axis in self.names.normals:
            return (
                derivative + self._get_symbol(_Delta(operand, axis, nested))
                if nested or self._may_jump(operand)
                else derivative
            )
        for symbol in nested:
            delta = self.deltas[symbol]
            rate = delta._replace(operand=self.differentiator.differentiate(delta.operand, axis))
            derivative += value.diff(symbol) * self._get_symbol(rate)
        return derivative

    def list_deltas(self, expression: sympy.Expr) -> tuple[sympy.Symbol, ...]:
        symbols = self.get_symbols(expression)
        return tuple(symbol for symbol in self.deltas if symbol in symbols)

    def _may_jump(self, operand: sympy.Expr) -> bool:
        info = self.differentiator.get_expression_info(operand)
        return info.has_discontinuity or not info.symbols.isdisjoint(self.differentiator.derivatives)

    def _get_symbol(self, delta: _Delta) -> sympy.Symbol:
        symbol = self._delta_symbols.setdefault(delta, sympy.Symbol(f"delta({len(self.deltas)})", real=True))
        self.deltas[symbol] = delta
        return symbol


def has_spatial_switch(coordinates: Sequence[Coordinate], equations: Sequence[Term]) -> bool:
    """Returns whether some equation differentiates a piecewise expression in space."""
    records = (record for term in equations for record in term.piecewise_derivatives)
    return any(coordinates[record.axis].normal is not None for record in records)


def derive_interface_conditions(
    scope: DeltaScope, coordinates: Sequence[Coordinate], equations: Sequence[Term]
) -> tuple[InterfaceCondition, ...]:
    """Returns the continuity conditions, then the flux conditions, of `equations` that were parsed in `scope`."""
    continuous: dict[sympy.Expr, int] = {}
    for index, equation in enumerate(equations):
        for operand in _iterate_nested_operands(scope, scope.list_deltas(equation.residual)):
            continuous.setdefault(operand, index)
    builder = _ConditionBuilder(scope, coordinates, equations)
    conditions = [builder.build_continuity(operand, index) for operand, index in continuous.items()]
    for index, equation in enumerate(equations):
        symbols = scope.list_deltas(equation.residual)
        zeros = dict.fromkeys(symbols, sympy.S.Zero)
        summands = [
            (equation.residual.diff(symbol).xreplace(zeros), scope.deltas[symbol])
            for symbol in symbols
            if scope.deltas[symbol].operand not in continuous
        ]
        if summands:
            conditions.append(builder.build_flux_balance(summands, index))
    return tuple(condition for condition in conditions if condition.residual != 0)


def _iterate_nested_operands(scope: DeltaScope, symbols: Sequence[sympy.Symbol]) -> Iterator[sympy.Expr]:
    for symbol in symbols:
        nested = scope.deltas[symbol].nested
        yield from _iterate_nested_operands(scope, nested)
        yield from (scope.deltas[inner].operand for inner in nested)


class _ConditionBuilder:
    """Writes expressions on the two sides of an interface. The normal points from the first side to the second."""

    def __init__(self, scope: DeltaScope, coordinates: Sequence[Coordinate], equations: Sequence[Term]) -> None:
        self._scope = scope
        self._coordinates = coordinates
        self._equations = equations
        self._derivatives: dict[sympy.Symbol, Derivative] = {}

    def build_continuity(self, operand: sympy.Expr, equation_index: int) -> InterfaceCondition:
        differentiator = self._scope.differentiator
        derivatives = differentiator.filter_derivatives(self._scope.get_symbols(operand)).values()
        is_moment = differentiator.get_expression_info(operand).has_discontinuity and any(
            derivative.orders[axis] for derivative in derivatives for axis in self._scope.names.normals
        )
        error = None
        if is_moment and len(self._scope.names.normals) > 1:
            error = (
                f"{quote_text(self._equations[equation_index].text)} differentiates a flux with a jump twice, which is "
                "supported in one spatial dimension only. Give the flux a field and a second-order equation of its own."
            )
        name = f"jump of {operand}" if operand.is_Symbol else f"jump in {self._equations[equation_index].name}"
        residual = self._evaluate_on_side(operand, 1) - self._evaluate_on_side(operand, -1)
        return InterfaceCondition(name, equation_index, residual, dict(self._derivatives), False, (), error)

    def build_flux_balance(
        self, summands: Sequence[tuple[sympy.Expr, _Delta]], equation_index: int
    ) -> InterfaceCondition:
        residual = sympy.S.Zero
        multipliers = []
        for multiplier, delta in summands:
            multipliers.append((self._evaluate_on_side(multiplier, -1), self._shift_switches(multiplier, 1)))
            jump = self._evaluate_on_side(delta.operand, 1) - self._evaluate_on_side(delta.operand, -1)
            residual += multipliers[-1][0] * self._coordinates[delta.axis].normal * jump
        name = f"flux of {self._equations[equation_index].name}"
        return InterfaceCondition(
            name, equation_index, residual, dict(self._derivatives), True, tuple(multipliers), None
        )

    def _evaluate_on_side(self, expression: sympy.Expr, side: int) -> sympy.Expr:
        """Returns `expression` behind the interface for `side` -1, and ahead of it for 1."""
        derivatives = self._scope.differentiator.filter_derivatives(self._scope.get_symbols(expression))
        self._derivatives |= derivatives
        expression = self._shift_switches(expression, side)
        if side < 0:
            return expression
        replacements = {symbol: sympy.Symbol(f"@{symbol}+", real=True) for symbol in derivatives}
        field_count = len(self._scope.names.fields)
        for symbol, derivative in derivatives.items():
            self._derivatives[replacements[symbol]] = replace(derivative, field=derivative.field + field_count)
        return expression.xreplace(replacements)

    def _shift_switches(self, expression: sympy.Expr, side: int) -> sympy.Expr:
        shifts = {}
        for axis in self._coordinates:
            if axis.normal is not None:
                length = axis.high - axis.low
                shifted = axis.symbol + side * SIDE_OFFSET * length * axis.normal
                shifts[axis.symbol] = (
                    shifted - length * floor((shifted - axis.low) / length) if axis.periodic else shifted
                )

        def shift_switch(switch: sympy.Basic) -> sympy.Basic:
            return switch.func(*(argument.xreplace(shifts) for argument in switch.args), evaluate=False)

        return expression.xreplace(
            {switch: shift_switch(switch) for switch in expression.atoms(sympy.Rel, *STEP_FUNCTIONS)}
        )
