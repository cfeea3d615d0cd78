"""pinnspec beside classical solvers: scikit-fem on a 2-D Poisson problem, and SciPy on the Burgers family.

    python -m tests.benchmarks.classical PEERS_PYTHON [--seconds LIMIT] [--seed SEED]

PEERS_PYTHON is the interpreter of an environment with scikit-fem, from `tools/requirements.txt`. Every tool is scored
on one grid of 20,000 points, and a family at its worst test viscosity. Times exclude start-up. A classical solver gets
the fastest of many settings that reaches each level, and that search is not counted. pinnspec has its default methods.

A field query is the whole grid at one new viscosity. A point query is one value at one new viscosity, and pinnspec
evaluates 2,000 of them in one call. SciPy needs one solve for either, and its time is the mean over the test
viscosities. The break-even count is pinnspec's training time over the time that it saves per query.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from tests.benchmarks.support import find_spec, format_scientific, print_table, use_one_device
from tests.benchmarks.tools.stopwatch import LEVELS, find_crossing_seconds, format_level, run_tool, write_reference

import pinnspec
from pinnspec.geometry.parameter_transforms import get_test_values

TIME_LIMITS = {"smooth_poisson": 15, "burgers_family": 100}
"""pinnspec's training seconds."""
GRIDS = {"smooth_poisson": ((0, 1, 160), (0, 1, 125)), "burgers_family": ((-1, 1, 1000), (0, 1, 20))}
"""The bounds and the cell count of each coordinate. The points are the cells' centers."""


def evaluate_reference(name):
    """Returns the grid's points for each test task, with the first coordinate varying fastest, and the values there."""
    problem = pinnspec.check(find_spec(name))
    axes = [low + (high - low) * (np.arange(count) + 0.5) / count for low, high, count in GRIDS[name]]
    x = np.column_stack([column.ravel() for column in np.meshgrid(*axes)])
    tasks = get_test_values(problem.system) if problem.system.parameters else [np.zeros(0)]
    parameters = [np.tile(task, (len(x), 1)) for task in tasks]
    points = [np.column_stack([x, rows]) for rows in parameters]
    return points, [problem.reference.evaluate_at(x, rows)[0] for rows in parameters]


def run_tools(problem, pinnspec_module, peer_module, arguments):
    """Returns the results of pinnspec and of the classical solver."""
    max_seconds = min(TIME_LIMITS[problem], arguments.seconds)
    with tempfile.TemporaryDirectory() as directory:
        write_reference(directory, problem, *evaluate_reference(problem))
        tools = ((sys.executable, pinnspec_module), (arguments.peers.absolute(), peer_module))
        return [run_tool(python, module, problem, arguments.seed, max_seconds, directory) for python, module in tools]


def find_fastest_settings(result, level):
    """Returns the seconds and the description of the fastest settings whose error is below `level`."""
    trials = zip(result["curve"], result["settings"], strict=True)
    return min(((seconds, text) for (seconds, error), text in trials if error < level), default=(math.inf, "-"))


def format_number(value):
    return f"{float(f'{value:.2g}'):,g}" if math.isfinite(value) else "-"


def format_break_even(training_seconds, query_seconds, solve_seconds):
    if not math.isfinite(training_seconds + solve_seconds):
        return "-"
    return (
        format_number(training_seconds / (solve_seconds - query_seconds)) if query_seconds < solve_seconds else "never"
    )


def iterate_poisson_rows(result, peer_result):
    for level in LEVELS[1:]:
        peer_seconds, settings = find_fastest_settings(peer_result, level)
        seconds = find_crossing_seconds(result["curve"], level)
        yield format_level(level), format_number(1e3 * seconds), format_number(1e3 * peer_seconds), settings


def iterate_family_rows(result, peer_result):
    for level in LEVELS[1:]:
        solve_seconds, settings = find_fastest_settings(peer_result, level)
        training_seconds = find_crossing_seconds(result["curve"], level)
        query_times = result["query_seconds"].get(format_level(level), [math.inf, math.inf])
        yield (
            format_level(level),
            format_number(training_seconds),
            *(format_number(1e3 * seconds) for seconds in (*query_times, solve_seconds)),
            *(format_break_even(training_seconds, seconds, solve_seconds) for seconds in query_times),
            settings,
        )


def print_summary(result, peer_result):
    error = format_scientific(min(error for _, error in result["curve"]))
    print(f"\npinnspec's minimum error is {error}, with a limit of {result['max_seconds']:g} s.")
    print(f"Start-up takes {result['start_up']:.1f} s for pinnspec, and {peer_result['start_up']:.1f} s for its peer.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--seconds", type=float, default=math.inf, help="caps pinnspec's time limits")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    use_one_device()

    results = run_tools("smooth_poisson", "with_pinnspec", "with_skfem", arguments)
    print_table(["Poisson: error", "pinnspec, ms", "scikit-fem, ms", "Its settings"], iterate_poisson_rows(*results))
    print_summary(*results)

    results = run_tools("burgers_family", "pinnspec_queries", "with_scipy", arguments)
    heading = ["Burgers family: error", "Training, s", "Field query, ms", "Point query, ms", "SciPy solve, ms"]
    heading += ["Break-even, fields", "Break-even, points", "SciPy's settings"]
    print_table(heading, iterate_family_rows(*results))
    print_summary(*results)


if __name__ == "__main__":
    main()
