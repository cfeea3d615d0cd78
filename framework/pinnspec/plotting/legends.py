"""Series colours and their legends."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

from pinnspec.plotting.axes import CHART_HEIGHT

# Distinguishable on light and dark backgrounds; the first five also with the common kinds of colour blindness.
PALETTE = (
    "#3b82d6", "#e8833a", "#2aa198", "#c5589f", "#8f7be0", "#b5a019", "#d9534f", "#5db6dd", "#6fa84a", "#a1795b",
)  # fmt: skip
NEUTRAL_COLOR = "#8a93a3"
MAX_LABEL_LENGTH = 48
LEGEND_WIDTH_CHARACTERS = 75
LEGEND_ROW_HEIGHT = 18
_CONTEXT_TOKEN_COUNT = 2


def abbreviate_labels(names: Sequence[str]) -> list[str]:
    """Shortens long names by eliding text that they share, so that distinct names keep distinct labels."""
    long_names = [name for name in names if len(name) > MAX_LABEL_LENGTH]
    if len(long_names) < 2:
        return list(names)
    tokens = {name: re.findall(r"\w+(?:\.\d+)?|\W+", name) for name in long_names}
    prefix_length = len(os.path.commonprefix(list(tokens.values())))  # noqa: RUF071 (these are not paths)
    suffix_length = len(os.path.commonprefix([parts[prefix_length:][::-1] for parts in tokens.values()]))  # noqa: RUF071
    start = max(prefix_length - _CONTEXT_TOKEN_COUNT, 0)
    trimmed_count = max(suffix_length - _CONTEXT_TOKEN_COUNT, 0)
    labels = {
        name: "…" * bool(start) + "".join(parts[start : len(parts) - trimmed_count]) + "…" * bool(trimmed_count)
        for name, parts in tokens.items()
    }
    return [labels.get(name, name) for name in names]


def make_series_color(names: Iterable[str], *, show_legend: bool = True) -> dict[str, Any]:
    """Returns a colour encoding of the `series` column. Charts with the same `names` get the same colours."""
    domain = list(dict.fromkeys(names))
    colors = [color for _, color in zip(domain, cycle(PALETTE), strict=False)]
    labels = abbreviate_labels(domain)
    legend = {"orient": "bottom", "columns": _count_columns(labels), "labelLimit": 0, "symbolOpacity": 1}
    if labels != domain:
        legend["labelExpr"] = f"{json.dumps(labels)}[indexof({json.dumps(domain)}, datum.value)]"
    return {
        "field": "series",
        "type": "nominal",
        "title": None,
        "scale": {"domain": domain, "range": colors},
        "legend": legend if show_legend else None,
    }


def compute_chart_height(names: Iterable[str]) -> int:
    """Returns a chart height that leaves room for each row of a legend of `names`."""
    labels = abbreviate_labels(list(dict.fromkeys(names)))
    return CHART_HEIGHT + LEGEND_ROW_HEIGHT * (max(len(labels) - 1, 0) // _count_columns(labels))


def _count_columns(labels: Sequence[str]) -> int:
    for column_count in range(6, 1, -1):
        widths = (5 + max(map(len, labels[index::column_count]), default=0) for index in range(column_count))
        if sum(widths) <= LEGEND_WIDTH_CHARACTERS:
            return column_count
    return 1
