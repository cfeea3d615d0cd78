"""Integrals and point values: the expression nodes whose value depends on the fields at other points.

`Program` evaluates these nodes to NaN, since they have no pointwise value. `assembly.nonlocal_batch` evaluates them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import sympy

from pinnspec.symbolic.functions import RealFunction
from pinnspec.symbolic.syntax import ResultError

DUMMY_PREFIX = "@"
"""Starts the name of every integration variable, so that none collides with a declared name."""


class NonlocalOperator(RealFunction):
    """A linear operator on its first argument."""

    is_number = False
    is_nonlocal = True

    @classmethod
    def eval(cls, *args: sympy.Basic) -> sympy.Expr | None:
        return sympy.S.Zero if args[0] == 0 else None

    def with_operand(self, operand: sympy.Expr) -> sympy.Expr:
        """Returns the same operator, applied to `operand`."""
        return self.func(operand, *self.args[1:])

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return _UndefinedDerivative(self) if symbol in self.free_symbols else sympy.S.Zero

    def _eval_evalf(self, precision: int) -> None:
        return None


class _UndefinedDerivative(NonlocalOperator):
    """The result of SymPy's pointwise `diff`. `Differentiator` computes the true derivative along a coordinate."""


class PointValue(NonlocalOperator):
    """`PointValue(body, *arguments)`: a field or derivative symbol, at one argument per coordinate."""

    @property
    def body(self) -> sympy.Expr:
        return self.args[0]

    @property
    def arguments(self) -> tuple[sympy.Expr, ...]:
        return self.args[1:]


class IntervalIntegral(NonlocalOperator):
    """`IntervalIntegral(integrand, variable, low, high)`, where `variable` is a dummy symbol."""

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]

    @property
    def variable(self) -> sympy.Symbol:
        return self.args[1]

    @property
    def limits(self) -> tuple[sympy.Expr, sympy.Expr]:
        return self.args[2], self.args[3]

    @property
    def free_symbols(self) -> set[sympy.Basic]:
        return super().free_symbols - {self.variable}


class RegionIntegral(NonlocalOperator):
    """`RegionIntegral(integrand)`: over the spatial region, in the Cartesian measure of the coordinates."""

    @property
    def integrand(self) -> sympy.Expr:
        return self.args[0]


def is_nonlocal(*expressions: sympy.Basic) -> bool:
    """Returns whether any of `expressions` contains an integral or a point value."""
    return any(expression.has(NonlocalOperator) for expression in expressions)


def make_interval_integral(
    integrand: sympy.Expr, variable: sympy.Symbol, low: sympy.Expr, high: sympy.Expr
) -> sympy.Expr:
    """Binds `variable`. It is renamed to a name that no nested integral uses, so no substitution can capture it."""
    nested_variables = {node.variable for part in (integrand, low, high) for node in part.atoms(IntervalIntegral)}
    depth = 1 + max((int(symbol.name.removeprefix(DUMMY_PREFIX)) for symbol in nested_variables), default=0)
    bound_variable = sympy.Symbol(f"{DUMMY_PREFIX}{depth}", real=True)
    return IntervalIntegral(integrand.xreplace({variable: bound_variable}), bound_variable, low, high)


