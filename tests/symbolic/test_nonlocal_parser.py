"""Parsing and differentiation of integrals and point values."""

import pytest

from pinnspec.errors import InputError
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system, parse_expression
from pinnspec.symbolic.latex import Typesetter
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.syntax import parse_tree

DOCUMENT = load_text("""\
problem:
  domain: {x: [0, L], t: [0, 1]}
  fields: [u, {name: k, depends: [x]}]
  unknowns: {tau: 1}
  define: {mass: "integral(u, x)", flux: -k*u_x, kernel: exp(s - t), L: 2, memory: "integral(kernel*u(x, s), s, 0, t)"}
  equations: [u_t = u_xx, k_x = 0]
""")


def parse_scalar(text):
    return parse_expression(DOCUMENT, text)[0]


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("u(x, t)", "u"),
        ("k(0.5)", "k(0.5, t)"),
        ("flux(0, t)", "-k(0)*u_x(0, t)"),
        ("mass", "integral(u(y, t), y, 0, 2)"),
        ("mass(0)", "integral(u(x, 0), x)"),
        ("memory", "integral(exp(r - t)*u(x, r), r, 0, t)"),
        ("diff(u(2*x, t - 1), x)", "2*u_x(2*x, t - 1)"),
        ("diff(u(0, t), x)", "0"),
        ("diff(integral(u), x)", "0"),
        ("diff(integral(t*u), t)", "integral(u + t*u_t)"),
        ("diff(integral(u, x, 0, x), x)", "u"),
        ("diff(integral(t*u(x, s), s, t/2, 1), t)", "integral(u(x, s), s, t/2, 1) - t*u(x, t/2)/2"),
        ("integral(integral(u(s, t), s, 0, s), s, 0, 1)", "integral(integral(u(a, t), a, 0, b), b, 0, 1)"),
    ],
)
def test_equivalent_forms(text, equivalent_text):
    assert parse_scalar(text) == parse_scalar(equivalent_text)


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        ("u(0)", r"as in u\(x, t\)"),
        ("k(1 - k)", "cannot depend on `k`"),
        ("u(x, t - tau)", "cannot depend on `tau`"),
        ("integral(u, y)", "needs limits"),
        ("integral(u, x, 1)", "three forms"),
        ("integral(u, tau, 0, 1)", "is declared"),
        ("kernel*u", "`s` is not defined outside its integral"),
        ("integral(u_n)", "has no normal"),
        ("L(1 + x)", "not a function"),
    ],
)
def test_invalid_forms_are_rejected(text, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        parse_scalar(text)


@pytest.mark.parametrize(
    ("conditions", "expected_values"),
    [
        ("{t <= 0: N = 1 + t}", ["t + 1"]),
        ("{t < 0: N = 1 + t}", ["t + 1"]),
        ("{t < 0: N = 1 + t, t = 0: N = 5}", ["5"]),
    ],
)
def test_history_replaces_delayed_values_and_gives_the_initial_value(conditions, expected_values):
    text = f"problem: {{domain: {{t: [0, 4]}}, fields: N, equations: N_t = N(t - 2), conditions: {conditions}}}"
    system = build_system(load_text(text))
    assert str(system.equations[0].right).startswith("where(t - 2 < 0, t - 1, ")
    assert [str(term.right) for term in system.conditions] == expected_values
    assert system.conditions[0].location.components[0].slices == ((0, 0),)


def test_typesetting():
    latex = Typesetter(SymbolTable(DOCUMENT))(parse_tree("integral(u(x, s), s, 0, t) + integral(u)"))
    assert latex == r"\int_{0}^{t} u\left(x,\, s\right)\,\mathrm{d}s + \int_{\Omega} u\,\mathrm{d}\Omega"
