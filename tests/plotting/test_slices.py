import numpy as np
import pytest

from pinnspec.errors import InputError
from pinnspec.plotting import (
    SlicePlotter,
    SliceSpec,
    choose_equation,
    evaluate_slice,
    find_vector_fields,
    make_comparison_panels,
    make_solution_panels,
    make_vector_panel,
)
from pinnspec.plotting.domain_panels import compute_subdomain_masks, sample_location_markers
from pinnspec.plotting.slices import SliceGrid
from pinnspec.plotting.solution_plot import plot_solution
from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import load_text

PLATE = """\
problem:
  domain: {x: [0, 4], y: [0, 2], t: [0, 1]}
  shapes:
    hole: {kind: ball, center: [1, 1], radius: r}
  region: not hole
  parameters:
    r: {range: [0.2, 0.6]}
  fields: [u]
  equations:
    - u_t = laplacian(u)
  conditions:
    t = 0: u = 0
    walls: u = 0
    hole: u = 1
"""
RING = """\
problem:
  domain: {x: [0, 2*pi], t: [0, 1]}
  periodic: [x]
  fields: [u]
  equations: [u_t = a*u_xx]
  conditions: {t = 0: u = b*sin(x)}
  reference: {solver: spectral}
"""
EXACT_REFERENCE = "  reference: {exact: {u: x + 10*y}}\n"
PLANE = SliceSpec(axes=(0, 1), point=(0, 0, 0.5), parameters=(0.5,))


class MockSolution:
    """Each keyword is a field, as a function of the inputs."""

    def __init__(self, error_solution=None, **functions):
        self.error_solution = error_solution
        self._functions = functions

    def evaluate(self, columns, expressions=()):
        return {name: function(**columns) for name, function in self._functions.items()}

    def get_error_solution(self):
        return self.error_solution

    def residuals(self, columns):
        return {"heat": columns["x"] * 0}


LINEAR = MockSolution(u=lambda x, y, t, r: x + 10 * y + 100 * t + 1000 * r)


def make_problem(text, **tables):
    return build_problem(load_text(text, files={f"{name}.csv": table.encode() for name, table in tables.items()}))


def test_plane_has_y_in_its_rows_and_is_masked_in_the_hole_of_its_task():
    data = evaluate_slice(make_problem(PLATE + EXACT_REFERENCE), LINEAR, PLANE)
    x, y = np.meshgrid(*data.grid.ticks)
    in_hole = np.hypot(x - 1, y - 1) < 0.5
    np.testing.assert_allclose(data.fields["u"], np.where(in_hole, np.nan, x + 10 * y + 550))
    np.testing.assert_allclose(data.reference["u"], np.where(in_hole, np.nan, x + 10 * y))


def test_reference_is_masked_where_its_field_is_undefined():
    solution = MockSolution(u=lambda x, **_: np.where(x > 3, np.nan, x))
    data = evaluate_slice(make_problem(PLATE + EXACT_REFERENCE), solution, PLANE)
    assert np.array_equal(np.isnan(data.reference["u"]), np.isnan(data.fields["u"]))


@pytest.mark.parametrize(
    ("constants", "parameters"),
    [
        ("define: {a: 0.3, b: 2}", ()),
        ("define: {b: 2}\n  parameters: {a: [0, 1]}", (0.3,)),
        ("parameters: {a: [0, 1], b: [1, 3]}", (0.3, 2)),
    ],
)
def test_solver_gives_the_reference_at_the_chosen_parameters(constants, parameters):
    solution = MockSolution(u=lambda x, **_: 0 * x)
    data = evaluate_slice(make_problem(f"{RING}  {constants}\n"), solution, SliceSpec((0,), (0, 1), parameters))
    np.testing.assert_allclose(data.reference["u"], 2 * np.exp(-0.3) * np.sin(data.grid.ticks[0]), atol=1e-6)


def test_line_through_the_hole_has_a_gap_and_one_inside_it_is_empty():
    problem = make_problem(PLATE)
    data = evaluate_slice(problem, LINEAR, SliceSpec((0,), (0, 1, 0), (0.25,)))
    gap = data.grid.ticks[0][np.isnan(data.fields["u"])]
    assert (gap.min(), gap.max()) == pytest.approx((0.75, 1.25), abs=0.01)
    assert evaluate_slice(problem, LINEAR, SliceSpec((2,), (1, 1, 0), (0.25,))).fields == {}


