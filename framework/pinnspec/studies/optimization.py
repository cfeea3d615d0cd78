"""Minimizes or maximizes an expression over a family's parameters, with constraints, from several starts."""

import ast
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy.optimize import minimize

from pinnspec.errors import InputError
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.spec.message_formatting import quote_text
from pinnspec.studies.design_space import (
    DesignSpace,
    is_at_edge,
    parse_fixed_inputs,
    require_inputs,
    select_distant_starts,
)
from pinnspec.studies.results import Optimum
from pinnspec.symbolic.syntax import MathError, format_tree, parse_tree, split_comparisons

CANDIDATES_PER_INPUT = 48
START_COUNT = 5
MAX_ITERATION_COUNT = 60
ADAPTED_CANDIDATE_COUNT = 6
ADAPTED_ITERATION_COUNT = 8
"""A model that is fine-tuned to each task takes seconds for each point, so its search is short."""
FEASIBILITY_TOLERANCE = 1e-6
ADAPTED_FEASIBILITY_TOLERANCE = 1e-3
"""The allowed violation of a constraint, relative to its spread over the candidates."""
UNDEFINED_PENALTY = 1e3
"""The scaled objective, and the scaled violation, where an expression is NaN."""
MAX_CONSTRAINT_COUNT = 100


class _Constraint(NamedTuple):
    text: str
    slack: sympy.Expr
    """Must be zero if `is_equality`, and otherwise not negative."""
    is_equality: bool


def find_optimum(
    evaluator: OutputEvaluator, goal: str, text: str, subject_to: Sequence[str], at: Mapping[str, Any]
) -> Optimum:
    """Optimizes `text` over the parameters, and the time if it is used, that `at` does not fix."""
    objective = evaluator.parse_functional(text)
    constraints = [constraint for source in subject_to for constraint in _parse_constraints(evaluator, source)]
    if len(constraints) > MAX_CONSTRAINT_COUNT:
        raise InputError(f"There are {len(constraints)} constraints; the limit is {MAX_CONSTRAINT_COUNT}.")
    expressions = [objective if goal == "minimize" else -objective, *(constraint.slack for constraint in constraints)]
    fixed = parse_fixed_inputs(evaluator, at, ())
    names = [name for name in evaluator.list_inputs(*expressions) if name not in fixed]
    require_inputs(evaluator, [name for name in names if name in evaluator.coefficient_names])
    if not names:
        raise InputError("Nothing is left to vary: `optimize` needs a parameter, or a time, that is not fixed.")
    search = _Search(evaluator, DesignSpace(evaluator, names, fixed), expressions, constraints)
    unit = search.find_best_point()

    space = search.space
    arguments = evaluator.make_arguments(space.make_columns(unit[None]))
    estimate = evaluator.estimate_values(objective, arguments)
    slacks = search.evaluate_scaled(unit[None])[0, 1:]
    slacks = np.where(slacks > search.tolerance, slacks * search.scales[1:], 0.0)
    # An error in an active constraint moves the optimum, and changes its value by the multiplier times that error.
    value_error = estimate.errors[0] + sum(
        abs(multiplier) * evaluator.estimate_values(constraints[index].slack, arguments).errors[0]
        for index, multiplier in search.compute_multipliers(unit, np.flatnonzero(slacks == 0)).items()
    )
    return Optimum(
        goal=goal,
        expression=text,
        at=space.fixed_values,
        parameters=space.label_values(space.map_to_values(unit)),
        value=float(estimate.values[0]),
        value_error=float(value_error),
        slacks={constraint.text: float(slack) for constraint, slack in zip(constraints, slacks, strict=True)},
        warnings=[f"{edge}, so a better value may lie beyond it." for edge in space.describe_edges(unit)],
    )


def _parse_constraints(evaluator: OutputEvaluator, text: str) -> list[_Constraint]:
    """Parses one comparison, or a chain such as `0 < q < 5`."""
    try:
        tree = parse_tree(text)
        if not isinstance(tree, ast.Compare) or any(isinstance(operator, ast.NotEq) for operator in tree.ops):
            raise MathError(f"The constraint {quote_text(text)} is not an inequality, such as `hottest < 80`.")
        constraints = []
        for left, operator, right in split_comparisons(tree):
            label = text if len(tree.ops) == 1 else format_tree(ast.Compare(left, [operator], [right]))
            greater, lesser = (left, right) if isinstance(operator, ast.Gt | ast.GtE) else (right, left)
            slack = evaluator.scope.parse_functional(ast.BinOp(greater, ast.Sub(), lesser), label)
            constraints.append(_Constraint(label, slack, isinstance(operator, ast.Eq)))
    except MathError as error:
        raise InputError(str(error)) from None
    return constraints


