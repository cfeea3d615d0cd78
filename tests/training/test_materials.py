"""Problems with several materials, against closed-form solutions."""

import numpy as np
import pytest
import torch
from tests.problems import make_problem, train_text

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.spec.document import load, load_text
from pinnspec.training.events import Checkpoint

SMALL = ("model.width=4", "model.depth=2", "points.count=120")
LINE = "domain: {x: [0, 1]}"
SQUARE = "domain: {x: [0, 1], y: [0, 1]}"
ROD_FIELDS = "fields: [{name: a, region: x < 0.5}, {name: b, region: x > 0.5}]"
ROD = f"{LINE}; {ROD_FIELDS}; equations: [a_xx = 0, b_xx = 0]"
ROD_ENDS = "x = 0: a = 0; x = 1: b = 1"


def write_spec(entries, conditions):
    lines = ["problem:", *(f"  {entry}" for entry in entries.split("; ")), "  conditions:"]
    return "\n".join([*lines, *(f"    {entry}" for entry in conditions.split("; "))])


def read_example(name):
    return load(name).text


@pytest.mark.parametrize(
    ("entries", "conditions", "x", "expected"),
    [
        pytest.param(
            "define: {k: 2 + sign(x - 0.3)}; equations: diff(k*u_x, x)/k = 0",
            "x = 0: u = 0; x = 1: u = 1.6",
            [0.3, 0.65],
            [0.9, 1.25],
            id="factor outside the derivative",
        ),
        pytest.param(
            "equations: diff(where(0.5 < x < 0.5001, 1e-4, 1)*u_x, x) = 0",
            "x = 0: u = 0; x = 1: u_x = 1",
            [0.5, 0.50005, 1],
            [0.5, 1, 1.9999],
            id="thin layer",
        ),
        pytest.param(
            "equations: diff((1 + mod(floor(4*x), 2))*u_x, x) = 0",
            "x = 0: u = 0; x = 1: u = 0.75",
            [0.25, 0.5, 0.75],
            [0.25, 0.375, 0.625],
            id="laminate",
        ),
        pytest.param(
            "equations: -u_xx = diff(heaviside(x - 0.25), x)", "boundary: u = 0", [0.25], [0.1875], id="point load"
        ),
        pytest.param(
            "equations: diff(where(x < 0.5, 2, 1)*u_xx, x, 2) = 0",
            "x = 0: [u = 0, u_x = 0]; x = 1: [u_xx = 0, u_xxx = -1]",
            [1.0],
            [(7 / 2 + 1) / 24],
            id="stepped beam",
        ),
        pytest.param(
            "periodic: x; equations: diff(where(x < 0.5, 1, 3)*(u_x + 1), x) = 0",
            "x = 0.25: u = 0",
            [0.0, 0.5, 0.75],
            [-0.125, 0.125, 0],
            id="periodic cell",
        ),
    ],
)
def test_coefficient_with_a_jump_gives_the_weak_solution(entries, conditions, x, expected):
    text = write_spec(f"{LINE}; fields: u; {entries}", conditions)
    check(load_text(text))
    solution = train_text(text, "model.width=8", "points.count=200", "training.steps=9").load_solution()
    assert solution(x=np.array(x)) == pytest.approx(expected, abs=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["fibre_composite", "contact_resistance", "l_shaped_plate", "quenched_slab"])
def test_bundled_example_is_solved(name):
    run = train_text(read_example(name), "model.width=8", "model.depth=2", "points.count=400", "training.steps=24")
    assert run.outcome.error < 5e-3


def test_elastic_layers_balance_their_tractions():
    entries = (
        f"{SQUARE}; fields: [u, v]; define: {{mu: 'where(y < 0.5, 1, 4)', U: [u, v]}}; "
        "periodic: x; equations: div(mu*(grad(U) + transpose(grad(U)))) = 0"
    )
    text = write_spec(entries, "y = 0: u = v = 0; y = 1: [u = 1.25, v = 2.5]")
    values = train_text(text, *SMALL, "training.steps=15").load_solution()(x=0.3, y=0.5)
    assert [values["u"], values["v"]] == pytest.approx([1, 2], abs=2e-3)


