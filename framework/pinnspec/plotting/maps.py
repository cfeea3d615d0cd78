"""Charts over a plane: heatmaps, scattered values, arrows, and the drawing of a domain."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from PIL import ImageColor

from pinnspec.plotting.axes import CHART_HEIGHT, NUMBER_FORMAT, Axis, Chart, make_layer
from pinnspec.plotting.colors import ColorScale, encode_data_url
from pinnspec.plotting.legends import NEUTRAL_COLOR, PALETTE, make_series_color

TOOLTIP_STRIDE = 8
"""Every this many cells of a heatmap along each axis have a tooltip. Each is an element that a browser must draw."""
MARGIN_HEIGHT = 85
"""Pixels that an axis and a legend take from the height of a responsive chart."""
ASPECT_RATIO_RANGE = (0.2, 8.0)
"""Outside this range of width to height, a plane is stretched, since it would be unreadable to scale."""
_ARROW_SHAPE = "M-.09,1L.09,1L.09,-.25L.36,-.25L0,-1L-.36,-.25L-.09,-.25Z"


@dataclass(frozen=True)
class Canvas:
    """A plane with limits on both axes.

    Attributes:
        equal_aspect: Whether both axes have the same unit, so that the plane is drawn to scale.
        width: The approximate width of the plot, in pixels.
        responsive: Whether the container sets the actual width. Otherwise the plot is exactly `width` wide.
    """

    x: Axis
    y: Axis
    equal_aspect: bool
    width: int = 480
    responsive: bool = True

    @property
    def aspect_ratio(self) -> float | None:
        """Width over height, or None if the plane is not drawn to scale."""
        assert self.x.limits and self.y.limits
        ratio = float(np.ptp(self.x.limits) / np.ptp(self.y.limits))
        return ratio if self.equal_aspect and ASPECT_RATIO_RANGE[0] <= ratio <= ASPECT_RATIO_RANGE[1] else None

    def stack_layers(self, *layers: alt.Chart) -> Chart:
        """Returns `layers`, which have columns `x` and `y`, on these axes."""
        ratio = self.aspect_ratio
        x = self.x.make_encoding("x")
        y = self.y.make_encoding("y")
        x["axis"]["grid"] = y["axis"]["grid"] = False
        height = int(min(self.width / ratio, CHART_HEIGHT + 40)) if ratio else min(self.width, CHART_HEIGHT)
        size = {"width": int(height * ratio) if ratio else self.width, "height": height}
        if self.responsive:
            size = {"height": height + MARGIN_HEIGHT}
            if ratio:
                x["scale"]["range"] = [0, {"expr": f"min(width, height * {ratio!r})"}]
                y["scale"]["range"] = [{"expr": "height"}, {"expr": f"height - min(height, width / {ratio!r})"}]
        return alt.LayerChart(layer=list(layers), encoding={"x": x, "y": y}, **size)  # type: ignore[arg-type]

    def make_image_layer(self, pixels: np.ndarray) -> alt.Chart:
        """Returns an image that fills the canvas. A rectangle per cell would be 200 times larger, with seams."""
        assert self.x.limits and self.y.limits
        left, right = self.x.limits
        bottom, top = self.y.limits
        frame = pd.DataFrame([{"x": left, "x2": right, "y": bottom, "y2": top, "url": encode_data_url(pixels)}])
        encoding = {"x2": {"field": "x2"}, "y2": {"field": "y2"}, "url": {"field": "url", "type": "nominal"}}
        return make_layer(frame, mark={"type": "image", "aspect": False, "aria": False}, encoding=encoding)

    def make_value_encoding(self, scale: ColorScale) -> dict[str, Any]:
        value_tooltip = {"field": "value", "type": "quantitative", "format": NUMBER_FORMAT}
        tooltip = [self.x.make_tooltip("x"), self.y.make_tooltip("y"), value_tooltip]
        return {"color": scale.make_encoding("value"), "tooltip": tooltip}


def make_heatmap(grid: pd.DataFrame, canvas: Canvas, scale: ColorScale, *overlays: alt.Chart) -> Chart:
    """Draws values at the centres of equal cells, with x as the columns and y as the index. NaN is transparent."""
    rows, columns = (
        np.unique(np.linspace(0, size - 1, size // TOOLTIP_STRIDE + 2).round().astype(int)) for size in grid.shape
    )
    x, y = np.meshgrid(grid.columns[columns], grid.index[rows])
    values = grid.to_numpy()
    cells = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "value": values[np.ix_(rows, columns)].ravel()}).dropna()
    mark = {"type": "square", "size": 400, "opacity": 0, "clip": True, "aria": False}
    hover = make_layer(cells, mark=mark, encoding=canvas.make_value_encoding(scale))
    return canvas.stack_layers(canvas.make_image_layer(scale.map_to_rgba(values)), *overlays, hover)


def make_scatter_map(frame: pd.DataFrame, canvas: Canvas, scale: ColorScale | None) -> Chart:
    """Draws points at `x` and `y`, coloured by `value` if `scale` is given."""
    size = float(np.clip(40_000 / max(len(frame), 1), 7, 40))
    mark = {"type": "circle", "size": size, "opacity": 0.85, "color": PALETTE[0], "aria": False}
    return canvas.stack_layers(
        make_layer(frame, mark=mark, encoding=canvas.make_value_encoding(scale) if scale else {})
    )


def make_arrow_layer(frame: pd.DataFrame, canvas: Canvas, max_length: float) -> alt.Chart:
    """Draws the vector (`dx`, `dy`) at each `x` and `y`. The longest arrow is `max_length` pixels long."""
    assert canvas.x.limits and canvas.y.limits
    stretch = 1.0
    if canvas.aspect_ratio is None:
        pixel_ratio = canvas.width / min(canvas.width, CHART_HEIGHT)
        stretch = pixel_ratio * np.ptp(canvas.y.limits) / np.ptp(canvas.x.limits)
    magnitudes = np.hypot(frame["dx"], frame["dy"])
    # The area of a symbol is proportional to the magnitude, which keeps the direction of weak vectors readable.
    arrows = frame[["x", "y"]].assign(
        angle=np.degrees(np.arctan2(stretch * frame["dx"], frame["dy"])) % 360,
        size=max_length**2 * magnitudes / (magnitudes.max() or 1),
    )
    mark = {"type": "point", "shape": _ARROW_SHAPE, "fill": "white", "stroke": "#222", "strokeWidth": 0.5}
    encoding = {name: {"field": name, "type": "quantitative", "scale": None} for name in ("angle", "size")}
    return make_layer(arrows, mark=mark | {"opacity": 0.95, "aria": False, "clip": True}, encoding=encoding)


def make_domain_map(
    masks: Mapping[str, np.ndarray], markers: pd.DataFrame, canvas: Canvas, edges: pd.DataFrame | None = None
) -> Chart:
    """Draws a region under `markers`, which has columns `x`, `y`, `series` and `size`.

    Args:
        masks: The subdomains by name, which are tinted; or the whole region under the empty name, which is grey.
        edges: Line segments from `x`, `y` to `x2`, `y2`.
    """
    names = _list_legend_names(masks, markers)
    layers = [canvas.make_image_layer(_shade_masks(masks, names)), _make_marker_layer(markers, names)]
    if edges is not None:
        mark = {"type": "rule", "color": NEUTRAL_COLOR, "strokeWidth": 0.6, "clip": True, "aria": False}
        layers.insert(1, make_layer(edges, mark=mark, encoding={"x2": {"field": "x2"}, "y2": {"field": "y2"}}))
    return canvas.stack_layers(*layers)


def make_domain_strip(masks: Mapping[str, np.ndarray], markers: pd.DataFrame, x: Axis) -> Chart:
    """As `make_domain_map`, for a domain with one coordinate."""
    names = _list_legend_names(masks, markers)
    strip = Canvas(x, Axis("", limits=(-1, 1)), equal_aspect=False).make_image_layer(_shade_masks(masks, names)[None])
    y = {"field": "y", "type": "quantitative", "axis": None, "scale": {"domain": [-3, 3]}}
    layers = [strip, _make_marker_layer(markers.assign(y=0.0), names)]
    return alt.LayerChart(layer=layers, encoding={"x": x.make_encoding("x"), "y": y}, height=140)


def _list_legend_names(masks: Mapping[str, np.ndarray], markers: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys([*filter(None, masks), *markers["series"]]))


def _shade_masks(masks: Mapping[str, np.ndarray], legend_names: list[str]) -> np.ndarray:
    pixels = np.zeros((*next(iter(masks.values())).shape, 4), dtype=np.uint8)
    for name, mask in masks.items():
        color = PALETTE[legend_names.index(name) % len(PALETTE)] if name else NEUTRAL_COLOR
        pixels[mask] = *ImageColor.getrgb(color), 110 if name else 60
    return pixels


def _make_marker_layer(markers: pd.DataFrame, legend_names: list[str]) -> alt.Chart:
    encoding = {
        "color": make_series_color(legend_names),
        "size": {"field": "size", "type": "quantitative", "scale": None},
        "tooltip": {"field": "series", "type": "nominal", "title": "location"},
    }
    return make_layer(markers, mark={"type": "circle", "opacity": 1, "aria": False}, encoding=encoding)
