"""The point sampler interface, and the types of its input and output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from pinnspec.problem.point_set import PointSet

CPU = torch.device("cpu")


class SamplingDomain(Protocol):
    """The set that points are sampled from: the region, or the location of a condition."""

    @property
    def dimension(self) -> int:
        """The number of coordinates."""

    @property
    def parameter_count(self) -> int: ...

    @property
    def task_count(self) -> int: ...

    def sample_uniform(self, task_index: np.ndarray, rng: np.random.Generator, /) -> PointSet:
        """Samples one uniform point for each entry of `task_index`."""

    def sample_parameters(self, task_index: np.ndarray, rng: np.random.Generator, /) -> np.ndarray:
        """Returns (points, parameters): each task's values, or uniform ones if the task is a cell of the range."""

    def contains_points(self, points: PointSet, /) -> np.ndarray:
        """Returns (points,) booleans: inside the region, and inside the time window, which may grow."""

    def compute_residual_norms(self, points: PointSet, /) -> np.ndarray:
        """Returns (points,) Euclidean norms, over the terms, of the current scaled residual. Always finite."""

    def compute_source_magnitudes(self, points: PointSet, /) -> np.ndarray:
        """Returns (points,) magnitudes of the residual of constant fields. It is cheap, and constant in training."""


@dataclass(frozen=True)
class WeightedPoints:
    """The points of one round. A task's loss is the mean over its points of `weight` times the squared residual."""

    points: PointSet
    weight: np.ndarray
    """(points,)"""
    density: np.ndarray | None = None
    """(points,) The density that each point was sampled from, with 1 for uniform; None if it is unknown."""


class PointSampler(ABC):
    """Chooses the collocation points of each round.

    Args:
        options: The sampler's settings, from the spec.
        domain: The set to sample from.
        rng: The only source of randomness. The caller saves and restores it.
        device: Where the sampler's numerical work runs. Points are always returned on the host.
    """

    def __init__(
        self, options: Any, domain: SamplingDomain, rng: np.random.Generator, device: torch.device = CPU
    ) -> None:
        self.device = device
        self.options = options
        self.domain = domain
        self.rng = rng

    @abstractmethod
    def sample_points(self, counts: np.ndarray) -> WeightedPoints:
        """Returns exactly `counts[i]` points for task i, in any order, all inside the domain. A count may be 0."""

    def get_state(self) -> dict[str, Any]:
        """Serializes the state, except `rng`, as nested dicts and lists of tensors, arrays and JSON values."""
        return {}

    def set_state(self, record: dict[str, Any]) -> None:  # noqa: B027
        """Loads a record from `get_state`, so that the following rounds are identical."""
