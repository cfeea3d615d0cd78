import pytest
from tests.problems import ODE

from pinnspec.drafts import Draft, DraftValidator


def validate_sweep(root, *lines, text=ODE):
    return DraftValidator(root).validate_draft(Draft(text + "sweep:\n" + "".join(f"  {line}\n" for line in lines)))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("points.cuont: [10, 20]", "cuont"),
        ("points.kind: [rad, nope]", "nope"),
        ("model.kind: [pinn, hyper]", "no `parameters`"),
        ("problem.equations.0: [u_t = -u, u_t = -w]", "w"),
        ("seed: [0, -1]", "seed=-1"),
    ],
)
def test_invalid_swept_value_is_reported_on_its_line(tmp_path, line, expected):
    errors = validate_sweep(tmp_path, "training.steps: [5, 6]", line).errors
    assert {error.line for error in errors} == {ODE.count("\n") + 3}
    assert expected in errors[0].message


def test_combinations_are_checked(tmp_path):
    assert not validate_sweep(tmp_path, "points.kind: [das, aas]", "points.uniform: [0.1, 0.2]").errors
    assert validate_sweep(tmp_path, "points.kind: [das, sobol]", "points.uniform: [0.1, 0.2]").errors


def test_files_that_only_variants_name_are_collected(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("t,u\n0,1\n")
    validation = validate_sweep(tmp_path, "problem.data.0.file: [a.csv, b.csv]", text=ODE + "  data: [{file: a.csv}]\n")
    assert (set(validation.document.files), validation.run_count, validation.errors) == ({"a.csv", "b.csv"}, 2, ())


def test_diagnostics_follow_their_lines_when_the_text_moves(tmp_path):
    validator = DraftValidator(tmp_path)
    text = ODE.replace("-u\n", "-uu\n")
    assert [validator.validate_draft(Draft("\n" * count + text)).errors[0].line for count in (0, 2)] == [5, 7]
