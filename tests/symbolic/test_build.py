import math

import numpy as np
import pytest
import sympy

from pinnspec.errors import InputError
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system, parse_expression
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import NETWORK, Derivative, LocationComponent

BASE = {"domain": "{x: [0, 1], y: [0, 2], t: [0, 1]}", "fields": "[u, v]", "equations": "u_t = v"}
x, y, t, u, v, u_x, u_y, u_t, u_xx, u_yy, u_xy, v_x, v_y = sympy.symbols(
    "x y t u v u_x u_y u_t u_xx u_yy u_xy v_x v_y", real=True
)


def make_document(**entries):
    """Lines 2, 3 and 4 contain the domain, the fields and the equations; other entries follow."""
    return load_text("problem:\n" + "".join(f"  {key}: {value}\n" for key, value in (BASE | entries).items()))


def build_from_entries(**entries):
    return build_system(make_document(**entries))


def parse_text(text, **entries):
    return parse_expression(make_document(**entries), text)[0]


def get_first_diagnostic(**entries):
    with pytest.raises(InputError) as error:
        build_from_entries(**entries)
    return error.value.remarks[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 2 * x**2 + 1),
        ("-x^2", -(x**2)),
        ("2^-1*x**2.0", x**2 / 2),
        ("2^3^2", 512),
        ("x/y/2 - y - t", x / (2 * y) - y - t),
        ("−x² + 3×y·π", -(x**2) + 3 * y * sympy.pi),
        ("007 + .5 + 1e1 + 2.", 19.5),
        ("Sin(x) + arctan(y) + ln(t)", sympy.sin(x) + sympy.atan(y) + sympy.log(t)),
        ("sin(pi)", 0),
        ("u_yx + u_x_y + diff(u, x, y)", 3 * u_xy),
        ("diff(u, x, 2) - diff(u*v, x)", u_xx - u_x * v - u * v_x),
        ("laplacian(u)", u_xx + u_yy),
        ("div(x*grad(u))", u_x + x * u_xx + x * u_yy),
        ("dot([1, y], grad(u) - grad(v)/2)", u_x - v_x / 2 + y * (u_y - v_y / 2)),
        ("div([u, v])", u_x + v_y),
        ("v + u*[1 - (x + y)]", v + u * (1 - x - y)),
    ],
)
def test_expression_is_parsed_to_expected_value(text, expected):
    assert sympy.simplify(parse_text(text) - expected) == 0


@pytest.mark.parametrize("name", ["E", "I", "S", "N", "beta", "gamma", "lambda", "ν", "T_0", "u_x", "pi", "sin", "n"])
def test_declared_name_shadows_builtin(name):
    assert parse_text(f"{name}*x", define=f"{{{name}: 3}}") == 3 * x


def test_names_are_unicode_normalized():
    assert parse_text("\u03bc*x", define="{\u00b5: 3}") == 3 * x


def test_derivative_symbol_does_not_collide_with_declared_name():
    expression, derivatives = parse_expression(make_document(fields="[u, v, u_x]"), "diff(u, x) - u_x")
    assert sorted(derivatives.values()) == [Derivative(0, (1, 0, 0)), Derivative(2, (0, 0, 0))]
    assert expression != 0


def test_suffixes_split_longest_first():
    spec = make_document(domain="{x1: [0, 1], x10: [0, 1], t: [0, 1]}")
    assert list(parse_expression(spec, "u_x1x10x10t")[1].values()) == [Derivative(0, (1, 2, 1))]


def test_definitions_are_order_independent_and_differentiable():
    assert parse_text("g_x + dot(b, b)", define="{g: h*u, h: c*x, c: 2, b: [c, y]}") == 2 * u + 2 * x * u_x + 4 + y**2


def test_a_steep_exponential_stays_finite():
    [value] = Program([parse_text("diff(1/(1 + exp(2000*(0.5 - x))), x)")])({x: 0.5})
    assert value == pytest.approx(500)


