"""Parses regions: Boolean combinations of shapes and inequalities."""

import ast
from collections.abc import Sequence

import sympy

from pinnspec.spec.message_formatting import format_choices, quote_text
from pinnspec.symbolic.location_parser import reject_moving_boundary
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, format_tree, parse_tree
from pinnspec.symbolic.system import Shape

MAX_INEQUALITY_COUNT = 32


def parse_region(scope: Scope, text: str, shapes: list[Shape]) -> sympy.logic.boolalg.Boolean:
    """Returns And, Or and Not over the symbols of shape names. Each new inequality is appended to `shapes`."""

    def convert_node(node: ast.expr) -> sympy.logic.boolalg.Boolean:
        match node:
            case ast.Name(name) if shape := next((shape for shape in shapes if shape.name == name), None):
                if shape.is_open_surface:
                    raise MathError(
                        f"{quote_text(name)} is a group of faces, which has no inside. Use it as a location."
                    )
                return sympy.Symbol(name)
            case ast.Name(name) if name not in scope.names.definitions:
                choices = format_choices(name, _list_declared_names(shapes))
                raise MathError(f"{quote_text(name)} is not one of the `shapes`.{choices}")
            case ast.UnaryOp(ast.Not(), operand):
                return sympy.Not(convert_node(operand))
            case ast.BoolOp(op, parts):
                return (sympy.And if isinstance(op, ast.And) else sympy.Or)(*map(convert_node, parts))
            case ast.Name() | ast.Compare():
                condition = scope.evaluate_condition(node)
                reject_moving_boundary(scope, condition, "A region")
                scope.validate_dependencies(condition, "A region", ("coordinate", "parameter"))
                return _convert_condition(condition, shapes)
        raise MathError(
            "A region joins inequalities and shapes' names by `and`, `or` and `not`, "
            f"and {quote_text(format_tree(node))} does not."
        )

    return convert_node(parse_tree(text))


def _convert_condition(condition: sympy.Basic, shapes: list[Shape]) -> sympy.logic.boolalg.Boolean:
    if isinstance(condition, sympy.Eq | sympy.Ne):
        raise MathError("A region needs an inequality, such as `x^2 + y^2 < 1`, and an equation has no inside.")
    if not isinstance(condition, sympy.Rel):
        return (
            condition.func(*(_convert_condition(part, shapes) for part in condition.args))
            if condition.args
            else condition
        )
    level = condition.lts - condition.gts
    for shape in shapes:
        if shape.level in (level, -level):
            return sympy.Symbol(shape.name) if shape.level == level else sympy.Not(sympy.Symbol(shape.name))
    if sum(shape.level is not None for shape in shapes) >= MAX_INEQUALITY_COUNT:
        raise MathError(f"A region may have {MAX_INEQUALITY_COUNT} inequalities. For more, use a polygon or a mesh.")
    name = f"{condition.lts} < {condition.gts}".replace("**", "^")
    shapes.append(Shape(name, "implicit", (), None, level=level))
    return sympy.Symbol(name)


def _list_declared_names(shapes: Sequence[Shape]) -> list[str]:
    return [shape.name for shape in shapes if shape.level is None]
