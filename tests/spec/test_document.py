import subprocess
import sys

import pytest

from pinnspec.errors import InputError
from pinnspec.spec.document import dump_spec, load, load_text
from pinnspec.spec.examples import find_examples
from pinnspec.spec.schema import build_json_schema
from pinnspec.spec.sweeps import expand_sweep

HEAT = """\
problem:
  domain:
    x: [0, 1]
    t: [0, 1]
  fields: [u]
  define:
    nu: 1e-3
  equations:
    - u_t = nu*u_xx
  conditions:
    t = 0: u = sin(pi*x)
    boundary: u = 0
"""
WITH_DATA = HEAT + "  data:\n    - file: readings.csv\n"


def get_first_diagnostic(text, directory=None, **options):
    with pytest.raises(InputError) as error:
        load_text(text, directory=directory, **options)
    return error.value.remarks[0]


def test_load_applies_defaults_and_records_line_numbers():
    document = load_text(HEAT, file="models/rod.yaml")
    assert (document.spec.name, document.spec.model.kind, document.spec.problem.define) == ("rod", "auto", {"nu": 1e-3})
    assert (
        str(document.make_diagnostic(("problem", "conditions", "boundary", 0, "equation"), "Hm."))
        == "models/rod.yaml:12: Hm."
    )


@pytest.mark.parametrize(
    ("canonical", "alternative"),
    [
        ("fields: [u]", "Fields: u"),
        ("fields: [u]", "fields: {u: }"),
        ("equations:\n    - ", "equations: "),
        ("- u_t = nu*u_xx", "- {Equation: u_t = nu*u_xx}"),
        ("    t = 0: u = sin(pi*x)\n    boundary", "    - t = 0: u = sin(pi*x)\n    - boundary"),
        ("x: [0, 1]\n    t: [0, 1]", "x: &unit [0, 1]\n    t: *unit"),
        ("  define:", "  periodic:\n  reference:\n  define:"),
        ("problem:", "---\nmodel:\nPROBLEM:"),
        ("\n", "\r\n"),
        (" ", "\N{NO-BREAK SPACE}"),
    ],
)
def test_alternative_syntax_loads_to_equal_spec(canonical, alternative):
    assert load_text(HEAT.replace(canonical, alternative)).spec == load_text(HEAT).spec


