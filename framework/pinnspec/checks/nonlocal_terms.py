"""Checks that integrals and point values need the fields only inside the domain."""

from collections.abc import Iterable, Iterator

import numpy as np

from pinnspec.checks.check_context import CheckContext, CheckResult, SamplePoints
from pinnspec.problem.nonlocal_expansion import NonlocalPlan, expand_plan
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import Term

MAX_NESTED_INTEGRALS = 3
_ROW_COUNT = 24
_ORDER = 6
_TOLERANCE = 1e-6
"""How far outside the region a point may lie, as a fraction of the box."""


def check_nonlocal_points(context: CheckContext) -> Iterator[CheckResult]:
    """Reports each term that needs a field outside the domain, where no equation determines it."""
    if is_nonlocal(*(condition.residual for condition in context.system.interface_conditions)):
        yield context.make_error(
            ("problem", "equations"),
            "A flux across a jump in a coefficient cannot contain an integral or a point value. Move that out of the "
            "derivative, or give it a field and an equation of its own.",
        )
    for term in (*context.system.equations, *context.system.conditions):
        if not is_nonlocal(term.left, term.right):
            continue
        plan = NonlocalPlan(context.system, [term.residual], context.system.derivatives)
        if _get_depth(plan) > MAX_NESTED_INTEGRALS:
            yield context.make_error(term.loc, f"Integrals may be nested {MAX_NESTED_INTEGRALS} deep.")
        elif message := _describe_outside_point(context, term, plan):
            yield context.make_error(term.loc, message)


def allow_nonlocal_conditions(context: CheckContext, results: Iterable[CheckResult]) -> Iterator[CheckResult]:
    """Drops the reports of missing conditions if a term such as `integral(u) = 1` may replace a condition.

    Such a term has no location at which to count it. The error estimate detects a solution that is not unique.
    """
    if not any(
        _is_nonlocal_condition(context, term) for term in (*context.system.equations, *context.system.conditions)
    ):
        yield from results


def _is_nonlocal_condition(context: CheckContext, term: Term) -> bool:
    """Returns whether `term` is nonlocal and is constant along some coordinate of its fields."""
    if not is_nonlocal(term.left, term.right):
        return False
    field_axes = {axis for field in context.get_field_indices(term) for axis in context.system.fields[field].depends}
    return not field_axes <= context.differentiator.substitution.get_free_axes(term.residual)


def _get_depth(plan: NonlocalPlan) -> int:
    return max((1 + _get_depth(integrand) for _, integrand in plan.integrals.values()), default=0)


def _describe_outside_point(context: CheckContext, term: Term, plan: NonlocalPlan) -> str | None:
    system = context.system
    points = context.get_points(term.location)
    extreme_rows = [*points.x.argmin(axis=0), *points.x.argmax(axis=0)]
    points = points[np.unique([*extreme_rows, *range(_ROW_COUNT)])]
    values = dict(zip(context.coordinates, points.x.T, strict=True))
    values |= zip((parameter.symbol for parameter in system.parameters), points.parameters.T, strict=True)
    values |= {normal: points.normal[:, axis] for normal, axis in context.normals.items()}
    root = expand_plan(plan, context.geometry, {key: array[None] for key, array in values.items()}, _ORDER)
    for expansion in root.iterate_expansions():
        for index, evaluation in enumerate(expansion.plan.evaluations):
            fields = [system.fields[field] for field in sorted(context.get_field_indices(*evaluation.expressions))]
            x, parameters, _ = expansion.get_points(index)
            x = x.reshape(-1, len(system.coordinates))
            parameters = parameters.reshape(len(x), len(system.parameters))
            low, high = context.geometry.get_bounds(parameters)
            is_inside = (abs(x - (low + high) / 2) <= (0.5 + _TOLERANCE) * (high - low)).all(axis=1)
            if any(set(context.normals.values()) <= set(field.depends) for field in fields):
                is_inside &= context.geometry.contains_points(x, parameters, _TOLERANCE)
            if fields and not is_inside.all():
                row = int(is_inside.argmin())
                point_text = context.format_point(SamplePoints(x, x, parameters), row)
                hint = ""
                if system.time is not None and x[row, system.time] < low[row, system.time]:
                    example = f"t <= {low[row, system.time]:g}: {fields[0].symbol} = 1"
                    hint = f" Give the history as a condition, such as {quote_text(example)}."
                names = format_list(field.symbol for field in fields)
                return f"{quote_text(term.text)} needs {names} at {point_text}, which is outside the domain.{hint}"
    return None
