"""Fields that are defined on a part of the region only: each term holds where all of its fields are defined."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import sympy

from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.location_parser import reject_moving_boundary
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.shape_conditions import close_condition
from pinnspec.symbolic.syntax import MathError, parse_tree
from pinnspec.symbolic.system import INTERIOR, Field, Location, Term


def parse_field_region(scope: Scope, text: str | None) -> sympy.logic.boolalg.Boolean:
    """Returns the condition on the closed set that `text` describes; true for None."""
    if text is None:
        return sympy.true
    condition = scope.evaluate_condition(parse_tree(text))
    reject_moving_boundary(scope, condition, "A field's region")
    scope.validate_dependencies(condition, "A field's region", ("coordinate", "parameter"))
    if condition is sympy.false or condition.has(sympy.Eq, sympy.Ne):
        raise MathError(
            f"The region {quote_text(text)} has no inside. Use inequalities or shapes' names, as in `x < 0.5`. "
            "For a field on a boundary, use `depends`."
        )
    return close_condition(condition)


def get_common_region(fields: Sequence[Field], field_indices: Iterable[int]) -> sympy.logic.boolalg.Boolean:
    """Returns the condition under which all fields at `field_indices` are defined."""
    return sympy.And(*(fields[index].region for index in field_indices))


def restrict_to_field_regions(scope: Scope, fields: Sequence[Field], terms: Sequence[Term]) -> tuple[Term, ...]:
    """Intersects the location of each term with the regions of its fields."""
    declarations = scope.document.spec.problem.fields

    def restrict_term(term: Term) -> Term:
        symbols = scope.get_symbols(term.left) | scope.get_symbols(term.right)
        indices = sorted({derivative.field for derivative in scope.differentiator.filter_derivatives(symbols).values()})
        if (region := get_common_region(fields, indices)) is sympy.true:
            return term
        text = term.location.text
        if term.location is INTERIOR:
            texts = dict.fromkeys(declarations[fields[index].spec_index].region for index in indices)
            text = " and ".join(filter(None, texts))
        components = (replace(part, filter=sympy.And(part.filter, region)) for part in term.location.components)
        return replace(term, location=Location(text, tuple(components)))

    return tuple(map(restrict_term, terms))
