"""The time of a Gauss-Newton step against the number of subdomains, with the same network in each.

Run it with `python -m tests.benchmarks.subdomain_steps`.
"""

from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import load_text
from pinnspec.training.config import SolverConfig
from pinnspec.training.solver import solve

SPEC = """
problem:
  domain: {{x: [0, {count}], y: [0, {count}]}}
  subdomains: {{x: {count}, y: {count}}}
  fields: [u]
  equations: [laplacian(u) = sin(3*x)*sin(3*y)]
  conditions:
    boundary: u = 0
model: {{width: 10, depth: 3, fourier: 0}}
points: {{count: {point_count}}}
training: {{steps: 9, correct: false, device: cpu}}
"""


def measure_step(count):
    """Returns the weight count and the seconds per step, sampling included, on a grid of `count` by `count`."""
    document = load_text(SPEC.format(count=count, point_count=600 * count**2))
    rounds = []

    def record_round(solver, metrics):
        rounds.append((solver.strategy.step, solver.elapsed_seconds, metrics["weights"]))

    solve(build_problem(document), SolverConfig.from_spec(document.spec), callback=record_round)
    (first_step, first_seconds, weight_count), (last_step, last_seconds, _) = rounds[0], rounds[-1]
    return weight_count, (last_seconds - first_seconds) / (last_step - first_step)


if __name__ == "__main__":
    for count in (2, 3, 4, 6):
        weight_count, seconds = measure_step(count)
        print(f"{count**2:3} subdomains, {weight_count:5} weights: {seconds:.2f} s a step", flush=True)
