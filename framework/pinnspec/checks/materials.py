"""Checks problems with several materials: coefficients that jump, and fields with their own regions."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from pinnspec.checks.check_context import BOUNDARY, CheckContext, CheckResult, SamplePoints
from pinnspec.checks.discontinuities import SEGMENT_COUNT, find_jump
from pinnspec.geometry.partition import MAX_SUBDOMAIN_COUNT
from pinnspec.geometry.region import EmptyLocationError
from pinnspec.geometry.switches import is_spatial_switch, shift_to_sides, survey_switches
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import parse_tree
from pinnspec.symbolic.system import INTERIOR, Location, LocationComponent, PiecewiseDerivative, Term

_COVERAGE_POINT_COUNT = 4096
_RELATIVE_TOLERANCE = 1e-6


def check_subdomain_locations(context: CheckContext) -> Iterator[CheckResult]:
    """Reports subdomains that cannot be sampled, on which the other checks rely."""
    system = context.system
    if not (system.has_field_regions or system.interface_conditions) or _find_empty_error(context, INTERIOR):
        return
    partition = context.geometry.partition
    loc = ("problem", "subdomains" if system.cuts else "equations")
    if partition.exceeds_limit:
        yield context.make_error(
            loc,
            f"The region falls into more than {MAX_SUBDOMAIN_COUNT} subdomains. "
            + (
                "Lower `subdomains`." if system.cuts else "Use an effective coefficient, or smooth its jumps with tanh."
            ),
        )
    if partition.subdomains and system.has_field_regions:
        yield context.make_error(
            loc,
            "Fields with a `region` exclude both `subdomains` and a coefficient that jumps under a derivative. "
            "Give each material a field with its own `region`, and join the fields by conditions.",
        )
    for location in partition.samplers:
        if (error := _find_empty_error(context, location)) is not None:
            message = f"The subdomain or interface {quote_text(location.text)} vanishes{error.when}."
            yield context.make_error(loc, f"{message} Narrow the parameters' ranges so that it stays.")
            return
    for field in {field.spec_index: field for field in system.fields if field.region is not sympy.true}.values():
        location = Location("", (LocationComponent(filter=field.region),))
        if (error := _find_empty_error(context, location)) is not None:
            message = f"The region of {quote_text(field.symbol)} contains no point of the domain{error.when}."
            yield context.make_error(("problem", "fields", field.spec_index, "region"), message)
            return
    for term in (*system.equations, *system.conditions) if system.has_field_regions else ():
        is_equation = term in system.equations
        if _find_empty_error(context, term.location) is not None:
            names = format_list(system.fields[index].symbol for index in sorted(context.get_field_indices(term)))
            subject = "the region" if is_equation else quote_text(term.location.text)
            hint = " To join fields on an interface, use `conditions`." * is_equation
            message = (
                f"{quote_text(term.text)} holds nowhere: no part of {subject} is in the `region` of {names}.{hint}"
            )
            yield context.make_error(term.loc, message)


def check_interface_conditions(context: CheckContext) -> Iterator[CheckResult]:
    """Reports equations from which no valid interface condition follows."""
    system = context.system
    for interface in context.geometry.partition.interfaces:
        points = context.get_points(interface.location)
        for condition in system.interface_conditions:
            equation = system.equations[condition.equation_index]
            if condition.error:
                yield context.make_error(equation.loc, condition.error)
            elif condition.residual.free_symbols.isdisjoint(condition.derivatives):
                scale = abs(context.evaluate(sympy.Add.make_args(condition.residual), points)).max()
                if abs(context.evaluate([condition.residual], points)).max() > _RELATIVE_TOLERANCE * scale:
                    yield context.make_error(
                        equation.loc,
                        f"{quote_text(equation.text)} differentiates a jump at {context.format_point(points, 0)}, and "
                        "no jump in a field or in its flux can balance the result. Smooth the jump with tanh.",
                    )
            elif len(set(condition.multipliers)) > 1:
                trial_values = {symbol: context.rng.uniform(0.2, 0.8) for symbol in condition.derivatives}
                first, second = (
                    context.evaluate(side, points, trial_values) for side in zip(*condition.multipliers, strict=True)
                )
                products = first[:, None] * second[None]
                transposed = products.swapaxes(0, 1)
                if (abs(products - transposed) > _RELATIVE_TOLERANCE * abs(products + transposed)).any():
                    yield context.make_error(
                        equation.loc,
                        f"{quote_text(equation.text)} multiplies the derivative of a jump by another jump, so it does "
                        "not say which flux is continuous. Write it in conservation form, as in `div(k*grad(u))`.",
                    )


def check_conservation_form(context: CheckContext) -> Iterator[CheckResult]:
    """Warns about a coefficient of a second spatial derivative that jumps outside the derivative."""
    for term in context.system.equations:
        if term.piecewise_derivatives:
            continue
        for symbol, derivative in context.get_derivatives(term).items():
            axes = [axis for axis in context.normals.values() if derivative.orders[axis] == sum(derivative.orders) == 2]
            if not axes or not context.differentiator.get_expression_info(term.residual).has_discontinuity:
                continue
            coefficient = term.residual.diff(symbol)
            switches = coefficient.atoms(sympy.Rel, sympy.Function)
            if len(context.get_field_indices(term)) > 1 and coefficient.is_Function and 0 in coefficient.args:
                continue  # The equation switches from one field to another.
            if not any(is_spatial_switch(context.geometry.parametric_region, switch) for switch in switches):
                continue
            record = PiecewiseDerivative(coefficient, axes[0], "", "diff", ())
            if jump := find_jump(context, term.location, record, context.sample_points(term.location, SEGMENT_COUNT)):
                field = context.system.fields[derivative.field].symbol
                name = _find_coefficient_name(context, term, coefficient)
                yield context.make_warning(
                    term.loc,
                    f"The coefficient of {quote_text(symbol)} jumps {jump}, outside the derivative. As written, the "
                    f"slope of {quote_text(field)} is continuous there, and the flux is not. Between two materials, "
                    f"the flux is continuous: for that, write the conservation form, `div({name}*grad({field}))`.",
                )
                break


def check_field_regions(context: CheckContext) -> Iterator[CheckResult]:
    """Replaces the counts of equations and conditions, in a problem whose fields have regions."""
    system = context.system
    points = context.sample_points(INTERIOR, _COVERAGE_POINT_COUNT)
    is_defined = context.evaluate([field.region for field in system.fields], points) > 0
    if not (is_covered := _count_terms(context, system.equations, points) > 0).all():
        yield context.make_error(
            ("problem", "equations"),
            f"No equation holds near {context.format_point(points, int(is_covered.argmin()))}. "
            "Give that subdomain a field and an equation, or leave it out of the problem's `region`.",
        )
        return
    for index, field in enumerate(system.fields):
        equations = [term for term in system.equations if index in context.get_field_indices(term)]
        is_missing = is_defined[index] & (_count_terms(context, equations, points) == 0)
        if equations and is_missing.any() and len(field.depends) == len(system.coordinates):
            yield context.make_error(
                ("problem", "fields", field.spec_index),
                f"No equation determines {quote_text(field.symbol)} near "
                f"{context.format_point(points, int(is_missing.argmax()))}. An equation holds where all of its fields "
                "are defined, so the rest of this field's region needs another.",
            )
        elif equations and not context.problem.data and field.constraint is None:
            yield from _check_field_conditions(context, index, equations[0])
    if not context.problem.data:
        yield from _check_interface_counts(context)


def _find_empty_error(context: CheckContext, location: Location) -> EmptyLocationError | None:
    try:
        context.get_points(location)
    except EmptyLocationError as error:
        return error
    return None


def _count_terms(context: CheckContext, terms: Sequence[Term], points: SamplePoints) -> np.ndarray:
    return sum((context.is_on_location(term.location, points) for term in terms), np.zeros(len(points), dtype=int))


def _get_order(context: CheckContext, field_index: int, axes: Sequence[int]) -> int:
    """Returns the highest order along `axes` with which the field occurs in the equations."""
    derivatives = context.get_derivatives(*context.system.equations).values()
    return max(
        (
            sum(derivative.orders[axis] for axis in axes)
            for derivative in derivatives
            if derivative.field == field_index
        ),
        default=0,
    )


def _check_field_conditions(context: CheckContext, field_index: int, equation: Term) -> Iterator[CheckResult]:
    """Reports a missing initial condition of one field, and warns about a part of the boundary without a condition."""
    system = context.system
    field = system.fields[field_index]
    conditions = [term for term in system.conditions if field_index in context.get_field_indices(term)]
    if (time := system.time) is not None and not system.coordinates[time].periodic:
        count = sum(any(time in dict(part.slices) for part in term.location.components) for term in conditions)
        if count < (order := _get_order(context, field_index, [time])):
            message = (
                f"An initial condition on {quote_text(field.symbol)} is missing: its equation is of order {order} in t."
            )
            yield context.make_error(equation.loc, message)
    boundary = context.find_points(BOUNDARY.components[0])
    if boundary and _get_order(context, field_index, list(context.normals.values())) > 1:
        is_missing = (context.evaluate([field.region], boundary)[0] > 0) & (
            _count_terms(context, conditions, boundary) == 0
        )
        if is_missing.any():
            yield context.make_error(
                equation.loc,
                f"A boundary condition on {quote_text(field.symbol)} is missing near "
                f"{context.format_point(boundary, int(is_missing.argmax()))}. "
                f"Give a value, a flux such as `{field.symbol}_n = 0`, or `periodic`.",
            )


def _check_interface_counts(context: CheckContext) -> Iterator[CheckResult]:
    """Each second-order field needs one condition where its region ends inside the problem's region."""
    system = context.system
    region = context.geometry.parametric_region
    regions = [field.region for field in system.fields]
    orders = np.array([_get_order(context, index, region.spatial_axes) for index in range(len(regions))])
    is_unconstrained = np.array([field.constraint is None for field in system.fields])
    for sample in survey_switches(region, regions).values():
        points = SamplePoints(sample.x, sample.normal, sample.parameters)
        behind, ahead = (
            context.evaluate(regions, SamplePoints(x, sample.normal, sample.parameters))
            for x in shift_to_sides(region, sample.x, sample.normal, sample.parameters)
        )
        required_counts = (orders // 2 * is_unconstrained) @ (behind != ahead)
        counts = _count_terms(context, system.conditions, points)
        if (is_missing := counts < required_counts).any():
            row = int(is_missing.argmax())
            names = format_list(system.fields[index].symbol for index in np.flatnonzero((behind != ahead)[:, row]))
            yield context.make_error(
                ("problem", "conditions"),
                f"An interface condition is missing near {context.format_point(points, row)}, where the `region` of "
                f"{names} ends: the equations need {required_counts[row]} there, and the spec has {counts[row]}. "
                "Between two materials, equate the values and the fluxes, as in `[T1 = T2, k1*T1_n = k2*T2_n]`.",
            )
            return


def _find_coefficient_name(context: CheckContext, term: Term, coefficient: sympy.Expr) -> str:
    """Returns the name of the piecewise definition in `term` that is a factor of `coefficient`, or else `k`."""
    scope = Scope(context.document)
    for name in scope.names.get_used_names(parse_tree(term.text)):
        value = scope.evaluate_node(parse_tree(name)) if name in scope.names.definitions else None
        if isinstance(value, sympy.Expr) and value.free_symbols and (coefficient / value).is_number:
            return name
    return "k"
