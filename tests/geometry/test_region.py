import numpy as np
import pytest
from scipy.stats import kstest

from pinnspec.geometry.region import EmptyLocationError, Geometry
from pinnspec.geometry.shapes import Polygon
from pinnspec.spec.document import load_text
from pinnspec.symbolic.build import build_system
from pinnspec.symbolic.system import INTERIOR

SQUARE = "{x: [-1, 1], y: [-1, 1]}"
CUBE = "{x: [-1, 1], y: [-1, 1], z: [-1, 1]}"
DISK = {"shapes": "{disk: {kind: ball, center: [0, 0], radius: 1}}", "region": "disk"}
CORNER_CUT = {"shapes": "{cut: {kind: box, low: [0, 0], high: [1, 1]}}", "region": "not cut"}
POLYGON_CUT = {"shapes": "{cut: {kind: polygon, vertices: [[0, 0], [0, 1], [1, 1], [1, 0]]}}", "region": "not cut"}
POLYGON_L = {
    "shapes": "{ell: {kind: polygon, vertices: [[-1, -1], [1, -1], [1, 0], [0, 0], [0, 1], [-1, 1]]}}",
    "region": "ell",
}
TWO_BOXES = {
    "shapes": "{a: {kind: box, low: [-1, -1], high: [0, 1]}, b: {kind: box, low: [0, -1], high: [1, 0]}}",
    "region": "a or b",
}
L_SHAPES = [CORNER_CUT, POLYGON_CUT, POLYGON_L, TWO_BOXES]


class LocationFixture:
    def __init__(self, domain, location=None, **keys):
        lines = [f"domain: {domain}", "fields: [u]", "equations: [u = 0]", *(f"{k}: {v}" for k, v in keys.items())]
        if location:
            lines.append(f"conditions: {{'{location}': u = 0}}")
        self.system = build_system(load_text("problem:\n" + "".join(f"  {line}\n" for line in lines)))
        self.geometry = Geometry(self.system)
        self.location = self.system.conditions[0].location if location else INTERIOR

    def sample_points(self, count=4000, parameters=None, seed=0):
        parameters = np.zeros((count, 0)) if parameters is None else parameters
        x, normal = self.geometry.sample_points(self.location, parameters, np.random.default_rng(seed))
        assert x.shape == normal.shape == (len(parameters), len(self.system.coordinates))
        assert self.geometry.contains_points(x, parameters, 1e-12).all()
        assert self.geometry.is_on_location(self.location, x, parameters).all()
        return x, normal

    def contains_points(self, *points, tolerance=0.0):
        return self.geometry.contains_points(np.array(points, float), np.zeros((len(points), 0)), tolerance).tolist()

    def is_on_location(self, *points):
        return self.geometry.is_on_location(self.location, np.array(points, float), np.zeros((len(points), 0))).tolist()

    @property
    def dimension(self):
        return self.geometry.get_dimension(self.location)


def is_uniform(values, low=0, high=1):
    return kstest(values, "uniform", args=(low, high - low)).pvalue > 1e-4


def get_unique_rows(x):
    return sorted(set(map(tuple, (x.round(8) + 0.0).tolist())))


def test_the_interior_of_a_box_is_uniform_and_has_no_normal():
    fixture = LocationFixture("{x: [2, 5], t: [0, 1e-6]}")
    x, normal = fixture.sample_points()
    assert is_uniform(x[:, 0], 2, 5) and is_uniform(x[:, 1], 0, 1e-6)
    assert not normal.any() and fixture.dimension == 2


def test_a_polygon_of_many_sides_is_like_its_circle():
    angles = np.linspace(0, 2 * np.pi, 1000)
    polygon = Polygon(np.stack([np.cos(angles), np.sin(angles)], axis=1)[None])
    x = np.random.default_rng(0).normal(size=(200, 2))
    radius = np.linalg.norm(x, axis=1)
    np.testing.assert_allclose(polygon.compute_signed_distance(x), radius - 1, atol=1e-5)
    np.testing.assert_allclose(polygon.compute_normal(x), x / radius[:, None], atol=1e-2)
    assert polygon.find_crossing_edges() is None