def test_sympy_can_differentiate_and_substitute_the_result():
    expression = parse_text("where(u > 0, abs(log(u)), 0) + max(u, x)*e^u")
    derivative = expression.diff(u).subs({u: 0.5, x: 0.25})
    assert float(derivative) == pytest.approx(-2 + 1.5 * math.exp(0.5))


def test_normal_derivative():
    system = build_from_entries(conditions="{boundary: 'u_n = dot(grad(v), n)'}")
    n_x, n_y, time_normal = (axis.normal for axis in system.coordinates)
    assert (system.conditions[0].left, system.conditions[0].right) == (n_x * u_x + n_y * u_y, n_x * v_x + n_y * v_y)
    assert time_normal is None


def test_field_options_are_parsed():
    system = build_from_entries(
        fields="[{name: u, constraint: u = x*network}, {name: v, depends: x, positive: true}]",
        equations="diff(v*u, y) = v_x",
    )
    assert system.fields[0].constraint == x * NETWORK
    assert Program([system.fields[1].constraint])({NETWORK: -1.0}) == [pytest.approx(math.exp(-1))]
    assert system.equations[0].left == v * u_y
    assert set(system.derivatives) == {u, v, u_y, v_x}


@pytest.mark.parametrize("text", ["u = v = 0", "u = 0, v == 0", "u = 0 and v = 0", "'[u, v] = 0'"])
def test_entry_may_contain_several_equations(text):
    assert [term.residual for term in build_from_entries(equations=text).equations] == [u, v]


def test_terms_have_lines_weights_and_distinct_names():
    system = build_from_entries(
        equations="\n    - u_t = v\n    - {equation: v = u_x, name: equation 1, weight: 5}",
        conditions="\n    t = 0: [u = 0, u = v]\n    x=1: {equation: u = v = 1, name: wall}",
    )
    terms = [(term.name, term.line, term.weight) for term in (*system.equations, *system.conditions)]
    assert terms == [
        ("equation 1 (2)", 5, 1),
        ("equation 1", 6, 5),
        ("t = 0: u", 8, 1),
        ("t = 0: u (2)", 8, 1),
        ("wall (1)", 9, 1),
        ("wall (2)", 9, 1),
    ]


HOLE = "{hole: {kind: ball, center: [0.5, 1], radius: 0.1}}"


@pytest.mark.parametrize(
    ("text", "components"),
    [
        ("t=0", [LocationComponent(slices=((2, 0),))]),
        ("2*pi == y", [LocationComponent(slices=((1, 2 * sympy.pi),))]),
        ("x = y = 0", [LocationComponent(slices=((0, 0), (1, 0)))]),
        (
            "(x = 0 or hole) and t = 1",
            [LocationComponent(slices=((0, 0), (2, 1))), LocationComponent(("hole",), ((2, 1),))],
        ),
        ("y = 2 and 0.2 < x <= 0.5", [LocationComponent(slices=((1, 2),), filter=(sympy.Float(0.2) < x) & (x <= 0.5))]),
        ("Boundary and not hole", [LocationComponent(("boundary", "walls"))]),
        ("x < 0.1 or x > 0.9", [LocationComponent(filter=(x < 0.1) | (x > 0.9))]),
    ],
)
def test_location_is_parsed_to_components(text, components):
    system = build_from_entries(shapes=HOLE, region="not hole", conditions=f"\n    {text}: u = 0")
    assert list(system.conditions[0].location.components) == components
    assert system.region == ~sympy.Symbol("hole")


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize(("train", "test"), [(14, 6), (2, 5), (3, 1), (5, 4), (6, 40), (9, "null")])
def test_test_values_lie_between_training_values(scale, train, test):
    [nu] = build_from_entries(
        parameters=f"{{nu: {{range: [1e-3, 0.1], scale: {scale}, train: {train}, test: {test}}}}}"
    ).parameters
    transform = np.log if scale == "log" else np.array
    spacings = np.diff(transform(nu.train))
    assert (nu.train[0], nu.train[-1], len(nu.train)) == (1e-3, 0.1, train)
    np.testing.assert_allclose(spacings, spacings[0])
    assert len(set(nu.test)) == (5 if test == "null" else test)
    assert min(nu.test) > 1e-3
    assert max(nu.test) < 0.1
    assert abs(transform(nu.test)[:, None] - transform(nu.train)).min() > spacings[0] / 10


