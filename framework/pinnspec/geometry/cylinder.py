"""A finite circular cylinder in three dimensions. Arrays have one row per point, or a single broadcast row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnspec.geometry.shapes import Crossings, Solid, compute_dot_products, normalize_vectors, solve_quadratic

PARALLEL_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Cylinder(Solid):
    start: np.ndarray
    end: np.ndarray
    radius: np.ndarray

    @cached_property
    def direction(self) -> np.ndarray:
        return normalize_vectors(self.end - self.start)

    @cached_property
    def length(self) -> np.ndarray:
        return compute_dot_products(self.end - self.start, self.direction)

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        cap_extent = self.radius[:, None] * np.sqrt(np.maximum(1 - self.direction**2, 0))
        return np.minimum(self.start, self.end) - cap_extent, np.maximum(self.start, self.end) + cap_extent

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        _, lateral_distance, cap_distance = self._decompose_points(x)
        return np.maximum(lateral_distance, cap_distance)

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        """Return a unit vector perpendicular to the nearest surface, of arbitrary sign."""
        radial, lateral_distance, cap_distance = self._decompose_points(x)
        return np.where((lateral_distance > cap_distance)[:, None], normalize_vectors(radial), self.direction)

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        """Intersect the lines with the infinite lateral surface and with the planes of both caps."""
        radial, _, _ = self._decompose_points(x)
        slope = self.direction[:, axis]
        squared_sine = np.where(1 - slope**2 > PARALLEL_TOLERANCE, 1 - slope**2, np.nan)
        lateral = solve_quadratic(
            squared_sine, 2 * radial[:, axis], compute_dot_products(radial, radial) - self.radius**2
        )
        axial = compute_dot_products(x - self.start, self.direction)
        divisor = np.where(abs(slope) > PARALLEL_TOLERANCE, slope, np.nan)
        offsets = np.column_stack([lateral, -axial / divisor, (self.length - axial) / divisor])
        return Crossings(x[:, axis, None] + offsets, np.array([0, 0, 1, 2]))

    def get_corner_coordinates(self, axis: int) -> np.ndarray:
        is_aligned = 1 - self.direction[:, axis, None] ** 2 <= PARALLEL_TOLERANCE
        return np.where(is_aligned, np.column_stack([self.start[:, axis], self.end[:, axis]]), np.nan)

    def _decompose_points(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the radial vectors, and the signed distances to the lateral surface and to the nearer cap."""
        offset = x - self.start
        axial = compute_dot_products(offset, self.direction)
        radial = offset - axial[:, None] * self.direction
        lateral_distance = np.sqrt(compute_dot_products(radial, radial)) - self.radius
        return radial, lateral_distance, np.maximum(-axial, axial - self.length)
