"""Evaluates the function calls in syntax trees: scalar functions, tables, tensor algebra and derivatives."""

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sympy

from pinnspec.spec.message_formatting import format_choices, quote_text
from pinnspec.symbolic import functions, tensors
from pinnspec.symbolic.calculus import MAX_ORDER
from pinnspec.symbolic.functions import FUNCTIONS, build_power, normalize_function_name
from pinnspec.symbolic.names import add_article
from pinnspec.symbolic.nonlocal_parser import INTEGRAL
from pinnspec.symbolic.operators import SpatialOperators
from pinnspec.symbolic.passes.split_complex import PART_FUNCTIONS, apply_complex_function, compute_squared_modulus
from pinnspec.symbolic.syntax import MathError, ResultError, format_tree
from pinnspec.symbolic.tensors import Tensor, describe_shape, get_shape, list_components, map_components

if TYPE_CHECKING:
    from pinnspec.symbolic.scope import Scope

_SPATIAL_OPERATORS = ("grad", "div", "laplacian", "curl")
_PRODUCTS = {
    "inner": tensors.compute_inner_product,
    "outer": tensors.compute_outer_product,
    "cross": tensors.compute_cross_product,
}
_MATRIX_FUNCTIONS = {"transpose": tensors.transpose_matrix, "trace": tensors.compute_trace}
_ARGUMENT_COUNTS = {
    "diff": range(2, 2 * MAX_ORDER),
    "where": range(3, 4),
    "component": range(2, 4),
    **dict.fromkeys((*_SPATIAL_OPERATORS, "norm", *_MATRIX_FUNCTIONS, *PART_FUNCTIONS), range(1, 2)),
    **dict.fromkeys(("dot", *_PRODUCTS), range(2, 3)),
    **{name: counts for name, (counts, _) in FUNCTIONS.items()},
}
_DELTA_NAMES = ("delta", "δ", "dirac", "diracdelta", "dirac_delta")
_DELTA_MESSAGE = (
    "A delta function is not supported: it is zero at every collocation point. Write a narrow Gaussian with the same "
    "integral, such as exp(-((x - a)/w)^2)/(w*sqrt(pi)). Or move it into a condition: an impulse at the start is an "
    "initial value, and a point source is a flux through a small hole around it."
)


def evaluate_call(scope: "Scope", raw_name: str, args: list[ast.expr]) -> Tensor:
    """Evaluates `raw_name(*args)`."""
    if table := scope.tables.get(raw_name):
        count = len(table.arguments)
        _validate_argument_count(raw_name, range(count, count + 1), len(args))
        return table.build_call(*map(scope.evaluate_real, args))
    if function := scope.functions.get(raw_name):
        coordinates = [axis.symbol.name for axis in function.axes]
        if [format_tree(arg) for arg in args] != coordinates:
            call = f"{raw_name}({', '.join(coordinates)})"
            raise MathError(f"Write the Gaussian field as {quote_text(raw_name)} or {quote_text(call)}.")
        return function.expression
    name = normalize_function_name(raw_name)
    if name not in _ARGUMENT_COUNTS and (value := scope.nonlocal_parser.evaluate_call(raw_name, args)) is not None:
        return value
    # With a Reynolds number `Re`, `Re(u)` lacks an operator: it is not a real part.
    if name not in _ARGUMENT_COUNTS or (name in PART_FUNCTIONS and raw_name in scope.names.roles):
        raise MathError(_describe_invalid_call(scope, raw_name))
    _validate_argument_count(raw_name, _ARGUMENT_COUNTS[name], len(args))
    if name in FUNCTIONS:
        return apply_function(scope, name, *map(scope.evaluate_scalar, args))
    if name in PART_FUNCTIONS:
        return map_components(lambda part: apply_complex_function(name, part), scope.evaluate_quantity(args[0]))
    if name in _SPATIAL_OPERATORS:
        return _apply_spatial_operator(scope, name, args[0])
    if name in _PRODUCTS:
        return _PRODUCTS[name](*(_evaluate_tensor(scope, arg) for arg in args))
    if name in _MATRIX_FUNCTIONS:
        matrix = scope.evaluate_quantity(args[0])
        is_one_dimensional = len(scope.metric.axes) == 1 and not get_shape(matrix)
        return matrix if is_one_dimensional else _MATRIX_FUNCTIONS[name](matrix)
    match name:
        case "where":
            return _evaluate_where(scope, *args)
        case "diff":
            return scope.differentiate_repeatedly(scope.evaluate_quantity(args[0]), parse_directions(args[1:]), args[0])
        case "norm":
            squares = map(compute_squared_modulus, list_components(_evaluate_tensor(scope, args[0])))
            return build_power(sympy.Add(*squares), sympy.S.Half)
        case "component":
            return _evaluate_component(scope, args[0], args[1:])
    return _evaluate_dot(scope, *args)


def is_builtin_function(raw_name: str) -> bool:
    """Returns whether a call of `raw_name` denotes a built-in function, even if a field has that name."""
    return normalize_function_name(raw_name) in _ARGUMENT_COUNTS


