"""Evaluates syntax trees to SymPy expressions in the namespace of one problem."""

import ast
import graphlib
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import sympy

from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic import function_parameters, functions, tensors
from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.calls import apply_function, evaluate_call
from pinnspec.symbolic.functions import build_power, convert_to_number
from pinnspec.symbolic.gaussian_fields import GaussianField
from pinnspec.symbolic.metric import build_metric
from pinnspec.symbolic.names import NORMAL, SymbolTable, attach_source_location
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.nonlocal_parser import NonlocalParser, require_bound_variables
from pinnspec.symbolic.passes.split_complex import IMAGINARY_UNIT, Parts, apply_to_parts, split_complex
from pinnspec.symbolic.shape_conditions import build_shape_condition, list_shape_dependencies
from pinnspec.symbolic.syntax import (
    MathError,
    ResultError,
    flatten_operands,
    format_tree,
    normalize_name,
    parse_tree,
    split_comparisons,
)
from pinnspec.symbolic.system import NETWORK, PiecewiseDerivative
from pinnspec.symbolic.table_reader import load_table
from pinnspec.symbolic.tables import find_table_calls
from pinnspec.symbolic.tensors import Tensor, describe_shape, get_shape, list_components, map_components

Value = Any
"""A `Tensor`, or a condition (a SymPy Boolean that is no `Expr`)."""

