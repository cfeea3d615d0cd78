"""The clock and the error that every tool is measured by. It needs only NumPy."""

import json
import math
import sys
from pathlib import Path

import numpy as np
from tests.benchmarks.support import read_clock, run_module

LEVELS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
"""A run ends when its error is below the last."""
MEASUREMENT_SPACING = 1.03
"""The error is measured each time that the training time has grown by this factor."""


def format_level(level):
    return f"{level:.0e}".replace("-0", "-")


def find_crossing_seconds(curve, level):
    """Returns the minimum seconds among the (seconds, error) pairs of `curve` whose error is below `level`."""
    return min((seconds for seconds, error in curve if error < level), default=math.inf)


def write_reference(directory, problem, points, values):
    """`points` has shape (task_count, point_count, input_count), and `values` (task_count, point_count)."""
    np.savez(Path(directory, problem), points=points, values=values)


def run_tool(python, module, problem, seed, max_seconds, directory):
    """Runs `tools/MODULE.py` in a new process, and returns what its `Stopwatch` saved."""
    run_module(python, f"tools.{module}", problem, seed, max_seconds, directory)
    return json.loads(Path(directory, "result.json").read_text())


class Stopwatch:
    """Records the error against training time. The time of measuring the error is excluded.

    Args:
        problem: The problem's name.
        seed: The seed for the tool.
        max_seconds: The limit on training time.
        directory: Has the file of `write_reference`, and receives the result.
    """

    def __init__(self, problem, seed, max_seconds, directory):
        self.problem = problem
        self.seed = seed
        self.max_seconds = max_seconds
        self.curve = []
        self.is_done = False
        self._directory = directory
        self._start_up_seconds = None
        self._origin = None
        with np.load(directory / f"{problem}.npz") as reference:
            self.points = reference["points"]
            self._values = reference["values"]

    @classmethod
    def from_arguments(cls):
        """Reads the command line that `run_tool` passes."""
        problem, seed, max_seconds, directory = sys.argv[1:]
        return cls(problem, int(seed), float(max_seconds), Path(directory))

    def start_training(self):
        """Ends the start-up. Later calls have no effect."""
        if self._start_up_seconds is None:
            self._start_up_seconds = self._origin = read_clock()

    def compute_error(self, predictions):
        """Returns the relative L2 error of the worst task, from the values at each task's `points`."""
        differences = np.reshape(predictions, self._values.shape) - self._values
        return float(np.max(np.linalg.norm(differences, axis=1) / np.linalg.norm(self._values, axis=1)))

    def record_error(self, predict, force=False):
        """Extends the curve if a measurement is due or `force` is true, and returns whether the run should end.

        `predict` maps rows of coordinates and parameters to values.
        """
        seconds = read_clock() - self._origin
        if force or not self.curve or seconds >= min(MEASUREMENT_SPACING * self.curve[-1][0], self.max_seconds):
            error = self.compute_error([predict(rows) for rows in self.points])
            self.curve.append((seconds, error))
            self.is_done = error < min(LEVELS) or seconds >= self.max_seconds
            self._origin = read_clock() - seconds
        return self.is_done

    def save_result(self, **extra):
        result = {"start_up": self._start_up_seconds, "max_seconds": self.max_seconds, "curve": self.curve}
        (self._directory / "result.json").write_text(json.dumps(result | extra))
