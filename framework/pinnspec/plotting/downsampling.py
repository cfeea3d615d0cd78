"""Reduces long curves to the resolution of a screen, preserving their spikes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

BUCKET_COUNT = 300


class Polyline(NamedTuple):
    """Values `y` against a non-decreasing `x`."""

    x: np.ndarray
    y: np.ndarray

    def drop_undrawable(self, *, log_x: bool, log_y: bool) -> "Polyline":
        """Removes the points that the axes cannot show. One zero would flatten a whole log axis."""
        mask = np.isfinite(self.y) & (self.x > 0 if log_x else True) & (self.y > 0 if log_y else True)
        return self if mask.all() else Polyline(self.x[mask], self.y[mask])


def downsample_line(line: Polyline, *, log_x: bool = False) -> Polyline:
    """Returns the end points of a drawable line, and its minimum and maximum in each of `BUCKET_COUNT` intervals."""
    x, y = line
    if len(x) <= 2 * BUCKET_COUNT:
        return line
    edges = (np.geomspace if log_x else np.linspace)(x[0], x[-1], BUCKET_COUNT, endpoint=False)
    starts = np.unique(np.searchsorted(x, edges))
    buckets = np.split(y, starts[1:])
    minima = starts + [bucket.argmin() for bucket in buckets]
    maxima = starts + [bucket.argmax() for bucket in buckets]
    indices = np.unique(np.concatenate([[0, len(x) - 1], minima, maxima]))
    return Polyline(x[indices], y[indices])


def compute_envelope(lines: Sequence[Polyline], *, log_x: bool = False) -> pd.DataFrame:
    """Returns columns `x`, `low` and `high`: the range of positive, drawable lines. No line is extrapolated."""
    ends = [line.x[index] for line in lines for index in (0, -1)]
    grid = np.union1d((np.geomspace if log_x else np.linspace)(min(ends), max(ends), BUCKET_COUNT), ends)
    values = np.exp([np.interp(grid, x, np.log(y), left=np.nan, right=np.nan) for x, y in lines])
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    for line in lines:
        x, y = downsample_line(line, log_x=log_x)
        nearest_indices = np.searchsorted((grid[:-1] + grid[1:]) / 2, x)
        np.fmin.at(low, nearest_indices, y)
        np.fmax.at(high, nearest_indices, y)
    return pd.DataFrame({"x": grid, "low": low, "high": high}).dropna()
