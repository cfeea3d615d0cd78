"""The set where an expression is negative, as a shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.geometry.shapes import (
    Crossings,
    Solid,
    compute_dot_products,
    normalize_vectors,
    pad_rows,
    solve_quadratic,
)
from pinnspec.symbolic import functions
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.shape_conditions import get_shape_name

SCAN_INTERVAL_COUNT = 32
"""Intervals in which a line is scanned. Each may contain one extremum of the level function, and so two roots."""
ROOT_BISECTION_COUNT = 46
EXTREMUM_BISECTION_COUNT = 30


class LevelFunction:
    """An expression in `coordinates` and `parameters`, compiled with its gradient."""

    def __init__(
        self, expression: sympy.Expr, coordinates: Sequence[sympy.Symbol], parameters: Sequence[sympy.Symbol]
    ) -> None:
        self._symbols = [*coordinates, *parameters]
        gradient = [expression.diff(symbol) for symbol in coordinates]
        self.value = Program([expression])
        self.gradient = Program(gradient)
        self.partials = [Program([partial]) for partial in gradient]
        self.parametric = not expression.free_symbols.isdisjoint(parameters)
        self.curvatures = [_compile_constant_curvature(expression, symbol) for symbol in coordinates]
        """For each axis, the second derivative if the expression is at most quadratic along it, and otherwise None."""

    def evaluate_program(self, program: Program, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Evaluate one of this function's programs. Returns shape (point_count, expression_count)."""
        columns = program(dict(zip(self._symbols, [*x.T, *parameters.T], strict=True)), np)
        return np.column_stack([np.broadcast_to(column, len(x)) for column in columns])

    def evaluate_on_lines(
        self, program: Program, x: np.ndarray, parameters: np.ndarray, axis: int, positions: np.ndarray
    ) -> np.ndarray:
        """Evaluate a program of one expression at `positions`, shape (line_count, k), along the lines through `x`."""
        columns = [column[:, None] for column in (*x.T, *parameters.T)]
        columns[axis] = positions
        return np.broadcast_to(program(dict(zip(self._symbols, columns, strict=True)), np)[0], positions.shape)


@dataclass(frozen=True)
class ImplicitShape(Solid):
    """The points of the box [low, high] where `level` is negative. Points where it is NaN are outside."""

    level: LevelFunction
    parameters: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        """Return the first-order distance, level / |gradient|, limited to the size of the box."""
        value = self._evaluate_program(self.level.value, x)[:, 0]
        gradient = self._evaluate_program(self.level.gradient, x)
        slope = np.sqrt(compute_dot_products(gradient, gradient))
        size = (self.high - self.low).max(axis=1)
        with np.errstate(all="ignore"):
            distance = np.where(np.isfinite(slope) & (slope > 0), value / slope, np.sign(value) * size)
        return np.where(np.isnan(distance), size, np.clip(distance, -size, size))

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        gradient = self._evaluate_program(self.level.gradient, x)
        return normalize_vectors(np.where(np.isfinite(gradient), gradient, 0))

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        curvature = self.level.curvatures[axis]
        if curvature is None:
            return Crossings(self._scan_lines(x, axis), np.zeros(1, dtype=int))
        x = x.copy()
        x[:, axis] = (self.low[:, axis] + self.high[:, axis]) / 2
        programs = (curvature, self.level.partials[axis], self.level.value)
        second, first, value = (self._evaluate_program(program, x)[:, 0] for program in programs)
        return Crossings(x[:, axis, None] + solve_quadratic(second / 2, first, value), np.zeros(1, dtype=int))

    def _evaluate_program(self, program: Program, x: np.ndarray) -> np.ndarray:
        return self.level.evaluate_program(program, x, self.parameters)

    def _scan_lines(self, x: np.ndarray, axis: int) -> np.ndarray:
        """Bracket the roots between the scan points and the extrema, so that nearly tangent lines are not missed."""
        # The margin brackets a root that lies exactly on a wall.
        fractions = np.linspace(-1e-9, 1 + 1e-9, SCAN_INTERVAL_COUNT + 1)
        low = self.low[:, axis, None]
        positions = np.broadcast_to(low + (self.high[:, axis, None] - low) * fractions, (len(x), len(fractions)))
        extrema = self._find_sign_changes(self.level.partials[axis], x, axis, positions, EXTREMUM_BISECTION_COUNT)
        positions = np.sort(np.hstack([positions, np.fmin(extrema, positions[:, -1:])]), axis=1)
        return self._find_sign_changes(self.level.value, x, axis, positions, ROOT_BISECTION_COUNT)

    def _find_sign_changes(
        self, program: Program, x: np.ndarray, axis: int, positions: np.ndarray, bisection_count: int
    ) -> np.ndarray:
        signs = self.level.evaluate_on_lines(program, x, self.parameters, axis, positions) < 0
        lines, columns = np.nonzero(signs[:, :-1] != signs[:, 1:])
        points = np.asfortranarray(x[lines])
        parameters = self.parameters[lines] if len(self.parameters) > 1 else self.parameters
        left = positions[lines, columns, None]
        width = positions[lines, columns + 1, None] - left
        left_signs = signs[lines, columns, None]
        for _ in range(bisection_count if len(lines) else 0):
            width /= 2
            middle_signs = self.level.evaluate_on_lines(program, points, parameters, axis, left + width) < 0
            left += width * (middle_signs == left_signs)
        return pad_rows(lines, (left + width / 2)[:, 0], len(x), np.nan)


def find_switching_levels(expressions: Iterable[sympy.Basic], symbols: set[sympy.Symbol]) -> list[sympy.Expr]:
    """Return the expressions in `symbols` alone across whose zero sets `expressions` may jump or have a kink.

    The surfaces of shapes that are used as conditions are left out.
    """
    levels: dict[sympy.Expr, None] = {}
    for expression in expressions:
        traversal = sympy.preorder_traversal(expression)
        for node in traversal:
            if get_shape_name(node):
                traversal.skip()
            elif isinstance(node, sympy.Rel | functions.Abs | functions.sign | functions.Max | functions.Min):
                level = node.args[0] - node.args[1] if len(node.args) == 2 else node.args[0]
                if level.free_symbols <= symbols and -level not in levels and not is_nonlocal(level):
                    levels[level] = None
    return sorted(levels, key=sympy.default_sort_key)


def _compile_constant_curvature(expression: sympy.Expr, symbol: sympy.Symbol) -> Program | None:
    if expression.is_polynomial(symbol) and not (curvature := expression.diff(symbol, 2)).has(symbol):
        return Program([curvature])
    return None
