"""Builds the function-valued parameters that a spec declares."""

from typing import TYPE_CHECKING

import numpy as np
import sympy

from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.problem import GaussianFieldOptions
from pinnspec.symbolic.functions import convert_to_number, fold_constant
from pinnspec.symbolic.gaussian_fields import COEFFICIENT_BOUND, FieldAxis, GaussianField, expand_kernel
from pinnspec.symbolic.names import SymbolTable
from pinnspec.symbolic.syntax import MathError, normalize_name, parse_tree
from pinnspec.symbolic.system import Parameter

if TYPE_CHECKING:
    from pinnspec.symbolic.scope import Scope

MAX_FUNCTION_COORDINATES = 3
MIN_RELATIVE_LENGTH_SCALE = 0.01
"""Relative to the range of each coordinate. Shorter scales need more than `MAX_FUNCTION_MODES` modes."""
MAX_TRUNCATION_ERROR = 0.1
"""Without an explicit `modes`, a field is rejected if the default expansion omits more than this, relative to `std`."""
_TEST_SEED = 7


def list_dependencies(scope: "Scope", options: GaussianFieldOptions) -> list[str]:
    """Returns the names that must be evaluated before the function can be expanded."""
    bounds = list(scope.document.spec.problem.domain.values())
    sources = [options.mean, options.std, options.length_scale]
    sources += [bound for axis in _get_axis_indices(scope.names, options) for bound in bounds[axis]]
    return [name for source in sources for name in scope.names.get_used_names(parse_tree(source))]


def build_gaussian_field(scope: "Scope", name: str, options: GaussianFieldOptions) -> GaussianField:
    """Expands the function `name`, and declares its coefficients as parameters."""
    problem = scope.document.spec.problem
    bounds = list(problem.domain.values())
    periodic_names = set(map(normalize_name, problem.periodic))
    axes = []
    for index in _get_axis_indices(scope.names, options):
        symbol = scope.names.coordinates[index]
        subject = f"The range of {quote_text(symbol)}, over which {quote_text(name)} varies,"
        low, high = (_evaluate_constant(scope, bound, subject) for bound in bounds[index])
        if not low < high:
            raise MathError(f"{subject} must run from low to high.")
        axes.append(FieldAxis(index, symbol, low, high, symbol.name in periodic_names))
    std = _evaluate_constant(scope, options.std, "`std`")
    length_scale = _evaluate_constant(scope, options.length_scale, "`length_scale`")
    if std <= 0:
        raise MathError(f"`std` must be positive, and is {std:g}.")
    if length_scale < (minimum := MIN_RELATIVE_LENGTH_SCALE * max(axis.high - axis.low for axis in axes)):
        raise MathError(f"`length_scale` must be at least {minimum:g} on this domain, and is {length_scale:g}.")
    mean = scope.evaluate_real(parse_tree(options.mean))
    if invalid_symbols := scope.get_symbols(mean) - {axis.symbol for axis in axes}:
        invalid_name = quote_text(min(invalid_symbols, key=str))
        raise MathError(f"`mean` cannot depend on {invalid_name}, only on the coordinates in `depends` and constants.")
    modes, variances = expand_kernel(name, axes, length_scale, options.modes)
    coefficients = tuple(scope.names.declare_coefficient(name, number) for number in range(1, len(modes) + 1))
    scaled_modes = tuple(convert_to_number(std) * mode for mode in modes)
    field = GaussianField(name, tuple(axes), mean, std, coefficients, scaled_modes, tuple(variances), options.test)
    if options.modes is None and field.truncation_error > MAX_TRUNCATION_ERROR:
        raise MathError(
            f"{len(modes)} modes omit {field.truncation_error:.0%} of `std` at this `length_scale`. "
            "Use a longer `length_scale`, or give `modes` to accept the truncation."
        )
    return field


def build_coefficient_parameters(fields: list[GaussianField]) -> list[Parameter]:
    """Returns the scalar parameters of all functions. Entry i of each `test` tuple belongs to test draw i."""
    rng = np.random.default_rng(_TEST_SEED)
    test_count = max((field.test_count for field in fields), default=0)
    parameters = []
    for field in fields:
        for symbol in field.coefficients:
            test_values = rng.standard_normal(test_count).clip(-COEFFICIENT_BOUND, COEFFICIENT_BOUND).round(6).tolist()
            parameters.append(
                Parameter(symbol, -COEFFICIENT_BOUND, COEFFICIENT_BOUND, False, None, tuple(test_values), field.name)
            )
    return parameters


def _get_axis_indices(names: SymbolTable, options: GaussianFieldOptions) -> list[int]:
    indices = sorted({names.get_axis(name) for name in options.depends} if options.depends else names.normals or [0])
    if len(indices) > MAX_FUNCTION_COORDINATES:
        raise MathError(f"A function may depend on {MAX_FUNCTION_COORDINATES} coordinates; list them in `depends`.")
    return indices


def _evaluate_constant(scope: "Scope", source: str | float, subject: str) -> float:
    expression: sympy.Expr = scope.evaluate_real(parse_tree(source))
    scope.validate_dependencies(expression, subject)
    return float(fold_constant(expression))
