"""Tensor calculus. Curvilinear operators are compared with Cartesian ones through the coordinate map."""

import numpy as np
import pytest
import sympy

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system, parse_expression
from pinnspec.symbolic.program import Program

PLANE = "{x: [0, 1], y: [0, 1]}"
x, y, z, r, theta, phi, u, v, u_x, u_y, v_x, v_y = sympy.symbols("x y z r theta phi u v u_x u_y v_x v_y", real=True)


def make_document(**entries):
    entries = {"domain": PLANE, "fields": "[u, v]", "equations": "u = v", **entries}
    return load_text("problem:\n" + "".join(f"  {key}: {value}\n" for key, value in entries.items()))


def parse_text(text, **entries):
    return parse_expression(make_document(**entries), text)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("component(grad([u, v]), x, y)", u_y),
        ("component(transpose(grad([u, v])), x, y)", v_x),
        ("trace(grad([u, v]) + 3*identity)", u_x + v_y + 6),
        ("curl([u, v])", v_x - u_y),
        ("dot(curl(u), [1, 2])", u_y - 2 * u_x),
        ("component(dot(grad([u, v]), [x, y]), x)", x * u_x + y * u_y),
        ("component(dot([x, y], grad([u, v])), x)", x * u_x + y * u_y),
        ("component(div(outer([u, v], [1, 2])), x)", u_x + 2 * u_y),
        ("component(dot(A, [u, v]), y)", 3 * u + x * v),
        ("component(dot(A, A), x, y)", 2 + 2 * x),
        ("inner(A, grad([u, v]))", u_x + 2 * u_y + 3 * v_x + x * v_y),
        ("norm(A)^2", 14 + x**2),
        ("cross([u, v], [x, y])", u * y - v * x),
        ("component(where(1 < 2, [u, v], 0), y)", v),
    ],
)
def test_cartesian_expression_has_expected_value(text, expected):
    assert sympy.expand(parse_text(text, define="{A: [[1, 2], [3, x]]}") - expected) == 0


SYSTEMS = {
    "cylindrical": ((r, theta, z), sympy.Matrix([r * sympy.cos(theta), r * sympy.sin(theta), z])),
    "spherical": (
        (r, theta, phi),
        r * sympy.Matrix([sympy.sin(theta) * sympy.cos(phi), sympy.sin(theta) * sympy.sin(phi), sympy.cos(theta)]),
    ),
}


@pytest.mark.parametrize("kind", SYSTEMS)
def test_curvilinear_operators_match_cartesian_derivatives(kind):
    coordinates, position = SYSTEMS[kind]
    first, second, third = coordinates
    point = dict(zip(coordinates, (0.7, 0.9, 0.4), strict=True))
    jacobian = position.jacobian(coordinates)
    lengths = [1, r, 1 if kind == "cylindrical" else r * sympy.sin(theta)]
    basis = jacobian * sympy.diag(*lengths).inv()
    inverse_jacobian = sympy.diag(*lengths).inv() * basis.T
    components = sympy.Matrix([first**2 * second + third, first * second**2 * third, first * third**2 + second])
    gradient = (basis * components).jacobian(coordinates) * inverse_jacobian
    laplacian = sympy.Matrix([(gradient[i, :].jacobian(coordinates) * inverse_jacobian).trace() for i in range(3)])
    curl = sympy.Matrix([gradient[j, i] - gradient[i, j] for i, j in ((1, 2), (2, 0), (0, 1))])
    rotation = basis.subs(point)
    local_gradient = rotation.T * gradient.subs(point) * rotation
    expected = {"div(U)": gradient.trace().subs(point), f"component(grad(U), theta, {third})": local_gradient[1, 2]}
    for index, name in enumerate(coordinates):
        expected[f"component(grad(U), {name}, theta)"] = local_gradient[index, 1]
        expected[f"component(laplacian(U), {name})"] = (rotation.T * laplacian.subs(point))[index]
        expected[f"component(curl(U), {name})"] = (rotation.T * curl.subs(point))[index]
    # The domain is in reverse order, and vectors follow it.
    document = make_document(
        domain=f"{{{third}: [0, 1], theta: [0.1, 1], r: [0.1, 1]}}",
        coordinates=kind,
        define=f"{{U: {list(components)[::-1]}}}",
    )
    for text, value in expected.items():
        assert Program([parse_expression(document, text)[0]])(point)[0] == pytest.approx(float(value)), text


@pytest.mark.parametrize(
    ("kind", "domain", "dimension"), [("cylindrical", "{r: [1, 2]}", 2), ("spherical", "{r: [1, 2]}", 3)]
)
def test_radial_operators_keep_the_hoop_terms(kind, domain, dimension):
    u_r, u_rr = sympy.symbols("u_r u_rr", real=True)
    laplacian = u_rr + (dimension - 1) * u_r / r
    for text, expected in {
        "laplacian(u)": laplacian,
        "div(grad(u))": laplacian,
        "trace(grad([u, 0, 0]))": u_r + (dimension - 1) * u / r,
        "component(grad([u, 0, 0]), theta, theta)": u / r,
    }.items():
        assert sympy.expand(parse_text(text, domain=domain, coordinates=kind) - expected) == 0


def test_axisymmetric_vector_equation_has_two_components():
    system = build_system(
        make_document(domain="{r: [1, 2], z: [0, 1]}", coordinates="cylindrical", equations="'div(grad([u, v])) = 0'")
    )
    assert [term.residual.has(u) for term in system.equations] == [True, False]


