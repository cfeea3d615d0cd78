"""Charts of quantities against one variable: training curves, solution profiles, and results over a family."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd
from numpy.typing import ArrayLike

from pinnspec.plotting.axes import CHART_HEIGHT, NUMBER_FORMAT, Axis, Chart, make_layer
from pinnspec.plotting.colors import VIRIDIS, make_color_bar
from pinnspec.plotting.legends import compute_chart_height, make_series_color

MAX_TOOLTIP_POINTS_PER_SERIES = 80
_DASHED = [5, 5]
_SOLID = [1, 0]


def make_line_chart(
    frame: pd.DataFrame,
    x: Axis,
    y: Axis,
    *,
    order: Sequence[str] = (),
    show_markers: bool = False,
    band: pd.DataFrame | None = None,
    points: pd.DataFrame | None = None,
    selectable: bool = True,
) -> Chart:
    """Draws one line per series.

    Args:
        frame: Columns `x`, `y` and `series`. A missing `y` leaves a gap. Optional columns: `line` separates several
            lines of one series, and `dashed` selects the stroke.
        order: Series names that fix the colours. If given, the legend is shown even for one series.
        band: Columns `x`, `low`, `high` and `series`, drawn as a shaded area.
        points: Columns `x`, `y` and `series`, drawn as markers.
        selectable: Whether a click on the legend highlights one series. At most one panel of a combined chart may be.
    """
    points = frame[:0] if points is None else points
    band = pd.DataFrame(columns=["low", "high", "series"]) if band is None else band
    names = list(dict.fromkeys([*order, *frame["series"].unique(), *points["series"].unique()]))
    y_values = [*frame["y"], *points["y"], *band["low"], *band["high"]]
    encoding = _make_encoding(x, frame["x"], y, y_values, names, show_legend=bool(order) or len(names) > 1)
    tooltip = _make_tooltip(x, y)
    clip = y.limits is not None

    line_encoding = dict(encoding)
    if "line" in frame:
        line_encoding["detail"] = {"field": "line", "type": "nominal"}
    if "dashed" in frame:
        line_encoding["strokeDash"] = {"condition": {"test": "datum.dashed", "value": _DASHED}, "value": _SOLID}
    line_mark = {"strokeWidth": 1.8, "strokeJoin": "round", "invalid": "break-paths-filter-domains", "clip": clip}
    is_selectable = selectable and len(names) > 1
    if is_selectable:
        line_encoding["opacity"] = {"condition": {"param": "highlighted", "value": 1}, "value": 0.12}
    lines = make_layer(frame, mark={"type": "line", **line_mark}, encoding=line_encoding)
    if is_selectable:
        lines = lines.add_params(alt.selection_point(name="highlighted", fields=["series"], bind="legend"))

    hover = make_layer(
        _select_tooltip_points(frame, show_markers),
        mark={"type": "circle", "size": 60, "aria": False, "clip": clip},
        encoding=encoding | tooltip | {"opacity": {"field": "opacity", "type": "quantitative", "scale": None}},
    )
    layers = [lines, hover]
    if len(points):
        point_mark = {"type": "circle", "size": 22 if len(points) > 20 else 80, "opacity": 0.85, "clip": clip}
        layers.insert(0, make_layer(points, mark=point_mark, encoding=encoding | tooltip))
    if len(band):
        band_encoding = encoding | {"y": y.make_encoding("low", y_values), "y2": {"field": "high"}}
        layers.insert(0, make_layer(band, mark={"type": "area", "opacity": 0.16}, encoding=band_encoding))
    return alt.LayerChart(layer=layers, height=compute_chart_height(names))


def make_point_chart(frame: pd.DataFrame, x: Axis, y: Axis, *, order: Sequence[str] = ()) -> Chart:
    """Draws a marker at each `x` and `y`, with one colour and shape per `series`."""
    names = list(dict.fromkeys([*order, *frame["series"]]))
    encoding = _make_encoding(x, frame["x"], y, frame["y"], names, show_legend=len(names) > 1)
    if len(names) > 1:
        encoding["shape"] = {"field": "series", "type": "nominal", "scale": {"domain": names}, "title": None}
    mark = {"type": "point", "filled": True, "size": 70 if len(frame) < 200 else 12, "opacity": 0.9}
    return make_layer(frame, mark=mark, encoding=encoding | _make_tooltip(x, y), height=compute_chart_height(names))


def make_bar_chart(frame: pd.DataFrame, x: Axis) -> Chart:
    """Draws a horizontal bar of length `x` for each `series`."""
    encoding = {
        "x": x.make_encoding("x"),
        "y": {"field": "series", "type": "nominal", "title": None, "sort": "-x"},
        "color": make_series_color(frame["series"], show_legend=False),
        "tooltip": [x.make_tooltip("x")],
    }
    return make_layer(frame, mark={"type": "bar", "clip": True}, encoding=encoding, height=70 + 32 * len(frame))


def make_allocation_chart(frame: pd.DataFrame, parameter_name: str, value_name: str) -> Chart:
    """Draws the `value` of each `task` from `step` to `end_step` as a stripe. Tasks are in the order of `frame`."""
    tasks = list(frame["task"].unique())
    scale = alt.Scale(range=list(VIRIDIS), zero=False)
    return (
        alt.Chart(frame, height=CHART_HEIGHT)
        .transform_calculate(edge="datum.value")  # One column for both fill and stroke would get no colour bar.
        .mark_rect(strokeWidth=0.7, aria=False)
        .encode(
            x=alt.X("step:Q").scale(nice=False, zero=False).axis(title="step", grid=False, format="d", tickMinStep=1),
            x2="end_step:Q",
            y=alt.Y("task:N", title=parameter_name, sort=tasks[::-1], axis=alt.Axis(labelOverlap=True, grid=False)),
            fill=alt.Fill("value:Q", scale=scale, legend=make_color_bar(format=NUMBER_FORMAT, tickCount=4)),
            stroke=alt.Stroke("edge:Q", scale=scale, legend=None),  # Hides the seams between cells.
            tooltip=["task:N", "step:Q", alt.Tooltip("value:Q", title=value_name, format=".3~g")],
        )
    )


def _make_encoding(
    x: Axis, x_values: ArrayLike, y: Axis, y_values: ArrayLike, names: Sequence[str], *, show_legend: bool
) -> dict[str, Any]:
    return {
        "x": x.make_encoding("x", x_values),
        "y": y.make_encoding("y", y_values),
        "color": make_series_color(names, show_legend=show_legend),
    }


def _select_tooltip_points(frame: pd.DataFrame, visible: bool) -> pd.DataFrame:
    """Returns a subset of the points, with an `opacity`. A series of one point has no line, so it is always visible."""
    series = frame.groupby("series")
    point_counts = series["x"].transform("size")
    strides = point_counts // MAX_TOOLTIP_POINTS_PER_SERIES + 1
    is_selected = series.cumcount(ascending=False) % strides == 0
    return frame.assign(opacity=(visible | (point_counts == 1)).astype(float))[is_selected]


def _make_tooltip(x: Axis, y: Axis) -> dict[str, Any]:
    return {"tooltip": [{"field": "series", "type": "nominal", "title": " "}, x.make_tooltip("x"), y.make_tooltip("y")]}