def apply_function(scope: "Scope", name: str, *args: sympy.Expr) -> sympy.Expr:
    """Applies a function in `FUNCTIONS` to real or complex scalars."""
    return apply_complex_function(name, *args) if any(map(scope.is_complex, args)) else FUNCTIONS[name][1](*args)


def parse_directions(args: list[ast.expr]) -> list[str]:
    """Expands the arguments `x, 2, t` of `diff` to `x`, `x`, `t`."""
    names: list[str] = []
    for previous, arg in zip([None, *args], args, strict=False):
        match previous, arg:
            case _, ast.Name(name):
                names.append(name)
            case ast.Name(name), ast.Constant(int(order)) if 1 <= order <= MAX_ORDER:
                names += [name] * (order - 1)
            case _:
                raise ResultError(f"needs coordinates, each with an order from 1 to {MAX_ORDER}, as in diff(u, x, 2)")
    return names


def _validate_argument_count(name: str, valid_counts: range, count: int) -> None:
    if count not in valid_counts:
        expected = str(valid_counts[0]) if len(valid_counts) == 1 else f"{valid_counts[0]} to {valid_counts[-1]}"
        raise MathError(f"{quote_text(name)} takes {expected} argument{'s' * (expected != '1')}, and has {count}.")


def _describe_invalid_call(scope: "Scope", name: str) -> str:
    if role := scope.names.roles.get(name):
        return f"{quote_text(name)} is {add_article(role)}, not a function. Omit the arguments, or use * to multiply."
    if name.lower() in _DELTA_NAMES:
        return _DELTA_MESSAGE
    known_names = [*scope.tables, *_ARGUMENT_COUNTS, INTEGRAL]
    return f"{quote_text(name)} is not a known function.{format_choices(name, known_names)}"


def _evaluate_tensor(scope: "Scope", node: ast.expr) -> Tensor:
    """Evaluates a vector or a matrix. In one spatial dimension a scalar is a vector along that coordinate."""
    value = scope.evaluate_quantity(node)
    if get_shape(value):
        return value
    if len(scope.names.normals) != 1:
        raise MathError(
            f"{quote_text(format_tree(node))} is a number, and a vector such as grad(u) or [u, v] is needed here."
        )
    return tensors.stack_components([value], scope.metric)


def _evaluate_where(scope: "Scope", condition_node: ast.expr, *branch_nodes: ast.expr) -> Tensor:
    condition = scope.evaluate_condition(condition_node)
    branches = tensors.broadcast_zero(*map(scope.evaluate_quantity, branch_nodes))
    if get_shape(branches[0]) != get_shape(branches[1]):
        raise ResultError(f"chooses between {describe_shape(branches[0])} and {describe_shape(branches[1])}")
    return map_components(lambda *parts: functions.where(condition, *parts), *branches)


def _evaluate_dot(scope: "Scope", first_node: ast.expr, second_node: ast.expr) -> Tensor:
    """`dot(a, grad(U))` is the derivative of U along a, as in (a . grad) U, whatever the index order of `grad`."""
    first = _evaluate_tensor(scope, first_node)
    second = _evaluate_tensor(scope, second_node)
    if len(get_shape(first)) == 1 and len(get_shape(second)) == 2:
        match second_node:
            case ast.Call(ast.Name(name)) if normalize_function_name(name) == "grad":
                return tensors.compute_dot_product(second, first)
        if second != tensors.transpose_matrix(second):
            raise ResultError(
                "is ambiguous for a matrix that is not symmetric. Put the matrix first: "
                "dot(A, v) sums A_ij v_j over j, and dot(transpose(A), v) sums A_ji v_j"
            )
    return tensors.compute_dot_product(first, second)


def _evaluate_component(scope: "Scope", target: ast.expr, direction_nodes: Sequence[ast.expr]) -> sympy.Expr:
    value = _evaluate_tensor(scope, target)
    if get_shape(value) != (len(scope.metric.axes),) * len(direction_nodes):
        raise ResultError(
            f"needs a spatial vector and one coordinate, or a matrix and two; it has {describe_shape(value)}"
        )
    for node in direction_nodes:
        value = value[scope.metric.find_direction(format_tree(node))]
    return value


def _apply_spatial_operator(scope: "Scope", name: str, target: ast.expr) -> Tensor:
    if not scope.names.normals:
        raise MathError(f"{quote_text(name)} acts over space, and this problem has only time.")
    operators = SpatialOperators(scope.metric, lambda value, axis: scope.differentiate(value, axis, target, name))
    if name == "div":
        return operators.compute_divergence(_evaluate_tensor(scope, target))
    value = scope.evaluate_quantity(target)
    if name == "laplacian":
        return operators.compute_laplacian(value)
    if name == "curl":
        return operators.compute_curl(value)
    if len(get_shape(value)) > 1:
        raise ResultError("is the gradient of a matrix; only numbers, vectors and matrices are supported")
    gradient = operators.compute_gradient(value)
    return gradient[0] if len(scope.names.normals) == 1 and not get_shape(value) else gradient
