"""Time to errors from 1e-2 to 1e-6, for pinnspec, jinns and DeepXDE in turn on the same device.

    python -m tests.benchmarks.race PEERS_PYTHON [--results race.json] [--plot benchmark.png]

PEERS_PYTHON is the interpreter of an environment with `tools/requirements.txt`. Runs that are already in the results
file are not repeated, whatever their options were. Exits with 1 unless pinnspec is 10 times as fast as jinns at 1e-4
and 1e-5 on Burgers, and at 1e-5 and 1e-6 on the minimal surface, and ahead from 1e-3 down on Liouville's and Fisher's
equations. A level that jinns misses counts as its time limit.

pinnspec's `training.target_error` is 1e-7, or BENCHMARK_TARGET_ERROR from the environment. A larger target makes the
first correction earlier, and may end the run before the last level.
"""

import argparse
import json
import math
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

import altair as alt
import numpy as np
from tests.benchmarks.support import ON_GPU, find_spec, format_scientific, print_table, use_one_device
from tests.benchmarks.tools.stopwatch import LEVELS, find_crossing_seconds, format_level, run_tool, write_reference

import pinnspec
from pinnspec.geometry.parameter_transforms import get_test_values

TOOLS = {"pinnspec": "#0072b2", "jinns": "#d55e00", "DeepXDE": "#6b7280"}
TITLES = {
    "burgers": "Burgers",
    "burgers_family": "Burgers family",
    "minimal_surface": "Minimal surface",
    "liouville": "Liouville",
    "fisher_front": "Fisher front",
}
TIME_LIMITS = dict(zip(TITLES, (15, 15, 5, 5, 5) if ON_GPU else (75, 60, 25, 25, 25), strict=True))
"""Training seconds for each tool."""
SCORED_POINT_COUNT = 20_000
REQUIRED_SPEEDUPS = {
    "burgers": dict.fromkeys((1e-4, 1e-5), 10),
    "minimal_surface": dict.fromkeys((1e-5, 1e-6), 10),
    "liouville": dict.fromkeys(LEVELS[1:], 1),
    "fisher_front": dict.fromkeys(LEVELS[1:], 1),
}


def sample_reference(name):
    """Returns uniform points of each test task, and the reference's values there."""
    problem = pinnspec.check(find_spec(name))
    rng = np.random.default_rng(0)
    points = []
    values = []
    for task in get_test_values(problem.system) if problem.system.parameters else [np.zeros(0)]:
        x, fields = problem.reference.sample_values(task, SCORED_POINT_COUNT, rng)
        points.append(np.column_stack([x, np.tile(task, (len(x), 1))]))
        values.append(fields[0])
    return points, values


def run_race(arguments):
    """Returns the runs in the results file, after adding those that it lacks."""
    runs = json.loads(arguments.results.read_text()) if arguments.results.exists() else []
    with tempfile.TemporaryDirectory() as directory:
        for seed, problem, tool in product(arguments.seeds, arguments.problems, arguments.tools):
            label = {"problem": problem, "tool": tool, "seed": seed}
            if any(label.items() <= run.items() for run in runs):
                continue
            if not Path(directory, f"{problem}.npz").exists():
                write_reference(directory, problem, *sample_reference(problem))
            python = sys.executable if tool == "pinnspec" else arguments.peers.absolute()
            max_seconds = min(TIME_LIMITS[problem], arguments.seconds if tool == "pinnspec" else arguments.peer_seconds)
            runs.append(label | run_tool(python, f"with_{tool.lower()}", problem, seed, max_seconds, directory))
            arguments.results.write_text(json.dumps(runs))
            print(*label.values(), *map(format_scientific, runs[-1]["curve"][-1]), file=sys.stderr, flush=True)
    return runs


def get_crossing_times(runs, level, with_start_up=False):
    """Returns the seconds at which each run's error was first below `level`, sorted."""
    return sorted(find_crossing_seconds(run["curve"], level) + with_start_up * run["start_up"] for run in runs)


