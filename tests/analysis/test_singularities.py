import numpy as np
import pytest
from scipy.special import erfc
from tests.problems import make_problem, train_text

from pinnspec.analysis.singularities.base import grade_points
from pinnspec.analysis.singularities.wedges import compute_wedge_exponent
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.problem.task_set import TaskSet
from pinnspec.sampling.block_domain import BlockSamplingDomain

SQUARE = "{x: [0, 1], y: [0, 1]}"
SLAB = "{x: [0, 1], t: [0, 0.2]}"
LAPLACE = "laplacian(u) = 0"
NOTCH = "shapes: {notch: {kind: box, low: [0.5, -1], high: [2, 0.5]}}, region: not notch"
OTHER_SIDES = "x = 0 or x = 1 or y = 0"


def write_spec(domain, equations, conditions, declarations="", fields="u"):
    return (
        f"problem: {{domain: {domain}, fields: [{fields}], equations: [{equations}], "
        f"conditions: {{{conditions}}}, {declarations}}}"
    )


def scale_problem(*arguments, **options):
    return ScaledProblem(make_problem(write_spec(*arguments, **options)))


def list_wedges(problem):
    rows = [(*wedge.corner.round(6), round(wedge.exponent, 3)) for wedge in problem.singularities]
    return sorted(rows)


@pytest.mark.parametrize("angle", [2.0, np.pi, 1.5 * np.pi, 6.0])
def test_exponent_of_one_material_is_pi_over_the_angle(angle):
    for sides, expected in [((True, True), 1), ((False, False), 1), ((True, False), 0.5), ((False, True), 0.5)]:
        assert compute_wedge_exponent([angle], [3.0], sides) == pytest.approx(expected * np.pi / angle, rel=1e-5)


def test_exponent_of_a_checkerboard_matches_kelloggs_value():
    assert compute_wedge_exponent([np.pi / 2] * 4, [161.4476, 1] * 2, None) == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(
    ("equation", "conditions", "declarations", "expected"),
    [
        ("laplacian(u) = 1", "boundary: u = 0", NOTCH, [(0.5, 0.5, 0.667)]),
        (LAPLACE, f"y = 1: u = x, {OTHER_SIDES}: u = 0", "", [(1, 1, 0)]),
        (LAPLACE, f"y = 1: 'u = where(x < 0.3, 0, 1)', {OTHER_SIDES}: u_n = 0", "", [(0.3, 1, 0)]),
        (LAPLACE, f"y = 1 and x < 0.4: u = 1, y = 1 and x > 0.4: u_n = 0, {OTHER_SIDES}: u_n = 0", "", [(0.4, 1, 0.5)]),
        (LAPLACE, "y = 0: u = 1, x = 0 or y = 1: u_n = 0, x = 1: u_n = -u", "", [(1, 0, 1)]),
        (
            LAPLACE,
            "y = 1: u_n = (abs(x - 0.5) < 0.1), y = 0: u = 0, x = 0 or x = 1: u_n = 0",
            "",
            [(0.4, 1, 1), (0.6, 1, 1)],
        ),
        (LAPLACE, "boundary: u = x*y", "", []),
        (LAPLACE, "x = 0: u = 0, x = 1: u = 1, y = 0 or y = 1: u_n = 0", "", []),
        (LAPLACE, "boundary: u_n = 1 - u", "", []),
        ("u_yy = u_xx", f"y = 1: u = 1, {OTHER_SIDES}: u = 0", "", []),
    ],
)
def test_corners_are_found_from_geometry_and_conditions(equation, conditions, declarations, expected):
    assert list_wedges(scale_problem(SQUARE, equation, conditions, declarations)) == expected


def test_anisotropy_changes_the_angle_of_a_slanted_corner():
    shape = "shapes: {plate: {kind: polygon, vertices: [[0, 0], [1, 0], [1, 1], [0.5, 0.5], [0, 1]]}}, region: plate"
    problem = scale_problem(SQUARE, "u_xx + 3*u_yy = 1", "boundary: u = 0", shape)
    assert list_wedges(problem) == [(0.5, 0.5, 0.75)]  # The notch opens from 90 to 120 degrees.


