"""Checks that an exact reference satisfies the problem; otherwise every reported error would be wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from pinnspec.checks.check_context import CheckContext, CheckResult, SamplePoints, SymbolValues
from pinnspec.checks.pointwise_system import get_affine_form
from pinnspec.references import Exact
from pinnspec.spec.message_formatting import quote_text
from pinnspec.symbolic.calculus import Differentiator
from pinnspec.symbolic.syntax import MathError
from pinnspec.symbolic.system import INTERIOR, Term

ERROR_TOLERANCE = 1e-3
"""Relative residual above which a reference is rejected."""
WARNING_TOLERANCE = 3e-5
"""A smaller relative residual is attributed to rounded constants, or to tails that the box truncates."""
INTERIOR_POINT_COUNT = 2048
PEAK_SEARCH_STEP_COUNT = 24
_LOC = ("problem", "reference", "exact")


def check_exact_reference(context: CheckContext, conditions: Sequence[Term]) -> Iterator[CheckResult]:
    if isinstance(reference := context.problem.reference, Exact):
        yield from _ExactReferenceCheck(context, reference.expressions).check_terms(conditions)


class _ExactReferenceCheck:
    def __init__(self, context: CheckContext, exact: dict[int, sympy.Expr]) -> None:
        self._context = context
        self._exact = exact
        self._differentiator = Differentiator.from_system(context.system)
        interior_points = context.sample_points(INTERIOR, INTERIOR_POINT_COUNT)
        batches = [
            interior_points,
            *(points for expression in exact.values() for points in self._search_peak(expression, interior_points)),
        ]
        self._interior_points = SamplePoints(
            *(np.concatenate([getattr(batch, key) for batch in batches]) for key in ("x", "normal", "parameters"))
        )
        self._values = dict(zip(exact, context.evaluate(list(exact.values()), self._interior_points), strict=True))

    def check_terms(self, conditions: Sequence[Term]) -> Iterator[CheckResult]:
        context = self._context
        for field, values in self._values.items():
            if not (finite := np.isfinite(values[:INTERIOR_POINT_COUNT])).all():
                point_text = context.format_point(self._interior_points, int(finite.argmin()))
                message = f"The exact reference is not finite at {point_text}."
                yield context.make_error(self._get_loc(field), message)
                return
        for term in (*context.system.equations, *conditions):
            if (fields := context.get_field_indices(term)) and fields <= self._exact.keys():
                try:
                    yield from self._report_residual(
                        *self._compute_residuals(term), min(fields), context.format_term(term)
                    )
                except MathError:
                    yield context.make_warning(
                        _LOC, f"The exact reference is too large to be checked against {context.format_term(term)}."
                    )
                    return
        for axis, coordinate in enumerate(context.system.coordinates):
            for field, expression in self._exact.items() if coordinate.periodic else ():
                ends = context.project_to_bounds(context.get_points(INTERIOR), axis)
                low, high = (context.evaluate([expression], end)[0] for end in ends)
                residuals = abs(high - low) / (self._compute_range(self._values[field]) + np.finfo(float).tiny)
                residuals[~(context.is_on_location(INTERIOR, ends[0]) & context.is_on_location(INTERIOR, ends[1]))] = 0
                yield from self._report_residual(
                    _compute_rms(residuals),
                    residuals,
                    ends[0],
                    field,
                    f"periodicity in {quote_text(coordinate.symbol)}",
                )

    def _report_residual(
        self, residual_norm: float, residuals: np.ndarray, points: SamplePoints, field: int, subject: str
    ) -> Iterator[CheckResult]:
        if residual_norm > WARNING_TOLERANCE:
            point_text = self._context.format_point(points, int(np.nan_to_num(residuals).argmax()))
            verdict = "does not satisfy" if residual_norm > ERROR_TOLERANCE else "only nearly satisfies"
            amount = "the size of its terms" if residual_norm > 0.5 else f"{100 * residual_norm:.2g}%"
            message = f"The exact reference {verdict} {subject}: it is off by {amount}, most at {point_text}."
            yield CheckResult(
                self._context.document.make_diagnostic(self._get_loc(field), message),
                is_error=residual_norm > ERROR_TOLERANCE,
            )

    def _get_loc(self, field: int) -> tuple[str, ...]:
        return (*_LOC, self._context.system.fields[field].symbol.name)

    def _compute_residuals(self, term: Term) -> tuple[float, np.ndarray, SamplePoints]:
        """Returns (residual norm, relative residuals, points).

        An equation's residual is relative to its terms at each point, and a condition's to the field's range.
        """
        context = self._context
        derivatives = self._context.get_derivatives(term)
        is_equation = term.location is INTERIOR
        points = self._interior_points if is_equation else context.get_points(term.location)
        expressions = [
            self._differentiator.differentiate_by_orders(self._exact[derivative.field], derivative.orders)
            for derivative in derivatives.values()
        ]
        values = dict(zip(derivatives, context.evaluate(expressions, points), strict=True))
        scales = {}
        for (symbol, derivative), interior_values in zip(
            derivatives.items(), context.evaluate(expressions, self._interior_points), strict=True
        ):
            field_range = self._compute_range(self._values[derivative.field])
            natural_scale = field_range / np.prod(
                context.get_box_extents(points) ** np.array(derivative.orders), axis=1
            )
            local_scale = (
                abs(values[symbol]) + np.median(np.nan_to_num(abs(interior_values[:INTERIOR_POINT_COUNT]))) / 10
            )
            if not any(derivative.orders):
                scales[symbol] = (
                    np.minimum(local_scale + field_range / 1000, field_range) if is_equation else field_range
                )
            else:
                scales[symbol] = local_scale + natural_scale / 1000 if is_equation else local_scale + natural_scale
        fitted = self._fit_unknowns(term, points, values)
        if fitted is None:
            return 0.0, np.zeros(len(points)), points
        residuals = context.compute_relative_residual(term, points, values | fitted, scales)
        return (
            (float(np.sort(np.nan_to_num(residuals))[-3]) if is_equation else _compute_rms(residuals)),
            residuals,
            points,
        )

    def _fit_unknowns(self, term: Term, points: SamplePoints, values: SymbolValues) -> dict[sympy.Symbol, float] | None:
        """Fits the unknowns to the reference by least squares; None unless the term is affine in them."""
        context = self._context
        unknowns = [
            unknown.symbol for unknown in context.system.unknowns if unknown.symbol in context.get_symbols(term)
        ]
        if not unknowns or (form := get_affine_form(context, term.residual, unknowns)) is None:
            return None if unknowns else {}
        columns = context.evaluate([form.get(key, sympy.S.Zero) for key in (sympy.S.One, *unknowns)], points, values)
        columns = columns[:, np.isfinite(columns).all(axis=0)]
        norms = abs(columns[1:]).max(axis=1, initial=np.finfo(float).tiny)
        return dict(zip(unknowns, np.linalg.lstsq(columns[1:].T / norms, -columns[0])[0] / norms, strict=True))

    @staticmethod
    def _compute_range(values: np.ndarray) -> float:
        """Returns a field's range plus a small fraction of its magnitude, for rounding and constant fields."""
        finite = values[np.isfinite(values)]
        return float(np.ptp(finite) + 1e-3 * abs(finite).max())

    def _search_peak(self, expression: sympy.Expr, start: SamplePoints) -> Iterator[SamplePoints]:
        """Yields points that approach the largest deviation from the median; random ones miss a narrow peak."""
        context = self._context
        points = start
        [values] = context.evaluate([expression], start)
        median = np.median(values)
        for step_index in range(PEAK_SEARCH_STEP_COUNT):
            points = points[np.full(32, np.nan_to_num(abs(values - median), posinf=0).argmax())]
            steps = 0.2 * 0.85**step_index * context.get_box_extents(points) * context.rng.normal(size=points.x.shape)
            steps[0] = 0
            points = replace(points, x=points.x + steps)
            points = points[
                context.geometry.contains_points(points.x, points.parameters) | (np.arange(len(points)) == 0)
            ]
            [values] = context.evaluate([expression], points)
            yield points[1:]


def _compute_rms(residuals: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.nan_to_num(residuals).clip(max=1e100) ** 2)))
