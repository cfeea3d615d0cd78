"""Terms as a system of equations at a point, in the values of the fields and their derivatives there."""

import contextlib
import functools
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinnspec.checks.check_context import CheckContext, SamplePoints
from pinnspec.symbolic.functions import where
from pinnspec.symbolic.syntax import MathError
from pinnspec.symbolic.system import INTERIOR, Derivative, Term

MAX_DIFFERENTIATED_ROWS = 200
"""Limit on the rows that differentiating conditions adds."""

AffineForm = dict[sympy.Expr, sympy.Expr]
"""The coefficient of each variable in an affine expression, and under the key 1 the part that is free of them."""


@dataclass(frozen=True, eq=False)
class Row:
    """A term, or its derivative along `axes`, which holds wherever the term's location extends along them."""

    source: Term
    axes: tuple[int, ...]
    term: Term
    variables: tuple[sympy.Symbol, ...]
    form: AffineForm | None
    parent: "Row | None" = None


@dataclass(frozen=True)
class RowInstance:
    """A row at sample points. It holds at the points that `mask` selects."""

    row: Row
    points: SamplePoints
    mask: np.ndarray


def get_affine_form(
    context: CheckContext, expression: sympy.Expr, variables: Collection[sympy.Symbol]
) -> AffineForm | None:
    """Returns the coefficients of `variables`, or None if `expression` is not affine in them."""
    if context.get_symbols(expression).isdisjoint(variables):
        return {sympy.S.One: expression}
    if expression.is_Symbol:
        return {expression: sympy.S.One}
    varying = [arg for arg in expression.args if not context.get_symbols(arg).isdisjoint(variables)]
    is_switch = isinstance(expression, where) and expression.args[0] not in varying
    if not (expression.is_Add or is_switch or (expression.is_Mul and len(varying) == 1)):
        return None
    parts = varying if expression.is_Mul else expression.args[is_switch:]
    forms = [form for part in parts if (form := get_affine_form(context, part, variables)) is not None]
    if len(forms) < len(parts):
        return None
    fixed = [arg for arg in expression.args if arg not in varying] if expression.is_Mul else expression.args[:is_switch]
    keys = dict.fromkeys(key for form in forms for key in form)
    return {key: expression.func(*fixed, *(form.get(key, sympy.S.Zero) for form in forms)) for key in keys}


def make_row(context: CheckContext, term: Term) -> Row:
    unknowns = [unknown.symbol for unknown in context.system.unknowns if unknown.symbol in context.get_symbols(term)]
    variables = (*context.get_derivatives(term), *unknowns)
    return Row(term, (), term, variables, get_affine_form(context, term.residual, set(variables)))


def make_differentiated_rows(context: CheckContext, conditions: Sequence[Term]) -> list[Row]:
    """Returns rows for the conditions, and for their derivatives that constrain a derivative in use."""
    used_derivatives = context.get_derivatives(*context.system.equations, *conditions).values()

    @functools.cache
    def get_useful_axes(derivative: Derivative) -> set[int]:
        """Returns the axes along which differentiating `derivative` approaches a derivative in use."""
        order_differences = [
            np.subtract(target.orders, derivative.orders)
            for target in used_derivatives
            if target.field == derivative.field
        ]
        return {
            axis
            for difference in order_differences
            if difference.min() >= 0
            for axis in np.flatnonzero(difference).tolist()
        }

    rows = [make_row(context, term) for term in conditions]
    with contextlib.suppress(MathError):
        for row in rows:  # The loop appends to `rows`.
            fixed_axes = set.intersection(
                *({axis for axis, _ in component.slices} for component in row.source.location.components)
            )
            for axis in sorted(
                set().union(*map(get_useful_axes, context.get_derivatives(row.term).values())) - fixed_axes
            ):
                if axis >= max(row.axes, default=0) and len(rows) < len(conditions) + MAX_DIFFERENTIATED_ROWS:
                    left, right = (
                        context.differentiator.differentiate(side, axis) for side in (row.term.left, row.term.right)
                    )
                    derived = make_row(context, replace(row.term, left=left, right=right))
                    rows.append(replace(derived, source=row.source, axes=(*row.axes, axis), parent=row))
    return [row for row in rows if row.variables]


def find_coupled_rows(rows: Sequence[Row]) -> set[Row]:
    """Returns the rows that may conflict. A row with a variable that no other row has is always satisfiable."""
    while True:
        use_counts = Counter(variable for row in rows for variable in row.variables)
        coupled_rows = [row for row in rows if all(use_counts[variable] > 1 for variable in row.variables)]
        if len(coupled_rows) == len(rows):
            return set(rows)
        rows = coupled_rows