def test_file_is_shown_at_its_points_on_the_slice_and_only_for_its_tasks():
    table = "x,y,t,r,u\n3,1,0.5,0.5,560\n3,1,0.9,0.5,1\n2,1,0.5,0.3,1\n"
    problem = make_problem(PLATE + "  reference: {file: table.csv}\n  data: [{file: table.csv}]\n", table=table)
    data = evaluate_slice(problem, LINEAR, PLANE)
    for values, expected in ((data.reference, 560), (data.measurements, 560), (data.errors, 3)):
        assert values["u"].to_dict("records") == [{"x": 3, "y": 1, "value": expected}]
    assert evaluate_slice(problem, LINEAR, SliceSpec((0, 1), (0, 0, 0.5), (0.4,))).reference == {}


@pytest.mark.parametrize("reference", ["{exact: {u: x + 10*y}}", "{file: table.csv}"])
def test_gauge_field_is_drawn_at_the_mean_of_the_reference(reference):
    text = PLATE.partition("  equations")[0] + f"  equations: [u_x = 1]\n  reference: {reference}\n"
    data = evaluate_slice(make_problem(text, table="x,y,t,r,u\n3,1,0.5,0.5,13\n2,2,0.5,0.5,22\n"), LINEAR, PLANE)
    x, y = np.meshgrid(*data.grid.ticks)
    assert data.mean_aligned_fields == ["u"]
    np.testing.assert_allclose(data.fields["u"], np.where(data.grid.mask, x + 10 * y, np.nan))


def test_conditions_are_drawn_at_their_locations():
    problem = make_problem(PLATE)
    markers, projected_names = sample_location_markers(problem, SliceGrid(problem, PLANE))
    hole, walls = (markers[markers["series"] == name] for name in ("hole", "walls"))
    np.testing.assert_allclose(np.hypot(hole["x"] - 1, hole["y"] - 1), 0.5)
    assert (walls["x"].isin([0, 4]) | walls["y"].isin([0, 2])).all()
    assert projected_names == ["t = 0"]


@pytest.mark.parametrize("reference", ["", EXACT_REFERENCE])
def test_diverged_solution_does_not_stretch_the_shared_scales(reference):
    problem = make_problem(PLATE + reference)
    solutions = {"good": lambda x, y, **_: x + 10 * y + 1e-3, "diverged": lambda x, **_: 1e12 * x}
    slices = {name: evaluate_slice(problem, MockSolution(u=function), PLANE) for name, function in solutions.items()}
    solution_row, error_row = make_comparison_panels(SlicePlotter(slices["good"].grid), slices, "u")

    def get_scale_maximum(panel):
        return panel.chart.to_dict()["layer"][-1]["encoding"]["color"]["scale"]["domain"][-1]

    assert get_scale_maximum(solution_row[1]) == pytest.approx(24, abs=0.2)
    assert "exceeds" in solution_row[1].caption
    assert [get_scale_maximum(panel) for panel in error_row] == pytest.approx([1e-3] * 2 * bool(reference))


def test_arrows_point_along_the_vector_field():
    problem = make_problem(PLATE.replace("[u]", "[u, v]").replace("  conditions", "    - v = u\n  conditions"))
    assert list(find_vector_fields(problem)) == ["(u, v)", "grad(u)", "grad(v)"]
    rotation = MockSolution(u=lambda y, **_: 1 - y, v=lambda x, **_: x - 1)
    arrows = make_vector_panel(problem, rotation, PLANE, "(u, v)", 480).chart.layer[1].data
    angles = np.radians(arrows["angle"])  # Clockwise from up.
    directions = np.sin(angles) + 1j * np.cos(angles)
    radii = arrows["x"] - 1 + 1j * (arrows["y"] - 1)
    np.testing.assert_allclose(directions, 1j * radii / np.abs(radii), atol=1e-9)


def test_complex_field_has_a_modulus_and_an_argument():
    text = "problem:\n  domain: {x: [0, 1]}\n  fields: [{name: p, complex: true}]\n  equations: [p_x = i*p]\n"
    problem = make_problem(text + "  conditions: {x = 0: p = 2}\n  reference: {exact: {p: 2*exp(i*x)}}\n")
    solution = MockSolution(**{"re(p)": lambda x: 3 * np.cos(x), "im(p)": lambda x: 3 * np.sin(x)})
    data = evaluate_slice(problem, solution, SliceSpec((0,), (0,), ()))
    np.testing.assert_allclose(data.fields["arg(p)"], data.grid.ticks[0], atol=1e-12)
    np.testing.assert_allclose([data.fields["abs(p)"], data.errors["abs(p)"] + 2], 3)


