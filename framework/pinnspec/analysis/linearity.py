"""Detects linear problems, and the parameters in which a family's solution is affine."""

import functools
import math
from collections.abc import Collection, Iterator

import sympy

from pinnspec.symbolic.functions import where
from pinnspec.symbolic.system import NETWORK, System


def is_linear_system(system: System) -> bool:
    """Returns whether every term is affine in the fields, and there is no unknown constant."""
    return not system.unknowns and _compute_max_degree(_list_expressions(system), {NETWORK, *system.derivatives}) <= 1


def find_affine_parameters(system: System) -> list[int]:
    """Returns the indices of parameters a_k for which the solution is u_0 + sum(a_k u_k), by superposition.

    Every term must be affine in the fields and these parameters together, and the geometry must not depend on them.
    The u_k may depend on the other parameters in any way.
    """
    if system.unknowns or not system.parameters:
        return []
    expressions = _list_expressions(system)
    geometric_symbols = sympy.Tuple(*_iterate_geometry_expressions(system)).free_symbols
    groups = [function.coefficients for function in system.functions]
    groups += [(parameter.symbol,) for parameter in system.parameters if not (parameter.function or parameter.log)]
    variables = {NETWORK, *system.derivatives}
    for group in groups:  # Of two that multiply each other only the first is affine, so functions come first.
        if geometric_symbols.isdisjoint(group) and _compute_max_degree(expressions, variables.union(group)) <= 1:
            variables.update(group)
    return [index for index, parameter in enumerate(system.parameters) if parameter.symbol in variables]


def _list_expressions(system: System) -> list[sympy.Expr]:
    residuals = [term.residual for term in (*system.equations, *system.conditions)]
    return residuals + [field.constraint for field in system.fields if field.constraint is not None]


def _compute_max_degree(expressions: list[sympy.Expr], variables: Collection[sympy.Symbol]) -> float:
    """Returns an upper bound on the polynomial degree in `variables`; infinity if an expression is no polynomial."""

    @functools.cache
    def compute_degree(node: sympy.Basic) -> float:
        if not node.args:
            return float(node in variables)
        degrees = [compute_degree(argument) for argument in node.args]
        if node.is_Mul:
            return sum(degrees)
        if node.is_Add or not any(degrees) or (isinstance(node, where) and not degrees[0]):
            return max(degrees)
        return math.inf

    return max(map(compute_degree, expressions))


def _iterate_geometry_expressions(system: System) -> Iterator[sympy.Basic]:
    yield system.region
    yield from (field.region for field in system.fields)
    for axis in system.coordinates:
        yield from (axis.low, axis.high)
    for shape in system.shapes:
        yield from (value for point in shape.points for value in point)
        yield from (value for value in (shape.radius, shape.level) if value is not None)
    for term in (*system.equations, *system.conditions):
        for component in term.location.components:
            yield from (component.filter, *(value for _, value in component.slices))
