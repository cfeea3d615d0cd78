"""Builds the real fields of a problem, with their hard constraints."""

import ast

import sympy

from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.problem import FieldOptions
from pinnspec.symbolic import functions
from pinnspec.symbolic.names import attach_source_location
from pinnspec.symbolic.passes.field_regions import parse_field_region
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, format_tree, normalize_name, parse_tree, split_equalities
from pinnspec.symbolic.system import NETWORK, Field


def build_fields(scope: Scope) -> tuple[Field, ...]:
    """Returns one field per declaration; two for a complex one."""
    fields: list[Field] = []
    for spec_index, options in enumerate(scope.document.spec.problem.fields):
        depends = scope.depends[len(fields)]
        with attach_source_location(scope.document, ("problem", "fields", spec_index, "constraint")):
            constraints = _build_constraints(scope, options, depends)
        with attach_source_location(scope.document, ("problem", "fields", spec_index, "region")):
            region = parse_field_region(scope, options.region)
        for constraint in constraints:
            fields.append(Field(scope.names.fields[len(fields)], depends, constraint, spec_index, region))
    return tuple(fields)


def _build_constraints(scope: Scope, options: FieldOptions, depends: tuple[int, ...]) -> list[sympy.Expr | None]:
    """Returns the constraint of each real field of one declaration."""
    if options.constraint is None:
        return [None, None] if options.complex else [functions.exp(NETWORK) if options.positive else None]
    name = normalize_name(options.name)
    tree = parse_tree(options.constraint)
    if isinstance(tree, ast.Compare):
        [(left, tree), *extra_equalities] = split_equalities(tree)
        if extra_equalities or format_tree(left) != name:
            raise MathError(f"The constraint of {quote_text(name)} must start with `{name} =`.")
    constraints = _split_constraint(scope, tree) if options.complex else [scope.evaluate_real(tree)]
    for constraint in constraints:
        scope.validate_dependencies(constraint, "A constraint", (NETWORK.name, "coordinate", "parameter"))
        if NETWORK not in scope.get_symbols(constraint):
            raise MathError(f"A constraint gives the field in terms of `network`, as in `{name} = x*network`.")
        for axis, coordinate in enumerate(scope.names.coordinates):
            if axis not in depends and coordinate in scope.get_symbols(constraint):
                raise MathError(
                    f"The constraint contains {quote_text(coordinate)}, which {quote_text(name)} does not depend on."
                )
    return constraints


def _split_constraint(scope: Scope, tree: ast.expr) -> list[sympy.Expr]:
    """Splits `g + f*network`, with complex g and real f. Each part then depends on one output of the network."""
    real, imaginary = scope.split_parts(scope.evaluate_scalar(tree), format_tree(tree))
    factor = real.diff(NETWORK)
    if imaginary.has(NETWORK) or factor.has(NETWORK):
        raise MathError("The constraint of a complex field must have the form `g + f*network`, with a real factor f.")
    return [real, imaginary + factor * NETWORK]
