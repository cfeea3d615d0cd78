"""A whole run of a spec: set up, train with checkpoints, and verify."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from pinnspec.backend.tensor_options import TensorOptions
from pinnspec.checks import check_model_kind
from pinnspec.driver.monitor import Monitor
from pinnspec.driver.outputs import add_outputs
from pinnspec.errors import InputError
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.problem import SpecProblem
from pinnspec.spec.document import dump_spec
from pinnspec.spec.schema import Spec
from pinnspec.training.config import OptionError, SolverConfig
from pinnspec.training.events import Checkpoint, EventCallback, Note, Outcome, Started
from pinnspec.training.serialization import deserialize_state, serialize_state
from pinnspec.training.solver import Solver, enter_training_mode, prepare_problem
from pinnspec.training.state import TrainingState
from pinnspec.verification.outcome import verify

_HOST = TensorOptions(torch.device("cpu"), torch.float64)


def resolve_spec(problem: SpecProblem) -> Spec:
    """Returns the spec with every option chosen, or raises the `InputError` that `train_spec` would."""
    with _read_config(problem) as config:
        return prepare_problem(problem, config)[1].apply_to_spec(problem.document.spec)


def train_spec(
    problem: SpecProblem,
    callback: EventCallback,
    *,
    should_stop: Callable[[], bool] = lambda: False,
    resume: bytes | None = None,
    warm_start: bytes | None = None,
    checkpoint_seconds: float = 10.0,
) -> Outcome:
    """Trains a spec, and returns its verdict with the evidence.

    Args:
        problem: The problem, with the spec that names its methods.
        callback: Receives every event, starting with `Started` and ending with a `Checkpoint`.
        should_stop: Polled between rounds.
        resume: A checkpoint's `state`, to continue from.
        warm_start: Another run's `weights`, to start from if `resume` is None.
        checkpoint_seconds: The training time between checkpoints.
    """
    state = TrainingState.from_record(deserialize_state(resume, _HOST.device)) if resume else None
    parent = (
        Surrogate.from_record(deserialize_state(warm_start, _HOST.device), _HOST) if warm_start and not resume else None
    )
    messages: list[str] = []
    last_checkpoint_seconds = state.elapsed_seconds if state else 0.0

    def report_messages() -> None:
        while messages:
            callback(Note(solver.strategy.step, messages.pop(0)))

    def report_checkpoint(seconds: float) -> None:
        report_messages()
        state = serialize_state(solver.get_state().to_record() | {"seconds": seconds})
        weights = serialize_state(solver.strategy.get_surrogate().to_record())
        callback(Checkpoint(solver.strategy.step, seconds, state, weights))

    def report_round(solver: Solver, metrics: dict[str, float]) -> None:
        nonlocal last_checkpoint_seconds
        seconds = solver.elapsed_seconds
        report_messages()
        monitor.report_round(seconds, metrics)
        if seconds - last_checkpoint_seconds >= checkpoint_seconds:
            report_checkpoint(seconds)
            last_checkpoint_seconds = seconds

    with enter_training_mode():
        with _read_config(problem) as config:
            solver = Solver(problem, config, state, parent, messages.append)
        with solver.pause_clock():
            monitor = Monitor(solver, callback)
        training = solver.config.training
        resolved_spec = dump_spec(solver.config.apply_to_spec(problem.document.spec))
        callback(Started(resolved_spec, training.device, training.precision, solver.initial_weight_count))
        reason = solver.run(report_round, should_stop)
        seconds = solver.elapsed_seconds
        report_checkpoint(seconds)
        outcome = verify(solver, reason, seconds)
    return add_outputs(problem, solver.strategy.get_surrogate(), outcome)


@contextmanager
def _read_config(problem: SpecProblem) -> Iterator[SolverConfig]:
    """Yields the spec's config, and gives an `OptionError` from the block its line in the spec."""
    document = problem.document
    check_model_kind(problem, document.spec.model.kind)
    try:
        yield SolverConfig.from_spec(document.spec)
    except OptionError as error:
        raise InputError(document.make_diagnostic(tuple(error.key.split(".")), str(error))) from None