class _Search:
    """Sequential quadratic programming in the unit cube, on expressions that are scaled by their spread."""

    def __init__(
        self,
        evaluator: OutputEvaluator,
        space: DesignSpace,
        expressions: list[sympy.Expr],
        constraints: list[_Constraint],
    ) -> None:
        self._evaluator = evaluator
        self.space = space
        self._expressions = expressions
        self._constraints = constraints
        self._is_adapted = evaluator.source.requires_adaptation
        self.tolerance = ADAPTED_FEASIBILITY_TOLERANCE if self._is_adapted else FEASIBILITY_TOLERANCE
        count = ADAPTED_CANDIDATE_COUNT if self._is_adapted else CANDIDATES_PER_INPUT * len(space.names)
        self._candidates = space.sample_candidates(count)
        arguments = evaluator.make_arguments(space.make_columns(self._candidates))
        self._levels = [evaluator.select_level(expression, arguments) for expression in expressions]
        values = self._evaluate_rows(self._candidates)
        if not (is_defined := np.isfinite(values).all(axis=1)).any():
            raise InputError("The objective or a constraint is not finite anywhere in the trained range.")
        self._candidates = self._candidates[is_defined]
        values = values[is_defined]
        spreads = np.subtract(*np.quantile(values, [0.75, 0.25], axis=0))
        self.scales = np.maximum(spreads, 1e-6 * abs(values).max(axis=0) + np.finfo(float).tiny)
        self._offsets = np.append(values[:, 0].min(), np.zeros(len(constraints)))
        self._candidate_values = (values - self._offsets) / self.scales

    def evaluate_scaled(self, unit: np.ndarray) -> np.ndarray:
        """Returns the scaled objective and then the scaled slacks, for each row of `unit`."""
        values = (self._evaluate_rows(unit) - self._offsets) / self.scales
        penalties = np.append(UNDEFINED_PENALTY, np.full(len(self._constraints), -UNDEFINED_PENALTY))
        return np.where(np.isfinite(values), values, penalties)

    def find_best_point(self) -> np.ndarray:
        ranked = self._candidates[self._rank_points(self._candidate_values)]
        starts = select_distant_starts(ranked, 1 if self._is_adapted else START_COUNT)
        points = np.array([*map(self._minimize_from, starts), ranked[0]])
        values = self.evaluate_scaled(points)
        best = self._rank_points(values)[0]
        if (violations := self._compute_violations(values)[best]).any():
            index = int(violations.argmax())
            closest = self.space.label_values(self.space.map_to_values(points[best]))
            raise InputError(
                "No point in the trained range was found to meet the constraints. The closest, "
                f"{', '.join(f'{name} = {value:.6g}' for name, value in closest.items())}, misses "
                f"{quote_text(self._constraints[index].text)} by {violations[index] * self.scales[1 + index]:.3g}."
            )
        return points[best]

    def compute_multipliers(self, unit: np.ndarray, active_indices: np.ndarray) -> dict[int, float]:
        """Returns the Lagrange multiplier of each active constraint at the optimum `unit`, by constraint index."""
        if not len(active_indices):
            return {}
        gradients = self.space.compute_jacobian(self.evaluate_scaled, unit)[:, ~is_at_edge(unit)]
        multipliers = np.linalg.lstsq(gradients[1 + active_indices].T, gradients[0])[0]
        multipliers *= self.scales[0] / self.scales[1 + active_indices]
        return dict(zip(active_indices.tolist(), multipliers.tolist(), strict=True))

    def _evaluate_rows(self, unit: np.ndarray) -> np.ndarray:
        arguments = self._evaluator.make_arguments(self.space.make_columns(unit))
        pairs = zip(self._expressions, self._levels, strict=True)
        return np.column_stack([self._evaluator.evaluate_at_level(item, arguments, level) for item, level in pairs])

    def _compute_violations(self, values: np.ndarray) -> np.ndarray:
        violations = np.where([item.is_equality for item in self._constraints], abs(values[:, 1:]), -values[:, 1:])
        return np.where(violations > self.tolerance, violations, 0)

    def _rank_points(self, values: np.ndarray) -> np.ndarray:
        return np.lexsort((values[:, 0], self._compute_violations(values).sum(axis=1)))

    def _minimize_from(self, start: np.ndarray) -> np.ndarray:
        @lru_cache(maxsize=1)
        def get_values(*unit: float) -> np.ndarray:
            return self.evaluate_scaled(np.array([unit]))[0]

        @lru_cache(maxsize=1)
        def get_jacobian(*unit: float) -> np.ndarray:
            return np.ascontiguousarray(self.space.compute_jacobian(self.evaluate_scaled, np.array(unit)))

        constraints = [
            {
                "type": "eq" if constraint.is_equality else "ineq",
                "fun": lambda unit, index=index: get_values(*unit)[index],
                "jac": lambda unit, index=index: get_jacobian(*unit)[index],
            }
            for index, constraint in enumerate(self._constraints, start=1)
        ]
        result = minimize(
            lambda unit: get_values(*unit)[0],
            start,
            jac=lambda unit: get_jacobian(*unit)[0].copy(),
            method="SLSQP",
            bounds=[(0, 1)] * len(start),
            constraints=constraints,
            options={
                "ftol": 1e-4 if self._is_adapted else 1e-11,
                "maxiter": ADAPTED_ITERATION_COUNT if self._is_adapted else MAX_ITERATION_COUNT,
            },
        )
        return np.clip(result.x, 0, 1)
