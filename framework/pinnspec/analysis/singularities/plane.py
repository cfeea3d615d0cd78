"""The geometry of a field's region in the plane of two spatial axes: its corners, and the sectors around each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy  # It imports `scipy.spatial`, which is slow, on first use.
import sympy

from pinnspec.analysis.probe import ProblemProbe, SamplePoints
from pinnspec.analysis.singularities.diffusion import FieldGroup
from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.geometry.shapes import Box, Polygon
from pinnspec.symbolic.functions import STEP_FUNCTIONS, Abs, Max, Min
from pinnspec.symbolic.system import Location, LocationComponent

PROBE_RADIUS = 1e-5
"""The distance from a corner at which its sides are examined, relative to the longest isotropic side of the box."""
OUTSIDE = -1

_ANGLES = 2 * np.pi * (np.arange(72) + 0.37) / 72
"""The offset keeps the probes off axis-aligned and diagonal sides."""
_BISECTION_COUNT = 36
_SECTION_COUNT = 5
_MAX_CANDIDATE_COUNT = 1024
_MAX_SHAPE_PAIR_COUNT = 16
_RADII = 0.5 * 0.8 ** np.arange(30)
_MAX_PATTERN_MISMATCH = 0.07
_POLE_DISTANCES = (0.5, 1.0, 1.5, 2.0, 3.0, 5.0)
_GRID_SIZE = 96


@dataclass(frozen=True)
class Sectors:
    """The surroundings of a point. Sector i has `labels[i]`, and runs counter-clockwise from `angles[i]`."""

    corner: np.ndarray
    angles: np.ndarray
    labels: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        return (np.roll(self.angles, -1) - self.angles) % (2 * np.pi)


class Plane:
    """Sections of the region, with coordinates that are scaled so that the diffusion is isotropic.

    There are several sections, at different values of the other coordinates and of the parameters. The first is
    analysed, and a corner counts only if it is the same in all.

    Attributes:
        axis_scales: The factors from unit coordinates to the plane's.
    """

    def __init__(self, probe: ProblemProbe, group: FieldGroup, axes: Sequence[int]) -> None:
        system = probe.system
        self.axes = list(axes)
        self._probe = probe
        self._region = group.region
        log_rates = np.mean([np.log(diffusion.rates[self.axes]).mean(1) for diffusion in group.diffusions.values()], 0)
        self.axis_scales = np.exp((log_rates.min() - log_rates) / 2)
        free_count = len(system.coordinates) + len(system.parameters)
        section_count = _SECTION_COUNT if free_count > 2 else 1
        rng = np.random.default_rng(0)
        fractions = np.array([rng.permutation([0.02, 0.27, 0.71, 0.98]) for _ in range(free_count)]).T
        fractions = np.vstack([np.full(free_count, 0.4913), fractions])[:section_count]
        self._unit_origins, self.unit_parameters = np.split(fractions, [len(system.coordinates)], axis=1)
        self._parameters = map_from_unit(system, self.unit_parameters)
        self._low, high = probe.geometry.get_bounds(self._parameters)
        self._lengths = high - self._low
        self._trees: dict[int, scipy.spatial.KDTree] = {}

    def get_lengths(self) -> np.ndarray:
        """Returns the physical length of a unit step along each of the plane's axes, shape (section_count, 2)."""
        return self._lengths[:, self.axes] / self.axis_scales

    def to_points(self, positions: np.ndarray, sections: np.ndarray | int = 0) -> SamplePoints:
        """Converts `positions` (point_count, 2) in `sections` to physical points."""
        sections = np.broadcast_to(sections, len(positions))
        unit = self._unit_origins[sections]
        unit[:, self.axes] = positions / self.axis_scales
        x = self._low[sections] + unit * self._lengths[sections]
        return SamplePoints(x, np.zeros_like(x), self._parameters[sections])

    def to_all_sections(self, position: np.ndarray) -> SamplePoints:
        count = len(self._parameters)
        return self.to_points(np.tile(position, (count, 1)), np.arange(count))

    def find_labels(self, positions: np.ndarray, section: int = 0) -> np.ndarray:
        """Returns the subdomain of each of `positions` (..., 2), or `OUTSIDE` if the fields are not defined there."""
        points = self.to_points(positions.reshape(-1, 2), section)
        geometry = self._probe.geometry
        is_inside = geometry.contains_points(points.x, points.parameters)
        if self._region is not sympy.true:
            is_inside &= self._probe.evaluate([self._region], points)[0] > 0
        labels = geometry.partition.find_subdomains(points.x, points.parameters)
        return np.where(is_inside, labels, OUTSIDE).reshape(positions.shape[:-1])

    def find_corners(self) -> list[Sectors]:
        """Returns the sectors around each point at which the boundary, an interface or a condition may change."""
        candidates = self._list_candidates()
        circles = candidates[:, None] + PROBE_RADIUS * get_directions(_ANGLES)
        labels = self.find_labels(circles)
        is_kept = (labels != labels[:, :1]).any(1)
        for section in range(1, len(self._parameters)):
            is_kept &= (self.find_labels(circles, section) == labels).all(1)
        candidates = candidates[is_kept]
        labels = labels[is_kept]
        rows, columns = np.nonzero(labels != np.roll(labels, 1, axis=1))
        high = _ANGLES[columns]
        width = _ANGLES[1] - _ANGLES[0]
        for _ in range(_BISECTION_COUNT if len(rows) else 0):
            width /= 2
            middle_labels = self.find_labels(candidates[rows] + PROBE_RADIUS * get_directions(high - width))
            high = np.where(middle_labels == labels[rows, columns], high - width, high)
        return [
            Sectors(corner, high[rows == row], labels[row, columns[rows == row]])
            for row, corner in enumerate(candidates)
        ]

    def measure_radius(self, corner: np.ndarray) -> float:
        """Returns the distance up to which the region still looks like the sectors around `corner`."""
        labels = self.find_labels(corner + np.append(_RADII, PROBE_RADIUS)[:, None, None] * get_directions(_ANGLES))
        is_different = (labels[:-1] != labels[-1]).mean(1) > _MAX_PATTERN_MISMATCH
        return float(_RADII[min(np.flatnonzero(is_different).max(initial=-1) + 1, len(_RADII) - 1)])

    def find_pole(self, corner: np.ndarray, label: int, radius: float) -> np.ndarray | None:
        """Returns the offset of a point far outside subdomain `label`, whose segment to `corner` is outside too."""
        if any(self._probe.system.coordinates[axis].periodic for axis in self.axes):
            return None
        directions = get_directions(_ANGLES[::2])
        directions = directions[self.find_labels(corner + PROBE_RADIUS * directions) != label]
        offsets = np.concatenate([radius * distance * directions for distance in _POLE_DISTANCES])
        clearances = self._get_tree(label).query(corner + offsets)[0] / radius
        scores = np.minimum(clearances, 1.5) - 0.1 * np.linalg.norm(offsets, axis=1) / radius
        for offset in offsets[np.argsort(-scores, kind="stable")]:
            segment = corner + np.linspace(1e-3, 1.2, 256)[:, None] * offset
            if not any((self.find_labels(segment, section) == label).any() for section in range(len(self._parameters))):
                return offset
        return None

    def _get_tree(self, label: int) -> "scipy.spatial.KDTree":
        if not self._trees:
            steps = (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
            grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * self.axis_scales
            labels = self.find_labels(grid)
            self._trees = {int(value): scipy.spatial.KDTree(grid[labels == value]) for value in np.unique(labels)}
        return self._trees.get(label) or scipy.spatial.KDTree(np.empty((0, 2)))

    def _list_candidates(self) -> np.ndarray:
        region = self._probe.geometry.parametric_region
        solids = region.evaluate_at(self._parameters[:1]).shapes
        columns = [region.spatial_axes.index(axis) for axis in self.axes]
        lines = [np.array(self._list_line_positions(axis)) for axis in self.axes]
        for solid in solids.values():
            if isinstance(solid, Box):
                lines = [
                    np.append(line, [solid.low[0, i], solid.high[0, i]]) for line, i in zip(lines, columns, strict=True)
                ]
        lines = [np.unique(line) for line in lines]
        points = [np.stack(np.meshgrid(*lines), -1).reshape(-1, 2)]
        if len(region.spatial_axes) == 2:
            points += [solid.vertices[0] for solid in solids.values() if isinstance(solid, Polygon)]
            points += [shape.mesh.vertices for shape in region.system.shapes if shape.mesh and shape.parent is None]
            points += self._iterate_curved_crossings(lines)
        unit = (np.concatenate(points) - self._low[0, self.axes]) / self._lengths[0, self.axes]
        margins = [-1e-9 if region.system.coordinates[axis].periodic else 1e-9 for axis in self.axes]
        unit = unit[(abs(unit - 0.5) <= np.add(0.5, margins)).all(1)]
        rows = np.unique(unit.round(7) + 0.0, axis=0, return_index=True)[1]
        return unit[np.sort(rows)[:_MAX_CANDIDATE_COUNT]] * self.axis_scales

    def _list_line_positions(self, axis: int) -> list[float]:
        """Returns the fixed values of a coordinate at which a location ends or an expression switches."""
        system = self._probe.system
        coordinate = system.coordinates[axis]
        components = [component for term in system.conditions for component in term.location.components]
        expressions = [component.filter for component in components] + [term.residual for term in system.conditions]
        values = [coordinate.low, coordinate.high]
        values += [value for component in components for index, value in component.slices if index == axis]
        values += find_thresholds(
            self._probe, [*expressions, self._region, *self._probe.geometry.partition.switches], axis
        )
        positions = self._probe.evaluate(values, self.to_all_sections(np.zeros(2)))
        is_fixed = np.ptp((positions - self._low[:, axis]) / self._lengths[:, axis], axis=1) < 1e-9
        return positions[is_fixed, 0].tolist()

    def _iterate_curved_crossings(self, lines: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        geometry = self._probe.geometry
        solids = geometry.parametric_region.evaluate_at(self._parameters[:1]).shapes
        curved = {name: solid for name, solid in solids.items() if not isinstance(solid, Box)}
        for solid in curved.values():
            for along in (0, 1):
                starts = np.repeat(lines[1 - along][:, None], 2, axis=1)
                positions = solid.find_crossings(starts, along).positions
                crossings = np.repeat(starts, positions.shape[1], axis=0)
                crossings[:, along] = np.broadcast_to(positions, (len(starts), positions.shape[1])).ravel()
                yield crossings
        region_names = {symbol.name for symbol in self._probe.system.region.free_symbols}
        overlapping = [
            (first, second)
            for first, second in combinations(sorted(curved.keys() & region_names), 2)
            if (
                np.maximum(curved[first].extent[0], curved[second].extent[0])
                < np.minimum(curved[first].extent[1], curved[second].extent[1])
            ).all()
        ]
        rng = np.random.default_rng(0)
        parameters = np.repeat(self._parameters[:1], 256, axis=0)
        for first, second in overlapping[:_MAX_SHAPE_PAIR_COUNT]:
            try:
                outline = geometry.sample_points(Location(first, (LocationComponent((first,)),)), parameters, rng)[0]
                # Sampling an empty intersection is slow, so the surfaces must first be seen to come close.
                if (
                    abs(curved[second].compute_signed_distance(outline[:, self.axes])).min()
                    < 0.02 * self._lengths[0, self.axes].max()
                ):
                    location = Location("", (LocationComponent((first, second)),))
                    yield geometry.sample_points(location, parameters, rng)[0][:, self.axes]
            except EmptyLocationError:
                continue


def get_directions(angles: np.ndarray | float) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def find_thresholds(probe: ProblemProbe, expressions: Sequence[sympy.Basic], axis: int) -> list[sympy.Expr]:
    """Returns the values of a coordinate at which piecewise functions of it and the parameters switch."""
    symbol = probe.coordinates[axis]
    allowed_symbols = {symbol, *(parameter.symbol for parameter in probe.system.parameters)}
    nodes = {node for expression in expressions for node in expression.atoms(sympy.Rel, Abs, Max, Min, *STEP_FUNCTIONS)}
    levels = [node.args[0] - sympy.Add(*node.args[1:]) for node in sorted(nodes, key=sympy.default_sort_key)]
    thresholds = []
    for level in levels:
        if symbol not in level.free_symbols or not level.free_symbols <= allowed_symbols:
            continue
        # `abs(x - a) < b` switches where either sign of the argument does.
        for sign in (1, -1):
            branch = level.xreplace({node: sign * node.args[0] for node in level.atoms(Abs)})
            if branch.is_polynomial(symbol) and (slope := branch.diff(symbol)) != 0 and not slope.has(symbol):
                thresholds.append(-branch.xreplace({symbol: 0}) / slope)
    return list(dict.fromkeys(thresholds))
