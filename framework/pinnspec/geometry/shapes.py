"""Numeric shapes over the spatial coordinates. Every array has one row per point, or a single broadcast row.

The signed distance is negative inside a shape, and near its surface it equals the distance to that surface.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

EDGE_BLOCK_SIZE = 8192
"""The number of (point, polygon edge) pairs that are processed together."""


def compute_dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the dot products along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale the vectors to unit length; zero vectors stay zero."""
    length = np.sqrt(compute_dot_products(vectors, vectors))[..., None]
    return vectors / np.where(length > 0, length, 1.0)


def compute_row_maxima(values: np.ndarray) -> np.ndarray:
    """Return the maximum of each row. NumPy reduces short rows many times faster in column-major order."""
    return np.asfortranarray(values).max(axis=1, initial=-np.inf)


def solve_quadratic(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Return the roots of a s^2 + b s + c, shape (row_count, 2), with NaN for a missing root. `a` may be zero."""
    with np.errstate(all="ignore"):
        q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
        roots = np.column_stack([q / a, c / q])
    return np.where(np.isfinite(roots), roots, np.nan)


def pad_rows(rows: np.ndarray, values: np.ndarray, row_count: int, padding: float) -> np.ndarray:
    """Return a table whose row i lists the `values` where the sorted `rows` equal i, followed by `padding`."""
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    table = np.full((row_count, columns.max(initial=-1) + 1), padding, dtype=values.dtype)
    table[rows, columns] = values
    return table


def find_segment_crossings(
    starts: np.ndarray, ends: np.ndarray, x: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Intersect segments, given by ends of shape (row_count, segment_count, 2), with the lines through `x`.

    Returns:
        The line, the segment and the coordinate along `axis` of each crossing, sorted by line.
    """
    levels = x[:, 1 - axis, None]
    lines, segments = np.nonzero((starts[..., 1 - axis] > levels) != (ends[..., 1 - axis] > levels))
    rows = lines if len(starts) > 1 else 0
    start = starts[rows, segments]
    edge = ends[rows, segments] - start
    return lines, segments, start[:, axis] + (levels[lines, 0] - start[:, 1 - axis]) * edge[:, axis] / edge[:, 1 - axis]


class Crossings(NamedTuple):
    """Where lines may cross a surface."""

    positions: np.ndarray
    """Coordinates along the lines, shape (line_count, k), padded with NaN."""
    facets: np.ndarray
    """The index of the smooth part of the surface that is crossed; broadcasts against `positions`."""


class Solid(ABC):
    """A shape with numeric values."""

    is_faceted = False
    """Whether the surface consists of planar faces that need not be normal to an axis."""

    @property
    def is_finely_faceted(self) -> bool:
        """Whether it has too many faces for quadrature in three dimensions to resolve each edge."""
        return False

    @property
    @abstractmethod
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and high corners of a bounding box."""

    @abstractmethod
    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        """Return a unit vector perpendicular to the nearest surface, of arbitrary sign."""

    @abstractmethod
    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        """Return a superset of the surface's crossings with the line through each point along `axis`."""

    def get_corner_coordinates(self, axis: int) -> np.ndarray:
        """Return the coordinates along `axis` of its corners and of faces normal to it, shape (row_count, k)."""
        return np.empty((1, 0))


@dataclass(frozen=True)
class Ball(Solid):
    center: np.ndarray
    radius: np.ndarray

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self.center - self.radius[:, None], self.center + self.radius[:, None]

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        offset = x - self.center
        return np.sqrt(compute_dot_products(offset, offset)) - self.radius

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        return normalize_vectors(x - self.center)

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        offset = np.delete(x - self.center, axis, axis=1)
        squared_half_chord = self.radius**2 - compute_dot_products(offset, offset)
        half_chord = np.sqrt(np.where(squared_half_chord > 1e-14 * self.radius**2, squared_half_chord, np.nan))
        return Crossings(self.center[:, axis, None] + half_chord[:, None] * [-1, 1], np.arange(2))


@dataclass(frozen=True)
class Box(Solid):
    low: np.ndarray
    high: np.ndarray

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        return compute_row_maxima(np.maximum(self.low - x, x - self.high))

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        return np.eye(x.shape[1])[np.maximum(self.low - x, x - self.high).argmax(axis=1)]

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        return Crossings(np.broadcast_to(self.get_corner_coordinates(axis), (len(x), 2)), np.arange(2))

    def get_corner_coordinates(self, axis: int) -> np.ndarray:
        return np.column_stack([self.low[:, axis], self.high[:, axis]])


@dataclass(frozen=True)
class Polygon(Solid):
    vertices: np.ndarray
    """Shape (row_count, vertex_count, 2), in either orientation."""

    is_faceted = True

    @property
    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        return self.vertices.min(axis=1), self.vertices.max(axis=1)

    @property
    def edges(self) -> np.ndarray:
        """The vector from each vertex to the next."""
        return np.roll(self.vertices, -1, axis=1) - self.vertices

    def compute_signed_distance(self, x: np.ndarray) -> np.ndarray:
        """The sign follows the even-odd rule."""
        min_squared_distance = np.full(len(x), np.inf)
        inside = np.zeros(len(x), dtype=bool)
        for squared_distances, ray_crossings in self._iterate_edge_blocks(x):
            min_squared_distance = np.minimum(min_squared_distance, squared_distances.min(axis=0))
            inside ^= np.logical_xor.reduce(ray_crossings)
        return np.where(inside, -1, 1) * np.sqrt(min_squared_distance)

    def compute_normal(self, x: np.ndarray) -> np.ndarray:
        min_squared_distance = np.full(len(x), np.inf)
        nearest = np.zeros(len(x), dtype=int)
        first_edge = 0
        for squared_distances, _ in self._iterate_edge_blocks(x):
            closer = np.flatnonzero((block_minimum := squared_distances.min(axis=0)) < min_squared_distance)
            nearest[closer] = first_edge + squared_distances[:, closer].argmin(axis=0)
            min_squared_distance = np.minimum(min_squared_distance, block_minimum)
            first_edge += len(squared_distances)
        edge = self.edges[np.arange(len(self.vertices)), nearest]
        return normalize_vectors(np.stack([edge[:, 1], -edge[:, 0]], axis=1))

    def find_crossings(self, x: np.ndarray, axis: int) -> Crossings:
        lines, edges, positions = find_segment_crossings(self.vertices, np.roll(self.vertices, -1, axis=1), x, axis)
        return Crossings(pad_rows(lines, positions, len(x), np.nan), pad_rows(lines, edges, len(x), 0))

    def get_corner_coordinates(self, axis: int) -> np.ndarray:
        return self.vertices[:, :, axis]

    def find_crossing_edges(self) -> tuple[int, int] | None:
        """Return the indices of two edges that cross in the first row. Touching or collinear edges do not cross."""
        vertices = self.vertices[0]
        edges = self.edges[0]
        normals = normalize_vectors(edges[:, ::-1] * [1, -1])
        line_distances = normals @ vertices.T - compute_dot_products(normals, vertices)[:, None]
        signs = np.sign(line_distances) * (abs(line_distances) > 1e-9 * abs(vertices).max())
        straddles = signs * np.roll(signs, -1, axis=1) < 0
        return next(((int(i), int(j)) for i, j in np.argwhere(straddles & straddles.T)), None)

    def _iterate_edge_blocks(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (edge_count, point_count) blocks: squared distances, and whether a ray along +x crosses the edge."""
        point_x, point_y = np.ascontiguousarray(x.T)
        starts = self.vertices.T
        ends = np.roll(starts, -1, axis=1)
        edge_count = 1 + EDGE_BLOCK_SIZE // max(len(x), 1)
        for first_edge in range(0, starts.shape[1], edge_count):
            start = starts[:, first_edge : first_edge + edge_count]
            end = ends[:, first_edge : first_edge + edge_count]
            edge_x, edge_y = end - start
            dx = point_x - start[0]
            dy = point_y - start[1]
            length = edge_x**2 + edge_y**2
            edge_fraction = np.clip((dx * edge_x + dy * edge_y) / np.where(length > 0, length, 1), 0, 1)
            squared_distances = (dx - edge_fraction * edge_x) ** 2 + (dy - edge_fraction * edge_y) ** 2
            squared_distances += np.where(length > 0, 0, np.inf)  # A repeated vertex gives a zero-length edge.
            yield (
                squared_distances,
                ((start[1] > point_y) != (end[1] > point_y)) & ((dy * edge_x > dx * edge_y) == (edge_y > 0)),
            )
