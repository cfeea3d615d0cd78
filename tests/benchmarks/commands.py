"""The cost of each command, at the usual size and at ten times the stored runs and the rows to predict.

    python tests/benchmarks/commands.py

Each result is the minimum time of three fresh processes, with the largest resident memory. The store holds one real
run of `burgers`, with the default network and a few steps, and copies of it with 1,000 steps in each curve. It exits
with 1 if a limit in `LIMITS` is exceeded. Unix only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pinnspec_storage import HistoryBatch, Store, Submission

SIZES = {"usual": (1_000, 100_000), "ten times": (10_000, 1_000_000)}
"""Stored runs, and rows to predict."""
LIMITS = {"--help": (1, None), "list": (1, None), "predict": (15, 1500)}
"""Seconds and megabytes, at either size."""
SWEEP_SIZE = 100


def measure_command(arguments, directory):
    command = [sys.executable, "-m", "pinnspec", *arguments.split()]
    messages = Path(directory, "messages.txt")
    start = time.perf_counter()
    with messages.open("w") as file:
        process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=file)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"`pinnspec {arguments}` exited with {process.returncode}:\n{messages.read_text()}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def fill_store(store, template, count):
    """Adds copies of the run `template` until `store` has `count` runs."""
    details = store.get_details(template.id)
    weights = store.get_weights(template.id)
    curves = HistoryBatch([(step, step / 50, {"loss": 1 / step, "residual": step**-0.5}) for step in range(1, 1001)])
    with store.queue.register_worker() as worker:
        for number in range(len(store.list_runs()), count):
            copy = Submission(
                template.name, details.text, fingerprint=template.fingerprint, sweep=f"s-{number // SWEEP_SIZE}"
            )
            lease = store.queue.claim_run(*store.queue.add_runs([copy], worker), worker)
            settings = template.settings | {"seed": number % 5, "points.count": number // 5}
            lease.record_start(
                after=-1, resolved=details.resolved, settings=settings, device="cpu", threads=1, environment={}
            )
            lease.record_batch(curves)
            lease.record_outcome("finished", details.outcome, weights)


def get_commands(run):
    return {
        "--help": "--help",
        "examples": "examples",
        "schema": "schema",
        "check": "check burgers",
        "run, 1 step": "run burgers --set training.steps=1",
        "delete": "delete latest",
        "list": "list",
        "list --json": "list --json",
        "show": f"show {run}",
        f"compare {SWEEP_SIZE} runs": "compare s-1",
        "predict": f"predict {run} points.csv --output answers.csv",
        "export .csv": f"export {run} --output u.csv",
        "export .nc": f"export {run} --output u.nc",
        "export .vtu": f"export {run} --output u.vtu",
        "export .pt2": f"export {run} --output u.pt2",
    }


def main():
    failures = []
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PINNSPEC_HOME"] = directory
        measure_command("run burgers --set training.steps=5", directory)
        store = Store()
        template = store.find_run("latest")
        for size, (runs, rows) in SIZES.items():
            fill_store(store, template, runs)
            points = np.random.default_rng(0).uniform([-1, 0], [1, 1], (rows, 2))
            np.savetxt(Path(directory, "points.csv"), points, "%.17g", ",", header="x,t", comments="")
            print(f"\n{size}: {runs:,} runs stored, {rows:,} rows to predict")
            for name, arguments in get_commands(template.id).items():
                times, cpu, memories = zip(*(measure_command(arguments, directory) for _ in range(3)), strict=True)
                print(f"  {name:18} {min(times):6.2f} s, {min(cpu):6.2f} s of CPU, {max(memories):6.0f} MB", flush=True)
                measurements = zip((min(times), max(memories)), LIMITS.get(name, ()), strict=False)
                if any(limit and value > limit for value, limit in measurements):
                    failures.append(f"{name} ({size})")
    return f"over the limit: {', '.join(failures)}" if failures else 0


if __name__ == "__main__":
    sys.exit(main())
