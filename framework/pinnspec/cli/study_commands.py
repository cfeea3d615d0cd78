"""Commands that evaluate a run's outputs, and study its family."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from pinnspec.cli.options import AsJson, RunName
from pinnspec.cli.terminal import make_table, print_json, print_renderable
from pinnspec.errors import InputError
from pinnspec.io.study_rows import format_estimate, iterate_study_rows

FixedValues = Annotated[
    list[str] | None, typer.Option("--at", metavar="NAME=VALUE", help="Fix a parameter, or the time. Repeatable.")
]


def outputs(
    run: RunName,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Fix a parameter or the time, or list values: t=1,2,5. Repeatable."),
    ] = None,
    expressions: Annotated[
        list[str] | None,
        typer.Option("--expr", metavar="EXPR", help="Add an expression, such as diff(heat_flow, h). Repeatable."),
    ] = None,
    points: Annotated[int | None, typer.Option(help="The number of times in a curve.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write a table, such as curve.csv.")] = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate a run's outputs, with their estimated errors. Curves are tabulated over time and the test tasks."""
    from pinnspec import queries

    table = queries.outputs(run, at=_parse_values(at), expressions=expressions or (), points=points)
    if output is not None:
        from pinnspec.io.writers import write_table

        columns = table.inputs | table.values | {f"error({name})": errors for name, errors in table.errors.items()}
        write_table({name: column.ravel() for name, column in columns.items()}, output)
    if as_json:
        print_json(table.to_json())
    elif output is None:
        cells = {name: [f"{value:g}" for value in column.flat] for name, column in table.inputs.items()}
        for name, values in table.values.items():
            cells[name] = list(map(format_estimate, values.flat, table.errors[name].flat))
        if any(values.ndim for values in table.values.values()):
            print_renderable(make_table(cells, (map(Text, row) for row in zip(*cells.values(), strict=True))))
        else:
            _print_rows((name, cells[name][0]) for name in table.values)


def calibrate(
    run: RunName,
    data: Annotated[Path, typer.Argument(metavar="DATA.csv", help="Measurements of fields or outputs.")],
    find: Annotated[list[str], typer.Option(metavar="NAME...", help="The parameters to fit.")],
    more_names: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    at: FixedValues = None,
    as_json: AsJson = False,
) -> None:
    """Fit a family's parameters to measurements, without retraining."""
    from pinnspec import queries

    names = [name for text in (*find, *(more_names or ())) for name in text.replace(",", " ").split()]
    _print_study("calibrate", queries.calibrate(run, data, names, at=_parse_values(at)).to_json(), as_json)


def optimize(
    run: RunName,
    minimize: Annotated[str | None, typer.Option(metavar="EXPR", help="The expression to minimize.")] = None,
    maximize: Annotated[str | None, typer.Option(metavar="EXPR", help="The expression to maximize.")] = None,
    subject_to: Annotated[
        list[str] | None, typer.Option(metavar="INEQUALITY", help='A constraint, such as "hottest < 80". Repeatable.')
    ] = None,
    at: FixedValues = None,
    as_json: AsJson = False,
) -> None:
    """Find the parameters that minimize or maximize an expression in outputs and point values."""
    from pinnspec import queries

    result = queries.optimize(
        run, minimize=minimize, maximize=maximize, subject_to=subject_to or (), at=_parse_values(at)
    )
    _print_study("optimize", result.to_json(), as_json)


def propagate(
    run: RunName,
    expression: Annotated[str, typer.Argument(metavar="EXPR", help="An expression in outputs and point values.")],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=DISTRIBUTION",
            help="normal(mean, std), uniform(a, b) or lognormal(median, sigma). Repeatable.",
        ),
    ] = None,
    at: FixedValues = None,
    samples: Annotated[int | None, typer.Option(help="The number of samples.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compute the distribution of an expression, and its Sobol indices, for uncertain parameters."""
    from pinnspec import queries

    distributions = _split_assignments(vary, "--vary", '"h=normal(65, 5)"')
    result = queries.propagate(run, expression, distributions, at=_parse_values(at), samples=samples)
    _print_study("propagate", result.to_json(), as_json)


def _print_study(kind: str, result: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        _print_rows(iterate_study_rows(kind, result))


def _print_rows(rows: Iterable[tuple[str, str]]) -> None:
    print_renderable(make_table((), ((Text(label, "dim"), Text(value)) for label, value in rows)))


def _split_assignments(texts: list[str] | None, option: str, example: str) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for text in texts or ():
        name, separator, value = map(str.strip, text.partition("="))
        if not separator:
            raise InputError(f"{option} {text}: expected a name and a value, as in {option} {example}")
        if name in assignments:
            raise InputError(f"{option} gives {name} twice")
        assignments[name] = value
    return assignments


def _parse_values(texts: list[str] | None) -> dict[str, float | list[float] | str]:
    """Text that is not numeric is the file of a function-valued parameter."""
    values: dict[str, float | list[float] | str] = {}
    for name, text in _split_assignments(texts, "--at", "t=0.5").items():
        try:
            values[name] = list(map(float, text.split(","))) if "," in text else float(text)
        except ValueError:
            values[name] = text
    return values
