"""The cost of training and of the Python API, at the usual size and at ten times that. Unix only.

    python -m tests.benchmarks.scaling [GROUP]... [--match TEXT] [--steps COUNT]

Each case is a new process. Exits with 1 if one needs more than 4 GB. `commands.py` measures the commands. The groups:

    steps       Two rounds without a correction, of which the second is timed, and then the final assessment
    corrected   A run on Burgers with its correction and its error estimate
    slabs       A run with 10 time slabs; with ten times the points; and with ten times the slabs
    subdomains  A run with 10 subdomains, and with ten times the points. The maximum is 64 subdomains
    api         Each call of the Python API
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.support import format_scientific, print_table, run_module, train_problem, use_one_device

MAX_MEGABYTES = 4000
STEPS_PER_ROUND = 3


def make_poisson_problem(dimension):
    names = [f"x{i}" for i in range(1, dimension + 1)]
    return {
        "domain": {name: [0, 1] for name in names},
        "fields": ["u"],
        "define": {"g": f"sin(({' + '.join(names)})/{dimension})"},
        "equations": ["laplacian(u) = laplacian(g)"],
        "conditions": {"boundary": "u = g"},
    }


def make_family_case(kind, width, task_count, point_count):
    model = {"kind": kind, "width": width, "max_width": width} | ({"fine_tune_steps": 1} if kind == "mad" else {})
    return "burgers_family", {"model": model, "problem.parameters.nu.train": task_count, "points.count": point_count}


def make_slab_case(slab_count, point_count):
    """The heater of `pulsed_heating` switches twice a period, and each switch starts a slab."""
    training = {"slabs": True, "target_error": 1e-4, "max_seconds": 600}
    overrides = {"problem.domain.t": [0, slab_count // 2], "points.count": point_count, "training": training}
    return "pulsed_heating", overrides


def make_subdomain_case(point_count):
    problem = make_poisson_problem(2) | {
        "domain": {"x1": [0, 5], "x2": [0, 2]},
        "subdomains": {"x1": 5, "x2": 2},
        "define": {"g": "sin(3*x1)*sin(3*x2)"},
        "reference": {"exact": {"u": "g"}},
    }
    return "burgers", {"problem": problem, "points.count": point_count, "training.steps": 30}


STEP_CASES = {
    "Burgers, 1,300 points": ("burgers", {"points.count": 1300}),
    "Burgers, 13,000 points": ("burgers", {"points.count": 13_000}),
    **{
        f"Burgers family, `{kind}` of width {width}, {task_count} x {point_count:,} points": make_family_case(
            kind, width, task_count, point_count
        )
        for kind, width in (("hyper", 8), ("hyper", 15), ("mad", 12))
        for task_count, point_count in ((14, 250), (14, 2500), (140, 250))
    },
    "Poisson, 2 dimensions": ("burgers", {"problem": make_poisson_problem(2)}),
    "Poisson, 20 dimensions": ("burgers", {"problem": make_poisson_problem(20)}),
}
RUN_CASES = {
    "corrected": {
        f"Burgers, corrected, {count:,} points": (
            "burgers",
            {"points.count": count, "training": {"steps": 60, "correct": True}},
        )
        for count in (1300, 13_000)
    },
    "slabs": {
        f"{slab_count} slabs, {point_count:,} points each": make_slab_case(slab_count, point_count)
        for slab_count, point_count in ((10, 1000), (10, 10_000), (100, 1000))
    },
    "subdomains": {f"10 subdomains, {count:,} points": make_subdomain_case(count) for count in (4000, 40_000)},
}
GROUPS = ("steps", *RUN_CASES, "api")


def get_peak_megabytes():
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def measure_step(spec, overrides):
    rounds = []
    overrides |= {"training": {"steps": 2 * STEPS_PER_ROUND, "tolerance": 0, "correct": False}}
    train_problem(spec, overrides, rounds.append)
    step_seconds = (rounds[1].seconds - rounds[0].seconds) / STEPS_PER_ROUND
    return rounds[1].metrics["weights"], round(1e3 * step_seconds), get_peak_megabytes()


def measure_run(spec, overrides):
    rounds = []
    outcome = train_problem(spec, overrides, rounds.append, use_reference=True)
    slab_count = round(max(progress.metrics.get("slabs", 1) for progress in rounds))
    errors = ("-" if error is None else format_scientific(error) for error in (outcome.error, outcome.estimated_error))
    return slab_count, outcome.steps, outcome.reason, f"{outcome.seconds:.1f}", *errors, get_peak_megabytes()


def measure_api(runs, rows):
    """Returns the CPU seconds of each call. A small run comes first, so that imports are excluded."""
    import numpy as np
    from tests.benchmarks.commands import fill_store

    import pinnspec
    from pinnspec_storage import Store

    with tempfile.TemporaryDirectory() as directory:
        os.environ["PINNSPEC_HOME"] = directory
        run = pinnspec.run("burgers", {"training.steps": 1})
        points = Path(directory, "points.csv")
        fill_store(Store(), run, runs)
        solution = pinnspec.load(run)
        columns = dict(zip("xt", np.random.default_rng(0).random((2, rows)), strict=True))
        np.savetxt(points, np.column_stack([*columns.values()]), "%.17g", ",", header="x,t", comments="")
        calls = {
            "check": lambda: pinnspec.check("burgers"),
            "run, 1 step": lambda: pinnspec.run("burgers", {"training.steps": 1}),
            "runs": pinnspec.runs,
            "show": lambda: pinnspec.show(run.id),
            "compare 100 runs": lambda: pinnspec.compare("s-1"),
            "load": lambda: pinnspec.load(run),
            "solution(x, t)": lambda: solution(**columns),
            "solution.residuals": lambda: solution.residuals(columns),
            "predict": lambda: pinnspec.predict(run, points),
            "export": lambda: pinnspec.export(run, Path(directory, "u.csv"), points=round(rows**0.5)),
            "delete": lambda: pinnspec.delete("latest"),
        }
        seconds = {}
        for name, call in calls.items():
            start = time.process_time()
            call()
            seconds[name] = f"{time.process_time() - start:.3f}"
    return seconds | {"Peak memory, MB": get_peak_megabytes()}


def call_in_subprocess(function, *arguments):
    return json.loads(run_module(sys.executable, "scaling", "--call", json.dumps([function.__name__, *arguments])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", default=GROUPS)
    parser.add_argument("--match", default="", help="selects the training cases whose name contains this text")
    parser.add_argument("--steps", type=int, help="limits the steps of each run")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        name, *values = arguments.call
        functions = {function.__name__: function for function in (measure_step, measure_run, measure_api)}
        print(json.dumps(functions[name](*values)))
        return 0
    if unknown_groups := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {min(unknown_groups)}; the groups are {', '.join(GROUPS)}")
    use_one_device()
    peak_megabytes = [0]

    def iterate_rows(function, cases, extra_overrides):
        for name, (spec, overrides) in cases.items():
            if arguments.match in name:
                cells = call_in_subprocess(function, spec, overrides | extra_overrides)
                peak_megabytes.append(cells[-1])
                yield name, *cells

    if "steps" in arguments.groups:
        print_table(["Case", "Weights", "ms a step", "Peak memory, MB"], iterate_rows(measure_step, STEP_CASES, {}))
    if cases := {name: case for group in arguments.groups for name, case in RUN_CASES.get(group, {}).items()}:
        heading = ["Case", "Slabs", "Steps", "Reason", "Seconds", "Error", "Estimated error", "Peak memory, MB"]
        step_limit = {"training.steps": arguments.steps} if arguments.steps else {}
        print_table(heading, iterate_rows(measure_run, cases, step_limit))
    if "api" in arguments.groups:
        from tests.benchmarks.commands import SIZES

        usual, large = (call_in_subprocess(measure_api, *size) for size in SIZES.values())
        print_table(["CPU seconds", *SIZES], ((name, usual[name], large[name]) for name in usual))
    return f"the peak memory exceeds {MAX_MEGABYTES} MB" if max(peak_megabytes) > MAX_MEGABYTES else 0


if __name__ == "__main__":
    sys.exit(main())
