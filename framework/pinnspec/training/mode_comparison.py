"""Normalizes computed modes, and estimates their errors from two independent solutions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_MIN_DEGENERACY_TOLERANCE = 1e-9
_MAX_DEGENERACY_TOLERANCE = 1e-3
_MIN_RESIDUAL_CONTRAST = 0.5
"""Two solutions whose residuals differ by a smaller fraction are treated as having independent errors."""
_MIN_ERROR_PER_RESIDUAL = 0.03
"""A floor on the estimate, for when the other solution is so poor that its error has stopped following its residual."""
_ZERO_EIGENVALUE_FRACTION = 1e-3
"""The error of an eigenvalue under this fraction of the largest one is taken relative to that fraction."""


@dataclass(frozen=True)
class Modes:
    """Consecutive modes, in ascending order.

    Attributes:
        values: The pencil's complex eigenvalues.
        residual_norms: |A c - value B c| / |B c| at fresh points, in the units of `values`.
        fields: Shape (sample_count, mode_count), weighted so that a dot product is the integral over the region.
        requested: The indices of the modes that the spec asks for.
    """

    values: np.ndarray
    residual_norms: np.ndarray
    fields: np.ndarray
    requested: np.ndarray

    @property
    def scale(self) -> float:
        """The magnitude of the eigenvalues, up to the first one after the requested ones."""
        return float(abs(self.values[: self.requested[-1] + 2]).max())

    @property
    def magnitudes(self) -> np.ndarray:
        """What each eigenvalue's error is relative to."""
        return np.maximum(abs(self.values), _ZERO_EIGENVALUE_FRACTION * self.scale)

    @property
    def worst_residual(self) -> float:
        return float(np.nan_to_num(self.residual_norms[self.requested].max() / self.scale, nan=np.inf))

    def choose_shift(self) -> float:
        """Returns a value below these modes, at a distance that is comparable with their spread."""
        values = self.values.real[: self.requested[-1] + 2]
        return float(values[0] - 0.382 * max(np.ptp(values), 0.1 * self.scale))

    def find_groups(self, tolerances: np.ndarray) -> np.ndarray:
        """Returns each mode's group index. Neighbours whose eigenvalues are within `tolerances` are in one group."""
        return np.concatenate([[0], np.cumsum(np.diff(self.values.real) > tolerances[:-1] + tolerances[1:])])

    def get_degeneracy_tolerances(self) -> np.ndarray:
        """Returns for each eigenvalue the distance within which another one cannot be told from it."""
        return self.residual_norms.clip(_MIN_DEGENERACY_TOLERANCE * self.scale, _MAX_DEGENERACY_TOLERANCE * self.scale)

    def to_record(self) -> list[np.ndarray]:
        return [self.values.real.copy(), self.values.imag.copy(), self.residual_norms, self.fields, self.requested]

    @staticmethod
    def from_record(record: list[Any]) -> "Modes":
        real, imaginary, residual_norms, fields, requested = record
        return Modes(real + 1j * imaginary, residual_norms, fields, requested)


def orthonormalize_modes(modes: Modes) -> tuple[Modes, np.ndarray]:
    """Returns modes of unit norm that are orthogonal within each degenerate group, and the matrix that gives them.

    The sign makes a mode positive at the first sample at which it reaches half of its largest magnitude.
    """
    groups = modes.find_groups(modes.get_degeneracy_tolerances())
    mixing = np.zeros((len(groups), len(groups)))
    for group in np.unique(groups):
        indices = np.flatnonzero(groups == group)
        mixing[np.ix_(indices, indices)] = np.linalg.pinv(np.linalg.qr(modes.fields[:, indices], mode="r"))
    fields = modes.fields @ mixing
    first_large_rows = (abs(fields) >= abs(fields).max(axis=0) / 2).argmax(axis=0)
    signs = np.where(fields[first_large_rows, np.arange(len(groups))] < 0, -1, 1)
    return replace(modes, fields=fields * signs), mixing * signs


def estimate_mode_errors(best: Modes, other: Modes) -> tuple[np.ndarray, np.ndarray]:
    """Returns the relative errors of the requested eigenvalues and fields of `best`.

    An error is assumed to be proportional to its residual. A field is compared with the whole degenerate group in
    `other`, since it is defined only up to a rotation within that group.
    """
    groups = other.find_groups(other.get_degeneracy_tolerances())
    field_differences = []
    for index, other_index in zip(best.requested, other.requested, strict=True):
        subspace = other.fields[:, groups == groups[other_index]]
        field = best.fields[:, index]
        field_differences.append(np.linalg.norm(field - subspace @ (subspace.T @ field)))
    value_differences = abs(best.values[best.requested] - other.values[other.requested])
    residuals = best.residual_norms[best.requested]
    other_residuals = other.residual_norms[other.requested]
    contrasts = np.maximum(other_residuals - residuals, _MIN_RESIDUAL_CONTRAST * residuals)
    factors = residuals / np.maximum(contrasts, np.finfo(float).tiny)
    value_errors = factors * value_differences / best.magnitudes[best.requested]
    return value_errors, np.maximum(factors * field_differences, _MIN_ERROR_PER_RESIDUAL * residuals / best.scale)
