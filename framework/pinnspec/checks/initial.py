"""Counts the conditions that a problem needs along time, or along its only coordinate, against those that it has.

The need follows Pryce's structural analysis: it is the largest total order over all ways to pair
equations with fields. So a pressure or an algebraic variable needs nothing, and a first-order system may have both of
its conditions on one field. Conditions at any time count, which admits final-time and two-point problems.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow, min_weight_full_bipartite_matching

from pinnspec.analysis.field_structure import find_gauge_fields, get_network_sensitivity
from pinnspec.checks.boundary import SINGULARITY_RATIO, is_overspecified, is_regular
from pinnspec.checks.check_context import CheckContext, CheckResult
from pinnspec.checks.structure import compute_reachability, get_governing_terms
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.symbolic.system import INTERIOR, Term

MAX_EQUATION_SUBSETS = 100
"""With more equations than fields, the largest number of square subsystems that are analyzed."""


class _SliceCondition(NamedTuple):
    """A condition at one value of the axis. `mask` selects the sampled interior points whose lines it constrains."""

    value: tuple[float, ...]
    quantities: frozenset[tuple[int, int]]
    """The fields in it, each with an order of derivative along the axis."""
    mask: np.ndarray


def check_initial_conditions(context: CheckContext, conditions: Sequence[Term]) -> Iterator[CheckResult]:
    """Compares the conditions along time, or along the only coordinate, with the number required."""
    system = context.system
    axis = 0 if len(system.coordinates) == 1 else system.time
    if axis is None or system.coordinates[axis].periodic or context.problem.data:
        return
    equations = [term for term in get_governing_terms(context) if term.location is INTERIOR]
    orders = np.full((len(equations), len(system.fields)), -1)
    for row, term in zip(orders, equations, strict=True):
        for derivative in context.get_derivatives(term).values():
            row[derivative.field] = max(row[derivative.field], derivative.orders[axis])
    if orders.max(initial=0) > 0 and math.comb(max(orders.shape), orders.shape[1]) <= MAX_EQUATION_SUBSETS:
        yield from _ConditionCounter(context, axis, equations, orders, conditions).check_counts()


class _ConditionCounter:
    def __init__(
        self,
        context: CheckContext,
        axis: int,
        equations: Sequence[Term],
        orders: np.ndarray,
        conditions: Sequence[Term],
    ) -> None:
        self._context = context
        self._axis = axis
        self._equations = equations
        self._orders = orders
        self._conditions = conditions
        self._points = context.get_points(INTERIOR)
        self._is_time = axis == context.system.time
        self._slice_conditions = [
            condition for term in conditions for condition in self._get_slice_conditions(term) if condition.mask.any()
        ]

    def check_counts(self) -> Iterator[CheckResult]:
        context = self._context
        missing_count, fields = self._count_missing(self._slice_conditions)
        if not self._is_time:
            missing_count -= len(
                set(find_gauge_fields(context)) & fields
            )  # A free constant is a warning, not an error.
        if self._axis == context.system.metric.get_axis("r") and context.system.coordinates[self._axis].low == 0:
            missing_count -= self._orders.max(axis=0).clip(min=0).sum() // 2  # Regularity on the axis replaces them.
        if missing_count > 0:
            yield self._report_missing(missing_count, fields, self._slice_conditions, "", is_certain=True)
            return
        yield from self._check_plausibility()
        if len(context.coordinates) == 1:
            return
        masks = np.array([condition.mask for condition in self._slice_conditions]).reshape(-1, len(self._points))
        for point_index in np.unique(masks.T, axis=0, return_index=True)[1]:
            local_conditions = [condition for condition in self._slice_conditions if condition.mask[point_index]]
            missing_count, fields = self._count_missing(local_conditions)
            if missing_count:
                start_points = context.project_to_bounds(self._points, self._axis)[0]
                # Several fields may each be defined on a separate part of the region.
                is_certain = not local_conditions or len(context.system.fields) == 1
                yield self._report_missing(
                    missing_count,
                    fields,
                    local_conditions,
                    f" near {context.format_point(start_points, point_index)}",
                    is_certain,
                )
                return

    def _check_plausibility(self) -> Iterator[CheckResult]:
        """Warns where the total count suffices but does not match the orders of the individual fields."""
        context = self._context
        max_orders = self._orders.max(axis=0).clip(min=0)
        present = {
            (condition.value, *quantity)
            for condition in self._slice_conditions
            for quantity in condition.quantities
            if len(condition.quantities) == 1
        }
        present = {(value, field, order) for value, field, order in present if order < max_orders[field]}
        loc = ("problem", "conditions")
        symbol = context.coordinates[self._axis]
        is_forward_problem = len(self._equations) >= len(max_orders) and not context.system.unknowns
        if is_forward_problem and len(present) > max_orders.sum() and len({value for value, _, _ in present}) > 1:
            yield context.make_warning(
                loc,
                f"There are {len(present)} conditions along {symbol}, and the equations take {max_orders.sum()}. "
                "Unless the solution happens to meet the spare ones, there is none.",
            )
        constrained_fields = {field for condition in self._slice_conditions for field, _ in condition.quantities}
        unconstrained_symbols = [
            field.symbol
            for i, field in enumerate(context.system.fields)
            if max_orders[i] and i not in constrained_fields
        ]
        if unconstrained_symbols and len(context.coordinates) > 1 and len(self._slice_conditions) < max_orders.sum():
            yield context.make_warning(
                loc,
                f"No initial condition holds {format_list(unconstrained_symbols)}, "
                "so the equations must fix that start.",
            )

    def _get_slice_conditions(self, term: Term) -> Iterator[_SliceCondition]:
        context = self._context
        axis = self._axis
        points = self._points
        quantities = frozenset(
            (derivative.field, derivative.orders[axis]) for derivative in context.get_derivatives(term).values()
        )
        is_lumped = all(context.system.fields[field].depends == (axis,) for field, _ in quantities)
        for component in term.location.components:
            location = context.get_canonical_location([component], term.location.text)
            if not context.find_points(component):
                continue
            if axis in (slices := dict(component.slices)):
                candidates = list(context.evaluate([slices[axis]], points))
            elif component.surfaces and not self._is_time:
                candidates = self._get_boundary_values()
            else:
                continue
            for values in candidates:
                mask = context.is_on_location(location, points.with_coordinate(axis, values)) | (
                    is_lumped and axis in slices
                )
                yield _SliceCondition(tuple(values[:4].round(12)), quantities, mask)

    def _get_boundary_values(self) -> list[np.ndarray]:
        """Returns the possible boundary points of a 1-D region: the bounds of the box and of the shapes."""
        coordinate = self._context.system.coordinates[self._axis]
        ends = list(self._context.evaluate([coordinate.low, coordinate.high], self._points))
        region = self._context.geometry.parametric_region.evaluate_at(self._points.parameters)
        for shape in region.shapes.values():
            positions = shape.find_crossings(self._points.x[:, [self._axis]], 0).positions
            ends += [column for column in positions.T if np.isfinite(column).all()]
        return ends

    def _count_missing(self, slice_conditions: Sequence[_SliceCondition]) -> tuple[int, set[int]]:
        """Returns the number of missing conditions and their candidate fields, for the best subset of equations."""
        equation_count, field_count = self._orders.shape
        subsets = (
            self._orders[list(rows)]
            for rows in itertools.combinations(range(equation_count), min(equation_count, field_count))
        )
        results = [result for orders in subsets if (result := _count_missing_for_subset(orders, slice_conditions))]
        return min(results, key=lambda result: result[0], default=(0, set()))

    def _report_missing(
        self,
        missing_count: int,
        fields: set[int],
        slice_conditions: Sequence[_SliceCondition],
        location_text: str,
        is_certain: bool,
    ) -> CheckResult:
        context = self._context
        coordinate = self._context.system.coordinates[self._axis]
        max_orders = self._orders.max(axis=0)
        present = {quantity for condition in slice_conditions for quantity in condition.quantities}
        required = [(field, order) for field in sorted(fields) for order in range(max_orders[field])]
        absent = [quantity for quantity in required if quantity not in present] or required
        names = [
            f"{context.system.fields[field].symbol}_{coordinate.symbol.name * order}".rstrip("_")
            for field, order in absent
        ]
        term = self._equations[int(self._orders[:, absent[0][0]].argmax())]
        kind = "initial condition" if self._is_time else "boundary condition"
        subject = (
            f"{'An' if self._is_time else 'A'} {kind} is" if missing_count == 1 else f"{missing_count} {kind}s are"
        )
        quantities_text = (
            format_list(names) if len(names) <= missing_count else f"{missing_count} of {format_list(names)}"
        )
        start = f"{coordinate.symbol} = {float(coordinate.low):g}" if coordinate.low.is_Number else coordinate.symbol
        message = (
            f"{subject} missing{location_text}: {quote_text(term.text)} "
            f"is of order {max_orders[absent[0][0]]} in {coordinate.symbol}. "
            + (
                f"Give {quantities_text} at {quote_text(start)}, or at another time."
                if self._is_time
                else "Give a value or a slope."
            )
        )
        if is_certain and not self._has_implicit_conditions():
            return context.make_error(term.loc, message)
        return context.make_warning(
            term.loc, f"{message} Without it, the problem is sound only if something else stands in."
        )

    def _has_implicit_conditions(self) -> bool:
        """Whether a constraint, singularity or surplus term may replace a missing condition."""
        context = self._context
        symbol = self._context.coordinates[self._axis]
        for field in context.system.fields:
            is_counted = (
                any(term.loc[:3] == ("problem", "fields", field.spec_index) for term in self._conditions)
                and self._is_time
            )
            if symbol in context.get_symbols(get_network_sensitivity(field)) and not is_counted:
                return True
        return (
            len(get_governing_terms(context)) > len(self._equations)
            or self._is_singular()
            or is_overspecified(context, self._conditions)
        )

    def _is_singular(self) -> bool:
        """Whether an equation loses its highest derivative at an end. Boundedness there is then a condition."""
        context = self._context
        max_ratio = SINGULARITY_RATIO**4 if self._is_time else SINGULARITY_RATIO
        for term, orders in zip(self._equations, self._orders, strict=True):
            highest_derivatives = [
                s
                for s, derivative in context.get_derivatives(term).items()
                if derivative.orders[self._axis] == orders.max() > 0
            ]
            for bound_points in context.project_to_bounds(self._points, self._axis) if highest_derivatives else ():
                sensitivities = context.compute_relative_sensitivities(term, bound_points)
                vanishes = all(np.all(sensitivities.get(symbol, 0) < 1 / max_ratio) for symbol in highest_derivatives)
                if vanishes or not is_regular(sensitivities, max_ratio).any():
                    return True
        return False


def _count_missing_for_subset(
    orders: np.ndarray, slice_conditions: Sequence[_SliceCondition]
) -> tuple[int, set[int]] | None:
    """As `_count_missing`, for one subset; None if its equations cannot be matched with the fields."""
    try:
        rows, columns = min_weight_full_bipartite_matching(csr_array(orders + 1), maximize=True)
    except ValueError:
        return None
    field_count = orders.shape[1]
    required_counts = np.zeros(field_count, dtype=int)
    adjacency = np.zeros((field_count, field_count), dtype=bool)
    required_counts[columns] = orders[rows, columns]
    adjacency[columns] = orders[rows] >= 0
    reachability = compute_reachability(adjacency)

    # A unit flows from each condition, through one quantity at one time, to a field that the quantity depends on.
    quantities = list(
        dict.fromkeys(
            (condition.value, *quantity) for condition in slice_conditions for quantity in sorted(condition.quantities)
        )
    )
    nodes = ["source", "sink", *range(field_count), *[("given", i) for i in range(len(slice_conditions))]]
    nodes += [(side, *quantity) for quantity in quantities for side in ("in", "out")]
    edges: dict[tuple[object, object], int] = {(field, "sink"): required_counts[field] for field in range(field_count)}
    for i, condition in enumerate(slice_conditions):
        edges |= {("source", ("given", i)): 1} | {
            (("given", i), ("in", condition.value, *quantity)): 1 for quantity in condition.quantities
        }
    for quantity in quantities:
        edges[("in", *quantity), ("out", *quantity)] = 1
        edges |= {(("out", *quantity), int(field)): 1 for field in np.flatnonzero(reachability[quantity[1]])}
    node_indices = {node: index for index, node in enumerate(nodes)}
    edge_indices = np.array([[node_indices[start], node_indices[end]] for start, end in edges], dtype=np.int32).T
    graph = csr_array(
        (np.array(list(edges.values()), dtype=np.int32), tuple(edge_indices)), shape=(len(nodes), len(nodes))
    )
    satisfied_counts = maximum_flow(graph, 0, 1).flow[2 : 2 + field_count, [1]].toarray()[:, 0]
    coupled = (reachability & reachability.T)[satisfied_counts < required_counts].any(axis=0)
    return int((required_counts - satisfied_counts).sum()), set(np.flatnonzero(coupled).tolist())
