"""Panels of a solution's outputs against time or a parameter, and of a propagation's result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pinnspec.plotting.axes import Axis
from pinnspec.plotting.curves import make_bar_chart, make_line_chart
from pinnspec.plotting.panels import Panel
from pinnspec.plotting.slices import format_inputs, get_bounds, get_default_parameters, get_parameter_names
from pinnspec.problem.problem import SpecProblem

if TYPE_CHECKING:
    from pinnspec.solution.solution import Solution

TIME_POINT_COUNT = 101
PARAMETER_POINT_COUNT = 33
ADAPTED_POINT_COUNT = 5
"""For a model that is fine-tuned to each parameter value, which takes seconds."""


class OutputPreview:
    """Evaluates outputs without their errors, since an error estimate takes a linear solve for each task.

    Each output's quadrature level is chosen once, at the ends and the middle of the ranges of the inputs.
    """

    def __init__(self, problem: SpecProblem, solution: Solution) -> None:
        self._evaluator = evaluator = solution.output_evaluator
        columns: dict[str, ArrayLike] = dict(
            zip(get_parameter_names(problem), get_default_parameters(problem), strict=True)
        )
        if problem.system.eigenvalue is None:
            names = [*evaluator.scalar_parameter_names, *filter(None, [evaluator.time_name])]
            columns |= {name: np.linspace(*evaluator.get_range(name), 3) for name in names}
        arguments = evaluator.make_arguments(columns)
        self._levels = {name: evaluator.select_level(item, arguments) for name, item in evaluator.scope.outputs.items()}

    def evaluate_outputs(self, inputs: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Returns each output, with one value for each element of the broadcast `inputs`."""
        evaluator = self._evaluator
        arguments = evaluator.make_arguments(evaluator.validate_inputs(inputs))
        return {
            name: evaluator.evaluate_at_level(expression, arguments, self._levels[name])
            for name, expression in evaluator.scope.outputs.items()
        }


def make_time_panels(problem: SpecProblem, solution: Solution, inputs: Mapping[str, float]) -> list[Panel]:
    """Draws each output that depends on time, with its estimated error, for the task in `inputs`."""
    evaluator = solution.output_evaluator
    assert evaluator.time_name is not None
    parameters = {name: inputs[name] for name in get_parameter_names(problem)}
    low, high = get_bounds(problem, list(parameters.values()))
    times = np.linspace(low[problem.system.time], high[problem.system.time], TIME_POINT_COUNT)
    table = evaluator.evaluate_table(parameters | {evaluator.time_name: times})
    values = {
        name: table.values[name]
        for name, expression in evaluator.scope.outputs.items()
        if evaluator.time_name in evaluator.list_inputs(expression)
    }
    return _make_curve_panels(
        Axis(evaluator.time_name), times, values, table.errors, format_inputs(problem, parameters)
    )


def make_parameter_panels(
    problem: SpecProblem, solution: Solution, preview: OutputPreview, name: str, inputs: Mapping[str, float]
) -> list[Panel]:
    """Draws each output against the parameter `name`, with the other `inputs` fixed."""
    fixed_inputs = {key: value for key, value in inputs.items() if key != name}
    axis = Axis(name, log=problem.system.parameters[get_parameter_names(problem).index(name)].log)
    count = ADAPTED_POINT_COUNT if solution.requires_adaptation else PARAMETER_POINT_COUNT
    x = (np.geomspace if axis.log else np.linspace)(*solution.output_evaluator.get_range(name), count)
    values = preview.evaluate_outputs(fixed_inputs | {name: x})
    return _make_curve_panels(axis, x, values, {}, format_inputs(problem, fixed_inputs))


def _make_curve_panels(
    axis: Axis, x: np.ndarray, values: Mapping[str, np.ndarray], errors: Mapping[str, np.ndarray], context: str
) -> list[Panel]:
    panels = []
    for number, (name, y) in enumerate(values.items(), 1):
        frame = pd.DataFrame({"x": x, "y": y, "series": name})
        error = errors.get(name, np.nan)
        band = frame.assign(low=y - error, high=y + error).dropna()
        chart = make_line_chart(frame, axis, Axis(name), band=band, show_markers=len(x) == ADAPTED_POINT_COUNT)
        caption = "The band is the estimated error, and may be thinner than the line." if len(band) else ""
        panels.append(Panel(f"output-{number}", f"{name} against {axis.title}", chart, caption, context))
    return panels


def make_propagation_panels(result: Mapping[str, Any]) -> list[Panel]:
    """Draws the distribution and the Sobol indices of a propagation, from its stored form."""
    expression = result["expression"]
    context = ", ".join(f"{name} ~ {distribution}" for name, distribution in result["vary"].items())
    edges = np.array(result["histogram"]["edges"])
    panels = []
    if np.all(np.diff(edges) > 0):
        densities = np.array(result["histogram"]["counts"]) / np.diff(edges) / result["sample_count"]
        outline = pd.DataFrame({"x": edges.repeat(2), "y": np.pad(densities.repeat(2), 1), "series": expression})
        band = outline.assign(low=0.0, high=outline["y"])
        chart = make_line_chart(outline, Axis(expression), Axis("probability density"), band=band)
        panels.append(Panel("distribution", f"Distribution of {expression}", chart, context=context))
    if len(result["sobol"]) > 1:
        indices = pd.DataFrame(list(result["sobol"].items()), columns=["series", "x"])
        chart = make_bar_chart(indices, Axis("total Sobol index", limits=(0, 1)))
        panels.append(Panel("sobol", f"Sensitivity of {expression}", chart, context=context))
    return panels
