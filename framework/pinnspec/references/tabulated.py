"""A reference given as a file of true values."""

import numpy as np

from pinnspec.errors import Diagnostic, InputError
from pinnspec.geometry.parameter_transforms import map_to_unit
from pinnspec.geometry.region import Geometry
from pinnspec.measurements import read_values
from pinnspec.references.base import Reference, Values
from pinnspec.spec.problem import ReferenceOptions
from pinnspec.symbolic.system import System

MAX_TASKS = 1000
"""Each task is evaluated separately, and some models must adapt to each."""


class Tabulated(Reference):
    """Rows with the same parameter values make up one task."""

    def __init__(self, content: bytes, options: ReferenceOptions, system: System, geometry: Geometry) -> None:
        self._system = system
        file = str(options.file)
        data = read_values(
            content, file, system, geometry, columns=options.columns, sheet=options.sheet, complete=True, strict=False
        )
        self._x = data.x
        self._values = data.values
        self.ambiguities = data.ambiguities
        self._tasks, self._task_indices = np.unique(data.parameters, axis=0, return_inverse=True)
        if len(self._tasks) > MAX_TASKS:
            message = f"the rows have {len(self._tasks):,} different settings of the parameters"
            raise InputError(Diagnostic(file, 0, f"{message}; a reference may have at most {MAX_TASKS:,}"))
        self.tasks = self._tasks if system.parameters else None

    def sample_values(
        self, parameters: np.ndarray, count: int, rng: np.random.Generator, extra: np.ndarray | None = None
    ) -> tuple[np.ndarray, Values]:
        task_distances = abs(map_to_unit(self._system, self._tasks) - map_to_unit(self._system, parameters)).sum(axis=1)
        rows = np.flatnonzero((self._task_indices == task_distances.argmin()) & (task_distances.min() < 1e-6))
        if len(rows) > count:
            rows = np.sort(rng.choice(rows, count, replace=False))
        return self._x[rows], {field: column[rows] for field, column in self._values.items()}

    def evaluate_at(self, x: np.ndarray, parameters: np.ndarray) -> None:
        return None