def test_family_with_a_moving_interface_is_solved_and_exported():
    parameters = "parameters: {a: {range: [0.3, 0.6], train: 3, test: 1}}"
    entries = f"{LINE}; fields: u; {parameters}; equations: diff(where(x < a, 1, 4)*u_x, x) = 0"
    text = write_spec(entries, "x = 0: u = 0; x = 1: u_x = 0.25")
    solution = train_text(text, *SMALL, "points.count=100", "model.kind=pinn", "training.steps=15").load_solution()
    x, a = np.meshgrid(np.linspace(0, 1, 9), [0.3, 0.45])
    expected = np.minimum(x, a) + np.maximum(x - a, 0) / 4
    assert solution(x=x, a=a) == pytest.approx(expected, abs=3e-3)
    exported = torch.export.export(solution.module(), (rows := torch.tensor(np.column_stack([x.ravel(), a.ravel()])),))
    assert exported.module()(rows)[:, 0].numpy() == pytest.approx(solution(x=x, a=a).ravel())


def test_resumed_run_repeats_an_uninterrupted_one():
    text = write_spec(f"{LINE}; fields: u; equations: diff(where(x < 0.5, 1, 4)*u_x, x) = 1", "boundary: u = 0")
    first = train_text(text, *SMALL, "training.steps=3")
    resumed = train_text(first.resolved, "training.steps=6", resume=first.get_events(Checkpoint)[-1].state)
    assert resumed.get_curve("loss") == train_text(text, *SMALL, "training.steps=6").get_curve("loss")[1:]


def test_requested_subdomains_are_joined_smoothly():
    entries = f"{SQUARE}; subdomains: {{x: 2, y: 2}}; fields: u; equations: laplacian(u) + u_x = exp(x + y)*3"
    text = write_spec(entries, "boundary: u = exp(x + y)")
    assert len(check(load_text(text)).geometry.partition.interfaces) == 4
    solution = train_text(text, *SMALL, "points.count=300", "training.steps=9").load_solution()
    x = np.array([0.2, 0.5, 0.51, 0.9])
    assert solution(x=x, y=x[::-1]) == pytest.approx(np.exp(x + x[::-1]), abs=5e-3)


def test_integral_spans_the_subdomains():
    entries = f"{LINE}; fields: u; equations: diff(where(x < 0.5, 1, 2)*u_x, x) = 0"
    text = write_spec(entries, "x = 0: u = 0; x = 1: integral(u) = 0.4375")
    solution = train_text(text, *SMALL, "training.steps=15").load_solution()
    assert solution(x=1.0) == pytest.approx(0.75, abs=3e-3)


def test_fields_on_the_two_sides_of_a_shape_are_joined_along_its_normal():
    entries = (
        f"{SQUARE}; shapes: {{core: {{kind: ball, center: [0.5, 0.5], radius: 0.25}}}}; "
        "define: {s: (x - 0.5)^2 + (y - 0.5)^2}; fields: [{name: a, region: core}, {name: b, region: not core}]; "
        "equations: [laplacian(a) = 4, laplacian(b) = 8]"
    )
    text = write_spec(entries, "walls: b = 2*s; core: [a = b, b_n - a_n = 0.5]")
    check(load_text(text))
    solution = train_text(text, *SMALL, "training.steps=15").load_solution()
    values = solution(x=np.array([0.5, 0.9]), y=0.5)
    assert values["a"] == pytest.approx([0.0625, np.nan], abs=3e-3, nan_ok=True)
    assert values["b"] == pytest.approx([np.nan, 0.32], abs=3e-3, nan_ok=True)
    assert solution.module()(torch.tensor([[0.9, 0.5]], dtype=torch.float64)).isnan().tolist() == [[True, False]]
    assert np.isnan(solution.residuals({"x": 0.9, "y": 0.5})["equation 1"])


