"""The interface of a reference. Values are a dict from field index to an array with one entry per point."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from pinnspec.errors import Diagnostic
from pinnspec.geometry.region import Geometry
from pinnspec.symbolic.system import INTERIOR

Values = dict[int, np.ndarray]


class Reference(ABC):
    """The true values of some or all of the fields."""

    tasks: np.ndarray | None = None
    """Shape (task_count, parameter_count), if the reference exists only at these parameter values."""
    ambiguities: Sequence[Diagnostic] = ()
    """Those of the reference's file, which `check` raises."""

    @abstractmethod
    def sample_values(
        self, parameters: np.ndarray, count: int, rng: np.random.Generator, extra: np.ndarray | None = None
    ) -> tuple[np.ndarray, Values]:
        """Return up to `count` points of one task and their values. `extra` points are appended if supported."""

    @abstractmethod
    def evaluate_at(self, x: np.ndarray, parameters: np.ndarray) -> Values | None:
        """Evaluate at `x`, with one row of `parameters` per point. None if only fixed points are available."""


class ContinuousReference(Reference):
    """A reference that can be evaluated at any point of the region."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry

    def sample_values(
        self, parameters: np.ndarray, count: int, rng: np.random.Generator, extra: np.ndarray | None = None
    ) -> tuple[np.ndarray, Values]:
        x, _ = self._geometry.sample_points(INTERIOR, np.tile(parameters, (count, 1)), rng)
        if extra is not None:
            x = np.concatenate([x, extra])
        return x, self.evaluate_at(x, np.tile(parameters, (len(x), 1)))

    @abstractmethod
    def evaluate_at(self, x: np.ndarray, parameters: np.ndarray) -> Values: ...
