"""Training in this process, with a graceful stop on SIGINT and SIGTERM."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from pinnspec.errors import InputError, TrainingError
from pinnspec.problem.problem import SpecProblem
from pinnspec.runner.attempts import execute_claimed_run
from pinnspec.runner.jobs import Job, execute_job
from pinnspec.runner.recorder import WRITE_RETRY_TIMEOUT_SECONDS
from pinnspec.runner.submissions import make_submission
from pinnspec.training.events import Event, EventCallback, Outcome
from pinnspec_storage import LeaseLost, Run, Store, Worker

logger = logging.getLogger(__name__)


class RunInterrupted(KeyboardInterrupt):
    """Raised after a signal, once the run is stored, so that Ctrl-C also exits a caller's loop over runs."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"run {run.id} is stored, and can be resumed")
        self.run = run


class RunFailedError(TrainingError):
    """A `TrainingError` that has been stored as the message of `run`."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.message)
        self.run = run


def start_in_process(store: Store, problem: SpecProblem, extra: dict[str, Any], watch: EventCallback | None) -> Run:
    """Stores a new run, with `extra` as additional `Submission` fields, and trains it. Deletes it if it is rejected."""
    with store.queue.register_worker() as worker:
        [run] = store.queue.add_runs([make_submission(problem.document, problem, **extra)], worker)
        try:
            return train_in_process(store, run, worker, problem=problem, watch=watch)
        except InputError:
            if store.get_weights(run) is None:
                store.delete_run(run)
            raise


def train_in_process(
    store: Store,
    run: str,
    worker: Worker,
    *,
    problem: SpecProblem | None = None,
    watch: EventCallback | None = None,
    write_timeout_seconds: float = WRITE_RETRY_TIMEOUT_SECONDS,
) -> Run:
    """Claims a queued run and trains it. `watch` is called with every event."""
    lease = store.queue.claim_run(run, worker)
    if lease is None:
        raise TrainingError(f"run {run} was stopped or deleted before it began")

    def execute_with_callback(job: Job, record_event: EventCallback, is_stop_requested: Callable[[], bool]) -> Outcome:
        def report_event(event: Event) -> None:
            record_event(event)
            if watch:
                watch(event)

        return execute_job(job, report_event, lambda: signalled.is_set() or is_stop_requested(), problem)

    with catch_stop_signals() as signalled:
        try:
            execute_claimed_run(store, lease, execute_with_callback, write_timeout_seconds)
        except LeaseLost as error:
            raise TrainingError(str(error)) from error
        except TrainingError as error:
            raise RunFailedError(replace(store.find_run(run), status="failed", message=str(error))) from error
    if signalled.is_set():
        raise RunInterrupted(store.find_run(run))
    return store.find_run(run)


@contextmanager
def catch_stop_signals() -> Iterator[threading.Event]:
    """Yields an event that the first SIGINT or SIGTERM sets. A second signal raises `KeyboardInterrupt`."""
    signalled = threading.Event()

    def handle_signal(*_: object) -> None:
        if signalled.is_set():
            raise KeyboardInterrupt
        signalled.set()
        logger.warning("Stopping at the end of this round. Press Ctrl-C again to quit at once.")

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(
                    signal.signal, signal_number, signal.signal(signal_number, handle_signal) or signal.SIG_DFL
                )
        yield signalled
