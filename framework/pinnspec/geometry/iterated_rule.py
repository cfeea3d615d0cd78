"""Iterated Gauss rules on a patch, one axis at a time.

The innermost axis is split exactly where its lines cross a surface. Each outer axis is split wherever the set of
bounding surfaces changes, which is found by bisection on the lines' signatures. The integrand of every
one-dimensional rule is then smooth, except for square roots at the panels' ends, which grading removes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from pinnspec.geometry.gauss_rules import CORNER_GRADING, SQUARE_ROOT_GRADING, get_interval_rule, get_trapezoid_rule
from pinnspec.geometry.patch_lines import Panels, PatchLines, hash_integers

SCAN_POINT_COUNT = 17
SUBDIVISION_COUNT = 6
"""The parts into which each round of the search divides a bracket."""
BREAKPOINT_TOLERANCES = {2: 1e-10, 3: 1e-8}
"""By the number of axes, the accuracy of a breakpoint as a fraction of the patch's width."""
MERGE_TOLERANCE = 3e-7
"""Breakpoints closer than this fraction of the width are merged."""
MAX_BRACKET_COUNT = 40
"""A line with more changes than this crosses a finely faceted surface, and its breakpoints are not refined."""
MAX_GRADED_CORNER_COUNT = 16
"""With more corners than this, a shape approximates a smooth one, and inner axes are not split at them."""
FULL_ORDER_PANEL_COUNT = 4
"""With more panels than this on a line, each has fewer nodes."""
MAX_ITERATED_DIMENSION = 3
"""In more dimensions, the outer axes use a Sobol sequence."""


@dataclass(frozen=True)
class QuadratureRule:
    """Points with weights: the integral of f for row i is the sum of `weights * f(x)` where `rows == i`."""

    x: np.ndarray
    """Shape (point_count, coordinate_count)."""
    normal: np.ndarray
    """The outward normal, shape (point_count, coordinate_count); zero off the boundary."""
    weights: np.ndarray
    rows: np.ndarray
    """For each point, the index of its row of parameters."""


