import numpy as np

from pinnspec import api
from pinnspec.plotting import (
    SliceSpec,
    list_function_draws,
    make_domain_panel,
    make_function_panels,
    make_table_panels,
)
from pinnspec.plotting.domain_panels import compute_subdomain_masks
from pinnspec.plotting.slices import SliceGrid
from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import load_text

SQUARE = "problem:\n  domain: {x: [0, 1], y: [0, 1]}\n  fields: [T]\n  conditions: {boundary: T = x}\n"
TETRAHEDRON = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]


def test_subdomains_are_drawn_where_the_coefficient_has_each_value():
    shapes = "  shapes: {fibre: {kind: ball, center: [0.3, 0.6], radius: 0.2}}\n"
    problem = build_problem(load_text(SQUARE + shapes + "  equations:\n  - div(where(fibre, 9, 1)*grad(T)) = 0\n"))
    grid = SliceGrid(problem, SliceSpec((0, 1), (0, 0), ()))
    x, y = np.meshgrid(*grid.ticks)
    masks = compute_subdomain_masks(problem, grid)
    assert np.array_equal(masks["subdomain fibre"], np.hypot(x - 0.3, y - 0.6) < 0.2)
    assert np.array_equal(masks["subdomain not fibre"], ~masks["subdomain fibre"])
    assert b"subdomain not fibre" in make_domain_panel(problem, (0, 1)).export_image("svg")


def test_tables_are_drawn_through_their_values():
    tables = "  tables: {k: {file: k.csv, arguments: [x]}, q: {file: q.csv, arguments: [x, y]}}\n"
    files = {"k.csv": b"x,k\n0,1\n0.5,3\n1,1\n", "q.csv": b"x,y,q\n0,0,0\n1,0,1\n0,1,2\n1,1,3\n"}
    problem = build_problem(load_text(SQUARE + tables + "  equations: [k*laplacian(T) = q]\n", files=files))
    curve, plane = make_table_panels(problem)
    line = curve.chart.layer[1].data
    np.testing.assert_allclose(line["y"], 3 - 4 * abs(line["x"] - 0.5))
    cells = plane.chart.layer[-1].data
    np.testing.assert_allclose(cells["value"], cells["x"] + 2 * cells["y"])


def test_mesh_is_drawn_with_its_edges():
    facets = (
        "facet normal 0 0 0\nouter loop\n"
        + "".join("vertex {} {} {}\n".format(*TETRAHEDRON[index]) for index in face)
        + "endloop\nendfacet\n"
        for face in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))
    )
    files = {"part.stl": f"solid part\n{''.join(facets)}endsolid part\n".encode()}
    text = SQUARE.replace("y: [0, 1]", "y: [0, 1], z: [0, 1]") + "  equations: [laplacian(T) = 0]\n  region: part\n"
    problem = build_problem(load_text(text + "  shapes: {part: {kind: mesh, file: part.stl}}\n", files=files))
    edges = make_domain_panel(problem, (0, 2)).chart.layer[1].data
    assert len(edges) == 6
    assert set(zip(edges["x"], edges["y"], strict=True)) <= {(0, 0), (1, 0), (0, 1)}


def test_function_parameter_is_drawn_and_named_by_its_draw():
    problem = api.check("poisson_operator")
    spec = SliceSpec((0,), (0,), list_function_draws(problem)[1])
    assert spec.format_fixed_values(problem) == "test draw 2"
    (panel,) = make_function_panels(problem, SliceSpec((0,), (0,), (0.0,) * len(spec.parameters)), 400)
    np.testing.assert_allclose(panel.chart.layer[0].data["y"], 1)  # The mean.
