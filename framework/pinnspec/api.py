"""The Python API, on which the command line and the dashboard are built.

A run is given as a `Run`, an id, a unique prefix of one, or `latest`. `store` defaults to the one in `$PINNSPEC_HOME`.
Each function imports what it needs, so that reading the store never waits for torch or SymPy.
"""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnspec import notebook
from pinnspec.errors import InputError
from pinnspec.garbage_collection import pause_collection
from pinnspec.runner import comparison
from pinnspec_storage import Run, RunError, Store

if TYPE_CHECKING:
    import numpy as np

    from pinnspec.errors import Diagnostic as Diagnostic
    from pinnspec.problem.problem import SpecProblem
    from pinnspec.runner.comparison import Comparison
    from pinnspec.runner.comparison import MetricStatistics as MetricStatistics
    from pinnspec.runner.comparison import Variant as Variant
    from pinnspec.runner.sweeps import SweepCallback
    from pinnspec.solution.solution import Solution
    from pinnspec.spec.document import Document
    from pinnspec.spec.schema import Spec as Spec
    from pinnspec.training.events import EventCallback

logger = logging.getLogger(__name__)
notebook.register_formatters()

MAX_WORKERS = 10_000

SpecSource = str | Path | Mapping[str, Any]
"""A path, the name of a bundled example, YAML text, or a dict with the structure of the YAML."""
Overrides = Mapping[str, Any] | Iterable[str]
"""Dotted keys and their values, or `KEY=VALUE` strings as for `--set`."""


def check(spec: SpecSource, overrides: Overrides = ()) -> SpecProblem:
    """Reads a spec and checks its mathematics. Raises `InputError`."""
    with pause_collection():
        from pinnspec import checks

    return checks.check(_load_document(spec, overrides))


def run(
    spec: SpecSource,
    overrides: Overrides = (),
    *,
    warm_start: Run | str | None = None,
    watch: EventCallback | None = None,
    store: Store | None = None,
) -> Run:
    """Checks, trains and stores a run.

    Args:
        spec: A path, the name of a bundled example, YAML text or a dict.
        overrides: Settings that replace the spec's.
        warm_start: A run whose weights initialize the network.
        watch: A callback for every training event.

    Raises:
        InputError: The spec is invalid. Nothing is stored.
        TrainingError: Training failed. The run is stored with the message.
        KeyboardInterrupt: After Ctrl-C, once the run is stored.
    """
    with pause_collection():
        from pinnspec.runner.foreground import start_in_process

    problem = _check_single_run(_load_document(spec, overrides))
    store = store or Store()
    with notebook.show_training_progress(watch) as callback:
        return start_in_process(store, problem, _get_warm_start_fields(warm_start, store), callback)


def resume(
    run: Run | str,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    checkpoint: str | Path | None = None,
    watch: EventCallback | None = None,
    store: Store | None = None,
) -> Run:
    """Resumes a run from its last checkpoint. `steps` and `seconds` are new totals, which also extend a finished run.

    `checkpoint` is a fallback checkpoint, written outside the store when its disk was full.
    """
    from pinnspec.runner import foreground, resuming

    store = store or Store()
    stored_run = show(run, store=store)
    if checkpoint:
        resuming.import_fallback_checkpoint(store, stored_run, Path(checkpoint))
    if not resuming.should_resume(stored_run, steps, seconds):
        return stored_run
    with store.queue.register_worker() as worker, notebook.show_training_progress(watch) as callback:
        resuming.requeue_with_limits(store, stored_run, steps, seconds, worker)
        return foreground.train_in_process(store, stored_run.id, worker, watch=callback)


def sweep(
    spec: SpecSource,
    overrides: Overrides = (),
    *,
    workers: int | None = None,
    ray: str | None = None,
    watch: SweepCallback | None = None,
    store: Store | None = None,
) -> list[Run]:
    """Trains every unfinished combination in the spec's `sweep`, and returns the runs of all combinations.

    `workers` is the maximum number of simultaneous runs; `ray` is the address of a Ray cluster.
    """
    from pinnspec.runner import sweeps

    if workers is not None:
        _validate_worker_count(workers)
    sweep_plan = sweeps.plan_sweep(_load_document(spec, overrides), partial(_load_document, spec), local=ray is None)
    with notebook.show_sweep_progress(watch) as callback:
        if ray is None:
            return notebook.RunList(sweeps.run_locally(store or Store(), sweep_plan, workers, callback))
        from pinnspec.runner.cluster import run_on_cluster

        return notebook.RunList(run_on_cluster(store or Store(), sweep_plan, ray, workers, callback))


def submit(document: Document, *, warm_start: Run | str | None = None, store: Store | None = None) -> Run:
    """Checks a spec and queues it. It trains in a background process that outlives this one."""
    from pinnspec.runner.submissions import make_submission

    store = store or Store()
    [run_id] = store.queue.add_runs(
        [make_submission(document, _check_single_run(document), **_get_warm_start_fields(warm_start, store))]
    )
    ensure_scheduler_running(store=store)
    return store.find_run(run_id)


