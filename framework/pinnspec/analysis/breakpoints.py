"""The times at which a problem's data switch or have a narrow peak. No slab extends across one."""

from collections.abc import Callable, Sequence

import numpy as np
import sympy

from pinnspec.symbolic import functions, tables
from pinnspec.symbolic.program import Program

_SCAN_POINT_COUNT = 2**16 + 1
_BISECTION_COUNT = 64
_MERGE_DISTANCE = 2.0**-42
"""Times closer than this fraction of the largest time are one breakpoint."""
_PEAK_FILL = 0.1
"""A function is peaked if its mean deviation from its median is less than this fraction of the largest deviation."""
_PEAKED_FUNCTIONS = (functions.exp, sympy.sech)

Function = Callable[[np.ndarray], np.ndarray]


def find_breakpoints(expressions: Sequence[sympy.Basic], time: sympy.Symbol, low: float, high: float) -> np.ndarray:
    """Returns the breakpoints strictly between `low` and `high`, in increasing order.

    Subexpressions are scanned from the inside out, and the scan includes both sides of the breakpoints found so far.
    So a pulse that is narrower than the scan's spacing is found from the switches that define it.
    """
    resolution = _MERGE_DISTANCE * max(abs(low), abs(high))
    nodes = dict.fromkeys(node for expression in expressions for node in sympy.postorder_traversal(expression))
    uniform_times = np.linspace(low, high, _SCAN_POINT_COUNT)
    breakpoints = tables.find_breakpoints(expressions, time)
    scan_times = uniform_times
    for node in (node for node in nodes if node.args):
        argument = _get_switch_argument(node)
        if argument is not None and argument.free_symbols == {time}:
            evaluate = _compile_function(argument, time)
            scan = np.union1d(scan_times, _find_extrema(evaluate, scan_times))
            new_times = _find_steps(evaluate, np.floor if isinstance(node, functions.floor) else np.sign, scan)
        elif isinstance(node, sympy.Expr) and node.free_symbols == {time}:
            new_times = _find_peaks(node, time, uniform_times)
        else:
            continue
        if len(new_times):
            breakpoints = np.union1d(breakpoints, new_times)
            neighbors = np.concatenate([breakpoints - resolution, breakpoints + resolution]).clip(low, high)
            scan_times = np.union1d(uniform_times, neighbors)
    breakpoints = breakpoints[(breakpoints > low + resolution) & (breakpoints < high - resolution)]
    return breakpoints[np.diff(breakpoints, prepend=-np.inf) > resolution]


def _get_switch_argument(node: sympy.Basic) -> sympy.Expr | None:
    """Returns the expression at whose sign changes (for `floor`, integer values) `node` is not smooth."""
    if node.is_Relational or isinstance(node, (functions.Max, functions.Min)):
        return node.args[0] - node.args[1]
    return node.args[0] if isinstance(node, (*functions.STEP_FUNCTIONS, functions.Abs)) else None


def _compile_function(expression: sympy.Expr, time: sympy.Symbol) -> Function:
    program = Program([expression])
    return lambda times: np.nan_to_num(np.broadcast_to(program({time: times})[0], times.shape))


def _find_steps(evaluate: Function, quantize: Function, times: np.ndarray) -> np.ndarray:
    """Returns one time at which `quantize(evaluate(time))` changes in each interval whose ends differ."""
    levels = quantize(evaluate(times))
    indices = np.flatnonzero(levels[1:] != levels[:-1])
    left = times[indices]
    right = times[indices + 1]
    for _ in range(_BISECTION_COUNT if len(indices) else 0):
        middle = (left + right) / 2
        is_left = quantize(evaluate(middle)) == levels[indices]
        left = np.where(is_left, middle, left)
        right = np.where(is_left, right, middle)
    return right


def _find_extrema(evaluate: Function, times: np.ndarray) -> np.ndarray:
    """Returns the local extrema that `times` bracket, refined by ternary search."""
    slopes = np.sign(np.diff(evaluate(times)))
    indices = np.flatnonzero((slopes[:-1] != 0) & (slopes[1:] != slopes[:-1]))
    left = times[indices]
    right = times[indices + 2]
    for _ in range(_BISECTION_COUNT if len(indices) else 0):
        third = (right - left) / 3
        is_left = slopes[indices] * (evaluate(left + third) - evaluate(right - third)) > 0
        left, right = np.where(is_left, left, left + third), np.where(is_left, right - third, right)
    return (left + right) / 2


def _find_peaks(node: sympy.Expr, time: sympy.Symbol, times: np.ndarray) -> np.ndarray:
    """Returns the narrow peaks of a function or a power. They lie at extrema or zeros of its argument."""
    if not (isinstance(node, _PEAKED_FUNCTIONS) or (node.is_Pow and node.exp.is_number)):
        return np.empty(0)
    evaluate = _compile_function(node, time)
    evaluate_argument = _compile_function(node.args[0], time)
    candidates = np.append(_find_extrema(evaluate_argument, times), _find_steps(evaluate_argument, np.sign, times))
    values = evaluate(times)
    baseline = np.median(values)
    amplitudes = np.abs(evaluate(candidates) - baseline)
    return candidates[_PEAK_FILL * amplitudes > np.abs(values - baseline).mean()]
