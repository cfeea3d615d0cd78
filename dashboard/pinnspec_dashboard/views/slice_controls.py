"""Controls that choose a line or a plane through a problem's domain. Their values are kept in the URL."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from pinnspec import api
from pinnspec.plotting import (
    SliceSpec,
    format_exactly,
    get_bounds,
    get_coordinate_names,
    get_default_axes,
    get_default_parameters,
    get_default_point,
    get_parameter_names,
    list_function_draws,
    list_scalar_parameters,
    round_within,
)
from pinnspec_dashboard.url_widgets import report_unknown_values, select_in_url
from pinnspec_dashboard.widgets import escape_markdown, render_notice

NO_AXIS = "none"
SLIDER_STOP_COUNT = 101
MAX_REFERENCE_STOP_COUNT = 200


def create_row() -> DeltaGenerator:
    """Returns a container for these controls, which wraps when it is full."""
    return st.container(horizontal=True, vertical_alignment="bottom", gap="medium")


def select_axes(problem: api.SpecProblem, *, key_prefix: str = "", allow_line: bool = False) -> tuple[int, ...]:
    """Returns the indices of the coordinates to draw. With `allow_line`, the user may choose no vertical axis."""
    names = get_coordinate_names(problem)
    default_axes = get_default_axes(problem)
    if len(names) == 1 or (len(names) == 2 and not allow_line):
        return default_axes
    x_name = select_in_url(st.selectbox, "X axis", names, index=default_axes[0], key=f"{key_prefix}across", width=100)
    y_options = [names[index] for index in dict.fromkeys([*default_axes, *range(len(names))]) if names[index] != x_name]
    y_name = select_in_url(st.selectbox, "Y axis", y_options + [NO_AXIS] * allow_line, key=f"{key_prefix}up", width=100)
    return tuple(names.index(name) for name in (x_name, y_name) if name != NO_AXIS)


def select_parameters(problem: api.SpecProblem, *, except_for: str | None = None) -> tuple[float, ...]:
    """Renders an input per parameter, with slider stops at its training, test and reference values.

    The parameter `except_for` gets no input, and takes its default.
    """
    values = list(get_default_parameters(problem))
    if problem.system.eigenvalue is not None:
        modes = range(1, problem.system.eigenvalue.count + 1)
        return (
            tuple(values) if except_for else (float(select_in_url(st.selectbox, "Mode", modes, key="mode", width=100)),)
        )
    reference_tasks = problem.reference.tasks if problem.reference else None
    scalar_parameters = list_scalar_parameters(problem)
    for index, parameter in enumerate(scalar_parameters):
        covered = () if reference_tasks is None else np.unique(reference_tasks[:, index])[:MAX_REFERENCE_STOP_COUNT]
        notes = dict.fromkeys(covered, "reference") | dict.fromkeys(parameter.test, "test")
        notes |= dict.fromkeys(parameter.train or (), "training")
        if (name := parameter.symbol.name) != except_for:
            low, high = parameter.low, parameter.high
            values[index] = select_number(name, low, high, values[index], log=parameter.log, notes=notes)
            if parameter.train and not min(parameter.train) <= values[index] <= max(parameter.train):
                render_notice("warning", "", f"{name} is outside its training values, so this is an extrapolation.")
    if draws := list_function_draws(problem):
        number = select_in_url(st.selectbox, "Test draw", range(1, len(draws) + 1), key="draw", width=100)
        values[len(scalar_parameters) :] = draws[number - 1]
    return tuple(values)


def select_time(problem: api.SpecProblem, parameters: Sequence[float]) -> dict[str, float]:
    """Renders an input for the time, and returns its value by name."""
    index = problem.system.time
    assert index is not None
    low, high = (float(corner[index]) for corner in get_bounds(problem, parameters))
    name = get_coordinate_names(problem)[index]
    return {name: select_number(name, low, high, high)}


def select_slice(problem: api.SpecProblem, axes: tuple[int, ...], *, except_for: str | None = None) -> SliceSpec:
    """Renders an input for each parameter, and for each coordinate that is not in `axes`."""
    known_keys = {f"at.{name}" for name in (*get_coordinate_names(problem), *get_parameter_names(problem))}
    for key in st.query_params:
        if key.startswith("at.") and key not in known_keys:
            report_unknown_values(key, ())
    parameters = select_parameters(problem, except_for=except_for)
    low, high = get_bounds(problem, parameters)
    point = list(get_default_point(problem, parameters))
    for index, name in enumerate(get_coordinate_names(problem)):
        if index not in axes:
            point[index] = select_number(name, float(low[index]), float(high[index]), point[index])
    return SliceSpec(axes, tuple(point), parameters)


def select_number(
    name: str, low: float, high: float, default: float, *, log: bool = False, notes: Mapping[float, str] | None = None
) -> float:
    """Renders a text box and a slider for one number, and returns exactly the number that the box shows.

    The box is the record, and is bound to the query parameter `at.NAME`. The slider writes its stops into it.
    """
    notes = notes or {}
    text_key = f"at.{name}"
    slider_key = f"slider.{name}"
    row = st.container(horizontal=True, vertical_alignment="bottom", gap="small", width=330)
    text = row.text_input(
        escape_markdown(name), placeholder=format_exactly(default), key=text_key, bind="query-params", width=110
    )
    value = _parse_number(text) if text.strip() else default
    if not low <= value <= high:
        value = default if math.isnan(value) else min(max(value, low), high)
        allowed = f"from {format_exactly(low)} to {format_exactly(high)}"
        render_notice("warning", "", f"{name} must be a number {allowed}, not {text}. Using {format_exactly(value)}.")
    regular_stops = (np.geomspace if log else np.linspace)(low, high, SLIDER_STOP_COUNT)[1:-1]
    stops = {low, high, default, value, *notes, *(round_within(stop, low, high, log=log) for stop in regular_stops)}
    stops_by_label = _label_stops(sorted(stops), notes)

    def copy_slider_value() -> None:
        st.session_state[text_key] = format_exactly(stops_by_label.get(st.session_state[slider_key], value))

    st.session_state[slider_key] = next(label for label, stop in stops_by_label.items() if stop == value)
    row.select_slider(
        f"{escape_markdown(name)} slider",
        list(stops_by_label),
        key=slider_key,
        on_change=copy_slider_value,
        label_visibility="collapsed",
    )
    return value


def _parse_number(text: str) -> float:
    """Returns NaN unless `text` starts with a number. A slider's label, such as `2.5 (test)`, is accepted."""
    try:
        return float(text.partition(" (")[0])
    except ValueError:
        return math.nan


def _label_stops(stops: Sequence[float], notes: Mapping[float, str]) -> dict[str, float]:
    """A label that does not show its stop exactly is marked as approximate."""
    labels: dict[str, float] = {}
    for stop in stops:
        note = f" ({notes[stop]})" if stop in notes else ""
        short_text = f"{stop:.7g}"
        label = short_text + note if float(short_text) == stop else f"≈{short_text}{note}"
        labels[format_exactly(stop) + note if label in labels else label] = float(stop)
    return labels
