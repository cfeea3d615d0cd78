import base64
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pinnspec.plotting import Axis, Canvas, ColorScale, Panel, make_allocation_chart, make_line_chart, make_scatter_map
from pinnspec.plotting.colors import BLUE_RED
from pinnspec.plotting.maps import make_heatmap

SVG = "{http://www.w3.org/2000/svg}"
CANVAS = Canvas(Axis("x", limits=(0, 3)), Axis("y", limits=(0, 1)), equal_aspect=True)


def render_svg(chart):
    return ElementTree.fromstring(Panel("key", "The title", chart, "The caption", "k = 2").export_image("svg"))


def get_texts(svg):
    return {text for element in svg.iter(f"{SVG}text") for text in element.itertext()}


def get_marks(svg, kind):
    groups = (group for group in svg.iter(f"{SVG}g") if f"mark-{kind} role-mark" in group.get("class", ""))
    return [mark for group in groups for mark in group]


def make_two_lines(names):
    frame = pd.DataFrame({"x": [1, 2, 1, 2], "y": [1, 1e-6, 1e-1, 1e-3], "series": np.repeat(names, 2)})
    return make_line_chart(frame, Axis("training.steps"), Axis("loss", log=True))


def test_export_says_what_it_shows_and_draws_names_as_text():
    names = ["x = 0.5: u[0]", "<b>bold</b> 'quoted'"]
    svg = render_svg(make_two_lines(names))
    assert {*names, "training.steps", "1e-6", "1e-2", "The title", "The caption", "k = 2"} <= get_texts(svg)
    assert len(get_marks(svg, "line")) == 2


def test_legend_keeps_the_part_that_distinguishes_long_names():
    prefix = 'model hyper, tasks dats, points "rad", training.optimizer gauss-newton, points.count'
    texts = get_texts(render_svg(make_two_lines([f"{prefix} 1000", f"{prefix} 1001"])))
    assert {"…count 1000", "…count 1001"} <= texts


def test_small_numbers_on_a_linear_axis_have_one_notation():
    frame = pd.DataFrame({"x": [0, 1], "y": [0, 2e-6], "series": "a"})
    assert {"0", "0.2", "5e-7", "1e-6", "1.5e-6"} <= get_texts(render_svg(make_line_chart(frame, Axis("t"), Axis("A"))))


def test_band_is_drawn_only_if_given():
    frame = pd.DataFrame({"x": [1, 2], "y": [2, 3], "series": "a"})
    axes = Axis("step"), Axis("error", log=True)
    assert not get_marks(render_svg(make_line_chart(frame, *axes)), "area")
    assert len(get_marks(render_svg(make_line_chart(frame, *axes, band=frame.assign(low=1, high=4))), "area")) == 1


def test_allocation_has_a_cell_per_row_and_a_colour_bar():
    frame = pd.DataFrame({"task": ["1", "2"], "step": 0, "end_step": 5, "value": [10, 30]})
    svg = render_svg(make_allocation_chart(frame, "nu", "points"))
    assert len({cell.get("fill") for cell in get_marks(svg, "rect")}) == 2
    assert any("role-legend-gradient" in group.get("class", "") for group in svg.iter(f"{SVG}g"))


def test_heatmap_is_upright_and_to_scale_with_transparent_holes():
    grid = pd.DataFrame([[0.0, 0.0], [np.nan, 1.0]], index=[0.25, 0.75], columns=[0.75, 2.25])
    (image,) = get_marks(render_svg(make_heatmap(grid, CANVAS, ColorScale(0, 1, ("#000000", "#ff0000")))), "image")
    url = image.get("{http://www.w3.org/1999/xlink}href")
    top, bottom = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))).tolist()
    assert top[0][3] == 0
    assert top[1] == [255, 0, 0, 255]
    assert bottom == [[0, 0, 0, 255]] * 2
    assert float(image.get("width")) / float(image.get("height")) == pytest.approx(3, rel=0.01)


def test_one_scale_spans_all_its_arrays():
    scale = ColorScale.from_values([np.array([1.0, np.nan]), np.array([[5.0, 2.0]])])
    assert (scale.low, scale.high) == (1, 5)
    assert ColorScale.from_values([np.array([-1.0, 2.0])]) == ColorScale(-2, 2, BLUE_RED)


@pytest.mark.parametrize("values", [[0.0, 0.0], [3.0, 3.0], [np.nan, np.nan]])
@pytest.mark.parametrize("fit_scale", [ColorScale.from_values, ColorScale.from_magnitudes])
def test_constant_or_missing_values_get_a_scale(fit_scale, values):
    scale = fit_scale([np.array(values)])
    assert scale.low < scale.high
    assert scale.map_to_rgba(np.array(values))[:, 3].tolist() == (255 * np.isfinite(values)).tolist()


def test_log_scale_is_linear_in_the_exponent():
    scale = ColorScale(1e-4, 1, ("#000000", "#c8c8c8"), log=True)
    assert scale.map_to_rgba(np.array([0, 1e-2, 1]))[:, 0].tolist() == [0, 100, 200]


def test_more_rows_than_altair_allows_by_default_export_as_png():
    frame = pd.DataFrame(np.random.default_rng(0).random((5001, 2)), columns=["x", "y"])
    image = Image.open(io.BytesIO(Panel("key", "Points", make_scatter_map(frame, CANVAS, None)).export_image("png")))
    assert image.format == "PNG"
    assert image.width > 1500


def list_tick_labels(svg):
    """Returns the labels of each axis, and of each colour bar."""
    groups = (group for group in svg.iter(f"{SVG}g") if group.get("class", "").endswith(("axis-label", "legend-label")))
    return [[float(text.text.replace("−", "-")) for text in group] for group in groups]


@pytest.mark.parametrize(
    ("low", "high", "log"),
    [(-284420.1, -284419.9, False), (1.291e-12, 1.312e-12, True), (7.5e-4, 1.4e-3, True), (2.1e-9, 1.5e-8, True)],
)
def test_ticks_of_a_narrow_range_are_distinct_and_span_it(low, high, log):
    frame = pd.DataFrame({"x": [1, 3], "y": [low, high], "series": "a"})
    chart = make_line_chart(frame, Axis("step", is_integer=True), Axis("u", log=log))
    steps, values = list_tick_labels(render_svg(chart))
    assert steps == [1, 2, 3]
    assert len(set(values)) == len(values) >= 3
    assert np.ptp(values) > (high - low) / 2


def test_ticks_of_a_narrow_colour_bar_are_distinct():
    frame = pd.DataFrame({"x": [1, 2], "y": [0, 1], "value": [101325.01, 101325.09]})
    chart = make_scatter_map(frame, CANVAS, ColorScale.from_values([frame["value"].to_numpy()]))
    values = list_tick_labels(render_svg(chart))[-1]
    assert len(set(values)) == len(values) >= 3
    assert min(values) > 101325
