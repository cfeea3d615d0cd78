"""Converts the conditions that a field's hard constraint enforces into terms for the other checks."""

import contextlib
from collections.abc import Iterator

import numpy as np
import sympy

from pinnspec.analysis.field_structure import get_network_sensitivity, get_representative_value
from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.syntax import MathError
from pinnspec.symbolic.system import INTERIOR, LocationComponent, Term

_MAX_FIXED_ORDERS = 4


def derive_constraint_conditions(context: CheckContext) -> list[Term]:
    """Returns the conditions that constraints enforce on a whole face of the box, a time bound or a shape."""
    terms = []
    for field in context.system.fields:
        if field.constraint is None or not context.get_symbols(sensitivity := get_network_sensitivity(field)):
            continue
        loc = ("problem", "fields", field.spec_index, "constraint")
        text = str(context.document.spec.problem.fields[field.spec_index].constraint)
        for name, component, axis, order_count in _iterate_fixed_components(context, sensitivity):
            location = context.get_canonical_location([component], name)
            sides = (field.symbol, get_representative_value(field))
            with contextlib.suppress(MathError):
                for order in range(order_count):
                    if order:
                        sides = tuple(context.differentiator.differentiate(side, axis) for side in sides)
                    terms.append(
                        Term(text, text, context.document.get_line_number(loc), location, sides[0], sides[1], 1.0, loc)
                    )
    return terms


def check_positivity(context: CheckContext) -> Iterator[CheckResult]:
    """Reports conditions that assign a negative value to a field declared `positive`."""
    options = context.document.spec.problem.fields
    positive_symbols = {field.symbol for field in context.system.fields if options[field.spec_index].positive}
    for term in context.system.conditions:
        if term.left in positive_symbols and not context.get_derivatives(term.right) and not context.system.unknowns:
            points = context.get_points(term.location)
            [values], [interior_values] = (
                context.evaluate([term.right], sample) for sample in (points, context.get_points(INTERIOR))
            )
            if len(
                negative_rows := np.flatnonzero(values < -1e-9 * np.nan_to_num(abs(interior_values), posinf=0).max())
            ):
                point_text = context.format_point(points, negative_rows[0])
                message = f"{quote_text(term.text)} contradicts `positive`: it is negative at {point_text}."
                yield context.make_error(term.loc, message)


def _iterate_fixed_components(
    context: CheckContext, sensitivity: sympy.Expr
) -> Iterator[tuple[str, LocationComponent, int, int]]:
    """Yields (name, component, normal axis, number of fixed derivative orders) where `sensitivity` vanishes."""
    zero_tolerance = 1e-10 * np.median(abs(context.evaluate([sensitivity], context.get_points(INTERIOR))))
    for shape in context.system.shapes:
        component = LocationComponent((shape.name,))
        if (points := context.find_points(component)) and (
            abs(context.evaluate([sensitivity], points)) <= zero_tolerance
        ).all():
            yield shape.name, component, 0, 1
    for axis, coordinate in enumerate(context.system.coordinates):
        for bound, inward_fraction in ((coordinate.low, 1e-5), (coordinate.high, -1e-5)):
            component = LocationComponent(slices=((axis, bound),))
            if coordinate.symbol not in context.get_symbols(sensitivity) or not (
                points := context.find_points(component)
            ):
                continue
            on_bound, at_one_step, at_two_steps = (
                abs(context.evaluate([sensitivity], context.shift_points(points, axis, step_count * inward_fraction)))
                for step_count in range(3)
            )
            if (on_bound <= zero_tolerance).all():
                vanishing_order = np.nan_to_num(np.median(np.log2(at_two_steps / at_one_step)), nan=1.0)
                name = (
                    f"{coordinate.symbol} = {float(bound):g}" if bound.is_Number else f"{coordinate.symbol} = {bound}"
                )
                yield name, component, axis, int(np.clip(np.ceil(vanishing_order - 0.05), 1, _MAX_FIXED_ORDERS))
