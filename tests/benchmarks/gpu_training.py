"""Step times on a GPU, and the time that it needs for the error of a default CPU run.

    python -m tests.benchmarks.gpu_training [EXAMPLE[:SECONDS]]... [KEY=VALUE]...

All examples run in one process, so the first one's time includes the initialization of CUDA.
"""

import statistics
import sys
from collections import defaultdict
from unittest.mock import patch

import torch

import pinnspec
from pinnspec.driver.run import train_spec
from pinnspec.training import events, trainer

CPU_RESULTS = {
    "burgers": (1e-6, 7),
    "burgers_family": (5.6e-5, 119),
    "convection_family": (2.5e-6, 59),
    "reaction_diffusion_family": (1.2e-6, 59),
    "helmholtz_family": (5.4e-6, 59),
    "beltrami_family": (9.2e-4, 598),
    "peak_10d": (4e-6, 297),
}
"""The error and the training seconds of a default run of version 0.1 on one core."""


def measure_example(name, seconds, overrides):
    take_steps = trainer.take_steps
    timings = []
    progress = []

    def time_steps(optimizer, start, *arguments):
        before = torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True))
        evaluation, step_count = take_steps(optimizer, start, *arguments)
        after = torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True))
        timings.append((len(start.weights), step_count, before, after))
        return evaluation, step_count

    def record_event(event):
        if isinstance(event, events.Progress):
            progress.append(event)
        elif isinstance(event, events.Note) and "eagerly" in event.text:
            print(event.text)

    cpu_error, cpu_seconds = CPU_RESULTS.get(name, (1e-5, 60))
    limit = f"training.max_seconds={seconds or max(cpu_seconds / 10, 3)}"
    with patch.object(trainer, "take_steps", time_steps):
        outcome = train_spec(pinnspec.check(name, ["training.device=cuda", limit, *overrides]), record_event)

    step_times = defaultdict(list)
    round_times = defaultdict(list)
    for (weight_count, step_count, before, after), event, previous in zip(timings[1:], progress[1:], progress):  # noqa: B905
        step_times[weight_count].append(before.elapsed_time(after) / step_count)
        round_times[weight_count].append(1e3 * (event.seconds - previous.seconds) / step_count)
    errors = [(event.seconds, event.metrics["error"]) for event in progress if "error" in event.metrics]
    reached = next((f"{time:.1f} s" for time, error in errors if error <= cpu_error), "never")
    print(name, *overrides)
    print(
        f"  error {outcome.error or 0:.1e} after {outcome.seconds:.1f} s and {outcome.steps} steps ({outcome.reason});"
        f" first round ends at {progress[0].seconds:.2f} s; {cpu_error:.1e} reached: {reached} (CPU: {cpu_seconds} s)"
    )
    print("  seconds:error", *(f"{time:.1f}:{error:.0e}" for time, error in errors[:: len(errors) // 8 + 1]))
    for weight_count, times in step_times.items():
        print(
            f"  {weight_count} weights, {len(times)} rounds: {statistics.median(times):.2f} ms a step,"
            f" {statistics.median(round_times[weight_count]):.2f} ms with sampling and validation",
            flush=True,
        )


def main():
    overrides = [argument for argument in sys.argv[1:] if "=" in argument]
    for example in [argument for argument in sys.argv[1:] if "=" not in argument] or CPU_RESULTS:
        name, _, seconds = example.partition(":")
        measure_example(name, seconds, overrides)


if __name__ == "__main__":
    main()
