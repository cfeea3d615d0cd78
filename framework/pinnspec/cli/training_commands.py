"""Commands that start and stop training."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pinnspec.cli import reports
from pinnspec.cli.options import AsJson, Background, RunName, Settings, SpecName
from pinnspec.cli.terminal import print_json, print_message, print_renderable
from pinnspec.errors import InputError

if TYPE_CHECKING:
    from pinnspec_storage import Run

STOP_TIMEOUT_SECONDS = 120.0


def run(
    spec: SpecName,
    settings: Settings = None,
    warm_start: Annotated[str | None, typer.Option(metavar="RUN", help="Begin with this run's weights.")] = None,
    background: Background = False,
    as_json: AsJson = False,
) -> None:
    """Check a spec, train on it, and store the run."""
    from pinnspec import api
    from pinnspec.spec.document import load

    if background:
        _print_result(api.submit(load(spec, tuple(settings or ())), warm_start=warm_start), as_json)
    else:
        _train_with_progress(partial(api.run, spec, settings or (), warm_start=warm_start), as_json)


def resume(
    run: RunName,
    steps: Annotated[int | None, typer.Option(help="Extend the run to this many steps in all.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Extend the run to this much time in all.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="A checkpoint that was rescued from a full disk.")] = None,
    background: Background = False,
    as_json: AsJson = False,
) -> None:
    """Go on from a run's last checkpoint, or extend a finished run."""
    from pinnspec import api

    if background and checkpoint:
        raise InputError("--checkpoint cannot be used with --background")
    if background:
        _print_result(api.requeue(run, steps=steps, seconds=seconds), as_json)
    else:
        _train_with_progress(partial(api.resume, run, steps=steps, seconds=seconds, checkpoint=checkpoint), as_json)


def _train_with_progress(train: Callable[..., Run], as_json: bool) -> None:
    from pinnspec.cli.progress import TrainingProgressCallback, open_progress_bar
    from pinnspec.runner.foreground import RunFailedError, RunInterrupted

    try:
        with open_progress_bar() as progress_bar:
            final_run = train(watch=TrainingProgressCallback(progress_bar))
    except (RunInterrupted, RunFailedError) as error:
        final_run = error.run
    _print_result(final_run, as_json)


def _print_result(run: Run, as_json: bool) -> None:
    from pinnspec_storage import Store

    print_renderable(
        reports.render_run_summary(run, Store().get_details(run.id)), stderr=as_json or run.status == "failed"
    )
    if run.status == "stopped":
        print_message(f"To go on: pinnspec resume {run.id}")
    if as_json:
        print_json(run.to_json())
    if run.status == "failed":
        raise typer.Exit(1)


def sweep(
    spec: SpecName,
    settings: Settings = None,
    workers: Annotated[int | None, typer.Option(help="The most runs at once. Default: one per GPU or core.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Train on this Ray cluster.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train every combination in a spec's sweep. Run it again to pick up where it stopped."""
    from pinnspec import api
    from pinnspec.cli.progress import open_progress_bar, show_sweep_progress
    from pinnspec.runner.comparison import compare_runs
    from pinnspec.runner.sweeps import SweepStopped

    try:
        with (
            open_progress_bar() as progress_bar,
            redirect_stdout(sys.stderr),
        ):  # Ray prints its warnings on standard output.
            runs = api.sweep(
                spec, settings or (), workers=workers, ray=ray, watch=partial(show_sweep_progress, progress_bar)
            )
    except SweepStopped as stopped:
        runs = stopped.runs
    print_renderable(reports.render_ranking(compare_runs(runs)), stderr=as_json)
    unfinished = [run for run in runs if run.status != "finished"]
    failed = [run for run in unfinished if run.status != "stopped"]
    for run in failed:
        print_message(f"Run {run.id} ({', '.join(run.variant)}) {run.status}: {run.message}", "red")
    if unfinished:
        print_message(
            f"{len(unfinished)} of {len(runs)} runs have not finished. The same command picks them up.", "yellow"
        )
    elif runs:
        print_message(f"To see this again: pinnspec compare {runs[0].sweep}", "dim")
    if as_json:
        print_json([run.to_json() for run in runs])
    if failed:
        raise typer.Exit(1)


def stop(run: RunName) -> None:
    """Stop a run at the end of its round, keeping a checkpoint to resume from."""
    from pinnspec import api

    before = api.show(run)
    after = api.stop(before, wait=STOP_TIMEOUT_SECONDS)
    if after.active:
        print_message(f"Run {after.id} has been asked to stop, and will at the end of its round.")
    elif before.active and after.status == "stopped":
        print_message(f"Run {after.id} stopped after step {after.steps}. To go on: pinnspec resume {after.id}")
    else:
        print_message(f"Run {after.id} is not training: it is {after.status}.")


def workers(count: Annotated[int | None, typer.Argument(help="The new limit.")] = None) -> None:
    """Show or set how many background runs train at once, and start any that are waiting."""
    from pinnspec import api

    if count is not None:
        api.set_worker_limit(count)
    api.ensure_scheduler_running()
    print(api.get_worker_limit())
