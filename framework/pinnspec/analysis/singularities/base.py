"""What training needs to know of a singularity: how residuals grow towards it, and how to place points near it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnspec.problem.point_set import PointSet
from pinnspec.problem.residual_block import ResidualBlock
from pinnspec.problem.stack_layout import SingularFeatures

_MIN_DISTANCE = 1e-4
_GRADED_DECADES = 3
_EXCESS_POWER = 1 / 6
"""Residuals are discounted slightly faster than the leading term grows, since their effect on the field falls too."""
_JUMP_VALUE_POWER = 0.5
_STRONG_POINT_FRACTION = 0.4
"""The fraction of a block's points that is moved towards singularities with an unbounded gradient."""
_WEAK_POINT_FRACTION = 0.2


@dataclass(frozen=True)
class Singularity(ABC):
    """A set near which the fields behave as distance^exponent.

    Attributes:
        field_indices: The fields of the stacks that it affects.
        exponent: 0 for a jump. An integer stands for a logarithmic factor, or for a jump in that derivative.
        features: The input features for each subdomain that it touches. A subdomain may have none.
    """

    field_indices: tuple[int, ...]
    exponent: float
    features: Mapping[int, SingularFeatures | None]

    @abstractmethod
    def compute_distances(self, unit_coordinates: np.ndarray) -> np.ndarray:
        """Returns each point's distance, relative to the radius of the neighbourhood."""

    @abstractmethod
    def move_points(
        self, unit_coordinates: np.ndarray, distances: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """Returns points at the relative `distances`: in random directions, or without `rng` in their present ones."""


def select_for_block(singularities: Sequence[Singularity], block: ResidualBlock) -> list[Singularity]:
    """Returns the singularities in the fields and the subdomains of `block`."""
    fields = {derivative.field for derivatives in block.expressions.derivatives for derivative in derivatives}
    return [
        singularity
        for singularity in singularities
        if block.kind != "data"
        and not fields.isdisjoint(singularity.field_indices)
        and singularity.features.keys() >= set(block.subdomains)
    ]


def compute_residual_growth(singularities: Sequence[Singularity], block: ResidualBlock, points: PointSet) -> np.ndarray:
    """Returns factors on the residual scales, shape (point_count, term_count): 1 outside every neighbourhood.

    A k-th derivative grows as distance^(exponent - k). Without the factors, the nearest points would dominate the loss.
    """
    factors = np.ones((len(points), len(block.expressions)))
    for singularity in select_for_block(singularities, block):
        powers = []
        for derivatives in block.expressions.derivatives:
            orders = [sum(item.orders) for item in derivatives if item.field in singularity.field_indices]
            order = max(orders, default=0)
            is_jump = bool(orders) and singularity.exponent == 0
            powers.append(max(order - singularity.exponent + _EXCESS_POWER * (order > 0), _JUMP_VALUE_POWER * is_jump))
        distances = singularity.compute_distances(points.unit_coordinates).clip(_MIN_DISTANCE, 1)
        factors = np.maximum(factors, distances[:, None] ** -np.array(powers))
    return factors


def grade_points(
    singularities: Sequence[Singularity],
    block: ResidualBlock,
    points: PointSet,
    contains_points: Callable[[PointSet], np.ndarray],
    rng: np.random.Generator,
) -> tuple[PointSet, np.ndarray]:
    """Moves some of `points` to distances from the singularities that span several decades.

    Args:
        contains_points: Tests whether points are on the block's location. Other moves are discarded.

    Returns:
        The points, and a mask of those that were moved.
    """
    is_moved = np.zeros(len(points), dtype=bool)
    singularities = select_for_block(singularities, block)
    if not singularities or not len(points):
        return points, is_moved
    is_strong = np.array([singularity.exponent < 1 for singularity in singularities])
    is_pending = rng.random(len(points)) < (_STRONG_POINT_FRACTION if is_strong.any() else _WEAK_POINT_FRACTION)
    probabilities = np.where(is_strong, 3, 1) / np.where(is_strong, 3, 1).sum()
    coordinates = points.unit_coordinates.copy()
    # A point of a surface moves straight towards the nearest singularity, which keeps it on a flat face.
    is_interior = block.kind == "equations"
    for _ in range(4 if is_interior else 1):
        rows = np.flatnonzero(is_pending & ~is_moved)
        moved = coordinates[rows]
        if is_interior:
            choices = rng.choice(len(singularities), len(rows), p=probabilities)
        else:
            choices = np.argmin([singularity.compute_distances(moved) for singularity in singularities], axis=0)
        distances = 10 ** (-_GRADED_DECADES * rng.random(len(rows)) ** 2)
        for index in np.unique(choices):
            mask = choices == index
            moved[mask] = singularities[index].move_points(moved[mask], distances[mask], rng if is_interior else None)
        if len(rows):
            is_accepted = contains_points(replace(points[rows], unit_coordinates=moved))
            coordinates[rows[is_accepted]] = moved[is_accepted]
            is_moved[rows[is_accepted]] = True
    return replace(points, unit_coordinates=coordinates), is_moved
