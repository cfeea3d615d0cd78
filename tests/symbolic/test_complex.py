"""Complex fields, against NumPy's complex arithmetic."""

import numpy as np
import pytest
import sympy

from pinnspec.checks import check, describe_terms
from pinnspec.errors import InputError
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system, parse_complex_expression, parse_expression
from pinnspec.symbolic.program import Program
from pinnspec.symbolic.system import NETWORK

X = np.array([0.2, 0.7, 0.9, 0.4])
P = np.array([0.3 - 0.8j, -1.1 + 0.4j, -0.5 - 0.2j, 2.0 + 1.0j])
P_X = np.array([1.0 + 0.5j, -0.3 + 0.2j, 0.6 - 0.9j, 0.1j])
NAMES = {"x": X, "re(p)": P.real, "im(p)": P.imag, "re(p)_x": P_X.real, "im(p)_x": P_X.imag}
VALUES = {sympy.Symbol(name, real=True): value for name, value in NAMES.items()}


def make_document(files=(), **entries):
    entries = {"domain": "{x: [0, 1]}", "fields": "[{name: p, complex: true}]", "equations": "p_x = i*p", **entries}
    return load_text("problem:\n" + "".join(f"  {key}: {value}\n" for key, value in entries.items()), files=dict(files))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1 + 2*i)*p^3 - x/p + i^2", (1 + 2j) * P**3 - X / P - 1),
        ("im(p) + i*re(p) + conj(p)*abs(p) + arg(p)", P.imag + 1j * P.real + P.conj() * abs(P) + np.angle(P)),
        ("exp(i*x*p) + e^p + log(p)", np.exp(1j * X * P) + np.exp(P) + np.log(P)),
        ("sqrt(p) + p^0.3 + 2^p + p^i + p^-20", np.sqrt(P) + P**0.3 + 2**P + P**1j + P**-20),
        ("sin(p) + 2*cos(p) + 3*tan(p)", np.sin(P) + 2 * np.cos(P) + 3 * np.tan(P)),
        ("sinh(p) + 2*cosh(p) + 3*tanh(p)", np.sinh(P) + 2 * np.cosh(P) + 3 * np.tanh(P)),
        ("sqrt(i^2)*x + sqrt(exp(i*x)^2)", 1j * X + np.exp(1j * X)),
        ("where(re(p) > 0, p, i)^2", np.where(P.real > 0, P, 1j) ** 2),
        ("diff(exp(i*p)/(1 + i*x), x)", np.exp(1j * P) * (1j * P_X / (1 + 1j * X) - 1j / (1 + 1j * X) ** 2)),
        ("diff(abs(p)^2, x) + norm([p, i])", 2 * (P.conj() * P_X).real + np.hypot(abs(P), 1)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_parts_match_complex_arithmetic(text, expected):
    real, imaginary = Program(parse_complex_expression(make_document(), text, ()))(VALUES)
    np.testing.assert_allclose(real + 1j * imaginary, expected, rtol=1e-12)


def test_real_equation_is_not_split():
    system = build_system(
        make_document(fields="[{name: p, complex: true}, T]", equations="[p_x = i*T*p, T_x = abs(p)^2]")
    )
    assert [field.symbol.name for field in system.fields] == ["re(p)", "im(p)", "T"]
    assert len(system.equations) == 3


def test_declared_name_shadows_imaginary_unit():
    assert parse_expression(make_document(define="{i: 3}"), "i^2")[0] == 9


def test_constraint_applies_to_both_parts():
    problem = check(make_document(fields="[{name: p, complex: true, constraint: p = 1 + 2*i + x*network}]"))
    x = problem.system.coordinates[0].symbol
    assert [field.constraint for field in problem.system.fields] == [1 + x * NETWORK, 2 + x * NETWORK]
    assert [term.kind for term in describe_terms(problem)].count("constraint") == 2


def test_exact_reference_and_data_have_both_parts():
    problem = check(
        make_document(
            files={"readings.csv": b"x,im(p),re(p)\n0,0,1\n"},
            data="readings.csv",
            reference="{exact: {p: exp(i*x)}}",
        )
    )
    values = problem.reference.evaluate_at(X[:, None], np.zeros((4, 0)))
    np.testing.assert_allclose(values[0] + 1j * values[1], np.exp(1j * X))
    assert {field: column.tolist() for field, column in problem.data[0].values.items()} == {0: [1], 1: [0]}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"equations": "'p_x = max(p, 0)'"}, "needs a real argument"),
        ({"equations": "'p_x = where(p > 0, 1, 0)'"}, "`p` is complex"),
        ({"equations": "p_x = p/(1 + i^2)"}, "divides by zero"),
        ({"domain": "{x: [0, i]}"}, "must be real"),
        ({"define": "{Re: 100}", "equations": "p_x = Re(p + 1)"}, "not a function"),
        ({"fields": "[{name: p, complex: true, positive: true}]"}, "cannot be `positive`"),
        ({"fields": "[{name: p, complex: true, constraint: p = i*network}]"}, "real factor"),
        ({"fields": "p"}, "complex: true"),
    ],
)
def test_invalid_complex_expression_is_rejected(entries, cause):
    with pytest.raises(InputError, match=rf"spec.yaml:\d+: .*{cause}"):
        build_system(make_document(**entries))
