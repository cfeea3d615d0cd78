"""A chart with its title and caption, and its export to an image file."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import altair as alt

from pinnspec.plotting.axes import Chart

ImageFormat = Literal["png", "svg"]

EXPORT_WIDTH = 520
EXPORT_LINE_LENGTH = 95
CHART_CONFIG: dict[str, Any] = {
    "axis": {"labelPadding": 5, "titlePadding": 7},
    "legend": {"padding": 0, "offset": 8, "rowPadding": 3, "columnPadding": 14, "labelFontSize": 12},
    "title": {"fontSize": 13, "anchor": "start", "offset": 8, "subtitleFontSize": 11},
    "view": {"stroke": None},
}


@dataclass(frozen=True)
class Panel:
    """A chart and the text that explains it.

    Attributes:
        key: Identifies the panel among those shown together, and names its exported files.
        caption: How to read the chart.
        context: What the chart is of, such as the run and the slice. A page shows this once; a file must contain it.
    """

    key: str
    title: str
    chart: Chart
    caption: str = ""
    context: str = ""

    def export_image(self, image_format: ImageFormat) -> bytes:
        """Returns the panel with its title, on a white background. Rendering needs no network."""
        title = make_title(self.title, [self.context, self.caption], EXPORT_LINE_LENGTH)
        chart = self.chart.properties(
            title=title, width=EXPORT_WIDTH, background="white", padding=10, config=CHART_CONFIG
        )
        if image_format == "svg":
            text_stream = io.StringIO()
            chart.save(text_stream, format="svg")
            return text_stream.getvalue().encode()
        byte_stream = io.BytesIO()
        chart.save(byte_stream, format="png", scale_factor=3)
        return byte_stream.getvalue()


def make_title(text: str, paragraphs: Sequence[str], line_length: int) -> alt.Title:
    subtitle = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, line_length)]
    return alt.Title(textwrap.wrap(text, line_length - 20) or "", subtitle=subtitle or alt.Undefined)


def combine_panels(panels: Sequence[Panel], width: int) -> alt.ConcatChart:
    """Returns one chart with `panels` in two columns. Charts that have no width of their own get `width`."""
    charts = [
        panel.chart.properties(
            title=make_title(panel.title, [panel.context, panel.caption], width // 5),
            width=width if panel.chart.width is alt.Undefined else panel.chart.width,
        )
        for panel in panels
    ]
    scales = dict.fromkeys(("color", "shape", "size", "angle", "opacity"), "independent")
    return alt.ConcatChart(concat=charts, columns=2, resolve={"scale": scales}, config=CHART_CONFIG)
