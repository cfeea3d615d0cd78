"""Commands about specs, which neither train nor open the store."""

from typing import Annotated

import typer
from rich.text import Text

from pinnspec.cli.options import AsJson, Settings, SpecName
from pinnspec.cli.terminal import make_table, print_json, print_message, print_renderable, serialize_diagnostics
from pinnspec.errors import InputError


def check(spec: SpecName, settings: Settings = None, as_json: AsJson = False) -> None:
    """Check a spec and its mathematics, and say how it was understood."""
    from pinnspec import checks
    from pinnspec.spec.document import load

    problem = checks.check(load(spec, tuple(settings or ())))
    terms = checks.describe_terms(problem)
    for note in problem.notes:
        print_message(f"note: {note}", "yellow")
    if as_json:
        print_json(serialize_diagnostics(notes=problem.notes) | {"understood": [term.to_json() for term in terms]})
        return
    rows = ((str(term.line), term.kind, Text(term.text), Text(term.location_description)) for term in terms)
    print_renderable(make_table(("line", "kind", "understood as", "where"), rows))
    print_message(f"{problem.document.file}: no errors", "green")


def examples(
    name: Annotated[str | None, typer.Argument(help="Print this example's spec, to start your own from.")] = None,
) -> None:
    """List the bundled example specs, or print one."""
    from pinnspec.spec.examples import find_examples

    bundled = find_examples()
    if name is None:
        print_renderable(
            make_table((), ((Text(example.name, "bold"), Text(example.summary)) for example in bundled.values()))
        )
    elif name in bundled:
        print(bundled[name].path.read_text(encoding="utf-8"), end="")
    else:
        raise InputError(f"there is no example '{name}'; they are {', '.join(bundled)}")


def schema() -> None:
    """Print the spec's JSON Schema, for completion and checks in editors."""
    from pinnspec.spec.schema import build_json_schema

    print_json(build_json_schema())
