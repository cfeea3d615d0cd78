"""Cylinders, and regions given by inequalities."""

import numpy as np
import pytest
from scipy.special import ellipe, ellipeinc
from tests.geometry.test_quadrature import build_rule
from tests.geometry.test_region import CUBE, SQUARE, LocationFixture, get_unique_rows, is_uniform

from pinnspec.errors import InputError

ELLIPSE = {"region": "x^2 + 4*y^2 < 1"}
TILTED = {
    "shapes": "{rod: {kind: cylinder, start: [-0.2, -0.2, -0.1], end: [0.4, 0.4, 0.2], radius: 0.3}}",
    "region": "rod",
}
UPRIGHT = {"shapes": "{rod: {kind: cylinder, start: [0, 0, -0.5], end: [0, 0, 0.5], radius: 0.5}}", "region": "rod"}
RING = {"define": "{hole: x^2 + y^2 < 0.25}", "region": "x^2 + y^2 < 1 and not hole"}


def test_ellipse_is_sampled_uniformly_by_arc_length():
    x, normal = LocationFixture(SQUARE, "boundary", **ELLIPSE).sample_points(8000)
    gradient = x * [1, 4]
    np.testing.assert_allclose(normal, gradient / np.linalg.norm(gradient, axis=1)[:, None], atol=1e-12)
    assert is_uniform(ellipeinc(np.arctan2(x[:, 0], 2 * x[:, 1]), 0.75) / ellipe(0.75), -2, 2)


def test_tilted_cylinder_is_sampled_by_area():
    x, normal = LocationFixture(CUBE, "rod", **TILTED).sample_points(8000)
    direction = np.array([2, 2, 1]) / 3
    axial = (x - [-0.2, -0.2, -0.1]) @ direction
    on_cap = abs(normal @ direction) > 0.5
    assert on_cap.mean() == pytest.approx(0.25, abs=0.02) and is_uniform(axial[~on_cap], 0, 0.9)
    np.testing.assert_allclose((normal @ direction)[on_cap], np.sign(axial[on_cap] - 0.45))


def test_slice_selects_the_end_of_a_cylinder():
    x, normal = LocationFixture(CUBE, "rod and z = 0.5", **UPRIGHT).sample_points()
    assert get_unique_rows(normal) == [(0, 0, 1)] and is_uniform(x[:, 0] ** 2 + x[:, 1] ** 2, 0, 0.25)


@pytest.mark.parametrize(
    ("domain", "location", "keys", "expected"),
    [
        (SQUARE, None, ELLIPSE, np.pi / 2),
        (SQUARE, "boundary", ELLIPSE, 4 * ellipe(0.75)),
        (SQUARE, "hole", RING, np.pi),
        (SQUARE, "1 = x^2 + y^2", RING, 2 * np.pi),
        (SQUARE, "boundary and not x^2 + y^2 = 1", RING, np.pi),
        (SQUARE, None, {"region": "-0.5 < y < cos(pi*x)^2/2"}, 1.5),
        (SQUARE, None, {"region": "sqrt((x - 0.013)^2 + (y - 0.021)^2) < 0.4"}, 0.16 * np.pi),
        (SQUARE, "boundary", {"region": "abs(x - 0.1) + abs(y) < 0.5"}, 2 * np.sqrt(2)),
        (
            SQUARE,
            None,
            {"shapes": "{disk: {kind: ball, center: [0, 0], radius: 1}}", "region": "disk and x > y"},
            np.pi / 2,
        ),
        ("{x: [0, 3]}", "boundary", {"region": "1 < x^2 < 4"}, 2),
        (CUBE, None, UPRIGHT, np.pi / 4),
        (CUBE, "boundary", UPRIGHT, 1.5 * np.pi),
        (CUBE, "rod and z = 0", UPRIGHT, np.pi),
        (CUBE, None, TILTED, 0.081 * np.pi),
        (CUBE, None, {"region": "x^2 + 2*y^2 + 8*z^2 < 1"}, np.pi / 3),
    ],
)
def test_weights_sum_to_the_measure(domain, location, keys, expected):
    assert build_rule(domain, location, order=20, **keys).weights.sum() == pytest.approx(expected, rel=1e-6)


def test_inequality_follows_the_parameters_of_each_row():
    fixture = LocationFixture(SQUARE, "boundary", parameters="{a: [0.2, 0.9]}", region="x^2/a^2 + y^2 < 1")
    values = np.linspace(0.2, 0.9, 500)[:, None]
    x, _ = fixture.sample_points(parameters=values)
    np.testing.assert_allclose((x[:, 0] / values[:, 0]) ** 2 + x[:, 1] ** 2, 1)


@pytest.mark.parametrize(
    ("domain", "keys", "cause"),
    [
        (SQUARE, {"region": "x^2 + y^2 = 1"}, "needs an inequality"),
        (SQUARE, {"region": "x + y"}, "joins inequalities"),
        (SQUARE, {"region": "u < 1"}, "moving boundaries"),
        ("{x: [0, 1], t: [0, 1]}", {"region": "x < t"}, "moving boundaries"),
        (SQUARE, UPRIGHT, "three spatial coordinates, not 2"),
        (CUBE, {"shapes": "{a: {kind: cylinder, start: [0, 0, 1], end: [0, 0, 1], radius: 1}}"}, "must differ"),
    ],
)
def test_invalid_region_is_an_error(domain, keys, cause):
    with pytest.raises(InputError, match=cause):
        LocationFixture(domain, **keys)
