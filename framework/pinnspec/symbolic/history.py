"""Gives delayed values the history that conditions on `t <= t0` define."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.functions import Max, where
from pinnspec.symbolic.nonlocal_operators import PointValue, is_nonlocal
from pinnspec.symbolic.system import Coordinate, Location, LocationComponent, Term


def apply_history(
    differentiator: Differentiator,
    coordinates: Sequence[Coordinate],
    equations: tuple[Term, ...],
    conditions: tuple[Term, ...],
) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """Returns the equations and conditions with the history substituted into every value before the initial time.

    A condition on `t <= t0` also becomes an initial condition. One on `t < t0` does so unless another condition gives
    the same quantity at `t = t0`, which lets the solution jump there.
    """
    time_axis = next((axis for axis, coordinate in enumerate(coordinates) if coordinate.normal is None), None)
    if time_axis is None:
        return equations, conditions
    time = coordinates[time_axis]
    initial_slice = (LocationComponent(slices=((time_axis, time.low),)),)
    initial_quantities = {term.left for term in conditions if term.location.components == initial_slice}
    histories: dict[int, sympy.Expr] = {}
    remaining_conditions = []
    for term in conditions:
        if (bound := _find_history_bound(term.location, time)) is None:
            remaining_conditions.append(term)
            continue
        match list(differentiator.filter_derivatives(term.residual.free_symbols).items()):
            case [(symbol, derivative)] if not any(derivative.orders):
                if (value := term.solve_for(symbol)) is not None:
                    histories.setdefault(derivative.field, value)
        if not (isinstance(bound, sympy.StrictLessThan) and term.left in initial_quantities):
            remaining_conditions.append(replace(term, location=Location(term.location.text, initial_slice)))
    if not histories:
        return equations, tuple(remaining_conditions)

    def add_history(node: PointValue) -> sympy.Expr:
        derivative = differentiator.derivatives[node.body]
        arguments = list(node.arguments)
        argument = arguments[time_axis]
        if derivative.field not in histories or argument in (time.symbol, time.low):
            return node
        history = differentiator.differentiate_by_orders(histories[derivative.field], derivative.orders)
        history = differentiator.substitution.substitute_arguments(history, dict(enumerate(arguments)))
        arguments[time_axis] = Max(argument, time.low)
        return where(sympy.Lt(argument, time.low), history, PointValue(node.body, *arguments))

    def rewrite_term(term: Term) -> Term:
        if not is_nonlocal(term.left, term.right):
            return term
        left, right = (
            side.xreplace({node: add_history(node) for node in side.atoms(PointValue)})
            for side in (term.left, term.right)
        )
        return replace(term, left=left, right=right)

    return tuple(map(rewrite_term, equations)), tuple(map(rewrite_term, remaining_conditions))


def _find_history_bound(location: Location, time: Coordinate) -> sympy.Rel | None:
    """Returns the inequality `t <= t0` or `t < t0`, if `location` is a range of times that ends at the initial one."""
    match location.components:
        case [LocationComponent(surfaces=(), slices=(), filter=condition)]:
            relations = [part for part in sympy.And.make_args(condition) if part.is_Relational]
            if len(relations) != len(sympy.And.make_args(condition)):
                return None
            if not all(time.symbol in (relation.lhs, relation.rhs) for relation in relations):
                return None
            for relation in relations:
                bound = relation if relation.lhs == time.symbol else relation.reversed
                if isinstance(bound, (sympy.LessThan, sympy.StrictLessThan)) and (bound.rhs - time.low).is_zero:
                    return bound
    return None
