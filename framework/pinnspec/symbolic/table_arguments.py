"""Lists the values at which expressions call tables, in a form that can be evaluated at points of a location."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sympy

from pinnspec.symbolic.nonlocal_operators import IntervalIntegral, RegionIntegral
from pinnspec.symbolic.system import INTERIOR, Location
from pinnspec.symbolic.tables import Table, TableCall, find_table_calls

_INTERVAL_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
"""The positions between an integral's limits at which its variable is substituted."""


class TableArgument(NamedTuple):
    """Argument `argument_index` of `table` is `value`, at the points of `location` where `guard` is true."""

    table: Table
    argument_index: int
    value: sympy.Expr
    guard: sympy.Basic
    location: Location


def list_table_arguments(expressions: Sequence[sympy.Expr], location: Location) -> list[TableArgument]:
    """Returns the distinct arguments of the table calls in `expressions`, which hold on `location`."""
    calls = find_table_calls(expressions)
    nodes = sympy.Tuple(*expressions).atoms(IntervalIntegral, RegionIntegral) if calls else set()
    integrals = sorted(nodes, key=sympy.default_sort_key)
    arguments: list[TableArgument] = []
    for call, guard in calls:
        is_over_region = any(isinstance(integral, RegionIntegral) and integral.has(call) for integral in integrals)
        for index, value in enumerate(call.args):
            argument = TableArgument(call.table, index, value, guard, INTERIOR if is_over_region else location)
            arguments += _substitute_variables(argument, call, integrals)
    return list(dict.fromkeys(arguments))


def _substitute_variables(
    argument: TableArgument, call: TableCall, integrals: Sequence[sympy.Expr]
) -> Iterator[TableArgument]:
    """Replaces the variables of the integrals around `call` by positions between their limits."""
    symbols = sympy.Tuple(argument.value, argument.guard).free_symbols
    enclosing = [
        integral
        for integral in integrals
        if isinstance(integral, IntervalIntegral) and integral.variable in symbols and integral.has(call)
    ]
    if not enclosing:
        yield argument
    for integral in enclosing:
        low, high = integral.limits
        for fraction in _INTERVAL_FRACTIONS:
            rule = {integral.variable: low + fraction * (high - low)}
            substituted = argument._replace(value=argument.value.xreplace(rule), guard=argument.guard.xreplace(rule))
            yield from _substitute_variables(substituted, call, integrals)
