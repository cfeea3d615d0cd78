"""The region of a problem, and its locations.

Arrays are float64 in the user's units. `x` has shape (point_count, coordinate_count), and `parameters` has shape
(point_count, parameter_count): one row of parameter values per point.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from pinnspec.geometry.evaluated_region import ParametricRegion
from pinnspec.geometry.location_sampler import EmptyLocationError, LocationSampler
from pinnspec.geometry.partition import Partition
from pinnspec.geometry.switches import InterfaceSampler
from pinnspec.symbolic.system import Location, System

__all__ = ["EmptyLocationError", "Geometry"]


class Geometry:
    """Membership tests and sampling for a problem's region and locations."""

    def __init__(self, system: System) -> None:
        self.parametric_region = ParametricRegion(system)
        self._samplers: dict[Location, LocationSampler] = {}

    def get_bounds(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and high corners of the bounding box, each of shape (row_count, coordinate_count)."""
        evaluated_region = self.parametric_region.evaluate_at(parameters)
        bounds_shape = (len(parameters), evaluated_region.low.shape[1])
        return np.broadcast_to(evaluated_region.low, bounds_shape).copy(), np.broadcast_to(
            evaluated_region.high, bounds_shape
        ).copy()

    def contains_points(self, x: np.ndarray, parameters: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
        """Test whether each point is in the closed region, within `tolerance` times the box's size."""
        return self.parametric_region.evaluate_at(parameters).contains_points(x, tolerance)

    def contains_coordinates(
        self, x: np.ndarray, parameters: np.ndarray, axes: Collection[int], tolerance: float
    ) -> np.ndarray:
        """As `contains_points`, where only `axes` are meaningful. Unless they span space, only the box is tested."""
        low, high = self.get_bounds(parameters)
        x = np.where(np.isin(np.arange(x.shape[1]), list(axes)), x, (low + high) / 2)
        if set(self.parametric_region.spatial_axes) <= set(axes):
            return self.contains_points(x, parameters, tolerance)
        return (abs(x - (low + high) / 2) <= (0.5 + tolerance) * (high - low)).all(axis=1)

    def sample_points(
        self, location: Location, parameters: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample one point on `location` per row of `parameters`.

        Points are uniform by measure, except that each component of a union, each wall and each shape surface
        receives at least about half of an equal fraction.

        Returns:
            The points and their outward normals (zero off the boundary), each (row_count, coordinate_count).

        Raises:
            EmptyLocationError: The location has no point for some row.
        """
        return self._get_sampler(location).sample_points(parameters, rng)

    def is_on_location(self, location: Location, x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Test whether each point lies on `location`, up to rounding."""
        return self._get_sampler(location).contains_points(x, parameters)

    def get_dimension(self, location: Location) -> int:
        """Return the largest dimension of `location`, counting time. Raises `EmptyLocationError` if it is empty."""
        return self._get_sampler(location).dimension

    @cached_property
    def partition(self) -> Partition:
        """The subdomains between which a differentiated coefficient jumps."""
        return Partition(self.parametric_region)

    def _get_sampler(self, location: Location) -> LocationSampler | InterfaceSampler:
        if location in self.partition.samplers:
            return self.partition.samplers[location]
        if location not in self._samplers:
            self._samplers[location] = LocationSampler(self.parametric_region, location)
        return self._samplers[location]
