"""The bundled examples of tensors, curvilinear coordinates, complex fields and tables are solved."""

import numpy as np
import pytest
import torch
from tests.problems import train_text

from pinnspec.spec.document import load


def train_example(name, *overrides):
    document = load(name)
    return train_text(document.text, *overrides, files=document.files)


@pytest.mark.parametrize(("name", "steps"), [("pressurized_pipe", 12), ("heated_sphere", 15), ("lined_duct", 30)])
def test_example_matches_its_exact_solution(name, steps):
    outcome = train_example(name, f"training.steps={steps}").outcome
    assert outcome.verdict == "verified"
    assert outcome.error < 3e-3


def test_table_of_a_field_is_solved_and_stored_with_the_run():
    run = train_example("furnace_wall", "training.steps=20")
    assert run.outcome.verdict == "verified"
    assert run.outcome.error < 1e-4
    flux = run.load_solution().evaluate({"x": np.linspace(0, 0.25, 9)}, ["k*T_x"])["k*T_x"]
    np.testing.assert_allclose(flux, flux.mean(), rtol=1e-3)


def test_solution_outside_a_table_is_unconverged():
    overrides = ("problem.reference=null", "problem.conditions={x = 0: T = 1400, x = 0.25: T = 350}")
    outcome = train_example("furnace_wall", "training.steps=10", *overrides).outcome
    assert outcome.verdict == "unconverged"
    assert "outside the table's range [300, 1300]" in outcome.message


def test_table_in_a_constraint_is_exported():
    text = """
    problem:
      domain: {x: [0, 1]}
      tables: {g: {file: g.csv, arguments: x, interpolation: cubic}}
      fields: [{name: u, constraint: u = g + x*network}]
      equations: u_x = 1
    """
    solution = train_text(text, "training.steps=10", files={"g.csv": b"x,g\n0,2\n0.5,1\n1,3\n"}).load_solution()
    points = torch.linspace(0, 1, 7, dtype=torch.float64)[:, None]
    exported = torch.export.export(solution.module(), (points,)).module()
    np.testing.assert_allclose(exported(points), 2 + points, atol=1e-3)
