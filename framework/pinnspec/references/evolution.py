"""The base of the classical solvers: an initial-value problem on an interval, recognised from its structure."""

from abc import abstractmethod
from typing import Protocol

import numpy as np
import sympy

from pinnspec.errors import InputError
from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.geometry.region import Geometry
from pinnspec.references.base import ContinuousReference, Values
from pinnspec.spec.document import Document
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.system import LocationComponent, System, Term

CACHE_BYTES = 2**28
"""The maximum total size of the solutions that are cached by parameter values."""

State = tuple[int, int]
"""A field index and the order of its time derivative."""


class Evolution:
    """A problem as first-order equations in time: the rate of each of `states` is the matching entry of `rates`."""

    def __init__(self, document: Document, solver: str, system: System, geometry: Geometry) -> None:
        self._document = document
        self._solver = solver
        self.system = system
        self.geometry = geometry
        if system.time is None or len(system.coordinates) != 2 or system.region != sympy.true:
            raise self.make_error("needs a domain of time and one interval in space")
        if system.unknowns or any(len(field.depends) != 2 for field in system.fields):
            raise self.make_error("needs a problem without unknown constants or coefficients")
        self.time = system.time
        self.space = 1 - system.time
        self.axis = system.coordinates[self.space]
        self.symbols: dict[sympy.Symbol, tuple[State, int]] = {
            symbol: ((derivative.field, derivative.orders[self.time]), derivative.orders[self.space])
            for symbol, derivative in system.derivatives.items()
        }
        """Maps each symbol to a state and the order of its spatial derivative."""
        self.states, self.rates = self._build_first_order_form()
        self.other_conditions: list[tuple[Term, LocationComponent]] = []
        """The non-initial conditions, one entry per location component."""
        self._initial = ExpressionEvaluator(system, self._find_initial_values())

    def make_error(self, reason: str) -> InputError:
        message = f"The `{self._solver}` reference {reason}."
        return InputError(self._document.make_diagnostic(("problem", "reference", "solver"), message))

    def get_symbol(self, state: State, order: int) -> sympy.Symbol:
        """Return the symbol of a state's spatial derivative, creating one if the problem has none."""
        for symbol, meaning in self.symbols.items():
            if meaning == (state, order):
                return symbol
        self.symbols[symbol := sympy.Dummy(real=True)] = (state, order)
        return symbol

    def is_constant(self, expression: sympy.Expr) -> bool:
        """Test whether `expression` is constant within one task."""
        return expression.free_symbols <= {parameter.symbol for parameter in self.system.parameters}

    def evaluate_initial_values(self, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Return the initial values of one task, shape (point_count, state_count)."""
        values = self._initial(parameters[None], np.column_stack([x, x]))
        if not np.isfinite(values).all():
            raise self.make_error("needs initial data that are finite everywhere")
        return values

    def _build_first_order_form(self) -> tuple[list[State], list[sympy.Expr]]:
        residuals = sympy.Matrix([term.residual for term in self.system.equations])
        used_derivatives = [self.symbols[symbol] for symbol in residuals.free_symbols & self.symbols.keys()]
        orders = [
            max((k for (f, k), _ in used_derivatives if f == field), default=0)
            for field in range(len(self.system.fields))
        ]
        if not all(orders) or len(residuals) != len(orders):
            raise self.make_error("needs one equation, and a time derivative, for each field")
        highest_symbols = [self.get_symbol(state, 0) for state in enumerate(orders)]
        mass = residuals.jacobian(highest_symbols)
        if (
            mass.has(*highest_symbols)
            or mass.det().is_zero
            or any(k == orders[f] and order for (f, k), order in used_derivatives)
        ):
            raise self.make_error("needs equations that give each field's highest time derivative explicitly")
        highest = -mass.LUsolve(residuals.xreplace(dict.fromkeys(highest_symbols, sympy.S.Zero)))
        states = [(field, k) for field, order in enumerate(orders) for k in range(order)]
        return states, [highest[f] if k + 1 == orders[f] else self.get_symbol((f, k + 1), 0) for f, k in states]

    def _find_initial_values(self) -> list[sympy.Expr]:
        time_axis = self.system.coordinates[self.time]
        initial_values = {}
        for term in self.system.conditions:
            for component in term.location.components:
                dirichlet_value = self.get_dirichlet_value(term)
                if (
                    dirichlet_value
                    and is_slice(component, self.time, time_axis.low)
                    and dirichlet_value[0] in self.states
                ):
                    initial_values[dirichlet_value[0]] = dirichlet_value[1].xreplace({time_axis.symbol: time_axis.low})
                else:
                    self.other_conditions.append((term, component))
        for field, order in self.states:
            if (field, order) not in initial_values:
                name = self.system.fields[field].symbol.name + ("_" + "t" * order if order else "")
                raise self.make_error(f"needs a condition that gives {quote_text(name)} at the initial time")
        return [initial_values[state] for state in self.states]

    def get_dirichlet_value(self, term: Term) -> tuple[State, sympy.Expr] | None:
        """Return the state and the value that a Dirichlet condition prescribes; None for any other condition."""
        symbols = list(term.residual.free_symbols & self.symbols.keys())
        if len(symbols) != 1 or self.symbols[symbols[0]][1] or term.residual.has(self.axis.normal):
            return None
        value = term.solve_for(symbols[0])
        return None if value is None else (self.symbols[symbols[0]][0], value)


def is_slice(component: LocationComponent, axis: int, value: sympy.Expr) -> bool:
    """Test whether `component` is exactly the slice `axis = value`."""
    is_single_slice = len(component.slices) == 1 and not component.surfaces and component.filter == sympy.true
    return is_single_slice and component.slices[0][0] == axis and bool((component.slices[0][1] - value).is_zero)


class ReferenceSolution(Protocol):
    """The solution of one task."""

    @property
    def nbytes(self) -> int: ...

    def __call__(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return shape (point_count, field_count); `x` and `t` are offsets from their lower bounds."""


class Solver(ContinuousReference):
    """A reference that solves each task on first use."""

    def __init__(self, problem: Evolution) -> None:
        super().__init__(problem.geometry)
        self.problem = problem
        self._solution_cache: dict[bytes, ReferenceSolution] = {}

    @abstractmethod
    def solve_task(self, parameters: np.ndarray, low: np.ndarray, high: np.ndarray) -> ReferenceSolution:
        """Solve one task on the box [low, high]. Raises `InputError` if the result would be inaccurate."""

    def evaluate_at(self, x: np.ndarray, parameters: np.ndarray) -> Values:
        problem = self.problem
        if np.shape(parameters) != (len(x), len(problem.system.parameters)):
            raise ValueError(f"{len(x)} points need a row of parameters each, not an array of {np.shape(parameters)}")
        values = np.empty((len(x), len(problem.system.fields)))
        fields = [i for i, (_, order) in enumerate(problem.states) if not order]
        tasks, task_indices = np.unique(np.asarray(parameters, dtype=float), axis=0, return_inverse=True)
        for i, (task, low, high) in enumerate(zip(tasks, *problem.geometry.get_bounds(tasks), strict=True)):
            at_start = x[:, problem.time] - low[problem.time] <= 1e-12 * (high - low)[problem.time]
            initial_rows = (task_indices == i) & at_start
            later_rows = (task_indices == i) & ~at_start
            values[initial_rows] = problem.evaluate_initial_values(x[initial_rows, problem.space], task)[:, fields]
            if later_rows.any():
                offset = x[later_rows] - low
                values[later_rows] = self._get_solution(task, low, high)(
                    offset[:, problem.space], offset[:, problem.time]
                )
        return dict(enumerate(values.T))

    def _get_solution(self, parameters: np.ndarray, low: np.ndarray, high: np.ndarray) -> ReferenceSolution:
        key = parameters.tobytes()
        solution = self._solution_cache.pop(key, None) or self.solve_task(parameters, low, high)
        while (
            self._solution_cache
            and sum(cached.nbytes for cached in (solution, *self._solution_cache.values())) > CACHE_BYTES
        ):
            del self._solution_cache[next(iter(self._solution_cache))]
        self._solution_cache[key] = solution
        return solution