def test_kinds_and_keys_ignore_case_and_separators():
    spec = load_text(
        HEAT + "Model: Hyper\ntasks: self_paced\ntraining: {Optimiser: [ADAM, L-BFGS], max-seconds: 3}"
    ).spec
    kinds = [spec.model.kind, spec.tasks.kind, *(stage.kind for stage in spec.training.stages)]
    assert (kinds, spec.training.max_seconds) == (["hyper", "self-paced", "adam", "lbfgs"], 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_encodings_are_decoded(tmp_path, encoding):
    text = HEAT.replace("nu", "ν")
    (tmp_path / "rod.yaml").write_bytes(text.encode(encoding))
    assert load(tmp_path / "rod.yaml").text == text


def test_invalid_encoding_reports_line(tmp_path):
    (tmp_path / "rod.yaml").write_bytes((HEAT + "# 20 °C").encode("latin-1"))
    with pytest.raises(InputError, match=r"rod\.yaml:13: .*UTF-8"):
        load(tmp_path / "rod.yaml")


@pytest.mark.parametrize(
    ("appended_text", "cause"),
    [
        ("modle: pinn", "Did you mean `model`"),
        ("model: hyperr", "Did you mean `hyper`"),
        ("model: {kind: mad, latnt: 3}", "Did you mean `latent`"),
        ("model: {kind: pinn, latent: 3}", "option of the kind `mad`"),
        ("model: {kind:pinn}", "space after the colon"),
        ("model: {activation: tan}", "Did you mean `tanh`"),
        ("periodic: [x]", "belongs under `problem`"),
        ("max_seconds: 10", "belongs under `training`"),
        ("  seed: 1", "top level"),
        ("points: {count: 0}", "greater than or equal to 1"),
        ("points: {count: true}", "not true or false"),
        ("points: {count: 2.5}", "an integer"),
        ("training: {max_seconds: .nan}", "finite"),
        ("training: {optimizer: [adam, sgd]}", "no kind `sgd`"),
        ("training: {optimizer: {kind: adam, learning_rat: 1}}", "Did you mean `learning_rate`"),
        ("training: {optimizer: {learning_rate: 1}}", "needs a `kind`"),
        ("training: {device: gpu}", "`cuda`"),
        ("  shapes: {a: {kind: circle, radius: 1}}", "`polygon`, `cylinder` or `mesh`"),
        ("  shapes: {a: {kind: ball, radius: 1}}", "`problem.shapes.a.center` is missing"),
        ("  parameters: {scale: {range: [1, 2], trian: 3}}", "Did you mean `train`"),
        ("  parameters: {a: [1, 2, 3]}", "two bounds"),
        ("  reference: {solver: spectral, file: a.csv}", "exactly one"),
        ("  unknowns: [D]", "as in `D: {initial: 0.1}`"),
        ("  reference: {exact: sin(x)}", "as in `u: sin(x)`"),
        ("  periodic: true", "as in `periodic: [x]`"),
        ("    x = 1: 0", "as in `u = 0`"),
        ("    x = 1: [u = max(t, 0)]", "put quotes"),
        ("    boundary: u_x = 0", "given twice, first on line 12. Write the location once, with a list"),
        ("Problem: other.yaml", "given twice"),
        ("\tseed: 1", "not tabs"),
        ("seed: [1", "Close each bracket"),
        ("seed: !!python/object/apply:os.getpid []", "an integer"),
        ("seed: !!python/name:os.getpid ''", "tag"),
        ("seed: " + "9" * 5000, "too large"),
        ("seed: \x00", "U+0000"),
        ("seed: " + "[" * 500 + "]" * 500, "nested"),
        ("seed: &loop [*loop]", "refers to itself"),
        ("sweep: {a: &a [1,1,1,1,1,1,1,1,1], b: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a], c: &c [*b,*b,*b,*b,*b,*b,*b,*b,*b], "
         "d: [*c,*c,*c,*c,*c,*c,*c,*c,*c]}", "aliases expanded"),
        ("  data: missing.csv", "`missing.csv` was not given"),
    ],
    ids=lambda value: repr(value[:30]),
)  # fmt: skip
def test_errors_report_file_line_and_cause(appended_text, cause):
    diagnostic = get_first_diagnostic(HEAT + appended_text)
    assert (diagnostic.file, diagnostic.line) == ("spec.yaml", 13)
    assert cause in diagnostic.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ("x,t\n1,2", "not a spec"), ("#" * 200_000, "too large"), (f"a: [{'1,' * 6000}]", "too large")],
    ids=["empty", "table", "long", "many values"],
)
def test_non_spec_text_is_rejected(text, cause):
    assert cause in get_first_diagnostic(text).message


def test_uncommented_title_gets_hint():
    assert "put # before a title" in get_first_diagnostic("Heat in a rod\n\n" + HEAT).message


def test_overrides_set_append_and_delete_values():
    overrides = ["model=hyper", "model.width=20", "problem.define.nu=0.1/pi", "problem.domain.x[1]=2", "seed = 3"]
    overrides += ["training.optimizer=[adam, lbfgs]", "training.optimizer.0.steps=5", "problem.equations.0.weight=2"]
    overrides += ["problem.equations.1=u_x = 0", "problem.conditions.boundary=null"]
    document = load_text(HEAT, overrides=overrides)
    spec = document.spec
    problem = spec.problem
    assert (spec.model.kind, spec.model.width, spec.seed, spec.training.stages[0].steps) == ("hyper", 20, 3, 5)
    assert (problem.define, problem.domain["x"], list(problem.conditions)) == ({"nu": "0.1/pi"}, (0, 2), ["t = 0"])
    assert [(entry.equation, entry.weight) for entry in problem.equations] == [("u_t = nu*u_xx", 2), ("u_x = 0", 1)]
    assert (document.text, document.overrides) == (HEAT, tuple(overrides))


def test_kind_override_keeps_shared_options():
    model = load_text(HEAT + "model: {kind: mad, latent: 4, width: 9}", overrides=["model.kind=hyper"]).spec.model
    assert (model.kind, model.width) == ("hyper", 9)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("seed", "KEY=VALUE"),
        ("points.cuont=3", "--set points.cuont: .*Did you mean `count`"),
        ("points.count=many", "--set points.count: .*an integer"),
        ("problem.equations.5=u = 0", "no entry 5"),
        ("problem.define.nu.value=1", "single value"),
        ("seed=[1", "--set seed: .*not valid YAML"),
    ],
)
def test_invalid_overrides_are_rejected(override, cause):
    with pytest.raises(InputError, match=cause):
        load_text(HEAT, overrides=[override])


