"""NumPy evaluation of expressions in a system's coordinates and parameters."""

from collections.abc import Sequence

import numpy as np
import sympy

from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import System


class ExpressionEvaluator:
    """Returns one column per expression when called. Constants yield a single row, which broadcasts."""

    def __init__(self, system: System, expressions: Sequence[sympy.Expr]) -> None:
        self._parameters = [parameter.symbol for parameter in system.parameters]
        self._coordinates = [axis.symbol for axis in system.coordinates]
        self._program = Program(expressions)
        self.parametric = not set(self._program.symbols).isdisjoint(self._parameters)

    def __call__(self, parameters: np.ndarray, x: np.ndarray | None = None) -> np.ndarray:
        values = dict(zip(self._parameters, parameters.T, strict=True))
        if x is not None:
            values.update(zip(self._coordinates, x.T, strict=True))
        columns = self._program(values, np)
        row_count = len(x) if x is not None else len(parameters) if self.parametric else 1
        result = np.empty((row_count, len(columns)), order="F")
        for i, column in enumerate(columns):
            result[:, i] = column
        return result
