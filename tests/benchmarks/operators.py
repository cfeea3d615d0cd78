"""Families over a Gaussian field, scored on unseen draws by classical solvers that share no code with the product.

    python -m tests.benchmarks.operators [poisson|burgers] [--set KEY=VALUE]... [--run RUN]

Each example trains on its defaults, unless `--run` names a stored run of it. Each draw is written to a file and
evaluated by `predict`, as `pinnspec predict --function` does.

The draws come from the full covariance matrix on a grid, not from the family's truncated expansion, so the error
includes the truncation. Poisson's equation is solved by integrating a spline twice, and Burgers' by a Fourier method
with SciPy's DOP853. Times are CPU seconds on one core. Exits with 1 if a median error misses its target, or if
training exceeds its limit.
"""

import argparse
import logging
import sys
import tempfile
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from tests.benchmarks.support import format_scientific, print_table, read_clock, use_one_device

import pinnspec
from pinnspec_storage import Store

DRAW_COUNT = 20
LENGTH_SCALE = 0.2
STD = 0.5
VISCOSITY = 0.01
X = np.linspace(0, 1, 513)
TIMES = np.linspace(0, 1, 21)


def draw_functions(mean, is_periodic, rng):
    shifts = range(-3, 4) if is_periodic else [0]
    kernel = sum(np.exp(-((X[:, None] - X + shift) ** 2) / (2 * LENGTH_SCALE**2)) for shift in shifts)
    eigenvalues, eigenvectors = np.linalg.eigh(kernel / kernel[0, 0])
    root = (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T
    return [CubicSpline(X, mean + STD * root @ rng.standard_normal(len(X))) for _ in range(DRAW_COUNT)]


def solve_poisson(source):
    integral = source.antiderivative(2)
    return {"x": X}, X * integral(1) - integral(X)


def solve_burgers(initial):
    x = X[:-1:2]
    wavenumbers = 2j * np.pi * np.arange(len(x) // 2 + 1)

    def compute_rate(_, u):
        return np.fft.irfft(VISCOSITY * wavenumbers**2 * np.fft.rfft(u) - wavenumbers * np.fft.rfft(u * u / 2))

    expected = solve_ivp(compute_rate, (0, 1), initial(x), "DOP853", TIMES, rtol=1e-8, atol=1e-10).y
    return {"x": x.repeat(len(TIMES)), "t": np.tile(TIMES, len(x))}, expected.ravel()


@dataclass(frozen=True)
class Case:
    solve: object
    function_name: str
    mean: float
    is_periodic: bool
    max_seconds: float
    target: float


CASES = {
    "poisson": Case(solve_poisson, "f", mean=1, is_periodic=False, max_seconds=120, target=1e-3),
    "burgers": Case(solve_burgers, "u0", mean=0, is_periodic=True, max_seconds=600, target=1e-2),
}


def write_columns(path, columns):
    np.savetxt(path, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")
    return path


def measure_draws(case, run, store, directory):
    """Yields the relative error and the seconds of `predict` for each draw."""
    for function in draw_functions(case.mean, case.is_periodic, np.random.default_rng(2024)):
        points, expected = case.solve(function)
        points_path = write_columns(directory / "points.csv", points)
        function_path = write_columns(directory / "function.csv", {"x": X, case.function_name: function(X)})
        start = read_clock()
        actual = pinnspec.predict(run, points_path, functions={case.function_name: function_path}, store=store)["u"]
        yield np.linalg.norm(actual - expected) / np.linalg.norm(expected), read_clock() - start


def score_case(name, overrides, run_name):
    """Returns the table's row, and whether the targets are met."""
    case = CASES[name]
    handler = BufferingHandler(capacity=sys.maxsize)
    with tempfile.TemporaryDirectory() as directory, patch("time.perf_counter", read_clock):
        store = Store() if run_name else Store(directory)
        run = pinnspec.show(run_name) if run_name else pinnspec.run(f"{name}_operator", overrides, store=store)
        with patch.object(logging.getLogger("pinnspec"), "handlers", [handler]):
            errors, seconds = zip(*measure_draws(case, run, store, Path(directory)), strict=True)
    median = np.median(errors)
    row = [name, run.settings["model.kind"], f"{run.seconds:.0f}", run.steps]
    row += map(format_scientific, (median, max(errors), case.target))
    row += [run.verdict, len(handler.buffer), f"{np.median(seconds):.2f}"]
    return row, median <= case.target and run.seconds <= case.max_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", choices=CASES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--run")
    options = parser.parse_args()
    if options.run and not options.name:
        parser.error("--run requires the name of its problem")
    use_one_device()
    results = [score_case(name, options.set, options.run) for name in ([options.name] if options.name else CASES)]
    heading = ["Problem", "Model", "Seconds", "Steps", "Median error", "Worst error", "Target", "Verdict", "Warnings"]
    print_table([*heading, "Seconds per draw"], [row for row, _ in results])
    return int(not all(is_met for _, is_met in results))


if __name__ == "__main__":
    sys.exit(main())
