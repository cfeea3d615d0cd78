"""The grids of a problem in a box, and the number of features that its data need. Time is the first axis here."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from pinnspec.analysis.initial_value import InitialValueStructure, has_boundary_jump
from pinnspec.analysis.singularities.initial_layers import InitialLayer
from pinnspec.analysis.wall_conditions import has_enough_conditions, is_parabolic
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.problem.compiled_expressions import Values
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.symbolic.system import Location
from pinnspec.training.slabs.separable.axes import (
    Axis,
    compute_tail_norms,
    get_feature_matrix,
    get_points,
    multiply_along_axis,
)

SIZES = (7, 9, 13, 17, 23, 31, 39, 49, 63, 79, 97, 121, 151, 191, 241, 301, 383, 479, 601, 751, 941, 1201)
"""The feature counts of a space coordinate. They are odd, as a periodic one needs."""
MAX_SIZES = {1: 1201, 2: 383, 3: 63}
"""By the number of space coordinates. A slab then has up to a few million weights."""
_PROBE_SIZES = {1: 479, 2: 191, 3: 49}
_PROBE_TIME_COUNT = 12
_FACE_SAMPLE_COUNT = 4096
_MAX_DATA_TAIL = 1e-3
"""Data count as continuous if the last third of the probe's features holds at most this fraction of them."""
_MAX_DROPPED_DATA = 0.03
"""The smallest network holds all but this fraction of the data, so that no narrow source falls between its points."""


class NotSeparableError(Exception):
    """A separable network does not suit the problem. The message is a clause that states the reason."""


@dataclass(frozen=True)
class Grid:
    """The points of a block: on each axis a unit position, or None for all of that axis's quadrature points."""

    block: ResidualBlock
    positions: tuple[float | None, ...]

    @property
    def is_initial(self) -> bool:
        return self.positions[0] is not None


