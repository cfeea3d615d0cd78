import numpy as np
import pytest
from tests.solution.exact_source import format_spec, make_evaluator

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.solution.stored_errors import StoredErrors
from pinnspec.spec.document import load_text

SQUARE = "{x: [-1, 1], y: [-1, 1]}"
ROD = "{x: [0, 1], t: [1, 3]}"
DISK = {"region": "x^2 + y^2 < 1"}
HOLE = {"shapes": "{hole: {kind: ball, center: [0, 0], radius: 0.5}}", "region": "not hole"}
FIBRE = {"shapes": "{fibre: {kind: box, low: [0, 0], high: [0.3, 0.5]}}"}
CORNER = {"shapes": "{cut: {kind: box, low: [0, 0], high: [1, 1]}}", "region": "not cut"}
FAMILY = {"parameters": "{a: {range: [0.1, 10], scale: log, test: [1, 2]}, L: {range: [1, 2], test: [1.5]}}"}


@pytest.mark.parametrize(
    ("domain", "formula", "output", "keys", "expected"),
    [
        (SQUARE, "x^2", "'2*integral(u)'", DISK, np.pi / 2),
        (SQUARE, "x^2", "{mean: u, over: boundary}", DISK, 0.5),
        (SQUARE, "log(x^2 + y^2)", "{integral: u_n, over: hole}", HOLE, -4 * np.pi),
        (SQUARE, "x^2*y^2", "{integral: u_n, over: x = 0.5}", {}, 2 / 3),
        (SQUARE, "(x^2 + y^2)^(-1/6)", "{integral: u, over: cut}", CORNER, 3),
        (SQUARE, "exp(-400*((x - 0.3)^2 + y^2))", "{integral: u}", {}, np.pi / 400),
        (SQUARE, "x", "{mean: u, within: fibre}", FIBRE, 0.15),
        (SQUARE, "x", "'integral(where(fibre, 3, 1)*u)'", FIBRE, 0.045),
        (SQUARE, "x + 2", "{integral: (u - integral(u)/4)^2}", {}, 4 / 3),
        (SQUARE, "3*x + 4*y", "{max: u}", DISK, 5),
        (SQUARE, "(x - 0.3123)^2 + 9*(y - x/2)^2 + 1", "{min: u}", {}, 1),
        (SQUARE, "x + y", "{max: u, over: hole}", HOLE, np.sqrt(0.5)),
        (SQUARE, "x*exp(y)", "'u(0.5, 1) - u_x(0, 0)'", {}, np.e / 2 - 1),
        (ROD, "x*t", "{integral: u, over: t = 2}", {}, 1),
        (ROD, "x*t", "'integral(integral(u), t)'", {}, 2),
        ("{t: [0, 3]}", "t*exp(-t)", "{max: u}", {}, 1 / np.e),
        ("{r: [0, 2], z: [0, 1]}", "r", "{integral: u}", {"coordinates": "cylindrical"}, 16 * np.pi / 3),
        ("{r: [0, 2]}", "r^2", "{integral: u_n, over: r = 2}", {"coordinates": "spherical"}, 64 * np.pi),
    ],
)
def test_output_matches_its_closed_form(domain, formula, output, keys, expected):
    values, errors = make_evaluator(domain, formula, outputs=f"{{q: {output}}}", **keys).summarize_outputs()
    assert values["q"] == pytest.approx(expected, rel=1e-7)
    assert errors["q"] < 1e-6 * abs(expected)


def test_error_includes_the_solution_and_passes_through_other_outputs():
    outputs = "{square: total^2, total: {integral: u}}"
    _, errors = make_evaluator(SQUARE, "2", error="1e-4*x^2", outputs=outputs).summarize_outputs()
    assert errors == pytest.approx({"total": 4e-4 / 3, "square": 16 * 4e-4 / 3}, rel=1e-3)
    assert make_evaluator(SQUARE, "2", error=None, outputs=outputs).summarize_outputs()[1]["total"] is None


def test_stored_errors_stand_in_for_an_error_field():
    evaluator = make_evaluator(SQUARE, "2", error=None, unknowns="{k: 1}", outputs="{q: k*integral(u)}")
    evaluator.source.unknowns = {"k": 3.0}
    evaluator.source.stored_errors = StoredErrors(1e-3, {"u": 1e-3}, {"k": 0.01})
    assert evaluator.summarize_outputs() == ({"q": pytest.approx(24)}, {"q": pytest.approx(24e-3 + 0.08)})


def test_error_is_not_zero_where_the_error_field_is():
    evaluator = make_evaluator(SQUARE, "2", error="1e-3*x", outputs="{q: 'u(0, 0)'}")
    evaluator.source.stored_errors = StoredErrors(3e-4, {}, {})
    assert evaluator.summarize_outputs()[1]["q"] == pytest.approx(6e-4)


