"""Intersections of a patch with axis-parallel lines: the innermost level of a quadrature rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pinnspec.geometry.evaluated_region import ParametricRegion
from pinnspec.geometry.implicit import ImplicitShape, LevelFunction
from pinnspec.geometry.patches import EvaluatedPatch, Patch
from pinnspec.geometry.shapes import Box, Crossings, Solid, normalize_vectors

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
NORMAL_TOLERANCE = 1e-8
PROBE_FRACTION = 0.4142135623730951
"""Where an interval is classified. An irrational fraction avoids points of tangency, which are often central."""


@dataclass(frozen=True)
class Panels:
    """Intervals along one axis. Panel i lies on line `lines[i]`; `lines` is sorted."""

    lines: np.ndarray
    start: np.ndarray
    end: np.ndarray
    signatures: np.ndarray
    """For each line, a hash of the surfaces that bound its panels. The integrand is smooth while it is constant."""


@dataclass(frozen=True)
class LineSections(Panels):
    """The parts of lines on a patch: intervals for a flat patch, and points (`start == end`) for a curved one."""

    normal: np.ndarray
    density: np.ndarray
    """The factor on each section's length, or for a point its whole weight."""


def hash_integers(values: np.ndarray) -> np.ndarray:
    """Mix integers into 64-bit hashes that can be summed. Zero maps to zero."""
    mixed = values.astype(np.uint64) * HASH_MULTIPLIER
    return (mixed ^ (mixed >> np.uint64(29))) * HASH_MULTIPLIER


