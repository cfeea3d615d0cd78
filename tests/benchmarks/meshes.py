"""The cost of a large STL file: checking it, and a training step in it, against a box and an inequality.

python -m tests.benchmarks.meshes
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import support

SPEC = """\
problem:
  domain: {x: [-1, 1], y: [-1, 1], z: [-0.3, 0.3]}
  fields: [u]
  equations: [laplacian(u) = -1]
  conditions: {boundary: u = 0}
"""
REGIONS = {
    "its bounding box": "",
    "inequality": "  region: (sqrt(x^2 + y^2) - 0.7)^2 + z^2 < 0.09\n",
    "binary": "  region: part\n  shapes: {part: {kind: mesh, file: binary.stl}}\n",
    "ascii": "  region: part\n  shapes: {part: {kind: mesh, file: ascii.stl}}\n",
}
SETTINGS = (
    "training.steps=30",
    "training.correct=false",
    "model.width=20",
    "model.max_width=20",
    "points.count=2000",
    "points.conditions=800",
)


def measure_check(path):
    """Returns the CPU seconds and the peak megabytes of `pinnspec check`."""
    script = "import resource, sys, pinnspec; pinnspec.check(sys.argv[1]); print(*resource.getrusage(0)[:3])"
    output = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True).stdout
    user_seconds, system_seconds, kilobytes = map(float, output.split())
    return user_seconds + system_seconds, kilobytes / 1024


def measure_step(path):
    """Returns the mean seconds of a step after the first round, with the sampling of points."""
    reports = []
    support.train_problem(str(path), SETTINGS, reports.append)
    return (reports[-1].seconds - reports[1].seconds) / (reports[-1].step - reports[1].step)


def main():
    support.use_one_device()
    from tests.meshes.support import format_ascii_stl, format_binary_stl, make_torus

    triangles = make_torus(400, 125)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "binary.stl").write_bytes(format_binary_stl(triangles))
        Path(directory, "ascii.stl").write_bytes(format_ascii_stl(triangles))
        paths = {name: Path(directory, f"{name}.yaml") for name in REGIONS}
        for name, path in paths.items():
            path.write_text(SPEC + REGIONS[name])
        checks = {name: measure_check(path) for name, path in paths.items()}
        rows = (
            (
                name,
                f"{seconds:.1f}",
                f"{megabytes:.0f}",
                "" if name == "ascii" else f"{1000 * measure_step(paths[name]):.0f}",
            )
            for name, (seconds, megabytes) in checks.items()
        )
        support.print_table((f"Torus ({len(triangles):,} triangles)", "Check, s", "Check, MB", "Step, ms"), rows)


if __name__ == "__main__":
    main()
