import numpy as np

from pinnspec.geometry import parameter_transforms
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system


def make_system(parameters):
    text = f"problem: {{domain: {{x: [0, 1]}}, fields: [u], equations: [u = x], parameters: {{{parameters}}}}}"
    return build_system(load_text(text))


def test_several_parameters_form_a_grid():
    family = make_system("a: {range: [1, 3], train: [1, 3], test: [2]}, b: {range: [0, 1], train: [0, 1], test: [0.5]}")
    assert parameter_transforms.get_test_values(family).tolist() == [[2, 0.5]]


def test_a_single_problem_is_one_task():
    assert parameter_transforms.get_test_values(make_system("")).shape == (1, 0)


def test_linear_and_log_ranges_map_to_the_unit_interval():
    family = make_system("a: {range: [1e-3, 1e-1], scale: log}, b: {range: [-0.3, 0.1]}")
    values, unit = np.array([[1e-3, 0.1], [1e-1, -0.3], [1e-2, -0.1]]), np.array([[0, 1], [1, 0], [0.5, 0.5]])
    assert np.allclose(parameter_transforms.map_to_unit(family, values), unit)
    assert np.allclose(parameter_transforms.map_from_unit(family, unit), values)
    assert np.array_equal(parameter_transforms.map_from_unit(family, unit)[:2], values[:2])
