"""The linearized problem for a solution's error, as a small dense least-squares problem."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import BlockPoints, Objective
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.least_squares import TriangularFactor
from pinnspec.estimation.jacobian import find_active_columns, iterate_jacobian_blocks
from pinnspec.models.base import IdentityWeightMap
from pinnspec.networks.perturbed import PerturbedNetwork
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.point_set import PointSet

_REFINEMENT_STEPS = 3
_SMOOTH_DEGREE = 5
"""A remainder counts as smooth as far as polynomials of this degree in single coordinates fit it."""


@dataclass(frozen=True)
class Remainder:
    """The part of the residuals that no change of the solution within the basis removes.

    Attributes:
        norm: Of the weighted remainder.
        mean: The same from each term's mean magnitude, which a singular point does not dominate.
        smooth_norm: The norm of its smooth part in the equations. A basis that is too small leaves an oscillating
            remainder, so a smooth one means that the terms contradict each other.
        term_name: The term with the largest share of it.
        point: Where that term's remainder is largest.
    """

    norm: float
    mean: float
    smooth_norm: float
    term_name: str
    point: PointSet


class _Rows(NamedTuple):
    """The rows of one term in one batch."""

    block_index: int
    term_index: int
    points: PointSet
    point_weights: np.ndarray
    residuals: Tensor
    transposed_jacobian: Tensor


class ErrorEquation:
    """Minimizes |r + J d| over a random subset of a `PerturbedNetwork`'s weights.

    Args:
        problem: The residual blocks and their scales.
        builder: Builds batches for the `PerturbedNetwork`.
        weights: Its weights for no change, shape (1, weight_count + unknown_count).
        samples: The first points.
        column_count: The largest number of directions to take from the MLP's tangent space.
        damping: For columns of about unit norm.
        rng: Chooses those directions.

    Attributes:
        step: The solution d, shape (column_count, 1).
    """

    def __init__(
        self,
        problem: ScaledProblem,
        builder: BatchBuilder,
        weights: Tensor,
        samples: Sequence[BlockPoints],
        column_count: int,
        damping: float,
        rng: np.random.Generator,
    ) -> None:
        assert isinstance(builder.network, PerturbedNetwork)
        self._problem = problem
        self._builder = builder
        self._weights = weights
        objective = self._build_objective(samples)
        columns = find_active_columns(objective.batches, weights).cpu().numpy()
        tangent_columns, other_columns = np.split(columns, [columns.searchsorted(builder.network.basis.weight_count)])
        tangent_columns = np.sort(rng.permutation(tangent_columns)[:column_count])
        self._columns = torch.as_tensor(np.concatenate([tangent_columns, other_columns]), device=weights.device)

        rows = self._linearize_objective(objective, samples)
        squares = torch.stack([part.transposed_jacobian.square().sum(1) for part in rows]).sum(0)
        # Scaling the MLP's columns one by one would magnify units that are saturated at all of these points.
        squares[: len(tangent_columns)] = squares[: len(tangent_columns)].mean()
        self._column_scales = squares.clamp(min=1e-300).rsqrt()[:, None]
        self._factor = TriangularFactor(len(self._columns), damping, weights)
        self._rows: list[_Rows] = []
        self._add_rows(rows)

    @property
    def residual_norm(self) -> float:
        return float(self._residuals.norm())

    def add_samples(self, samples: Sequence[BlockPoints]) -> None:
        self._add_rows(self._linearize_objective(self._build_objective(samples), samples))

    def sample_spread(self, count: int, rng: np.random.Generator) -> Tensor:
        """Returns (column_count, count) solutions for the remainder with random signs."""
        signs = self._builder.tensor_options.make_tensor(rng.choice([-1, 1], (len(self._residuals), count)))
        return self._factor.solve_normal(self._transposed_jacobian @ (signs * self._compute_remainder(self.step)))

    def get_weights(self, step: Tensor) -> Tensor:
        """Returns the network's weights after `step`."""
        return self._weights.index_add(1, self._columns, (self._column_scales * step).T)

    def linearize_expressions(self, expressions: CompiledExpressions, points: PointSet) -> tuple[Tensor, Tensor]:
        """Returns values (expression_count, point_count), and their Jacobian in d, with a last axis of columns."""
        values = self._weights.new_zeros(len(expressions), len(points))
        jacobian = values.new_zeros(*values.shape, len(self._columns))
        for batch in self._builder.build_batches(expressions, points, np.ones(values.shape[::-1])):
            slots = torch.as_tensor(batch.point_indices, device=values.device)
            is_point = slots >= 0
            rows = slots[is_point]
            for index, (part, transposed) in enumerate(iterate_jacobian_blocks(batch, self._weights, self._columns)):
                values[index, rows] = part[is_point]
                jacobian[index, rows] = (self._column_scales * transposed[:, is_point]).T
        return values, jacobian

    def compute_gains(self, jacobian: Tensor, count: int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """Returns about the `count` largest values of |jacobian d| / |J d|, and the row where the first peaks."""
        vectors = self._builder.tensor_options.make_tensor(rng.standard_normal((len(self._columns), count)))
        for _ in range(2):
            vectors = torch.linalg.qr(jacobian @ self._factor.solve_upper(vectors))[0]
            vectors = torch.linalg.qr(self._factor.solve_lower(jacobian.T @ vectors))[0]
        changes = jacobian @ self._factor.solve_upper(vectors)
        if not changes.isfinite().all():
            return np.full(count, np.inf), 0
        gains = np.zeros(count)
        gains[: changes.shape[1]] = torch.linalg.svdvals(changes).cpu().numpy()
        return gains, int(changes.norm(dim=1).argmax())

    def describe_remainder(self) -> Remainder:
        remainder = self._compute_remainder(self.step)[:, 0].cpu().numpy()
        parts = np.split(remainder, np.cumsum([len(rows.residuals) for rows in self._rows])[:-1])
        groups: dict[tuple[int, int], list[int]] = {}
        for index, rows in enumerate(self._rows):
            groups.setdefault((rows.block_index, rows.term_index), []).append(index)
        smooth_square = mean_square = 0.0
        candidates = []
        for (block_index, term_index), indices in groups.items():
            block = self._problem.blocks[block_index]
            values = np.concatenate([parts[index] for index in indices])
            points = PointSet.concatenate_all(*(self._rows[index].points for index in indices))
            candidates.append(
                (values @ values, block.term_names[term_index], points[np.abs(values).argmax(keepdims=True)])
            )
            point_weights = np.concatenate([self._rows[index].point_weights for index in indices])
            mean_square += float(np.abs(values) @ np.sqrt(point_weights / 2)) ** 2
            if block.kind == "equations" and np.isfinite(values).all():
                smooth_square += _measure_smooth_part(values, points, point_weights)
        _, term_name, point = max(candidates, key=lambda candidate: candidate[0])
        return Remainder(float(np.linalg.norm(remainder)), mean_square**0.5, smooth_square**0.5, term_name, point)

    def _build_objective(self, samples: Sequence[BlockPoints]) -> Objective:
        """Each of the two sets of points carries half of the loss."""
        return Objective(
            self._problem, self._builder, IdentityWeightMap(self._builder.network), samples, np.full(1, 0.5)
        )

    def _linearize_objective(self, objective: Objective, samples: Sequence[BlockPoints]) -> list[_Rows]:
        result = []
        for block_index, batch in zip(objective.block_indices, objective.batches, strict=True):
            sample = samples[block_index]
            indices = batch.point_indices.ravel()
            point_weights = np.where(indices >= 0, sample.weight[indices] / len(sample.weight), 0)
            for term_index, (values, transposed) in enumerate(
                iterate_jacobian_blocks(batch, self._weights, self._columns)
            ):
                result.append(
                    _Rows(
                        block_index,
                        term_index,
                        sample.points[indices],
                        point_weights,
                        values.flatten(),
                        transposed.flatten(1),
                    )
                )
        return result

    def _add_rows(self, rows: list[_Rows]) -> None:
        for part in rows:
            part.transposed_jacobian.mul_(self._column_scales)
        self._factor.add_rows(torch.cat([part.transposed_jacobian for part in rows], 1))
        self._rows += rows
        self._residuals = torch.cat([part.residuals for part in self._rows])[:, None]
        self._transposed_jacobian = torch.cat([part.transposed_jacobian for part in self._rows], 1)
        self.step = self._residuals.new_zeros(len(self._columns), 1)
        for _ in range(_REFINEMENT_STEPS):
            gradient = self._transposed_jacobian @ self._compute_remainder(self.step) + self._factor.damping * self.step
            self.step = self.step - self._factor.solve_normal(gradient)

    def _compute_remainder(self, step: Tensor) -> Tensor:
        return self._residuals + self._transposed_jacobian.T @ step


def _measure_smooth_part(values: np.ndarray, points: PointSet, point_weights: np.ndarray) -> float:
    """Returns the squared norm of the projection of weighted `values` on polynomials of low degree."""
    design = legendre.legvander(2 * points.unit_coordinates - 1, _SMOOTH_DEGREE).reshape(len(points), -1)
    design *= np.sqrt(point_weights)[:, None]
    fitted = design @ np.linalg.lstsq(design, values)[0]
    return float(fitted @ fitted)