def test_plot_chooses_the_slice_from_the_fixed_values():
    chart = plot_solution(make_problem(PLATE + EXACT_REFERENCE), LINEAR, None, None, ["error"], {"y": 1.9}).to_dict()
    (panel,) = chart["concat"]
    assert panel["title"] == {"text": ["Absolute error of u"], "subtitle": ["y = 1.9, r = 0.4"]}
    assert [panel["encoding"][channel]["title"] for channel in "xy"] == ["x", "t"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("w", None, None, {}), "field must be one of u"),
        ((None, "z", None, {}), "axes must be"),
        ((None, "x", None, {"x": 1}), "axes must be"),
        ((None, None, "error", {}), "panels must be among solution, residual"),
        ((None, None, None, {"nu": 1}), "no input nu"),
        ((None, None, None, {"t": [0, 1]}), "one finite number"),
        ((None, "t", None, {"x": 1, "y": 1}), "outside the region"),
    ],
)
def test_plot_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        plot_solution(make_problem(PLATE), LINEAR, *arguments)


def test_estimated_error_is_the_difference_from_the_improved_solution():
    solution = MockSolution(MockSolution(u=lambda x, **_: x), u=lambda x, y, **_: x + 1e-3 * y)
    problem = make_problem(PLATE)
    data = evaluate_slice(problem, solution, PLANE)
    expected = np.where(data.grid.mask, 1e-3 * data.grid.ticks[1][:, None], np.nan)
    np.testing.assert_allclose(data.estimated_errors["u"], expected, atol=1e-12)
    assert plot_solution(problem, solution, None, None, "estimated-error", {}).to_dict()["concat"]


def test_arbitrary_constant_of_a_gauge_field_is_neither_an_error_nor_a_difference_between_runs():
    problem = make_problem("problem:\n  domain: {x: [0, 1]}\n  fields: [u]\n  equations: [u_x = 1]\n")
    improved = MockSolution(u=lambda x: x + 1e7)
    solutions = {"a": MockSolution(improved, u=lambda x: 1.5 * x), "b": MockSolution(improved, u=lambda x: x + 1e3)}
    slices = {name: evaluate_slice(problem, item, SliceSpec((0,), (0,), ())) for name, item in solutions.items()}
    x = slices["a"].grid.ticks[0]
    np.testing.assert_allclose(slices["a"].estimated_errors["u"], (x - 0.5) / 2, atol=1e-6)
    ((panel, _),) = make_comparison_panels(SlicePlotter(slices["a"].grid), slices, "u")
    np.testing.assert_allclose(panel.chart.layer[0].data["y"], np.r_[1.5 * (x - 0.5), x - 0.5], atol=1e-9)
    assert "zero mean" in panel.caption


@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_fields_in_adjacent_regions_are_drawn_together_with_matching_residuals(axes):
    problem = make_problem(
        "problem:\n  domain: {x: [0, 1], y: [0, 1]}\n"
        "  fields: [{name: A, region: x < 0.4}, {name: B, region: x > 0.4}, C]\n"
        "  equations: [B_x = 1, A_x = 1, C = 0]\n  conditions: {x = 0: A = 0, x = 0.4: B = A + 1}\n"
    )
    solution = MockSolution(
        A=lambda x, y: np.where(x <= 0.4, x, np.nan),
        B=lambda x, y: np.where(x >= 0.4, x + 1, np.nan),
        C=lambda x, y: 9 * y,
    )
    data = evaluate_slice(problem, solution, SliceSpec(axes, (0, 0.5), ()))
    data.residuals = {"first": data.fields["B"], "second": data.fields["A"], "third": data.fields["C"]}
    assert [choose_equation(problem, data, name) for name in "ABC"] == ["second", "first", "third"]
    _, panel = make_solution_panels(SlicePlotter(data.grid), data, "B", None)
    assert panel.title == "Solution A, B"
    points = panel.chart.layer[-1].data.dropna().query("abs(x - 0.4) > 1e-9")
    np.testing.assert_allclose(points["value" if len(axes) == 2 else "y"], points["x"] + (points["x"] > 0.4))
    assert len(make_solution_panels(SlicePlotter(data.grid), data, "C", None)) == 1
    assert list(compute_subdomain_masks(problem, data.grid)) == ["region of A, C", "region of B, C"]
