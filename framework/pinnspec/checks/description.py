"""Describes how each equation and condition was parsed, and the location on which it holds."""

import ast
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from pinnspec.checks.check_context import BOUNDARY, CheckContext, SamplePoints
from pinnspec.geometry.partition import Partition
from pinnspec.problem.problem import SpecProblem
from pinnspec.symbolic.latex import Typesetter, format_name_as_latex
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.nonlocal_operators import DUMMY_PREFIX, NonlocalOperator, PointValue
from pinnspec.symbolic.shape_conditions import get_shape_name
from pinnspec.symbolic.syntax import normalize_name, parse_tree
from pinnspec.symbolic.system import INTERIOR, Location, LocationComponent, Term

_MAX_EXPANDED_NODE_COUNT = 80
"""Terms with more expression nodes are shown as typed, not expanded."""


@dataclass(frozen=True)
class TermDescription:
    """One equation, condition, constraint or data set."""

    name: str
    kind: Literal["equation", "condition", "constraint", "data"]
    line: int
    text: str
    """With definitions and operators such as `laplacian` expanded; as typed if the expansion is too long."""
    latex: str
    """As typed, typeset."""
    location: str
    """As typed."""
    location_description: str
    """The resolved location, as English text."""

    def to_json(self) -> dict[str, str | int]:
        """Returns an entry of `understood` in the output of `check --json`, whose keys are public."""
        return {
            "name": self.name,
            "kind": self.kind,
            "line": self.line,
            "text": self.text,
            "latex": self.latex,
            "place": self.location,
            "lands": self.location_description,
        }


def describe_terms(problem: SpecProblem) -> list[TermDescription]:
    """Describes the equations, conditions, constraints and data, in that order, of a problem that passed `check`."""
    context = CheckContext(problem)
    system = problem.system
    coefficients = {symbol for function in system.functions for symbol in function.coefficients}
    partition = problem.geometry.partition
    typeset = Typesetter(SymbolTable(problem.document))

    def describe_term(term: Term, kind: Literal["equation", "condition"]) -> TermDescription:
        latex = typeset(parse_tree(term.text))
        location = term.location
        # The expanded form would hide which flux is continuous.
        is_conservative = bool(term.piecewise_derivatives and partition.interfaces)
        return TermDescription(
            term.name,
            kind,
            term.line,
            term.text if is_conservative or context.get_symbols(term) & coefficients else _format_expanded_term(term),
            latex,
            location.text,
            _describe_location(context, location) + _describe_subdomains(partition) * (kind == "equation"),
        )

    descriptions = [describe_term(equation, "equation") for equation in system.equations]
    descriptions += [describe_term(condition, "condition") for condition in system.conditions]
    for field in system.fields:
        options = problem.document.spec.problem.fields[field.spec_index]
        if field.constraint is not None:
            name = field.symbol.name
            tree = parse_tree(options.constraint or "exp(network)")
            right_side = tree.comparators[0] if isinstance(tree, ast.Compare) else tree
            latex = f"{format_name_as_latex(normalize_name(options.name))} = {typeset(right_side)}"
            line = problem.document.get_line_number(("problem", "fields", field.spec_index))
            text = f"{name} = {_format_expression(field.constraint)}"
            descriptions.append(
                TermDescription(name, "constraint", line, text, latex, INTERIOR.text, "everywhere, built in")
            )
    for index, data in enumerate(problem.data):
        names = [system.fields[field].symbol.name for field in data.values]
        line = problem.document.get_line_number(("problem", "data", index))
        text = f"{', '.join(names)} as measured"
        latex = r",\, ".join(map(format_name_as_latex, names)) + r" \approx \text{measured}"
        descriptions.append(
            TermDescription(
                data.name,
                "data",
                line,
                text,
                latex,
                data.name,
                f"{len(data.x):,} measured points; {data.column_summary}",
            )
        )
    return descriptions


class _Printer(StrPrinter):
    def _print_Float(self, number: sympy.Float) -> str:
        return f"{float(number):.6g}"

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return re.sub(r"^normal\((.*)\)$", r"n_\1", symbol.name).replace(DUMMY_PREFIX, "s")

    def _print_PointValue(self, node: PointValue) -> str:
        return f"{self.doprint(node.body)}({self.stringify(node.arguments, ', ')})"

    def _print_NonlocalOperator(self, node: NonlocalOperator) -> str:
        return f"integral({self.stringify(node.args, ', ')})"

    _print_IntervalIntegral = _print_RegionIntegral = _print_NonlocalOperator

    def _print_Relational(self, relation: sympy.Rel) -> str:
        name = get_shape_name(relation)
        return f"{'not ' * (not isinstance(relation, sympy.Le))}{name}" if name else super()._print_Relational(relation)

    def _print_And(self, conjunction: sympy.And) -> str:
        parts = map(self._print, sympy.ordered(conjunction.args))
        return " and ".join(f"({part})" if " or " in part else part for part in parts)

    def _print_Or(self, disjunction: sympy.Or) -> str:
        return " or ".join(map(self._print, sympy.ordered(disjunction.args)))

    def _print_Function(self, call: Any) -> str:
        return f"{type(call).__name__.lower()}({self.stringify(call.args, ', ')})"


