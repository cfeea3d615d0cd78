"""Where the commands write: output files, and standard output in a legacy encoding."""

import io
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from tests.runner.support import invoke_cli, write_spec

import pinnspec
from pinnspec import cli
from pinnspec_storage import Store

SPEC = """
problem:
  domain: {t: [0, 1]}
  fields: [θ]
  equations: [θ_t = -θ]
  conditions: {t = 0: θ = 1}
  data: [readings.csv]
model: {kind: pinn, width: 4, depth: 1, max_width: 4}
training: {steps: 1, device: cpu}
"""


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("output")
    write_spec(directory, "t,θ\n0.5,0.6065\n", "readings.csv")
    write_spec(directory, "t\n0.25\n0.75\n", "points.csv")
    pinnspec.run(write_spec(directory, SPEC, "spec.yaml"), store=Store(directory / "store"))
    return directory


@pytest.fixture(autouse=True)
def working_directory(trained_directory, home, monkeypatch):
    monkeypatch.setenv("PINNSPEC_HOME", str(trained_directory / "store"))
    monkeypatch.chdir(trained_directory)


@pytest.mark.parametrize(
    ("command", "name", "cause"),
    [
        ("predict latest points.csv", "spec.yaml", "suffix selects the format"),
        ("predict latest points.csv", "points.csv", "is an input"),
        ("predict latest points.csv", "readings.csv", "is an input"),
        ("export latest", "readings.csv", "is an input"),
    ],
)
def test_inputs_are_never_overwritten(trained_directory, command, name, cause):
    content = (trained_directory / name).read_bytes()
    assert cause in invoke_cli(*command.split(), "--output", name, status=2).stderr
    assert (trained_directory / name).read_bytes() == content


def test_predict_maps_columns_and_writes_the_format_of_the_suffix(tmp_path):
    points = write_spec(tmp_path, "a 0.25\nb 0.75\n", "headerless.txt")
    invoke_cli("predict", "latest", points, "--column", "t=2", "--output", tmp_path / "answers.xlsx")
    assert (tmp_path / "answers.xlsx").read_bytes().startswith(b"PK")
    invoke_cli("predict", "latest", tmp_path / "answers.xlsx", "--output", tmp_path / "answers.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "answers.npz")), pinnspec.predict("latest", "points.csv"))


@pytest.mark.parametrize("command", ["predict latest points.csv", "check spec.yaml", "show latest --spec"])
def test_redirected_output_is_utf8_in_a_cp1252_locale(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["pinnspec", *command.split()])
    for name in ("gc", "logging"):  # `main` configures them for the whole process.
        monkeypatch.setattr(cli, name, Mock())
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    stdout.flush()
    assert "θ" in stdout.buffer.getvalue().decode("utf-8")