class PatchLines:
    """Traces lines through one patch. A line is a point `x`, an axis, and its row of `parameters`.

    Args:
        earlier_patches: Patches whose points are excluded, so that an overlap counts once.
        levels: Functions of all coordinates, across whose zero sets the filter or the integrand changes.
        switch_names: The shapes across whose surfaces they change.
        window: The low and high corners of a box that restricts the patch, for each row of `parameters`.
    """

    def __init__(
        self,
        region: ParametricRegion,
        patch: Patch,
        earlier_patches: Sequence[Patch],
        levels: Sequence[LevelFunction],
        switch_names: Collection[str],
        parameters: np.ndarray,
        window: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.region = region
        self.patch = patch
        self.parameters = parameters
        self._earlier_patches = earlier_patches
        self._levels = levels
        self._switch_names = switch_names
        self._parametric = len(parameters) > 1
        self._constant_patches: dict[Patch, EvaluatedPatch] = {}
        evaluated = self._evaluate_patch(patch, np.arange(len(parameters)))
        self.low = np.maximum(evaluated.box.low, -np.inf if window is None else window[0])
        self.high = np.minimum(evaluated.box.high, np.inf if window is None else window[1])
        self.tolerance = np.broadcast_to(evaluated.box.axis_tolerance, self.low.shape)
        self.is_nonempty = (self.low <= self.high + self.tolerance).all(axis=1)
        self.curved_shapes = evaluated.curved_shapes
        self.dimension = evaluated.chart.dimension
        self.axes = evaluated.box.free_axes
        time = region.system.time
        if not region.spatial_axes and time is not None and time not in patch.fixed_axes:
            self.axes = [time]
            self.dimension = 1
        self.is_flat = self.dimension == len(self.axes)
        self.surfaces = self._get_surfaces(np.arange(len(parameters)))
        self.is_rectilinear = all(isinstance(shape, Box) for shape, _ in self.surfaces)

    def classify_points(self, x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the outward normals, and labels: zero off the patch, and otherwise a hash of each surface's side."""
        if not len(x):
            return np.zeros_like(x), np.zeros(0, dtype=np.uint64)
        evaluated = self._evaluate_patch(self.patch, rows)
        normal, accepted = evaluated.classify_points(x)
        for earlier_patch in self._earlier_patches:
            shared = np.flatnonzero(accepted & self._evaluate_patch(earlier_patch, rows).contains_points(x))
            if len(shared):
                # Surfaces that only touch are within tolerance of each other on a whole arc, but their normals differ.
                other_normal, _ = self._evaluate_patch(earlier_patch, rows[shared]).classify_points(x[shared])
                accepted[shared] = abs(other_normal - normal[shared]).max(axis=1) > NORMAL_TOLERANCE
        labels = np.ones(len(x), dtype=np.uint64)
        if self.is_flat:
            labels += (np.sign(normal.sum(axis=1)) + 1).astype(np.uint64)
        tolerance = self.tolerance[rows].min(axis=1)
        for shape, axes in self._get_surfaces(rows, switches_only=True):
            labels = hash_integers(labels) + (shape.compute_signed_distance(x[:, axes]) < tolerance)
        return normal, labels * accepted

    def trace_lines(self, x: np.ndarray, rows: np.ndarray, axis: int, splits: np.ndarray) -> LineSections:
        """Intersect lines along `axis` with the patch. Intervals are also split at `splits`, shape (line_count, k)."""
        return self._trace_intervals(x, rows, axis, splits) if self.is_flat else self._trace_points(x, rows, axis)

    def _trace_intervals(self, x: np.ndarray, rows: np.ndarray, axis: int, splits: np.ndarray) -> LineSections:
        low, high, tolerance = (array[rows, axis, None] for array in (self.low, self.high, self.tolerance))
        positions, identifiers = self._find_all_crossings(x, rows, axis, splits)
        positions = np.where((positions > low + tolerance) & (positions < high - tolerance), positions, np.inf)
        order = np.argsort(positions, axis=1)[:, : np.isfinite(positions).sum(axis=1).max(initial=0)]
        positions, identifiers = (np.take_along_axis(array, order, axis=1) for array in (positions, identifiers))
        edges = np.hstack([low, np.minimum(positions, high), high])
        is_resolved = np.diff(edges, axis=1) > tolerance / 2
        lines, columns = np.nonzero(is_resolved)
        start = edges[lines, columns]
        end = edges[lines, columns + 1]
        probes = x[lines]
        probes[:, axis] = start + PROBE_FRACTION * (end - start)
        normal, labels = self.classify_points(probes, rows[lines])

        # Between consecutive resolved intervals lie one or more coincident crossings, which count together.
        is_first = np.diff(lines, prepend=-1) > 0
        is_last = np.diff(lines, append=len(x)) > 0
        previous_columns = np.where(is_first, 0, np.roll(columns, 1))

        def sum_preceding_crossings(values: np.ndarray) -> np.ndarray:
            totals = np.hstack([np.zeros((len(x), 1), dtype=values.dtype), values.cumsum(axis=1)])
            return totals[lines, columns] - totals[lines, previous_columns]

        is_changed = ~is_first & (labels != np.roll(labels, 1))
        hashes = sum_preceding_crossings(hash_integers(identifiers)) * is_changed
        hashes += hash_integers(labels) * is_first + hash_integers(hash_integers(labels)) * is_last
        signatures = np.zeros(len(x), dtype=np.uint64)
        np.add.at(signatures, lines, hashes)
        starts_panel = is_first | is_changed | (sum_preceding_crossings((identifiers == 0).astype(int)) > 0)
        first = np.flatnonzero(starts_panel & (labels != 0))
        last = np.flatnonzero(np.roll(starts_panel, -1) & (labels != 0))
        return LineSections(lines[first], start[first], end[last], signatures, normal[first], np.ones(len(first)))

    def _trace_points(self, x: np.ndarray, rows: np.ndarray, axis: int) -> LineSections:
        """Weight each crossing by |normal[axis]|: summed over the axes, the squares of these partition unity."""
        spatial_axes = self.region.spatial_axes
        low, high, tolerance = (array[rows, axis, None] for array in (self.low, self.high, self.tolerance))
        shape = self._evaluate_patch(self.patch, rows).curved_shapes[0]
        crossings = shape.find_crossings(x[:, spatial_axes], spatial_axes.index(axis))
        order = np.argsort(crossings.positions, axis=1)
        positions = np.take_along_axis(crossings.positions, order, axis=1)
        facets = np.take_along_axis(np.broadcast_to(crossings.facets, positions.shape), order, axis=1)
        is_repeated = np.diff(positions, axis=1, prepend=-np.inf) <= tolerance / 1000
        lines, columns = np.nonzero((positions >= low - tolerance) & (positions <= high + tolerance) & ~is_repeated)
        points = x[lines]
        points[:, axis] = positions[lines, columns]
        normal, labels = self.classify_points(points, rows[lines])
        surface_normal = np.zeros_like(points)
        if len(lines):
            shape = self._evaluate_patch(self.patch, rows[lines]).curved_shapes[0]
            surface_normal[:, spatial_axes] = shape.compute_normal(points[:, spatial_axes])
        density = abs(normalize_vectors(surface_normal[:, self.axes])[:, self.axes.index(axis)])
        signatures = np.zeros(len(x), dtype=np.uint64)
        np.add.at(signatures, lines, hash_integers(labels * hash_integers(facets[lines, columns] + 1)))
        accepted = labels != 0
        position = points[accepted, axis]
        return LineSections(lines[accepted], position, position, signatures, normal[accepted], density[accepted])

    def _find_all_crossings(
        self, x: np.ndarray, rows: np.ndarray, axis: int, splits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of the crossings with every surface, and their identifiers; 0 marks one of `splits`."""
        # A line in the plane of a flat face misses that face's edges, so it is traced on both sides of the plane.
        offset = self.tolerance[rows] * np.isin(np.arange(x.shape[1]), list(self.patch.fixed_axes)) / 10
        crossings = [Crossings(splits, np.zeros(1, dtype=int))]
        for index, (shape, axes) in enumerate(self._get_surfaces(rows), start=1):
            for points in (x - offset, x + offset) if shape.is_faceted and offset.any() else (x,):
                positions, facets = shape.find_crossings(points[:, axes], axes.index(axis))
                crossings.append(Crossings(positions, (facets + 1) * (len(self.surfaces) + 1) + index))
        shapes = [(len(x), item.positions.shape[1]) for item in crossings]
        positions, identifiers = (
            np.hstack([np.broadcast_to(array, shape) for array, shape in zip(arrays, shapes, strict=True)])
            for arrays in zip(*crossings, strict=True)
        )
        return positions, identifiers

    def _get_surfaces(self, rows: np.ndarray, switches_only: bool = False) -> list[tuple[Solid, list[int]]]:
        """Return the shapes and the level sets, each with the axes that it is a function of."""
        parameters = self._get_parameters(rows)
        evaluated_region = self.region.evaluate_at(parameters)
        surfaces = [
            (shape, self.region.spatial_axes)
            for name, shape in evaluated_region.shapes.items()
            if not switches_only or name in self._switch_names
        ]
        all_axes = list(range(len(self.region.system.coordinates)))
        low = evaluated_region.low
        high = evaluated_region.high
        return surfaces + [(ImplicitShape(level, parameters, low, high), all_axes) for level in self._levels]

    def _get_parameters(self, rows: np.ndarray) -> np.ndarray:
        return self.parameters[rows] if self._parametric else self.parameters

    def _evaluate_patch(self, patch: Patch, rows: np.ndarray) -> EvaluatedPatch:
        if patch in self._constant_patches:
            return self._constant_patches[patch]
        parameters = self._get_parameters(rows)
        evaluated = EvaluatedPatch(patch, self.region.evaluate_at(parameters), parameters)
        if not self._parametric:
            self._constant_patches[patch] = evaluated
        return evaluated