@pytest.mark.parametrize(
    ("kind", "domain", "volume"),
    [
        ("cylindrical", "{r: [0, 2], z: [0, 1]}", 4 * sympy.pi),
        ("cylindrical", "{r: [0, 2], θ: [0, pi]}", 2 * sympy.pi),
        ("spherical", "{r: [0, 3]}", 36 * sympy.pi),
        ("spherical", "{r: [0, 3], theta: [0, pi]}", 36 * sympy.pi),
        ("spherical", "{r: [0, 3], theta: [0, pi], phi: [0, pi]}", 18 * sympy.pi),
    ],
)
def test_volume_factor_integrates_to_the_physical_volume(kind, domain, volume):
    system = build_system(make_document(domain=domain, coordinates=kind))
    limits = [(axis.symbol, axis.low, axis.high) for axis in system.coordinates]
    assert sympy.integrate(system.metric.volume_factor, *limits) == volume


def test_normal_derivative_is_per_unit_length_on_a_slanted_boundary():
    system = build_system(
        make_document(
            domain="{r: [1, 3], theta: [0, 1]}",
            coordinates="cylindrical",
            shapes="{hole: {kind: ball, center: [2, 0.5], radius: 0.2}}",
            region="not hole",
            conditions="{hole: u_n = 1}",
        )
    )
    values = {r: 2.0, system.coordinates[0].normal: 0.6, system.coordinates[1].normal: 0.8}
    values |= dict(zip(sympy.symbols("u_r u_theta", real=True), (1.0, 3.0), strict=True))
    derivative, area = Program([system.conditions[0].left / system.conditions[0].right, system.metric.surface_factor])(
        values
    )
    assert derivative == pytest.approx(np.dot([0.6, 0.4], [1.0, 1.5]) / np.hypot(0.6, 0.4))
    assert area == pytest.approx(np.hypot(0.8, 2 * 0.6))  # The tangent (dr, r dtheta).


@pytest.mark.parametrize(("kind", "second"), [("cylindrical", "z"), ("spherical", "theta")])
def test_boundary_excludes_the_axis(kind, second):
    problem = check(
        make_document(
            domain=f"{{r: [0, 1], {second}: [0, pi]}}",
            coordinates=kind,
            fields="u",
            equations="laplacian(u) = 1",
            conditions="{boundary: u = 0}",
        )
    )
    location = problem.system.conditions[0].location
    points, _ = problem.geometry.sample_points(location, np.zeros((200, 0)), np.random.default_rng(0))
    assert points[:, 0].min() > 0
    assert (points[:, 0] == 1).all() == (kind == "spherical")
    assert not problem.notes


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"equations": "'grad([u, v]) = grad(u)'"}, "a 2 x 2 matrix and a vector"),
        ({"equations": "'grad([u, v]) + u = 0'"}, "adds a number to a 2 x 2 matrix"),
        ({"equations": "trace(u) = 0"}, "needs a matrix"),
        ({"equations": "curl(identity*u) = 0"}, "needs a vector"),
        ({"equations": "grad(identity*u) = 0"}, "gradient of a matrix"),
        ({"equations": "'dot(grad(u), [[1, 2], [3, 4]]) = 0'"}, "ambiguous"),
        ({"equations": "'[[u, v], [u]] = 0'"}, "rows of one length"),
        ({"equations": "'component(grad(u), z) = 0'"}, "not one of the directions"),
        ({"coordinates": "cylindrical"}, "the domain has `r`"),
        ({"coordinates": "Spherical", "domain": "{r: [0, 1], phi: [0, 1]}"}, "needs the polar angle"),
        ({"coordinates": "spherical", "domain": "{r: [-1, 1]}"}, "cannot be negative"),
    ],
)
def test_invalid_tensor_expression_is_rejected(entries, cause):
    with pytest.raises(InputError, match=rf"spec.yaml:\d+: .*{cause}"):
        build_system(make_document(**entries))


@pytest.mark.parametrize(
    ("equation", "factor"),
    [
        ("laplacian(u)", r**2 * sympy.sin(theta)),
        ("div(where(u > 0, u, 1)*grad(u)) + norm(grad(u))^2", r**2 * sympy.sin(theta)),
        ("component(laplacian([u, v]), theta)", r**2 * sympy.sin(theta) ** 2),
    ],
)
def test_equation_is_multiplied_until_it_is_finite_on_the_axis(equation, factor):
    entries = {"domain": "{r: [0, 1], theta: [0, pi]}", "coordinates": "spherical"}
    [term] = build_system(make_document(equations=f"'{equation} = 1'", **entries)).equations
    program = Program([term.residual, factor * (parse_text(equation, **entries) - 1)])
    values = {symbol: 0.3 + 0.1 * index for index, symbol in enumerate(program.symbols)}
    actual, expected = program(values)
    assert actual == pytest.approx(expected)
    assert np.isfinite(program(values | {r: 0.0, theta: 0.0})[0])


def test_radial_problem_needs_one_condition():
    entries = {"domain": "{r: [0, 1]}", "coordinates": "spherical", "fields": "u", "equations": "laplacian(u) = u"}
    assert not check(make_document(conditions="{boundary: u = 1}", **entries)).notes
    assert "condition is missing" in check(make_document(**entries)).notes[0].message


def test_axisymmetric_flow_needs_no_condition_on_the_axis():
    document = make_document(
        domain="{r: [0, 1], z: [0, 2]}",
        coordinates="cylindrical",
        fields="[u, w, p]",
        define="{U: [u, w]}",
        equations="['dot(U, grad(U)) + grad(p) = laplacian(U)', div(U) = 0]",
        conditions="{r = 1: U = 0, z = 0: 'U = [0, 1 - r^2]', z = 2: [u = 0, p = 0]}",
    )
    assert not check(document).notes
