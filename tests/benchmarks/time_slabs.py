"""Times an oscillator and a string over longer and longer intervals, to show that slabs cost in proportion to them."""

import time

import numpy as np

from pinnspec.problem.problem import build_problem
from pinnspec.solution.solution import Solution
from pinnspec.spec.document import load_text
from pinnspec.training.config import SolverConfig
from pinnspec.training.serialization import serialize_state
from pinnspec.training.solver import solve

OSCILLATOR = """
problem:
  domain: {t: [0, 1]}
  fields: [y]
  equations: [y_tt = -4*pi^2*y]
  conditions:
    t = 0: [y = 1, y_t = 0]
"""
STRING = """
problem:
  domain: {x: [0, 1], t: [0, 1]}
  fields: [y]
  equations: [y_tt = 4*y_xx]
  conditions:
    t = 0: [y = sin(pi*x), y_t = 0]
    boundary: y = 0
"""
CASES = {"Oscillator": (OSCILLATOR, {}, (100, 1000, 10_000)), "String": (STRING, {"x": 0.5}, (10, 100, 1000))}


def main():
    print("| Problem | Periods | CPU seconds | Slabs | Stored kB | Largest error | Estimated error |")
    print("|---" * 7 + "|")
    cases = [(name, text, position, count) for name, (text, position, counts) in CASES.items() for count in counts]
    for name, text, position, period_count in cases:
        problem = build_problem(load_text(text, overrides=[f"problem.domain.t=[0, {period_count}]"]))
        start_seconds = time.process_time()
        strategy = solve(problem, SolverConfig().with_training(max_seconds=600)).strategy
        seconds = time.process_time() - start_seconds
        weights = serialize_state(strategy.get_surrogate().to_record())
        times = np.random.default_rng(0).uniform(0, period_count, 2000)
        error = np.abs(Solution(problem, weights)(t=times, **position) - np.cos(2 * np.pi * times)).max()
        print(
            f"| {name} | {period_count} | {seconds:.1f} | {len(strategy.completed_slabs)} | {len(weights) / 1000:.0f} "
            f"| {error:.0e} | {max(strategy.estimated_errors, default=np.nan):.0e} |"
        )


if __name__ == "__main__":
    main()
