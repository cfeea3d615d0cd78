"""Detects derivatives of discontinuous expressions.

Pointwise differentiation drops the delta function, which gives a wrong solution with zero residual.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy

from pinnspec.analysis.field_structure import get_representative_value
from pinnspec.checks.check_context import CheckContext, CheckResult, SamplePoints
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.functions import STEP_FUNCTIONS
from pinnspec.symbolic.passes.interface_conditions import SIDE_OFFSET
from pinnspec.symbolic.shape_conditions import ShapeLevel
from pinnspec.symbolic.syntax import MathError
from pinnspec.symbolic.system import INTERIOR, Location, PiecewiseDerivative

SEGMENT_COUNT = 8192
"""Random segments along the axis that are searched for a switch; enough to meet a thin layer or a small inclusion."""
BISECTED_SEGMENT_COUNT = 48
BISECTION_STEP_COUNT = 25
JUMP_TOLERANCE = 1e-4
"""Largest relative jump that is attributed to rounded constants."""


@dataclass(frozen=True)
class _Segments:
    """Line segments in the space of one coordinate and the fields' values, from `values[0]` to `values[1]`."""

    points: SamplePoints
    axis: int
    symbols: tuple[sympy.Symbol, ...]
    values: np.ndarray
    """(2, 1 + symbols, segments)"""

    def __getitem__(self, rows: np.ndarray) -> "_Segments":
        return _Segments(self.points[rows], self.axis, self.symbols, self.values[:, :, rows])


def check_differentiated_discontinuities(context: CheckContext) -> Iterator[CheckResult]:
    for term in (*context.system.equations, *context.system.conditions):
        points = context.sample_points(term.location, SEGMENT_COUNT) if term.piecewise_derivatives else None
        for record in term.piecewise_derivatives:
            if points and (jump := find_jump(context, term.location, record, points)):
                yield context.make_error(term.loc, _format_jump_error(context, record, jump))
                break


def check_constraint_discontinuities(context: CheckContext) -> Iterator[CheckResult]:
    """Warns about a kink or jump in a constraint. It may be intended, as at a point load."""
    for index, field in enumerate(context.system.fields):
        with contextlib.suppress(MathError):
            for record in _iterate_constraint_switches(context, index) if field.constraint is not None else ():
                if jump := find_jump(context, INTERIOR, record, context.sample_points(INTERIOR, SEGMENT_COUNT)):
                    yield context.make_warning(
                        ("problem", "fields", field.spec_index, "constraint"),
                        f"The constraint of {quote_text(field.symbol)} has a kink or a jump {jump}, which the "
                        "equations' derivatives miss. "
                        "Unless the solution has it too, use a smooth factor, such as x*(1 - x).",
                    )
                    break


def _iterate_constraint_switches(context: CheckContext, field_index: int) -> Iterator[PiecewiseDerivative]:
    """Yields a field's constraint and its derivatives, if they contain a switch that is differentiated."""
    orders = [
        derivative.orders
        for derivative in context.get_derivatives(*context.system.equations).values()
        if derivative.field == field_index
    ]
    for axis, axis_orders in enumerate(zip(*orders, strict=True)):
        expression = get_representative_value(context.system.fields[field_index])
        for _ in range(max(axis_orders)):
            if context.differentiator.get_expression_info(expression).has_discontinuity:
                yield PiecewiseDerivative(expression, axis, "", "diff", ())
            expression = context.differentiator.differentiate(expression, axis)


