"""Uniform sampling of any surface whose crossings with axis-parallel lines can be found."""

import numpy as np

from pinnspec.geometry.charts import BoxChart, select_intervals
from pinnspec.geometry.shapes import Solid

CROSSING_SLOT_COUNT = 4
"""Sampling is exactly uniform where a line has at most this many crossings."""


class LineChart:
    """The section of a shape's surface at a box's fixed coordinates.

    Uniformly distributed lines along each free axis cross a surface with a density proportional to the 1-norm of
    its unit normal (Crofton's formula), so a crossing is accepted with the reciprocal of that norm. `measure` counts
    the rejected candidates too. They are returned as NaN, which lies on no patch.
    """

    def __init__(self, box: BoxChart, shape: Solid) -> None:
        self._box = box
        self._shape = shape
        self.dimension = box.dimension - 1
        widths = np.maximum(box.high - box.low, 0)[:, box.free_axes]
        cross_sections = [np.delete(widths, index, axis=1).prod(axis=1) for index in range(box.dimension)]
        self._cumulative_measures = np.cumsum(cross_sections, axis=0).T
        self.measure = box.is_nonempty * self._cumulative_measures[:, -1] * CROSSING_SLOT_COUNT

    def sample_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        box = self._box
        x = box.sample_points(count, rng)
        spatial_points = x[:, box.spatial_axes]
        directions = select_intervals(self._cumulative_measures, rng.random(count))
        for index, axis in enumerate(box.free_axes):
            is_selected = directions == index
            # A shape with a row of parameters for each point needs all of the points.
            rows = np.flatnonzero(is_selected | (len(box.low) > 1))
            positions = self._shape.find_crossings(spatial_points[rows], box.spatial_axes.index(axis)).positions
            positions = np.sort(np.hstack([positions, np.full((len(rows), CROSSING_SLOT_COUNT), np.nan)]), axis=1)
            slots = rng.integers(np.maximum(np.isfinite(positions).sum(axis=1), CROSSING_SLOT_COUNT))
            x[is_selected, axis] = positions[np.arange(len(rows)), slots][is_selected[rows]]
        normal = self._shape.compute_normal(x[:, box.spatial_axes])[:, np.isin(box.spatial_axes, box.free_axes)]
        is_accepted = rng.random(count) * abs(normal).sum(axis=1) < np.linalg.norm(normal, axis=1)
        return np.where(is_accepted[:, None], x, np.nan)
