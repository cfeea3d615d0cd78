"""Executes a claimed run from its stored state, and records its final status."""

import logging
import os
import traceback
from collections.abc import Callable
from dataclasses import replace

from pinnspec.errors import InputError, TrainingError
from pinnspec.runner.jobs import Job
from pinnspec.runner.recorder import WRITE_RETRY_TIMEOUT_SECONDS, Recorder, get_final_status
from pinnspec.training.events import EventCallback, Note, Outcome
from pinnspec_storage import Lease, Store, StoreError

logger = logging.getLogger(__name__)

JobExecutor = Callable[[Job, EventCallback, Callable[[], bool]], Outcome]
"""`jobs.execute_job`, in this process or on a cluster."""


class JobCancelled(Exception):
    """Raised by an executor that stops without an outcome."""


def execute_claimed_run(
    store: Store, lease: Lease, executor: JobExecutor, write_timeout_seconds: float = WRITE_RETRY_TIMEOUT_SECONDS
) -> None:
    """Trains a run and stores its outcome. An exception is stored as the run's message, and re-raised."""
    recorder = Recorder(lease, store.find_run(lease.run).settings, write_timeout_seconds)
    try:
        outcome = executor(_build_job(store, lease.run, recorder), recorder, recorder.should_stop)
    except JobCancelled:
        recorder.close_without_outcome("stopped", "Stopped; it goes on from its last checkpoint when resumed.")
        return
    except InputError as error:
        if previous_outcome := store.get_details(lease.run).outcome:
            recorder(Note(previous_outcome["steps"], f"It could not go on: {error}"))
            recorder.close_without_outcome(get_final_status(previous_outcome["reason"]), previous_outcome["message"])
        else:
            recorder.close_without_outcome("failed", str(error))
        raise
    except (TrainingError, StoreError) as error:
        recorder.close_without_outcome("failed", str(error))
        raise
    except Exception as error:
        recorder(Note(0, traceback.format_exc()))
        recorder.close_without_outcome("failed", f"{type(error).__name__}: {error}")
        raise
    except BaseException:
        recorder.close_without_outcome("interrupted", "Interrupted; it goes on from its last checkpoint when resumed.")
        raise
    recorder.close_with_outcome(outcome)


def _build_job(store: Store, run: str, report: EventCallback) -> Job:
    """Builds the job that resumes from the run's newest valid checkpoint, or starts it if there is none."""
    details = store.get_details(run)
    checkpoint, corrupt_paths = store.get_checkpoints(run).load_latest()
    if checkpoint is None and details.outcome:
        raise InputError(
            f"run {run} has no intact checkpoint to go on from. Its weights are unharmed: start a new run from them "
            f"with `pinnspec run SPEC --warm-start {run}`"
        )
    if corrupt_paths:
        fallback = f"going on from step {checkpoint.step}" if checkpoint else "starting again"
        message = f"The checkpoint {corrupt_paths[0]} is damaged; {fallback}."
        logger.warning(message)
        report(Note(checkpoint.step if checkpoint else 0, message))
    job = Job(run, details.text, details.file, details.overrides, store.get_files(run), _get_checkpoint_seconds())
    if checkpoint is None:
        return replace(job, warm_start=store.get_warm_start_weights(run))
    job = replace(job, resume=checkpoint.state, after=checkpoint.step, threads=store.find_run(run).threads)
    return job.with_resolved_spec(details.resolved) if details.resolved else job


def _get_checkpoint_seconds() -> float:
    text = os.environ.get("PINNSPEC_CHECKPOINT_SECONDS") or "10"
    try:
        return float(text)
    except ValueError:
        raise InputError(f"PINNSPEC_CHECKPOINT_SECONDS must be a number, not '{text}'") from None
