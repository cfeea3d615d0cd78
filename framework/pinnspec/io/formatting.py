"""Numbers as text, and small tables as HTML in which every cell is escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape

MISSING_VALUE = "–"


def format_scientific(value: float | None) -> str:
    """Formats an error or a residual with three significant digits."""
    return MISSING_VALUE if value is None else re.sub(r"(?<=e[+-])0", "", f"{value:.2e}")


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def format_exactly(value: float) -> str:
    """Returns the shortest text that parses to `value`."""
    return repr(float(value)).removesuffix(".0")


def format_distinctly(values: Iterable[float], min_digit_count: int = 3) -> list[str]:
    """Formats distinct numbers with the fewest significant digits that keep the labels distinct."""
    values = list(values)
    for digit_count in range(min_digit_count, 18):
        labels = [f"{value:.{digit_count}g}" for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def format_html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns a `<table>`. None is an empty cell, and an empty `header` is omitted."""

    def format_row(tag: str, cells: Sequence[object]) -> str:
        texts = ("" if cell is None else escape(str(cell)) for cell in cells)
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"

    head = f"<thead>{format_row('th', header)}</thead>" if header else ""
    body = "".join(format_row("td", row) for row in rows)
    # These classes keep Jupyter from reading a `$` in a cell as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'
