"""A problem's unknown constants, as functions of the unconstrained numbers that are trained."""

import math
from collections.abc import Sequence

from pinnspec.problem import lowering
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import System

_BOUND_TOLERANCE = 1e-6
"""An unknown has reached a bound when this fraction of its initial distance from it is left."""


class Unknowns:
    def __init__(self, system: System) -> None:
        self._unknowns = system.unknowns
        self._names = [unknown.symbol.name for unknown in system.unknowns]
        self._symbols = [lowering.make_unconstrained_symbol(index) for index in range(len(self._names))]
        values = [lowering.apply_bounds(*pair) for pair in zip(system.unknowns, self._symbols, strict=True)]
        self._values = Program(values)
        self._derivatives = Program([value.diff(symbol) for value, symbol in zip(values, self._symbols, strict=True)])

    def get_values(self, unconstrained: Sequence[float]) -> dict[str, float]:
        """Returns each unknown's value, by name."""
        return self._evaluate(self._values, unconstrained)

    def find_reached_bounds(self, unconstrained: Sequence[float]) -> dict[str, float]:
        """Returns, by name, the bound of each unknown that has run into one."""
        return {
            name: bound
            for unknown, (name, value) in zip(self._unknowns, self.get_values(unconstrained).items(), strict=True)
            for bound in (unknown.low, unknown.high)
            if math.isfinite(bound) and abs(value - bound) < _BOUND_TOLERANCE * abs(unknown.initial - bound)
        }

    def get_derivatives(self, unconstrained: Sequence[float]) -> dict[str, float]:
        """Returns each unknown's derivative with respect to its unconstrained number, by name."""
        return self._evaluate(self._derivatives, unconstrained)

    def _evaluate(self, program: Program, unconstrained: Sequence[float]) -> dict[str, float]:
        results = program(dict(zip(self._symbols, unconstrained, strict=True)))
        return dict(zip(self._names, map(float, results), strict=True))
