"""A sweep on a Ray cluster.

Each run trains in an actor, through `execute_job` as a local run does. The driver sends the spec and its data, and
polls for events, so only the driver opens the store. If a node dies, its run resumes on another from its last
checkpoint.
"""

import logging
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event as Flag
from typing import Any

from pinnspec.errors import InputError, TrainingError
from pinnspec.runner.attempts import JobCancelled, execute_claimed_run
from pinnspec.runner.jobs import Job, JobStarted, execute_job
from pinnspec.runner.resources import should_reserve_gpus
from pinnspec.runner.sweeps import Sweep, SweepCallback, wait_for_sweep
from pinnspec.training.events import Checkpoint, Event, EventCallback, Note, Outcome
from pinnspec_storage import LeaseLost, Run, Store, Worker

try:
    import ray
except ImportError:
    raise InputError("sweeps on a cluster need Ray: pip install 'pinnspec[ray]'") from None

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.5
MAX_ACTOR_FAILURES = 4
"""Consecutive actor failures, with no new checkpoint between them, after which a run fails."""


def run_on_cluster(
    store: Store, sweep: Sweep, address: str, workers: int | None, watch: SweepCallback | None
) -> list[Run]:
    with _connect_to_cluster(address), store.queue.register_worker() as worker:
        cluster_resources = ray.cluster_resources()
        devices = [variant.settings.get("training.device") for variant in sweep.submissions]
        on_gpu = should_reserve_gpus(devices, cluster_resources.get("GPU", 0), may_grow=bool(workers))
        pool = ThreadPoolExecutor(workers or max(1, int(cluster_resources.get("GPU" if on_gpu else "CPU", 1))))
        shutdown_requested = Flag()
        try:
            futures = [
                pool.submit(_train_remotely, store, run, worker, on_gpu, shutdown_requested)
                for run in sweep.enqueue_runs(store, worker)
            ]

            def check_workers() -> None:
                if all(future.done() for future in futures) and any(future.exception() for future in futures):
                    raise TrainingError("\n".join(str(future.exception()) for future in futures if future.exception()))
                store.queue.update_heartbeat(worker)

            return wait_for_sweep(store, sweep, watch, check_workers)
        finally:
            shutdown_requested.set()
            pool.shutdown(cancel_futures=True)


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[None]:
    """Connects to a running cluster. It never starts one, since a new Ray head probes cloud metadata addresses."""
    if address.strip() in ("", "local"):
        raise InputError("--ray takes the address of a running cluster; for this machine alone, leave it out")
    if ray.is_initialized():
        yield
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _train_remotely(store: Store, run: str, worker: Worker, on_gpu: bool, shutdown_requested: Flag) -> None:
    if lease := store.queue.claim_run(run, worker):
        device = str(store.find_run(run).settings.get("training.device"))
        with suppress(InputError, TrainingError, LeaseLost):
            execute_claimed_run(store, lease, RemoteExecutor(device, on_gpu, shutdown_requested))


class TrainingActor:
    """The Ray actor. It trains in a background thread, so that it can serve `poll`."""

    def __init__(self, job: Job) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._stop = Flag()
        self._training: Future[Outcome] = ThreadPoolExecutor(1).submit(
            execute_job, job, self._events.put, self._stop.is_set
        )

    def poll(self, stop: bool) -> tuple[list[Event], Outcome | BaseException | None]:
        """Returns the events since the last poll, and the outcome or exception if training has ended."""
        if stop:
            self._stop.set()
        result: Outcome | BaseException | None = None
        with suppress(TimeoutError):
            result = self._training.exception(POLL_INTERVAL_SECONDS) or self._training.result()
        return [self._events.get() for _ in range(self._events.qsize())], result


class RemoteExecutor:
    """A `JobExecutor` that trains in an actor, and replaces the actor if it dies."""

    def __init__(self, device: str, on_gpu: bool, shutdown_requested: Flag) -> None:
        self._gpu_count = int(on_gpu and device != "cpu")
        # Ray chooses the GPU, and hides the others from the actor, so an index has no meaning there.
        self._overrides = ("training.device=cuda",) if device.startswith("cuda:") else ()
        self._shutdown_requested = shutdown_requested

    def __call__(self, job: Job, report: EventCallback, should_stop: Callable[[], bool]) -> Outcome:
        job = replace(job, threads=job.threads or 1, overrides=(*job.overrides, *self._overrides))
        failure_count = 0
        while True:
            cpu_count = min(
                job.threads or 1, max(node["Resources"].get("CPU", 1) for node in ray.nodes() if node["Alive"])
            )
            actor = ray.remote(num_cpus=cpu_count, num_gpus=self._gpu_count)(TrainingActor).remote(job)
            try:
                for event in self._iterate_events(actor, should_stop):
                    if isinstance(event, Outcome):
                        return event
                    if isinstance(event, Checkpoint):
                        job = replace(job, resume=event.state, after=event.step, warm_start=None)
                        failure_count = 0
                    if isinstance(event, JobStarted):
                        job = job.with_resolved_spec(event.resolved)
                    report(event)
            except ray.exceptions.RayError as error:
                failure_count += 1
                if failure_count == MAX_ACTOR_FAILURES:
                    raise TrainingError(f"Its worker on the cluster was lost {failure_count} times: {error}") from error
                logger.warning(f"Run {job.run} lost its worker, and goes on from its last checkpoint on another.")
                report(Note(max(job.after, 0), f"Its worker on the cluster was lost ({type(error).__name__})."))
            finally:
                ray.kill(actor)

    def _iterate_events(self, actor: Any, should_stop: Callable[[], bool]) -> Iterator[Event | Outcome]:
        """Yields the actor's events and finally its outcome, or raises its exception."""
        is_scheduled = False
        while True:
            response = actor.poll.remote(should_stop())
            while not ray.wait([response], timeout=2 * POLL_INTERVAL_SECONDS)[0] or self._shutdown_requested.is_set():
                if self._shutdown_requested.is_set() or (should_stop() and not is_scheduled):
                    raise JobCancelled
            is_scheduled = True
            events, result = ray.get(response)
            yield from events
            if isinstance(result, InputError | TrainingError):
                raise result
            if isinstance(result, BaseException):
                raise TrainingError(f"{type(result).__name__}: {result}") from result
            if result:
                yield result
