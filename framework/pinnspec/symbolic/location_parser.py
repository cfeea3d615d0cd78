"""Parses locations."""

import ast
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import sympy

from pinnspec.spec.message_formatting import format_choices, quote_text
from pinnspec.symbolic.functions import Abs
from pinnspec.symbolic.names import TIME
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, format_tree, parse_tree, split_comparisons, split_equalities
from pinnspec.symbolic.system import BOUNDARY, EVERYWHERE, WALLS, Coordinate, Location, LocationComponent, Shape

MAX_COMPONENTS = 256
_POLE_TOLERANCE = 1e-3
"""A bound of the polar angle within this relative distance of pi is the pole, as 3.14 is."""
_SLICE_TOLERANCE = 1e-9
"""A point within this distance of a slice, relative to the axis length, lies on the slice."""


def reject_moving_boundary(scope: Scope, position: sympy.Basic, subject: str) -> None:
    """Raises MathError, with the usual reformulation, if a boundary's `position` depends on time or on a field."""
    for symbol in sorted(scope.get_symbols(position), key=str):
        if symbol.name == TIME in scope.names.axes or symbol in scope.differentiator.derivatives:
            raise MathError(
                f"{subject} cannot depend on {quote_text(symbol)}: moving boundaries are not supported. Fix the "
                "boundary by a change of coordinates. For x from 0 to s(t), solve over xi = x/s from 0 to 1, where u_x "
                "becomes u_xi/s and u_t becomes u_t - xi*s_t/s*u_xi. An unknown s is a field with `depends: [t]`."
            )


