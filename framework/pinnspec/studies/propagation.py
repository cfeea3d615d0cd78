"""Propagates uncertain inputs to an expression, by quasi-Monte Carlo sampling, and apportions its variance."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from scipy import stats

from pinnspec.errors import InputError
from pinnspec.solution.outputs import OutputEvaluator
from pinnspec.spec.message_formatting import quote_text
from pinnspec.studies.design_space import DesignSpace, parse_fixed_inputs, require_inputs, validate_names
from pinnspec.studies.interpolation import Function, build_interpolant
from pinnspec.studies.results import Propagation
from pinnspec.symbolic.syntax import MathError, normalize_name, parse_tree

DEFAULT_SAMPLE_COUNT = 16_384
MIN_SAMPLE_COUNT = 64
MAX_SAMPLE_COUNT = 2**21
MAX_INDEX_SAMPLE_COUNT = 8192
"""The base sample for the Sobol indices, which is evaluated once more for each input."""
PROBABILITIES = (0.01, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.99)
HISTOGRAM_BIN_COUNT = 40
MIN_REPORTED_TRUNCATION = 1e-3
MAX_TRUNCATION = 0.1
"""The probability that a distribution may have outside the trained range."""
TEST_POINT_COUNT = 32
"""The number of samples at which the error is estimated, and an interpolant is validated."""
INTERPOLATION_TOLERANCE = 1e-6
"""Relative to the standard deviation. An error under the solution's is accepted too."""
ADAPTED_TEST_POINT_COUNT = 4
ADAPTED_GRID_POINT_COUNT = 125
"""A model that is fine-tuned to each task takes seconds for each point, so it is always interpolated."""

_FORMS = "normal(mean, std), uniform(a, b) or lognormal(median, sigma)"


def propagate_uncertainty(
    evaluator: OutputEvaluator, text: str, vary: Mapping[str, str], at: Mapping[str, Any], sample_count: int | None
) -> Propagation:
    """Samples the inputs in `vary`, and any function that `at` does not give, and returns statistics of `text`."""
    sample_count = DEFAULT_SAMPLE_COUNT if sample_count is None else sample_count
    if not MIN_SAMPLE_COUNT <= sample_count <= MAX_SAMPLE_COUNT:
        raise InputError(f"The number of samples must be from {MIN_SAMPLE_COUNT} to {MAX_SAMPLE_COUNT:,}.")
    expression = evaluator.parse_functional(text)
    vary = {normalize_name(name): source for name, source in vary.items()}
    inputs = evaluator.list_inputs(expression)
    validate_names(list(vary), [name for name in inputs if name not in evaluator.coefficient_names])
    fixed = parse_fixed_inputs(evaluator, at, list(vary))
    distributions = {name: _parse_distribution(evaluator, name, source) for name, source in vary.items()}
    distributions |= {name: stats.norm() for name in evaluator.coefficient_names if name not in fixed}
    if not distributions:
        raise InputError('Give the distribution of at least one parameter, as in --vary "h=normal(65, 5)".')
    require_inputs(evaluator, [name for name in inputs if name not in {*fixed, *distributions}])
    space = DesignSpace(evaluator, list(distributions), fixed)
    samples, other_samples, warnings = _sample_inputs(space, distributions, sample_count)

    function, value_error = _build_function(evaluator, expression, space, samples, other_samples)
    values = function(samples)
    if not (is_finite := np.isfinite(values)).all():
        example = space.label_values(space.map_to_values(samples[is_finite.argmin()]))
        raise InputError(
            f"{quote_text(text)} is not finite for {(~is_finite).mean():.1%} of the samples, such as "
            f"{', '.join(f'{name} = {value:.6g}' for name, value in example.items())}."
        )
    groups = [evaluator.coefficient_names.get(name, name) for name in space.names]
    first_order, total = _compute_sobol_indices(function, samples, other_samples, values, groups)
    counts, edges = np.histogram(values.round(12 - _get_exponent(values)), HISTOGRAM_BIN_COUNT)
    if value_error > 0.1 * values.std():
        warnings.append(f"The solution's error, {value_error:.2g}, is not small beside the standard deviation.")
    return Propagation(
        expression=text,
        vary=dict(vary),
        at=space.fixed_values,
        sample_count=sample_count,
        mean=float(values.mean()),
        std=float(values.std()),
        quantiles=dict(zip(map(str, PROBABILITIES), np.quantile(values, PROBABILITIES).tolist(), strict=True)),
        sobol=total,
        sobol_first_order=first_order,
        value_error=value_error,
        histogram_edges=edges.tolist(),
        histogram_counts=counts.tolist(),
        warnings=warnings,
    )


def _get_exponent(values: np.ndarray) -> int:
    return int(np.ceil(np.log10(abs(values).max() or 1)))


