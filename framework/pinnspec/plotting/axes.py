"""Chart axes: titles, scales and ticks."""

from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Chart = alt.Chart | alt.LayerChart | alt.FacetChart

CHART_HEIGHT = 300
NUMBER_FORMAT = ".4~g"
TICK_DIGIT_RANGE = (6, 16)
MAX_LOG_TICK_COUNT = 7


@dataclass(frozen=True)
class Axis:
    """An axis title and scale. Without `limits`, the axis fits the data."""

    title: str
    log: bool = False
    limits: tuple[float, float] | None = None
    is_integer: bool = False

    def make_encoding(self, column: str, values: ArrayLike = (), **scale_options: Any) -> dict[str, Any]:
        """Returns the arguments of `alt.X` or `alt.Y` for `column`. `values` determine the ticks and their labels."""
        axis_options: dict[str, Any] = {"tickCount": 6, "labelOverlap": True}
        if self.limits:
            scale_options |= {"domain": list(self.limits), "nice": False}
        if self.log:
            scale_options |= {"type": "log", "nice": False, "padding": 8}
            axis_options |= make_log_ticks(values)
        else:
            scale_options["zero"] = False
            axis_options["labelExpr"] = make_tick_label(self.limits or values)
            integers = np.asarray(values, dtype=float) if self.is_integer else np.empty(0)
            if integers.size and np.ptp(integers) < axis_options["tickCount"]:  # `tickMinStep` still allows halves.
                axis_options["values"] = np.arange(integers.min(), integers.max() + 1).tolist()
        return {
            "field": column,
            "type": "quantitative",
            "title": self.title,
            "scale": scale_options,
            "axis": axis_options,
        }

    def make_tooltip(self, column: str) -> dict[str, str]:
        return {"field": column, "type": "quantitative", "title": self.title, "format": ".6~g"}


def make_layer(frame: pd.DataFrame, *, mark: Any, encoding: dict[str, Any], **properties: Any) -> alt.Chart:
    """Returns a chart from Vega-Lite dicts. They are validated only when the chart is serialized."""
    layer = alt.Chart(frame, mark=mark, **properties)
    layer.encoding = alt.FacetedEncoding()
    for channel, definition in encoding.items():
        layer.encoding[channel] = definition
    return layer


def make_tick_label(values: ArrayLike) -> str:
    """Returns a Vega expression with enough digits to distinguish ticks within the range of `values`."""
    array = np.asarray(values, dtype=float)
    array = array[np.isfinite(array)]
    ratio = np.abs(array).max() / np.ptp(array) if array.size and np.ptp(array) else 1
    digit_count = int(np.clip(np.ceil(np.log10(ratio)) + 2, *TICK_DIGIT_RANGE))
    # Vega's `g` format alone would write 5e-7 beside 0.000001.
    return f"format(datum.value, datum.value && abs(datum.value) < 1e-4 ? '.{digit_count - 1}~e' : '.{digit_count}~g')"


def make_log_ticks(values: ArrayLike) -> dict[str, Any]:
    """Returns axis options that put ticks at a few round numbers within the range of `values`."""
    array = np.asarray(values, dtype=float)
    array = array[np.isfinite(array) & (array > 0)]
    if not array.size or not np.ptp(array):
        return {"format": ".3~g"}
    exponents = np.log10(array)
    if np.ptp(exponents) < 0.6:  # Such a range may contain one round number or none, so it gets evenly spaced ticks.
        unit = 10 ** np.floor(np.log10(np.ptp(array) / 2.5))
        spacing = max(factor * unit for factor in (1, 2, 5) if factor == 1 or factor * unit <= np.ptp(array) / 2.5)
        multiples = np.ceil(array.min() / spacing) + np.arange(MAX_LOG_TICK_COUNT)
        return {"values": (spacing * multiples).tolist(), "labelExpr": make_tick_label(array)}
    stride = int(np.ptp(exponents) // MAX_LOG_TICK_COUNT) + 1
    decades = range(int(exponents.min() // stride) * stride, min(int(exponents.max()) + 2, 308), stride)
    mantissas = (1, 2, 3, 5, 7) if np.ptp(exponents) < 1 else (1, 2, 5) if np.ptp(exponents) < 2 else (1,)
    ticks = [mantissa * 10.0**exponent for exponent in decades for mantissa in mantissas]
    return {"values": ticks, "format": ".5~g" if exponents.min() > -2.5 and exponents.max() < 4.9 else ".0e"}
