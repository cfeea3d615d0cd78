"""Parses `outputs`, and expressions that use them or differentiate with respect to a parameter."""

import ast
import graphlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sympy

from pinnspec.errors import InputError
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.spec.problem import OutputOptions
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.functions import RealFunction, where
from pinnspec.symbolic.location_parser import LocationParser
from pinnspec.symbolic.names import attach_source_location
from pinnspec.symbolic.nonlocal_operators import NonlocalOperator, is_nonlocal
from pinnspec.symbolic.nonlocal_parser import require_bound_variables
from pinnspec.symbolic.passes.split_complex import apply_to_parts
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, ResultError, normalize_name, parse_tree
from pinnspec.symbolic.system import INTERIOR, NETWORK, Location, System
from pinnspec.symbolic.tensors import Tensor, map_components

BOUNDARY_TOLERANCE = 1e-4
"""A point value further outside the region than this fraction of the box is undefined."""
KINDS = ("value", "integral", "mean", "min", "max")
MAX_PARAMETER_DERIVATIVE_ORDER = 2
"""Each order of finite differences loses about three digits."""


class PostprocessingNode(RealFunction):
    """A node that only `solution.functionals` evaluates."""

    is_number = False

    @classmethod
    def eval(cls, *args: sympy.Basic) -> None:
        return None

    def _eval_evalf(self, precision: int) -> None:
        return None


