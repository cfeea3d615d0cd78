import pytest

from pinnspec.checks import check, describe_terms
from pinnspec.spec.document import load_text
from pinnspec.symbolic.latex import Typesetter
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.syntax import parse_tree

PLATE = """\
problem:
  domain: {x: [0, 2], y: [0, 1], t: [0, 1]}
  shapes: {hole: {kind: ball, center: [1, 0.5], radius: 0.2}}
  region: not hole
  fields: [{name: u, positive: true}]
  define: {nu: 1/4, T_0: 1, heat_in_1: 2}
  equations:
    - {equation: u_t = nu*laplacian(u), name: $$heat}
  conditions:
    t = 0: u = T_0
    walls: u = 1
    hole and x < 1: u_n = 0
    hole and x >= 1: u = 1
    x = 0.5 and y = 0.5 and t = 1: u = 1
  data: readings.csv
"""
DOCUMENT = load_text(PLATE, files={"readings.csv": b"x,y,t,u\n0.1,0.1,0.5,1\n0.2,0.1,0.5,1\n"})


def test_descriptions_give_the_expanded_term_and_its_location():
    assert [
        (entry.line, entry.kind, entry.text, entry.location_description) for entry in describe_terms(check(DOCUMENT))
    ] == [
        (8, "equation", "u_t = u_xx/4 + u_yy/4", "the whole region, at all times"),
        (10, "condition", "u = 1", "the whole region, at the initial time t = 0"),
        (11, "condition", "u = 1", "the walls (x = 0, x = 2, y = 0, y = 1), at all times"),
        (12, "condition", "n_x*u_x + n_y*u_y = 0", "the surface of hole, at all times, where x < 1"),
        (13, "condition", "u = 1", "the surface of hole, at all times, where x >= 1"),
        (14, "condition", "u = 1", "the inner point x = 0.5, y = 0.5, at the final time t = 1"),
        (5, "constraint", "u = exp(network)", "everywhere, built in"),
        (15, "data", "u as measured", "2 measured points; columns x, y, t, u"),
    ]


def test_json_keys_are_stable():
    entry = describe_terms(check(DOCUMENT))[0].to_json()
    assert list(entry) == ["name", "kind", "line", "text", "latex", "place", "lands"]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("u_t = nu*laplacian(u)", r"\frac{\partial u}{\partial t} = {\nu}\,\nabla^{2} u"),
        ("u_xxt", r"\frac{\partial ^{3} u}{\partial {x}^{2}\,\partial t}"),
        ("diff(x*u, x)", r"\frac{\partial }{\partial x}\left(x\,u\right)"),
        ("-(x + 1)/2*u - (y - t)", r"-\frac{x + 1}{2}\,u - \left(y - t\right)"),
        ("(-x)^2*1e-6", r"{\left(-x\right)}^{2} \cdot 10^{-6}"),
        ("T_0*heat_in_1", r"{T}_{0}\,{\mathrm{heat}}_{\mathrm{in\_1}}"),
        ("div(x*grad(u))", r"\nabla\cdot \left(x\,\nabla u\right)"),
    ],
)
def test_typesetting(text, latex):
    assert Typesetter(SymbolTable(DOCUMENT))(parse_tree(text)) == latex


def test_combined_filters_are_written_as_in_a_spec():
    conditions = "  conditions:\n    boundary and x > 0.2 and y < 0.5: u = 0\n"
    conditions += "    boundary and (x < 0.2 or y > 0.5): u_n = 0\n"
    text = "problem:\n  domain: {x: [0, 1], y: [0, 1]}\n  fields: [u]\n  equations: [laplacian(u) = 1]\n" + conditions
    first, second = (term.location_description for term in describe_terms(check(load_text(text)))[1:])
    assert first.endswith("where x > 0.2 and y < 0.5")
    assert not set("&|") & set(second)
