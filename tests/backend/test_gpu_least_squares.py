import numpy as np
import pytest
import torch
from tests.emulated_gpu import emulate_gpu

from pinnspec.backend.least_squares import TriangularFactor


def test_rows_that_a_gpu_has_not_merged_yet_enter_every_solve(device, monkeypatch):
    emulate_gpu(monkeypatch, device)
    rng = np.random.default_rng(0)
    right = torch.tensor(rng.standard_normal((6, 1)), device=device)
    factor = TriangularFactor(6, 0.5, right)
    gram = 0.5 * np.eye(6)
    for row_counts in ([2], [1, 3, 9, 2]):
        for row_count in row_counts:
            transposed = rng.standard_normal((6, row_count))
            gram += transposed @ transposed.T
            factor.add_rows(torch.tensor(transposed, device=device))
        assert factor.solve_normal(right).cpu().numpy() == pytest.approx(np.linalg.solve(gram, right.tolist()))