@pytest.fixture
def spec_directory(tmp_path):
    (tmp_path / "work" / "base").mkdir(parents=True)
    (tmp_path / "work" / "base" / "rod.yaml").write_text(WITH_DATA + "seed: 9\n")
    (tmp_path / "work" / "base" / "readings.csv").write_text("x,t,u\n")
    (tmp_path / "work" / "study.yaml").write_text("problem: base/rod.yaml\nmodel: mad\n")
    (tmp_path / "private.csv").write_text("private")
    return tmp_path / "work"


def test_included_problem_keeps_its_files_and_line_numbers(spec_directory):
    document = load(spec_directory / "study.yaml", ["problem.define.nu=2"])
    assert (document.spec.name, document.spec.seed, document.spec.problem.define) == ("study", 0, {"nu": 2})
    assert document.files["readings.csv"] == b"x,t,u\n"
    assert str(document.make_diagnostic(("problem", "equations", 0), "Hm.")) == "base/rod.yaml:9: Hm."
    reloaded = load_text(document.text, file="study.yaml", overrides=document.overrides, files=document.files)
    assert reloaded.spec == document.spec


def test_an_example_can_be_included_by_name():
    document = load_text("problem: inverse_heat")
    assert document.spec.problem == load("inverse_heat").spec.problem
    assert set(document.files) == {"inverse_heat", "inverse_heat_readings.csv"}


def test_circular_include_is_rejected():
    assert "circular" in get_first_diagnostic("problem: a.yaml", files={"a.yaml": b"problem: a.yaml"}).message


@pytest.mark.parametrize("name", ["../private.csv", "link.csv", "{directory}/../private.csv"])
def test_load_text_rejects_files_outside_directory(spec_directory, name):
    (spec_directory / "link.csv").symlink_to(spec_directory.parent / "private.csv")
    text = WITH_DATA.replace("readings.csv", name.format(directory=spec_directory))
    assert "outside the folder" in get_first_diagnostic(text, spec_directory).message
    assert "was not given" in get_first_diagnostic(text).message


def test_missing_file_error_suggests_closest_name(spec_directory):
    diagnostic = get_first_diagnostic(WITH_DATA.replace("readings", "base/reading"), spec_directory)
    assert (diagnostic.line, "Did you mean `readings.csv`" in diagnostic.message) == (14, True)


@pytest.mark.parametrize("name", find_examples())
def test_a_dump_loads_to_an_equal_spec(name):
    document = load(name)
    assert load_text(dump_spec(document.spec), files=document.files).spec == document.spec
    assert find_examples()[name].summary


def test_unknown_example_error_suggests_closest_name():
    with pytest.raises(InputError, match="Did you mean `burgers`"):
        load("burger")


def test_sweep_expands_to_all_combinations():
    text = HEAT + "sweep:\n  model: {kind: [pinn, hyper]}\n  seed: [0, 1]\n  training.optimizer: [[adam, lbfgs]]\n"
    combinations = expand_sweep(load_text(text))
    specs = [load_text(text, overrides=overrides).spec for overrides in combinations]
    assert combinations[1][:2] == ("model.kind=pinn", "seed=1")
    assert [(s.model.kind, s.seed, len(s.training.stages)) for s in specs] == [
        (kind, seed, 2) for kind in ("pinn", "hyper") for seed in (0, 1)
    ]
    assert len(expand_sweep(load_text(text, overrides=["seed=5"]))) == 2
    assert len(expand_sweep(load_text(text, overrides=["sweep.points.count=[1, 2, 3]"]))) == 12
    assert expand_sweep(load_text(HEAT)) == [()]


def test_the_json_schema_accepts_the_bundled_specs():
    import jsonschema
    from ruamel.yaml import YAML

    validator = jsonschema.Draft202012Validator(build_json_schema())
    for example in find_examples().values():
        validator.validate(YAML(typ="safe").load(example.path))
    validator.validate(YAML(typ="safe").load(HEAT + "model: {width: 3}\ntasks: dats\ntraining: {optimizer: [adam]}"))
    assert not validator.is_valid({"problem": "a.yaml", "modle": "pinn"})


def test_spec_package_does_not_import_numerical_libraries():
    code = "import sys, pinnspec.spec.sweeps; print({'torch', 'sympy', 'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
