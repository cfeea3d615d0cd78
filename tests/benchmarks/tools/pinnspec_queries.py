"""pinnspec on a family: the run of `with_pinnspec`, and then the time of queries at each error level."""

from timeit import repeat

import numpy as np
from tests.benchmarks.support import read_clock
from tests.benchmarks.tools.stopwatch import Stopwatch, format_level
from tests.benchmarks.tools.with_pinnspec import evaluate_rows, train_with_stopwatch

POINT_QUERY_COUNT = 2000


def measure_evaluation(solution, rows):
    return min(repeat(lambda: evaluate_rows(solution, rows), timer=read_clock, repeat=3, number=1))


def main():
    stopwatch = Stopwatch.from_arguments()
    solutions = train_with_stopwatch(stopwatch)
    low = stopwatch.points.min(axis=(0, 1))
    high = stopwatch.points.max(axis=(0, 1))
    random_rows = np.random.default_rng(0).uniform(low, high, (POINT_QUERY_COUNT, len(low)))
    query_seconds = {
        format_level(level): [
            measure_evaluation(solution, stopwatch.points[0]),
            measure_evaluation(solution, random_rows) / POINT_QUERY_COUNT,
        ]
        for level, solution in solutions.items()
    }
    stopwatch.save_result(query_seconds=query_seconds)


if __name__ == "__main__":
    main()
