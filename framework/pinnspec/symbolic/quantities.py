"""Evaluates the ranges and values of a problem's parameters and unknowns."""

import math
from collections.abc import Sequence

import numpy as np
import sympy

from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.problem import ParameterOptions
from pinnspec.spec.yaml_tree import KeyPath
from pinnspec.symbolic.function_parameters import build_coefficient_parameters
from pinnspec.symbolic.functions import fold_constant
from pinnspec.symbolic.names import attach_source_location
from pinnspec.symbolic.scope import Scope
from pinnspec.symbolic.syntax import MathError, parse_tree
from pinnspec.symbolic.system import Parameter, Unknown

MAX_TASKS = 100_000
"""The maximum size of the training grid, and of the test grid."""
_DEFAULT_TEST_COUNTS = {1: 5, 2: 3, 3: 2, 4: 2}
"""The default test value count per parameter, by parameter count. With more parameters it is 1."""
_RELATIVE_TOLERANCE = 1e-9


def build_parameters(scope: Scope) -> tuple[Parameter, ...]:
    parameters = tuple(_build_parameter(scope, symbol, option) for symbol, option in scope.names.parameters.items())
    with attach_source_location(scope.document, ("problem", "parameters")):
        for key in ("train", "test"):
            if math.prod(len(getattr(parameter, key) or [0]) for parameter in parameters) > MAX_TASKS:
                raise MathError(f"The grid of `{key}` values may have {MAX_TASKS:,} points, and this one has more.")
    duplicates = [_find_duplicate_test_values(parameter) for parameter in parameters]
    if duplicates and all(duplicates) and not scope.functions:
        with attach_source_location(scope.document, (*scope.names.locs[parameters[0].symbol.name], "test")):
            raise MathError(
                f"The test value {duplicates[0][0]:g} is also a training value. Test values are never trained on."
            )
    return (*parameters, *build_coefficient_parameters(list(scope.functions.values())))


def build_unknowns(scope: Scope) -> tuple[Unknown, ...]:
    unknowns = []
    for symbol, options in zip(scope.names.unknowns, scope.document.spec.problem.unknowns.values(), strict=True):
        loc = scope.names.locs[symbol.name]
        [initial] = _evaluate_constants(scope, [options.initial], (*loc, "initial"))
        low, high = (
            default_bound if bound is None else _evaluate_constants(scope, [bound], (*loc, "range"))[0]
            for bound, default_bound in zip(options.range or (None, None), (-math.inf, math.inf), strict=True)
        )
        with attach_source_location(scope.document, loc):
            _validate_range(symbol, low, high)
            if not low <= initial <= high:
                raise MathError(
                    f"The initial value {initial:g} of {quote_text(symbol)} is outside [{low:g}, {high:g}]."
                )
        unknowns.append(Unknown(symbol, initial, low, high))
    return tuple(unknowns)


def _evaluate_constants(scope: Scope, sources: Sequence[str | float], loc: KeyPath) -> list[float]:
    with attach_source_location(scope.document, loc):
        expressions = [scope.evaluate_scalar(parse_tree(source)) for source in sources]
        for expression in expressions:
            scope.validate_dependencies(expression, quote_text(loc[-1]))
        return [float(expression if expression.is_Number else fold_constant(expression)) for expression in expressions]


def _validate_range(symbol: sympy.Symbol, low: float, high: float) -> None:
    if not low < high:
        hint = " A fixed value goes under `define`." if low == high else ""
        raise MathError(
            f"The range of {quote_text(symbol)} must run from low to high, and is [{low:g}, {high:g}].{hint}"
        )


def _build_parameter(scope: Scope, symbol: sympy.Symbol, options: ParameterOptions) -> Parameter:
    loc = scope.names.locs[symbol.name]
    log = options.scale == "log"
    explicit_values = {
        key: sorted(set(_evaluate_constants(scope, values, (*loc, key))))
        for key, values in (("train", options.train), ("test", options.test))
        if isinstance(values, list)
    }
    bounds = _evaluate_constants(scope, options.range, (*loc, "range")) if options.range else explicit_values["train"]
    low = bounds[0]
    high = bounds[-1]
    with attach_source_location(scope.document, (*loc, "range")):
        _validate_range(symbol, low, high)
        if math.isinf(high - low):
            raise MathError(f"The range of {quote_text(symbol)} is too large to be a finite number.")
        if log and low <= 0:
            raise MathError(
                f"On a log scale the range of {quote_text(symbol)} must be positive, and it starts at {low:g}."
            )
    for key, values in explicit_values.items():
        with attach_source_location(scope.document, (*loc, key)):
            if outside := [value for value in values if not low <= value <= high]:
                raise MathError(
                    f"The {key} value {outside[0]:g} of {quote_text(symbol)} is outside [{low:g}, {high:g}]."
                )
    make_grid = np.geomspace if log else np.linspace
    train = explicit_values.get("train")
    if isinstance(options.train, int):
        with attach_source_location(scope.document, (*loc, "train")):
            if options.train < 2:
                raise MathError("A count of training values includes both ends, so it is 2 or more. Or give a list.")
        train = make_grid(low, high, options.train).tolist()
    count = options.test if isinstance(options.test, int) else _DEFAULT_TEST_COUNTS.get(len(scope.names.parameters), 1)
    knots = train if train and len(train) > 1 else sorted({low, high, *(train or ())})
    test = explicit_values.get("test") or (
        _interleave_values(knots, count, log) if train else make_grid(low, high, 2 * count + 1)[1::2]
    )
    return Parameter(symbol, low, high, log, tuple(train) if train else None, tuple(map(float, test)))


def _interleave_values(knots: Sequence[float], count: int, log: bool) -> list[float]:
    """Distributes `count` values evenly over the intervals between `knots`, and uniformly within each."""
    intervals = ((np.arange(count) + 0.5) / count * (len(knots) - 1)).astype(int)
    interval_counts = np.bincount(intervals)[intervals]
    positions = intervals + (np.arange(count) - np.searchsorted(intervals, intervals) + 1) / (interval_counts + 1)
    values = np.interp(positions, np.arange(len(knots)), np.log(knots) if log else knots)
    return (np.exp(values) if log else values).tolist()


def _find_duplicate_test_values(parameter: Parameter) -> list[float]:
    """Returns the test values that are also training values."""
    if parameter.train is None:
        return []
    train = np.array(parameter.train)
    test = np.array(parameter.test)
    upper_indices = np.searchsorted(train, test).clip(max=len(train) - 1)
    distances = np.minimum(abs(train[upper_indices] - test), abs(train[(upper_indices - 1).clip(min=0)] - test))
    return test[distances <= _RELATIVE_TOLERANCE * np.minimum(abs(test), parameter.high - parameter.low)].tolist()
