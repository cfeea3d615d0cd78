"""Altair charts of problems, solutions and training curves, shared by `solution.plot()` and the dashboard.

Data columns have fixed names, and users' names appear only as values and titles: Vega-Lite reads a dot or a bracket in
a column name as a path, and then draws nothing. Encodings are plain dicts, since Altair's channel classes validate
themselves on construction, which takes longer than evaluating a solution.
"""

from pinnspec.io.csv_writer import escape_formula
from pinnspec.io.formatting import (
    MISSING_VALUE,
    format_distinctly,
    format_duration,
    format_exactly,
    format_html_table,
    format_scientific,
)
from pinnspec.io.study_rows import format_estimate, iterate_study_rows
from pinnspec.plotting.axes import Axis, Chart
from pinnspec.plotting.colors import VIRIDIS, ColorScale
from pinnspec.plotting.curves import make_allocation_chart, make_line_chart, make_point_chart
from pinnspec.plotting.domain_panels import make_domain_panel
from pinnspec.plotting.downsampling import Polyline, compute_envelope, downsample_line
from pinnspec.plotting.input_panels import make_function_panels, make_table_panels
from pinnspec.plotting.legends import NEUTRAL_COLOR, PALETTE
from pinnspec.plotting.maps import Canvas, make_scatter_map
from pinnspec.plotting.output_panels import (
    OutputPreview,
    make_parameter_panels,
    make_propagation_panels,
    make_time_panels,
)
from pinnspec.plotting.panels import CHART_CONFIG, ImageFormat, Panel
from pinnspec.plotting.slice_data import SliceData, choose_equation, evaluate_slice, list_drawable_fields
from pinnspec.plotting.slices import (
    SliceSpec,
    format_inputs,
    get_bounds,
    get_coordinate_names,
    get_default_axes,
    get_default_parameters,
    get_default_point,
    get_parameter_names,
    is_spatial_plane,
    list_function_draws,
    list_scalar_parameters,
    round_within,
)
from pinnspec.plotting.solution_panels import SlicePlotter, make_comparison_panels, make_solution_panels
from pinnspec.plotting.vectors import find_vector_fields, make_vector_panel

__all__ = [
    "CHART_CONFIG",
    "MISSING_VALUE",
    "NEUTRAL_COLOR",
    "PALETTE",
    "VIRIDIS",
    "Axis",
    "Canvas",
    "Chart",
    "ColorScale",
    "ImageFormat",
    "OutputPreview",
    "Panel",
    "Polyline",
    "SliceData",
    "SlicePlotter",
    "SliceSpec",
    "choose_equation",
    "compute_envelope",
    "downsample_line",
    "escape_formula",
    "evaluate_slice",
    "find_vector_fields",
    "format_distinctly",
    "format_duration",
    "format_estimate",
    "format_exactly",
    "format_html_table",
    "format_inputs",
    "format_scientific",
    "get_bounds",
    "get_coordinate_names",
    "get_default_axes",
    "get_default_parameters",
    "get_default_point",
    "get_parameter_names",
    "is_spatial_plane",
    "iterate_study_rows",
    "list_drawable_fields",
    "list_function_draws",
    "list_scalar_parameters",
    "make_allocation_chart",
    "make_comparison_panels",
    "make_domain_panel",
    "make_function_panels",
    "make_line_chart",
    "make_parameter_panels",
    "make_point_chart",
    "make_propagation_panels",
    "make_scatter_map",
    "make_solution_panels",
    "make_table_panels",
    "make_time_panels",
    "make_vector_panel",
    "round_within",
]
