"""Detects parts of the boundary that lack a condition.

The required conditions depend on the type of the equations. A missing one is an error only where the theory is
unambiguous: each equation's principal part is an elliptic operator, with known coefficients, on a distinct field.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy

from pinnspec.analysis.field_structure import get_network_sensitivity
from pinnspec.checks.check_context import BOUNDARY, CheckContext, CheckResult, SamplePoints
from pinnspec.checks.pointwise_system import get_affine_form
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.system import INTERIOR, Derivative, Term

_AXIS_TOLERANCE = 1e-9
SINGULARITY_RATIO = 30.0
"""A coefficient that changes by this factor towards the boundary may be singular just beyond it, as 1/r from 0.01."""


def check_boundary_conditions(context: CheckContext, conditions: Sequence[Term]) -> Iterator[CheckResult]:
    """Compares the number of conditions at each boundary point with the number that the equations require."""
    system = context.system
    spatial_symbols = {context.coordinates[axis] for axis in context.normals.values()}
    order = _get_spatial_order(context, *system.equations)
    has_spatial_constraint = any(
        not spatial_symbols.isdisjoint(context.get_symbols(get_network_sensitivity(field))) for field in system.fields
    )
    if len(context.coordinates) == 1 or not order or has_spatial_constraint or context.problem.data:
        return
    if not (points := context.find_points(BOUNDARY.components[0])):
        return
    if axis_factors := system.metric.axis_factors:  # The axis is inside the body.
        factors = abs(context.evaluate(axis_factors, points))
        is_off_axis = (factors > _AXIS_TOLERANCE * factors.max(axis=1, keepdims=True)).all(axis=0)
        points = points[np.resize(np.flatnonzero(is_off_axis), len(points))]  # Paired with as many interior points.
    counts = _count_conditions(context, conditions, points)
    is_elliptic = _is_elliptic_system(context, points)
    term = max(system.equations, key=lambda term: _get_spatial_order(context, term))
    required_count = sum(_get_spatial_order(context, equation) // 2 for equation in system.equations)
    if is_overspecified(context, conditions):
        if is_elliptic.all() and (counts > required_count).all() and not system.unknowns:
            message = f"All of the boundary has more conditions than the {required_count} that the equations take."
            yield context.make_warning(
                ("problem", "conditions"), f"{message} Unless they happen to fit, there is no solution."
            )
    elif (is_deficient := is_elliptic & (counts < required_count)).any():
        point_index = int(is_deficient.argmax())
        subject = f"{quote_text(term.text)} needs" if len(system.equations) == 1 else "the equations need"
        yield context.make_error(
            term.loc,
            f"A boundary condition is missing near {context.format_point(points, point_index)}: {subject} "
            f"{required_count} on every part of the boundary, and there "
            f"{'is 1' if counts[point_index] == 1 else f'are {counts[point_index]}'}. "
            f"Give a value, a flux such as `{system.fields[-1].symbol}_n = 0`, or `periodic`.",
        )
    elif not counts.any() or (order > 1 and not counts.all() and not is_elliptic.any()):
        yield context.make_warning(
            term.loc,
            f"No condition holds on the boundary near {context.format_point(points, int(counts.argmin()))}. "
            "That is sound only if nothing enters the region there, as at an outflow or an axis of symmetry.",
        )


def is_overspecified(context: CheckContext, conditions: Sequence[Term]) -> bool:
    """Whether interior conditions, or surplus conditions on part of the boundary, may replace missing ones."""
    time_axis = context.system.time
    surface_dimension = len(context.coordinates) - 1
    if not surface_dimension:
        return False
    for component in {
        component
        for term in conditions
        for component in term.location.components
        if time_axis not in dict(component.slices)
    }:
        points = context.find_points(component)
        has_sufficient_dimension = points and (
            len(context.system.fields) == 1 or context.get_dimension(component) >= surface_dimension
        )
        if points and has_sufficient_dimension and not context.is_on_location(BOUNDARY, points).all():
            return True
    expected_count = sum(max((_get_spatial_order(context, term) + 1) // 2, 1) for term in context.system.equations)
    points = context.find_points(BOUNDARY.components[0])
    return points is not None and bool(_count_conditions(context, conditions, points).max() > expected_count)


def is_regular(sensitivities: Mapping[sympy.Symbol, np.ndarray], max_ratio: float) -> np.ndarray:
    """Whether all `sensitivities`, from `CheckContext.compute_relative_sensitivities`, are under `max_ratio`."""
    return np.all([sensitivity < max_ratio for sensitivity in sensitivities.values()], axis=0)


def _get_derivative_order(context: CheckContext, derivative: Derivative) -> int:
    return sum(derivative.orders[axis] for axis in context.normals.values())


def _get_spatial_order(context: CheckContext, *terms: Term) -> int:
    return max(
        (_get_derivative_order(context, derivative) for derivative in context.get_derivatives(*terms).values()),
        default=0,
    )


def _count_conditions(context: CheckContext, conditions: Sequence[Term], points: SamplePoints) -> np.ndarray:
    """Counts the independent conditions at each point. `u_t = 0` is implied by `u = 0`, and is not counted."""
    counts_by_quantity: dict[frozenset[tuple[int, ...]], np.ndarray] = {}
    for term in conditions:
        derivatives = context.get_derivatives(term).values()
        key = frozenset(
            (derivative.field, *(derivative.orders[axis] for axis in context.normals.values()))
            for derivative in derivatives
        )
        counts_by_quantity[key] = counts_by_quantity.get(key, 0) + context.is_on_location(term.location, points).astype(
            int
        )
    return sum(
        (np.minimum(count, len(key)) for key, count in counts_by_quantity.items()), np.zeros(len(points), dtype=int)
    )


def _get_principal_part(context: CheckContext, term: Term) -> dict[sympy.Symbol, Derivative]:
    order = _get_spatial_order(context, term)
    return {
        symbol: derivative
        for symbol, derivative in context.get_derivatives(term).items()
        if _get_derivative_order(context, derivative) == order
    }


def _is_elliptic_system(context: CheckContext, points: SamplePoints) -> np.ndarray:
    """Whether, at each boundary point, every equation is elliptic in a distinct field."""
    equations = context.system.equations
    principal_fields = sorted(
        sorted({derivative.field for derivative in _get_principal_part(context, term).values()}) for term in equations
    )
    is_even = all((order := _get_spatial_order(context, term)) and order % 2 == 0 for term in equations)
    if not is_even or principal_fields != [[field] for field in range(len(context.system.fields))]:
        return np.full(len(points), False)
    return np.all([_is_elliptic(context, term, points) for term in equations], axis=0)


def _is_elliptic(context: CheckContext, term: Term, points: SamplePoints) -> np.ndarray:
    """Whether, at each point of the boundary, the principal part has one sign and does not vanish along the normal."""
    principal_part = _get_principal_part(context, term)
    time_axis = context.system.time
    form = get_affine_form(context, term.residual, principal_part)
    if form is None or context.get_derivatives(*(form[symbol] for symbol in principal_part)):
        return np.full(len(points), False)
    if time_axis is not None and any(derivative.orders[time_axis] for derivative in principal_part.values()):
        return np.full(len(points), False)

    def evaluate_principal_symbol(sample: SamplePoints, direction: np.ndarray) -> np.ndarray:
        powers = [
            np.prod((direction / context.get_box_extents(sample)) ** np.array(derivative.orders), axis=1)
            for derivative in principal_part.values()
        ]
        return (context.evaluate([form[symbol] for symbol in principal_part], sample) * powers).sum(axis=0)

    interior_points = context.get_points(INTERIOR)
    interior_values = evaluate_principal_symbol(interior_points, context.rng.normal(size=interior_points.x.shape))
    boundary_normal_values = abs(evaluate_principal_symbol(points, points.normal * context.get_box_extents(points)))
    interior_normal_values = abs(
        evaluate_principal_symbol(interior_points, points.normal * context.get_box_extents(points))
    )
    is_definite = (interior_values > 0).all() or (interior_values < 0).all()
    return (
        is_definite
        & is_regular(context.compute_relative_sensitivities(term, points), SINGULARITY_RATIO)
        & (boundary_normal_values > np.median(interior_normal_values) / SINGULARITY_RATIO)
    )
