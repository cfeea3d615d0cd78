"""Builds the `System` of a spec."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sympy

from pinnspec.errors import Diagnostic, InputError
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.problem import Equation
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.calculus import TooLargeError
from pinnspec.symbolic.domain import DomainBuilder
from pinnspec.symbolic.eigenvalues import add_eigenvalue
from pinnspec.symbolic.fields import build_fields
from pinnspec.symbolic.history import apply_history
from pinnspec.symbolic.location_parser import LocationParser
from pinnspec.symbolic.names import attach_source_location
from pinnspec.symbolic.nonlocal_parser import require_bound_variables
from pinnspec.symbolic.passes.clear_denominators import clear_denominators
from pinnspec.symbolic.passes.field_regions import restrict_to_field_regions
from pinnspec.symbolic.passes.interface_conditions import DeltaScope, derive_interface_conditions, has_spatial_switch
from pinnspec.symbolic.passes.split_complex import Parts
from pinnspec.symbolic.quantities import build_parameters, build_unknowns
from pinnspec.symbolic.regions import parse_region
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, format_tree, parse_tree, split_equalities
from pinnspec.symbolic.system import INTERIOR, NETWORK, Derivative, InterfaceCondition, Location, System, Term
from pinnspec.symbolic.tensors import Tensor, broadcast_zero, describe_shape, get_shape, list_components

MAX_TERMS = 200
_MAX_DIAGNOSTICS = 20
_ALL_ROLES = ("field", "coordinate", "parameter", "unknown")


def build_system(document: Document) -> System:
    """Parses the spec's `problem` section.

    Raises:
        InputError: The problem is invalid. Errors in several equations and conditions are reported together.
    """
    scope = Scope(document)
    problem = document.spec.problem
    parameters = build_parameters(scope)
    domain = DomainBuilder(scope, parameters)
    coordinates = domain.build_coordinates()
    shapes = domain.build_shapes()
    with attach_source_location(document, ("problem", "region")):
        region = sympy.true if problem.region is None else parse_region(scope, problem.region, shapes)
    fields = build_fields(scope)
    location_parser = LocationParser(scope, coordinates, shapes)
    equations, conditions = _TermBuilder(scope, location_parser).build_terms()
    interface_conditions: tuple[InterfaceCondition, ...] = ()
    cuts = domain.build_cuts(coordinates)
    if cuts or has_spatial_switch(coordinates, equations):
        delta_scope = DeltaScope(document)
        marked_equations = _TermBuilder(delta_scope, location_parser).build_terms()[0]
        with attach_source_location(document, ("problem", "equations")):
            interface_conditions = derive_interface_conditions(delta_scope, coordinates, marked_equations)
    equations, conditions = apply_history(scope.differentiator, coordinates, equations, conditions)
    equations, conditions = (restrict_to_field_regions(scope, fields, terms) for terms in (equations, conditions))
    used_symbols = {field.symbol for field in fields}
    for term in (*equations, *conditions):
        used_symbols |= scope.get_symbols(term.left) | scope.get_symbols(term.right)
    derivatives = scope.differentiator.filter_derivatives(used_symbols)
    unknowns = build_unknowns(scope)
    system = System(
        coordinates,
        parameters,
        unknowns,
        fields,
        derivatives,
        tuple(shapes),
        region,
        equations,
        conditions,
        metric=scope.metric,
        tables=tuple(scope.tables.values()),
        interface_conditions=interface_conditions,
        cuts=cuts,
        functions=tuple(scope.functions.values()),
    )
    return add_eigenvalue(scope, system)


def parse_expression(
    document: Document, text: str | float, loc: KeyPath | None = None
) -> tuple[sympy.Expr, dict[sympy.Symbol, Derivative]]:
    """Parses one real scalar expression in the problem's namespace.

    Args:
        document: The spec that declares the names.
        text: The source text.
        loc: The key path of `text` in the spec, for diagnostics; None if it is not part of the spec.

    Returns:
        The expression, and the derivative that each of its field symbols denotes.
    """
    scope = Scope(document)
    try:
        expression = scope.evaluate_real(parse_tree(text))
        scope.validate_dependencies(expression, quote_text(text), _ALL_ROLES)
    except MathError as error:
        raise InputError(str(error) if loc is None else document.make_diagnostic(loc, str(error))) from None
    return expression, scope.differentiator.filter_derivatives(scope.get_symbols(expression))


def parse_complex_expression(document: Document, text: str | float, loc: KeyPath) -> Parts:
    """Parses the real or complex scalar at `loc` in the spec, and returns its real and imaginary parts."""
    scope = Scope(document)
    with attach_source_location(document, loc):
        return scope.split_parts(scope.evaluate_scalar(parse_tree(text)), str(text))


class _TermBuilder:
    """Builds the equations and conditions, and collects the errors of all of them."""

    def __init__(self, scope: Scope, location_parser: LocationParser) -> None:
        self._scope = scope
        self._location_parser = location_parser
        self._document = scope.document
        self._diagnostics: dict[Diagnostic, None] = {}
        self._names: set[str] = set()
        self._term_count = 0

    def build_terms(self) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
        problem = self._document.spec.problem
        equations = self._build_entries(problem.equations, ("problem", "equations"), INTERIOR)
        conditions: list[Term] = []
        for text, entries in problem.conditions.items():
            loc = ("problem", "conditions", text)
            try:
                with attach_source_location(self._document, loc):
                    location = self._location_parser.parse_location(text)
            except InputError as error:
                self._record_error(error)
            else:
                conditions += self._build_entries(entries, loc, location)
        if self._diagnostics:
            raise InputError(*self._diagnostics)
        equation_names = [f"equation {i + 1}" for i in range(len(equations))] if len(equations) > 1 else ["equation"]
        term_counts = Counter(term.location.text for term in conditions)
        condition_names = [
            term.location.text
            if term_counts[term.location.text] == 1
            else f"{term.location.text}: {_get_left_side_text(term)}"
            for term in conditions
        ]
        return self._assign_names(equations, equation_names), self._assign_names(conditions, condition_names)

    def _record_error(self, error: InputError) -> None:
        self._diagnostics |= dict.fromkeys(error.remarks)
        if isinstance(error.__cause__, TooLargeError) or len(self._diagnostics) >= _MAX_DIAGNOSTICS:
            raise InputError(*self._diagnostics) from None

    def _build_entries(self, entries: Sequence[Equation], loc: tuple[str, ...], location: Location) -> list[Term]:
        terms: list[Term] = []
        for index, entry in enumerate(entries):
            try:
                with attach_source_location(self._document, (*loc, index, "name")):
                    if entry.name in self._names:
                        raise MathError(f"The name {quote_text(entry.name)} is given twice.")
                    self._names.update([entry.name] if entry.name else [])
                with attach_source_location(self._document, (*loc, index, "equation")):
                    terms += self._build_terms(entry, (*loc, index, "equation"), location)
            except InputError as error:
                self._record_error(error)
        return terms

    def _build_terms(self, entry: Equation, loc: tuple[str | int, ...], location: Location) -> Iterator[Term]:
        pairs = split_equalities(parse_tree(entry.equation))
        for trees in pairs:
            self._scope.piecewise_derivatives = {}
            text = " ".join(entry.equation.split()) if len(pairs) == 1 else " = ".join(map(format_tree, trees))
            for sides in _split_components(self._scope, text, *map(self._scope.evaluate_quantity, trees)):
                left, right = clear_denominators(sides, self._scope.metric.axis_factors)
                self._term_count += 1
                if self._term_count > MAX_TERMS:
                    raise TooLargeError(f"A problem may have {MAX_TERMS} equations and conditions in all.")
                self._validate_term(text, self._scope.get_symbols(left) | self._scope.get_symbols(right), location)
                line = self._document.get_line_number(loc)
                piecewise_derivatives = tuple(self._scope.piecewise_derivatives)
                yield Term(
                    entry.name or "", text, line, location, left, right, entry.weight, loc, piecewise_derivatives
                )

    def _validate_term(self, text: str, symbols: frozenset[sympy.Symbol], location: Location) -> None:
        names = self._scope.names
        require_bound_variables(symbols)
        if NETWORK in symbols:
            raise MathError("`network` has a meaning only in a field's `constraint`.")
        if symbols.isdisjoint(self._scope.differentiator.derivatives) and symbols.isdisjoint(names.unknowns):
            raise MathError(f"{quote_text(text)} says nothing about any field: none is in it, or their terms vanish.")
        has_normal = all(
            component.surfaces or any(axis in names.normals for axis, _ in component.slices)
            for component in location.components
        )
        if not has_normal and not symbols.isdisjoint(names.normals.values()):
            reason = (
                "an equation holds inside the region"
                if location is INTERIOR
                else f"{quote_text(location.text)} is not on it"
            )
            hint = (
                " For a rate of change in time, use the suffix _t."
                if any(component.slices for component in location.components)
                else ""
            )
            raise MathError(f"{quote_text(text)} needs the outward normal of the spatial boundary, and {reason}.{hint}")

    def _assign_names(self, terms: Sequence[Term], defaults: Sequence[str]) -> tuple[Term, ...]:
        """Assigns a unique name to each term. The terms of an entry with several equations are numbered."""
        name_counts = Counter(term.name for term in terms)
        named_terms = []
        for term, default in zip(terms, defaults, strict=True):
            name = stem = term.name or default
            if not term.name or name_counts[term.name] > 1:
                number = 0 if term.name else 1
                while name in self._names:
                    name = f"{stem} ({(number := number + 1)})"
                self._names.add(name)
            named_terms.append(replace(term, name=name))
        return tuple(named_terms)


def _get_left_side_text(term: Term) -> str:
    return term.left.name if term.left.is_Symbol else term.text.partition("=")[0].strip()[:40]


def _split_components(scope: Scope, text: str, left: Tensor, right: Tensor) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """Splits a tensor or complex equation into real scalar equations, without those that read 0 = 0."""
    left, right = broadcast_zero(left, right)
    left_components = list_components(left)
    right_components = list_components(right)
    if get_shape(left) != get_shape(right) and not len(left_components) == len(right_components) == 1:
        raise MathError(
            f"The sides of {quote_text(text)} have {len(left_components)} and {len(right_components)} components: "
            f"they are {describe_shape(left)} and {describe_shape(right)}."
        )
    equations = [
        sides
        for component in zip(left_components, right_components, strict=True)
        for sides in zip(*(scope.split_parts(side, text) for side in component), strict=True)
    ]
    if len(get_shape(left)) == 2:  # A symmetric matrix contains each off-diagonal equation twice.
        equations = list(dict.fromkeys(equations))
    return [sides for sides in equations if sides != (0, 0)] or equations[:1]
