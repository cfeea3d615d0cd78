"""Standard output and standard error. No text is ever read as Rich markup."""

import functools
import io
import json
import logging
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import typer
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from pinnspec.errors import Diagnostic, InputError, TrainingError

UNWRAPPED_WIDTH = 1000


def configure_standard_output() -> None:
    """Makes redirected output UTF-8 whatever the locale, and lets a terminal escape what it cannot show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def make_console(*, stderr: bool = False) -> Console:
    """Lines are not wrapped or cut when they go to a file or a pipe."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else UNWRAPPED_WIDTH
    return Console(file=sys.stderr if stderr else sys.stdout, width=width, markup=False, emoji=False, highlight=False)


def print_renderable(content: RenderableType, *, stderr: bool = False) -> None:
    """Prints a table or a report, without the spaces that pad its last column."""
    output_console = make_console(stderr=stderr)
    with output_console.capture() as captured:
        output_console.print(content)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n", file=output_console.file)


def print_message(message: object, style: str = "") -> None:
    """Prints a message on standard error."""
    make_console(stderr=True).print(Text(str(message), style), soft_wrap=True)


def make_table(headings: Iterable[str], rows: Iterable[Iterable[RenderableType]]) -> Table:
    """With no headings it is a plain grid."""
    headings = list(headings)
    grid = Table(box=None, pad_edge=False, show_header=bool(headings), header_style="bold")
    for heading in headings:
        grid.add_column(Text(heading), overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def print_json(value: Any) -> None:
    print(json.dumps(_replace_nonfinite(value), indent=2, default=str))


def _replace_nonfinite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def serialize_diagnostics(errors: Iterable[Diagnostic] = (), notes: Iterable[Diagnostic] = ()) -> dict[str, Any]:
    return {"errors": list(map(_serialize_diagnostic, errors)), "notes": list(map(_serialize_diagnostic, notes))}


def _serialize_diagnostic(diagnostic: Diagnostic) -> dict[str, Any]:
    return {"file": diagnostic.file, "line": diagnostic.line, "message": diagnostic.message}


class WarningHandler(logging.Handler):
    """Shows the library's warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        print_message(record.getMessage(), "yellow")


def handle_user_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Converts user-facing exceptions to a message and an exit status: 2 for invalid input, or else 1."""

    @functools.wraps(command)
    def run_command(**options: Any) -> None:
        try:
            command(**options)
        except (ValueError, RuntimeError) as error:
            from pinnspec_storage import RunError, StoreError

            if not isinstance(error, InputError | TrainingError | RunError | StoreError):
                raise
            diagnostics = error.remarks if isinstance(error, InputError) else (Diagnostic("", 0, str(error)),)
            for diagnostic in diagnostics:
                print_message(f"error: {diagnostic}", "red")
            if options.get("as_json"):
                print_json(serialize_diagnostics(diagnostics))
            raise typer.Exit(2 if isinstance(error, ValueError) else 1) from None

    return run_command
