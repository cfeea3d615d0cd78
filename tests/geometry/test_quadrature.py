import numpy as np
import pytest
import sympy
from tests.geometry.test_region import CUBE, DISK, L_SHAPES, SQUARE, LocationFixture, make_random_shape

from pinnspec.geometry.quadrature import build_quadrature
from pinnspec.geometry.region import EmptyLocationError

BALL = {"shapes": "{ball: {kind: ball, center: [0.1, 0, -0.1], radius: 0.8}}", "region": "ball"}


def build_rule(domain, location=None, order=16, rows=None, options=None, **keys):
    fixture = LocationFixture(domain, location, **keys)
    rows = np.zeros((1, 0)) if rows is None else np.array(rows, float)
    return build_quadrature(fixture.geometry, fixture.location, rows, order, **(options or {}))


def test_box_rule_is_the_tensor_gauss_rule():
    rule = build_rule("{x: [0, 2], y: [1, 2], t: [0, 1]}", order=3, options={"times": np.array([0.25])})
    assert len(rule.x) == 9 and (rule.x[:, 2] == 0.25).all() and not rule.normal.any()
    assert rule.weights @ (rule.x[:, 0] ** 5 * rule.x[:, 1]) == pytest.approx(64 / 6 * 1.5, rel=1e-14)


def test_problem_without_space_is_integrated_over_time():
    rule = build_rule("{t: [0, 3]}")
    assert rule.weights @ np.exp(rule.x[:, 0]) == pytest.approx(np.expm1(3), rel=1e-13)


@pytest.mark.parametrize(
    ("domain", "location", "keys", "expected"),
    [
        ("{x: [0, 1]}", "boundary", {}, 2),
        (SQUARE, None, DISK, np.pi),
        (SQUARE, "boundary", DISK, 2 * np.pi),
        (SQUARE, "disk and y > 2*x", DISK, np.pi),
        (SQUARE, "x = 0.6", DISK, 1.6),
        (SQUARE, "boundary and x = 0.6", DISK, 2),
        (SQUARE, "boundary or x = 1", {}, 8),
        (SQUARE, "boundary and not y = -1", {}, 6),
        (SQUARE, "y < sin(3*x)/2 + x^3/9 + 0.1", {}, 2.2),
        (
            SQUARE,
            "boundary",
            {"shapes": "{h: {kind: ball, center: [0.31, 0.17], radius: 1e-3}}", "region": "not h"},
            8 + 2e-3 * np.pi,
        ),
        *[
            (SQUARE, location, keys, measure)
            for keys in L_SHAPES
            for location, measure in ((None, 3), ("boundary", 8), ("x = 1", 1))
        ],
        (CUBE, None, BALL, 4 / 3 * np.pi * 0.8**3),
        (CUBE, "boundary", BALL, 4 * np.pi * 0.64),
        (CUBE, "boundary and z > 0.3", BALL, 2 * np.pi * 0.8 * 0.4),
        (CUBE, "boundary and y = 0", BALL, 2 * np.pi * 0.8),
    ],
)
def test_weights_sum_to_the_measure(domain, location, keys, expected):
    assert build_rule(domain, location, **keys).weights.sum() == pytest.approx(expected, rel=2e-7)


@pytest.mark.parametrize("seed", range(6))
def test_divergence_theorem_holds_on_random_regions(seed):
    rng = np.random.default_rng(seed)
    keys = {
        "shapes": "{" + ", ".join(f"{name}: {make_random_shape(rng)}" for name in "abc") + "}",
        "region": rng.choice(["a or b or c", "(a or b) and not c", "not (a or b) or c"]),
    }
    keys["shapes"] = keys["shapes"].replace("radius: ", "radius: 0.93*")  # No cusps.
    try:
        volume, surface = (build_rule(SQUARE, location, order=32, **keys) for location in (None, "boundary"))
    except EmptyLocationError:
        assert not any(LocationFixture(SQUARE, **keys).contains_points(*rng.uniform(-1, 1, (500, 2))))
        return
    flux = np.exp(surface.x @ [1, 0.5]) * (surface.normal @ [1, 2])
    assert surface.weights @ flux == pytest.approx(volume.weights @ (2 * np.exp(volume.x @ [1, 0.5])), abs=2e-6)


def test_grading_resolves_a_reentrant_corner():
    rule = build_rule(SQUARE, "cut", order=32, options={"graded": True}, **L_SHAPES[0])
    assert rule.weights @ np.hypot(*rule.x.T) ** (-1 / 3) == pytest.approx(3, rel=1e-7)
    rule = build_rule(SQUARE, order=32, options={"graded": True}, **L_SHAPES[0])
    assert rule.weights @ (1 / np.hypot(*rule.x.T)) == pytest.approx(6 * np.arcsinh(1), rel=1e-5)


def test_panels_are_split_where_the_integrand_jumps():
    x, y = sympy.symbols("x y", real=True)
    rule = build_rule(SQUARE, options={"integrands": [x**2 + 4 * y**2 < 0.81]})
    assert rule.weights @ (rule.x**2 @ [1, 4] < 0.81) == pytest.approx(np.pi * 0.81 / 2, rel=1e-8)


def test_each_row_has_the_geometry_of_its_parameters():
    keys = {
        "parameters": "{L: {range: [1, 4]}, R: {range: [0.1, 0.4]}}",
        "shapes": "{hole: {kind: ball, center: [0, L/2], radius: R}}",
        "region": "not hole",
    }
    length, radius = np.array([[1, 4, 1, 2.5], [0.4, 0.1, 0.4, 0.2]])
    rule = build_rule("{x: [-1, 1], y: [0, L]}", rows=np.column_stack([length, radius]), **keys)
    np.testing.assert_allclose(np.bincount(rule.rows, rule.weights), 2 * length - np.pi * radius**2, rtol=1e-9)


def test_filter_follows_time():
    times = np.array([0.2, 0.7])
    rule = build_rule("{x: [0, 1], t: [0, 1]}", "x^2 < t", rows=np.zeros((2, 0)), options={"times": times})
    np.testing.assert_allclose(np.bincount(rule.rows, rule.weights), np.sqrt(times), rtol=1e-12)


def test_many_dimensions_use_a_sobol_rule():
    rule = build_rule("{" + ", ".join(f"x{i}: [0, 1]" for i in range(8)) + "}")
    assert len(rule.x) < 50_000
    assert rule.weights @ np.exp(rule.x.mean(axis=1)) == pytest.approx((8 * np.expm1(1 / 8)) ** 8, rel=1e-5)
