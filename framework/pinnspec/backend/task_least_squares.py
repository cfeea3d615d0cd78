"""Damped linear least squares whose unknowns are the coefficients of each task's direction in a shared basis."""

from collections.abc import Callable

import torch
from torch import Tensor

from pinnspec.backend.cholesky import factorize_cholesky
from pinnspec.backend.matmul import add_upper_product, allocate_zeros, mirror_upper_triangle

_DAMPING_MULTIPLIER = 10.0
_MAX_FACTORIZATION_ATTEMPTS = 12


class TaskGramFactor:
    """Solves the normal equations for a J whose rows in task t are kron(basis[t], rows of that task's own Jacobian).

    J'J is the sum of kron(b b', G) over the tasks, where G is a task's small Gram matrix. That costs about a tenth of
    a QR factorization of J, but needs a damping of at least 1e-15 of the diagonal.

    Args:
        basis: Shape (task_count, basis_count).
        size: The number of columns of one task's Jacobian.
        damping: The factor on the identity that is added to J'J. It rises if the factorization fails.
    """

    def __init__(self, basis: Tensor, size: int, damping: float) -> None:
        self.damping = damping
        self._basis = basis
        self._task_grams = allocate_zeros(basis, len(basis), size, size)
        self._solve: Callable[[Tensor], Tensor] | None = None

    def add_task_rows(self, task: int, transposed: Tensor) -> None:
        """Appends rows of one task's Jacobian. `transposed` has shape (size, row_count)."""
        add_upper_product(self._task_grams[task], transposed)
        self._solve = None

    def add_damping(self, damping: float) -> None:
        self.damping += damping
        self._solve = None

    def solve_normal(self, right: Tensor) -> Tensor:
        """Returns (J'J + damping I)^-1 times `right`, of shape (basis_count * size, 1). NaN if J is not finite."""
        if self._solve is None:
            self._solve = self._factorize()
        return self._solve(right[:, 0])[:, None]

    def _factorize(self) -> Callable[[Tensor], Tensor]:
        gram = self._assemble_gram()
        diagonal = gram.diagonal().clone()
        for _ in range(_MAX_FACTORIZATION_ATTEMPTS):
            gram.diagonal().copy_(diagonal + self.damping)
            if solve := factorize_cholesky(gram):
                return solve
            self.damping *= _DAMPING_MULTIPLIER
        return lambda right: torch.full_like(right, torch.nan)

    def _assemble_gram(self) -> Tensor:
        """Returns the upper triangle of J'J."""
        count = self._basis.shape[1]
        size = self._task_grams.shape[1]
        task_grams = mirror_upper_triangle(self._task_grams).flatten(1)
        gram = allocate_zeros(self._basis, count, size, count, size)
        for index in range(count):
            blocks = (self._basis[:, index:] * self._basis[:, index, None]).T @ task_grams
            gram[index, :, index:] = blocks.view(-1, size, size).transpose(0, 1)
        return gram.view(count * size, -1)