class IteratedRuleBuilder:
    """Builds rules of any order on one patch.

    Args:
        origins: For each row of parameters, a point that has the patch's fixed coordinates and the time.
        singular_coordinates: For each axis, shape (row_count, k): where the solution may be singular.
    """

    def __init__(self, lines: PatchLines, origins: np.ndarray, singular_coordinates: list[np.ndarray]) -> None:
        self._lines = lines
        self._rows = np.flatnonzero(np.broadcast_to(lines.is_nonempty, len(origins)))
        self._origins = origins[self._rows]
        self._singular_coordinates = singular_coordinates
        self._outer_panels: dict[tuple[tuple[int, ...], bool], Panels] = {}
        self._corners = {axis: self._collect_corners(axis) for axis in lines.axes}

    def build_rules(self, order: int, graded: bool, closed: bool = False) -> Iterator[QuadratureRule]:
        """Yield rules whose sum covers the patch. `closed` selects uniform grids that include the boundary."""
        lines = self._lines
        if not len(self._rows):
            return
        if not lines.axes:
            normal, labels = lines.classify_points(self._origins, self._rows)
            accepted = labels != 0
            yield QuadratureRule(
                self._origins[accepted], normal[accepted], np.ones(accepted.sum()), self._rows[accepted]
            )
            return
        for inner_axis in lines.axes[-1:] if lines.is_flat else lines.axes:
            axes = [axis for axis in lines.axes if axis != inner_axis] + [inner_axis]
            yield self._build_rule(axes, order, graded, closed)

    def _build_rule(self, axes: list[int], order: int, graded: bool, closed: bool) -> QuadratureRule:
        x = self._origins
        rows = self._rows
        weights = np.ones(len(x))
        if len(axes) > MAX_ITERATED_DIMENSION:
            x, rows, weights = self._build_sobol_lines(axes[:-1], order)
            axes = axes[-1:]
            order = max(order // 2, 2)
            graded = False
        outer_grading = CORNER_GRADING if graded else 1 if self._lines.is_rectilinear else SQUARE_ROOT_GRADING
        for depth, axis in enumerate(axes[:-1]):
            if closed:
                panels = self._split_at_corners(rows, axis, graded=False)
            elif depth == 0:
                key = (tuple(axes), graded)
                if key not in self._outer_panels:
                    self._outer_panels[key] = self._find_panels(x, rows, axes, graded)
                panels = self._outer_panels[key]
            else:
                panels = self._find_panels(x, rows, axes[depth:], graded)
            x, parents, panel_weights = _distribute_nodes(x, axis, panels, order, outer_grading, closed)
            rows = rows[panels.lines[parents]]
            weights = weights[panels.lines[parents]] * panel_weights
        splits = self._get_corners(rows, axes[-1], graded) if graded else np.empty((len(x), 0))
        if splits.shape[1] > MAX_GRADED_CORNER_COUNT:
            splits = splits[:, :0]
        sections = self._lines.trace_lines(x, rows, axes[-1], splits)
        if self._lines.is_flat:
            grading = CORNER_GRADING if graded else 1
            x, parents, panel_weights = _distribute_nodes(x, axes[-1], sections, order, grading, closed)
        else:
            x = x[sections.lines]
            x[:, axes[-1]] = sections.start
            parents = np.arange(len(x))
            panel_weights = sections.density
        lines = sections.lines[parents]
        return QuadratureRule(x, sections.normal[parents], weights[lines] * panel_weights, rows[lines])

    def _build_sobol_lines(self, axes: list[int], order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from scipy.stats import qmc

        unit_points = qmc.Sobol(len(axes), rng=order).random_base2(ceil(np.log2(16 * order**2)))
        rows = self._rows.repeat(len(unit_points))
        low = self._lines.low[rows][:, axes]
        widths = np.maximum(self._lines.high[rows][:, axes] - low, 0)
        x = self._origins.repeat(len(unit_points), axis=0)
        x[:, axes] = low + widths * np.tile(unit_points, (len(self._rows), 1))
        return x, rows, widths.prod(axis=1) / len(unit_points)

    def _collect_corners(self, axis: int) -> np.ndarray:
        row_count = len(self._lines.low)
        columns = [np.empty((row_count, 0))]
        for shape, axes in self._lines.surfaces:
            coordinates = shape.get_corner_coordinates(axes.index(axis))
            columns.append(np.broadcast_to(coordinates, (row_count, coordinates.shape[1])))
        return np.hstack(columns)

    def _get_corners(self, rows: np.ndarray, axis: int, graded: bool) -> np.ndarray:
        """Return the known breakpoints, shape (line_count, k), clipped to the patch."""
        corners = self._corners[axis]
        if graded:
            corners = np.hstack([corners, self._singular_coordinates[axis]])
        low = self._lines.low[:, axis, None]
        high = self._lines.high[:, axis, None]
        corners = np.sort(np.where((corners > low) & (corners < high), corners, low), axis=1)
        is_distinct = (np.diff(corners, axis=1, prepend=low) > 0).any(axis=0)
        return corners[:, is_distinct][rows]

    def _split_at_corners(self, rows: np.ndarray, axis: int, graded: bool) -> Panels:
        low = self._lines.low[rows, axis, None]
        edges = np.hstack([low, self._get_corners(rows, axis, graded), self._lines.high[rows, axis, None]])
        lines, columns = np.nonzero(np.diff(edges, axis=1) > self._lines.tolerance[rows, axis, None])
        return Panels(lines, edges[lines, columns], edges[lines, columns + 1], np.zeros(len(rows), dtype=np.uint64))

    def _find_panels(self, x: np.ndarray, rows: np.ndarray, axes: list[int], graded: bool) -> Panels:
        """Split the lines along `axes[0]` into panels, on which the integral over `axes[1:]` is smooth."""
        axis = axes[0]
        if len(axes) == 1:
            return self._lines.trace_lines(x, rows, axis, np.empty((len(x), 0)))
        is_too_costly = len(axes) > 2 and any(shape.is_finely_faceted for shape, _ in self._lines.surfaces)
        if self._lines.is_rectilinear or is_too_costly or not len(x):
            return self._split_at_corners(rows, axis, graded)

        def compute_signatures(lines: np.ndarray, positions: np.ndarray) -> np.ndarray:
            lines = lines.repeat(positions.shape[1])
            points = x[lines]
            points[:, axis] = positions.ravel()
            return self._find_panels(points, rows[lines], axes[1:], graded=False).signatures.reshape(positions.shape)

        low = self._lines.low[rows, axis, None]
        width = np.maximum(self._lines.high[rows, axis, None] - low, 0)
        corners = np.hstack([low, self._get_corners(rows, axis, graded), low + width])
        margin = MERGE_TOLERANCE / 3 * width
        scan = [low + width * np.linspace(0, 1, SCAN_POINT_COUNT), self._get_scan_hints(rows, axis)]
        scan = [self._avoid_corners(np.hstack(scan), corners, margin), corners - margin, corners + margin]
        positions = np.sort(np.clip(np.hstack(scan), low + margin, low + width - margin), axis=1)
        lines = np.arange(len(x))
        signatures = compute_signatures(lines, positions)

        # A breakpoint is its line, its position, the signature after it, and whether it is a known corner.
        following = (positions[:, None, :] < corners[:, :, None]).sum(axis=2).clip(max=positions.shape[1] - 1)
        corner_signatures = np.take_along_axis(signatures, following, axis=1)
        breakpoints = [(lines.repeat(corners.shape[1]), corners.ravel(), corner_signatures.ravel(), True)]
        is_bracket = (signatures[:, :-1] != signatures[:, 1:]) & (np.diff(positions, axis=1) > 2.5 * margin)
        tolerance = BREAKPOINT_TOLERANCES[len(self._lines.axes)] * width[:, 0]
        while is_bracket.any():
            indices, columns = np.nonzero(is_bracket)
            lines = lines[indices]
            left, right = (positions[indices, columns + side] for side in (0, 1))
            before, after = (signatures[indices, columns + side] for side in (0, 1))
            is_final = (right - left <= tolerance[lines]) | (np.bincount(lines)[lines] > MAX_BRACKET_COUNT)
            is_final |= right - left <= 64 * np.spacing(abs(right))
            breakpoints.append((lines[is_final], (left + right)[is_final] / 2, after[is_final], False))
            lines, left, right, before, after = (array[~is_final] for array in (lines, left, right, before, after))
            if not len(lines):
                break
            positions = np.linspace(left, right, SUBDIVISION_COUNT + 1, axis=1)
            signatures = np.column_stack([before, compute_signatures(lines, positions[:, 1:-1]), after])
            is_bracket = signatures[:, :-1] != signatures[:, 1:]
        return _merge_breakpoints(breakpoints, MERGE_TOLERANCE * width[:, 0])

    @staticmethod
    def _avoid_corners(positions: np.ndarray, corners: np.ndarray, margin: np.ndarray) -> np.ndarray:
        """Move scan points off the corners, where a line runs along a face and its signature is ill-defined."""
        is_near = (abs(positions[:, :, None] - corners[:, None, :]) < margin[:, :, None]).any(axis=2)
        return np.where(is_near, corners[:, :1], positions)

    def _get_scan_hints(self, rows: np.ndarray, axis: int) -> np.ndarray:
        """Return coordinates inside each shape's extent, so that the scan finds shapes smaller than its spacing."""
        hints = [np.empty((len(self._lines.low), 0))]
        for shape, axes in self._lines.surfaces:
            low, high = (bound[:, axes.index(axis), None] for bound in shape.extent)
            hints.append(np.broadcast_to(low + (high - low) * [0.25, 0.5, 0.75], (len(self._lines.low), 3)))
        return np.hstack(hints)[rows]


def _merge_breakpoints(breakpoints: list[tuple[np.ndarray, np.ndarray, np.ndarray, bool]], gaps: np.ndarray) -> Panels:
    """Return the panels between breakpoints, merging those on line i that are closer than `gaps[i]`."""
    lines, positions, signatures = (np.concatenate([entry[index] for entry in breakpoints]) for index in range(3))
    is_corner = np.concatenate([np.full(len(entry[0]), entry[3]) for entry in breakpoints])
    order = np.lexsort((positions, lines))
    lines, positions, signatures, is_corner = (array[order] for array in (lines, positions, signatures, is_corner))
    first = np.flatnonzero((np.diff(lines, prepend=-1) > 0) | (np.diff(positions, prepend=-np.inf) > gaps[lines]))
    last = np.append(first[1:], len(lines)) - 1
    corner_positions = np.maximum.reduceat(np.where(is_corner, positions, -np.inf), first)
    positions = np.where(np.isfinite(corner_positions), corner_positions, positions[last])
    lines = lines[last]
    panels = np.flatnonzero(lines[:-1] == lines[1:])
    panel_lines = lines[panels]
    panel_signatures = signatures[last][panels]
    is_new = (np.diff(panel_lines, prepend=-1) > 0) | (panel_signatures != np.roll(panel_signatures, 1))
    line_signatures = np.zeros(len(gaps), dtype=np.uint64)
    np.add.at(line_signatures, panel_lines, hash_integers(panel_signatures + np.uint64(1)) * is_new)
    return Panels(panel_lines, positions[panels], positions[panels + 1], line_signatures)


def _distribute_nodes(
    x: np.ndarray, axis: int, panels: Panels, order: int, grading: int, closed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes on all panels, the index of each node's panel, and the one-dimensional weights."""
    panel_count = np.bincount(panels.lines).max(initial=1) if len(panels.lines) else 1
    node_count = max(ceil(order * min(1, FULL_ORDER_PANEL_COUNT / panel_count) ** 0.5), 2)
    nodes, weights = get_trapezoid_rule(node_count) if closed else get_interval_rule(node_count, grading)
    lengths = (panels.end - panels.start)[:, None]
    parents = np.arange(len(panels.lines)).repeat(node_count)
    points = x[panels.lines[parents]]
    points[:, axis] = (panels.start[:, None] + lengths * nodes).ravel()
    return points, parents, (lengths * weights).ravel()
