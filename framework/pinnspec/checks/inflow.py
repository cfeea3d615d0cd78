"""Detects a transported field that enters the region where it has no condition.

A network continues the field smoothly past such a boundary, and over a short distance no error estimate shows it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pinnspec.analysis.field_structure import get_network_sensitivity
from pinnspec.analysis.initial_value import NotInitialValueError, analyze_initial_value_problem
from pinnspec.checks.boundary import is_overspecified
from pinnspec.checks.check_context import BOUNDARY, CheckContext, CheckResult, SamplePoints
from pinnspec.checks.pointwise_system import get_affine_form
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.system import Term

_MIN_INFLOW = 0.1
"""As a fraction of the largest speed on the boundary. A flow along a faceted wall crosses it slightly."""


def check_inflow_conditions(context: CheckContext, conditions: Sequence[Term]) -> Iterator[CheckResult]:
    system = context.system
    if (
        system.time is None
        or len(system.coordinates) == 1
        or not (points := context.find_points(BOUNDARY.components[0]))
    ):
        return
    # The analysis below searches for breakpoints, which a problem without transport need not pay for.
    if not any(_is_first_order(context, term) for term in system.equations):
        return
    try:
        structure = analyze_initial_value_problem(context.problem)
    except NotInitialValueError:
        return
    velocities = {term: found for term in system.equations if (found := _find_velocity(context, term, points))}
    if not velocities or is_overspecified(context, conditions):
        return
    extents = context.get_box_extents(points)
    normals = points.normal * extents
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    for term, (field_index, velocity) in velocities.items():
        scaled = velocity / extents * (1 if structure.start < structure.high else -1)
        is_open = (scaled * normals).sum(1) < -_MIN_INFLOW * np.linalg.norm(scaled, axis=1).max()
        for condition in conditions:
            is_open &= ~context.is_on_location(condition.location, points)
        if is_open.any():
            name = quote_text(system.fields[field_index].symbol)
            yield context.make_error(
                term.loc,
                f"{quote_text(term.text)} carries {name} into the region near "
                f"{context.format_point(points, int(is_open.argmax()))}, where no condition holds, so the solution is "
                f"not unique. Give the value of {name} on that inflow boundary, or make it `periodic`.",
            )


def _is_first_order(context: CheckContext, term: Term) -> bool:
    return all(sum(derivative.orders) <= 1 for derivative in context.get_derivatives(term).values())


def _find_velocity(context: CheckContext, term: Term, points: SamplePoints) -> tuple[int, np.ndarray] | None:
    """Returns the field that `term` transports and its velocity at `points`, if that does not depend on the fields."""
    slopes = {symbol: value for symbol, value in context.get_derivatives(term).items() if any(value.orders)}
    field_indices = {derivative.field for derivative in slopes.values()}
    if len(field_indices) != 1 or not _is_first_order(context, term):
        return None
    [field_index] = field_indices
    form = get_affine_form(context, term.residual, slopes)
    if form is None or context.get_derivatives(*(form[symbol] for symbol in slopes)):
        return None
    if get_network_sensitivity(context.system.fields[field_index]).free_symbols:  # A constraint may give the value.
        return None
    coefficients = np.zeros(points.x.shape)
    axes = [derivative.orders.index(1) for derivative in slopes.values()]
    coefficients[:, axes] = context.evaluate([form[symbol] for symbol in slopes], points).T
    velocity = coefficients / coefficients[:, context.system.time, None]
    velocity[:, context.system.time] = 0
    return (field_index, velocity) if np.isfinite(velocity).all() else None