class Inconsistency:
    """The least-squares residual of a set of rows at each point, relative to the magnitude of their data."""

    def __init__(self, context: CheckContext, instances: Sequence[RowInstance], point_count: int) -> None:
        self._context = context
        coupled_rows = find_coupled_rows([instance.row for instance in instances])
        self._linear = [i for i in instances if i.row in coupled_rows and i.row.form is not None]
        self._nonlinear = [i for i in instances if i.row in coupled_rows and i.row.form is None]
        self._variables = list(dict.fromkeys(v for instance in self._linear for v in instance.row.variables))
        self.relative_residual = np.zeros(point_count)
        self._contributions = np.zeros((point_count, len(self._linear) + len(self._nonlinear)))
        if self._linear:
            self._solve_linear_rows(point_count)

    def get_conflicting_terms(self, point_index: int) -> list[Term]:
        contributions = self._contributions[point_index]
        instances = self._linear + self._nonlinear
        conflicting = (instances[i].row.source for i in np.flatnonzero(contributions > 1e-9 * contributions.max()))
        return sorted(dict.fromkeys(conflicting), key=lambda term: term.line)

    def _solve_linear_rows(self, point_count: int) -> None:
        matrix = np.zeros((point_count, len(self._linear), len(self._variables)))
        data, data_scales = np.zeros((2, point_count, len(self._linear)))
        for index, instance in enumerate(self._linear):
            form = {sympy.S.One: sympy.S.Zero} | (instance.row.form or {})
            values = self._context.evaluate(list(form.values()), instance.points)
            norm = abs(values[1:]).max(axis=0, initial=0)
            usable = instance.mask & np.isfinite(values).all(axis=0) & (norm > 0)
            values = np.where(usable, values / norm, 0)
            matrix[:, index, [self._variables.index(variable) for variable in list(form)[1:]]] = values[1:].T
            data[:, index] = -values[0]
            data_scales[:, index] = np.where(
                usable, abs(values[0]) + _get_data_scale(self._context, instance.row) / norm, 0
            )
        column_scales = abs(matrix).max(axis=1, keepdims=True)
        column_scales[column_scales == 0] = 1
        matrix /= column_scales
        inverse = np.linalg.pinv(matrix, rtol=1e-12)
        solution = np.matvec(inverse, data)
        residuals = abs(data - np.matvec(matrix, solution))
        # The residuals are the weights of a sum of rows in which the variables cancel and the data do not.
        normalizer = np.vecdot(residuals, data_scales + 1e-6 * data_scales.max(axis=1, keepdims=True))
        self.relative_residual = np.nan_to_num(np.vecdot(residuals, residuals) / normalizer)
        self._contributions[:, : len(self._linear)] = residuals
        is_determined = np.einsum("pvr,prv->pv", inverse, matrix) > 1 - 1e-9
        self._check_nonlinear_rows(
            solution / column_scales[:, 0],
            np.matvec(abs(inverse), data_scales) / column_scales[:, 0],
            is_determined,
            inverse,
        )

    def _check_nonlinear_rows(
        self, solution: np.ndarray, solution_scales: np.ndarray, is_determined: np.ndarray, inverse: np.ndarray
    ) -> None:
        """Evaluates the rows that are not affine, where the affine rows determine all their variables."""
        for index, instance in enumerate(self._nonlinear, start=len(self._linear)):
            if set(instance.row.variables) <= set(self._variables):
                variable_indices = [self._variables.index(variable) for variable in instance.row.variables]
                values, scales = (
                    dict(zip(instance.row.variables, array.T[variable_indices], strict=True))
                    for array in (solution, solution_scales)
                )
                relative_residual = np.nan_to_num(
                    self._context.compute_relative_residual(instance.row.term, instance.points, values, scales)
                )
                is_larger = (
                    instance.mask
                    & is_determined[:, variable_indices].all(axis=1)
                    & (relative_residual > self.relative_residual)
                )
                self.relative_residual[is_larger] = relative_residual[is_larger]
                self._contributions[is_larger] = 0
                self._contributions[is_larger, : len(self._linear)] = abs(inverse[is_larger][:, variable_indices]).sum(
                    axis=1
                )
                self._contributions[is_larger, index] = 1


def _get_data_scale(context: CheckContext, row: Row) -> float:
    """Returns the magnitude of a row's data. Interior values count, since sin(pi*x) is only nearly 0 at x = 1."""
    data = [(row.form or {}).get(sympy.S.One, sympy.S.Zero)]
    location_values, interior_values = (
        np.nan_to_num(abs(context.evaluate(data, context.get_points(location))), posinf=0)
        for location in (row.source.location, INTERIOR)
    )
    parent_scale = (
        _get_data_scale(context, row.parent)
        / context.get_box_extents(context.get_points(INTERIOR))[:, row.axes[-1]].min()
        if row.parent
        else 0
    )
    return max(location_values.max(), np.median(interior_values), parent_scale)