def test_walls_share_points_by_length_and_point_outwards():
    x, normal = LocationFixture("{x: [0, 2], y: [0, 1], t: [0, 9]}", "boundary").sample_points(6000)
    assert np.array_equal(normal[:, 0], (x[:, 0] == 2) * 1.0 - (x[:, 0] == 0))
    assert np.array_equal(normal[:, 1], (x[:, 1] == 1) * 1.0 - (x[:, 1] == 0))
    assert not normal[:, 2].any() and is_uniform(x[:, 2], 0, 9)
    assert (x[:, 0] == 0).mean() == pytest.approx(1 / 6, abs=1e-3)


def test_two_points_land_on_both_ends_of_an_interval():
    for seed in range(10):
        x, normal = LocationFixture("{x: [0, 1]}", "boundary").sample_points(2, seed=seed)
        assert get_unique_rows(np.hstack([x, normal])) == [(0, -1), (1, 1)]


def test_periodic_ends_are_not_boundary():
    _, normal = LocationFixture(SQUARE, "boundary", periodic="[x]").sample_points()
    assert get_unique_rows(normal) == [(0, -1), (0, 1)]
    layer = {"shapes": "{layer: {kind: box, low: [-1, 0], high: [1, 0.5]}}", "region": "layer"}
    x, _ = LocationFixture(SQUARE, "boundary", periodic="[x]", **layer).sample_points()
    assert get_unique_rows(x[:, 1:]) == [(0,), (0.5,)]


@pytest.mark.parametrize(
    ("location", "normal", "dimension"),
    [("x = -1", (-1, 0), 1), ("y = 1", (0, 1), 1), ("x = 0.3", (0, 0), 1), ("x = 1 and y = 0.5", (1, 0), 0)],
)
@pytest.mark.parametrize("keys", [{}, {"shapes": "{h: {kind: ball, center: [0, 0], radius: 0.5}}", "region": "not h"}])
def test_a_slice_has_the_normal_of_the_face_that_it_lies_on(location, normal, dimension, keys):
    fixture = LocationFixture(SQUARE, location, **keys)
    assert get_unique_rows(fixture.sample_points()[1]) == [normal]
    assert fixture.dimension == dimension


@pytest.mark.parametrize("radius", [0.4, 1e-4])
def test_hole_has_inward_normals_and_minimum_sample_fraction(radius):
    keys = {"shapes": f"{{hole: {{kind: ball, center: [4, 2], radius: {radius}}}}}", "region": "not hole"}
    x, normal = LocationFixture("{x: [0, 12], y: [0, 4]}", "boundary", **keys).sample_points()
    rim = np.hypot(*(x - [4, 2]).T) < 1.01 * radius
    assert 0.08 < rim.mean() < 0.12
    assert np.allclose(normal[rim], ([4, 2] - x[rim]) / radius)
    assert is_uniform(np.arctan2(*normal[rim].T), -np.pi, np.pi)


@pytest.mark.parametrize("keys", L_SHAPES)
def test_an_l_shape_is_the_same_however_it_is_built(keys):
    fixture = LocationFixture(SQUARE, "boundary", **keys)
    x, normal = fixture.sample_points(8000)
    sides, counts = np.unique(np.column_stack([normal, (x * normal).sum(axis=1)]).round(9), axis=0, return_counts=True)
    lengths = {(-1, 0, 1): 2, (0, -1, 1): 2, (1, 0, 1): 1, (0, 1, 1): 1, (1, 0, 0): 1, (0, 1, 0): 1}
    assert dict(zip(map(tuple, sides), counts / 1000, strict=True)) == pytest.approx(lengths, abs=0.12)
    assert fixture.is_on_location((1, -0.5), (0, 0), (1, 0), (1, 0.5), (0, -0.5), (1, 1)) == [True] * 3 + [False] * 3
    for tolerance in (0, 1e-6):
        inside = fixture.contains_points((1, -0.5), (0, 0), (1, 0), (0, -0.5), (1, 0.5), (1, 1), tolerance=tolerance)
        assert inside == [True] * 4 + [False] * 2


