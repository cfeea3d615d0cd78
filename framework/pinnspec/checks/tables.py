"""Detects tables that do not cover the coordinates and parameters at which they are called."""

import functools
from collections.abc import Iterator

import numpy as np
import sympy

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import INTERIOR, Location
from pinnspec.symbolic.table_arguments import list_table_arguments

SAMPLE_POINT_COUNT = 8192
"""Enough to meet the outermost `RANGE_TOLERANCE` of a coordinate's range."""


def check_table_ranges(context: CheckContext) -> Iterator[CheckResult]:
    """Checks the arguments that are known before training. The verdict checks those that depend on the solution."""
    system = context.system
    if not system.tables:
        return
    for term in (*system.equations, *system.conditions):
        yield from check_table_calls(context, [term.left, term.right], term.location, term.loc)
    for field in system.fields:
        if field.constraint is not None:
            loc = ("problem", "fields", field.spec_index, "constraint")
            yield from check_table_calls(context, [field.constraint], INTERIOR, loc)


def check_table_calls(
    context: CheckContext, expressions: list[sympy.Expr], location: Location, loc: KeyPath
) -> Iterator[CheckResult]:
    """Reports, at the key path `loc`, the first call in `expressions` that leaves its table on `location`."""
    inputs = {*context.coordinates, *context.normals, *(parameter.symbol for parameter in context.system.parameters)}
    sample_points = functools.cache(lambda location: context.sample_points(location, SAMPLE_POINT_COUNT))
    for table, index, value, guard, call_location in list_table_arguments(expressions, location):
        if not context.get_symbols(value, guard) <= inputs or is_nonlocal(value, guard):
            continue
        values, is_used = context.evaluate([value, guard], sample_points(call_location))
        excess = np.where((is_used > 0) & np.isfinite(values), table.compute_excess(index, values), 0)
        if excess.max() > 0:
            need = table.describe_excess(index, values[excess.argmax()])
            advice = "Extend the table, or limit the argument with min, max or where."
            yield context.make_error(loc, f"This needs {need}. {advice}")
            return
