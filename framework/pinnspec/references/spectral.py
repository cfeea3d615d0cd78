"""Periodic evolution equations, by Fourier modes in space and exponential Runge-Kutta (ETDRK4) in time.

The linear terms with constant coefficients are integrated exactly, as one small matrix per mode, and the rest
explicitly. Modes and steps are doubled until the result converges.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.references.evolution import Evolution, Solver
from pinnspec.symbolic.program import Program

TOLERANCE = 5e-8
"""The target for the estimated error, relative to each field's standard deviation."""
MAX_ACCEPTED_ERROR = 1e-5
"""The largest estimated error that is used at all, when the limits below are reached first."""
MAX_POINT_COUNT = 2**13
MAX_VALUE_COUNT = 2**23
"""The maximum of point_count * step_count."""
PROJECTION_POINT_COUNT = 2**15
"""Points from which the initial data's modes are found, so that a kink does not alias into the low ones."""
INITIAL_STEP_HALVINGS = 9
"""The first steps are this many halvings shorter than the last, because rough data change fastest at the start."""
SPACE_STENCIL = 16
TIME_STENCIL = 8


@dataclass(frozen=True)
class History:
    """The fields on a grid, and their interpolation by local polynomials."""

    times: np.ndarray
    values: np.ndarray
    """(times, fields, points)"""
    length: float
    tail: np.ndarray
    """For each field, the root mean square of the highest third of the modes."""

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __call__(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self._interpolate_block(x[i : i + 1024], t[i : i + 1024]) for i in range(0, len(x), 1024)]
        )

    def _interpolate_block(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        count = self.values.shape[2]
        position = x / self.length * count
        columns = np.floor(position).astype(int)[:, None] + np.arange(SPACE_STENCIL) + 1 - SPACE_STENCIL // 2
        first = np.clip(np.searchsorted(self.times, t) - TIME_STENCIL // 2, 0, len(self.times) - TIME_STENCIL)
        rows = first[:, None] + np.arange(TIME_STENCIL)
        stencil_values = self.values[rows[:, :, None], :, columns[:, None, :] % count]
        in_time = (_compute_lagrange_weights(columns, position)[:, None, None, :] @ stencil_values)[:, :, 0]
        return np.einsum(
            "nt,ntf->nf", _compute_lagrange_weights(self.times[rows] / self.times[-1], t / self.times[-1]), in_time
        )


class Spectral(Solver):
    """For systems whose highest derivatives in space appear linearly, with constant coefficients."""

    def __init__(self, problem: Evolution) -> None:
        super().__init__(problem)
        if not problem.axis.periodic or problem.other_conditions:
            raise problem.make_error("needs a periodic interval, and no conditions but the initial ones")
        self._entries: list[tuple[int, int, int]] = []
        """For each linear term: the row of its rate, the index of its state, and its spatial derivative order."""
        coefficients = []
        explicit_terms = []
        for row, rate in enumerate(problem.rates):
            explicit_part = []
            for term in sympy.Add.make_args(sympy.expand_mul(rate, deep=False)):
                coefficient, factor = term.as_independent(*problem.symbols, as_Add=False)
                if factor in problem.symbols and problem.is_constant(coefficient):
                    self._entries.append((row, *self._get_state_and_order(factor)))
                    coefficients.append(coefficient)
                else:
                    explicit_part.append(term)
            explicit_terms.append(sympy.Add(*explicit_part))
        self._coefficients = ExpressionEvaluator(problem.system, coefficients)
        self._explicit_program = Program(explicit_terms)
        self._inputs = {
            symbol: self._get_state_and_order(symbol)
            for symbol in self._explicit_program.symbols
            if symbol in problem.symbols
        }
        explicit = max((order for _, order in self._inputs.values()), default=0)
        if explicit >= max([2, *(order for _, _, order in self._entries)]):
            raise problem.make_error("needs the highest derivatives in space to be linear, with constant coefficients")

    def solve_task(self, parameters: np.ndarray, low: np.ndarray, high: np.ndarray) -> History:
        problem = self.problem
        length, duration = (high - low)[[problem.space, problem.time]]
        initial = problem.evaluate_initial_values(
            low[problem.space] + length * np.arange(PROJECTION_POINT_COUNT) / PROJECTION_POINT_COUNT, parameters
        )
        modes = np.fft.rfft(initial.T, norm="forward")
        probes = (np.random.default_rng(0).random((500, 2)) * [length, duration]).T
        point_count = 64
        step_count = 32
        previous = best = None
        error = np.inf
        while point_count * step_count <= MAX_VALUE_COUNT:
            history = self._integrate_in_time(modes[:, : point_count // 2 + 1], step_count, parameters, low, high)
            if history is None:
                point_count = min(2 * point_count, MAX_POINT_COUNT)
                step_count *= 4
                previous = None
                continue
            values = history(*probes)
            size = np.maximum(values.std(axis=0), 1e-6 * abs(values).max() + np.finfo(float).tiny)
            spatial_error = (history.tail / size).max()
            if (
                spatial_error > TOLERANCE
                and point_count < MAX_POINT_COUNT
                and 2 * point_count * step_count <= MAX_VALUE_COUNT // 8
            ):
                point_count *= 2
                previous = None
                continue
            if previous is not None:
                # Halving the step leaves a sixteenth of the error, or a little more on stiff problems.
                time_error = (np.sqrt(((values - previous) ** 2).mean(axis=0)) / size).max() / 10
                best = history
                error = max(time_error, spatial_error)
                if time_error <= max(TOLERANCE, spatial_error / 10):
                    break
            step_count *= 2
            previous = values
        if best is None or error > MAX_ACCEPTED_ERROR:
            raise problem.make_error("did not converge: the solution blows up, or is too rough or too fast for it")
        return best

    def _get_state_and_order(self, symbol: sympy.Symbol) -> tuple[int, int]:
        state, order = self.problem.symbols[symbol]
        return self.problem.states.index(state), order

    def _integrate_in_time(
        self, modes: np.ndarray, step_count: int, parameters: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> History | None:
        """Integrate from `modes` of shape (state_count, mode_count). Return None on overflow."""
        problem = self.problem
        point_count = 2 * (modes.shape[1] - 1)
        length, duration = (high - low)[[problem.space, problem.time]]
        wavenumbers = 2j * np.pi / length * np.arange(modes.shape[1])
        linear = np.zeros((len(wavenumbers), len(modes), len(modes)), dtype=complex)
        for (row, column, order), value in zip(self._entries, self._coefficients(parameters[None])[0], strict=True):
            linear[:, row, column] += value * wavenumbers**order
        explicit_part = self._build_explicit_part(wavenumbers, parameters, low, length)
        fields = [i for i, (_, order) in enumerate(problem.states) if not order]
        # Each size of step is taken for as long as all the smaller ones together, and the last goes on to the end.
        counts = [step_count // 4, *[step_count // 8] * (INITIAL_STEP_HALVINGS - 1), step_count - step_count // 8]
        times = [0.0]
        values = np.empty((sum(counts) + 1, len(fields), point_count))
        tail = np.zeros(len(fields))
        values[0] = np.fft.irfft(modes[fields], norm="forward")
        with np.errstate(all="ignore"):
            for count, step in zip(
                counts, _iterate_steppers(linear, duration / step_count / 2**INITIAL_STEP_HALVINGS), strict=False
            ):
                for _ in range(count):
                    modes = step(modes, times[-1], explicit_part)
                    field_modes = modes[fields]
                    values[len(times)] = np.fft.irfft(field_modes, norm="forward")
                    times.append(times[-1] + step.size)
                    tail += 2 * step.size / duration * (abs(field_modes[:, point_count // 3 :]) ** 2).sum(axis=1)
                    if not np.isfinite(tail).all():
                        return None
        return History(np.array(times), values, length, np.sqrt(tail))

    def _build_explicit_part(
        self, wavenumbers: np.ndarray, parameters: np.ndarray, low: np.ndarray, length: float
    ) -> "Rate":
        problem = self.problem
        point_count = 2 * (len(wavenumbers) - 1)
        inputs = {
            parameter.symbol: value for parameter, value in zip(problem.system.parameters, parameters, strict=True)
        }
        inputs[problem.axis.symbol] = low[problem.space] + length * np.arange(point_count) / point_count
        time_symbol = problem.system.coordinates[problem.time].symbol
        start = low[problem.time]
        rows = np.array([state for state, _ in self._inputs.values()], dtype=int)
        factors = wavenumbers ** np.array([order for _, order in self._inputs.values()], dtype=int)[:, None]
        rates = np.empty((len(problem.states), point_count))

        def explicit_part(modes: np.ndarray, time: float) -> np.ndarray:
            inputs.update(zip(self._inputs, np.fft.irfft(factors * modes[rows], norm="forward"), strict=True))
            inputs[time_symbol] = start + time
            for i, rate in enumerate(self._explicit_program(inputs, np)):
                rates[i] = rate
            return np.fft.rfft(rates, norm="forward")

        return explicit_part


Rate = Callable[[np.ndarray, float], np.ndarray]


class _Stepper:
    """Krogstad's fourth-order step, from `exp(hL)` and `h^k phi_k(hL)` for half of the step and for all of it."""

    def __init__(self, size: float, half: np.ndarray, whole: np.ndarray) -> None:
        self.size = size
        (e, p1, p2, _), (f, q1, q2, q3) = half, whole
        p2, q2, q3 = 2 * p2 / size, q2 / size, q3 / size**2
        stages = [e, p1], [e, p1 - 2 * p2, 2 * p2], [f, q1 - 2 * q2, 0 * f, 2 * q2]
        last = [f, q1 - 3 * q2 + 4 * q3, 2 * q2 - 4 * q3, 2 * q2 - 4 * q3, 4 * q3 - q2]
        self._weights = [np.concatenate(stage, axis=1) for stage in (*stages, last)]

    def __call__(self, modes: np.ndarray, time: float, explicit_part: Rate) -> np.ndarray:
        inputs = modes
        for weights, fraction in zip(self._weights, (0, 0.5, 0.5, 1), strict=True):
            inputs = np.concatenate([inputs, explicit_part(modes, time + fraction * self.size)])
            modes = (weights * inputs).sum(axis=1)
        return modes


def _iterate_steppers(linear: np.ndarray, size: float) -> Iterator[_Stepper]:
    """Yield steppers for `size`, 2 * `size` and so on, from a Taylor series and repeated doubling."""
    norm = abs(linear).sum(axis=2).max() * size
    halvings = 1 + max(int(np.ceil(np.log2(4 * norm))), 0) if norm else 1
    h = size / 2**halvings
    # Block k is h^k phi_k(hL), less the identity for k = 0: that keeps the digits of the slow modes.
    power, blocks = np.broadcast_to(np.eye(linear.shape[1]), linear.shape), np.zeros((4, *linear.shape), dtype=complex)
    factorials = np.cumprod([1.0, *range(1, 17)])
    for j in range(13):
        blocks += (h ** np.arange(4) / factorials[j : j + 4] * [j > 0, 1, 1, 1])[:, None, None, None] * power
        power = power @ (h * linear)
    identity = np.eye(linear.shape[1])[..., None] * np.array([1, 0, 0, 0])[:, None, None, None]
    blocks = np.ascontiguousarray(blocks.transpose(0, 2, 3, 1))
    while True:
        doubled = (blocks[0][:, :, None] * blocks[:, None]).sum(axis=2) + 2 * blocks
        doubled[2] += h * blocks[1]
        doubled[3] += h * blocks[2] + h**2 / 2 * blocks[1]
        h *= 2
        halvings -= 1
        if halvings <= 0:
            yield _Stepper(h, blocks + identity, doubled + identity)
        blocks = doubled


def _compute_lagrange_weights(nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(points, nodes): the weights that interpolate from each row of nodes to its point."""
    nodes, weights = np.ascontiguousarray(nodes.T, dtype=float), np.ones(nodes.shape[::-1])
    for j, node in enumerate(nodes):
        others = np.arange(len(nodes)) != j
        weights[others] *= (x - node) / (nodes[others] - node)
    return weights.T