def test_outputs_of_an_eigenvalue_problem_are_tabulated_by_mode():
    keys = {"eigenvalues": "{lam: {count: 2}}", "equations": "[-u_xx = lam*u]", "outputs": "{q: lam*integral(u)}"}
    evaluator = make_evaluator("{x: [0, 1]}", "x", error=None, **keys)
    evaluator.source.eigenvalues = {"lam": [2.0, 8.0]}
    assert evaluator.evaluate_table({}).values["q"] == pytest.approx([1, 4])


def test_error_includes_an_unconverged_quadrature():
    values, errors = make_evaluator("{x: [0, 1]}", "floor(37*x^2)", outputs="{q: {integral: u}}").summarize_outputs()
    actual_error = abs(values["q"] - (1 - np.sqrt(np.arange(1, 37) / 37)).sum())
    assert 1e-5 < actual_error < 10 * errors["q"]


def test_output_of_time_is_a_curve():
    evaluator = make_evaluator(
        ROD, "x*t^2", outputs="{mass: {integral: u}, rate: mass_t, end: mass(3), all: 'integral(mass, t)'}"
    )
    assert evaluator.summarize_outputs()[0] == pytest.approx({"mass": None, "rate": None, "end": 4.5, "all": 13 / 3})
    table = evaluator.evaluate_table({}, time_count=5)
    np.testing.assert_allclose(table.inputs["t"], [1, 1.5, 2, 2.5, 3])
    np.testing.assert_allclose(table.values["mass"], table.inputs["t"] ** 2 / 2)
    np.testing.assert_allclose(table.values["rate"], table.inputs["t"], rtol=1e-8)
    assert evaluator.evaluate_table({"t": 2}).to_json()["outputs"]["mass"] == pytest.approx(2)


def test_sensitivities_include_the_motion_of_the_boundary():
    evaluator = make_evaluator("{x: [0, L]}", "sin(a*x)", outputs="{q: {integral: u}}", **FAMILY)
    a = np.array([0.1, 0.7, 3, 10])
    length = np.array([1, 2, 1.3, 2])
    expressions = ["diff(q, L)", "diff(q, a)", "diff(u(L), L)", "diff(q, L, 2)"]
    values = evaluator.evaluate_table({"a": a, "L": length}, expressions).values
    sine = np.sin(a * length)
    cosine = np.cos(a * length)
    expected = [sine, length * sine / a - (1 - cosine) / a**2, a * cosine, a * cosine]
    np.testing.assert_allclose([values[text] for text in expressions], expected, rtol=1e-4, atol=1e-6)
    mixed = evaluator.scope.parse_field_expression("diff(diff(u, a), x)")
    actual = evaluator.evaluate_on_points(mixed, np.array([[0.5]]), np.array([[2.0, 1.5]]))
    assert actual == pytest.approx(np.cos(1) - np.sin(1), rel=1e-8)


def test_free_parameters_take_their_test_values():
    table = make_evaluator("{x: [0, L]}", "a*x", outputs="{q: u(1.4)}", **FAMILY).evaluate_table({"L": [1.2, 2]})
    assert table.inputs["a"].tolist() == [1, 2, 1, 2]
    np.testing.assert_allclose(table.values["q"], [np.nan, np.nan, 1.4, 2.8])


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ({"b": 1}, "not a parameter"),
        ({"a": 11}, r"\[0.1, 10\]"),
        ({"a": "x"}, "numbers"),
        ({"a": [1, 2], "L": [1] * 3}, "length"),
    ],
)
def test_invalid_inputs_are_rejected(at, cause):
    with pytest.raises(InputError, match=cause):
        make_evaluator("{x: [0, L]}", "a*x", outputs="{q: u(1)}", **FAMILY).evaluate_table(at)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ("{q: {integral: u, over: x = 2}}", "No point of the domain"),
        ("{q: {max: u, over: top}}", "not a location"),
        ("{q: {mean: u, within: x > 5}}", "No point of the domain"),
        ("{q: u}", "varies with `x` and `y`"),
        ("{q: 'integral(u, x)'}", "varies with `y`"),
        ("{q: 'u(0.1, 0)'}", "x = 0.1, y = 0, which is outside"),
        ("{q: {integral: u_n}}", "needs the outward normal"),
        ("{q: p + 1, p: {max: q*u}}", "in terms of itself"),
        ("{u: 1}", "already a field"),
        ("{q: {min: u, max: u}}", "exactly one"),
        ("{q: {integral: grad(u)}}", "is a vector"),
        ("{q: {integral: 'diff(u, k)'}}", "not a coordinate"),
    ],
)
def test_invalid_output_is_a_located_error(outputs, cause):
    with pytest.raises(InputError, match=cause) as caught:
        check(load_text(format_spec(SQUARE, outputs=outputs, **HOLE)))
    assert caught.value.remarks[0].line == 5
