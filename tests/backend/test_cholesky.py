import numpy as np
import pytest
import torch
from tests.emulated_gpu import emulate_gpu

from pinnspec.backend.cholesky import factorize_cholesky, factorize_on_device, solve_small_system


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_solve_reads_the_upper_triangle_and_does_not_modify_the_matrix(dtype, device):
    rng = np.random.default_rng(0)
    factor, right = rng.standard_normal((20, 50)), rng.standard_normal(20)
    upper = torch.tensor(factor @ factor.T, dtype=dtype, device=device).triu()
    before = upper.clone()
    solved = factorize_cholesky(upper)(torch.tensor(right, device=device))
    assert solved.tolist() == pytest.approx(np.linalg.solve(factor @ factor.T, right), abs=1e-5)
    assert torch.equal(upper, before)


@pytest.mark.parametrize("corner", [2.0, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_has_no_factor(corner, device):
    assert factorize_cholesky(torch.tensor([[1.0, corner], [0.0, 1.0]], device=device)) is None


@pytest.mark.parametrize("size", [1, 6, 801])
def test_the_device_solvers_match_numpy(size, device, monkeypatch):
    emulate_gpu(monkeypatch, device)
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((size, 2 * size))
    matrix = torch.tensor(factor @ factor.T, device=device)
    right = torch.tensor(rng.standard_normal(size), device=device)
    expected = np.linalg.solve(factor @ factor.T, right.tolist())
    solve, is_factorized = factorize_on_device(matrix.triu())
    assert is_factorized
    assert not factorize_on_device(-matrix.triu())[1]
    assert solve(right).tolist() == pytest.approx(expected)
    if size < 10:
        assert solve_small_system(matrix, right).tolist() == pytest.approx(expected)
