"""Arguments and options that several commands take."""

from typing import Annotated

import typer

SpecName = Annotated[str, typer.Argument(metavar="SPEC", help="A spec's path, or a bundled example's name.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix of it, or 'latest'.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting, as in training.max_seconds=60. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]
Background = Annotated[bool, typer.Option("--background", help="Queue the run and return at once.")]
Expressions = Annotated[
    list[str] | None,
    typer.Option("--expr", metavar="EXPR", help="Add an expression's values, such as u_x. Repeatable."),
]
