"""A stand-in for a trained solution that evaluates formulas, so that only the post-processing is tested."""

import numpy as np
import sympy
from tests.problems import make_problem

from pinnspec.geometry.expression_evaluator import ExpressionEvaluator
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.symbolic.build import parse_expression


class ExactSource:
    requires_adaptation = False
    stored_errors = None

    def __init__(self, problem, formulas, error=None):
        self._problem = problem
        self._formulas = formulas
        self._expressions = [parse_expression(problem.document, formula)[0] for formula in formulas]
        self._error = error
        self._evaluators = {}
        self.unknowns = {}
        self.eigenvalues = {}

    def evaluate_derivatives(self, derivatives, x, parameters):
        key = tuple(derivatives.values())
        if key not in self._evaluators:
            system = self._problem.system
            symbols = [axis.symbol for axis in system.coordinates]
            columns = [
                sympy.diff(self._expressions[item.field], *zip(symbols, item.orders, strict=True)) for item in key
            ]
            self._evaluators[key] = ExpressionEvaluator(system, columns)
        return np.array(self._evaluators[key](parameters, x).T)

    def project_functions(self, sources, warn):
        assert not sources
        return {}

    def get_error_solution(self):
        if self._error is None:
            return None
        return ExactSource(self._problem, [f"{formula} + {self._error}" for formula in self._formulas])


def format_spec(domain, **keys):
    keys = {"domain": domain, "fields": "[u]", "equations": "[u = 1]"} | keys
    return "problem:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items())


def make_evaluator(domain, *formulas, error="0", **keys):
    """`error` is the estimated error field of every field; None if there is no estimate."""
    problem = make_problem(format_spec(domain, **keys))
    return OutputEvaluator(problem, ExactSource(problem, formulas, error))