@pytest.mark.parametrize(
    ("shapes", "condition", "expected_counts", "expected_area"),
    [
        ("{a: {kind: box, low: [0, 0.2], high: [0.5, 0.6]}}", "a", (2, 1), 0.2),
        ("{a: {kind: polygon, vertices: [[0.1, 0.1], [0.9, 0.1], [0.5, 0.4], [0.1, 0.9]]}}", "a", (2, 1), 0.28),
        (
            "{a: {kind: box, low: [0, 0], high: [0.5, 0.5]}, b: {kind: box, low: [0.5, 0], high: [1, 0.5]}}",
            "a + 2*b",
            (3, 3),
            0.25,
        ),
        ("{a: {kind: ball, center: [0.3, 0.6], radius: 0.003}}", "a", (2, 1), 0),
        ("{}", "(x + 2*y < 1)", (2, 1), 0.25),
    ],
)
def test_partition_follows_the_shapes(shapes, condition, expected_counts, expected_area):
    entries = f"{SQUARE}; shapes: {shapes}; fields: u; equations: div((1 + {condition})*grad(u)) = 1"
    problem = check(load_text(write_spec(entries, "boundary: u = 0")))
    partition = problem.geometry.partition
    assert (len(partition.subdomains), len(partition.interfaces)) == expected_counts
    assert partition.subdomains[0].volume_fraction == pytest.approx(expected_area, abs=0.03)
    parameters = np.zeros((100, 0))
    for interface in partition.interfaces:
        x, normal = problem.geometry.sample_points(interface.location, parameters, np.random.default_rng(0))
        sides = [partition.find_subdomains(x + step * normal, parameters) for step in (-1e-7, 1e-7)]
        assert (np.transpose(sides) == interface.subdomains).all()


def test_kink_or_switched_source_leaves_one_subdomain():
    entries = f"{LINE}; fields: u; equations: diff((1 + abs(x - 0.5))*u_x, x) = where(x < 0.3, 1, 0)"
    assert not make_problem(write_spec(entries, "boundary: u = 0")).geometry.partition.subdomains


def test_coefficient_outside_the_derivative_gets_a_note():
    entries = f"{LINE}; fields: T; define: {{conductivity: 'where(x < 0.5, 1, 9)'}}; equations: conductivity*T_xx = 1"
    [note] = check(load_text(write_spec(entries, "boundary: T = 0"))).notes
    assert note.line == 5 and "`div(conductivity*grad(T))`" in note.message


@pytest.mark.parametrize(
    ("entries", "conditions", "expected_pattern"),
    [
        (ROD.replace("x > 0.5", "x > 0.6"), ROD_ENDS, r"No equation holds near x = 0\.5"),
        (ROD.replace("x > 0.5", "x > 2"), "x = 0: a = 0", "region of `b` contains no point"),
        (ROD.replace("b_xx = 0", "b_xx = a"), ROD_ENDS, "`b_xx = a` holds nowhere"),
        (f"{ROD}; subdomains: {{x: 3}}", ROD_ENDS, "exclude both `subdomains`"),
        (f"{ROD}; subdomains: {{z: 3}}", ROD_ENDS, "`z`"),
        (ROD, "x = 0: b = 0", "`b = 0` holds nowhere"),
        (ROD, f"{ROD_ENDS}; x = 0.5: a = b", "interface condition is missing.*need 2.*has 1"),
        (ROD, "x = 0: a = 0; x = 0.5: [a = b, a_x = b_x]", "boundary condition on `b` is missing"),
        (ROD.replace("x < 0.5", "a < 0.5"), ROD_ENDS, "region"),
        (
            f"{LINE}; fields: u; equations: u_xx = diff(heaviside(x - 0.5), x, 2)",
            "boundary: u = 0",
            "differentiates a jump",
        ),
        (
            f"{LINE}; fields: u; equations: diff((1 + mod(floor(99*x), 2))*u_x, x) = 1",
            "boundary: u = 0",
            "more than 64",
        ),
        (
            f"{LINE}; fields: u; parameters: {{a: [0.5, 2]}}; equations: diff(where(x < a, 1, 2)*u_x, x) = 1",
            "boundary: u = 0",
            "jumps|vanishes",
        ),
        (
            f"{SQUARE}; fields: w; equations: laplacian(where(x < 0.5, 1, 2)*laplacian(w)) = 1",
            "boundary: [w = 0, w_n = 0]",
            "one spatial dimension only",
        ),
    ],
)
def test_invalid_materials_are_rejected_with_a_line(entries, conditions, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern) as error:
        check(load_text(write_spec(entries, conditions)))
    assert all(diagnostic.line for diagnostic in error.value.remarks)