def submit_sweep(document: Document, *, store: Store | None = None) -> list[Run]:
    """As `submit`, for every combination in the spec's `sweep` that has not finished yet."""
    from pinnspec.runner.sweeps import plan_sweep
    from pinnspec.spec.document import load_text

    store = store or Store()
    sweep_plan = plan_sweep(
        document,
        lambda overrides: load_text(document.text, file=document.file, overrides=overrides, files=document.files),
    )
    sweep_plan.enqueue_runs(store)
    ensure_scheduler_running(store=store)
    return sweep_plan.get_runs(store)


def requeue(
    run: Run | str, *, steps: int | None = None, seconds: float | None = None, store: Store | None = None
) -> Run:
    """As `resume`, in the background."""
    from pinnspec.runner import resuming

    store = store or Store()
    stored_run = show(run, store=store)
    if resuming.should_resume(stored_run, steps, seconds):
        resuming.requeue_with_limits(store, stored_run, steps, seconds)
        ensure_scheduler_running(store=store)
    return store.find_run(stored_run.id)


def ensure_scheduler_running(*, store: Store | None = None) -> None:
    """Starts the background scheduler if runs are waiting for it, as they may be after a reboot."""
    from pinnspec.runner import scheduler

    scheduler.ensure_scheduler_running(store or Store())


def get_worker_limit(*, store: Store | None = None) -> int:
    """Returns the maximum number of queued runs that train simultaneously."""
    from pinnspec.runner.resources import get_default_concurrency

    return (store or Store()).queue.get_worker_limit() or get_default_concurrency()


def set_worker_limit(workers: int, *, store: Store | None = None) -> None:
    _validate_worker_count(workers)
    (store or Store()).queue.set_worker_limit(workers)


def stop(run: Run | str, *, wait: float = 0.0, store: Store | None = None) -> Run:
    """Requests that a run writes a checkpoint and stops, and waits up to `wait` seconds for that."""
    store = store or Store()
    stored_run = show(run, store=store)
    deadline = time.monotonic() + wait
    if stored_run.active:
        store.queue.request_stop(stored_run.id)
    while (stored_run := store.find_run(stored_run.id)).active and time.monotonic() < deadline:
        time.sleep(0.1)
    return stored_run


def delete(run: Run | str, *, store: Store | None = None) -> None:
    """Deletes a run permanently, even if it is training."""
    store = store or Store()
    store.delete_run(show(run, store=store).id)


def runs(*, store: Store | None = None) -> list[Run]:
    """Returns the stored runs, newest first."""
    return notebook.RunList((store or Store()).list_runs())


def show(run: Run | str, *, store: Store | None = None) -> Run:
    """Returns the current state of a run."""
    try:
        return (store or Store()).find_run(run.id if isinstance(run, Run) else run)
    except RunError as error:
        raise InputError(str(error)) from error


def compare(runs: Iterable[Run | str], *, store: Store | None = None) -> Comparison:
    """Groups runs over their seeds and ranks the variants. A sweep's name expands to all of its runs."""
    store = store or Store()
    runs_by_id: dict[str, Run] = {}
    for name in [runs] if isinstance(runs, str) else runs:
        sweep_runs = store.list_runs(sweep=name) if name and isinstance(name, str) else []
        runs_by_id |= {sweep_run.id: sweep_run for sweep_run in sweep_runs or [show(name, store=store)]}
    return compare_stored_runs(list(runs_by_id.values()), store=store)


def compare_stored_runs(runs: Sequence[Run], *, store: Store | None = None) -> Comparison:
    """As `compare`, for `runs` as they are given. A run that has been deleted since it was read is no error."""
    from pinnspec.runner.reference_identity import identify_references

    return comparison.compare_runs(runs, identify_references(store or Store(), runs))


def get_run_document(run: Run | str, *, store: Store | None = None) -> Document:
    """Returns a run's spec as submitted, with its overrides and referenced files."""
    from pinnspec.runner.submissions import load_source_document

    store = store or Store()
    return load_source_document(store, show(run, store=store).id)


def get_run_problem(run: Run | str, *, store: Store | None = None) -> SpecProblem:
    """Returns a run's problem, built from its resolved spec."""
    with pause_collection():
        from pinnspec.problem.problem import build_problem
        from pinnspec.runner.submissions import load_resolved_document

    store = store or Store()
    return build_problem(load_resolved_document(store, show(run, store=store).id))


def load(run: Run | str, *, device: str = "cpu", store: Store | None = None) -> Solution:
    """Returns a run's solution, which is called with arrays by name: `solution(x=x, t=0.5, nu=0.01)`."""
    return _load_run(run, device, store)[2]


def import_solution_modules() -> None:
    """Imports what `load` needs, including torch, which takes seconds. A server can call this ahead of a request."""
    with pause_collection():
        import pinnspec.solution.solution  # noqa: F401