@pytest.mark.parametrize("keys", L_SHAPES)
def test_slices_of_an_l_shape(keys):
    x, normal = LocationFixture(SQUARE, "x = 1", **keys).sample_points()
    assert is_uniform(x[:, 1], -1, 0) and get_unique_rows(normal) == [(1, 0)]
    x, normal = LocationFixture(SQUARE, "x = 0", **keys).sample_points()
    assert is_uniform(x[:, 1], -1, 1) and np.array_equal(normal[:, 0], x[:, 1] > 0)
    x, normal = LocationFixture(SQUARE, "boundary and y = -0.5", **keys).sample_points()
    assert get_unique_rows(np.hstack([x, normal])) == [(-1, -0.5, -1, 0), (1, -0.5, 1, 0)]


def test_a_shape_names_only_its_part_of_the_boundary():
    x, _ = LocationFixture(SQUARE, "cut", **CORNER_CUT).sample_points()
    assert np.all(x.min(axis=1) == 0)
    assert get_unique_rows(LocationFixture(SQUARE, "cut and walls", **CORNER_CUT).sample_points()[0]) == [
        (0, 1),
        (1, 0),
    ]


@pytest.mark.parametrize("vertices", ["[[0, 0], [4, 0], [0, 3]]", "[[0, 3], [4, 0], [0, 0]]"])
def test_a_triangle_in_either_direction(vertices):
    keys = {"shapes": f"{{wedge: {{kind: polygon, vertices: {vertices}}}}}", "region": "wedge"}
    domain = "{x: [0, 4], y: [0, 3]}"
    _, normal = LocationFixture(domain, "wedge", **keys).sample_points(12000)
    assert get_unique_rows(normal) == [(-1, 0), (0, -1), (0.6, 0.8)]
    assert (normal[:, 0] > 0).mean() == pytest.approx(5 / 12, abs=0.02)
    assert LocationFixture(domain, **keys).sample_points()[0].mean(axis=0) == pytest.approx([4 / 3, 1], abs=0.05)
    assert get_unique_rows(LocationFixture(domain, "wedge and x = 2", **keys).sample_points()[0]) == [(2, 0), (2, 1.5)]


def test_the_divergence_theorem_holds_on_overlapping_shapes():
    shapes = "{a: {kind: ball, center: [-0.5, 0], radius: 1}, b: {kind: ball, center: [0.5, 0], radius: 1}}"
    keys = {"shapes": shapes, "region": "a or b"}
    domain = "{x: [-2, 2], y: [-2, 2]}"
    perimeter, lens = 8 * np.pi / 3, 2 * np.pi / 3 - np.sqrt(3) / 2
    x, normal = LocationFixture(domain, "boundary", **keys).sample_points(20000)
    assert perimeter * (x * normal).sum(axis=1).mean() / 2 == pytest.approx(2 * np.pi - lens, rel=0.01)
    x, _ = LocationFixture(domain, **keys).sample_points(20000)
    assert (np.hypot(abs(x[:, 0]) + 0.5, x[:, 1]) < 1).mean() == pytest.approx(lens / (2 * np.pi - lens), abs=0.015)
    x, _ = LocationFixture(domain, "a and b", **keys).sample_points(100)
    assert np.allclose(get_unique_rows(x), [(0, -np.sqrt(0.75)), (0, np.sqrt(0.75))])


def test_a_slice_through_a_sphere():
    keys = {"shapes": "{ball: {kind: ball, center: [0, 0, 0], radius: 1}}", "region": "ball"}
    fixture = LocationFixture(CUBE, "boundary and z = 0.6", **keys)
    x, normal = fixture.sample_points()
    assert np.allclose(np.hypot(x[:, 0], x[:, 1]), 0.8) and np.allclose(normal, x) and fixture.dimension == 1
    x, normal = LocationFixture(CUBE, "z = 0.6", **keys).sample_points()
    assert is_uniform(x[:, 0] ** 2 + x[:, 1] ** 2, 0, 0.64) and not normal.any()


@pytest.mark.parametrize("location", ["disk and x = 1", "x = 1 and y = 0", "boundary and y = 0 and x > 0"])
def test_a_single_point_of_a_circle(location):
    fixture = LocationFixture(SQUARE, location, **DISK)
    assert get_unique_rows(np.hstack(fixture.sample_points(50))) == [(1, 0, 1, 0)] and fixture.dimension == 0


