import numpy as np
import pytest
from tests.problems import make_problem, train_text

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import load

ROD = """
problem:
  domain: {{x: [0, {length}], t: [0, {time}]}}
  fields: [T]
  equations: [T_t = {length}^2/{time}/5*T_xx]
  conditions:
    t = 0: T = {cold} + {rise}*sin(pi*x/{length})
    boundary: T = {cold}
"""


def estimate_scales(text):
    problem = ScaledProblem(make_problem(text))
    return [values[0] for values in problem.scales.evaluate_at(np.zeros((1, 0)))]


def test_training_is_the_same_in_any_units(device):
    kelvin = ROD.format(length=0.04, time=30, cold=293.15, rise=50)
    millidegrees = ROD.format(length=40, time=0.5, cold=20_000, rise=50_000)
    kelvin_run, millidegree_run = (
        train_text(text, "training.steps=6", "model.width=6", device=device) for text in (kelvin, millidegrees)
    )
    assert kelvin_run.get_curve("residual") == pytest.approx(millidegree_run.get_curve("residual"), rel=1e-2)
    assert 1000 * (kelvin_run.load_solution()(x=0.02, t=6) - 273.15) == pytest.approx(
        millidegree_run.load_solution()(x=20, t=0.1), rel=1e-3
    )


def test_without_data_the_source_sets_the_amplitude():
    text = "problem: {domain: {x: [0, 2e-3]}, fields: [u], equations: [7e9*u_xx = 5], conditions: {boundary: u = 0}}"
    offset, amplitude = estimate_scales(text)
    assert abs(offset) < 1e-25
    assert 0.2 < amplitude / (5 / 7e9 * 2e-3**2 / 8) < 5


@pytest.mark.parametrize("low", [-1, -3])
def test_data_that_vanish_over_part_of_a_range_are_sized_by_the_rest(low):
    text = ROD.format(length=1, time=1, cold=0, rise="1e6*max(a, 0)") + f"  parameters: {{a: [{low}, 1]}}"
    assert 1e4 < ScaledProblem(make_problem(text)).scales.evaluate_at(np.ones((1, 1)))[1] < 1e7


def test_a_field_without_data_is_balanced_against_the_others():
    _, amplitudes = estimate_scales("""
problem:
  domain: {x: [0, 1e-3]}
  fields: [u, stress]
  equations: [stress = 2e11*u_x, stress_x = 0]
  conditions: {x = 0: u = 0, x = 1e-3: u = 1e-6}
""")
    assert amplitudes == pytest.approx([5e-7, 2e8], rel=0.5)


@pytest.mark.parametrize("name", ["one_peak", "peak_10d"])
def test_a_narrow_peak_is_found_and_sized(name):
    problem = ScaledProblem(build_problem(load(name)))
    assert len(problem.source_peak_points)
    assert 0.1 < np.exp(problem.scales.amplitudes.item()) < 5


@pytest.mark.parametrize(("location", "start"), [("t = 0", 0), ("t = 50", 1), ("t = 20", None)])
def test_stiffness_counts_time_scales_from_the_given_end(location, start):
    text = (
        f"problem: {{domain: {{t: [0, 50]}}, fields: [u], equations: [u_t = -3*u], conditions: {{{location}: u = 1}}}}"
    )
    problem = ScaledProblem(make_problem(text))
    assert problem.initial_time_side == start
    assert problem.stiffness == pytest.approx(0 if start is None else 150, rel=0.01)
