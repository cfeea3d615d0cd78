"""The CPU seconds of the commands that use a trained family, with start-up, at the usual size and at ten times that.

python -m tests.benchmarks.studies [TRAINING_SECONDS]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tests.benchmarks import support

FIXED = ("--at", "k=180", "--at", "L=0.08")
VARY = ("--vary", "h=normal(65, 5)", "--vary", "k=uniform(150, 200)", "--vary", "L=lognormal(0.05, 0.1)")


def measure_command(*arguments):
    """Returns the JSON that a command prints, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "pinnspec", *map(str, arguments), "--json"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(output), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def write_readings(path, row_count):
    """Writes noisy temperatures of the exact solution at h = 65, k = 180 and L = 0.08."""
    x = np.linspace(0, 0.08, row_count)
    m = np.sqrt(4 * 65 / (180 * 0.005))
    profile = m * 180 * np.cosh(m * (0.08 - x)) + 65 * np.sinh(m * (0.08 - x))
    temperatures = 25 + 75 * profile / profile[0] + np.random.default_rng(0).normal(0, 0.1, row_count)
    np.savetxt(path, np.column_stack([x, temperatures]), delimiter=",", header="x,T", comments="")
    return path


def iterate_commands(directory, factor):
    """Yields each command's label and arguments, at `factor` times the usual size."""
    readings = write_readings(directory / "readings.csv", 1000 * factor)
    yield f"calibrate, {1000 * factor:,} readings", ("calibrate", readings, "--find", "h", *FIXED)
    values = ",".join(map(str, np.linspace(20, 150, 100 * factor)))
    yield f"outputs, {100 * factor:,} values of h", ("outputs", "--at", f"h={values}", *FIXED)
    constraints = [f"--subject-to=T(L*{1 - index / 20}) > 70" for index in range(factor)]
    yield f"optimize, constraint count {factor}", ("optimize", "--maximize", "heat_flow", *constraints, "--at", "h=65")
    for output in ("heat_flow", "T_mean"):
        count = 100_000 * factor
        yield f"propagate {output}, {count:,} samples", ("propagate", output, *VARY, "--samples", count)


def iterate_rows(directory):
    from pinnspec.spec.examples import find_examples

    readings = find_examples()["pin_fin"].path.with_name("pin_fin_readings.csv")
    result, seconds = measure_command("calibrate", "latest", readings, "--find", "h", *FIXED)
    yield f"calibrate, the example's readings: h = {result['unknowns']['h']:.4f}", f"{seconds:.1f}"
    for factor in (1, 10):
        for label, (command, *arguments) in iterate_commands(directory, factor):
            yield label, f"{measure_command(command, 'latest', *arguments)[1]:.1f}"


def main():
    support.use_one_device()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PINNSPEC_HOME"] = directory
        measure_command("run", "pin_fin", "--set", f"training.max_seconds={sys.argv[1] if sys.argv[1:] else 30}")
        support.print_table(("Command on pin_fin", "Seconds"), iterate_rows(Path(directory)))


if __name__ == "__main__":
    main()
