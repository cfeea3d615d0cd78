"""Eigenpairs of A c = value B c, where A and B have more rows than columns and the columns are nearly dependent."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

_RIDGE = 1e-12
"""Relative to each column's norm. It bounds the coefficients, and so the rounding error of a mode."""
_MAX_RESIDUAL_RATIO = 10.0
_RESIDUAL_LIMIT_RANGE = (0.05, 0.3)
"""An eigenpair is spurious if its relative residual exceeds both this multiple of the best pairs' and the lower limit,
or exceeds the upper limit. Spurious pairs grow towards the boundary and break its conditions; theirs is 0.4 or more."""


Pencil = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Eigenpairs:
    """Eigenpairs in ascending order of the real part.

    Attributes:
        values: Complex, shape (pair_count,).
        vectors: Real, shape (column_count, pair_count). A conjugate pair has its real and its imaginary part.
        residual_norms: |A c - value B c| / |B c| at the test rows.
    """

    values: np.ndarray
    vectors: np.ndarray
    residual_norms: np.ndarray


def solve_pencil(matrices: Pencil, test_matrices: Pencil, shift: float, min_count: int) -> Eigenpairs:
    """Returns all resolved eigenpairs, or else the `min_count` that are resolved best.

    This is the shift-and-invert transformation with a least-squares inverse: the eigenvalues of (A - shift B)^+ B are
    1/(value - shift). Functions that the columns cannot resolve map to zero, far from the eigenvalues of interest.

    Args:
        matrices: A and B.
        test_matrices: A and B at other points, which judge whether a pair is resolved.
    """
    a_matrix, b_matrix = matrices
    row_count, column_count = a_matrix.shape
    shifted = a_matrix - shift * b_matrix
    norms = np.linalg.norm(shifted, axis=0)
    norms[norms == 0] = 1
    stacked = np.vstack([shifted / norms, _RIDGE * np.eye(column_count)])
    orthogonal, triangular = scipy.linalg.qr(stacked, mode="economic", overwrite_a=True, check_finite=False)
    transformed_b = scipy.linalg.solve_triangular(triangular, (b_matrix / norms).T, trans="T", check_finite=False).T
    inverses, complex_vectors = scipy.linalg.eig(orthogonal[:row_count].T @ transformed_b, overwrite_a=True)
    is_finite = abs(inverses) > _RIDGE * abs(inverses).max()
    values = shift + 1 / inverses[is_finite]
    vectors = scipy.linalg.solve_triangular(triangular, complex_vectors[:, is_finite]) / norms[:, None]

    images = test_matrices[1] @ vectors
    residual_norms = np.linalg.norm(test_matrices[0] @ vectors - images * values, axis=0) / np.linalg.norm(
        images, axis=0
    )
    relative_residuals = np.nan_to_num(residual_norms / abs(values - shift), nan=np.inf)
    typical = np.sort(relative_residuals)[:min_count][-1]
    limit = max(np.clip(_MAX_RESIDUAL_RATIO * typical, *_RESIDUAL_LIMIT_RANGE), typical)
    kept = np.flatnonzero(relative_residuals <= limit)
    kept = kept[np.argsort(values[kept].real, kind="stable")]
    real_vectors = np.where(values[kept].imag < 0, vectors[:, kept].imag, vectors[:, kept].real)
    return Eigenpairs(values[kept], real_vectors, residual_norms[kept])
