"""The checks, in the order in which they run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pinnspec.checks.boundary import check_boundary_conditions
from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.checks.consistency import ConsistencyCheck, check_periodic_data
from pinnspec.checks.constraints import check_positivity, derive_constraint_conditions
from pinnspec.checks.coordinates import check_coordinate_system
from pinnspec.checks.discontinuities import check_constraint_discontinuities, check_differentiated_discontinuities
from pinnspec.checks.eigenvalues import check_eigenproblem
from pinnspec.checks.geometry_checks import (
    check_empty_locations,
    check_finite_data,
    check_mesh_extents,
    check_normals,
    check_polygons,
)
from pinnspec.checks.inflow import check_inflow_conditions
from pinnspec.checks.initial import check_initial_conditions
from pinnspec.checks.materials import (
    check_conservation_form,
    check_field_regions,
    check_interface_conditions,
    check_subdomain_locations,
)
from pinnspec.checks.model import check_model_kind
from pinnspec.checks.nonlocal_terms import allow_nonlocal_conditions, check_nonlocal_points
from pinnspec.checks.outputs import check_outputs
from pinnspec.checks.reference import check_exact_reference
from pinnspec.checks.structure import check_field_determinacy, check_gauge_fields, check_trivial_solution
from pinnspec.checks.tables import check_table_ranges
from pinnspec.checks.unused import check_unused_names
from pinnspec.errors import InputError
from pinnspec.problem.problem import SpecProblem, build_problem
from pinnspec.spec.document import Document


def check(document: Document) -> SpecProblem:
    """Builds a spec's problem and validates its mathematics.

    Returns:
        The problem, with the warnings in `notes`.

    Raises:
        InputError: With a diagnostic for every error that was detected.
    """
    problem = build_problem(document)
    ambiguities = [diagnostic for measurements in problem.data for diagnostic in measurements.ambiguities]
    ambiguities += problem.reference.ambiguities if problem.reference else ()
    if ambiguities:
        raise InputError(*dict.fromkeys(ambiguities))
    check_model_kind(problem, document.spec.model.kind)
    with np.errstate(all="ignore"):
        results = sorted(dict.fromkeys(_run_checks(CheckContext(problem))), key=lambda result: result.diagnostic.line)
    if errors := [result.diagnostic for result in results if result.is_error]:
        raise InputError(*errors)
    return replace(problem, notes=tuple(result.diagnostic for result in results))


def _run_checks(context: CheckContext) -> Iterator[CheckResult]:
    for check_locations in (check_polygons, check_subdomain_locations, check_empty_locations, check_normals):
        if errors := list(check_locations(context)):
            yield from errors  # The other checks need points on every location.
            return
    if errors := list(check_eigenproblem(context)):
        yield from errors
        return
    conditions = [*context.system.conditions, *derive_constraint_conditions(context)]
    yield from check_mesh_extents(context)
    yield from check_finite_data(context)
    yield from check_nonlocal_points(context)
    yield from check_table_ranges(context)
    yield from check_coordinate_system(context)
    yield from check_differentiated_discontinuities(context)
    yield from check_interface_conditions(context)
    yield from check_conservation_form(context)
    yield from check_constraint_discontinuities(context)
    yield from ConsistencyCheck(context, conditions).find_inconsistencies()
    yield from check_positivity(context)
    yield from check_periodic_data(context)
    yield from (undetermined := list(check_field_determinacy(context)))
    is_determined = not any(result.is_error for result in undetermined)
    if is_determined and context.system.has_field_regions:
        yield from allow_nonlocal_conditions(context, check_field_regions(context))
    elif is_determined:
        for check_conditions in (check_initial_conditions, check_boundary_conditions, check_inflow_conditions):
            yield from allow_nonlocal_conditions(context, check_conditions(context, conditions))
    if context.system.eigenvalue is None:
        yield from check_gauge_fields(context)
        yield from check_trivial_solution(context)
    yield from check_unused_names(context)
    yield from check_outputs(context)
    yield from check_exact_reference(context, conditions)
