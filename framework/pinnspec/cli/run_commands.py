"""Commands that list, show, compare and delete stored runs."""

from typing import Annotated

import typer

from pinnspec.cli import reports
from pinnspec.cli.options import AsJson, RunName
from pinnspec.cli.terminal import print_json, print_message, print_renderable
from pinnspec.errors import InputError

DEFAULT_LIST_LIMIT = 50
SHOWN_STUDY_COUNT = 5


def list_(
    everything: Annotated[
        bool, typer.Option("--all", help=f"Not just the newest {DEFAULT_LIST_LIMIT}. JSON has all.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    from pinnspec_storage import Store

    limit = None if everything or as_json else DEFAULT_LIST_LIMIT
    runs = Store().list_runs(limit=limit and limit + 1)
    if as_json:
        print_json([run.to_json() for run in runs])
    elif runs:
        print_renderable(reports.render_run_list(runs[:limit]))
        if limit and len(runs) > limit:
            print_message("There are older runs, which --all shows.", "dim")
    else:
        print_message("There are no runs yet. Try: pinnspec run burgers")


def show(
    run: RunName,
    spec: Annotated[bool, typer.Option("--spec", help="Print only the resolved spec, which can be run.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Print only the log.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's verdict, metrics and provenance."""
    from pinnspec_storage import Store

    store = Store()
    stored_run = store.find_run(run)
    details = store.get_details(stored_run.id)
    studies = store.list_studies(stored_run.id)
    if as_json:
        log_lines = [line.to_json() for line in store.get_log(stored_run.id)]
        print_json(
            stored_run.to_json()
            | details.to_json()
            | {"log": log_lines, "studies": [study.to_json() for study in studies]}
        )
    elif spec:
        if details.resolved is None:
            raise InputError(f"run {stored_run.id} has not started to train, so its spec is not resolved")
        print(details.resolved.rstrip("\n"))
    elif log:
        for line in store.get_log(stored_run.id):
            print(f"{line.time.astimezone():%Y-%m-%d %H:%M:%S}  step {line.step}: {line.text}")
    else:
        print_renderable(reports.render_run_summary(stored_run, details, full=True))
        for study in studies[-SHOWN_STUDY_COUNT:]:
            print_renderable(reports.render_study(study))


def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs, or the names of sweeps.")],
    as_json: AsJson = False,
) -> None:
    """Rank runs by their error, with the median and the range over seeds, and the cost."""
    from pinnspec import api

    comparison = api.compare(runs)
    if as_json:
        print_json(reports.serialize_comparison(comparison))
    else:
        print_renderable(reports.render_ranking(comparison))


def delete(
    run: RunName,
    force: Annotated[bool, typer.Option("--force", help="Delete it even if it is training.")] = False,
) -> None:
    """Delete a run permanently, with its weights and checkpoints."""
    from pinnspec import api

    stored_run = api.show(run)
    if stored_run.status == "running" and not force:
        raise InputError(f"run {stored_run.id} is training: stop it first, or add --force")
    api.delete(stored_run)
    print_message(f"Deleted run {stored_run.id} ({stored_run.name}).")


def dashboard(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port. Default: a free one.")] = None,
) -> None:
    """Serve the dashboard on the loopback address."""
    from pinnspec_dashboard.launch import serve

    serve(port)
