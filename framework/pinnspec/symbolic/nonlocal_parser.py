"""Parses `integral(...)` and point values such as `u(0, t)`."""

import ast
import contextlib
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy

from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.functions import normalize_function_name
from pinnspec.symbolic.nonlocal_operators import DUMMY_PREFIX, RegionIntegral, is_nonlocal, make_interval_integral
from pinnspec.symbolic.passes.split_complex import apply_to_parts
from pinnspec.symbolic.syntax import MathError, ResultError, format_tree, parse_tree
from pinnspec.symbolic.tensors import map_components

if TYPE_CHECKING:
    from pinnspec.symbolic.scope import Scope

INTEGRAL = "integral"
_INTEGRAL_FORMS = "integral(e) over the region, integral(e, x) along a coordinate, or integral(e, s, a, b)"


class NonlocalParser:
    """The part of `Scope` that evaluates integrals and point values."""

    def __init__(self, scope: "Scope") -> None:
        self._scope = scope
        self._names = scope.names
        self._substitution = scope.differentiator.substitution
        self._open_variables: list[str] = []

    def resolve_variable(self, name: str) -> sympy.Symbol | None:
        """Returns the symbol of `name` if it is the variable of an integral that is being parsed."""
        return _make_dummy(name) if name in self._open_variables else None

    def resolve_deferred_variable(self, name: str) -> sympy.Symbol | None:
        """Returns the symbol of `name` if some integral of the spec binds it. A definition may use such a name."""
        return _make_dummy(name) if name in self._declared_variables else None

    def get_implicit_dependencies(self, tree: ast.expr) -> list[str]:
        """Returns the names that `tree` calls, and those in the `domain` bounds if it integrates along a coordinate."""
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
        names = [name for call in calls for name in self._names.get_used_names(call.func)]
        for call in calls:
            match call.args:
                case [_, ast.Name(name)] if _is_integral(call) and name in self._names.axes:
                    names += [used for bound in self._get_bounds(name) for used in self._names.get_used_names(bound)]
        return names

    def evaluate_call(self, name: str, args: list[ast.expr]) -> Any | None:
        """Returns the value of the call `name(*args)`, or None if it is neither an integral nor a point value."""
        if self._names.roles.get(name) in ("field", "definition") or self._names.split_derivative_name(name):
            return self._evaluate_point_value(name, args)
        if normalize_function_name(name) != INTEGRAL:
            return None
        match args:
            case [integrand]:
                return self._integrate_region(integrand)
            case [integrand, ast.Name(variable)] if variable in self._names.axes:
                return self._integrate_interval(integrand, variable, *self._get_bounds(variable))
            case [_, ast.Name(variable)]:
                raise MathError(
                    f"{quote_text(variable)} is not a coordinate, so its integral needs limits: "
                    f"integral(e, {variable}, a, b)."
                )
            case [integrand, ast.Name(variable), low, high]:
                return self._integrate_interval(integrand, variable, low, high)
        raise MathError(f"`integral` has three forms: {_INTEGRAL_FORMS}.")

    def _get_bounds(self, coordinate: str) -> list[ast.expr]:
        bounds = list(self._scope.document.spec.problem.domain.values())[self._names.axes[coordinate]]
        return [parse_tree(bound) for bound in bounds]

    def _integrate_region(self, tree: ast.expr) -> Any:
        if not self._names.normals:
            raise MathError("integral(e) is over space, and this problem has only time. Write integral(e, t).")

        def integrate_component(integrand: sympy.Expr) -> sympy.Expr:
            self._require_no_normal(integrand, "An integral over the region")
            return apply_to_parts(lambda part: RegionIntegral(part * self._scope.metric.volume_factor), integrand)

        return map_components(integrate_component, self._scope.evaluate_quantity(tree))

    def _integrate_interval(self, tree: ast.expr, name: str, *limit_trees: ast.expr) -> Any:
        low, high = (self._evaluate_argument(limit, "A limit of an integral") for limit in limit_trees)
        is_coordinate = name in self._names.axes
        if name in self._names.roles and not is_coordinate:
            raise MathError(f"{quote_text(name)} is declared, so it cannot be the variable of an integral.")
        variable = _make_dummy(name)
        self._open_variables.append("" if is_coordinate else name)
        try:
            value = self._scope.evaluate_quantity(tree)
        finally:
            self._open_variables.pop()

        def integrate_part(integrand: sympy.Expr) -> sympy.Expr:
            if is_coordinate:
                integrand = self._substitution.substitute_arguments(integrand, {self._names.axes[name]: variable})
            return make_interval_integral(integrand, variable, low, high)

        return map_components(lambda component: apply_to_parts(integrate_part, component), value)

    def _evaluate_point_value(self, name: str, args: list[ast.expr]) -> Any | None:
        value = self._scope.evaluate_quantity(ast.Name(name))
        free_axes: set[int] = set()

        def collect_axes(component: sympy.Expr) -> sympy.Expr:
            self._require_no_normal(component, "A value at other arguments")
            free_axes.update(self._substitution.get_free_axes(component))
            return component

        map_components(collect_axes, value)
        if not free_axes:
            return None
        axes = range(len(self._names.axes)) if len(args) == len(self._names.axes) else sorted(free_axes)
        if len(args) != len(axes):
            expected = ", ".join(self._names.coordinates[axis].name for axis in axes)
            raise MathError(
                f"{quote_text(name)} takes its arguments in the order of `domain`, as in {name}({expected}), and has "
                f"{len(args)}. To multiply, use *."
            )
        subject = f"An argument of {quote_text(name)}"
        arguments = {axis: self._evaluate_argument(arg, subject) for axis, arg in zip(axes, args, strict=True)}
        return map_components(lambda component: self._substitution.substitute_arguments(component, arguments), value)

    def _evaluate_argument(self, tree: ast.expr, subject: str) -> sympy.Expr:
        """Evaluates a point's coordinate or a limit. It must not change during training."""
        value = self._scope.evaluate_real(tree)
        symbols = self._scope.get_symbols(value)
        trained = {*self._scope.differentiator.filter_derivatives(symbols), *symbols.intersection(self._names.unknowns)}
        if trained:
            raise MathError(
                f"{subject}, {quote_text(format_tree(tree))}, cannot depend on "
                f"{format_list(sorted(trained, key=str))}: points that move with the fields or the unknowns are not "
                "supported. Rescale the coordinate so that the point is fixed, or use * if a product was meant."
            )
        if is_nonlocal(value):
            raise ResultError("has an integral in an argument or a limit")
        return value

    def _require_no_normal(self, expression: sympy.Expr, subject: str) -> None:
        if not self._scope.get_symbols(expression).isdisjoint(self._names.normals.values()):
            raise MathError(f"{subject} has no normal. Name the direction, as in u_x.")

    @cached_property
    def _declared_variables(self) -> set[str]:
        variables = set()
        for text in _iterate_strings(self._scope.document.spec.problem.model_dump()):
            with contextlib.suppress(MathError):
                for node in ast.walk(parse_tree(text)) if INTEGRAL in text.lower() else ():
                    match node:
                        case ast.Call(args=[_, ast.Name(name), _, _]) if _is_integral(node):
                            variables.add(name)
        return variables


def require_bound_variables(symbols: frozenset[sympy.Symbol]) -> None:
    """Raises MathError if `symbols` contains an integration variable, which is then outside its integral."""
    for symbol in symbols:
        if symbol.name.startswith(DUMMY_PREFIX):
            raise MathError(
                f"{quote_text(symbol.name.removeprefix(DUMMY_PREFIX))} is not defined outside its integral."
            )


def _make_dummy(name: str) -> sympy.Symbol:
    return sympy.Symbol(f"{DUMMY_PREFIX}{name}", real=True)


def _is_integral(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and normalize_function_name(call.func.id) == INTEGRAL


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)
