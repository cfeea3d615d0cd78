"""What the benchmarks share. With BENCHMARK_DEVICE=cuda in the environment, they run on a GPU."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

BENCHMARK_DIRECTORY = Path(__file__).parent
ON_GPU = os.environ.get("BENCHMARK_DEVICE") == "cuda"


def read_clock():
    """Returns CPU seconds, or wall-clock seconds on a GPU. Both count from the start of a `run_module` process."""
    return time.monotonic() - float(os.environ.get("BENCHMARK_START", 0)) if ON_GPU else time.process_time()


def find_spec(name):
    """Returns the path of `specs/NAME.yaml` if it exists, or else `name`, for a bundled example."""
    path = BENCHMARK_DIRECTORY / "specs" / f"{name}.yaml"
    return path if path.exists() else name


def use_one_device():
    """Pins this process and its children to one core or the GPU. Libraries imported later use one thread."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", DDE_BACKEND="pytorch")
    if ON_GPU:
        os.environ.update(JAX_PLATFORMS="cuda,cpu")
    else:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu")


def run_module(python, module, *arguments):
    """Runs a module of this package in a new process, and returns the last line of its output."""
    command = [python, "-m", f"tests.benchmarks.{module}", *map(str, arguments)]
    environment = os.environ | {"BENCHMARK_START": str(time.monotonic())}
    process = subprocess.run(
        command, cwd=BENCHMARK_DIRECTORY.parents[1], env=environment, capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout.rstrip().rpartition("\n")[2]


def train_problem(spec, overrides, on_progress=lambda progress: None, use_reference=False, **options):
    """Trains in this process, without the store. All times, including `max_seconds`, use `read_clock`."""
    import pinnspec
    from pinnspec.driver import run
    from pinnspec.training import events

    def report_event(event):
        if isinstance(event, events.Progress):
            on_progress(event)

    problem = pinnspec.check(find_spec(spec), overrides)
    with patch("time.perf_counter", read_clock):
        return run.train_spec(problem if use_reference else replace(problem, reference=None), report_event, **options)


def print_table(heading, rows):
    """Prints a Markdown table, and flushes each row."""
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def format_scientific(value):
    return f"{value:.1e}".replace("e-0", "e-").replace("e+00", "")
