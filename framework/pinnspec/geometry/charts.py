"""Sets that can be sampled directly and uniformly. Arrays have one row per point, or a single broadcast row."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gamma, pi
from typing import Protocol

import numpy as np

from pinnspec.geometry.shapes import Ball, Polygon, Solid, compute_dot_products, compute_row_maxima, normalize_vectors

NEWTON_ITERATION_COUNT = 20


class Chart(Protocol):
    @property
    def dimension(self) -> int:
        """The spatial dimension."""

    @property
    def measure(self) -> np.ndarray:
        """The length, area or volume in space; for isolated points, their count."""

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return uniformly distributed points, shape (count, coordinate_count)."""


@dataclass(frozen=True)
class BoxChart:
    """An axis-aligned box, with zero width along its fixed axes."""

    low: np.ndarray
    high: np.ndarray
    axis_tolerance: np.ndarray
    spatial_axes: list[int]
    free_axes: list[int]
    """The spatial axes that are not fixed."""

    @property
    def dimension(self) -> int:
        return len(self.free_axes)

    @property
    def is_nonempty(self) -> np.ndarray:
        return compute_row_maxima(self.low - self.high - self.axis_tolerance) <= 0

    @property
    def measure(self) -> np.ndarray:
        measure = self.is_nonempty.astype(float)
        for i in self.free_axes:
            width = self.high[:, i] - self.low[:, i]
            measure *= np.where(width > self.axis_tolerance[:, i], width, 0)
        return measure

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.low + np.maximum(self.high - self.low, 0) * rng.random((self.low.shape[1], count)).T

    def contains_points(self, x: np.ndarray) -> np.ndarray:
        return compute_row_maxima(np.maximum(self.low - x, x - self.high) - self.axis_tolerance) <= 0


class BallChart:
    """The section of a ball, or of its surface, at a box's fixed coordinates."""

    def __init__(self, box: BoxChart, ball: Ball, *, solid: bool) -> None:
        self._box = box
        self._solid = solid
        is_free = np.isin(box.spatial_axes, box.free_axes)
        offset = (box.low[:, box.spatial_axes] - ball.center)[:, ~is_free]
        squared_offset = compute_dot_products(offset, offset)
        gap = ball.radius - np.sqrt(squared_offset)
        axis_tolerance = compute_row_maxima(box.axis_tolerance[:, box.spatial_axes])
        self._center = ball.center[:, is_free]
        self._radius = np.sqrt(np.where(gap > axis_tolerance, ball.radius**2 - squared_offset, 0))
        dimension = box.dimension
        self.dimension = dimension if solid else dimension - 1
        if not solid and not self._radius.any():
            self.dimension = 0
            self.measure = box.is_nonempty * (abs(gap) <= axis_tolerance) * 1.0
        elif dimension == 0:
            self.dimension = 0
            self.measure = box.is_nonempty * (gap >= -axis_tolerance if solid else gap <= axis_tolerance) * 1.0
        else:
            volume = pi ** (dimension / 2) / gamma(dimension / 2 + 1) * (1 if solid else dimension)
            self.measure = box.is_nonempty * (gap >= -axis_tolerance) * volume * self._radius**self.dimension

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = self._box.sample_points(count, rng)
        free_axes = self._box.free_axes
        if free_axes:
            radius = self._radius * rng.random(count) ** (1 / len(free_axes)) if self._solid else self._radius
            x[:, free_axes] = self._center + radius[:, None] * normalize_vectors(
                rng.standard_normal((count, len(free_axes)))
            )
        return x


class PolygonEdgeChart:
    """The parts of a polygon's edges inside a box: segments if `is_segment`, and otherwise isolated points."""

    def __init__(self, box: BoxChart, polygon: Polygon, *, is_segment: bool) -> None:
        self._box = box
        self.dimension = int(is_segment)
        low, high, axis_tolerance = (
            array[:, None, box.spatial_axes] for array in (box.low, box.high, box.axis_tolerance)
        )
        start = polygon.vertices
        edge = polygon.edges
        parallel = abs(edge) <= axis_tolerance
        divisor = np.where(parallel, 1, edge)
        low_fraction = (low - start) / divisor
        high_fraction = (high - start) / divisor
        entry_fraction = np.where(parallel, 0, np.minimum(low_fraction, high_fraction)).max(axis=2, initial=0)
        exit_fraction = np.where(parallel, 1, np.maximum(low_fraction, high_fraction)).min(axis=2, initial=1)
        is_outside = (parallel & ((start < low - axis_tolerance) | (start > high + axis_tolerance))).any(axis=2)
        length = np.where(
            is_outside, -np.inf, (exit_fraction - entry_fraction) * np.sqrt(compute_dot_products(edge, edge))
        )
        tolerance = axis_tolerance.max(axis=2)
        measures = np.where(length > tolerance, length, 0) if is_segment else abs(length) <= tolerance
        self._cumulative_measures = np.cumsum(measures, axis=1) * box.is_nonempty[:, None] * 1.0
        self._start = start + entry_fraction[..., None] * edge
        self._edge = (exit_fraction - entry_fraction)[..., None] * edge
        self.measure = self._cumulative_measures[:, -1]

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = self._box.sample_points(count, rng)
        rows = np.arange(len(self._cumulative_measures))
        edge = select_intervals(self._cumulative_measures, rng.random(count))
        point = self._start[rows, edge] + rng.random((count, 1)) * self._edge[rows, edge]
        x[:, self._box.free_axes] = point[:, np.isin(self._box.spatial_axes, self._box.free_axes)]
        return x


class IntersectionChart:
    """The intersection of several curved surfaces, found by Newton's method from points on the first."""

    def __init__(self, box: BoxChart, first_chart: Chart, surfaces: Sequence[Solid]) -> None:
        self._box = box
        self._first_chart = first_chart
        self._surfaces = surfaces
        self.dimension = max(first_chart.dimension - len(surfaces) + 1, 0)
        self.measure = (first_chart.measure > 0) * 1.0

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x = self._first_chart.sample_points(count, rng)
        spatial_axes = self._box.spatial_axes
        free_axes = self._box.free_axes
        for _ in range(NEWTON_ITERATION_COUNT):
            spatial_points = x[:, spatial_axes]
            distances = np.stack(
                [surface.compute_signed_distance(spatial_points) for surface in self._surfaces], axis=1
            )[..., None]
            gradients = np.stack(
                [self._compute_gradient(surface, spatial_points) for surface in self._surfaces], axis=1
            )[..., np.isin(spatial_axes, free_axes)]
            gram = gradients @ gradients.mT + 1e-12 * np.eye(len(self._surfaces))
            x[:, free_axes] -= (gradients.mT @ np.linalg.solve(gram, distances))[..., 0]
        return x

    def _compute_gradient(self, surface: Solid, x: np.ndarray) -> np.ndarray:
        normal = surface.compute_normal(x)
        step = compute_row_maxima(self._box.axis_tolerance[:, self._box.spatial_axes])[:, None] * normal
        return (
            np.sign(surface.compute_signed_distance(x + step) - surface.compute_signed_distance(x - step))[:, None]
            * normal
        )


def select_intervals(cumulative_measures: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Return the index of the interval that contains each value of `uniform`, a fraction of the total measure."""
    if len(cumulative_measures) == 1:
        indices = np.searchsorted(cumulative_measures[0], uniform * cumulative_measures[0, -1], side="right")
    else:
        indices = (cumulative_measures <= (uniform * cumulative_measures[:, -1])[:, None]).sum(axis=1)
    return np.minimum(indices, cumulative_measures.shape[1] - 1)
