"""The cost of a 1,000 x 1,000 table: the time and memory of `check`, and a training step beside one with a formula.

    python -m tests.benchmarks.tables

Times are CPU seconds on one core. A step includes its share of sampling and validation, on a network of fixed size.
Exits with 1 if `check` takes over 10 s or 2 GB, or if a table slows a step by a half or more.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.support import print_table, train_problem, use_one_device

GRID_LENGTH = 1000
STEPS = 24
MAX_SECONDS = 10
MAX_BYTES = 2e9
MAX_SLOWDOWN = 1.5
SPEC = """
problem:
  domain: {{x: [0, 1], y: [0, 1]}}
  fields: [u]
  {declaration}
  equations: [div(k*grad(u)) = -1]
  conditions: {{boundary: u = 0}}
model: {{width: 16, max_width: 16}}
training: {{steps: {steps}, tolerance: 1e-30, target_error: 1e-30}}
"""


def write_table(path, first, second):
    import numpy as np

    a, b = (grid.ravel() for grid in np.meshgrid(*[np.linspace(-1, 1, GRID_LENGTH)] * 2))
    rows = np.column_stack([a, b, 2 + np.sin(3 * a) * np.cos(2 * b)])
    np.savetxt(path, rows, fmt="%.12g", delimiter=",", header=f"{first},{second},k", comments="")


def measure_check(spec):
    """Returns the CPU seconds of the command, and the peak memory of any command so far."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "pinnspec", "check", spec], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 1024 * after.ru_maxrss


def measure_step(spec):
    progress = []
    train_problem(str(spec), [], progress.append)
    return (progress[-1].seconds - progress[0].seconds) / (progress[-1].step - progress[0].step)


def main():
    use_one_device()
    cases = [(("x", "y"), "linear"), (("x", "y"), "cubic"), (("x", "u"), "linear"), (("x", "u"), "cubic")]
    with tempfile.TemporaryDirectory() as directory:
        specs = {}
        for (first, second), interpolation in cases:
            if not (file := Path(directory, f"{second}.csv")).exists():
                write_table(file, first, second)
            options = f"file: {file.name}, arguments: [{first}, {second}], interpolation: {interpolation}"
            formula = f"define: {{k: 2 + sin(3*{first})*cos(2*{second})}}"
            paths = [Path(directory, f"{second}_{interpolation}_{kind}.yaml") for kind in ("table", "formula")]
            for path, declaration in zip(paths, (f"tables: {{k: {{{options}}}}}", formula), strict=True):
                path.write_text(SPEC.format(declaration=declaration, steps=STEPS))
            specs[f"k({first}, {second}), {interpolation}"] = paths
        checks = {name: measure_check(paths[0]) for name, paths in specs.items()}  # Before this process grows.
        results = {name: (*checks[name], *map(measure_step, paths)) for name, paths in specs.items()}
    print_table(
        ["Table", "`check`, s", "`check`, MB", "Step, ms", "Step with a formula, ms", "Ratio"],
        (
            [
                name,
                f"{seconds:.1f}",
                f"{size / 1e6:.0f}",
                f"{1e3 * step:.0f}",
                f"{1e3 * base:.0f}",
                f"{step / base:.2f}",
            ]
            for name, (seconds, size, step, base) in results.items()
        ),
    )
    return any(
        seconds > MAX_SECONDS or size > MAX_BYTES or step > MAX_SLOWDOWN * base
        for seconds, size, step, base in results.values()
    )


if __name__ == "__main__":
    sys.exit(main())
