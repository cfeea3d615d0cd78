from itertools import combinations

import numpy as np
import pytest
import torch
from tests.problems import make_objective

from pinnspec.assembly.block_evaluation import BlockEvaluation
from pinnspec.assembly.evaluation import Evaluation
from pinnspec.backend.block_least_squares import BlockTriangularFactor
from pinnspec.backend.block_matrix import BlockMatrix

CHECKERBOARD = """
problem:
  domain: {x: [0, 1], y: [0, 1]}
  fields: [u]
  unknowns: {a: {initial: 2}}
  equations: ['div(where((x < 0.5) + (y < 0.4) == 1, a, 1)*grad(u)) = u^2']
  conditions:
    boundary: u = x
"""


@pytest.mark.parametrize("seed", range(3))
def test_block_cholesky_matches_a_dense_solve(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 7).tolist()
    starts = np.cumsum([0, *sizes])
    matrix = BlockMatrix(sizes, torch.float64)
    dense = np.eye(starts[-1]) * 0.1
    for segments in rng.permutation(list(combinations(range(7), 2)))[:10].tolist():
        rows = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in segments])
        factor = rng.normal(size=(len(rows), 4))
        matrix.add_product(segments, torch.tensor(factor))
        dense[np.ix_(rows, rows)] += factor @ factor.T
    matrix.diagonal().add_(0.1)
    right = rng.normal(size=starts[-1])
    for _ in range(2):
        assert matrix.factorize()(torch.tensor(right)).numpy() == pytest.approx(np.linalg.solve(dense, right))
    matrix.diagonal()[-1] = -1
    assert matrix.factorize() is None


@pytest.mark.parametrize("seed", range(3))
def test_block_qr_matches_dense_least_squares(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 7).tolist()
    segment_of_column = np.repeat(np.arange(7), sizes)
    factor = BlockTriangularFactor(sizes, 0.01)
    dense = np.eye(sum(sizes)) * 0.03
    right = rng.normal(size=(sum(sizes), 1))
    for index in range(16):
        segments = rng.choice(6, 1 + index % 3)
        transposed = rng.normal(size=(sum(sizes), 5)) * np.isin(segment_of_column, segments)[:, None]
        factor.add_rows(torch.tensor(transposed))
        factor.solve_normal(torch.tensor(right))
        dense += transposed @ transposed.T
    factor.add_damping(0.02)
    assert factor.solve_normal(torch.tensor(right)).numpy() == pytest.approx(np.linalg.solve(dense, right))


def test_block_step_matches_the_dense_jacobian():
    objective, weights = make_objective(CHECKERBOARD, "model.width=3", "model.depth=2")
    evaluation = objective(weights)
    assert isinstance(evaluation, BlockEvaluation)
    jacobian = Evaluation(objective, weights).compute_jacobian()
    direction = torch.tensor(np.random.default_rng(0).normal(size=len(weights)))
    ahead, behind = (objective(weights + step * direction).residuals for step in (1e-6, -1e-6))
    torch.testing.assert_close(jacobian @ direction, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)

    gram = evaluation.compute_block_gram(torch.float64)
    gram.diagonal().add_(1.0)
    expected = torch.linalg.solve(jacobian.T @ jacobian + torch.eye(len(weights)), evaluation.residuals @ jacobian)
    torch.testing.assert_close(gram.factorize()(evaluation.compute_vjp(evaluation.residuals)), expected)
