"""What is settled before any of a sweep's runs is stored."""

from functools import partial

import pytest
from tests.runner.support import MEASURED, invoke_cli, make_set_arguments, write_spec

from pinnspec import api
from pinnspec.errors import InputError
from pinnspec.runner import scheduler, sweeps
from pinnspec.spec.document import load

TOO_LARGE = ("model={width: 4096}", "sweep.model.depth=[64]")


def plan(spec, *overrides, **options):
    return sweeps.plan_sweep(load(spec, overrides), partial(load, spec), **options)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ((), ["no `sweep`"]),
        (["sweep.model.width=[4, -1]"], ["model.width"]),
        (["sweep.model.kind=[pinn, hyper]"], ["no `parameters`", "variant model.kind=hyper"]),
        (TOO_LARGE, ["memory", "variant model.depth=64"]),
    ],
)
def test_sweep_with_a_bad_variant_stores_nothing(store, spec, overrides, words):
    message = invoke_cli("sweep", spec, *make_set_arguments(overrides), status=2).stderr
    assert all(word in message for word in words), message
    assert store.list_runs() == []


def test_cluster_sweep_skips_local_device_validation(spec):
    assert len(plan(spec, *TOO_LARGE, "training.device=cuda:9", local=False).submissions) == 1
    with pytest.raises(InputError, match="no `parameters`"):
        plan(spec, "sweep.model.kind=[hyper]", local=False)


def test_variants_share_their_data_only_if_it_is_the_same(spec, tmp_path):
    for name, value in (("a", 0.4), ("b", 0.5)):
        (tmp_path / name).mkdir()
        write_spec(tmp_path / name, MEASURED)
        write_spec(tmp_path / name, f"t,u\n1,{value}\n", "readings.csv")
    first, again, other, _ = plan(spec, "sweep={problem: [a/decay.yaml, b/decay.yaml], seed: [0, 1]}").submissions
    assert first.files is again.files
    assert first.fingerprint == again.fingerprint != other.fingerprint


def test_spec_warnings_are_logged_once_per_sweep_or_queued_run(spec, caplog, monkeypatch):
    monkeypatch.setattr(scheduler, "ensure_scheduler_running", lambda store: None)
    unused = "problem.parameters={k: {range: [1, 2]}}"
    plan(spec, unused, "sweep.seed=[0, 1]")
    assert caplog.text.count("Nothing depends on the parameter") == 1
    api.submit(load(spec, [unused]))
    assert caplog.text.count("Nothing depends on the parameter") == 2
