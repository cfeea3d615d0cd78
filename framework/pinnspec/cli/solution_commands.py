"""Commands that evaluate and export a solution."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pinnspec.cli.options import Expressions, RunName
from pinnspec.cli.terminal import print_message
from pinnspec.errors import InputError

Functions = Annotated[
    list[str] | None,
    typer.Option("--function", metavar="NAME=FILE", help="Read a function-valued parameter from a file. Repeatable."),
]


def predict(
    run: RunName,
    points: Annotated[Path, typer.Argument(metavar="POINTS", help="A column per coordinate and parameter.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .tsv, .xlsx, .npz or .mat file. Default: standard output."),
    ] = None,
    expressions: Expressions = None,
    extrapolate: Annotated[bool, typer.Option("--extrapolate", help="Give values outside the region too.")] = False,
    column_sources: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME=HEADING", help="Read NAME from this heading or position. Repeatable."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The worksheet of an .xlsx file.")] = None,
    function_files: Functions = None,
) -> None:
    """Evaluate a run's solution at the points of a CSV, .xlsx, .npz or .mat file."""
    from pinnspec import api
    from pinnspec.io.csv_writer import write_csv_columns

    columns = dict(map(_parse_column_source, column_sources or ()))
    result = api.predict(
        run,
        points,
        expressions or (),
        extrapolate=extrapolate,
        columns=columns,
        sheet=sheet,
        functions=dict(map(_parse_function_file, function_files or ())),
        output=output,
    )
    if output is None:
        write_csv_columns(result, sys.stdout)


def export(
    run: RunName,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Its suffix is the format: .csv .xlsx .npz .mat .nc .vtu .vtk .pt2. Default: ID.csv"
        ),
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fix a parameter or a coordinate. Repeatable.")
    ] = None,
    points: Annotated[int | None, typer.Option(help="Grid points along each axis.")] = None,
    expressions: Expressions = None,
    function_files: Functions = None,
) -> None:
    """Write a solution on a grid (a table, NetCDF, VTK), or as a torch.export program."""
    from pinnspec import api

    fixed = dict(map(_parse_assignment, at or ()))
    stored_run = api.show(run)
    path = api.export(
        stored_run,
        output or f"{stored_run.id}.csv",
        at=fixed,
        points=points,
        expressions=expressions or (),
        functions=dict(map(_parse_function_file, function_files or ())),
    )
    print_message(f"Wrote {path}")


def _parse_function_file(text: str) -> tuple[str, Path]:
    name, _, file = map(str.strip, text.partition("="))
    if not name or not file:
        raise InputError(f"--function {text}: expected a name and a file, as in --function f=source.csv")
    return name, Path(file)


def _parse_column_source(text: str) -> tuple[str, str | int]:
    name, _, source = map(str.strip, text.partition("="))
    if not name or not source.strip("0"):
        raise InputError(f"--column {text}: expected a name and a heading or a position from 1, as in --column t=time")
    return name, int(source) if source.isdecimal() else source


def _parse_assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise InputError(f"--at {text}: expected a name and a number, as in --at t=0.5") from None
