import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import meshio
import numpy as np
import pytest
import xarray
from tests.runner.support import invoke_cli, write_spec

import pinnspec
from pinnspec.errors import InputError
from pinnspec_storage import Store

PLATE = """\
name: plate ν
problem:
  domain: {x: [0, 2*ν], y: [100, 101]}
  shapes:
    hole: {kind: ball, center: [1, 100.5], radius: 0.25}
  region: not hole
  parameters:
    ν: {range: [1, 2], train: 2, test: 1}
  fields: [θ]
  equations:
    - laplacian(θ) = 0
  conditions:
    boundary: θ = 300 + ν*x + y
model: {kind: pinn, width: 6, depth: 1}
points: {kind: random, count: 16, conditions: 16}
training: {steps: 3, device: cpu}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plate")
    store = Store(directory)
    return store, pinnspec.load(pinnspec.run(write_spec(directory, PLATE), store=store), store=store)


@pytest.fixture
def solution(trained, monkeypatch):
    monkeypatch.setenv("PINNSPEC_HOME", str(trained[0].home))
    return trained[1]


def in_hole(x, y):
    return np.hypot(x - 1, y - 100.5) < 0.25


def export_solution(path):
    invoke_cli("export", "latest", "-o", path, "--at", "ν=1.5", "--points", 12, "--expr", "-2*θ")
    return path


def test_csv_has_the_grid_points_in_the_region(solution, tmp_path):
    heading, *rows = export_solution(tmp_path / "plate.csv").read_text(encoding="utf-8").splitlines()
    x, y, nu, theta, doubled = np.loadtxt(rows, delimiter=",").T
    assert heading == "x,y,ν,θ,'-2*θ"
    assert len(rows) == (~in_hole(*np.meshgrid(np.linspace(0, 3, 12), np.linspace(100, 101, 12)))).sum() < 144
    np.testing.assert_allclose([theta, doubled / -2], [solution(x=x, y=y, ν=nu)] * 2, rtol=1e-13)


def test_netcdf_has_named_axes_and_masks_the_hole(solution, tmp_path):
    data = xarray.load_dataset(export_solution(tmp_path / "plate.nc"), engine="scipy")
    x, y = np.meshgrid(data.x, data.y, indexing="ij")
    solid = ~in_hole(x, y)
    assert (data.theta.dims, data.nu, data.x[-1], data.title) == (("x", "y"), 1.5, 3, "plate ν")
    np.testing.assert_array_equal(np.isfinite(data.theta), solid)
    np.testing.assert_allclose(data.theta.values[solid], solution(x=x[solid], y=y[solid], ν=1.5), rtol=1e-13)


def test_expression_that_is_only_a_coordinate_adds_nothing(solution, tmp_path):
    path = pinnspec.export("latest", tmp_path / "plate.nc", at={"ν": 1.5}, points=3, expressions=["x"])
    assert list(xarray.load_dataset(path, engine="scipy").data_vars) == ["theta"]


@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_vtk_cells_are_counterclockwise_and_exclude_the_hole(solution, tmp_path, suffix):
    mesh = meshio.read(export_solution(tmp_path / f"plate{suffix}"))
    x, y, _ = mesh.points.T
    assert not in_hole(x, y).any()
    np.testing.assert_allclose(mesh.point_data["theta"], solution(x=x, y=y, ν=1.5), rtol=1e-13)
    cells = mesh.cells_dict["quad"]
    following = np.roll(cells, -1, axis=1)
    assert 100 < len(cells) < 121
    np.testing.assert_allclose((x[cells] * y[following] - x[following] * y[cells]).sum(axis=1) / 2, 3 / 121)


def test_program_runs_in_physical_units_without_pinnspec(solution, tmp_path):
    pinnspec.export("latest", tmp_path / "family.pt2")
    pinnspec.export("latest", tmp_path / "member.pt2", at={"ν": 1.5})
    script = """
import json, sys
sys.modules.update(pinnspec=None, pinnspec_storage=None, zuko=None)
import torch
rows = torch.tensor([[0.1, 100.2, 1.5], [2.5, 100.9, 1.5], [1.0, 101.0, 1.5]], dtype=torch.float64)
extra = {"pinnspec.json": ""}
family = torch.export.load("family.pt2", extra_files=extra).module()
member = torch.export.load("member.pt2").module()
print(json.dumps([json.loads(extra["pinnspec.json"]), family(rows).tolist(), member(rows[:1, :2]).tolist()]))
assert family(rows[:0]).shape == member(rows[:0, :2]).shape == (0, 1)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    legend, family, member = json.loads(done.stdout)
    expected = solution(x=[0.1, 2.5, 1.0], y=[100.2, 100.9, 101.0], ν=1.5)[:, None]
    assert (legend["inputs"], legend["fields"]) == (["x", "y", "ν"], ["θ"])
    np.testing.assert_allclose(family, expected, rtol=1e-12)
    np.testing.assert_allclose(member, expected[:1], rtol=1e-12)
    with zipfile.ZipFile(tmp_path / "family.pt2") as archive:
        assert not [name for name in archive.namelist() if b'.py\\"' in archive.read(name)]
        assert not [
            name for name in archive.namelist() if os.fsencode(Path(pinnspec.__file__).parent) in archive.read(name)
        ]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out.csv", {}, "--at ν=1.5"),
        ("out.yaml", {}, "suffix selects the format"),
        ("out.csv", {"at": {"nu": 1}}, "cannot fix 'nu'"),
        ("out.csv", {"at": {"ν": 1, "x": 9}}, "no point of the grid"),
        ("out.nc", {"at": {"ν": 1}, "points": 10**6}, "too large"),
        ("out.pt2", {"at": {"x": 1}}, "--at for parameters"),
    ],
)
def test_rejected_export_names_the_cause_and_preserves_the_file(solution, tmp_path, name, options, cause):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=cause):
        pinnspec.export("latest", tmp_path / name, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_parameters_outside_the_trained_range_log_a_warning(solution, tmp_path, caplog):
    points = write_spec(tmp_path, "x,y,ν\n0.1,100,1.2\n0.1,100,3\n", "points.csv")
    assert np.isfinite(pinnspec.predict("latest", points)["θ"]).all()
    assert f"{points}:3: parameters outside the trained range" in caplog.text
    pinnspec.export("latest", tmp_path / "out.csv", at={"ν": 3}, points=3)
    assert "ν = 3 is outside the trained range" in caplog.text


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", [".pt2", ".csv", ".npz", ".mat", ".nc", ".vtu"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_full_disk_is_reported(solution, tmp_path, suffix):
    (path := tmp_path / f"out{suffix}").symlink_to("/dev/full")
    with pytest.raises(InputError, match="cannot be written: No space"):
        pinnspec.export("latest", path, at={"ν": 1})


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_missing_device_is_an_input_error(solution, device):
    with pytest.raises(InputError, match=f"no device '{device}'.* sees cpu"):
        pinnspec.load("latest", device=device)
