from pathlib import Path

import numpy as np
import pytest
from tests.meshes.support import TETRAHEDRON, compute_volume, format_ascii_stl, format_binary_stl, make_torus
from tests.problems import make_problem

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.geometry.quadrature import build_quadrature
from pinnspec.meshes import reader
from pinnspec.meshes.surface_index import SurfaceIndex
from pinnspec.runner.fingerprints import compute_fingerprint
from pinnspec.spec.document import load, load_text
from pinnspec.symbolic.location_parser import LocationParser
from pinnspec.symbolic.scope import Scope

SAMPLES = Path(__file__).parent / "samples"
BAR = load("welded_bar")
SOLID = """\
problem:
  domain: {x: [-1, 2], y: [-1, 1], z: [-1, 1]}
  shapes:
    part:
      kind: mesh
      file: FILE
  region: part
  fields: [u]
  equations: [laplacian(u) = 1]
  conditions: {boundary: u = 0}
"""
NO_PARAMETERS = np.zeros((1, 0))
ASCII = format_ascii_stl(TETRAHEDRON)


def load_solid(content, *overrides, file="part.stl"):
    return check(load_text(SOLID.replace("FILE", file), files={file: content}, overrides=overrides))


def parse_location(problem, text):
    system = problem.system
    return LocationParser(Scope(problem.document), system.coordinates, system.shapes).parse_location(text)


def compute_measure(problem, text, order=6):
    return build_quadrature(problem.geometry, parse_location(problem, text), NO_PARAMETERS, order).weights.sum()


