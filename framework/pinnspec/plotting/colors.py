"""Colour scales that an image and its colour bar share."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from pinnspec.plotting.axes import make_log_ticks, make_tick_label

VIRIDIS = ("#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725")
MAGMA = ("#000004", "#1d1147", "#51127c", "#832681", "#b73779", "#e75263", "#fc8961", "#fec488", "#fcfdbf")
BLUE_RED = ("#1b4a8c", "#3a7ab8", "#74a9d2", "#aecbe0", "#dedcda", "#efb9a0", "#e48668", "#c9493f", "#8c1427")
LOG_DECADE_COUNT = 4
"""How far a logarithmic scale extends below the maximum of an array."""
MIN_DIVERGING_FRACTION = 0.2
"""A scale is centred on zero if the values of each sign reach this fraction of the largest magnitude."""


@dataclass(frozen=True)
class ColorScale:
    """Evenly spaced colours from `low` to `high`. Values outside that range get the colour of the nearer end."""

    low: float
    high: float
    colors: tuple[str, ...]
    log: bool = False

    @classmethod
    def from_values(cls, arrays: Iterable[np.ndarray]) -> "ColorScale":
        """Returns one linear scale that spans all `arrays`."""
        values = np.concatenate([np.empty(0), *(array[np.isfinite(array)] for array in arrays)])
        low = float(values.min()) if values.size else 0.0
        high = float(values.max()) if values.size else 0.0
        magnitude = max(-low, high)
        if min(-low, high) > MIN_DIVERGING_FRACTION * magnitude:
            return cls(-magnitude, magnitude, BLUE_RED)
        return cls(low, high if high > low else low + (abs(low) or 1), VIRIDIS)

    @classmethod
    def from_magnitudes(cls, arrays: Iterable[np.ndarray]) -> "ColorScale":
        """Returns one logarithmic scale for errors or residuals, which extends below the maximum of each array."""
        maxima = [maximum for array in arrays if (maximum := compute_max_magnitude(array))] or [1.0]
        return cls(min(maxima) / 10**LOG_DECADE_COUNT, max(maxima), MAGMA, log=True)

    def make_encoding(self, column: str) -> dict[str, Any]:
        stops = (np.geomspace if self.log else np.linspace)(self.low, self.high, len(self.colors))
        ticks: dict[str, Any] = (
            make_log_ticks(stops) if self.log else {"labelExpr": make_tick_label(stops), "tickCount": 4}
        )
        if "values" in ticks:
            ticks["values"] = [tick for tick in ticks["values"] if self.low <= tick <= self.high]
        scale = {"domain": stops.tolist(), "range": list(self.colors), "interpolate": "rgb", "clamp": True}
        scale |= {"nice": False, "type": "log"} if self.log else {"nice": False, "zero": False}
        return {"field": column, "type": "quantitative", "scale": scale, "legend": make_color_bar(**ticks)}

    def map_to_rgba(self, values: np.ndarray) -> np.ndarray:
        """Returns RGBA bytes of shape (*values.shape, 4). Non-finite values are transparent."""
        is_finite = np.isfinite(values)
        transform = np.log if self.log else np.asarray
        positions = transform(np.clip(np.where(is_finite, values, self.low), self.low, self.high))
        stops = np.linspace(transform(self.low), transform(self.high), len(self.colors))
        channels = zip(*map(ImageColor.getrgb, self.colors), strict=True)
        rgba = [*(np.interp(positions, stops, channel) for channel in channels), 255 * is_finite]
        return np.stack(rgba, axis=-1).round().astype(np.uint8)


def compute_max_magnitude(array: np.ndarray) -> float:
    """Returns the largest finite absolute value, or 0 if there is none."""
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def make_color_bar(**tick_options: Any) -> dict[str, Any]:
    gradient = {"gradientLength": 200, "gradientThickness": 9, "gradientOpacity": 1}
    return {"orient": "bottom", "title": None, **gradient, **tick_options}


def encode_data_url(pixels: np.ndarray) -> str:
    """Returns RGBA bytes, bottom row first, as a PNG in a data URL."""
    stream = io.BytesIO()
    Image.fromarray(pixels[::-1]).save(stream, "png")
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
