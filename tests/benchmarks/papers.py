"""The sweeps in `specs/` that repeat the comparisons of the DATS and AAS papers.

    python -m tests.benchmarks.papers [SWEEP...] [--results papers.json]

`pinnspec sweep` gives the same errors. This script starts up once, shares runs between sweeps, skips the error
estimate, counts CPU seconds, and prints the papers' metrics. Runs in the results file are not repeated.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.benchmarks.support import (
    BENCHMARK_DIRECTORY,
    find_spec,
    format_scientific,
    print_table,
    train_problem,
    use_one_device,
)

from pinnspec.spec.document import load
from pinnspec.spec.sweeps import expand_sweep

SWEEPS = sorted(path.stem for prefix in ("dats", "aas") for path in BENCHMARK_DIRECTORY.glob(f"specs/{prefix}_*.yaml"))


def measure_run(sweep, overrides):
    from pinnspec.verification.verdict import Judgement  # After `use_one_device`, as it imports torch.

    with patch("pinnspec.verification.outcome.judge_by_estimate", return_value=Judgement(None, "")):
        outcome = train_problem(sweep, overrides, use_reference=True)
    family = {key: outcome.family[key] for key in ("train_mean", "train_disparity") if outcome.family}
    errors = family or {"error": outcome.error, "mse": outcome.mse}
    return errors | {"seconds": outcome.seconds, "in samplers": outcome.sampler_seconds}


def print_sweep(sweep, path):
    results = json.loads(path.read_text()) if path.exists() else {}
    groups = defaultdict(list)
    for overrides in expand_sweep(load(find_spec(sweep))):
        key = load(find_spec(sweep), overrides).spec.model_dump_json(exclude={"name", "sweep"})
        if key not in results:
            results[key] = measure_run(sweep, overrides)
            path.write_text(json.dumps(results))
        groups[" ".join(item for item in overrides if not item.startswith("seed="))].append(results[key])
    first_metric, second_metric, *times = results[key]
    rows = [
        (
            variant,
            " / ".join(map(format_scientific, sorted(run[first_metric] for run in runs))),
            format_scientific(median(run[second_metric] for run in runs)),
            *(f"{median(run[name] for run in runs):.2f}" for name in times),
        )
        for variant, runs in groups.items()
    ]
    print_table([sweep, f"{first_metric}, by seed", second_metric, *times], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="*", default=SWEEPS)
    parser.add_argument("--results", type=Path, default=Path("papers.json"))
    arguments = parser.parse_args()
    use_one_device()
    for sweep in arguments.sweeps:
        print_sweep(sweep, arguments.results)


if __name__ == "__main__":
    main()
