"""Freezes a store of real runs for test_frozen.py: `python -m tests.storage.freeze NAME`, with a release installed."""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pinnspec
from pinnspec_storage import Store

FROZEN = Path(__file__).with_name("frozen").absolute()

INVERSE = """\
problem:
  domain: {x: [0, 2], t: [0, 1]}
  fields: [u]
  unknowns: {k: {initial: 2, range: [0.1, 5]}}
  equations:
    - u_t = k*u_xx
  conditions:
    t = 0: u = 20 + sin(pi*x/2)
    boundary: u = 20
  data: [{file: readings.csv}]
model: {width: 8, depth: 2, max_width: 8}
points: {count: 64}
training: {steps: 30, device: cpu}
"""
READINGS = "x,t,u\n1,0.25,20.5396\n1,0.5,20.2912\n0.5,1,20.0600\n"

FAMILY = """\
problem:
  domain: {t: [0, 1]}
  fields: [u]
  parameters:
    k: {range: [0.5, 2], scale: log, train: 4, test: 2}
  equations:
    - u_t = -k*u
  conditions:
    t = 0: u = 1
  reference:
    exact: {u: exp(-k*t)}
model: {width: 6, depth: 1, max_width: 6}
points: {count: 16}
training: {steps: 20, device: cpu}
"""

PLATE = """\
problem:
  domain: {x: [0, 2], y: [0, 1]}
  shapes:
    hole: {kind: ball, center: [1, 0.5], radius: 0.2}
    notch: {kind: box, low: [1.8, 0], high: [2, 0.1]}
    wedge: {kind: polygon, vertices: [[0, 1], [0, 0.95], [0.1, 1]]}
  region: not (hole or notch or wedge)
  fields: [{name: u, constraint: u = x*network}, {name: c, depends: [x], positive: true}]
  equations:
    - {equation: "laplacian(u) = where(y > 0.5, c, 1)", weight: 2}
    - c_x = -c
  conditions:
    x = 0: c = 1
    hole and y > 0.5: u_n = 1
    hole and y <= 0.5 or walls or notch or wedge: u = x
model: {width: 4, depth: 2, max_width: 4}
points: {count: 48}
training: {steps: 6, device: cpu}
"""

GROWTH = """\
problem:
  domain: {t: [0, 12]}
  fields: [u]
  equations: [u_t = u*(1 - u)]
  conditions:
    t = 0: u = 0.02
model: {width: 2, depth: 1, max_width: 3}
points: {count: 40}
training: {device: cpu}
"""

QUENCH = """\
problem:
  domain: {x: [0, 2], y: [0, 1], t: [0, 1]}
  periodic: [y]
  fields: [u]
  equations: [u_t = laplacian(u)]
  conditions:
    t = 0: u = 1
    x = 0 or x = 2: u = 0
model: {width: 4, depth: 2, max_width: 4}
points: {count: 48}
training: {steps: 6, device: cpu}
"""

FILES = {
    "inverse.yaml": INVERSE,
    "readings.csv": READINGS,
    "family.yaml": FAMILY,
    "plate.yaml": PLATE,
    "growth.yaml": GROWTH,
    "quench.yaml": QUENCH,
}
SWEEPS = [
    ("family.yaml", {"sweep": {"seed": [0, 1]}, "training.steps": 3, "model.kind": "hyper", "points.kind": "das"}),
    ("plate.yaml", {"sweep": {"model.depth": [1]}, "training.optimizer": [{"kind": "adam", "steps": 3}, "lbfgs"]}),
    ("inverse.yaml", {"sweep": {"seed": [0]}, "training.steps": 3}),
]
RUNS = [
    ("inverse.yaml", {}),
    ("inverse.yaml", {"training.optimizer": "adam", "points.kind": "rad", "model.fourier": 2}),
    ("family.yaml", {"model.kind": "pinn", "training.optimizer": "lbfgs"}),
    ("family.yaml", {"model.kind": "hyper", "model.hidden": [4], "tasks.kind": "dats", "points.kind": "aas"}),
    ("family.yaml", {"model.kind": "mad", "model.latent": 2, "tasks.kind": "self-paced"}),
    ("family.yaml", {"model.kind": "gpt", "model.basis": 2, "model.basis_steps": 10}),
    *(("plate.yaml", {"points.kind": kind}) for kind in ("fixed", "random", "sobol", "rar", "r3", "das")),
    ("plate.yaml", {"points.kind": "das", "points.strategy": "grow"}),
    ("growth.yaml", {"training.steps": 24}),  # Stops inside a time window.
    ("growth.yaml", {"training.steps": 240}),  # Has been rescaled and widened.
    ("quench.yaml", {}),
]
POINTS = {"x": [0.3, 1.7], "y": [0.4, 0.8], "t": [0.2, 0.9], "k": [0.5, 0.5]}
"""At a training task, where no model adapts, so that the values depend on the stored weights alone."""


def observe_run(store, run_id):
    """Returns what must stay the same about a stored run."""
    solution = pinnspec.load(run_id, store=store)
    run = pinnspec.show(run_id, store=store)
    return {
        "run": [run.status, run.verdict, run.steps, run.error, run.unknowns, list(run.tags)],
        "loss": store.curves(run_id)["loss"].values.tolist(),
        "u": solution.evaluate({name: POINTS[name] for name in solution.inputs})["u"].tolist(),
    }


def write_files(directory):
    for name, text in FILES.items():
        Path(directory, name).write_text(text)


def main(archive_name):
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        chdir(directory),
        mock.patch("socket.gethostname", lambda: "frozen"),
    ):
        write_files(directory)
        store = Store("home")
        run_ids = [pinnspec.run(spec, overrides, store=store).id for spec, overrides in RUNS]
        for spec, overrides in SWEEPS:
            pinnspec.sweep(spec, overrides, workers=1, store=store)
        store.annotate_run(run_ids[0], tags=["kept"])
        expected = {run_id: observe_run(store, run_id) for run_id in run_ids}
        Path("home/expected.json").write_text(json.dumps(expected))
        print(shutil.make_archive(str(FROZEN / archive_name), "zip", "home"))


if __name__ == "__main__":
    main(sys.argv[1])
