"""pinnspec in the race, with its default methods and without the reference. Its best solution so far is scored."""

import os
from dataclasses import replace
from functools import cache
from unittest.mock import patch

from tests.benchmarks.support import ON_GPU, find_spec, read_clock
from tests.benchmarks.tools.stopwatch import LEVELS, Stopwatch

import pinnspec
from pinnspec.solution.solution import Solution
from pinnspec.training.config import SolverConfig
from pinnspec.training.serialization import serialize_state
from pinnspec.training.solver import Solver, enter_training_mode, solve

TARGET_ERROR = float(os.environ.get("BENCHMARK_TARGET_ERROR", min(LEVELS) / 10))
"""The estimate is relative to the field's range and has some scatter, so the last level needs a margin."""


def evaluate_rows(solution, rows):
    return solution.evaluate(dict(zip(solution.inputs, rows.T, strict=True)))["u"]


def train_with_stopwatch(stopwatch):
    """Trains until `stopwatch` is done or the run ends. Returns the first solution below each level that it reached."""
    problem = replace(pinnspec.check(find_spec(stopwatch.problem), {"seed": stopwatch.seed}), reference=None)
    config = SolverConfig.from_spec(problem.document.spec)
    config = config.with_training(max_seconds=stopwatch.max_seconds, target_error=TARGET_ERROR)
    solutions = {}
    last_surrogate = None

    def score_solution(is_final=False):
        nonlocal last_surrogate
        surrogate = solver.strategy.get_surrogate()
        if surrogate is last_surrogate or not solver.strategy.step:
            return False
        last_surrogate = surrogate

        @cache
        def get_solution():
            return Solution(problem, serialize_state(surrogate.to_record()))

        with solver.pause_clock():
            force = is_final or surrogate.correction is not None
            stopwatch.record_error(lambda rows: evaluate_rows(get_solution(), rows), force)
        for level in LEVELS:
            if level not in solutions and stopwatch.curve[-1][1] < level:
                solutions[level] = get_solution()
        return stopwatch.is_done

    if ON_GPU:  # CUDA's libraries load on first use, so start-up includes a step that is discarded.
        solve(problem, config.with_training(steps=1))
    stopwatch.start_training()
    with patch("time.perf_counter", read_clock), enter_training_mode():
        solver = Solver(problem, config)
        # `should_stop` is polled after checks too, which the round callback does not report.
        if solver.run(should_stop=score_solution) != "stopped":
            score_solution(is_final=True)
    return solutions


def main():
    stopwatch = Stopwatch.from_arguments()
    train_with_stopwatch(stopwatch)
    stopwatch.save_result()


if __name__ == "__main__":
    main()
