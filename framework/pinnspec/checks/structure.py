"""Whether the equations and conditions can determine the fields, judged by which symbols are in which term."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching, shortest_path

from pinnspec.analysis.field_structure import find_gauge_fields, get_measured_fields
from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.functions import where
from pinnspec.symbolic.system import Term


def get_governing_terms(context: CheckContext) -> list[Term]:
    """The distinct terms that hold on an open part of the region: the equations, and conditions that act as such."""
    terms = (*context.system.equations, *context.system.conditions)
    full_dimensional_terms = [
        term
        for term in terms
        if context.get_field_indices(term)
        and context.get_dimension(*term.location.components) == len(context.coordinates)
    ]
    return list(
        {(term.location, frozenset((term.residual, -term.residual))): term for term in full_dimensional_terms}.values()
    )


def compute_reachability(adjacency: np.ndarray) -> np.ndarray:
    """Returns the reflexive transitive closure of the directed graph `adjacency`."""
    return np.isfinite(shortest_path(csr_array(adjacency), unweighted=True))


def check_field_determinacy(context: CheckContext) -> Iterator[CheckResult]:
    """Matches each field with a distinct equation or data set that contains it, and reports the rest."""
    system = context.system
    equations = get_governing_terms(context)
    measured = get_measured_fields(context)
    names = [field.symbol for field in system.fields]
    full_dimensional_fields = [
        i for i, field in enumerate(system.fields) if len(field.depends) == len(system.coordinates)
    ]
    sources = [context.get_field_indices(term) for term in equations] + [{field} for field in measured]
    mentioned = set().union(*sources), context.get_field_indices(*system.conditions)
    unused_fields = [
        i
        for i in range(len(names))
        if i not in mentioned[0] and (i in full_dimensional_fields or i not in mentioned[1])
    ]
    for field in unused_fields:
        hint = " If it lives on a boundary only, give it `depends`." if field in mentioned[1] else ""
        message = f"No equation determines the field {quote_text(names[field])}: it is in none of them.{hint}"
        yield context.make_error(("problem", "fields", system.fields[field].spec_index), message)
    if unmatched_fields := _find_unmatched_fields(
        [field for field in full_dimensional_fields if field not in unused_fields], sources
    ):
        count = sum(not context.get_field_indices(term).isdisjoint(unmatched_fields) for term in equations)
        message = (
            f"The fields {format_list(names[i] for i in unmatched_fields)} share {count} equation{'s' * (count != 1)}"
        )
        loc = ("problem", "fields", system.fields[unmatched_fields[-1]].spec_index)
        if measured or any(_switches_fields(context, term) for term in equations):
            yield context.make_warning(loc, f"{message}, which may be too few to determine them.")
        else:
            yield context.make_error(loc, f"{message}, too few to determine them all. Add an equation, or `data`.")
    elif not measured and not unused_fields and system.eigenvalue is None:
        undetermined_symbols = [
            names[i] for i in _find_unmatched_fields(range(len(names)), sources) if i not in full_dimensional_fields
        ]
        if undetermined_symbols := undetermined_symbols + [unknown.symbol for unknown in system.unknowns]:
            message = f"There is no `data`, so only spare conditions can determine {format_list(undetermined_symbols)}."
            yield context.make_warning(("problem", "unknowns" if system.unknowns else "fields"), message)


def check_gauge_fields(context: CheckContext) -> Iterator[CheckResult]:
    system = context.system
    time_axis = context.system.time
    for index in find_gauge_fields(context):
        field = system.fields[index]
        assignments = []
        orders = [
            derivative.orders
            for derivative in system.derivatives.values()
            if derivative.field == index and any(derivative.orders)
        ]
        is_time_dependent = (
            time_axis is not None
            and time_axis in field.depends
            and all(sum(derivative_orders) > derivative_orders[time_axis] for derivative_orders in orders)
        )
        for axis in field.depends:
            if axis != time_axis or not is_time_dependent:
                assignments.append(
                    f"{context.coordinates[axis]} = {context.get_points(system.equations[0].location).x[0, axis]:.2g}"
                )
        yield context.make_warning(
            ("problem", "fields", field.spec_index),
            f"{quote_text(field.symbol)} is fixed only up to a constant{' at each time' if is_time_dependent else ''}, "
            f"since only its derivatives appear. To fix its level, give it a value at a point, as in "
            f"{quote_text(' and '.join(assignments) + f': {field.symbol} = 0')}.",
        )


def check_trivial_solution(context: CheckContext) -> Iterator[CheckResult]:
    """Warns if zero satisfies every term, as in an eigenvalue problem without normalization."""
    if context.problem.data or any(field.constraint is not None for field in context.system.fields):
        return
    for term in (*context.system.conditions, *context.system.equations):
        points = context.get_points(term.location)
        zeros = dict.fromkeys(context.get_derivatives(term), 0.0)
        # A narrow source can be zero at every point that is tried, so one that may be there counts as present.
        sources = [
            part for part in sympy.Add.make_args(term.residual) if part != 0 and not context.get_derivatives(part)
        ]
        if sources or context.evaluate([term.residual], points, zeros).any():
            return
    message = (
        "Zero satisfies every equation and condition, so training will find it. For another solution, fix a value."
    )
    yield context.make_warning(("problem", "equations"), message)


def _find_unmatched_fields(fields: Sequence[int], sources: Sequence[set[int]]) -> list[int]:
    """Returns the fields that some maximum matching leaves without a source."""
    if not fields or not sources:
        return list(fields)
    incidence = np.array([[field in source for source in sources] for field in fields])
    matched_sources = maximum_bipartite_matching(csr_array(incidence), perm_type="column")
    alternating_edges = incidence[:, matched_sources] & (matched_sources >= 0)
    return [
        fields[i]
        for i in np.flatnonzero(compute_reachability(alternating_edges)[matched_sources < 0].any(axis=0)).tolist()
    ]


def _switches_fields(context: CheckContext, term: Term) -> bool:
    """Whether the term is one field's equation in one part of the region, and another's elsewhere."""
    switches = term.left.atoms(where) | term.right.atoms(where)
    return any(not context.get_derivatives(switch.args[0]) and context.get_field_indices(switch) for switch in switches)
