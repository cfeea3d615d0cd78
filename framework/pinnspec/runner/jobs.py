"""A training job as plain values that can be sent to any machine. This module does not access the store."""

import os
import platform
import socket
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import Any

from pinnspec.garbage_collection import pause_collection
from pinnspec.problem.problem import SpecProblem, build_problem
from pinnspec.runner.submissions import get_method_settings
from pinnspec.spec.document import load_text
from pinnspec.system_limits import count_usable_cores
from pinnspec.training.events import Event, EventCallback, Outcome, Started

RECORDED_LIBRARIES = ("pinnspec", "torch", "numpy", "scipy", "sympy", "zuko")


@dataclass(frozen=True)
class Job:
    run: str
    text: str
    file: str
    overrides: tuple[str, ...]
    files: dict[str, bytes]
    checkpoint_seconds: float
    warm_start: bytes | None = None
    resume: bytes | None = None
    after: int = -1
    """The step of the checkpoint in `resume`."""
    threads: int | None = None
    """Set when resuming, since results on a CPU depend on the number of threads."""

    def with_resolved_spec(self, spec: str) -> "Job":
        """Returns a copy that uses the resolved `spec`, so that a resumed run keeps its original defaults."""
        return replace(self, text=spec, file=f"the resolved spec of run {self.run}", overrides=())


@dataclass(frozen=True)
class JobStarted(Started):
    """`Started`, with the run's id and the environment of the machine that trains it."""

    run: str
    after: int
    settings: dict[str, Any]
    threads: int
    environment: dict[str, Any]


def execute_job(
    job: Job, report: EventCallback, should_stop: Callable[[], bool], problem: SpecProblem | None = None
) -> Outcome:
    """Trains `job`. A caller that has just checked the spec may pass the problem, to avoid rebuilding it."""
    with pause_collection():
        import torch

        from pinnspec.driver.run import train_spec

    def forward_event(event: Event) -> None:
        report(_make_job_started(job, event, thread_count) if isinstance(event, Started) else event)

    problem = problem or build_problem(load_text(job.text, file=job.file, overrides=job.overrides, files=job.files))
    previous_thread_count = torch.get_num_threads()
    thread_count = job.threads or previous_thread_count
    if not job.threads and "OMP_NUM_THREADS" not in os.environ:
        thread_count = min(thread_count, count_usable_cores())  # torch's default ignores a container's CPU quota.
    torch.set_num_threads(thread_count)
    try:
        return train_spec(
            problem,
            forward_event,
            should_stop=should_stop,
            resume=job.resume,
            warm_start=job.warm_start,
            checkpoint_seconds=job.checkpoint_seconds,
        )
    finally:
        torch.set_num_threads(previous_thread_count)


def _make_job_started(job: Job, started: Started, threads: int) -> JobStarted:
    environment = {
        "host": socket.gethostname(),
        "precision": started.precision,
        "weights": started.weights,
        "versions": {"python": platform.python_version()} | {name: version(name) for name in RECORDED_LIBRARIES},
    }
    settings = get_method_settings(load_text(started.resolved, files=job.files).spec)
    return JobStarted(
        **asdict(started), run=job.run, after=job.after, settings=settings, threads=threads, environment=environment
    )
