"""A sweep's runs: created by the first call, and resumed by later ones."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pinnspec.checks import check, check_model_kind
from pinnspec.errors import Diagnostic, InputError
from pinnspec.problem.problem import SpecProblem
from pinnspec.runner import resources
from pinnspec.runner.fingerprints import compute_sweep_name
from pinnspec.runner.foreground import catch_stop_signals
from pinnspec.runner.scheduler import ensure_scheduler_running
from pinnspec.runner.submissions import make_submission
from pinnspec.spec.document import Document
from pinnspec.spec.sweeps import expand_sweep
from pinnspec_storage import Run, Store, StoreError, Submission, Worker

logger = logging.getLogger(__name__)

SweepCallback = Callable[[list[Run]], None]
"""Receives a sweep's runs about twice a second."""
POLL_INTERVAL_SECONDS = 0.5


class SweepStopped(KeyboardInterrupt):
    """Raised after a signal, once all of the sweep's runs have stopped."""

    def __init__(self, runs: list[Run]) -> None:
        super().__init__("the sweep's runs are stored, and the same sweep picks them up")
        self.runs = runs


@dataclass(frozen=True)
class Sweep:
    """Its name changes with anything in the spec but the values swept over, so that more of them can be added."""

    name: str
    submissions: list[Submission]
    uses_gpu: bool = False
    """Whether a variant that leaves the choice of a GPU to the queue would train on one on this machine."""

    def get_runs(self, store: Store) -> list[Run]:
        """Returns the stored runs of its variants, in the variants' order."""
        stored = {_get_identity(run): run for run in store.list_runs(sweep=self.name)}
        return [stored[key] for key in map(_get_identity, self.submissions) if key in stored]

    def enqueue_runs(self, store: Store, worker: Worker | None = None, concurrency: int | None = None) -> list[str]:
        """Queues the variants that are new or have ended unfinished, and returns their ids."""
        stored = self.get_runs(store)
        unfinished = [run.id for run in stored if not run.active and run.status != "finished"]
        for run in unfinished:
            store.queue.requeue_run(run, worker, concurrency)
        known = set(map(_get_identity, stored))
        new = [variant for variant in self.submissions if _get_identity(variant) not in known]
        return unfinished + store.queue.add_runs(new, worker, concurrency)


def _get_identity(variant: Run | Submission) -> tuple[frozenset[str], str]:
    return frozenset(variant.variant), variant.fingerprint


def plan_sweep(document: Document, reload: Callable[[tuple[str, ...]], Document], *, local: bool = True) -> Sweep:
    """Checks every variant before any is trained. `reload` reads the spec again with the overrides that it is given.

    Only a `local` sweep is checked against this machine's memory and devices.
    """
    if not document.spec.sweep:
        raise InputError(
            Diagnostic(document.file, 0, "has no `sweep`. Add one, or give it here: --set 'sweep.seed=[0, 1, 2]'")
        )
    name = compute_sweep_name(document.spec)
    checked: dict[object, SpecProblem] = {}
    trainable: set[object] = set()
    submissions = []
    uses_gpu = False
    for overrides in expand_sweep(document):
        variant = reload((*document.overrides, *overrides))
        problem = variant.spec.problem.model_dump_json(), *variant.files.items()
        if problem not in checked:
            checked[problem] = check(variant)
        variant = replace(variant, files=checked[problem].document.files)  # One copy of the data serves them all.
        if (unseeded := variant.spec.model_dump_json(exclude={"seed", "sweep"})) not in trainable:
            uses_gpu |= _validate_variant(replace(checked[problem], document=variant), overrides, local)
            trainable.add(unseeded)
        submissions.append(make_submission(variant, checked[problem], sweep=name, variant=overrides))
    for note in dict.fromkeys(note for statement in checked.values() for note in statement.notes):
        logger.warning("%s", note)
    return Sweep(name, submissions, uses_gpu)


def _validate_variant(problem: SpecProblem, overrides: tuple[str, ...], local: bool) -> bool:
    """Raises `InputError` if the variant cannot be trained. Returns its part in `Sweep.uses_gpu`."""
    from pinnspec.driver.run import resolve_spec

    try:
        if local:
            device = resolve_spec(problem).training.device
            return device != "cpu" and ":" not in problem.document.spec.training.device
        check_model_kind(problem, problem.document.spec.model.kind)
        return False
    except InputError as error:
        variant_name = " ".join(("the sweep's variant", *overrides))
        raise InputError(*error.remarks, f"{variant_name} cannot be trained, so none is") from None


def run_locally(store: Store, sweep: Sweep, workers: int | None, watch: SweepCallback | None) -> list[Run]:
    """Trains through the store's queue, so that the machine is shared with its other runs."""
    concurrency = workers or resources.get_sweep_concurrency(len(sweep.submissions), sweep.uses_gpu)
    sweep.enqueue_runs(store, concurrency=concurrency)
    scheduler = ensure_scheduler_running(store)

    def restart_scheduler() -> None:
        nonlocal scheduler
        if scheduler is None or scheduler.poll() is not None:
            scheduler = ensure_scheduler_running(store)

    return wait_for_sweep(store, sweep, watch, restart_scheduler)


def wait_for_sweep(
    store: Store, sweep: Sweep, watch: SweepCallback | None, poll_workers: Callable[[], None]
) -> list[Run]:
    """Waits for a sweep's runs to end, calling `poll_workers` at each poll. Ctrl-C stops them all with a checkpoint."""
    runs, last_error_message = sweep.get_runs(store), ""
    with catch_stop_signals() as signalled:
        while any(run.active for run in runs):
            time.sleep(POLL_INTERVAL_SECONDS)
            try:
                runs = sweep.get_runs(store)
                poll_workers()
                if signalled.is_set():
                    store.queue.request_stop(*(run.id for run in runs if run.active and not run.stopping))
            except StoreError as error:
                if str(error) != last_error_message:
                    logger.warning("%s. The sweep goes on.", last_error_message := str(error))
            if watch:
                watch(runs)
    if signalled.is_set():
        raise SweepStopped(runs)
    return runs