class ReductionValue(PostprocessingNode):
    """`ReductionValue(index, time, order)`: a time derivative of the entry `index` of `OutputScope.reductions`."""

    def apply_chain_rule(self, derive: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
        index, time, order = self.args
        return derive(time) * ReductionValue(index, time, order + 1)


class ParameterDerivative(PostprocessingNode):
    """`ParameterDerivative(body, parameter)`: the derivative at fixed coordinates."""

    def apply_chain_rule(self, derive: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
        body = derive(self.args[0])
        return body if body == 0 else ParameterDerivative(body, self.args[1])


@dataclass(frozen=True)
class Reduction:
    """An integral, a mean, a minimum or a maximum over a location."""

    kind: str
    body: sympy.Expr
    location: Location
    loc: KeyPath
    """The key path of its output in the spec."""


class OutputScope(Scope):
    """The problem's namespace, extended by its outputs.

    Raises:
        InputError: An output is invalid.
    """

    def __init__(self, document: Document, system: System) -> None:
        super().__init__(document)
        self.system = system
        self.reductions: list[Reduction] = []
        options_by_name = {}
        for raw_name, options in document.spec.problem.outputs.items():
            name = self.names.declare_name(raw_name, "output", ("outputs", raw_name)).name
            self.names.roles[name] = "definition"  # It takes suffixes and arguments as a definition does.
            options_by_name[name] = options
        for name in self._sort_outputs(options_by_name):
            self._defined[name] = (self._build_output(name, options_by_name[name]), {})
        self.outputs: dict[str, sympy.Expr] = {name: self._defined[name][0] for name in options_by_name}

    def parse_field_expression(self, text: str) -> sympy.Expr:
        """Parses a real expression that is not part of the spec, and may vary in space. Raises `InputError`."""
        try:
            return self._parse_real(parse_tree(text), text, allows_normal=False)
        except MathError as error:
            raise InputError(str(error)) from None

    def parse_functional(self, source: str | ast.expr, text: str) -> sympy.Expr:
        """Parses a real expression that does not vary in space. Raises `MathError`."""
        expression = self._parse_real(
            parse_tree(source) if isinstance(source, str) else source, text, allows_normal=False
        )
        free_axes = self.differentiator.substitution.get_free_axes(expression)
        if spatial_names := [
            self.names.coordinates[axis].name for axis in sorted(free_axes & self.names.normals.keys())
        ]:
            raise MathError(
                f"{quote_text(text)} varies with {format_list(spatial_names)}, so it is not one number. Use a point "
                f"value such as {self.names.fields[0]}({', '.join('0' for _ in self.names.coordinates)}), or an output "
                "with `integral`, `mean`, `min` or `max`."
            )
        return expression

    def depends_on_time(self, expression: sympy.Basic) -> bool:
        return self.system.time in self.differentiator.substitution.get_free_axes(expression)

    def restrict_to_fields(self, location: Location, body: sympy.Expr) -> Location:
        """Returns the part of `location` where the fields that `body` needs at every point are defined."""
        regions = []
        traversal = sympy.preorder_traversal(body)
        for node in traversal if self.system.has_field_regions else ():
            if isinstance(node, where | NonlocalOperator):
                traversal.skip()
            elif derivative := self.differentiator.derivatives.get(node):
                regions.append(self.system.fields[derivative.field].region)
        return _add_filter(location, sympy.And(*regions), location.text)

    def differentiate_repeatedly(self, value: Tensor, directions: Sequence[str], target: ast.expr) -> Tensor:
        parameters = [name for name in directions if self.names.roles.get(normalize_name(name)) == "parameter"]
        value = super().differentiate_repeatedly(value, [name for name in directions if name not in parameters], target)
        for name in parameters:
            symbol = sympy.Symbol(normalize_name(name), real=True)
            value = map_components(lambda part, symbol=symbol: _differentiate_by_parameter(part, symbol), value)
        return value

    def _sort_outputs(self, options_by_name: dict[str, OutputOptions]) -> list[str]:
        """Returns the outputs' names, each after those that it uses."""
        dependencies = {}
        for name, options in options_by_name.items():
            kind = _get_kind(options)
            with attach_source_location(self.document, (*self.names.locs[name], kind)):
                tree = parse_tree(getattr(options, kind))
            used_names = [*self.names.get_used_names(tree), *self.nonlocal_parser.get_implicit_dependencies(tree)]
            dependencies[name] = [used for used in used_names if used in options_by_name]
        try:
            return list(graphlib.TopologicalSorter(dependencies).static_order())
        except graphlib.CycleError as error:
            name = error.args[1][0]
            message = f"The output {quote_text(name)} is defined in terms of itself."
            raise InputError(self.document.make_diagnostic(self.names.locs[name], message)) from None

    def _build_output(self, name: str, options: OutputOptions) -> sympy.Expr:
        loc = self.names.locs[name]
        kind = _get_kind(options)
        text = str(getattr(options, kind))
        with attach_source_location(self.document, (*loc, kind)):
            if kind == "value":
                return self.parse_functional(text, text)
            body = self._parse_real(parse_tree(text), text, allows_normal=True)
        location = self.restrict_to_fields(self._parse_location(options, loc), body)
        self.reductions.append(Reduction(kind, body, location, loc))
        time = self.system.time
        is_curve = bool(self.names.normals) and any(
            time not in dict(component.slices)
            and (self.depends_on_time(body) or self.depends_on_time(component.filter))
            for component in location.components
        )
        if is_curve and any(time in dict(component.slices) for component in location.components):
            message = f"{quote_text(location.text)} fixes the time in only some of its parts."
            raise InputError(self.document.make_diagnostic((*loc, "over"), message))
        time_argument = self.names.coordinates[time] if is_curve and time is not None else sympy.S.Zero
        return ReductionValue(sympy.Integer(len(self.reductions) - 1), time_argument, sympy.S.Zero)

    def _parse_location(self, options: OutputOptions, loc: KeyPath) -> Location:
        location = INTERIOR
        if options.over is not None:
            with attach_source_location(self.document, (*loc, "over")):
                location = LocationParser(self, self.system.coordinates, self.system.shapes).parse_location(
                    options.over
                )
        if options.within is None:
            return location
        with attach_source_location(self.document, (*loc, "within")):
            condition = self.evaluate_condition(parse_tree(options.within))
            self.validate_dependencies(condition, "`within`", ("coordinate", "parameter"))
        return _add_filter(location, condition, f"{location.text} within {options.within}")

    def _parse_real(self, tree: ast.expr, text: str, allows_normal: bool) -> sympy.Expr:
        expression = self.evaluate_real(tree)
        symbols = self.get_symbols(expression)
        require_bound_variables(symbols)
        if NETWORK in symbols:
            raise MathError("`network` has a meaning only in a field's `constraint`.")
        if not allows_normal and not symbols.isdisjoint(self.names.normals.values()):
            raise MathError(f"{quote_text(text)} needs a normal, which only an output `over` a surface has.")
        return expression


def is_pointwise(expression: sympy.Basic) -> bool:
    """Returns whether the value of `expression` at a point follows from the fields' derivatives at that point."""
    return not is_nonlocal(expression) and not expression.has(PostprocessingNode)


def _add_filter(location: Location, condition: sympy.Basic, text: str) -> Location:
    components = (replace(item, filter=sympy.And(item.filter, condition)) for item in location.components)
    return Location(text, tuple(components))


def _get_kind(options: OutputOptions) -> str:
    return next(kind for kind in KINDS if getattr(options, kind) is not None)


def _differentiate_by_parameter(expression: sympy.Expr, parameter: sympy.Symbol) -> sympy.Expr:
    if _count_parameter_derivatives(expression) >= MAX_PARAMETER_DERIVATIVE_ORDER:
        raise ResultError(f"has more than {MAX_PARAMETER_DERIVATIVE_ORDER} derivatives with respect to parameters")
    return apply_to_parts(
        lambda part: sympy.S.Zero if part.is_number else ParameterDerivative(part, parameter), expression
    )


def _count_parameter_derivatives(expression: sympy.Basic) -> int:
    nodes = expression.atoms(ParameterDerivative)
    return max((1 + _count_parameter_derivatives(node.args[0]) for node in nodes), default=0)
