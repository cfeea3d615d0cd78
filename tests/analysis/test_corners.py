import numpy as np
import pytest
from tests.problems import make_problem

from pinnspec.assembly.scaled_problem import ScaledProblem

# The point at which the values jump moves with `a`, so no input feature resolves it.
MOVING_JUMP = """
problem:
  domain: {x: [0, 1], y: [0, 1]}
  parameters: {a: [0.3, 0.7]}
  shapes: {notch: {kind: box, low: [a, 0.5], high: [2, 2]}}
  region: not notch
  fields: [u, v]
  equations: [%s, laplacian(v) = 1]
  conditions:
    y = 1: u = 1
    notch: u = 0
    x = 0 or x = 1 or y = 0: u_n = 0
    boundary: v = 0
"""


def compute_factors(problem, points, parameter):
    point_set = problem.transform.to_point_set(np.array(points), np.full((len(points), 1), parameter))
    return problem.compute_singularity_factors(0, point_set)


def test_residual_scales_follow_a_jump_that_moves_in_a_family():
    problem = ScaledProblem(make_problem(MOVING_JUMP % "laplacian(u) = 0"))
    factors = compute_factors(problem, [(0.4, 0.99), (0.3, 0.99), (0.4, 0.9)], 0.4)
    assert factors == pytest.approx(np.array([[25, 1], [1, 1], [1, 1]]), rel=0.01)
    assert not problem.singularities


@pytest.mark.parametrize(
    ("equation", "expected_radius"),
    [("u_xx + 100*u_yy = 0", [0.005, 0.05]), ("u_x = 1e-4*laplacian(u)", [4e-4, 4e-4])],
)
def test_neighborhood_follows_the_diffusion(equation, expected_radius):
    [corner] = ScaledProblem(make_problem(MOVING_JUMP % equation)).corners
    assert corner.neighborhood_radius == pytest.approx(expected_radius)


@pytest.mark.parametrize("equation", ["u_y = u_x", "u_yy = u_xx"])
def test_equations_that_transport_a_jump_get_no_weighting(equation):
    assert not ScaledProblem(make_problem(MOVING_JUMP % equation)).corners
