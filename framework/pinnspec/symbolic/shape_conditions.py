"""A shape's name as a condition, as in `where(fibre, 100, 1)`: an inequality on the shape's level function."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import sympy
from sympy.core.symbol import Str

from pinnspec.spec import problem as schema
from pinnspec.symbolic import functions
from pinnspec.symbolic.mesh_shapes import find_mesh_level
from pinnspec.symbolic.syntax import MathError, normalize_name, parse_tree

if TYPE_CHECKING:
    from pinnspec.symbolic.scope import Scope

_TOLERANCE = sympy.Float(1e-11)
"""Shapes are closed: a point whose level is below this, through rounding, is inside."""


class ShapeLevel(functions.RealFunction):
    """`ShapeLevel(level, name)` is `level`: negative inside the named shape, and relative to the shape's size."""

    def _sympystr(self, printer: Any) -> str:
        return f"distance({self.args[1]})"


def build_shape_condition(scope: "Scope", name: str) -> sympy.Rel | None:
    """Returns the condition that a point is in the declared shape `name`; None if there is no such shape."""
    options = _get_options(scope, name)
    x = [scope.names.coordinates[axis] for axis in scope.names.normals]
    if options is None or isinstance(options, schema.Mesh):
        level = find_mesh_level(scope.document, name, x)
        return None if level is None else sympy.Le(ShapeLevel(level, Str(name)), _TOLERANCE, evaluate=False)

    def parse_point(sources: Sequence[str | float]) -> list[sympy.Expr]:
        if len(sources) != len(x):
            raise MathError(f"The points of the shape `{name}` need {len(x)} coordinates, and one has {len(sources)}.")
        return [scope.evaluate_scalar(parse_tree(source)) for source in sources]

    if isinstance(options, schema.Ball):
        radius = scope.evaluate_scalar(parse_tree(options.radius))
        level = _dot(offset := _subtract(x, parse_point(options.center)), offset) / radius**2 - 1
    elif isinstance(options, schema.Box):
        bounds = zip(x, parse_point(options.low), parse_point(options.high), strict=True)
        level = _reduce(functions.Max, [functions.Abs(2 * value - a - b) / (b - a) - 1 for value, a, b in bounds])
    elif isinstance(options, schema.Cylinder):
        radius = scope.evaluate_scalar(parse_tree(options.radius))
        level = _build_cylinder_level(x, parse_point(options.start), parse_point(options.end), radius)
    elif isinstance(options, schema.Polygon) and len(x) == 2:
        level = _build_polygon_level(x, [parse_point(vertex) for vertex in options.vertices])
    else:
        raise MathError(f"The shape `{name}` cannot be used as a condition.")
    return sympy.Le(ShapeLevel(level, Str(name)), _TOLERANCE, evaluate=False)


def list_shape_dependencies(scope: "Scope", names: Sequence[str]) -> list[str]:
    """Returns the names that are used in the declarations of the shapes among `names`."""

    def list_names(value: Any) -> list[str]:
        if isinstance(value, list | tuple):
            return [name for item in value for name in list_names(item)]
        return scope.names.get_used_names(parse_tree(value)) if isinstance(value, str) else []

    declarations = filter(None, (_get_options(scope, name) for name in names if name not in scope.names.roles))
    return list_names([list(options.model_dump(exclude={"kind", "file"}).values()) for options in declarations])


def get_shape_name(condition: sympy.Basic) -> str | None:
    """Returns the name of the shape that `condition` tests, or whose negation it is; None for other conditions."""
    return str(condition.lhs.args[1]) if isinstance(getattr(condition, "lhs", None), ShapeLevel) else None


def find_shape_names(expressions: Iterable[sympy.Basic]) -> set[str]:
    """Returns the names of the shapes that are used as conditions in `expressions`."""
    return {str(level.args[1]) for expression in expressions for level in expression.atoms(ShapeLevel)}


def close_condition(condition: sympy.logic.boolalg.Boolean) -> sympy.logic.boolalg.Boolean:
    """Returns the condition for the closure of the set on which `condition` holds."""
    condition = sympy.to_nnf(condition, simplify=False)
    if not isinstance(condition, sympy.Rel):
        return condition.func(*map(close_condition, condition.args)) if condition.args else condition
    if get_shape_name(condition):
        return condition if isinstance(condition, sympy.Le) else sympy.Ge(condition.lhs, -_TOLERANCE, evaluate=False)
    # A bound keeps its side alone, so that the sampler can still restrict its box to it.
    smaller, larger = condition.lts, condition.gts
    if smaller.is_Symbol and not larger.is_Symbol:
        return sympy.Le(smaller, larger + _TOLERANCE * functions.Abs(larger), evaluate=False)
    return sympy.Le(smaller - _TOLERANCE * functions.Abs(smaller), larger, evaluate=False)


def _get_options(scope: "Scope", name: str) -> Any:
    shapes = scope.document.spec.problem.shapes
    return next((options for raw_name, options in shapes.items() if normalize_name(raw_name) == name), None)


def _subtract(first: Sequence[sympy.Expr], second: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _dot(first: Sequence[sympy.Expr], second: Sequence[sympy.Expr]) -> sympy.Expr:
    return sympy.Add(*map(sympy.Mul, first, second))


def _reduce(function: Callable[..., sympy.Expr], values: Sequence[sympy.Expr]) -> sympy.Expr:
    """Applies a binary `function` in a balanced tree, whose depth is logarithmic."""
    middle = len(values) // 2
    return function(_reduce(function, values[:middle]), _reduce(function, values[middle:])) if middle else values[0]


def _build_cylinder_level(
    x: Sequence[sympy.Expr], start: Sequence[sympy.Expr], end: Sequence[sympy.Expr], radius: sympy.Expr
) -> sympy.Expr:
    axis = _subtract(end, start)
    offset = _subtract(x, start)
    fraction = _dot(offset, axis) / _dot(axis, axis)
    radial = _subtract(offset, [fraction * component for component in axis])
    return functions.Max(_dot(radial, radial) / radius**2 - 1, functions.Abs(2 * fraction - 1) - 1)


def _build_polygon_level(x: Sequence[sympy.Expr], vertices: Sequence[Sequence[sympy.Expr]]) -> sympy.Expr:
    """Returns the distance to the nearest edge, over the longest edge, with the sign of the even-odd rule."""
    squared_distances = []
    squared_lengths = []
    signs = []
    for start, end in zip(vertices, [*vertices[1:], vertices[0]], strict=True):
        edge = _subtract(end, start)
        if (squared_length := _dot(edge, edge)).is_zero:
            continue
        offset = _subtract(x, start)
        fraction = functions.Min(functions.Max(_dot(offset, edge) / squared_length, 0), 1)
        difference = _subtract(offset, [fraction * component for component in edge])
        squared_distances.append(_dot(difference, difference))
        squared_lengths.append(squared_length)
        straddles = [functions.where(sympy.Gt(point[1], x[1], evaluate=False), 1, 0) for point in (start, end)]
        crossing = (straddles[1] - straddles[0]) * (edge[0] * offset[1] - edge[1] * offset[0])
        signs.append(functions.where(sympy.Gt(crossing, 0, evaluate=False), -1, 1) if crossing != 0 else sympy.S.One)
    if not signs:
        return sympy.S.One
    squared_level = _reduce(functions.Min, squared_distances) / _reduce(functions.Max, squared_lengths)
    return sympy.Mul(*signs) * sympy.sqrt(squared_level)
