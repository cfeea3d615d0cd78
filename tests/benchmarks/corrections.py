"""The time to an error, against the number of higher-order corrections in a Gauss-Newton step.

    python -m tests.benchmarks.corrections

The linear correction of the solution is off, so that only the optimizer is measured. The times are medians over the
seeds. The reference only scores the runs, and its time is excluded.
"""

import math
from statistics import median

from tests.benchmarks.support import print_table, train_problem, use_one_device

PROBLEM = "burgers"
MAX_SECONDS = 20
SEEDS = (0, 1, 2)
CORRECTION_COUNTS = (0, 1, 3, 7)
LEVELS = (1e-4, 1e-5)


def measure_run(correction_count, seed):
    """Returns the seconds until the error is first below each of `LEVELS`."""
    optimizer = {"kind": "gauss-newton", "corrections": correction_count}
    training = {"optimizer": optimizer, "max_seconds": MAX_SECONDS, "tolerance": 0, "correct": False}
    crossing_seconds = {}

    def record_crossings(progress):
        for level in LEVELS:
            if progress.metrics.get("error", math.inf) < level:
                crossing_seconds.setdefault(level, progress.seconds)

    train_problem(
        PROBLEM,
        {"seed": seed, "training": training},
        record_crossings,
        use_reference=True,
        should_stop=lambda: min(LEVELS) in crossing_seconds,
    )
    return [crossing_seconds.get(level, math.inf) for level in LEVELS]


def measure_row(correction_count):
    times = map(median, zip(*(measure_run(correction_count, seed) for seed in SEEDS), strict=True))
    return correction_count, *("-" if seconds == math.inf else f"{seconds:.1f}" for seconds in times)


if __name__ == "__main__":
    use_one_device()
    print_table(["Corrections", *(f"Seconds to {level:.0e}" for level in LEVELS)], map(measure_row, CORRECTION_COUNTS))