def find_jump(
    context: CheckContext, location: Location, record: PiecewiseDerivative, points: SamplePoints
) -> str | None:
    """Returns the position of a jump as text; None for a kink, or a switch that `location` never crosses."""
    trial_values = context.sample_trial_values(record.expression)
    axis = record.axis
    interfaces = {
        condition.location
        for condition in context.system.conditions
        if location is INTERIOR and len(context.get_field_indices(condition)) > 1
    }

    def evaluate_on_segments(expression: sympy.Basic, segments: _Segments, values: np.ndarray) -> np.ndarray:
        fields = trial_values | dict(zip(segments.symbols, values[1:], strict=True))
        return context.evaluate([expression], segments.points.with_coordinate(axis, values[0]), fields)[0]

    switches = record.expression.atoms(sympy.Rel, *STEP_FUNCTIONS)
    switches -= {inner for level in record.expression.atoms(ShapeLevel) for inner in level.atoms(sympy.Rel)}
    for switch in sorted(switches, key=sympy.default_sort_key):
        segments = _sample_segments(context, points, axis, tuple(context.get_derivatives(switch)))
        first, last = (evaluate_on_segments(switch, segments, end) for end in segments.values)
        segments = segments[np.flatnonzero(abs(first - last) > 0)[:BISECTED_SEGMENT_COUNT]]
        if not len(segments.points):
            continue
        (near, far) = segments.values
        differences = []
        switch_value = evaluate_on_segments(switch, segments, near)
        for _ in range(2):
            for _ in range(BISECTION_STEP_COUNT):
                middle = (near + far) / 2
                is_unchanged = evaluate_on_segments(switch, segments, middle) == switch_value
                near = np.where(is_unchanged, middle, near)
                far = np.where(is_unchanged, far, middle)
            margin = 4 * (far - near)  # An end may lie on the switch itself, where sign gives 0.
            sides = [evaluate_on_segments(record.expression, segments, end) for end in (near - margin, far + margin)]
            differences.append(abs(sides[0] - sides[1]))
        median_magnitude = (
            np.median(abs(evaluate_on_segments(record.expression, segments, segments.values[0])))
            if not segments.symbols
            else 0
        )
        is_jump = (differences[1] > JUMP_TOLERANCE * (abs(sides[0]) + np.nan_to_num(median_magnitude))) & (
            differences[1] > differences[0] / 2
        )
        jump_points = segments.points.with_coordinate(axis, near[0])
        for fraction in (-1e-6, 1e-6):
            is_jump &= context.is_on_location(location, context.shift_points(jump_points, axis, fraction))
        for interface in interfaces:  # A switch from one field to another is sound if conditions join them there.
            is_jump &= ~context.is_on_location(interface, jump_points)
        if location is INTERIOR and record.text and context.geometry.partition.subdomains:  # It gets an interface.
            ends = (context.shift_points(jump_points, axis, fraction) for fraction in (-SIDE_OFFSET, SIDE_OFFSET))
            behind, ahead = (context.geometry.partition.find_subdomains(end.x, end.parameters) for end in ends)
            is_jump &= behind == ahead
        if is_jump.any():
            return (
                f"where {quote_text(switch)} switches"
                if segments.symbols
                else f"at {context.format_point(jump_points, int(is_jump.argmax()))}"
            )
    return None


def _sample_segments(
    context: CheckContext, points: SamplePoints, axis: int, symbols: tuple[sympy.Symbol, ...]
) -> _Segments:
    """Samples segments along `axis`. The fields' values are unknown, so they span both signs and nine decades."""
    shape = (2, 1 + len(symbols), len(points))
    values = context.rng.choice([-1, 1], shape) * 10 ** context.rng.uniform(-3, 6, shape)
    low, high = context.geometry.get_bounds(points.parameters)
    values[:, 0] = points.x[:, axis], context.rng.uniform(low[:, axis], high[:, axis])
    return _Segments(points, axis, symbols, values)


def _format_jump_error(context: CheckContext, record: PiecewiseDerivative, jump: str) -> str:
    axis = context.coordinates[record.axis]
    text = record.text if len(record.text) <= 200 else "..."
    subject = f"{quote_text(record.text)} or its slope" if not _is_first_derivative(record) else quote_text(record.text)
    explanation = (
        f"{subject} jumps {jump}, and is differentiated along {axis} there. The derivative would miss the jump, "
        "and give a wrong answer with zero residual."
    )
    fluxes = ", ".join(f"q{i + 1}" for i in range(len(context.normals)))
    if record.operator == "div" and len(context.normals) > 1:
        suggestion = f"add the fields {fluxes} and the equation `{text} = [{fluxes}]`, and write `div([{fluxes}])` here"
    elif context.get_derivatives(record.expression) and _is_first_derivative(record):
        suggestion = f"add a field q and the equation `{text} = q`, and write `q_{axis}` here"
    else:
        suggestion = f"for a coefficient k, add a field q and the equation `k*u_{axis} = q`, and differentiate q"
    return f"{explanation} Use the flux form: {suggestion}. Or smooth the jump with tanh."


def _is_first_derivative(record: PiecewiseDerivative) -> bool:
    return record.operator not in ("laplacian", "higher")