def test_short_forms_of_parameters_and_unknowns():
    system = build_from_entries(
        parameters="{a: [0, 2*pi], b: {train: [3, 1]}}", unknowns="{D: 1/4, k: {initial: 1, range: [0, inf]}}"
    )
    (a, b), (d, k) = system.parameters, system.unknowns
    assert (a.high, a.train, len(a.test)) == (2 * math.pi, None, 3)
    assert (b.low, b.high, b.train) == (1, 3, (1, 3))
    assert (d.initial, d.low, k.low, k.high) == (0.25, -math.inf, 0, math.inf)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("u_t = 2x", "operator is missing between `2` and `x`"),
        ("u_t = (x + 1)(x - 1)", "operator is missing"),
        ("u_t + u_x", "not an equation"),
        ("u_t = 0,5*u", "decimals with a point"),
        ("u_t > 0", "inequality"),
        ("u_t = sin(x", "brackets"),
        ("u_t = x +", "missing or misplaced"),
        ("u_t = sin(*x)", "operand is missing"),
        ("u' = u", "u_x or diff"),
        ("du/dt = u", "u_x or diff"),
        ("u_t = uxx", "u_x or diff"),
        ("u_t = Δu", "laplacian"),
        ("i*u_t = u_xx", "real and imaginary parts"),
        ("u_t = lap(u)", "Use .*`laplacian`"),
        ("u_t = u.real", "`.` has no meaning"),
        ("u_t = __import__(x)", "not a known function"),
        ("u_t = sinn(x)", "Did you mean `sin`"),
        ("u_t = sin(x, y)", "takes 1 argument"),
        ("u_t = U", "Did you mean `u`"),
        ("u_t = u_z", "`z` is not made of the coordinates"),
        ("u(x, 0) = 1", r"as in u\(x, y, t\)"),
        ("u_t = grad(u)", "1 and 2 components"),
        ("u_t = grad(u)*grad(u)", "use dot"),
        ("u_t = div(u)", "a vector such as"),
        ("u_t = diff(u, v)", "`v` is not a coordinate"),
        ("u_t = where(x, 1, 2)", "not a comparison"),
        ("u_t = u/0", "divides by zero"),
        ("u_t = sqrt(-1)*u", "not a real number"),
        ("u_t = log(0)", "finite"),
        ("u_t = 9^9^9^9", "too large"),
        ("u_t = 1e999", "too large"),
        ("u_t = 1e300*u*1e300", "too large"),
        ("u_t = (2*u)^1000000000", "too large"),
        ("u_t = exp(exp(exp(9)))", "too large"),
        ("u_t = u_xxxxxxxxxxxxx", "order above 12"),
        ("u_t = diff(u, x, 1000000)", "order from 1 to 12"),
        ("u_t = diff(tanh(u*exp(u_x*v)), x, 12, y, 12)", "too large|order above"),
        ("u_t = " + "sin(" * 50 + "u" + ")" * 50, "nested"),
        ("u_t = " + "(" * 900 + "u" + ")" * 900, "nested"),
        ("u_t = " + "-" * 3000 + "u", "nested"),
        ("u_t = " + "u+" * 1500 + "u", "250 terms|nested"),
        ("u_t = " + "u + " * 1500 + "u", "too long"),
        ("u_n = 0", "normal"),
        ("u_t = network", "constraint"),
        ("x = 1", "nothing about any field"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_equation_is_rejected(equation, cause):
    with pytest.raises(InputError, match=f"spec.yaml:4: .*({cause})"):
        build_from_entries(equations=equation)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("domain", "{x: [1, 0], t: [0, 1]}", "from low to high"),
        ("domain", "{x: [0, t], t: [0, 1]}", "cannot depend on `t`"),
        ("fields", "[u, v, x]", "already a coordinate"),
        ("fields", "[u, v, 'w(x)']", "Leave out its arguments"),
        ("fields", "[u, v, w-1]", "cannot be the name"),
        ("domain", "{x: [0, inf], t: [0, 1]}", "Use a finite value"),
        ("define", "{D: '1,5e-3'}", "decimals with a point"),
        ("fields", "[u, {name: v, depends: z}]", "`z` is not a coordinate"),
        ("fields", "[u, {name: v, constraint: v = x}]", "in terms of `network`"),
        ("fields", "[u, {name: v, constraint: u = x*network}]", "must start with `v =`"),
        ("fields", "[u, {name: v, constraint: v = u*network}]", "cannot depend on `u`"),
        ("periodic", "X", "Did you mean `x`"),
        ("define", "{a: b, b: 2*a_x}", "in terms of itself"),
        ("define", "{a: kapa, kappa: 1}", "Did you mean `kappa`"),
        ("define", "{k: 1, a: k_x}", "`k` is a constant"),
        ("define", "{a0: x, " + ", ".join(f"a{i + 1}: sin(a{i}) + cos(a{i})" for i in range(40)) + "}", "too large"),
        ("define", "{a0: 3, " + ", ".join(f"a{i + 1}: a{i}*a{i}" for i in range(40)) + "}", "too large"),
        ("parameters", "{a: {range: [0, 1], scale: log}}", "must be positive"),
        ("parameters", "{a: {range: [0, 1], train: 1}}", "both ends"),
        ("parameters", "{a: {range: [0, 1], train: [0, 2]}}", "outside"),
        ("parameters", "{a: {range: [0, 1], train: 11, test: [0.3]}}", "also a training value"),
        ("parameters", "{a: {range: [0, 1], train: 999}, b: {range: [0, 1], train: 999}}", "grid"),
        ("unknowns", "{D: {initial: 2, range: [0, 1]}}", "outside"),
        ("shapes", "{a: {kind: ball, center: [0, 0, 0], radius: 1}}", "this one has 3"),
        ("shapes", "{a: {kind: ball, center: [0, 0], radius: -1}}", "positive"),
        ("shapes", "{walls: {kind: box, low: [0, 0], high: [1, 1]}}", "cannot be the name"),
        ("region", "not hole", "not one of the `shapes`"),
        ("conditions", "{boundry: u = 0}", "Did you mean `boundary`"),
        ("conditions", "{x = 0 and x = 1: u = 0}", "use `or`"),
        ("conditions", "{x = 0 or 1: u = 0}", "not a location"),
        ("conditions", "{x + y = 1: u = 0}", "declare a shape"),
        ("conditions", "{u > 0: v = 0}", "cannot depend on `u`"),
        ("conditions", "{t = 0: u_n = 0}", "normal"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_declaration_is_rejected(key, value, cause):
    diagnostic = get_first_diagnostic(**{key: value})
    assert diagnostic.line == 2 + list(BASE | {key: value}).index(key)
    assert cause in diagnostic.message


def test_bounds_are_validated_over_parameter_range():
    assert "fails at L = -1" in get_first_diagnostic(domain="{x: [0, L], t: [0, 1]}", parameters="{L: [-1, 1]}").message


def test_errors_in_several_terms_are_reported_together():
    with pytest.raises(InputError) as error:
        build_from_entries(
            equations="\n    - u_t = a\n    - v_t = b", conditions="\n    nowhere: u = 0\n    t = 0: u = c"
        )
    assert [diagnostic.line for diagnostic in error.value.remarks] == [5, 6, 8, 9]
