"""Consistency of conditions: an error where their locations overlap, a warning at corners and across periodic ends."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from pinnspec.checks.check_context import CheckContext, CheckResult, SamplePoints
from pinnspec.checks.pointwise_system import (
    Inconsistency,
    Row,
    RowInstance,
    find_coupled_rows,
    make_differentiated_rows,
    make_row,
)
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.location_parser import intersect_components
from pinnspec.symbolic.system import INTERIOR, Location, LocationComponent, Term

CONDITION_TOLERANCE = 1e-5
"""Largest relative residual between conditions that is attributed to rounded constants."""
EQUATION_TOLERANCE = 1e-2
"""Largest relative residual between conditions and equations; initial data are often only approximate."""
WARNING_TOLERANCE = 1e-4
MAX_CORNERS = 64
_SHIFT_FRACTION = 1e-4
"""Shift, as a fraction of the box extent, that tests whether a location extends along an axis."""


class ConsistencyCheck:
    """Compares the conditions with each other, and with the equations."""

    def __init__(self, context: CheckContext, conditions: Sequence[Term]) -> None:
        self._context = context
        self._rows = make_differentiated_rows(context, conditions)
        self._equations = [make_row(context, term) for term in context.system.equations]
        self._location_dimensions = {
            term.location: context.get_dimension(*term.location.components) for term in conditions
        }
        self._reported: set[frozenset[Term]] = set()

    def find_inconsistencies(self) -> Iterator[CheckResult]:
        for component in dict.fromkeys(
            component for location in self._location_dimensions for component in location.components
        ):
            if points := self._context.find_points(component):
                yield from self._check_overlaps(component, points)
        corners = (
            corner
            for pair in itertools.combinations(self._location_dimensions, 2)
            for corner in self._iterate_corners(*pair)
        )
        for rows, component in itertools.islice(corners, MAX_CORNERS):
            if points := self._context.find_points(component):
                inconsistency = Inconsistency(self._context, self._instantiate_rows(rows, [points]), len(points))
                if inconsistency.relative_residual.max() > WARNING_TOLERANCE:
                    advice = "No smooth field meets both, so the solution is singular at that corner."
                    yield from self._report_inconsistency(
                        inconsistency, points, "disagree where they meet,", advice, is_error=False
                    )

    def _check_overlaps(self, component: LocationComponent, points: SamplePoints) -> Iterator[CheckResult]:
        """Checks the rows at points sampled on `component`.

        Such points lie on another location only if the two share more than an edge.
        """
        context = self._context
        system = self._context.system
        component_dimension = context.get_dimension(component)
        higher_dimensional = {
            location
            for location, dimension in self._location_dimensions.items()
            if dimension > component_dimension and component not in location.components
        }
        rows = [
            row
            for row in self._rows
            if row.source.location not in higher_dimensional
            or context.get_symbols(row.term).isdisjoint(context.normals)
        ]
        all_instances = self._instantiate_rows(rows + self._equations, self._get_periodic_images(component, points))
        equations = [
            instance
            for instance in all_instances
            if instance.row.source.location is INTERIOR and instance.points is points
        ]
        instances = [instance for instance in all_instances if instance.row.source.location is not INTERIOR]
        same_dimension_instances = [
            instance for instance in instances if instance.row.source.location not in higher_dimensional
        ]
        inconsistency = Inconsistency(context, same_dimension_instances, len(points))
        if inconsistency.relative_residual.max() <= CONDITION_TOLERANCE and len(same_dimension_instances) < len(
            instances
        ):
            # Ignore points at which the higher-dimensional locations are inconsistent among themselves.
            inconsistency = Inconsistency(context, instances, len(points))
            inconsistency.relative_residual[
                Inconsistency(
                    context,
                    [instance for instance in instances if instance.row.source.location in higher_dimensional],
                    len(points),
                ).relative_residual
                > 1e-9
            ] = 0
        if inconsistency.relative_residual.max() > CONDITION_TOLERANCE:
            advice = "Every condition holds on all of its location, and none overrides another."
            yield from self._report_inconsistency(inconsistency, points, "contradict each other", advice, is_error=True)
            return
        inconsistency = Inconsistency(context, same_dimension_instances + equations, len(points))
        if inconsistency.relative_residual.max() > EQUATION_TOLERANCE:
            # At a spatial boundary a solution may have a layer that the equation does not describe.
            is_initial_slice = len(system.coordinates) == 1 or (
                not component.surfaces and [*dict(component.slices)] == [system.time]
            )
            advice = "The equation already sets what one of the conditions gives."
            yield from self._report_inconsistency(
                inconsistency, points, "contradict each other", advice, is_error=is_initial_slice
            )

    def _get_periodic_images(self, component: LocationComponent, points: SamplePoints) -> list[SamplePoints]:
        """Returns `points`, and their images at the opposite bound of each periodic axis whose bound they lie on."""
        images = [points]
        for axis, _ in component.slices:
            if self._context.system.coordinates[axis].periodic:
                bound_images = self._context.project_to_bounds(points, axis)
                tolerance = 1e-9 * self._context.get_box_extents(points)[:, axis]
                images += [
                    image
                    for source, image in (bound_images, bound_images[::-1])
                    if (abs(source.x - points.x)[:, axis] <= tolerance).all()
                ]
        return images

    def _iterate_corners(self, first: Location, second: Location) -> Iterator[tuple[list[Row], LocationComponent]]:
        """Yields each intersection of two locations, with the rows that may be inconsistent there."""
        context = self._context
        sides = [[row for row in self._rows if row.source.location == location] for location in (first, second)]
        if {row.source.location for row in find_coupled_rows(sides[0] + sides[1])} != {first, second}:
            return
        for pair in itertools.product(first.components, second.components):
            if corner := intersect_components(*pair):
                # The normal is not unique where two spatial boundaries intersect.
                is_spatial = [
                    part.surfaces or any(axis != context.system.time for axis, _ in part.slices) for part in pair
                ]
                applicable_rows = (
                    row
                    for row in sides[0] + sides[1]
                    if not all(is_spatial) or not context.get_symbols(row.term) & {*context.normals}
                )
                yield list(applicable_rows), corner

    def _instantiate_rows(self, rows: Sequence[Row], images: Sequence[SamplePoints]) -> list[RowInstance]:
        """Instantiates the rows that hold at some of the points and share all their variables with other rows."""
        context = self._context

        @functools.cache
        def get_mask(location: Location, image_index: int, axis: int | None) -> np.ndarray:
            if axis is None:
                return context.is_on_location(location, images[image_index])
            return np.any(
                [
                    context.is_on_location(location, context.shift_points(images[image_index], axis, fraction))
                    for fraction in (-_SHIFT_FRACTION, _SHIFT_FRACTION)
                ],
                axis=0,
            )

        present = [(row, i) for i in range(len(images)) for row in rows if get_mask(row.source.location, i, None).any()]
        coupled_rows = find_coupled_rows([row for row, _ in present])
        instances = [
            RowInstance(
                row, images[i], np.all([get_mask(row.source.location, i, axis) for axis in (None, *row.axes)], axis=0)
            )
            for row, i in present
            if row in coupled_rows
        ]
        return [instance for instance in instances if instance.mask.any()]

    def _report_inconsistency(
        self, inconsistency: Inconsistency, points: SamplePoints, verb: str, advice: str, *, is_error: bool
    ) -> Iterator[CheckResult]:
        context = self._context
        point_index = int(inconsistency.relative_residual.argmax())
        terms = inconsistency.get_conflicting_terms(point_index)
        if frozenset(terms) not in self._reported:
            self._reported.add(frozenset(terms))
            formatted_terms = " and ".join(
                [*map(context.format_term, terms[:6]), *["itself across the periodic ends"] * (len(terms) == 1)]
            )
            last_term = max(terms, key=lambda term: (term.location is not INTERIOR, term.line))
            diagnostic = context.document.make_diagnostic(
                last_term.loc, f"{formatted_terms} {verb} at {context.format_point(points, point_index)}. {advice}"
            )
            yield CheckResult(diagnostic, is_error)


def check_periodic_data(context: CheckContext) -> Iterator[CheckResult]:
    """Warns about terms whose data differ between the two bounds of a periodic coordinate."""
    for axis, coordinate in enumerate(context.system.coordinates):
        for term in (*context.system.equations, *context.system.conditions):
            if not coordinate.periodic or coordinate.symbol not in context.get_symbols(term):
                continue
            points = context.get_points(term.location)
            trial_values = context.sample_trial_values(term)
            bound_images = context.project_to_bounds(points, axis)
            inside, low, high = (
                context.evaluate([term.residual], sample, trial_values)[0] for sample in (points, *bound_images)
            )
            tolerance = 10 * WARNING_TOLERANCE * np.ptp(np.nan_to_num(inside, posinf=0, neginf=0)) + 1e-12 * abs(low)
            differs = (
                context.is_on_location(term.location, bound_images[0])
                & context.is_on_location(term.location, bound_images[1])
                & (abs(high - low) > tolerance)
            )
            if differs.any():
                yield context.make_warning(
                    term.loc,
                    f"The data in {quote_text(term.text)} disagree across the periodic ends of "
                    f"{quote_text(coordinate.symbol)}, by {abs(high - low)[differs].max():.3g}. "
                    "The fields repeat smoothly, so expect an error there.",
                )