def test_corner_between_two_balls_is_found():
    shapes = "{a: {kind: ball, center: [0.35, 0.5], radius: 0.25}, b: {kind: ball, center: [0.65, 0.5], radius: 0.25}}"
    problem = scale_problem(SQUARE, "laplacian(u) = 1", "boundary: u = 0", f"shapes: {shapes}, region: a or b")
    exponent = round(np.pi / (np.pi + 2 * np.arcsin(0.6)), 3)
    assert list_wedges(problem) == [(0.5, 0.3, exponent), (0.5, 0.7, exponent)]


def test_edge_is_found_in_three_dimensions():
    notch = "shapes: {notch: {kind: box, low: [0.5, -1, -1], high: [2, 2, 0.5]}}, region: not notch"
    [edge] = scale_problem(
        "{x: [0, 1], y: [0, 1], z: [0, 1]}", "laplacian(u) = 1", "boundary: u = 0", notch
    ).singularities
    assert (edge.axes, edge.exponent) == ([0, 2], pytest.approx(2 / 3))


@pytest.mark.parametrize(("lid", "expected"), [("4*x*(1 - x)", 1), ("1", 0), ("16*x^2*(1 - x)^2", None)])
def test_cavity_corners_depend_on_the_lid_profile(lid, expected):
    equations = "p_x = laplacian(u), p_y = laplacian(v), u_x + v_y = 0"
    problem = scale_problem(SQUARE, equations, f"y = 1: [u = {lid}, v = 0], {OTHER_SIDES}: u = v = 0", fields="u, v, p")
    assert list_wedges(problem) == ([] if expected is None else [(0, 1, expected), (1, 1, expected)])


def test_only_the_inner_ball_of_an_annulus_gets_multipoles():
    shapes = "{a: {kind: ball, center: [0.5, 0.5], radius: 0.5}, b: {kind: ball, center: [0.4, 0.5], radius: 0.1}}"
    problem = scale_problem(SQUARE, "laplacian(u) = 1", "boundary: u = 0", f"shapes: {shapes}, region: a and not b")
    [hole] = problem.stack_layouts[0].singular_features
    assert [*hole.center, *hole.axis_scales] == pytest.approx([0.4, 0.5, 10, 10])


def test_branch_cut_stays_inside_a_hole():
    hole = "shapes: {hole: {kind: box, low: [0.4, 0.3], high: [0.5, 0.7]}}, region: not hole"
    wedges = scale_problem(SQUARE, "laplacian(u) = 1", "boundary: u = 0", hole).singularities
    poles = np.array([wedge.corner + wedge.features[0].pole for wedge in wedges])
    assert len(poles) == 4 and (abs(poles - [0.45, 0.5]) < [0.04, 0.19]).all()


@pytest.mark.parametrize(
    ("equation", "conditions", "expected"),
    [
        ("u_t = u_xx", "t = 0: u = x, boundary: u = 0", [(1, 0)]),
        ("u_t = u_xx", "t = 0: u = 1, x = 0: u_x = 0, x = 1: u_n = -u", [(1, 1)]),
        ("u_t = u_xx", "t = 0: 'u = where(x < 0.25, 1, 0)', boundary: u_n = 0", [(0.25, 0)]),
        ("u_t = u_xx", "t = 0: u = sin(pi*x), boundary: u = 0", []),
        ("u_t = -u_x", "t = 0: u = 1, x = 0: u = 0", []),
        ("u_tt = u_xx", "t = 0: [u = 1, u_t = 0], boundary: u = 0", []),
    ],
)
def test_initial_layers_are_found_where_initial_values_conflict(equation, conditions, expected):
    problem = scale_problem(SLAB, equation, conditions)
    assert [(layer.frame.origin[1], layer.exponent) for layer in problem.singularities] == expected
    assert not problem.corners


