import numpy as np
import pytest
import torch
from tests.problems import HEAT, TINY, make_problem, train_text

from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.networks.activations import EagerActivation
from pinnspec.networks.fusion import FusedActivation, can_compile, stack_coefficients
from pinnspec.problem.taylor_mode import Channels
from pinnspec.training import solver
from pinnspec.training.config import SolverConfig
from pinnspec.training.defaults import resolve_config
from pinnspec.training.events import Note

SHORT = (*TINY, "training.optimizer={kind: adam, every: 5, warmup: 0}", "training.steps=10")


@pytest.fixture
def compiler(device):
    if not can_compile(torch.device(device)):
        pytest.skip("torch cannot compile here")


def test_one_pair_of_kernels_matches_the_separate_operations_at_any_size(compiler, device):
    channels, rng = Channels(2, [(1, 1)], [[(2, 0), (0, 3)]]), np.random.default_rng(0)
    for chunks, units, points in [(2, 5, 37), (7, 7, 7), (3, 1, 1), (2, 64, 1024)]:
        z, cotangent = torch.tensor(
            rng.standard_normal((2, chunks, units, channels.channel_count, points)), device=device
        )
        output_channels = channels.output_channels
        cotangent = cotangent[:, :, : len(output_channels)]
        coefficients = [-2.0, torch.tensor(rng.standard_normal((chunks, 1, points)), device=device)]
        fused = FusedActivation(channels, stack_coefficients(coefficients, z[:, :, 0]), "tanh", z, output_channels)
        eager = EagerActivation(channels, coefficients, "tanh", z, output_channels)
        torch.testing.assert_close(fused.output, eager.output)
        torch.testing.assert_close(fused.backward(cotangent), eager.backward(cotangent.clone()))


def test_a_compiled_run_follows_the_plain_one(compiler, device):
    plain, compiled = (train_text(HEAT, *SHORT, f"training.compile={on}", device=device) for on in ("false", "true"))
    assert "compile: true" in compiled.resolved
    assert compiled.get_curve("loss") == pytest.approx(plain.get_curve("loss"), rel=1e-4)


def test_without_a_compiler_the_run_continues_and_logs_it(monkeypatch):
    monkeypatch.setattr(solver, "can_compile", lambda device: False)
    run = train_text(HEAT, *SHORT, "training.compile=true")
    assert run.outcome.steps == 10 and "compile: false" in run.resolved
    assert "cannot compile" in run.get_events(Note)[0].text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([], False),
        (["training.optimizer=adam"], True),
        (["training.optimizer=adam", "training.steps=500"], False),
        (["training.optimizer=adam", "training.max_seconds=20"], False),
    ],
)
def test_only_long_first_order_runs_are_compiled(settings, expected):
    problem = make_problem(HEAT, *settings)
    assert (
        resolve_config(ScaledProblem(problem), SolverConfig.from_spec(problem.document.spec)).training.compile
        is expected
    )
