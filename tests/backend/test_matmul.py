import numpy as np
import pytest
import torch

from pinnspec.backend import matmul
from pinnspec.backend.matmul import (
    add_upper_product,
    allocate_empty,
    allocate_zeros,
    mirror_upper_triangle,
    multiply_batched,
)

DTYPES = [torch.float32, torch.float64]


def make_random_tensor(dtype, device, *shape):
    return torch.tensor(np.random.default_rng(sum(shape)).standard_normal(shape), dtype=dtype, device=device)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 3, 4, 5), (1, 12, 1, 900), (1, 1, 64, 4000), (9, 8, 8, 300), (1, 64, 40, 1000)])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_library_gives_the_product(shape, transposed, dtype, device):
    chunks, rows, inner, columns = shape
    left = make_random_tensor(dtype, device, 1, rows, inner + 3)[..., 3:].expand(chunks, -1, -1)
    right = make_random_tensor(dtype, device, chunks, inner, columns)
    right = right.mT.contiguous().mT if transposed else right
    expected = torch.einsum("cik,ckj->cij", left.double(), right.double())
    torch.testing.assert_close(multiply_batched(left, right), expected.to(dtype), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 64, 64, 1000), (1, 32, 10, 3840), (3, 20, 20, 2501)])
def test_strips_give_the_product(shape, dtype, monkeypatch):
    monkeypatch.setattr(matmul, "blas_has_avx512", lambda: True)
    chunks, rows, inner, columns = shape
    left, right = (
        make_random_tensor(dtype, "cpu", chunks, inner, rows).mT,
        make_random_tensor(dtype, "cpu", chunks, inner, columns),
    )
    torch.testing.assert_close(multiply_batched(left, right), left @ right, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 30, 450])
def test_the_upper_product_is_added_in_place(size, dtype, device):
    factor = make_random_tensor(dtype, device, size, 400)[:, 50:300]
    totals = factor.new_ones(2, size, size)
    add_upper_product(totals[1], factor)
    torch.testing.assert_close(totals[1].triu(), (1 + factor @ factor.T).triu(), rtol=1e-4, atol=1e-3)
    assert (totals[0] == 1).all()


@pytest.mark.filterwarnings("error")
def test_a_product_overflows_without_a_warning():
    huge = torch.full((1, 100, 100), 1e200, dtype=torch.float64)
    assert multiply_batched(huge, huge).isinf().all()


@pytest.mark.parametrize("shape", [(1, 1), (32, 32), (3, 33, 33), (2, 100, 100)])
def test_mirroring_ignores_what_was_below_the_diagonal(shape, device):
    matrices = make_random_tensor(torch.float64, device, *shape)
    expected = matrices.triu() + matrices.triu(1).mT
    assert torch.equal(mirror_upper_triangle(matrices), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 3), (2, 800, 800)])
def test_new_tensors_of_any_size_are_like_torchs(shape, dtype, device):
    like = make_random_tensor(dtype, device, 2)
    torch.testing.assert_close(allocate_zeros(like, *shape), like.new_zeros(shape), rtol=0, atol=0)
    torch.testing.assert_close(allocate_empty(like, *shape).fill_(1), like.new_ones(shape), rtol=0, atol=0)