@pytest.mark.parametrize("d", [1, 10, 24])
def test_a_ball_in_any_dimension(d):
    domain = "{" + ", ".join(f"x{i}: [-1, 1]" for i in range(d)) + "}"
    keys = {"shapes": f"{{ball: {{kind: ball, center: {[0] * d}, radius: 1}}}}", "region": "ball"}
    x, _ = LocationFixture(domain, **keys).sample_points()
    assert is_uniform(np.linalg.norm(x, axis=1) ** d)
    x, normal = LocationFixture(domain, "boundary", **keys).sample_points()
    assert np.allclose(np.linalg.norm(x, axis=1), 1) and np.allclose(normal, x)


@pytest.mark.parametrize("inner", [0.5, 0.9995])
def test_a_ring_however_thin(inner):
    shapes = f"{{a: {{kind: ball, center: [0, 0], radius: 1}}, b: {{kind: ball, center: [0, 0], radius: {inner}}}}}"
    x, _ = LocationFixture(SQUARE, shapes=shapes, region="a and not b").sample_points(1000)
    assert is_uniform((x**2).sum(axis=1), inner**2, 1) and is_uniform(np.arctan2(*x.T), -np.pi, np.pi)


def test_filters():
    x, _ = LocationFixture(SQUARE, "y = 1 and x < -0.999999").sample_points()
    assert is_uniform(x[:, 0], -1, -0.999999)
    x, _ = LocationFixture(SQUARE, "disk and y > x", **DISK).sample_points()
    assert is_uniform(np.arctan2(x[:, 1] - x[:, 0], x[:, 1] + x[:, 0]), 0, np.pi)


def test_union_counts_overlap_once_and_samples_every_component():
    x, _ = LocationFixture(SQUARE, "boundary or x = 1").sample_points()
    assert (x[:, 0] == 1).mean() == pytest.approx(0.25, abs=0.03)
    fixture = LocationFixture(SQUARE, "boundary or x = 0 and y = 0")
    assert 0.15 < (fixture.sample_points()[0] == 0).all(axis=1).mean() < 0.3 and fixture.dimension == 1


def test_parameters_move_walls_and_shapes_row_by_row():
    keys = {
        "parameters": "{L: {range: [1, 4]}, R: {range: [0.1, 0.4]}}",
        "shapes": "{hole: {kind: ball, center: [0, L/2], radius: R}}",
        "region": "not hole",
    }
    domain = "{x: [-1, 1], y: [0, L]}"
    values = np.random.default_rng(0).uniform([1, 0.1], [4, 0.4], (3000, 2))
    fixture = LocationFixture(domain, "y = L", **keys)
    x, normal = fixture.sample_points(parameters=values)
    assert np.array_equal(x[:, 1], values[:, 0]) and get_unique_rows(normal) == [(0, 1)]
    assert np.array_equal(fixture.geometry.get_bounds(values)[1], np.column_stack([np.ones(3000), values[:, 0]]))
    x, normal = LocationFixture(domain, "hole", **keys).sample_points(parameters=values)
    assert np.allclose(x + values[:, 1:] * normal, values[:, :1] * [0, 0.5])
    x, _ = LocationFixture(domain, **keys).sample_points(parameters=values)
    assert np.all(np.hypot(x[:, 0], x[:, 1] - values[:, 0] / 2) > values[:, 1])
    _, normal = LocationFixture(domain, "walls", **keys).sample_points(parameters=values)
    assert (normal[values[:, 0] > 3.5, 0] != 0).mean() == pytest.approx(3.75 / 5.75, abs=0.07)


@pytest.mark.parametrize(("low", "size"), [(0, 1e-9), (0, 1e9), (1e5, 1)])
def test_units_and_origins_do_not_matter(low, size):
    domain = f"{{x: [{low}, {low + size}], y: [{low}, {low + size}]}}"
    center = low + size / 2
    keys = {"shapes": f"{{h: {{kind: ball, center: [{center}, {center}], radius: {size / 4}}}}}", "region": "not h"}
    x, _ = LocationFixture(domain, "boundary", **keys).sample_points()
    assert (np.hypot(*(x - center).T) < 0.3 * size).mean() == pytest.approx(np.pi / (8 + np.pi), abs=0.01)


