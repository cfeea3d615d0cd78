"""Tables, against SciPy's interpolators."""

import itertools

import numpy as np
import pytest
import sympy
import torch
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from pinnspec.checks import check, describe_terms
from pinnspec.errors import InputError
from pinnspec.runner.fingerprints import compute_fingerprint
from pinnspec.spec.document import load_text
from pinnspec.symbolic import table_reader
from pinnspec.symbolic.build import build_system, parse_expression
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.splines import Spline
from pinnspec.symbolic.tables import find_breakpoints

x, u, u_x = sympy.symbols("x u u_x", real=True)
KNOTS = np.array([0.0, 0.2, 0.3, 0.7, 1.0])
CONTENT = "x,k\n0,1\n0.2,3\n0.3,2\n0.7,5\n1,4\n"
GRID = "x,u,k\n0,0,1\n0,1,2\n1,0,3\n1,1,4\n2,0,5\n2,1,6\n"


def make_document(content=CONTENT, options="arguments: x", **entries):
    defaults = {"domain": "{x: [0, 1]}", "fields": "u", "equations": "u_x = k", "conditions": "{x = 0: u = 0}"}
    entries = defaults | {"tables": f"{{k: {{file: k.csv, {options}}}}}"} | entries
    text = "problem:\n" + "".join(f"  {key}: {value}\n" for key, value in entries.items())
    return load_text(text, files={"k.csv": content.encode()})


def interpolate_cubic(axes, values, point, orders):
    for points, position, order in zip(axes, point, orders, strict=True):
        values = CubicSpline(points, values)(position, order)
    return values


@pytest.mark.parametrize("shape", [(7,), (2,), (3, 6), (5, 4, 6)])
@pytest.mark.parametrize(("degree", "method"), [(0, "nearest"), (1, "linear"), (3, "cubic")])
def test_spline_matches_scipy_in_numpy_and_torch(shape, degree, method):
    rng = np.random.default_rng(0)
    axes = [np.cumsum(rng.uniform(0.2, 1, length)) for length in shape]
    values = rng.normal(size=shape)
    points = np.column_stack([np.r_[axis[0], axis[-1], rng.uniform(axis[0], axis[-1], 18)] for axis in axes])
    spline = Spline.from_grid(axes, values, degree)
    if degree == 3:
        expected = [interpolate_cubic(axes, values, point, [0] * len(shape)) for point in points]
    else:
        expected = RegularGridInterpolator(axes, values, method)(points)
    np.testing.assert_allclose(spline.evaluate(np, *points.T), expected, atol=1e-12)
    batches = torch.tensor(points).view(4, 5, -1).unbind(2)
    np.testing.assert_allclose(spline.evaluate(torch, *batches).ravel(), expected, atol=1e-12)


def test_cubic_derivatives_match_scipy():
    rng = np.random.default_rng(0)
    axes = [np.cumsum(rng.uniform(0.2, 1, length)) for length in (6, 5)]
    values = rng.normal(size=(6, 5))
    points = np.column_stack([rng.uniform(axis[0], axis[-1], 5) for axis in axes])
    for orders in itertools.product(range(4), range(2)):
        spline = Spline.from_grid(axes, values, 3)
        for argument in [0] * orders[0] + [1] * orders[1]:
            spline = spline.differentiate(argument)
        expected = [interpolate_cubic(axes, values, point, orders) for point in points]
        np.testing.assert_allclose(spline.evaluate(np, *points.T), expected, atol=1e-9)


def test_table_of_a_field_obeys_the_chain_rule_and_is_constant_beyond_its_range():
    expression, _ = parse_expression(make_document(), "diff(x*k(u^2), x)")
    values = {x: 0.5, u: np.array([0.5, 3.0]), u_x: 2.0}
    np.testing.assert_allclose(Program([expression])(values)[0], [2.5 + 0.5 * -10 * 2 * 0.5 * 2, 4])
    assert parse_expression(make_document(), "k(1/10)")[0] == 2


def test_table_is_exported_and_reads_nothing_from_the_device():
    program = Program([parse_expression(make_document(options="arguments: x, interpolation: Cubic"), "k + k_x")[0]])

    class Module(torch.nn.Module):
        def forward(self, value):
            return program({x: value}, torch)[0]

    example = torch.ones(3, dtype=torch.float64)
    exported = torch.export.export(Module(), (example,), dynamic_shapes=({0: torch.export.Dim("rows")},)).module()
    points = torch.linspace(0, 1, 9, dtype=torch.float64)
    spline = CubicSpline(KNOTS, [1, 3, 2, 5, 4])
    for module in (exported, Module()):
        np.testing.assert_allclose(module(points), spline(points) + spline(points, 1))
    assert Module()(points.to("meta")).shape == (9,)  # A host read raises on the meta device.


