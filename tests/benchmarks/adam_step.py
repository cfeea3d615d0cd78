"""An Adam step against DeepXDE's, with the same tanh network, in float32, on as many fixed points.

    python -m tests.benchmarks.adam_step PEERS_PYTHON

pinnspec's time is that of a round of 100 steps with validation, divided by 100, in a run of the default 20,000 steps.
On a CPU there are three interleaved repeats. The times are medians, in milliseconds. Exits with 1 unless pinnspec is 4
times as fast in 10-D and no slower elsewhere.
"""

import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from tests.benchmarks.support import ON_GPU, print_table, run_module, train_problem, use_one_device

CASES = [
    ("peak_10d", 64, 6, 2000, 200),
    ("peak_10d", 32, 4, 2000, 200),
    ("burgers", 20, 3, 2540, 120),
    ("burgers", 32, 4, 2000, 200),
    ("burgers", 20, 3, 500, 50),
    ("burgers_family", 32, 4, 2800, 280),
    ("one_peak", 32, 6, 2000, 200),
    ("minimal_surface", 32, 4, 2000, 200),
]
"""The problem, width, depth, residual points, and points for each condition."""
FAMILY_TASKS, ROUNDS, PEER_STEPS, REPEAT_COUNT = 14, 4, 60, 1 if ON_GPU else 3


def measure_step(problem, width, depth, points, conditions, compiled=None):
    """Returns the seconds per step, and the set-up seconds: the first round's excess over the median round."""
    task_count = FAMILY_TASKS if problem == "burgers_family" else 1
    timestamps = []
    overrides = {
        "model": {"kind": "pinn", "width": width, "max_width": width, "depth": depth, "activation": "tanh"},
        "points": {"kind": "fixed", "count": points // task_count, "conditions": conditions // task_count},
        "training": {"optimizer": {"kind": "adam", "every": 100}, "precision": "float32", "compile": compiled},
    }
    start = time.monotonic()

    def record_round(progress):
        timestamps.append((progress.seconds, time.monotonic()))

    train_problem(problem, overrides, record_round, should_stop=lambda: len(timestamps) == ROUNDS)
    round_seconds = median(after[0] - before[0] for before, after in pairwise(timestamps))
    return round_seconds / 100, timestamps[0][1] - start - round_seconds


def measure_peer_step(*case):
    return float(run_module(Path(sys.argv[1]).absolute(), "tools.deepxde_step", *case, PEER_STEPS))


def main():
    use_one_device()
    rows = []
    failures = []
    for case in CASES:
        problem, width, depth, points, _ = case
        repeats = [(measure_peer_step(*case), *measure_step(*case)) for _ in range(REPEAT_COUNT)]
        peer_seconds, pinnspec_seconds, setup_seconds = map(median, zip(*repeats, strict=True))
        eager_seconds, _ = measure_step(*case, compiled=False)
        times = [f"{1e3 * seconds:.3g}" for seconds in (peer_seconds, pinnspec_seconds)]
        cells = *times, f"{peer_seconds / pinnspec_seconds:.1f}", f"{setup_seconds:.0f} s", f"{1e3 * eager_seconds:.3g}"
        rows.append((f"`{problem}`", f"{depth} x {width}", f"{points:,}", *cells))
        if peer_seconds / pinnspec_seconds < (4 if problem == "peak_10d" else 1):
            failures.append(problem)
    print_table(["Problem", "Network", "Points", "DeepXDE", "pinnspec", "Ratio", "Set-up", "Not compiled"], rows)
    return f"too slow on {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
