import re
from pathlib import Path

import numpy as np
import pytest

from pinnspec.checks import check
from pinnspec.driver.run import train_spec
from pinnspec.geometry import parameter_transforms
from pinnspec.spec.document import load
from pinnspec.spec.examples import find_examples


@pytest.mark.parametrize("name", find_examples())
def test_a_bundled_spec_passes_the_check_and_can_be_scored(name):
    problem = check(load(name))
    assert find_examples()[name].summary.endswith(".")
    if problem.system.functions:  # No formula covers every function. The tests of operators score them.
        return
    if problem.system.eigenvalue:  # Modes have no reference. The tests of eigenvalues score them.
        return
    x, values = problem.reference.sample_values(
        parameter_transforms.get_test_values(problem.system)[-1], 50, np.random.default_rng(0)
    )
    assert len(x) == 50 and len(values) == len(problem.system.fields)
    assert all(np.isfinite(column).all() for column in values.values())


@pytest.mark.parametrize("name", [name for name in find_examples() if not name.startswith("paper_")])
def test_an_everyday_spec_is_not_tuned(name):
    assert load(name).spec.model_fields_set == {"name", "problem"}


@pytest.mark.parametrize(("name", "noise"), [("inverse_heat", 5e-3), ("unknown_conductivity", 3e-7)])
def test_bundled_readings_scatter_about_the_reference(name, noise):
    problem = check(load(name))
    [data] = problem.data
    misfit = data.values[0] - problem.reference.evaluate_at(data.x, data.parameters)[0]
    assert np.sqrt(np.mean(misfit**2)) == pytest.approx(noise, rel=0.3)


def test_the_epidemic_reference_keeps_the_invariants_of_its_equations():
    t, values = check(load("epidemic")).reference.sample_values(np.zeros(0), 1000, np.random.default_rng(0))
    susceptible, infected, recovered = values.values()
    assert np.allclose(susceptible + infected + recovered, 1e4, rtol=1e-9)
    assert np.allclose(susceptible, 9900 * np.exp(-3 * recovered / 1e4), rtol=1e-9)
    assert np.trapezoid(0.1 * infected, t[:, 0]) == pytest.approx(recovered[-1], rel=1e-4)


def test_the_manual_lists_every_bundled_spec():
    page = (Path(__file__).parents[1] / "docs" / "examples.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == set(find_examples())


@pytest.mark.parametrize(
    ("name", "steps", "max_error"),
    [
        ("burgers", 45, 5e-5),
        ("wave", 24, 1e-5),
        ("cantilever", 9, 1e-8),
        ("plate_with_hole", 18, 5e-5),
        ("convection_family", 21, 2e-3),
    ],
)
def test_a_bundled_spec_is_solved_and_its_error_is_estimated(name, steps, max_error):
    outcome = train_spec(check(load(name, (f"training.steps={steps}", "training.device=cpu"))), lambda event: None)
    assert outcome.verdict == "verified" and outcome.error < max_error
    assert outcome.error / 10 - 1e-10 < outcome.estimated_error < 10 * outcome.error + 1e-10
