import numpy as np
import pytest
from scipy import stats
from tests.problems import make_problem

from pinnspec.geometry import parameter_transforms
from pinnspec.problem.task_set import TaskSet


@pytest.mark.parametrize(
    "parameters",
    [
        "a: [0.5, 1.5], b: [0.5, 1.5]",
        "a: [0, 1], b: [0, 1], c: [0, 1], d: [0, 1], e: [0, 1]",
        "a: {range: [0, 15], test: [0, 1, 2, 7.5, 8, 15]}",
        "a: {range: [1e-3, 1e2], scale: log, test: [0.1, 10]}",
        "a: {range: [0, 1], train: [0, 1], test: [1]}, b: {range: [0, 3], test: [1]}",
    ],
)
def test_samples_of_a_range_keep_clear_of_the_test_values(parameters):
    system = make_problem(
        "problem: {domain: {t: [0, 1]}, fields: [u], equations: [u_t = a], conditions: {t = 0: u = 0}, "
        f"parameters: {{{parameters}}}}}"
    ).system
    samples, tests = (
        TaskSet.from_system(system, cells=False).centers,
        parameter_transforms.map_to_unit(system, parameter_transforms.get_test_values(system)),
    )
    assert np.abs(samples[:, None] - tests).max(2).min() > 0.01
    assert len(np.unique(samples, axis=0)) == TaskSet.count_tasks(system, cells=False)
    assert ((samples >= 0) & (samples <= 1)).all()


def test_a_cell_follows_the_arcsine_density_and_a_value_stays_exact():
    task_set = TaskSet.from_boxes(np.array([[0.5, 0.3]]), np.array([[1.0, 0.3]]))
    parameters = task_set.sample_parameters(np.zeros(5000, dtype=int), np.random.default_rng(0))
    assert stats.kstest(parameters[:, 0], lambda value: 2 * stats.arcsine.cdf(value) - 1).pvalue > 0.01
    assert (parameters[:, 1] == 0.3).all()