def _parse_distribution(evaluator: OutputEvaluator, name: str, text: str) -> Any:
    try:
        match parse_tree(text):
            case ast.Call(ast.Name(kind), [_, _] as nodes) if kind.lower() in ("normal", "uniform", "lognormal"):
                arguments = [evaluator.scope.evaluate_real(node) for node in nodes]
            case _:
                raise MathError(f"{quote_text(text)} is not one of {_FORMS}.")
        if not all(argument.is_number for argument in arguments):
            raise MathError(f"The arguments of {quote_text(text)} must be constants.")
    except MathError as error:
        raise InputError(f"The distribution of {name}: {error}") from None
    first, second = map(float, arguments)
    match kind.lower():
        case "normal" if second > 0:
            return stats.norm(first, second)
        case "uniform" if second > first:
            return stats.uniform(first, second - first)
        case "lognormal" if first > 0 and second > 0:
            return stats.lognorm(second, scale=first)
    raise InputError(f"The distribution of {name}, {quote_text(text)}, has no positive width. The forms are {_FORMS}.")


def _sample_inputs(
    space: DesignSpace, distributions: Mapping[str, Any], count: int
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Returns two independent samples in unit coordinates, truncated to the trained range, and any warnings."""
    fractions = stats.qmc.Sobol(2 * len(distributions), rng=0).random_base2(int(np.ceil(np.log2(count))))[:count]
    fractions = fractions.reshape(count, 2, len(distributions))
    warnings = []
    for index, (name, distribution) in enumerate(distributions.items()):
        low = space.low[index]
        high = space.high[index]
        start, end = distribution.cdf([low, high])
        description = (
            f"The distribution of {name} has {1 - end + start:.1%} outside the trained range [{low:g}, {high:g}]"
        )
        if 1 - end + start > MAX_TRUNCATION:
            raise InputError(f"{description}. Train the family on a wider range.")
        if 1 - end + start > MIN_REPORTED_TRUNCATION:
            warnings.append(f"{description}, and is truncated there.")
        fractions[..., index] = distribution.ppf(start + (end - start) * fractions[..., index]).clip(low, high)
    samples = space.map_to_unit(fractions)
    return samples[:, 0], samples[:, 1], warnings


def _build_function(
    evaluator: OutputEvaluator, expression: sympy.Expr, space: DesignSpace, *samples: np.ndarray
) -> tuple[Function, float]:
    """Returns the expression as a function of unit coordinates, interpolated if that is accurate, and its error."""
    is_adapted = evaluator.source.requires_adaptation
    test_points = samples[0][: ADAPTED_TEST_POINT_COUNT if is_adapted else TEST_POINT_COUNT]
    arguments = evaluator.make_arguments(space.make_columns(test_points))
    level = evaluator.select_level(expression, arguments)
    estimate = evaluator.estimate_values(expression, arguments, level)
    value_error = float(np.sqrt(np.mean(estimate.errors**2)))

    def evaluate_directly(unit: np.ndarray) -> np.ndarray:
        return evaluator.evaluate_at_level(expression, evaluator.make_arguments(space.make_columns(unit)), level)

    tolerance = np.fmax(INTERPOLATION_TOLERANCE * estimate.values.std(), value_error)
    low = np.min(samples, axis=(0, 1))
    high = np.max(samples, axis=(0, 1))
    max_point_count = ADAPTED_GRID_POINT_COUNT if is_adapted else len(samples[0])
    interpolant, error = build_interpolant(evaluate_directly, low, high, test_points, tolerance, max_point_count)
    if interpolant is not None and (error <= tolerance or is_adapted):
        return interpolant.evaluate_points, float(np.hypot(value_error, error))
    if is_adapted:
        raise InputError("This model is fine-tuned to each task, so at most 3 inputs can vary. Use `pinn` or `hyper`.")
    return evaluate_directly, value_error


def _compute_sobol_indices(
    function: Function, samples: np.ndarray, other_samples: np.ndarray, values: np.ndarray, groups: list[str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the first-order and the total indices. `groups` names each column; a function has several."""
    names = list(dict.fromkeys(groups))
    if len(names) == 1:
        indices = {names[0]: float(values.std() > 0)}
        return indices, dict(indices)
    count = min(2 ** int(np.log2(len(samples))), MAX_INDEX_SAMPLE_COUNT)
    mixed = [np.where(np.array(groups) == name, other_samples[:count], samples[:count]) for name in names]
    evaluations = {
        "f_A": values[None, :count].copy(),
        "f_B": function(other_samples[:count])[None],
        "f_AB": np.array([function(points) for points in mixed])[:, None],
    }
    result = stats.sobol_indices(func=evaluations, n=count)
    first_order, total = (np.clip(indices, 0, 1).tolist() for indices in (result.first_order, result.total_order))
    return dict(zip(names, first_order, strict=True)), dict(zip(names, total, strict=True))
