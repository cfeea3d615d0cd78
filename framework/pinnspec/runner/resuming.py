"""Requeueing an ended run, optionally with higher step and time limits."""

import logging
from pathlib import Path
from typing import Any

from pinnspec.errors import InputError
from pinnspec.runner.submissions import load_resolved_document, load_source_document
from pinnspec.spec.document import dump_spec, load_text
from pinnspec_storage import Run, Store, Worker
from pinnspec_storage.checkpoints import read_checkpoint

logger = logging.getLogger(__name__)


def should_resume(run: Run, steps: int | None, seconds: float | None) -> bool:
    if run.status == "finished" and steps is None and seconds is None:
        logger.warning(f"Run {run.id} has already finished. To extend it, give --steps or --seconds.")
        return False
    return True


def requeue_with_limits(
    store: Store, run: Run, steps: int | None, seconds: float | None, worker: Worker | None = None
) -> None:
    """Requeues `run`. `steps` and `seconds` are new totals, which include what it has already used."""
    details = store.get_details(run.id)
    reason = details.outcome["reason"] if details.outcome and run.status == "finished" else None
    overrides = []
    for key, total, used, is_exhausted, option in (
        ("training.steps", steps, run.steps, reason == "steps", "steps"),
        ("training.max_seconds", seconds, run.seconds, reason == "time", "seconds"),
    ):
        if is_exhausted if total is None else total <= used:
            spent = f"{round(used, 2)} {option}"
            raise InputError(f"run {run.id} has used {spent}; to go on, give a larger total with --{option}")
        if total is not None:
            overrides.append(f"{key}={total}")
    spec: dict[str, Any] = {}
    if overrides:
        source_document = load_source_document(store, run.id)
        spec["overrides"] = (*source_document.overrides, *overrides)
        load_text(
            source_document.text, file=source_document.file, overrides=spec["overrides"], files=source_document.files
        )
        if details.resolved:
            spec["resolved"] = dump_spec(load_resolved_document(store, run.id, tuple(overrides)).spec)
    store.queue.requeue_run(run.id, worker, **spec)


def import_fallback_checkpoint(store: Store, run: Run, fallback_path: Path) -> None:
    """Imports a checkpoint that was written outside the store because its disk was full."""
    if run.active or run.status == "finished":
        raise InputError(f"run {run.id} is {run.status}, and needs no rescued checkpoint")
    if fallback_path.stem != run.id:
        raise InputError(f"{fallback_path} is not from this run, whose rescued checkpoint is named {run.id}.zip")
    checkpoint = read_checkpoint(fallback_path)
    if checkpoint is None:
        raise InputError(f"{fallback_path} is missing or damaged")
    store.get_checkpoints(run.id).save_checkpoint(checkpoint)