class CoordinateSubstitution:
    """Evaluates expressions at other arguments, and determines which coordinates they depend on.

    Args:
        coordinates: The coordinate symbols, in axis order.
        spatial_axes: The axes that a `RegionIntegral` integrates over.
        get_field_axes: Returns the axes that a field or derivative symbol depends on; none for other symbols.
    """

    def __init__(
        self,
        coordinates: Sequence[sympy.Symbol],
        spatial_axes: Sequence[int],
        get_field_axes: Callable[[sympy.Symbol], Collection[int]],
    ) -> None:
        self._coordinates = tuple(coordinates)
        self._spatial_axes = frozenset(spatial_axes)
        self._get_field_axes = get_field_axes
        self._free_axes: dict[sympy.Basic, frozenset[int]] = {}

    def get_free_axes(self, expression: sympy.Basic) -> frozenset[int]:
        """Returns the indices of the coordinates that the value of `expression` depends on."""
        if expression not in self._free_axes:
            if expression in self._coordinates:
                axes = frozenset([self._coordinates.index(expression)])
            elif expression.is_Symbol:
                axes = frozenset(self._get_field_axes(expression))
            else:
                operands = expression.arguments if isinstance(expression, PointValue) else expression.args
                axes = frozenset().union(*map(self.get_free_axes, operands))
            self._free_axes[expression] = axes - self._spatial_axes if isinstance(expression, RegionIntegral) else axes
        return self._free_axes[expression]

    def substitute_arguments(self, expression: sympy.Basic, arguments: Mapping[int, sympy.Expr]) -> Any:
        """Returns `expression` with the coordinate of each axis in `arguments` replaced, in the fields too."""
        changed = {axis: value for axis, value in arguments.items() if value != self._coordinates[axis]}
        results: dict[sympy.Basic, sympy.Basic] = {}

        def substitute_node(node: Any) -> sympy.Basic:
            if self.get_free_axes(node).isdisjoint(changed):
                return node
            if node not in results:
                if node in self._coordinates:
                    results[node] = changed[self._coordinates.index(node)]
                elif node.is_Symbol:
                    axes = self.get_free_axes(node)
                    results[node] = PointValue(
                        node,
                        *(changed.get(i, s) if i in axes else sympy.S.Zero for i, s in enumerate(self._coordinates)),
                    )
                elif isinstance(node, PointValue):
                    results[node] = PointValue(node.body, *map(substitute_node, node.arguments))
                elif isinstance(node, RegionIntegral):
                    unbound = {axis: value for axis, value in changed.items() if axis not in self._spatial_axes}
                    self._require_no_capture(*unbound.values())
                    results[node] = RegionIntegral(self.substitute_arguments(node.integrand, unbound))
                else:
                    results[node] = node.func(*map(substitute_node, node.args))
            return results[node]

        return substitute_node(expression)

    def differentiate_operator(
        self, node: NonlocalOperator, axis: int, differentiate: Callable[[sympy.Expr, int], sympy.Expr]
    ) -> sympy.Expr:
        """Returns the derivative of `node` along `axis`, by the chain rule or by Leibniz's rule."""
        if axis not in self.get_free_axes(node):
            return sympy.S.Zero
        if isinstance(node, PointValue):
            factors = [differentiate(argument, axis) for argument in node.arguments]
            return sympy.Add(
                *(factor * node.with_operand(differentiate(node.body, i)) for i, factor in enumerate(factors) if factor)
            )
        derivative = node.with_operand(differentiate(node.args[0], axis))
        if isinstance(node, IntervalIntegral):
            for sign, limit in zip((-1, 1), node.limits, strict=True):
                if (factor := differentiate(limit, axis)) != 0:
                    if any(node.variable in inner.free_symbols for inner in node.integrand.atoms(RegionIntegral)):
                        self._require_no_capture(limit)
                    end_value = node.integrand.xreplace({node.variable: limit})
                    derivative += sign * factor * self._localize_values(end_value)
        return derivative

    def _localize_values(self, expression: sympy.Expr) -> sympy.Expr:
        """Replaces each point value whose arguments are the coordinates themselves by its field."""
        return expression.xreplace(
            {
                node: node.body
                for node in expression.atoms(PointValue)
                if all(node.arguments[axis] == self._coordinates[axis] for axis in self.get_free_axes(node.body))
            }
        )

    def _require_no_capture(self, *values: sympy.Expr) -> None:
        if any(self.get_free_axes(value) & self._spatial_axes for value in values):
            raise ResultError("moves an integral over the region by a spatial coordinate, which that integral binds")