def test_breakpoints_follow_an_affine_argument():
    expression, _ = parse_expression(make_document(), "k(1 - x/2) + k(u) + k(x^2)")
    np.testing.assert_allclose(find_breakpoints([expression], x), [0.6, 1.4, 1.6])
    assert not len(find_breakpoints([expression], x, max_order=0))


def test_fingerprint_depends_on_the_values_and_not_on_the_formatting():
    def compute(*args):
        return compute_fingerprint(check(make_document(*args)))

    assert compute(CONTENT) == compute("k;x\r\n4;1\r\n1;0\r\n3;0,2\r\n2;0,3\r\n5;0,7\r\n")
    assert compute(CONTENT) != compute(CONTENT.replace(",5", ",6"))
    assert compute(CONTENT) != compute(CONTENT, "arguments: x, interpolation: cubic")


def test_description_shows_the_call():
    [equation, _] = describe_terms(check(make_document(equations="u_x = k(x) + k_x")))
    assert equation.text == "u_x = k(x) + k'(x)"


def test_column_and_argument_names_need_not_be_declared():
    document = make_document("depth,conductivity\n0,1\n1,3\n", "arguments: depth, column: conductivity")
    assert parse_expression(document, "k(0.5)")[0] == 2
    with pytest.raises(InputError, match="needs its arguments in parentheses"):
        build_system(document)


def test_inactive_branch_may_be_out_of_range():
    check(make_document(equations="'u_x = where(x > 0.5, k(x - 0.5), 0)'"))
    check(make_document(equations="'u_x = integral(k(x - s)*u(s), s, 0, x)'"))


@pytest.mark.parametrize(
    ("arguments", "entries", "cause"),
    [
        ((CONTENT + "0.3,9\n",), {}, "k.csv:7: x = 0.3 is repeated; it is first given on line 4"),
        ((GRID.replace("1,1,4\n", ""), "arguments: [x, u]"), {}, "k.csv:4: .*no row has x = 1, u = 1"),
        ((GRID.replace("2,1,6\n", ""), "arguments: [x, u]"), {}, "k.csv:6: .*no row has x = 2, u = 1"),
        ((CONTENT.replace("0.3,2", "0.3,"),), {}, "k.csv:4: "),
        (("x,k\n0,1\n",), {}, "k.csv:1: .*at least 2"),
        (("x,y\n0,1\n1,2\n",), {}, r"k.csv:1: .*\bk\b"),
        ((CONTENT, "arguments: [x, x]"), {}, "spec.yaml:6: .*twice"),
        ((CONTENT, "arguments: [a, b, c, d]"), {}, "spec.yaml:6: "),
        ((), {"equations": "'u_x = k(x, u)'"}, "spec.yaml:4: .*takes 1 argument"),
        ((), {"equations": "u_x = k(2)"}, "spec.yaml:4: .*at x = 2, outside"),
        ((), {"equations": "u_x = k(x - 0.1)"}, r"spec.yaml:4: .*at x = -0.\d+, outside"),
        ((), {"equations": "'u_x = integral(k(2*s)*u(s), s, 0, x)'"}, "spec.yaml:4: .*outside"),
        ((), {"conditions": "{x = 0: u = integral(k(2*x)*u)}"}, "spec.yaml:5: .*outside"),
        ((), {"outputs": "{total: {integral: k(2*x)*u}}"}, "spec.yaml:7: .*outside"),
        ((), {"equations": "u_x = k_xx"}, "spec.yaml:4: .*across its jumps"),
        ((CONTENT, "arguments: x, interpolation: nearest"), {"equations": "'diff(k*u, x) = 1'"}, "across its jumps"),
    ],
)
def test_invalid_table_is_rejected(arguments, entries, cause):
    with pytest.raises(InputError, match=cause):
        check(make_document(*arguments, **entries))


@pytest.mark.parametrize("row_count", [11, 100])
def test_row_limit(monkeypatch, row_count):
    monkeypatch.setattr(table_reader, "MAX_TABLE_ROWS", 10)
    with pytest.raises(InputError, match="at most 10 rows"):
        build_system(make_document("x,k\n" + "".join(f"{index},1\n" for index in range(row_count))))
