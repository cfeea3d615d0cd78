"""Rich representations. They are registered with IPython, so that the represented types need not import them."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

from pinnspec.io.formatting import format_duration, format_html_table, format_scientific
from pinnspec_storage import Run

if TYPE_CHECKING:
    from pinnspec.problem.problem import SpecProblem
    from pinnspec.runner.comparison import Comparison, MetricStatistics

MAX_DISPLAYED_RUN_COUNT = 50


class RunList(list[Run]):
    """A list of runs that a notebook displays as a table."""

    def _repr_html_(self) -> str:
        header = ["id", "name", "status", "verdict", "error", "estimated error", "steps", "time", "variant"]
        rows = [
            [
                *(run.id, run.name, run.status, run.verdict),
                *(format_scientific(run.error), format_scientific(run.estimated_error)),
                *(f"{run.steps:,}", format_duration(run.seconds), ", ".join(run.variant)),
            ]
            for run in self[:MAX_DISPLAYED_RUN_COUNT]
        ]
        omitted_count = len(self) - len(rows)
        return format_html_table(header, rows) + (f"<p>And {omitted_count:,} more.</p>" if omitted_count else "")


def get_kernel_shell() -> Any:
    """Returns the IPython shell if this process is a Jupyter kernel, and otherwise None. It never imports IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def register_formatters() -> None:
    """Does nothing outside a Jupyter kernel. Types are given by name, so that none is imported here."""
    if (shell := get_kernel_shell()) is not None:
        formatters = shell.display_formatter.formatters
        formatters["text/html"].for_type(Run, format_run)
        formatters["text/html"].for_type("pinnspec.runner.comparison.Comparison", format_comparison)
        formatters["text/markdown"].for_type("pinnspec.problem.problem.SpecProblem", format_problem)
        formatters["text/plain"].for_type("pinnspec.problem.problem.SpecProblem", _print_problem)


def format_run(run: Run) -> str:
    rows = {
        "run": f"{run.id} ({run.name}), {run.status}",
        "verdict": run.verdict,
        "error": run.error is not None and format_scientific(run.error),
        "estimated error": run.estimated_error is not None and format_scientific(run.estimated_error),
        "residual": run.residual is not None and format_scientific(run.residual),
        "training": f"{run.steps:,} steps in {format_duration(run.seconds)}",
        "message": run.message,
    }
    quantities = [(name, f"{value:.6g}") for name, value in run.unknowns.items()]
    return format_html_table((), [*((name, text) for name, text in rows.items() if text), *quantities])


def format_comparison(comparison: Comparison) -> str:
    def format_statistics(statistics: MetricStatistics | None) -> str | None:
        if statistics is None:
            return None
        median, low, high = map(format_scientific, statistics)
        return median if low == high else f"{median} ({low} to {high})"

    header = ["rank", "name", *comparison.keys, "runs", "error", "estimated error", "residual", "time"]
    rows = [
        [
            *(variant.rank, variant.best.name, *variant.settings.values(), len(variant.runs)),
            *map(format_statistics, (variant.error, variant.estimated_error, variant.residual)),
            variant.seconds and format_duration(variant.seconds.median),
        ]
        for variant in comparison.variants
    ]
    warning = "" if comparison.same_problem else "<p>These runs solve different problems, so none is ranked.</p>"
    return warning + format_html_table(header, rows)


def format_problem(problem: SpecProblem) -> str:
    """Returns Markdown: each term typeset under its location, and then the warnings."""
    from pinnspec.checks import describe_terms

    paragraphs = [f"**{_escape_markdown(problem.document.spec.name)}**"]
    location = None
    for term in describe_terms(problem):
        if term.location_description != location:
            location = term.location_description
            paragraphs.append(_escape_markdown(f"{location[:1].upper()}{location[1:]}:"))
        paragraphs.append(f"$\\displaystyle \\qquad {term.latex}$")
    paragraphs += [f"> Warning: {_escape_markdown(str(note))}" for note in problem.notes]
    return "\n\n".join(paragraphs)


def _print_problem(problem: SpecProblem, printer: Any, is_cycle: bool) -> None:
    printer.text(f"<Problem {problem.document.spec.name}>")


def _escape_markdown(text: str) -> str:
    return re.sub(r"[^\w ,=]|_", lambda match: f"&#{ord(match[0])};", text)
