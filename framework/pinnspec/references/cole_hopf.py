"""Viscous Burgers' equation, u_t + (a u + c) u_x = nu u_xx, by the Cole-Hopf transform.

The speed w = a u + c is the mean of (x - y)/t under the weight exp(-F(y)/(2 nu) - (x - y)^2/(4 nu t)), where F is the
integral of the initial speed, continued over the whole line: periodically, or as an odd function between walls.
"""

from collections.abc import Callable

import numpy as np
import sympy

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.references.evolution import Evolution, Solver, is_slice
from pinnspec.symbolic.system import LocationComponent

CELL_COUNT = 2**15
"""The number of cells in the lookup table of F over the domain."""
LOG_WEIGHT_CUTOFF = 36.0
"""The weight is ignored where its logarithm is this far below the peak."""
TOLERANCE = 1e-10
"""The nodes are doubled until a speed changes by less than this fraction of the largest."""
MAX_DOUBLING_COUNT = 7
MAX_NODE_COUNT = 2**14
"""The maximum number of nodes for one point, before doubling."""
NODE_BLOCK_SIZE = 2**15
"""Nodes that are evaluated together."""


class ColeHopf(Solver):
    """For any initial data, on a periodic interval or with u = 0 at both ends (and c = 0)."""

    def __init__(self, problem: Evolution) -> None:
        super().__init__(problem)
        u, u_x, u_xx = (problem.get_symbol((0, 0), order) for order in range(3))
        rate = problem.rates[0]
        a = -rate.diff(u, u_x)
        c = -rate.diff(u_x).subs(u, 0)
        nu = rate.diff(u_xx)
        remainder = sympy.expand(rate + (a * u + c) * u_x - nu * u_xx)
        if (
            len(problem.states) > 1
            or remainder != 0
            or a.is_zero
            or nu.is_zero
            or not all(map(problem.is_constant, (a, c, nu)))
        ):
            raise problem.make_error("solves only u_t + (a*u + c)*u_x = nu*u_xx, with constant a, c and nu")
        if problem.other_conditions if problem.axis.periodic else not (c.is_zero and self._has_zero_boundary_values()):
            raise problem.make_error(
                "needs a periodic interval, or u = 0 at both ends and no drift, and no other condition"
            )
        self._coefficients = ExpressionEvaluator(problem.system, [a, c, nu])

    def solve_task(self, parameters: np.ndarray, low: np.ndarray, high: np.ndarray) -> "ColeHopfSolution":
        problem = self.problem
        a, c, nu = self._coefficients(parameters[None])[0]
        if not (nu > 0 and a != 0):
            raise problem.make_error(f"needs a positive viscosity and a nonlinear term, and has nu = {nu:g}, a = {a:g}")
        start = low[problem.space]
        length = (high - low)[problem.space]

        def compute_speed(x: np.ndarray) -> np.ndarray:
            return a * problem.evaluate_initial_values(start + x, parameters)[:, 0]

        cells = _integrate_cells(compute_speed, length, CELL_COUNT)
        coarse = _integrate_cells(compute_speed, length, CELL_COUNT // 2)
        if abs(cells.sum(axis=0).reshape(-1, 2).sum(axis=1) - coarse.sum(axis=0)).max() > 1e-6 * nu:
            raise problem.make_error("cannot integrate these initial data accurately: they jump, or vary too fast")
        if not problem.axis.periodic:
            c1, c2, c3 = cells[:, ::-1]
            cells = np.hstack([cells, [-c1 - 2 * c2 - 3 * c3, c2 + 3 * c3, -c3]])
            length *= 2
        quadrature = ColeHopfSolution(cells, length, a, c, nu)
        if quadrature.count_nodes((high - low)[problem.time, None]).max() > MAX_NODE_COUNT:
            raise problem.make_error(f"cannot resolve a viscosity as small as {nu:g} over so long a time")
        return quadrature

    def _has_zero_boundary_values(self) -> bool:
        problem = self.problem
        constrained_ends = set()
        ends = (problem.axis.low, problem.axis.high)
        for term, component in problem.other_conditions:
            is_whole_boundary = component in (LocationComponent(("boundary",)), LocationComponent(("walls",)))
            component_ends = {end for end in ends if is_whole_boundary or is_slice(component, problem.space, end)}
            dirichlet_value = problem.get_dirichlet_value(term)
            if not component_ends or dirichlet_value is None or dirichlet_value[0] != (0, 0):
                return False
            if any(dirichlet_value[1].subs(problem.axis.symbol, end).evalf(chop=True) != 0 for end in component_ends):
                return False
            constrained_ends |= component_ends
        return len(constrained_ends) == 2


class ColeHopfSolution:
    """One task. `cells` contains the cubic coefficients of the integral of a u across each cell of a period."""

    def __init__(self, cells: np.ndarray, period: float, a: float, c: float, nu: float) -> None:
        self._a = a
        self._nu = nu
        self._width = period / cells.shape[1]
        increments = cells.sum(axis=0)
        # In a frame that moves at the mean speed, F is periodic.
        self._mean = increments.sum() / period
        self._drift = self._mean + c
        remainder = increments - increments.mean()
        self._table = np.vstack([np.cumsum(remainder) - remainder, cells[0] - increments.mean(), cells[1:]]) / (2 * nu)
        self._max_speed = abs(remainder).max() / self._width
        self._potential_range = np.ptp(self._table[0])
        self._max_gradient = np.quantile(abs(np.diff(remainder[::8])), 0.99) / (8 * self._width**2)
        self.nbytes = self._table.nbytes

    def __call__(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        speed = np.empty(len(x))
        order = np.argsort(t)
        size = max(NODE_BLOCK_SIZE // int(self.count_nodes(t).max()), 1)
        for rows in np.split(order, range(size, len(x), size)):
            speed[rows] = self._compute_speed(x[rows] - self._drift * t[rows], t[rows])
        return (speed[:, None] + self._mean) / self._a

    def count_nodes(self, t: np.ndarray) -> np.ndarray:
        """Return the number of trapezoid nodes that smooth data need at each time."""
        min_width = np.sqrt(2 * self._nu / (1 / t + self._max_gradient))
        return np.ceil(2.5 * self._compute_half_width(t) / min_width)

    def _compute_half_width(self, t: np.ndarray) -> np.ndarray:
        spread = 4 * self._nu * t
        return np.minimum(
            np.sqrt(spread * (self._potential_range + LOG_WEIGHT_CUTOFF)),
            self._max_speed * t + np.sqrt(spread * LOG_WEIGHT_CUTOFF),
        )

    def _compute_speed(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Apply the trapezoid rule, adding midpoints until the result converges."""
        count = int(self.count_nodes(t).max())
        half_width = self._compute_half_width(t)
        peak = np.full(len(x), -np.inf)
        total = np.zeros(len(x))
        moment = np.zeros(len(x))
        speed = np.full(len(x), np.inf)
        rows = np.arange(len(x))
        for doubling in range(MAX_DOUBLING_COUNT + 1):
            added_count = count * 2 ** max(doubling - 1, 0)
            shift = half_width[rows, None] * (2 * (np.arange(added_count) + 0.5 * (doubling > 0)) / added_count - 1)
            exponent = -self._compute_potential(x[rows, None] - shift) - shift**2 / (4 * self._nu * t[rows, None])
            new_peak = np.maximum(peak[rows], exponent.max(axis=1))
            weight = np.exp(exponent - new_peak[:, None])
            rescale_factor = np.exp(peak[rows] - new_peak)
            total[rows] = rescale_factor * total[rows] + weight.sum(axis=1)
            moment[rows] = rescale_factor * moment[rows] + (weight * shift).sum(axis=1)
            previous_speed = speed[rows]
            peak[rows] = new_peak
            speed[rows] = moment[rows] / (total[rows] * t[rows])
            if not len(rows := rows[abs(speed[rows] - previous_speed) > TOLERANCE * self._max_speed]):
                break
        return speed

    def _compute_potential(self, y: np.ndarray) -> np.ndarray:
        """Return F/(2 nu)."""
        position = y / self._width
        cell = np.floor(position)
        cell_fraction = position - cell
        index = cell.astype(int) & (self._table.shape[1] - 1)
        c0, c1, c2, c3 = (column.take(index) for column in self._table)
        return c0 + cell_fraction * (c1 + cell_fraction * (c2 + cell_fraction * c3))


def _integrate_cells(function: Callable[[np.ndarray], np.ndarray], length: float, count: int) -> np.ndarray:
    """(3, count): the integral from each cell's start, as c1 s + c2 s^2 + c3 s^3 for s in [0, 1], by Gauss' rule."""
    nodes = (np.polynomial.legendre.leggauss(3)[0] + 1) / 2
    width = length / count
    values = function(width * (nodes[:, None] + np.arange(count)).ravel()).reshape(3, count)
    return np.linalg.inv(np.vander(nodes, increasing=True) * [1, 2, 3]) @ values * width