@pytest.mark.parametrize(
    ("location", "keys"),
    [
        ("x = 2", {}),
        ("x = 0 and y > 1", {}),
        ("y = 1 and x^2 > 4", {}),
        ("boundary and x = 0 and y = 0", {}),
        ("boundary", {"periodic": "[x, y]"}),
        ("walls", DISK),
        ("x = 1 and y > 0", CORNER_CUT),
        ("x = 1 and y = 1", CORNER_CUT),
        ("disk", {"shapes": "{disk: {kind: ball, center: [0, 0], radius: 0.5}}"}),
        (None, {"shapes": "{all: {kind: ball, center: [0, 0], radius: 2}}", "region": "not all"}),
    ],
)
def test_empty_location_raises(location, keys):
    with pytest.raises(EmptyLocationError, match="no point"):
        LocationFixture(SQUARE, location, **keys).sample_points()


@pytest.mark.parametrize("location", ["x = 2", "x = 0 and L^2 > 4"])
def test_empty_location_error_names_the_parameter_values(location):
    fixture = LocationFixture("{x: [0, L]}", location, parameters="{L: {range: [1, 4]}}")
    fixture.sample_points(parameters=np.array([[3.0]]))
    with pytest.raises(EmptyLocationError, match=r"L = 1\.5"):
        fixture.sample_points(parameters=np.array([[3.0], [1.5]]))


def test_tolerance_is_relative_to_the_box():
    fixture = LocationFixture(SQUARE, **DISK)
    assert fixture.contains_points((0.6, 0.8), (0.6, 0.800001), (np.nan, 0)) == [True, False, False]
    assert fixture.contains_points((0.6, 0.800001), (1.000001, 0), (0.6, 0.801), tolerance=1e-6) == [True, True, False]


def test_samples_do_not_depend_on_earlier_calls():
    reused, fresh = (LocationFixture(SQUARE, "boundary", **CORNER_CUT) for _ in range(2))
    reused.sample_points(17, seed=1)
    reused.sample_points(0)
    assert np.array_equal(reused.sample_points(seed=2), fresh.sample_points(seed=2))


def make_random_shape(rng):
    """On a coarse lattice, so that sides often coincide with each other and with the walls."""
    corners = np.sort([rng.choice(np.arange(-3, 4) / 2, 2, replace=False) for _ in range(2)]).T
    (left, bottom), (right, top) = corners.tolist()
    return rng.choice(
        [
            f"{{kind: ball, center: [{left}, {top}], radius: {right - left}}}",
            f"{{kind: box, low: [{left}, {bottom}], high: [{right}, {top}]}}",
            f"{{kind: polygon, vertices: [[{left}, {bottom}], [{right}, {bottom}], [{left}, {top}]]}}",
        ]
    )


@pytest.mark.parametrize("seed", range(30))
def test_normals_lead_out_of_random_regions_and_no_boundary_is_missed(seed):
    rng = np.random.default_rng(seed)
    shapes = "{" + ", ".join(f"{name}: {make_random_shape(rng)}" for name in "abc") + "}"
    region = rng.choice(["a or b or c", "(a or b) and not c", "not (a or b) or c", "not (a and b) and not c"])
    fixture, no_parameters = LocationFixture(SQUARE, "boundary", shapes=shapes, region=region), np.zeros((4000, 0))
    points = rng.uniform(-1.2, 1.2, (4000, 2))
    inside = fixture.geometry.contains_points(points, no_parameters)
    if not inside.any():
        with pytest.raises(EmptyLocationError):
            fixture.sample_points()
        return
    x, normal = fixture.sample_points()
    assert fixture.geometry.contains_points(x - 1e-7 * normal, no_parameters).mean() > 0.99
    assert fixture.geometry.contains_points(x + 1e-7 * normal, no_parameters).mean() < 0.01
    inner, outer = rng.choice(points[inside], 4000), rng.choice(points[~inside], 4000)
    for _ in range(45):
        middle = (inner + outer) / 2
        is_inner = fixture.geometry.contains_points(middle, no_parameters)[:, None]
        inner, outer = np.where(is_inner, middle, inner), np.where(is_inner, outer, middle)
    assert fixture.geometry.is_on_location(fixture.location, inner, no_parameters).all()
