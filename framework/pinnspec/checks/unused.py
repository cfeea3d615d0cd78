"""Declared names that the problem does not use."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.spec.message_formatting import format_suggestion, quote_text
from pinnspec.spec.overrides import is_overridden
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.syntax import MathError, parse_tree


def check_unused_names(context: CheckContext) -> Iterator[CheckResult]:
    document = context.document
    system = context.system
    names = SymbolTable(document)
    term_symbols = context.get_symbols(*system.equations, *system.conditions)
    for unknown in system.unknowns:
        if unknown.symbol not in term_symbols:
            message = (
                f"No equation or condition holds the unknown {quote_text(unknown.symbol)}, so nothing determines it."
            )
            yield context.make_error(names.locs[unknown.symbol.name], message)
    region_names = {symbol.name for symbol in system.region.free_symbols}
    region_names |= context.geometry.parametric_region.material_shapes
    for shape, declared_name in zip(system.shapes, document.spec.problem.shapes, strict=False):
        if region_names.isdisjoint(other.name for other in system.shapes if shape.name in (other.name, other.parent)):
            message = (
                f"The shape {quote_text(declared_name)} is not in `region`, "
                "so it does not change where the problem is solved."
            )
            yield context.make_warning(("problem", "shapes", declared_name), message)
    overridden = [name for name in names.definitions if is_overridden(document.tree.find_nearest(names.locs[name]))]
    candidate_parameters = [
        parameter.function or parameter.symbol.name
        for parameter in system.parameters
        if parameter.symbol not in term_symbols
    ]
    problem = document.spec.problem
    used_names = (
        _collect_names(names, [problem.model_dump(), *problem.conditions])
        if overridden or candidate_parameters
        else set()
    )
    for name in overridden:
        if name not in used_names:
            hint = format_suggestion(name, used_names & names.roles.keys())
            yield context.make_error(
                names.locs[name], f"The problem does not use {quote_text(name)}, so this sets nothing.{hint}"
            )
    for name in candidate_parameters:
        if name not in used_names and not context.problem.data and system.eigenvalue is None:
            yield context.make_warning(names.locs[name], f"Nothing depends on the parameter {quote_text(name)}.")


def _collect_names(names: SymbolTable, value: Any) -> set[str]:
    """Returns the declared names in all strings nested in `value`."""
    if isinstance(value, dict):
        return _collect_names(names, list(value.values()))
    if isinstance(value, (list, tuple)):
        return set().union(*(_collect_names(names, item) for item in value))
    with contextlib.suppress(MathError):  # Labels and paths are text too.
        return set(names.get_used_names(parse_tree(value))) if isinstance(value, str) else set()
    return set()
