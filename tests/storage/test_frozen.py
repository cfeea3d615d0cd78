"""What users have stored must open in every later release. Each archive is named after the schema that wrote it."""

import json
import shutil

import pytest
from tests.storage.freeze import FROZEN, SWEEPS, observe_run, write_files

import pinnspec
from pinnspec import api
from pinnspec.runner.fingerprints import compute_fingerprint
from pinnspec_storage import Store


@pytest.fixture(params=sorted(path.name for path in FROZEN.glob("*.zip")))
def expected_runs(request, home):
    shutil.unpack_archive(FROZEN / request.param, home)
    return json.loads((home / "expected.json").read_text())


def test_frozen_runs_predict_the_same_and_resume_from_their_weights(expected_runs):
    store = Store()
    for run_id, expected in expected_runs.items():
        assert observe_run(store, run_id) == expected | {"u": pytest.approx(expected["u"], rel=1e-6)}
        before = pinnspec.show(run_id)
        assert before.id in [run.id for run in pinnspec.runs()]
        after = pinnspec.resume(run_id, steps=before.steps + 2)
        assert after.status == "finished"
        assert before.steps <= after.steps <= before.steps + 2
        window = store.curves(run_id).get("window")
        if window is not None and window.values[-1] < 1:  # The residual beyond the window is an extrapolation.
            assert window.values[-1] >= window.values[-2] > window.values[0]
        else:
            assert after.residual < 2 * before.residual


def test_frozen_runs_keep_their_fingerprints(expected_runs):
    for run_id in expected_runs:
        assert compute_fingerprint(api.get_run_problem(run_id)) == pinnspec.show(run_id).fingerprint


def test_frozen_sweeps_are_not_trained_again(home, tmp_path):
    shutil.unpack_archive(FROZEN / "0001-wide.zip", home)
    write_files(tmp_path)
    stored_ids = {run.id for run in pinnspec.runs()}
    for spec, overrides in SWEEPS:
        sweep_ids = {run.id for run in pinnspec.sweep(tmp_path / spec, overrides)}
        assert sweep_ids and sweep_ids <= stored_ids


def test_burgers_keeps_its_released_fingerprint():
    assert compute_fingerprint(pinnspec.check("burgers")) == "10bb5dd5bff12b9a"
