"""`training.device`, with mocked GPUs."""

import pytest
from tests.emulated_gpu import emulate_gpu
from tests.problems import HEAT, ODE, TINY, make_problem, train_text

import pinnspec
from pinnspec.backend import devices
from pinnspec.driver.run import resolve_spec
from pinnspec.errors import InputError
from pinnspec.training import device_selection, resource_limits
from pinnspec.training.events import Checkpoint, Note, Started

DATA_CENTER = devices.Gpu(0, "H100", 80 * 2**30, 132, (9, 0))
LARGE_CONSUMER = devices.Gpu(0, "RTX 4090", 24 * 2**30, 128, (8, 9))
SMALL_CONSUMER = devices.Gpu(0, "GTX 1650", 4 * 2**30, 14, (7, 5))


@pytest.fixture
def install_gpus(monkeypatch):
    def set_gpus(*gpus, error_message=None):
        monkeypatch.setattr(devices, "list_gpus", lambda: list(gpus))
        monkeypatch.setattr(devices, "diagnose_gpu", lambda index: error_message)
        monkeypatch.setattr(device_selection, "count_usable_cores", lambda: 8)
        monkeypatch.setattr(resource_limits, "get_total_memory_bytes", lambda: 2**36)

    return set_gpus


@pytest.mark.parametrize(
    ("gpu", "text", "optimizer", "expected"),
    [
        (DATA_CENTER, HEAT, "gauss-newton", "cuda"),
        (DATA_CENTER, ODE, "gauss-newton", "cpu"),
        (LARGE_CONSUMER, HEAT, "gauss-newton", "cuda"),
        (SMALL_CONSUMER, HEAT, "gauss-newton", "cpu"),
        (SMALL_CONSUMER, HEAT, "adam", "cuda"),
    ],
)
def test_auto_is_the_faster_device_in_the_training_precision(gpu, text, optimizer, expected, install_gpus):
    install_gpus(gpu)
    assert resolve_spec(make_problem(text, f"training.optimizer={optimizer}")).training.device == expected


def test_auto_is_the_fastest_of_several_gpus(install_gpus):
    install_gpus(SMALL_CONSUMER, devices.Gpu(1, "A100", 40 * 2**30, 108, (8, 0)))
    assert device_selection.choose_device("auto", "float64", 2) == "cuda:1"


def test_the_defaults_fit_a_small_card_and_grow_with_a_large_one(install_gpus):
    problem = pinnspec.check("burgers", ["training.device=cuda"])
    widths = []
    for gpu in (SMALL_CONSUMER, DATA_CENTER):
        install_gpus(gpu)
        widths.append(resolve_spec(problem).model.max_width)
    assert 30 < widths[0] < 40 < 55 < widths[1]


def test_auto_is_the_cpu_for_a_run_that_only_the_cpu_has_the_memory_for(install_gpus):
    install_gpus(LARGE_CONSUMER)
    overrides = "model={width: 110, depth: 4}", "points.count=50000"
    assert resolve_spec(make_problem(HEAT, *overrides)).training.device == "cpu"
    with pytest.raises(InputError, match=r"cuda has 25\.8 GB"):
        resolve_spec(make_problem(HEAT, *overrides, "training.device=cuda"))


def test_a_gpu_that_torch_cannot_run_on_is_avoided_unless_it_was_requested(install_gpus):
    install_gpus(DATA_CENTER, error_message="no kernel image is available")
    run = train_text(HEAT, *TINY, "training.steps=2", device="auto")
    assert run.get_events(Started)[0].device == "cpu"
    assert "no kernel image" in run.get_events(Note)[0].text
    with pytest.raises(InputError, match="cannot use cuda: no kernel image"):
        train_text(HEAT, *TINY, device="cuda")


@pytest.mark.parametrize("method", ["points=aas", "training.optimizer={kind: adam, every: 3, warmup: 0}"])
def test_a_gpu_run_resumes_on_a_machine_without_one(method, device, install_gpus, monkeypatch):
    with monkeypatch.context() as gpu_machine:
        emulate_gpu(gpu_machine, device)
        first = train_text(HEAT, *TINY, method, "training.steps=6", device=device)
    install_gpus()
    state = first.get_events(Checkpoint)[-1].state
    resumed = train_text(first.resolved, "training.steps=12", "model.max_width=4096", device="cuda", resume=state)
    assert resumed.get_events(Started)[0].device == "cpu"
    assert "no device cuda" in resumed.get_events(Note)[0].text
    assert len(resumed.get_curve("loss")) == 2
    assert min(resumed.get_curve("residual")) < first.get_curve("residual")[0]
