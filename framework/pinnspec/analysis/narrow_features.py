"""Points near the switches, peaks and poles in a block's data, which uniform points may miss.

Each such feature lies where some expression g of the coordinates is zero or smallest: the two sides' difference in a
`where`, the argument of `exp`, `tanh` or `abs`, a denominator, or the distance to the next integer under `floor`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from pinnspec.problem.coordinate_transform import CoordinateTransform
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.symbolic import functions
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.tables import find_breakpoints

MAX_FEATURE_COUNT = 32
"""Of the expressions in one block."""
DISTANCE_RANGE = (1e-9, 1e-2)
"""How far points lie from their feature, as a fraction of the box."""
_NEWTON_STEP_COUNT = 30
_DIFFERENCE_STEP = 1e-7
_LOCALIZED_FUNCTIONS = ("exp", "tanh", "sech", "cosh", "erf", "erfc", "atan", "log", "Abs", "sign")


class NarrowFeatures:
    """Samples points around the features of one residual block."""

    def __init__(self, transform: CoordinateTransform, block: ResidualBlock) -> None:
        self._transform = transform
        self._block = block
        system = transform.system
        coordinates = {axis.symbol for axis in system.coordinates}
        inputs = coordinates | {parameter.symbol for parameter in system.parameters}
        residuals = [term.residual for term in block.terms]
        levels = {
            level
            for residual in residuals
            for level in _iterate_level_functions(residual)
            if level.free_symbols & coordinates and level.free_symbols <= inputs
        }
        self._levels = [Program([level]) for level in sorted(levels, key=sympy.default_sort_key)[:MAX_FEATURE_COUNT]]
        self._breakpoints = {
            index: values
            for index, axis in enumerate(system.coordinates)
            if len(values := find_breakpoints(residuals, axis.symbol))
        }
        fixed_axes = [{axis for axis, _ in component.slices} for component in block.location.components]
        self._is_free = ~np.isin(np.arange(len(coordinates)), list(set.intersection(*fixed_axes)))

    def __bool__(self) -> bool:
        return bool(self._levels or self._breakpoints)

    def sample_points(self, starts: PointSet, rng: np.random.Generator) -> tuple[PointSet, np.ndarray]:
        """Moves uniform points `starts` to log-uniform distances from the features, and drops those that leave.

        Returns:
            The points, and the fraction of the block's location that each stands for, if its feature is a surface.
        """
        parts = np.array_split(np.arange(len(starts)), len(self._levels) + len(self._breakpoints))
        anchors = [self._project(level, starts[rows]) for level, rows in zip(self._levels, parts, strict=False)]
        for axis, rows in zip(self._breakpoints, parts[len(anchors) :], strict=True):
            anchors.append(self._move_to_breakpoints(axis, starts[rows], rng))
        coordinates = np.concatenate([positions for positions, _ in anchors])
        directions = np.concatenate([normals for _, normals in anchors])

        log_low, log_high = np.log(DISTANCE_RANGE)
        strata = np.concatenate([(rng.permutation(len(rows)) + rng.random(len(rows))) / len(rows) for rows in parts])
        signed = 2 * strata - 1
        distances = np.exp(log_low + (log_high - log_low) * np.abs(signed))
        coordinates = coordinates + (np.sign(signed) * distances)[:, None] * directions
        volumes = 2 * (log_high - log_low) * distances / len(parts[0])
        is_finite = np.isfinite(coordinates).all(1)
        points = replace(starts, unit_coordinates=coordinates)[is_finite]
        is_kept = self._transform.contains_points(self._block.location, points)
        is_kept &= (np.abs(points.unit_coordinates - 0.5) <= 0.5).all(1)
        return points[is_kept], volumes[is_finite][is_kept]

    def _project(self, level: Program, points: PointSet) -> tuple[np.ndarray, np.ndarray]:
        """Returns where Newton's method finds |g| smallest, and unit vectors across g's level sets there."""

        def evaluate_level(coordinates: np.ndarray) -> np.ndarray:
            values = self._transform.get_symbol_values(replace(points, unit_coordinates=coordinates))[0]
            return np.broadcast_to(level(values)[0], len(points))

        coordinates = points.unit_coordinates
        shifts = _DIFFERENCE_STEP * np.diag(self._is_free)
        values = evaluate_level(coordinates)
        step_factors = np.ones(len(points))
        directions = np.zeros_like(coordinates)
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEP_COUNT):
                gradients = np.column_stack([evaluate_level(coordinates + shift) - values for shift in shifts])
                norms = np.linalg.norm(gradients, axis=1)
                directions = np.where(norms[:, None] > 0, gradients / norms[:, None], directions)
                lengths = np.nan_to_num(step_factors * values / norms * _DIFFERENCE_STEP).clip(-1, 1)
                trial = (coordinates - np.nan_to_num(lengths[:, None] * directions)).clip(0, 1)
                trial_values = evaluate_level(trial)
                is_better = np.abs(trial_values) < np.abs(values)
                coordinates = np.where(is_better[:, None], trial, coordinates)
                values = np.where(is_better, trial_values, values)
                step_factors = np.where(is_better, step_factors, step_factors / 4)
        return coordinates, directions

    def _move_to_breakpoints(
        self, axis: int, points: PointSet, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        x, parameters, _ = self._transform.to_physical(points)
        x[:, axis] = np.resize(rng.permutation(self._breakpoints[axis]), len(x))
        directions = np.zeros_like(x)
        directions[:, axis] = 1
        return self._transform.to_point_set(x, parameters).unit_coordinates, directions


def _iterate_level_functions(expression: sympy.Basic) -> Iterator[sympy.Expr]:
    for node in sympy.preorder_traversal(expression):
        arguments: Sequence[sympy.Expr] = node.args
        if isinstance(node, sympy.core.relational.Relational) or (
            isinstance(node, functions.Max | functions.Min) and len(arguments) == 2
        ):
            yield arguments[0] - arguments[1]
        elif isinstance(node, functions.floor):
            yield arguments[0] - functions.floor(arguments[0] + sympy.Rational(1, 2))
        elif type(node).__name__ in _LOCALIZED_FUNCTIONS or (node.is_Pow and node.exp.is_negative):
            yield arguments[0]
