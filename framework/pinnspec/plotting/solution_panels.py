"""The panels of one solution, and of several solutions side by side."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import median_low

import altair as alt
import numpy as np
import pandas as pd

from pinnspec.plotting.axes import Axis, Chart
from pinnspec.plotting.colors import ColorScale, compute_max_magnitude
from pinnspec.plotting.curves import make_line_chart, make_point_chart
from pinnspec.plotting.maps import make_heatmap, make_scatter_map
from pinnspec.plotting.panels import Panel
from pinnspec.plotting.slice_data import SliceData, SliceValues, get_array, subtract_mean
from pinnspec.plotting.slices import SliceGrid

REFERENCE_NAME = "reference"
OUTLIER_FACTOR = 5.0
"""A solution that exceeds the typical magnitude by this factor does not contribute to a shared scale."""


@dataclass(frozen=True)
class SlicePlotter:
    """Draws values on one grid, as lines or as maps. See `Canvas` for `width` and `responsive`."""

    grid: SliceGrid
    width: int = 480
    responsive: bool = True

    @property
    def is_line(self) -> bool:
        return len(self.grid.axes) == 1

    def make_map(self, values: SliceValues, scale: ColorScale, *overlays: alt.Chart) -> Chart:
        canvas = self.grid.make_canvas(self.width, responsive=self.responsive)
        if isinstance(values, pd.DataFrame):
            return make_scatter_map(values, canvas, scale)
        return make_heatmap(pd.DataFrame(values, self.grid.ticks[1], self.grid.ticks[0]), canvas, scale, *overlays)

    def make_profile(self, y: Axis, series: Mapping[str, SliceValues]) -> Chart:
        lines = self._stack_series(series, np.ndarray)
        lines["dashed"] = lines["series"] == REFERENCE_NAME
        points = self._stack_series(series, pd.DataFrame)
        return make_line_chart(lines, self.grid.axes[0], y, points=points, selectable=self.responsive)

    def make_magnitude_profile(self, title: str, series: Mapping[str, SliceValues]) -> Chart:
        is_scattered = any(isinstance(values, pd.DataFrame) for values in series.values())
        frame = self._stack_series(series, pd.DataFrame if is_scattered else np.ndarray)
        frame["y"] = frame["y"].abs().where(frame["y"] != 0)
        y = Axis(title, log=True)
        if is_scattered:
            return make_point_chart(frame.dropna(), self.grid.axes[0], y)
        return make_line_chart(frame, self.grid.axes[0], y, selectable=self.responsive)

    def make_field_chart(self, name: str, values: np.ndarray, *, is_signed: bool = False) -> Chart:
        """Draws values on a linear scale of their own. If `is_signed`, a colour scale is centred on zero."""
        if self.is_line:
            return self.make_profile(Axis(name), {name: values})
        return self.make_map(values, ColorScale.from_values([values, -values] if is_signed else [values]))

    def make_magnitude_chart(self, title: str, values: SliceValues) -> Chart:
        """Draws absolute values on a logarithmic scale."""
        if self.is_line:
            return self.make_magnitude_profile(title, {title: values})
        return self.make_map(_take_absolute(values), ColorScale.from_magnitudes([get_array(values)]))

    def _stack_series(self, series: Mapping[str, SliceValues], kind: type) -> pd.DataFrame:
        """Returns the `series` of type `kind` as columns `x`, `y` and `series`."""
        frames = [pd.DataFrame({"x": [], "y": [], "series": pd.Series(dtype=str)})]
        for name, values in series.items():
            if isinstance(values, kind):
                x = values["x"].to_numpy() if isinstance(values, pd.DataFrame) else self.grid.ticks[0]
                frames.append(pd.DataFrame({"x": x, "y": get_array(values), "series": name}))
        return pd.concat(frames, ignore_index=True)


def make_solution_panels(plotter: SlicePlotter, data: SliceData, field: str, equation: str | None) -> list[Panel]:
    """Returns panels of `field`, its reference, its errors and the residual of `equation`, if `data` has them."""
    values = data.fields[field]
    reference = data.reference.get(field)
    caption = _describe_alignment(data, field)
    if plotter.is_line:
        series = {"solution": values, REFERENCE_NAME: reference, "measurements": data.measurements.get(field)}
        chart = plotter.make_profile(Axis(field), {name: item for name, item in series.items() if item is not None})
        panels = [Panel("solution", f"Solution {field}", chart, caption)]
    else:
        scale, clipped_names = _fit_shared_scale({"The solution": values}, reference)
        caption = f"{caption} {_describe_clipping(clipped_names)}".strip()
        panels = [Panel("solution", f"Solution {field}", plotter.make_map(values, scale), caption)]
        if reference is not None:
            panels.append(Panel("reference", f"Reference {field}", plotter.make_map(reference, scale)))
    if len(adjacent_fields := _select_adjacent_fields(data, field)) > 1:
        panels.append(_make_regions_panel(plotter, adjacent_fields))
    if field in data.errors:
        chart = plotter.make_magnitude_chart("error", data.errors[field])
        panels.append(Panel("error", f"Absolute error of {field}", chart))
    if field in data.estimated_errors:
        chart = plotter.make_magnitude_chart("estimated error", data.estimated_errors[field])
        panels.append(Panel("estimated-error", f"Estimated error of {field}", chart))
    if equation in data.residuals:
        title = "Scaled residual" if len(data.residuals) == 1 else f"Scaled residual of {equation}"
        panels.append(Panel("residual", title, plotter.make_magnitude_chart("residual", data.residuals[equation])))
    return panels


def make_comparison_panels(plotter: SlicePlotter, slices: Mapping[str, SliceData], field: str) -> list[list[Panel]]:
    """Returns rows of panels: the named solutions of one problem on one scale, and their errors on another."""
    solutions: dict[str, SliceValues] = {name: data.fields[field] for name, data in slices.items()}
    errors = {name: data.errors[field] for name, data in slices.items() if field in data.errors}
    error_title = f"Absolute error of {field}" if errors else f"Estimated error of {field}"
    errors = errors or {
        name: data.estimated_errors[field] for name, data in slices.items() if field in data.estimated_errors
    }
    with_reference = next((data for data in slices.values() if field in data.reference), None)
    reference = with_reference.reference[field] if with_reference else None
    alignment = _describe_alignment(with_reference, field) if with_reference else ""
    if not with_reference and any(field in data.gauge_fields for data in slices.values()):
        solutions = {name: subtract_mean(data.fields[field]) for name, data in slices.items()}
        alignment = f"{field} is determined only up to a constant, so it is drawn with zero mean on this slice."
    scale, clipped_names = _fit_shared_scale(solutions, reference)
    if reference is not None:
        solutions[REFERENCE_NAME] = reference
    if plotter.is_line:
        margin = 0.1 * (scale.high - scale.low)
        y = Axis(field, limits=(scale.low - margin, scale.high + margin) if clipped_names else None)
        caption = f"{alignment} {_describe_clipping(clipped_names)}".strip()
        row = [Panel("solutions", f"Solutions {field}", plotter.make_profile(y, solutions), caption)]
        if errors:
            row.append(Panel("errors", error_title, plotter.make_magnitude_profile("error", errors)))
        return [row]

    def make_row(kind: str, title: str, series: Mapping[str, SliceValues], row_scale: ColorScale) -> list[Panel]:
        panels = []
        for number, (name, values) in enumerate(series.items(), 1):
            caption = f"{name}. It exceeds the colour scale." if name in clipped_names else name
            panels.append(Panel(f"{kind}-{number}", title, plotter.make_map(values, row_scale), caption))
        return panels

    error_scale = ColorScale.from_magnitudes(get_array(errors[name]) for name in errors if name not in clipped_names)
    absolute_errors = {name: _take_absolute(values) for name, values in errors.items()}
    solution_row = make_row("solution", f"Solution {field}", solutions, scale)
    if reference is not None:
        solution_row[-1] = replace(solution_row[-1], title=f"Reference {field}", caption=alignment)
    elif alignment:
        solution_row = [replace(panel, title=f"{panel.title} minus its mean") for panel in solution_row]
    return [solution_row, make_row("error", error_title, absolute_errors, error_scale)]


def _select_adjacent_fields(data: SliceData, field: str) -> dict[str, np.ndarray]:
    """Returns `field`, and fields whose regions on the slice share no more than an interface with it or each other."""
    is_covered = ~np.isnan(data.fields[field])
    max_interface_size = max(is_covered.shape) if is_covered.ndim > 1 else 1
    selected_names = {field}
    for name, values in data.fields.items():
        is_defined = ~np.isnan(values)
        if (is_defined & ~is_covered).any() and np.sum(is_defined & is_covered) <= max_interface_size:
            selected_names.add(name)
            is_covered |= is_defined
    return {name: values for name, values in data.fields.items() if name in selected_names}


def _make_regions_panel(plotter: SlicePlotter, fields: Mapping[str, np.ndarray]) -> Panel:
    names = ", ".join(fields)
    if plotter.is_line:
        chart = plotter.make_profile(Axis(names), fields)
    else:
        chart = plotter.make_field_chart(names, np.fmax.reduce(list(fields.values())))
    return Panel("regions", f"Solution {names}", chart, "Each field in its own region.")


def _fit_shared_scale(
    solutions: Mapping[str, SliceValues], reference: SliceValues | None
) -> tuple[ColorScale, list[str]]:
    """Returns a scale that a diverged solution does not stretch, and the names of the solutions that exceed it."""
    arrays = {name: get_array(values) for name, values in solutions.items()}
    reference_arrays = [] if reference is None else [get_array(reference)]
    magnitudes = {name: compute_max_magnitude(array) for name, array in arrays.items()}
    typical = max(map(compute_max_magnitude, reference_arrays), default=0.0)
    typical = typical or median_low([magnitude for magnitude in magnitudes.values() if magnitude] or [0.0])
    clipped_names = [name for name, magnitude in magnitudes.items() if magnitude > OUTLIER_FACTOR * typical]
    kept_arrays = [array for name, array in arrays.items() if name not in clipped_names]
    return ColorScale.from_values([*kept_arrays, *reference_arrays]), clipped_names


def _take_absolute(values: SliceValues) -> SliceValues:
    return values.assign(value=values["value"].abs()) if isinstance(values, pd.DataFrame) else np.abs(values)


def _describe_clipping(names: list[str]) -> str:
    return " ".join(f"{name} exceeds the scale." for name in names)


def _describe_alignment(data: SliceData, field: str) -> str:
    if field not in data.mean_aligned_fields:
        return ""
    return f"{field} is determined only up to a constant, so it is drawn at the reference's mean on this slice."