@pytest.mark.parametrize(
    ("equation", "conditions", "declarations", "expected"),
    [
        ("u_t = 2*u_xx", "t = 0: 'u = abs(x - 0.25)'", "", [(0, 0.25, 0.4)]),
        ("u_t + x*u_xx = 0", "t = 0.2: 'u = max(x - 0.5, 0)'", "", [(1, 0.5, -0.1)]),
        ("u_t = u_xx", "t = 0: u = x*(1 - x)", "periodic: [x]", [(0, 0, 0.2)]),
        ("u_t = u_xx", "t = 0: u = sin(2*pi*x)", "periodic: [x]", []),
        ("u_t = k^3*u_xx", "t = 0: u = x*(1 - x)", "periodic: [x], parameters: {k: {range: [1, 4]}}", []),
        ("u_t = (1 + u^2)*u_xx", "t = 0: u = x*(1 - x)", "periodic: [x]", []),
    ],
)
def test_kinks_get_features_with_the_local_diffusivity(equation, conditions, declarations, expected):
    walls = "" if declarations else ", boundary: u_xx = 0"
    layouts = scale_problem(SLAB, equation, conditions + walls, declarations).stack_layouts
    kinks = [features for layout in layouts for features in layout.singular_features]
    actual = [(*kink.origin, kink.axis_scales[0] / kink.axis_scales[1] ** 2) for kink in kinks]
    assert np.ravel(actual) == pytest.approx(np.ravel(expected))


def test_kink_features_follow_the_diffusivity_of_a_family():
    declarations = "periodic: [x], parameters: {k: {range: [1, 5]}}"
    text = write_spec("{x: [0, 1], t: [0, 0.002]}", "u_t = k*u_xx", "t = 0: u = x*(1 - x)", declarations)
    solution = train_text(text, "training.steps=15", "model.width=8", "model.depth=2").load_solution()
    k = np.array([1, 2.5, 5])
    assert solution(x=0, t=1e-5, k=k) == pytest.approx(2 * np.sqrt(1e-5 * k / np.pi) - 2e-5 * k, abs=2e-5)


def test_periodic_kink_is_resolved_from_the_start():
    text = write_spec("{x: [0, 1], t: [0, 0.01]}", "u_t = u_xx", "t = 0: u = x*(1 - x)", "periodic: [x]")
    solution = train_text(text, "training.steps=15", "model.width=8", "model.depth=2").load_solution()
    t = np.array([1e-7, 1e-5, 1e-2])
    assert solution(x=0, t=t) == pytest.approx(2 * np.sqrt(t / np.pi) - 2 * t, abs=2e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        (SQUARE, "laplacian(u) = 1", "boundary: u = 0", NOTCH),
        ("{x: [0, 1], t: [0, 300]}", "u_t = u_xx", "t = 0: u = 1, boundary: u = 0"),
        (
            "{x: [-1, 1], y: [-1, 1], t: [0, 1]}",
            "u_t = laplacian(u)",
            "t = 0: u = 1, boundary: u = 0",
            "shapes: {disk: {kind: ball, center: [0, 0], radius: 1}}, region: disk",
        ),
    ],
)
def test_graded_points_stay_on_their_locations_and_approach_the_singularity(arguments):
    problem = scale_problem(*arguments)
    rng = np.random.default_rng(0)
    for block in problem.blocks:
        domain = BlockSamplingDomain(problem.transform, block, TaskSet.from_system(problem.system, True), None)
        uniform = domain.sample_uniform(np.zeros(1000, dtype=int), rng)
        points, is_moved = grade_points(problem.singularities, block, uniform, domain.contains_points, rng)
        assert domain.contains_points(points).all()
        distances = np.min([item.compute_distances(points.unit_coordinates) for item in problem.singularities], axis=0)
        assert (distances[is_moved] < 0.01).sum() > 10


def test_singular_solution_of_the_l_shape_is_resolved():
    exact = "((x - 0.5)^2 + (y - 0.5)^2)^(1/3)*cos(2/3*atan2(1 - x - y, y - x))"
    text = write_spec(SQUARE, LAPLACE, f"notch: u = 0, walls: 'u = {exact}'", NOTCH)
    solution = train_text(text, "training.steps=24", "model.width=6", "model.depth=2").load_solution()
    radii = np.array([1e-3, 1e-2, 0.3])
    assert solution(x=0.5 - radii, y=0.5) == pytest.approx(radii ** (2 / 3) * np.cos(np.pi / 6), abs=2e-4)


def test_quenched_slab_is_resolved_from_the_start():
    text = write_spec("{x: [0, 1], t: [0, 0.01]}", "u_t = u_xx", "t = 0: u = 0, x = 0: u = 1, x = 1: u = 0")
    solution = train_text(text, "training.steps=24", "model.width=6", "model.depth=2").load_solution()
    t = np.array([1e-7, 1e-5, 1e-2])
    assert solution(x=np.sqrt(t), t=t) == pytest.approx(np.full(3, erfc(0.5)), abs=1e-3)