_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class Scope:
    """Evaluates syntax trees. Definitions are evaluated once, on construction."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.names = names = SymbolTable(document)
        self.depends = [self._get_coordinate_indices(index) for index in names.field_spec_indices]
        self.differentiator = Differentiator(
            names.coordinates, list(zip(names.fields, self.depends, strict=True)), names.roles
        )
        self.piecewise_derivatives: dict[PiecewiseDerivative, None] = {}
        """The derivatives of piecewise expressions that were computed since this was last cleared."""
        self._defined: dict[str, tuple[Value, dict[PiecewiseDerivative, None]]] = {}
        problem = document.spec.problem
        spatial_coordinates = {axis: names.coordinates[axis] for axis in names.normals}
        with attach_source_location(document, ("problem", "coordinates")):
            self.metric = build_metric(problem.coordinates, spatial_coordinates, names.normals, problem.region is None)
        self.tables = {name: load_table(document, name, options) for name, options in names.tables.items()}
        self.nonlocal_parser = NonlocalParser(self)
        self.functions: dict[str, GaussianField] = {}
        self._evaluate_definitions()

    def evaluate_node(self, node: ast.expr) -> Value:
        self.differentiator.charge_work_budget(1)
        try:
            value = self._evaluate(node)
            for part in list_components(value):
                self.differentiator.get_expression_info(part)
        except ResultError as error:
            raise MathError(f"{quote_text(format_tree(node))} {error}.") from None
        return value

    def evaluate_scalar(self, node: ast.expr) -> sympy.Expr:
        """Evaluates a real or complex scalar."""
        value = self.evaluate_quantity(node)
        if isinstance(value, tuple):
            kind, hint = ("matrix", "trace or component") if get_shape(value[0]) else ("vector", "dot, div or norm")
            raise MathError(f"{quote_text(format_tree(node))} is a {kind}, and a number is needed here. Use {hint}.")
        return value

    def evaluate_real(self, node: ast.expr) -> sympy.Expr:
        text = format_tree(node) if self.names.complex_fields else ""
        real, imaginary = self.split_parts(self.evaluate_scalar(node), text)
        if imaginary != 0:
            raise MathError(f"{quote_text(text)} is complex, and a real number is needed here. Use re, im, abs or arg.")
        return real

    def is_complex(self, expression: sympy.Expr) -> bool:
        return bool(self.names.complex_fields) and IMAGINARY_UNIT in self.get_symbols(expression)

    def split_parts(self, expression: sympy.Expr, text: str) -> Parts:
        """Returns the validated real and imaginary parts. `text` names the expression in errors."""
        if not self.is_complex(expression):
            return expression, sympy.S.Zero
        try:
            parts = split_complex(expression)
            for part in parts:
                self.differentiator.get_expression_info(part)
        except ResultError as error:
            raise MathError(f"{quote_text(text)} {error}.") from None
        return parts

    def evaluate_quantity(self, node: ast.expr) -> Tensor:
        """Evaluates a tensor. A condition is converted to 1 where it is true and 0 elsewhere."""
        value = self.evaluate_node(node)
        return value if isinstance(value, (tuple, sympy.Expr)) else functions.where(value, 1, 0)

    def evaluate_condition(self, node: ast.expr) -> sympy.logic.boolalg.Boolean:
        value = self.evaluate_node(node)
        if isinstance(value, (tuple, sympy.Expr)):
            raise MathError(f"{quote_text(format_tree(node))} is not a comparison, such as `x < 0.5`.")
        return value

    def get_symbols(self, expression: sympy.Basic) -> frozenset[sympy.Symbol]:
        return self.differentiator.get_expression_info(expression).symbols

    def validate_dependencies(self, expression: sympy.Basic, subject: str, roles: Collection[str] = ()) -> None:
        """Raises MathError if `expression` depends on a name whose role is not in `roles`."""
        if self.is_complex(expression):
            raise MathError(f"{subject} must be real.")
        require_bound_variables(self.get_symbols(expression))
        if "field" not in roles and is_nonlocal(expression):
            raise MathError(f"{subject} cannot contain an integral or a point value.")
        for symbol in sorted(self.get_symbols(expression), key=str):
            role = (
                "field" if symbol in self.differentiator.derivatives else self.names.roles.get(symbol.name, symbol.name)
            )
            if role not in roles:
                invalid_name = quote_text(symbol) if symbol not in self.names.normals.values() else "the normal"
                allowed = ", ".join(f"{role}s" for role in roles if role != NETWORK.name)
                raise MathError(
                    f"{subject} cannot depend on {invalid_name}, only on {allowed}{' and ' * bool(roles)}constants."
                )

    def _get_coordinate_indices(self, index: int) -> tuple[int, ...]:
        raw_name = self.document.spec.problem.fields[index].depends
        with attach_source_location(self.document, ("problem", "fields", index, "depends")):
            if raw_name == []:
                raise MathError("A field depends on one coordinate at least. A constant goes under `unknowns`.")
            return tuple(sorted({self.names.get_axis(name) for name in raw_name or self.names.axes}))

    def _evaluate_definitions(self) -> None:
        trees: dict[str, ast.expr] = {}
        dependencies: dict[str, list[str]] = {}
        for name, source in self.names.definitions.items():
            with attach_source_location(self.document, self.names.locs[name]):
                trees[name] = _parse_definition(source)
                self.differentiator.charge_work_budget(len(str(source)) // 8)
                implicit_names = self.nonlocal_parser.get_implicit_dependencies(trees[name])
                used_names = [*self.names.get_used_names(trees[name]), *implicit_names]
                used_names += list_shape_dependencies(self, used_names)
            dependencies[name] = used_names
        for name, options in self.names.functions.items():
            with attach_source_location(self.document, self.names.locs[name]):
                dependencies[name] = function_parameters.list_dependencies(self, options)
        dependencies = {name: [used for used in names if used in dependencies] for name, names in dependencies.items()}
        try:
            order = list(graphlib.TopologicalSorter(dependencies).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1][:-1]
            with attach_source_location(self.document, self.names.locs[cycle[0]]):
                through = f", through {format_list(cycle[1:])}" if cycle[1:] else ""
                raise MathError(f"{quote_text(cycle[0])} is defined in terms of itself{through}.") from None
        for name in order:
            with attach_source_location(self.document, self.names.locs[name]):
                if name in self.names.functions:
                    self.functions[name] = function_parameters.build_gaussian_field(
                        self, name, self.names.functions[name]
                    )
                value = self.functions[name].expression if name in self.functions else self.evaluate_node(trees[name])
                self._defined[name] = (value, self.piecewise_derivatives)
            self.piecewise_derivatives = {}
        self.functions = {name: self.functions[name] for name in self.names.functions}  # In the spec's order.

    def _evaluate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(int() | float() as value):
                return convert_to_number(value)
            case ast.Name(name):
                return self._resolve_name(name)
            case ast.List([part]):  # Square brackets around one element act as parentheses.
                return self.evaluate_quantity(part)
            case ast.Tuple(parts) | ast.List(parts) if parts:
                return tensors.stack_components([*map(self.evaluate_quantity, parts)], self.metric)
            case ast.UnaryOp(ast.Not(), operand):
                return sympy.Not(self.evaluate_condition(operand))
            case ast.UnaryOp(op, operand):
                return map_components(
                    lambda part: -part if isinstance(op, ast.USub) else part, self.evaluate_quantity(operand)
                )
            case ast.BoolOp(op, parts):
                self.differentiator.charge_work_budget(len(parts) * 8)
                return (sympy.And if isinstance(op, ast.And) else sympy.Or)(*map(self.evaluate_condition, parts))
            case ast.Compare():
                self.differentiator.charge_work_budget(len(node.ops) * 8)
                return sympy.And(*[self._evaluate_comparison(*comparison) for comparison in split_comparisons(node)])
            case ast.BinOp(ast.Name("e"), ast.Pow(), exponent) if "e" not in self.names.roles:
                return apply_function(self, "exp", self.evaluate_scalar(exponent))
            case ast.BinOp(base, ast.Pow(), exponent):
                return apply_function(self, "pow", self.evaluate_scalar(base), self.evaluate_scalar(exponent))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._evaluate_sum(node)
            case ast.BinOp():
                return self._evaluate_product(node)
            case ast.Call(ast.Name(name), args):
                return evaluate_call(self, name, args)
        raise ResultError("is empty")

    def _resolve_name(self, name: str) -> Value:
        if (variable := self.nonlocal_parser.resolve_variable(name)) is not None:
            return variable
        if name in self._defined:
            value, differentiated = self._defined[name]
            self.piecewise_derivatives |= differentiated
            return value
        if name in self.names.complex_fields:
            real, imaginary = self.names.complex_fields[name]
            return real + IMAGINARY_UNIT * imaginary
        if name in self.tables:
            return evaluate_call(self, name, self._get_default_arguments(name))
        if name in self.names.roles or name == NETWORK.name:
            return sympy.Symbol(name, real=True)
        if derivative_name := self.names.split_derivative_name(name):
            value = self.evaluate_quantity(ast.Name(derivative_name.name))
            if isinstance(value, tuple):
                raise MathError(
                    f"{quote_text(derivative_name.name)} is {describe_shape(value)}, so {quote_text(name)} is "
                    "ambiguous. Use diff or component."
                )
            if value.is_number:
                raise MathError(
                    f"{quote_text(name)} is not defined, and {quote_text(derivative_name.name)} is a constant."
                )
            return self.differentiate_repeatedly(value, derivative_name.directions, ast.Name(derivative_name.name))
        if (condition := build_shape_condition(self, name)) is not None:
            return condition
        if name not in self._builtins:
            if (variable := self.nonlocal_parser.resolve_deferred_variable(name)) is not None:
                return variable
            raise MathError(f"{quote_text(name)} is not defined.{self.names.get_hint(name)}")
        return self._builtins[name]

    @cached_property
    def _builtins(self) -> dict[str, Tensor]:
        """The names that have a value unless the problem declares them."""
        builtins: dict[str, Tensor] = {"pi": sympy.pi, "π": sympy.pi}
        if normal := self.metric.unit_normal:
            size = len(self.metric.axes)
            builtins |= {f"{NORMAL}_{self.names.coordinates[axis]}": part for axis, part in normal.items()}
            builtins[NORMAL] = tensors.stack_components([*normal.values()], self.metric)
            builtins["identity"] = tensors.build_identity(size) if size > 1 else sympy.S.One
        if self.names.complex_fields:
            builtins["i"] = IMAGINARY_UNIT
        return builtins

    def _get_default_arguments(self, table_name: str) -> list[ast.expr]:
        arguments = [normalize_name(argument) for argument in self.tables[table_name].arguments]
        for argument in arguments:
            if self.names.roles.get(argument, "table") == "table":
                raise MathError(
                    f"The table {quote_text(table_name)} needs its arguments in parentheses, because the column "
                    f"{quote_text(argument)} is not a coordinate, a field or another quantity of the problem."
                )
        return [ast.Name(argument) for argument in arguments]

    def _evaluate_comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> sympy.logic.boolalg.Boolean:
        sides = self.evaluate_real(left), self.evaluate_real(right)
        if all(side.is_number for side in sides):
            return sympy.Rel(*map(functions.fold_constant, sides), _RELATIONS[type(op)])
        return sympy.Rel(*sides, _RELATIONS[type(op)], evaluate=False)

    def _evaluate_sum(self, node: ast.BinOp) -> Value:
        terms = [
            self.evaluate_quantity(ast.UnaryOp(ast.USub(), t) if isinstance(op, ast.Sub) else t)
            for op, t in flatten_operands(node)
        ]
        for term in terms:
            if get_shape(term) != get_shape(terms[0]):
                raise ResultError(f"adds {describe_shape(term)} to {describe_shape(terms[0])}")
        self.differentiator.charge_work_budget(
            sum(len(part.args) for term in terms for part in list_components(term) if part.is_Add)
        )
        return map_components(sympy.Add, *terms)

    def _evaluate_product(self, node: ast.BinOp) -> Value:
        factors = [
            build_power(self.evaluate_scalar(factor), sympy.S.NegativeOne)
            if isinstance(op, ast.Div)
            else self.evaluate_quantity(factor)
            for op, factor in flatten_operands(node)
        ]
        vectors = [factor for factor in factors if isinstance(factor, tuple)]
        if len(vectors) > 1:
            raise ResultError("multiplies two vectors or matrices; use dot(a, b), inner(a, b) or outer(a, b)")
        numbers = [factor for factor in factors if not isinstance(factor, tuple)]
        self.differentiator.charge_work_budget(sum(len(factor.args) for factor in numbers if factor.is_Mul))
        scalar = sympy.Mul(*numbers)
        return map_components(lambda part: scalar * part, vectors[0]) if vectors else scalar

    def differentiate_repeatedly(self, value: Tensor, directions: Sequence[str], target: ast.expr) -> Tensor:
        """Differentiates each component along the coordinates, or the normal, named in `directions`."""
        operator = "diff" if len(directions) == 1 else "higher"
        for direction in directions:
            value = map_components(
                lambda part, direction=direction: self._differentiate_along(part, direction, target, operator), value
            )
        return value

    def differentiate(self, value: sympy.Expr, axis: int, target: ast.expr, operator: str) -> sympy.Expr:
        """Returns a total derivative. `target` and `operator` describe its source, for `PiecewiseDerivative`."""
        if self.is_complex(value):
            return apply_to_parts(lambda part: self.differentiate(part, axis, target, operator), value)
        if NETWORK in self.get_symbols(value):
            raise ResultError("differentiates `network`, which a constraint cannot do")
        if self.tables:
            self._validate_table_continuity(value, axis)
        if self.differentiator.get_expression_info(value).has_discontinuity:
            derivatives = tuple(self.differentiator.filter_derivatives(self.get_symbols(value)).items())
            record = PiecewiseDerivative(value, axis, format_tree(target), operator, derivatives)
            self.piecewise_derivatives[record] = None
        return self.differentiator.differentiate(value, axis)

    def _differentiate_along(self, value: sympy.Expr, direction: str, target: ast.expr, operator: str) -> sympy.Expr:
        if direction != NORMAL or NORMAL in self.names.axes:
            return self.differentiate(value, self.names.get_axis(direction), target, operator)
        if not self.names.normals:
            raise MathError("There is no normal derivative, as this problem has only time.")
        terms = [
            part * self.differentiate(value, axis, target, operator) / self.metric.scale_factors[axis]
            for axis, part in self.metric.unit_normal.items()
        ]
        return sympy.Add(*terms)

    def _validate_table_continuity(self, value: sympy.Expr, axis: int) -> None:
        """Rejects the derivative of a table across its jumps, which would omit delta functions."""
        for call, _ in find_table_calls([value]):
            if any(self.differentiator.differentiate(argument, axis) != 0 for argument in call.list_jump_arguments()):
                subject = "a derivative of the table" if any(call.spline.orders) else "the `nearest` table"
                raise ResultError(
                    f"differentiates {subject} {quote_text(call.table.name)} across its jumps, which would give "
                    "a wrong answer with zero residual. Choose a smoother `interpolation`, or use the flux form: "
                    "for a coefficient k, add a field q and the equation `k*u_x = q`, and differentiate q"
                )


def _parse_definition(source: Any) -> ast.expr:
    return ast.List([*map(_parse_definition, source)]) if isinstance(source, list) else parse_tree(source)