class Box:
    """Raises `NotSeparableError` unless the region is a box, with continuous data and conditions on whole faces.

    Attributes:
        coordinate_indices: The coordinate of each axis.
        grids: Those of the equations, and then those of the conditions, with one for each face.
        jump_times: Those at which boundary data may jump, or the initial values violate them.
        min_sizes: The least feature count of each space axis.
    """

    def __init__(self, problem: ScaledProblem, structure: InitialValueStructure) -> None:
        system = problem.system
        self._structure = structure
        self._geometry = problem.unscaled.geometry
        space_indices = [index for index in range(len(system.coordinates)) if index != structure.time_index]
        if system.parameters:
            raise NotSeparableError("the problem has parameters")
        if system.shapes or len(space_indices) not in MAX_SIZES:
            raise NotSeparableError("the region is not a box of one to three dimensions")
        layers = [singularity for singularity in problem.singularities if isinstance(singularity, InitialLayer)]
        if len(layers) < len(problem.singularities) or problem.corners or len(problem.source_peak_points):
            raise NotSeparableError("the solution has a singularity or a peak")
        self.jump_times = np.array([structure.start] if layers else [])
        if has_boundary_jump(system, structure):
            if not is_parabolic(system, structure):
                raise NotSeparableError("the boundary data jump in time, and the equations do not smooth the jump")
            self.jump_times = np.append(self.jump_times, structure.breakpoints)
        self.coordinate_indices = [structure.time_index, *space_indices]
        self._coordinates = [system.coordinates[index] for index in self.coordinate_indices]
        self.periodic = [axis.periodic for axis in self._coordinates]
        self.bounds = [(float(axis.low), float(axis.high)) for axis in self._coordinates]
        blocks = problem.with_clamped_arguments().blocks
        self.grids = [Grid(block, positions) for block in blocks for positions in self._find_positions(block)]
        # Polynomials continue the solution past a wall that lacks a condition, and every pass would agree on that.
        if not has_enough_conditions(system, structure, self._count_wall_conditions()):
            raise NotSeparableError("a wall may lack a condition")
        self.max_size = MAX_SIZES[len(space_indices)]
        self._data_tails = self._expand_data()
        self.min_sizes = self.get_data_sizes(_MAX_DROPPED_DATA)

    def get_data_sizes(self, tolerance: float) -> list[int]:
        """Returns the feature count of each space axis that represents all data to this relative `tolerance`."""
        counts = (np.count_nonzero(tails > tolerance) for tails in self._data_tails)
        return [min(round_up_size(1.3 * count), self.max_size) for count in counts]

    def get_symbol_values(self, grid: Grid, axes: Sequence[Axis], times: np.ndarray) -> Values:
        """Returns the coordinates and normals at the points of `grid`, as arrays that broadcast against each other."""
        values: dict[Any, Any] = {}
        for index, (coordinate, position) in enumerate(zip(self._coordinates, grid.positions, strict=True)):
            low, high = self.bounds[index]
            points = low + (high - low) * get_points(axes[index], position)[0] if index else times
            values[coordinate.symbol] = points.reshape(-1, *[1] * (len(axes) - index - 1))
            values[coordinate.normal] = 0.0 if position is None else 2.0 * position - 1
        if grid.is_initial and self._structure.start > self._structure.low:
            values[self._coordinates[0].normal] = 1.0
        return values

    def _count_wall_conditions(self) -> Counter[tuple[int, int]]:
        counts: Counter[tuple[int, int]] = Counter()
        for grid in self.grids:
            fixed = [pair for pair in zip(self.coordinate_indices, grid.positions, strict=True) if pair[1] is not None]
            if len(fixed) == 1:
                [(index, position)] = fixed
                counts[index, int(position == 1)] += len(grid.block.term_names)
        return counts

    def _find_positions(self, block: ResidualBlock) -> Iterator[tuple[float | None, ...]]:
        axis_count = len(self.bounds)
        if block.kind == "equations" or block.location in self._structure.initial_locations:
            yield (None if block.kind == "equations" else 0.0, *[None] * (axis_count - 1))
            return
        for component in block.location.components:
            if component.surfaces or component.filter is not sympy.true:
                yield from self._find_faces(Location(block.location.text, (component,)))
                continue
            positions: list[float | None] = [None] * axis_count
            for index, value in component.slices:
                axis = self.coordinate_indices.index(index)
                low, high = self.bounds[axis]
                positions[axis] = round((float(value) - low) / (high - low), 12)
            if len(component.slices) < 2 and not {0.0, 1.0} & set(positions[1:]):
                raise NotSeparableError("a condition holds inside the region")
            yield tuple(positions)

    def _find_faces(self, location: Location) -> Iterator[tuple[float | None, ...]]:
        """Yields the faces that hold points of `location`, each of which must lie on it as a whole."""
        rng = np.random.default_rng(0)
        parameters = np.zeros((_FACE_SAMPLE_COUNT, 0))
        samples = self._geometry.sample_points(location, parameters, rng)[0]
        low, high = self._geometry.get_bounds(parameters)
        for axis, index in enumerate(self.coordinate_indices[1:], 1):
            for position, bound in enumerate(self.bounds[axis]):
                points = rng.uniform(low, high)
                points[:, index] = bound
                if self._geometry.is_on_location(location, points, parameters).all():
                    yield tuple(float(position) if other == axis else None for other in range(len(self.bounds)))
                    samples = samples[abs(samples[:, index] - bound) > 1e-12 * (high - low)[0, index]]
        if len(samples):
            raise NotSeparableError("a condition holds on part of a face")

    def _expand_data(self) -> np.ndarray:
        """Expands each datum, such as a source or a coefficient, at times in every interval between breakpoints.

        Returns:
            For each space axis and index, the largest fraction of a datum in the features from that index on.
        """
        structure = self._structure
        size = _PROBE_SIZES[len(self.bounds) - 1]
        axes = [Axis(size, is_periodic, size) for is_periodic in self.periodic]
        stops = np.union1d(structure.breakpoints, [structure.low, structure.high])
        uniform_times = structure.low + structure.length * np.random.default_rng(0).random(_PROBE_TIME_COUNT)
        times = np.concatenate([uniform_times, structure.breakpoints, (stops[1:] + stops[:-1]) / 2])
        times = np.random.default_rng(0).permutation(times)[: 5 * _PROBE_TIME_COUNT]
        inverses = [np.linalg.inv(get_feature_matrix(axis, None, 0)) for axis in axes[1:]]
        data_tails = np.zeros((len(inverses), size))
        for grid in self.grids:
            symbol_values = self.get_symbol_values(
                grid, axes, np.array([structure.start]) if grid.is_initial else times
            )
            for datum in grid.block.expressions.evaluate_invariants(symbol_values).values():
                values = np.array(datum, dtype=float, ndmin=len(axes))
                for axis, inverse in enumerate(inverses, 1):
                    if values.shape[axis] == 1:
                        continue
                    tails = compute_tail_norms(multiply_along_axis(inverse, values, axis), axis)
                    if not tails[2 * size // 3] <= _MAX_DATA_TAIL * tails[0]:
                        raise NotSeparableError("the data jump, or have very narrow features in space")
                    data_tails[axis - 1] = np.maximum(data_tails[axis - 1], tails / (tails[0] or 1))
        return data_tails


def round_up_size(size: float) -> int:
    return next((candidate for candidate in SIZES if candidate >= size), SIZES[-1])
