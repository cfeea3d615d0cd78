"""What is not supported is rejected with the usual reformulation, and a likely misreading gets a warning."""

import pytest

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.spec.document import load_text


def check_entries(**entries):
    defaults = {"domain": "{x: [0, 1], t: [0, 1]}", "fields": "u", "equations": "u_t = u_xx"}
    entries = defaults | {"conditions": "{boundary: u = 0, t = 0: u = sin(pi*x)}"} | entries
    return check(load_text("problem:\n" + "".join(f"  {key}: {value}\n" for key, value in entries.items())))


@pytest.mark.parametrize(
    ("entries", "line", "advice"),
    [
        ({"domain": "{x: [0, 1 + t], t: [0, 1]}"}, 2, "moving boundaries .* change of coordinates"),
        ({"domain": "{x: [0, s], t: [0, 1]}", "fields": "[u, {name: s, depends: t}]"}, 2, "moving boundaries"),
        ({"shapes": "{rod: {kind: ball, center: [t], radius: 0.1}}"}, 6, "moving boundaries"),
        ({"conditions": "{x = 1 - t/2: u = 0}"}, 5, "moving boundaries"),
        ({"domain": "{x: [0, inf], t: [0, 1]}"}, 2, "infinite bounds .* finite value"),
        ({"domain": "{x: [-.inf, 0], t: [0, 1]}"}, 2, "infinite bounds"),
        ({"domain": "{x: [0, 1], t: [0, ∞]}"}, 2, "infinite bounds"),
        ({"equations": "u_t = u_xx + delta(x - 0.5)"}, 4, "narrow Gaussian"),
        ({"equations": "u_t = u_xx + DiracDelta(x - 0.5)"}, 4, "narrow Gaussian"),
    ],
)
def test_unsupported_feature_gets_a_reformulation(entries, line, advice):
    with pytest.raises(InputError, match=f"spec.yaml:{line}: .*{advice}"):
        check_entries(**entries)


@pytest.mark.parametrize(("coordinates", "warning_count"), [("null", 1), ("cartesian", 0), ("cylindrical", 0)])
def test_cartesian_laplacian_over_r_and_z_gets_a_warning(coordinates, warning_count):
    problem = check_entries(
        domain="{r: [1, 2], z: [0, 1]}",
        equations="laplacian(u) = 1",
        conditions="{boundary: u = 0}",
        coordinates=coordinates,
    )
    assert ["is Cartesian" in note.message and note.line == 4 for note in problem.notes] == [True] * warning_count


def test_full_turn_without_periodic_gets_a_warning():
    problem = check_entries(
        domain="{r: [1, 2], theta: [0, 2*pi]}",
        equations="laplacian(u) = 1",
        conditions="{boundary: u = 0}",
        coordinates="cylindrical",
    )
    assert "periodic: theta" in problem.notes[0].message