def _format_expression(expression: sympy.Basic) -> str:
    return _Printer().doprint(expression).replace("**", "^")


def _format_expanded_term(term: Term) -> str:
    nodes = zip(sympy.preorder_traversal([term.left, term.right]), range(_MAX_EXPANDED_NODE_COUNT + 1), strict=False)
    return (
        term.text
        if len(list(nodes)) > _MAX_EXPANDED_NODE_COUNT
        else f"{_format_expression(term.left)} = {_format_expression(term.right)}"
    )


def _describe_subdomains(partition: Partition) -> str:
    count = len(partition.subdomains)
    return f", in {count} subdomains, between which the field and its flux are continuous" * bool(count)


def _describe_location(context: CheckContext, location: Location) -> str:
    with np.errstate(all="ignore"):
        parts = [
            _describe_component(context, component, points)
            for component in location.components
            if (points := context.find_points(component))
        ]
    description = "; ".join(dict.fromkeys(parts)) or "a part that depends on the parameters"
    periodic_names = [axis.symbol.name for axis in context.system.coordinates if axis.periodic]
    return (
        f"{description}, periodic in {' and '.join(periodic_names)}"
        if periodic_names and location is INTERIOR
        else description
    )


def _describe_component(context: CheckContext, component: LocationComponent, points: SamplePoints) -> str:
    system = context.system
    time_axis = context.system.time
    slices = dict(component.slices)
    time_value = slices.pop(time_axis, None) if time_axis is not None else None
    phrases = [_describe_spatial_part(context, component, slices, points)] if context.normals else []
    if time_axis is not None:
        bound_labels = {
            system.coordinates[time_axis].low: "the initial time ",
            system.coordinates[time_axis].high: "the final time ",
        }
        all_times_phrases = [] if context.coordinates[time_axis] in component.filter.free_symbols else ["at all times"]
        phrases += (
            all_times_phrases
            if time_value is None
            else [f"at {bound_labels.get(time_value, '')}t = {_format_expression(time_value)}"]
        )
    return ", ".join(
        phrases + ([] if component.filter is sympy.true else [f"where {_format_expression(component.filter)}"])
    )


def _describe_spatial_part(
    context: CheckContext, component: LocationComponent, slices: dict[int, sympy.Expr], points: SamplePoints
) -> str:
    slice_text = ", ".join(
        f"{context.coordinates[axis]} = {_format_expression(value)}" for axis, value in slices.items()
    )
    if component.surfaces:
        surfaces = " and ".join(_describe_surface(context, name, points) for name in component.surfaces)
        return f"{surfaces} at {slice_text}" if slice_text else surfaces
    if not slices:
        return "the whole region" if component.filter is sympy.true else "the region"
    is_on_boundary = context.is_on_location(BOUNDARY, points).all()
    free_axis_count = len(context.normals) - len(slices)
    if is_on_boundary:
        noun = (
            "face"
            if len(slices) == 1 and free_axis_count > 1
            else "side"
            if len(slices) == 1 and free_axis_count
            else "end"
        )
        return f"the {noun if len(slices) == 1 else 'edge' if free_axis_count else 'boundary point'} {slice_text}"
    return f"the inner {('point', 'line', 'plane')[free_axis_count] if free_axis_count < 3 else 'slice'} {slice_text}"


def _describe_surface(context: CheckContext, name: str, points: SamplePoints) -> str:
    system = context.system
    if name not in ("boundary", "walls"):
        return f"the surface of {name}"
    low, high = context.geometry.get_bounds(points.parameters)
    faces = [
        f"{axis.symbol} = {_format_expression(bound)}"
        for index, axis in enumerate(system.coordinates)
        for bound, values in ((axis.low, low), (axis.high, high))
        if axis.normal is not None and (points.x[:, index] == values[:, index]).any()
    ]
    shapes = [
        shape.name
        for shape in system.shapes
        if context.is_on_location(Location(shape.name, (LocationComponent((shape.name,)),)), points).any()
    ]
    parts = (faces if len(faces) <= 6 else [f"{len(faces)} faces"]) + (shapes if name == "boundary" else [])
    return f"the {name} ({', '.join(parts)})"