@pytest.mark.parametrize(
    "content",
    [
        format_binary_stl(TETRAHEDRON),
        ASCII.upper(),
        b"\xef\xbb\xbf" + ASCII.replace(b"\n", b"\r\n\r\n"),
        ASCII.replace(b"part", "pièce".encode("latin-1")),
        ASCII.replace(b"1.0", b"1.000000e+000").replace(b"vertex 0.0", b"vertex\t-6.1e-17"),
        format_ascii_stl(TETRAHEDRON[:2]) + format_ascii_stl(TETRAHEDRON[2:]),
        format_ascii_stl(np.concatenate([TETRAHEDRON, TETRAHEDRON[:1, [0, 0, 1]]])),
    ],
)
def test_stl_variants_give_the_same_surface(content):
    actual, expected = (reader.read_mesh(item, ".STL", 3, 1.0).boundary for item in (content, ASCII))
    assert actual.digest == expected.digest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_ascii_stl(TETRAHEDRON[1:]), r"is not closed.* 3 edges, such as the one from \(\d, \d, 0\)"),
        (format_ascii_stl(TETRAHEDRON[:, ::-1]), "is inverted"),
        (format_ascii_stl(np.concatenate([TETRAHEDRON[:1, ::-1], TETRAHEDRON[1:]])), "inverted triangles"),
        (format_ascii_stl(np.concatenate([TETRAHEDRON, TETRAHEDRON[:, ::-1] / 2 - 1])), "an inverted shell"),
        (format_ascii_stl(np.concatenate([TETRAHEDRON, TETRAHEDRON + 0.1])), "shells that overlap"),
        (format_ascii_stl(np.concatenate([TETRAHEDRON[:1], TETRAHEDRON[:1, ::-1]])), "no volume"),
        (ASCII.replace(b"1.0", b"nan"), "not finite"),
        (ASCII.replace(b"1.0", b"1,0"), "not a valid STL"),
        (format_binary_stl(TETRAHEDRON)[:-7], "truncated"),
        (b"", "empty"),
    ],
)
def test_invalid_stl_is_a_located_error(content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_solid(content)
    assert caught.value.remarks[0].line == 6


def test_triangle_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_TRIANGLE_COUNT", 3)
    with pytest.raises(InputError, match="has 4 triangles; the limit is 3"):
        load_solid(format_ascii_stl(TETRAHEDRON / 2))


def test_cavity_is_outside_the_region():
    problem = load_solid(format_ascii_stl(np.concatenate([TETRAHEDRON, TETRAHEDRON[:, ::-1] / 2 + 0.1])))
    assert compute_measure(problem, "interior") == pytest.approx(7 / 48, rel=1e-6)


def test_mesh_in_other_units_gets_a_warning_that_scale_removes():
    content = format_ascii_stl(1000 * TETRAHEDRON - 100)
    assert "`scale`" in load_solid(content).notes[0].message
    assert not load_solid(content, "problem.shapes.part.scale=0.001").notes


def test_float32_faces_stay_on_their_slices():
    problem = load_solid(format_binary_stl(0.6 * TETRAHEDRON + 0.1))
    assert compute_measure(problem, "part and z = 0.1") == pytest.approx(0.18, rel=1e-6)
    assert compute_measure(problem, "part and z = 0.4") == pytest.approx(0.3 * (2 + np.sqrt(2)), rel=1e-6)
    assert compute_measure(problem, "part and z > 0.4") == pytest.approx(0.09 * (1 + np.sqrt(3) / 2), rel=1e-6)


def test_fingerprint_follows_the_geometry_and_not_the_format():
    contents = (ASCII, format_binary_stl(TETRAHEDRON), format_ascii_stl(TETRAHEDRON * 0.9))
    first, second, third = (
        compute_fingerprint(make_problem(SOLID.replace("FILE", "a.stl"), files={"a.stl": item})) for item in contents
    )
    assert first == second != third


def test_signed_distance_of_a_fine_torus():
    index = SurfaceIndex(reader.read_mesh(format_binary_stl(make_torus(60, 30)), ".stl", 3, 1.0).boundary)
    x = np.random.default_rng(0).uniform(-1.3, 1.3, (20_000, 3)) * [1, 1, 0.4]
    expected = np.hypot(np.hypot(x[:, 0], x[:, 1]) - 0.7, x[:, 2]) - 0.3
    actual = index.compute_signed_distance(x)
    assert (np.sign(actual) == np.sign(expected))[abs(expected) > 4e-3].all()
    assert (abs(actual) < abs(expected) + 4e-3).all()


def test_fine_torus_is_sampled_and_integrated():
    triangles = make_torus(40, 16)
    problem = load_solid(format_ascii_stl(triangles))
    boundary = parse_location(problem, "boundary")
    x, normal = problem.geometry.sample_points(boundary, np.zeros((2000, 0)), np.random.default_rng(0))
    center = 0.7 * x * [1, 1, 0] / np.hypot(x[:, 0], x[:, 1])[:, None]
    np.testing.assert_allclose(normal, (x - center) / 0.3, atol=0.25)
    rule = build_quadrature(problem.geometry, boundary, NO_PARAMETERS, 10)
    assert rule.weights @ (rule.x * rule.normal).sum(axis=1) / 3 == pytest.approx(compute_volume(triangles), rel=1e-9)
    assert compute_measure(problem, "interior", 16) == pytest.approx(compute_volume(triangles), rel=3e-3)


@pytest.mark.parametrize("sample", [None, "bar_format_2.msh", "bar_binary.msh", "bar_quadratic_quadrangles.msh"])
def test_gmsh_groups_are_locations(sample):
    files = {"welded_bar.msh": (SAMPLES / sample).read_bytes()} if sample else BAR.files
    problem = make_problem(BAR.text, files=files)
    expected = {
        "interior": 5e-4,
        "boundary": 0.12,
        "hot": 0.01,
        "joint": 0.01,
        "walls": 0.1,
        "boundary and not hot and not cold_end": 0.1,
    }
    assert {text: compute_measure(problem, text) for text in expected} == pytest.approx(expected, rel=1e-6)
    _, normal = problem.geometry.sample_points(
        parse_location(problem, "hot"), np.zeros((9, 0)), np.random.default_rng(0)
    )
    np.testing.assert_allclose(normal, [[-0.8, -0.6]] * 9, atol=1e-9)


def test_gmsh_mesh_of_tetrahedra():
    problem = load_solid((SAMPLES / "block.msh").read_bytes(), file="block.msh")
    expected = {"interior": 2, "inlet": 1, "not inlet": 9}
    assert {text: compute_measure(problem, text) for text in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("content", "overrides", "cause"),
    [
        (BAR.files["welded_bar.msh"][:900], [], "not a valid Gmsh mesh"),
        ((SAMPLES / "block.msh").read_bytes(), [], "dimension 3, but the problem has 2"),
        (None, ["problem.region=hot"], "group of faces"),
        (None, ["problem.define.k=where(hot, 1, 2)"], "group of faces"),
        (None, ["problem.shapes.steel={kind: ball, center: [0, 0], radius: 1}"], "name of another shape"),
    ],
)
def test_invalid_use_of_a_gmsh_mesh(content, overrides, cause):
    with pytest.raises(InputError, match=cause):
        make_problem(BAR.text, *overrides, files={"welded_bar.msh": content} if content else BAR.files)