class LocationParser:
    """Parses a location into disjunctive normal form: a union of components."""

    def __init__(self, scope: Scope, coordinates: Sequence[Coordinate], shapes: Sequence[Shape]) -> None:
        self._scope = scope
        self._coordinates = coordinates
        self._shapes = {shape.name.rpartition(".")[2]: shape for shape in shapes if shape.level is None}
        """By the name in a spec. A group that is named like a built-in location has its mesh's name as a prefix."""
        self._inequalities = {shape.level: shape.name for shape in shapes if shape.level is not None}
        self._surfaces = [WALLS, *(shape.name for shape in shapes if shape.parent is None)]
        self._time_symbols = {axis.symbol for axis in coordinates if axis.normal is None} | {*scope.names.fields}

    def parse_location(self, text: str) -> Location:
        location = self.convert_tree(parse_tree(text), " ".join(text.split()))
        if not location.components:
            raise MathError(f"No point is in the location {quote_text(text)}. `and` intersects; for a union, use `or`.")
        return location

    def convert_tree(self, tree: ast.expr, text: str) -> Location:
        return Location(text, tuple(self._parse_components(tree, negated=False)))

    def _parse_components(self, node: ast.expr, negated: bool) -> list[LocationComponent]:
        match node:
            case ast.Name(name) if name not in self._scope.names.definitions or name in self._shapes:
                return [self._exclude_polar_axis(component) for component in self._parse_surface(name, negated)]
            case ast.Name() if surface := self._find_defined_surface(node):
                return self._select_surface(surface, negated)
            case ast.UnaryOp(ast.Not(), operand):
                return self._parse_components(operand, not negated)
            case ast.BoolOp(op, parts) if not self._is_filter(node):
                return self._join_components(
                    [self._parse_components(part, negated) for part in parts], isinstance(op, ast.And) != negated
                )
            case ast.Compare(ops=ops) if all(isinstance(op, ast.Eq) for op in ops):
                return self._join_components(
                    [self._parse_comparison(left, ast.Eq(), right, negated) for left, right in split_equalities(node)],
                    not negated,
                )
            case ast.Compare() if not self._is_filter(node):
                return self._join_components(
                    [self._parse_comparison(*parts, negated) for parts in split_comparisons(node)], not negated
                )
            case ast.BoolOp() | ast.Compare() | ast.Name():
                return self._parse_filter(node, negated)
            case ast.Tuple() | ast.List():
                raise MathError(
                    f"In the location {quote_text(format_tree(node))}, write `and` or `or` instead of the comma."
                )
        raise MathError(
            f"{quote_text(format_tree(node))} is not a location, such as `boundary`, `x = 0` or `x = 0 or x = 1`."
        )

    def _is_filter(self, node: ast.expr) -> bool:
        """Returns whether `node` consists of inequalities only."""
        if isinstance(node, ast.BoolOp):
            return all(map(self._is_filter, node.values))
        return isinstance(node, ast.Compare) and not any(isinstance(op, (ast.Eq, ast.NotEq)) for op in node.ops)

    def _parse_surface(self, raw_name: str, negated: bool) -> list[LocationComponent]:
        name = raw_name if raw_name in self._shapes else raw_name.lower()
        if shape := self._shapes.get(name):
            return self._select_surface(shape.name, negated)
        surfaces = [WALLS, *self._shapes]
        if name == EVERYWHERE:
            return [] if negated else [LocationComponent()]
        if name not in (BOUNDARY, *surfaces):
            hint = " Write the initial time as a slice, such as `t = 0`." if name.startswith(("init", "ic")) else ""
            raise MathError(
                f"{quote_text(raw_name)} is not a location."
                f"{hint or format_choices(raw_name, [BOUNDARY, *surfaces, 'x = 0'])}"
            )
        if negated and name == BOUNDARY:
            return [LocationComponent()]
        return self._select_surface(name, negated)

    def _select_surface(self, name: str, negated: bool) -> list[LocationComponent]:
        if not negated:
            return [LocationComponent((name,))]
        if name not in self._surfaces:
            return [LocationComponent((BOUNDARY,), excluded_surfaces=(name,))]
        return [LocationComponent((surface,)) for surface in self._surfaces if surface != name]

    def _find_inequality(self, level: sympy.Expr) -> str | None:
        """Returns the name of the region's inequality whose surface is `level = 0`."""
        return self._inequalities.get(level) or self._inequalities.get(-level)

    def _find_defined_surface(self, node: ast.Name) -> str | None:
        """A definition that is one of the region's inequalities names its surface, as a shape does."""
        value = self._scope.evaluate_node(node) if self._inequalities else None
        return self._find_inequality(value.lhs - value.rhs) if isinstance(value, sympy.Rel) else None

    def _exclude_polar_axis(self, component: LocationComponent) -> LocationComponent:
        """Removes the faces of the box that lie on the axis of curvilinear coordinates, inside the body."""
        if not {BOUNDARY, WALLS}.intersection(component.surfaces):
            return component
        metric = self._scope.metric
        singular_values = {"r": [0.0], "theta": [0.0, math.pi] if metric.kind == "spherical" else []}
        conditions = [component.filter]
        for direction, values in singular_values.items():
            if (index := metric.get_axis(direction)) is None:
                continue
            axis = self._coordinates[index]
            margin = _SLICE_TOLERANCE * (axis.high - axis.low)
            for bound, relation, offset in ((axis.low, sympy.Gt, margin), (axis.high, sympy.Lt, -margin)):
                if bound.is_number and any(math.isclose(bound, value, rel_tol=_POLE_TOLERANCE) for value in values):
                    conditions.append(relation(axis.symbol, bound + offset, evaluate=False))
        return replace(component, filter=sympy.And(*conditions))

    def _parse_filter(self, node: ast.expr, negated: bool) -> list[LocationComponent]:
        condition = self._scope.evaluate_condition(node)
        self._scope.validate_dependencies(condition, "A location", ("coordinate", "parameter"))
        condition = sympy.Not(condition) if negated else condition
        return [] if condition is sympy.false else [LocationComponent(filter=condition)]

    def _parse_comparison(
        self, left: ast.expr, op: ast.cmpop, right: ast.expr, negated: bool
    ) -> list[LocationComponent]:
        comparison = ast.Compare(left, [op], [right])
        if not isinstance(op, (ast.Eq, ast.NotEq)):
            return self._parse_filter(comparison, negated)
        symbols = self._scope.names.coordinates
        symbol, value = sorted(map(self._scope.evaluate_scalar, (left, right)), key=lambda side: side not in symbols)
        if symbol in symbols and symbol.name != TIME and self._scope.get_symbols(value) & self._time_symbols:
            reject_moving_boundary(self._scope, value, "A slice")
        if symbol not in symbols or not self._scope.get_symbols(value).isdisjoint(symbols):
            if surface := self._find_inequality(symbol - value):
                return self._select_surface(surface, isinstance(op, ast.Eq) == negated)
            raise MathError(
                f"{quote_text(format_tree(comparison))} is not a slice, which sets one coordinate to a value, "
                "as in `x = 1`. For a slanted or curved boundary, declare a shape and use its name, "
                "or repeat one of the inequalities in `region` with an equals sign."
            )
        self._scope.validate_dependencies(value, "A slice", ("parameter",))
        axis = symbols.index(symbol)
        if isinstance(op, ast.Eq) != negated:
            return [LocationComponent(slices=((axis, value),))]
        span = self._coordinates[axis].high - self._coordinates[axis].low
        return [LocationComponent(filter=sympy.Gt(Abs(symbol - value), _SLICE_TOLERANCE * span, evaluate=False))]

    def _join_components(self, parts: list[list[LocationComponent]], intersect: bool) -> list[LocationComponent]:
        components = parts[0]
        for part in parts[1:]:
            if (len(components) * len(part) if intersect else len(components) + len(part)) > MAX_COMPONENTS:
                raise MathError(f"This location expands to more than {MAX_COMPONENTS} components.")
            if intersect:
                self._scope.differentiator.charge_work_budget(16 * len(components) * len(part))
                components = [
                    common for pair in itertools.product(components, part) if (common := intersect_components(*pair))
                ]
            else:
                components = components + part
        return list(dict.fromkeys(components))


def intersect_components(first: LocationComponent, second: LocationComponent) -> LocationComponent | None:
    """Returns the intersection of two components, or None if it is trivially empty."""
    slices = dict(first.slices)
    if any(slices.setdefault(axis, value) != value for axis, value in second.slices):
        return None
    condition = sympy.And(first.filter, second.filter)
    surfaces = tuple(sorted({*first.surfaces, *second.surfaces}))
    excluded_surfaces = tuple(sorted({*first.excluded_surfaces, *second.excluded_surfaces}))
    if condition is sympy.false:
        return None
    return LocationComponent(surfaces, tuple(sorted(slices.items())), condition, excluded_surfaces)
