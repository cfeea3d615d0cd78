"""Tests whether the conditions on the two sides of a corner admit a smooth solution."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinnspec.analysis.probe import ProblemProbe, SamplePoints
from pinnspec.analysis.singularities.diffusion import FieldGroup, get_prescribed_value
from pinnspec.analysis.singularities.plane import PROBE_RADIUS, Plane, Sectors, get_directions
from pinnspec.problem.scales import Scales
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import Term

MIN_RELATIVE_MISMATCH = 1e-2
"""A smaller mismatch, relative to a field's amplitude, is not treated as a singularity."""
_TRIAL_FRACTION = 0.6
"""A field without a prescribed value is assumed to be this many amplitudes from its offset."""
_STEP = 1e-3


@dataclass(frozen=True)
class _Side:
    """One side of a corner, in each section.

    Attributes:
        sector: The index of the sector beside it.
        values: By field, the prescribed value at the corner and its slope along `direction`.
        terms: The other conditions.
    """

    sector: int
    direction: np.ndarray
    points: SamplePoints
    values: Mapping[int, tuple[np.ndarray, np.ndarray]]
    terms: list[Term]


class CornerConditions:
    """The conditions at a corner of the boundary. The last of `sectors` is the outside."""

    def __init__(self, probe: ProblemProbe, plane: Plane, scales: Scales, group: FieldGroup, sectors: Sectors) -> None:
        self._probe = probe
        self._plane = plane
        self._group = group
        self._sectors = sectors
        self._offsets, self._amplitudes = (values.T for values in scales.evaluate_at(plane.unit_parameters))
        self._sector_count = len(sectors.labels) - 1
        self._sides = (
            self._build_side(0, sectors.angles[0], -1),
            self._build_side(self._sector_count - 1, sectors.angles[-1], 1),
        )

    def covers_both_sides(self) -> bool:
        return all(side.values or side.terms for side in self._sides)

    def get_dirichlet_sides(self, field: int) -> tuple[bool, bool]:
        return field in self._sides[0].values, field in self._sides[1].values

    def has_jump(self) -> bool:
        first, second = (side.values for side in self._sides)
        return any(
            (abs(first[field][0] - second[field][0]) > MIN_RELATIVE_MISMATCH * self._amplitudes[field]).any()
            for field in first.keys() & second.keys() & self._group.diffusions.keys()
        )

    def has_inconsistent_gradients(self, coefficients: Mapping[int, np.ndarray]) -> bool:
        """Returns whether no gradients satisfy the conditions, the first-order equations and the interfaces at once.

        The unknowns are each field's gradient in each sector, in amplitudes per unit of the plane's coordinates.
        """
        fields = self._group.field_indices
        shape = (len(self._plane.unit_parameters), self._sector_count, len(fields), 2)
        rows: list[tuple[np.ndarray, np.ndarray | float]] = []
        for side in self._sides:
            for field, (_, slope) in side.values.items():
                row = np.zeros(shape)
                row[:, side.sector, fields.index(field)] = side.direction
                rows.append((row, slope / self._amplitudes[field]))
            terms = [*side.terms, *self._probe.system.equations]
            rows += filter(None, (self._linearize_term(term, side, shape) for term in terms))
        for sector in range(1, self._sector_count):
            tangent, normal = get_directions(self._sectors.angles[sector] + np.array([0, np.pi / 2]))
            for field, values in coefficients.items():
                for direction, weights in ((tangent, np.ones(2)), (normal, values[sector - 1 : sector + 1])):
                    row = np.zeros(shape)
                    row[:, sector - 1 : sector + 1, fields.index(field)] = np.outer(weights * [1, -1], direction)
                    rows.append((row, 0.0))
        if not rows:
            return False
        matrices = np.stack([row.reshape(shape[0], -1) for row, _ in rows], 1)
        targets = np.stack([np.broadcast_to(target, shape[0]) for _, target in rows], 1)[..., None]
        norms = np.linalg.norm(matrices, axis=2, keepdims=True)
        is_valid = np.isfinite(norms) & np.isfinite(targets) & (norms > 0)
        matrices, targets = (
            np.where(is_valid, array / np.where(is_valid, norms, 1), 0) for array in (matrices, targets)
        )
        # Sides that are within a few degrees of parallel count as parallel.
        remainders = targets - matrices @ np.linalg.pinv(matrices, rcond=1e-2) @ targets
        return bool(
            (abs(remainders) > MIN_RELATIVE_MISMATCH * np.maximum(abs(targets).max(1, keepdims=True), 0.3)).any()
        )

    def _build_side(self, sector: int, angle: float, outward_turn: int) -> _Side:
        probe = self._probe
        direction = get_directions(angle)
        near, far = (self._plane.to_all_sections(self._sectors.corner + k * PROBE_RADIUS * direction) for k in (1, 2))
        normal = get_directions(angle + outward_turn * np.pi / 2) / self._plane.get_lengths()
        normals = np.zeros_like(near.x)
        normals[:, self._plane.axes] = normal / np.linalg.norm(normal, axis=1, keepdims=True)
        values = {}
        terms = []
        for term in probe.system.conditions:
            if not probe.get_field_indices(term) & set(self._group.field_indices):
                continue
            if not probe.is_on_location(term.location, near)[0]:
                continue
            if prescribed := get_prescribed_value(probe, term):
                near_value, far_value = (probe.evaluate([prescribed[1]], points)[0] for points in (near, far))
                values[prescribed[0]] = (2 * near_value - far_value, (far_value - near_value) / PROBE_RADIUS)
            else:
                terms.append(term)
        return _Side(sector, direction, replace(near, normal=normals), values, terms)

    def _linearize_term(self, term: Term, side: _Side, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns a term as a linear equation in the gradients; None if it contains other derivatives or fields."""
        fields = self._group.field_indices
        axes = self._plane.axes
        derivatives = self._probe.get_derivatives(term)
        is_first_order = all(
            derivative.field in fields and sum(derivative.orders) <= 1 for derivative in derivatives.values()
        )
        time = self._probe.system.time
        has_rate = time is not None and any(derivative.orders[time] for derivative in derivatives.values())
        if not is_first_order or has_rate or is_nonlocal(term.residual):
            return None
        prescribed = {field: value for other in self._sides for field, (value, _) in other.values.items()}
        state: dict[sympy.Symbol, np.ndarray | float] = dict.fromkeys(derivatives, 0.0)
        for symbol, derivative in derivatives.items():
            if not any(derivative.orders):
                trial_value = self._offsets[derivative.field] + _TRIAL_FRACTION * self._amplitudes[derivative.field]
                state[symbol] = prescribed.get(derivative.field, trial_value)

        def evaluate_residual(overrides: Mapping[sympy.Symbol, np.ndarray]) -> np.ndarray:
            return self._probe.evaluate([term.residual], side.points, {**state, **overrides})[0]

        residual = evaluate_residual({})
        row = np.zeros(shape)
        for symbol, derivative in derivatives.items():
            if any(derivative.orders):
                axis = derivative.orders.index(1)
                lengths = self._plane.get_lengths()[:, axes.index(axis) if axis in axes else 0]
                slope = (
                    evaluate_residual({symbol: _STEP * self._amplitudes[derivative.field] / lengths}) - residual
                ) / _STEP
                if axis in axes:
                    row[:, side.sector, fields.index(derivative.field), axes.index(axis)] = slope
                elif slope.any():
                    return None  # The derivative along the edge is not among the unknowns.
        return row, -residual