def format_seconds(seconds):
    return "-" if seconds == math.inf else f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f}"


def iterate_rows(groups, with_start_up):
    for (problem, tool), runs in groups.items():
        level_times = [get_crossing_times(runs, level, with_start_up) for level in LEVELS]
        if with_start_up:
            cells = [format_seconds(median(times)) for times in ([run["start_up"] for run in runs], *level_times)]
        else:
            cells = [" / ".join(map(format_seconds, times)) if times[0] < math.inf else "-" for times in level_times]
            cells.append(format_scientific(median(min(error for _, error in run["curve"]) for run in runs)))
            cells.append(f"{min(run['max_seconds'] for run in runs):g}")
        yield TITLES[problem], tool, *cells


def iterate_failures(groups):
    for problem, levels in REQUIRED_SPEEDUPS.items():
        runs = groups.get((problem, "pinnspec"))
        peer_runs = groups.get((problem, "jinns"))
        for level in levels if runs and peer_runs else ():
            peer_seconds = median(
                min(find_crossing_seconds(run["curve"], level), run["max_seconds"]) for run in peer_runs
            )
            speedup = peer_seconds / median(get_crossing_times(runs, level))
            if speedup < levels[level]:
                yield f"{problem} at {format_level(level)}: the speedup over jinns is only {speedup:.1f}"


def save_plot(runs, path):
    values = [
        {"problem": TITLES[run["problem"]], "tool": run["tool"], "seed": run["seed"], "seconds": x, "error": y}
        for run in runs
        for x, y in run["curve"]
        if x >= 0.03
    ]
    colors = {run["tool"]: TOOLS[run["tool"]] for run in runs}
    seconds = alt.X("seconds:Q", title=f"{'Seconds' if ON_GPU else 'CPU seconds'} of training, without start-up")
    error = alt.Y("error:Q", title="Relative L2 error")
    chart = (
        alt.Chart(alt.Data(values=values), width=260, height=260)
        .mark_line(strokeWidth=1.4, clip=True, interpolate="step-after")
        .encode(
            seconds.scale(type="log", domain=[0.03, 100]).axis(values=[0.1, 1, 10, 100], format="~g"),
            error.scale(type="log", domain=[1e-7, 2], nice=False).axis(values=[1, 0.1, *LEVELS], format=".0e"),
            alt.Color("tool:N", title=None).scale(domain=list(colors), range=list(colors.values())),
            alt.Column("problem:N", title=None).header(labelFontSize=14, labelFontWeight="bold"),
            detail="seed:N",
        )
        .configure_axis(gridColor="#e5e7eb", labelFontSize=11, titleFontSize=12, titleFontWeight="normal")
        .configure_legend(orient="bottom", labelFontSize=13, symbolStrokeWidth=3)
    )
    chart.save(path, scale_factor=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path)
    parser.add_argument("--results", type=Path, default=Path("race.json"))
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--problems", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--seconds", type=float, default=math.inf, help="caps pinnspec's time limits")
    parser.add_argument("--peer-seconds", type=float, default=math.inf, help="caps the peers' time limits")
    arguments = parser.parse_args()
    use_one_device()
    runs = run_race(arguments)
    groups = {
        key: group
        for key in product(TITLES, TOOLS)
        if (group := [run for run in runs if (run["problem"], run["tool"]) == key])
    }
    levels = list(map(format_level, LEVELS))
    print_table(["Problem", "Tool", *levels, "Minimum error", "Limit"], iterate_rows(groups, with_start_up=False))
    print_table(["Problem", "Tool", "Start-up", *levels], iterate_rows(groups, with_start_up=True))
    if arguments.plot:
        save_plot(runs, arguments.plot)
    return "\n".join(iterate_failures(groups)) or 0


if __name__ == "__main__":
    sys.exit(main())
