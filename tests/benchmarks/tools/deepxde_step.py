"""Prints the seconds of DeepXDE's Adam step on a problem, for some sizes."""

import sys
from itertools import pairwise
from statistics import median

import deepxde as dde
from tests.benchmarks.support import read_clock
from tests.benchmarks.tools.problems import PROBLEMS
from tests.benchmarks.tools.with_deepxde import Settings, build_model


class StepTimer(dde.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.timestamps = []

    def on_epoch_begin(self):
        self.timestamps.append(read_clock())


def measure_step(problem, width, depth, points, conditions, steps):
    # DeepXDE also takes the residual at the conditions' points, so the interior gets that many fewer.
    interior_count = points - conditions * (2 if problem.initial else 1)
    model, _ = build_model(problem, Settings(width, depth, interior_count, conditions))
    timer = StepTimer()
    model.compile("adam", lr=1e-3, verbose=0)
    model.train(iterations=steps + 6, callbacks=[timer], verbose=0)
    return median(after - before for before, after in pairwise(timer.timestamps[5:]))


if __name__ == "__main__":
    dde.config.set_default_float("float32")
    print(measure_step(PROBLEMS[sys.argv[1]], *map(int, sys.argv[2:])))
