"""Exact solutions, put in the network's place, must give zero residuals."""

import numpy as np
import pytest
import sympy
import torch
from tests.problems import make_problem

from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.problem.problem import build_problem
from pinnspec.problem.task_set import TaskSet
from pinnspec.references import Exact
from pinnspec.sampling.block_domain import BlockSamplingDomain
from pinnspec.sampling.points.task_counts import make_interior_points
from pinnspec.spec.document import load
from pinnspec.symbolic.program import Program


class Formula:
    """Stands in for a network, with the derivatives of some formulas."""

    weight_count, unit_count = 0, 1

    def __init__(self, problem, formulas):
        self.problem, self.formulas = problem, formulas

    def encode_inputs(self, inputs):
        unit, parameters = (tensor[0].T.cpu().numpy() for tensor in (inputs.unit_coordinates, inputs.parameters))
        values = self.problem.transform.get_symbol_values(
            make_interior_points(unit, parameters, np.zeros(len(unit), int))
        )[0]
        offsets, amplitudes = map(inputs.unit_coordinates.new_tensor, self.problem.scales.evaluate_at(parameters))
        out = inputs.unit_coordinates.new_zeros(1, len(self.formulas), inputs.channels.channel_count, len(unit))
        axes = [axis.symbol for axis in self.problem.system.coordinates]
        for field, formula in enumerate(self.formulas):
            for channel, orders, i in inputs.channels.summands:
                value = Program([sympy.diff(formula, *zip(axes, orders, strict=True))])(values)[0]
                value = out.new_tensor(value) - (0 if any(orders) else offsets[:, field])
                factor = 1 if i is None else inputs.coefficients[i]
                out[0, field, channel] += (factor * value / amplitudes[:, field]).flatten()
        return out[:, :, inputs.channels.output_channels]

    def forward(self, weights, encoded):
        return encoded, None


def compute_max_residual(parsed, formulas, device):
    problem, rng = ScaledProblem(parsed), np.random.default_rng(0)
    tensor_options, task_set = (
        TensorOptions(torch.device(device), torch.float64),
        TaskSet.from_system(parsed.system, cells=True),
    )
    builder = BatchBuilder(problem.transform, problem.scales, Formula(problem, formulas), tensor_options, by_task=False)
    worst = 0
    for i, block in enumerate(problem.blocks):
        points = BlockSamplingDomain(problem.transform, block, task_set, problem.scales.offsets).sample_uniform(
            np.arange(300) % len(task_set), rng
        )
        worst = max(
            worst,
            np.abs(problem.evaluate_residuals(builder, tensor_options.make_tensor(np.zeros((1, 0))), i, points)).max(),
        )
    return worst


def formulas_of(problem):
    return [problem.reference.expressions[i] for i in range(len(problem.system.fields))]


@pytest.mark.parametrize("name", ["beltrami_family", "helmholtz_family", "convection_family", "two_peaks"])
def test_exact_solutions_of_examples_give_zero_residuals(name, device):
    problem = build_problem(load(name))
    assert isinstance(problem.reference, Exact)
    assert compute_max_residual(problem, formulas_of(problem), device) < 1e-9


PLATE = """
problem:
  domain: {x: [0, L], y: [-1, 2]}
  shapes:
    hole: {kind: ball, center: [0.5, 0.5], radius: 0.2}
  region: not hole
  fields: [u]
  parameters:
    L: {range: [1, 3]}
  define:
    g: sin(L*x)*exp(y) + x^4*y^2
  equations:
    - laplacian(laplacian(u)) + x*u_xy + u*u_x = laplacian(laplacian(g)) + x*diff(diff(g, x), y) + g*diff(g, x)
  conditions:
    boundary: u = g
    hole: u_n = -(diff(g, x)*(x - 0.5) + diff(g, y)*(y - 0.5))/0.2
  reference:
    exact: {u: g}
"""


def test_a_manufactured_solution_gives_zero_residuals_and_another_does_not(device):
    parsed = make_problem(PLATE)
    [exact] = formulas_of(parsed)
    assert compute_max_residual(parsed, [exact], device) < 1e-10
    assert compute_max_residual(parsed, [1.01 * exact], device) > 1e-3


@pytest.mark.parametrize(("name", "channels"), [("burgers", 3), ("beltrami_family", 5), ("peak_10d", 12)])
def test_a_linear_operator_is_propagated_as_one_channel(name, channels):
    assert ScaledProblem(build_problem(load(name))).blocks[0].expressions.channels.channel_count == channels
