"""Recognition of initial-value problems, which can be solved one stretch of a coordinate after another."""

from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.analysis.breakpoints import find_breakpoints
from pinnspec.problem.problem import Problem
from pinnspec.symbolic import functions
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import INTERIOR, Location, System, Term


class NotInitialValueError(Exception):
    """The problem cannot be solved in time slabs. The message is a clause that states the reason."""


@dataclass(frozen=True)
class InitialValueStructure:
    """How a problem evolves along one coordinate, which is called time here whatever its name is.

    Attributes:
        time_index: The index of that coordinate.
        low: The low end of its range.
        high: The high end.
        start: The time of the initial conditions, at an end or inside the range.
        initial_locations: The locations of the initial conditions.
        time_orders: Each field's highest time derivative, and so the number of values that one slab gives the next.
        breakpoints: The times inside the range at which the data switch or have a narrow peak.
        period_count: The number of periods of the data's fastest sine or cosine in time.
    """

    time_index: int
    low: float
    high: float
    start: float
    initial_locations: frozenset[Location]
    time_orders: tuple[int, ...]
    breakpoints: np.ndarray
    period_count: float

    @property
    def length(self) -> float:
        return self.high - self.low

    @property
    def stops(self) -> np.ndarray:
        """The sorted times that no slab crosses: the ends, the initial time and the breakpoints."""
        return np.union1d(self.breakpoints, [self.low, self.start, self.high])


def analyze_initial_value_problem(problem: Problem) -> InitialValueStructure:
    """Returns the structure of `problem`, or raises `NotInitialValueError`."""
    system = problem.system
    _validate_features(problem)
    time_index, start_expression, initial_terms = _find_initial_conditions(system)
    axis = system.coordinates[time_index]
    if any(value.free_symbols for value in (axis.low, axis.high, start_expression)):
        raise NotInitialValueError(f"the range of `{axis.symbol}` depends on a parameter")
    low = float(axis.low)
    high = float(axis.high)
    start = float(start_expression)
    start = next((end for end in (low, high) if abs(start - end) <= 1e-14 * (high - low)), start)

    other_terms = [term for term in (*system.equations, *system.conditions) if term not in initial_terms]
    if any(part.filter.has(axis.symbol) for term in other_terms for part in term.location.components):
        raise NotInitialValueError(f"a condition holds for only some values of `{axis.symbol}`")
    time_orders = get_highest_orders(system)[:, time_index].tolist()
    if not 0 < sum(time_orders) <= len(initial_terms):
        raise NotInitialValueError(f"the initial conditions do not give every derivative in `{axis.symbol}`")
    constraints = [field.constraint for field in system.fields if field.constraint is not None]
    breakpoints = find_breakpoints([*(term.residual for term in other_terms), *constraints], axis.symbol, low, high)
    waves = {wave for term in other_terms for wave in term.residual.atoms(sympy.sin, sympy.cos)}
    rates = [abs(float(rate)) for wave in waves if (rate := wave.args[0].diff(axis.symbol)).is_number]
    period_count = max(rates, default=0) * (high - low) / (2 * np.pi)
    locations = frozenset(term.location for term in initial_terms)
    return InitialValueStructure(time_index, low, high, start, locations, tuple(time_orders), breakpoints, period_count)


def get_highest_orders(system: System) -> np.ndarray:
    """Returns the highest derivative in the equations, shape (field_count, coordinate_count)."""
    orders = np.zeros((len(system.fields), len(system.coordinates)), dtype=int)
    for term in system.equations:
        for symbol in term.residual.free_symbols & system.derivatives.keys():
            derivative = system.derivatives[symbol]
            orders[derivative.field] = np.maximum(orders[derivative.field], derivative.orders)
    return orders


def has_boundary_jump(system: System, structure: InitialValueStructure) -> bool:
    """Returns whether a boundary condition has a switch that depends on time."""
    time = system.coordinates[structure.time_index].symbol
    return any(
        node.args[0].has(time)
        for term in system.conditions
        if term.location not in structure.initial_locations
        for node in term.residual.atoms(functions.where, *functions.STEP_FUNCTIONS)
    )


def _validate_features(problem: Problem) -> None:
    system = problem.system
    limitations = {
        "the problem has measurements or unknowns": bool(problem.data or system.unknowns),
        "a term has an integral, a delay or a point value": any(
            is_nonlocal(term.residual) for term in (*system.equations, *system.conditions)
        ),
        "a field does not depend on every coordinate": any(
            len(field.depends) < len(system.coordinates) for field in system.fields
        ),
        "the numbers of equations and fields differ": len(system.equations) != len(system.fields),
        "the equations hold on subdomains": any(term.location != INTERIOR for term in system.equations),
    }
    for reason, applies in limitations.items():
        if applies:
            raise NotInitialValueError(reason)


def _find_initial_conditions(system: System) -> tuple[int, sympy.Expr, list[Term]]:
    """Returns the index of the marching coordinate, its initial value, and the conditions there."""
    has_surfaces = any(part.surfaces for term in system.conditions for part in term.location.components)
    if system.time is not None:
        candidates = [system.time]
    else:
        # The boundary of a steady problem includes both ends of every coordinate.
        candidates = [] if has_surfaces or system.shapes else list(range(len(system.coordinates)))
    for index in candidates:
        terms = [
            term
            for term in system.conditions
            if any(axis == index for part in term.location.components for axis, _ in part.slices)
        ]
        components = {part for term in terms for part in term.location.components}
        if len(components) != 1 or system.coordinates[index].periodic:
            continue
        [component] = components
        if len(component.slices) == 1 and not component.surfaces and component.filter is sympy.true:
            return index, component.slices[0][1], terms
    raise NotInitialValueError("the conditions do not give the whole state at one value of a coordinate")