def predict(
    run: Run | str,
    points: str | Path,
    expressions: Sequence[str] = (),
    *,
    extrapolate: bool = False,
    columns: Mapping[str, str | int] | None = None,
    sheet: str | None = None,
    functions: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    store: Store | None = None,
) -> dict[str, np.ndarray]:
    """Returns the input columns of the file `points`, then the fields and the expressions, NaN outside the region.

    `columns` and `sheet` are those of a spec's data entry. The result is also written to `output`, if that is given.
    `functions` has a callable or a file for each function-valued parameter.
    """
    from pinnspec.io import writers

    if output is not None:
        writers.validate_suffix(Path(output), writers.TABLE_SUFFIXES)
        _validate_not_input(Path(output), run, store, Path(points), *_list_function_files(functions))
    solution = load(run, store=store)
    from pinnspec.solution import prediction

    result = prediction.predict_from_file(
        solution, Path(points), expressions, extrapolate, columns=columns, sheet=sheet, functions=functions
    )
    if output is not None:
        writers.write_table(result, Path(output))
    return result


def export(
    run: Run | str,
    path: str | Path,
    *,
    at: Mapping[str, float] | None = None,
    points: int | None = None,
    expressions: Sequence[str] = (),
    functions: Mapping[str, Any] | None = None,
    store: Store | None = None,
) -> Path:
    """Writes the solution on a grid (a table, `.nc`, `.vtu` or `.vtk`) or as a `torch.export` program (`.pt2`).

    `at` fixes parameters and coordinates, and `points` is the number along each of the other axes.
    `functions` has a callable or a file for each function-valued parameter.
    """
    _validate_not_input(Path(path), run, store, *_list_function_files(functions))
    stored_run, problem, solution = _load_run(run, "cpu", store)
    from pinnspec.solution.export import export_solution

    metadata = {"run": stored_run.id, "title": stored_run.name, "verdict": stored_run.verdict or stored_run.status}
    if stored_run.estimated_error is not None:
        metadata["estimated_error"] = f"{stored_run.estimated_error:.2e}"
    fixed_values = {**(at or {}), **solution.project_functions(functions or {}, logger.warning)}
    export_solution(problem, solution, Path(path), fixed_values, points, expressions, metadata)
    return Path(path)


def _check_single_run(document: Document) -> SpecProblem:
    """Checks a spec that is about to be trained, and logs its warnings."""
    with pause_collection():
        from pinnspec import checks

    problem = checks.check(document)
    for note in problem.notes:
        logger.warning("%s", note)
    if document.spec.sweep:
        logger.warning("This is one run, which ignores the spec's `sweep`; `pinnspec sweep` runs that.")
    return problem


def _validate_worker_count(workers: int) -> None:
    if not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"the number of workers must be from 1 to {MAX_WORKERS:,}")


def _list_function_files(functions: Mapping[str, Any] | None) -> list[Path]:
    return [Path(source) for source in (functions or {}).values() if isinstance(source, (str, Path))]


def _validate_not_input(output: Path, run: Run | str, store: Store | None, *input_paths: Path) -> None:
    """Rejects an `output` that is one of `input_paths`, or a file that the run's spec references."""
    from pinnspec.io.files import validate_not_input

    if os.path.lexists(output):
        store = store or Store()
        validate_not_input(output, input_paths, store.get_files(show(run, store=store).id).values())


def _load_run(run: Run | str, device: str, store: Store | None) -> tuple[Run, SpecProblem, Solution]:
    store = store or Store()
    stored_run = show(run, store=store)
    weights = _require_weights(stored_run, store)
    problem = get_run_problem(stored_run, store=store)
    if stored_run.verdict == "unconverged":
        logger.warning(f"Run {stored_run.id} is UNCONVERGED, so its values may be wrong. {stored_run.message}")
    elif stored_run.verdict is None:
        logger.warning(
            f"Run {stored_run.id} is {stored_run.status} and has no verdict; these are its best weights so far."
        )
    import_solution_modules()
    from pinnspec.backend.devices import validate_device
    from pinnspec.solution.solution import Solution
    from pinnspec.solution.stored_errors import StoredErrors

    validate_device(device)
    outcome = store.get_details(stored_run.id).outcome or {}
    stored_errors = StoredErrors(
        stored_run.estimated_error, stored_run.estimated_errors, outcome.get("standard_errors", {})
    )
    return stored_run, problem, Solution(problem, weights, device, stored_errors)


def _require_weights(run: Run, store: Store) -> bytes:
    if weights := store.get_weights(run.id):
        return weights
    raise InputError(f"run {run.id} has no weights: it is {run.status}, with no intact checkpoint")


def _get_warm_start_fields(run: Run | str | None, store: Store) -> dict[str, Any]:
    """Returns the `Submission` fields for a warm start from `run`."""
    if run is None:
        return {}
    parent = show(run, store=store)
    return {"parent": parent.id, "warm_start": _require_weights(parent, store)}


def _load_document(spec: SpecSource, overrides: Overrides) -> Document:
    from pinnspec.spec.python_input import load_python_input

    return load_python_input(spec, overrides)
