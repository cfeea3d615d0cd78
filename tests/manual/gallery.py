"""Solves the bundled examples, and writes docs/gallery.md with a picture of each.

python -m tests.manual.gallery [NAME]...    # by default, those that have no picture yet
"""

import sys

import numpy as np
from PIL import Image
from tests.manual.pages import ROOT

import pinnspec
from pinnspec.spec.examples import find_examples

IMAGE_DIRECTORY = ROOT / "docs" / "images" / "gallery"
OVERRIDES = {"training.target_error": 1e-3, "training.max_seconds": 20}
"""Accurate enough for a small picture."""
PLOT_FIELDS = {"decay_chain": "C", "epidemic": "I", "unknown_conductivity": "k"}
PLOT_SLICES = {
    "vortex_merger": {"t": 5},
    "membrane_modes": {"mode": 4},
    "poisson_operator": {"f": lambda x: 1 + np.sin(2 * np.pi * x)},
}
"""The field and the slice, where the defaults of `solution.plot` are not the most informative."""
COLUMN_COUNT = 3
MARKDOWN_ESCAPES = str.maketrans({"|": r"\|", "*": r"\*", "<": "&lt;"})

INTRODUCTION = """# Gallery

Each picture is `solution.plot(panels="solution")` of a bundled spec; for a family, at one parameter value. Run one with
`pinnspec run NAME`, and print it with `pinnspec examples NAME`. [Examples](examples.md) lists the features that each
uses. The `paper_*` specs solve the same families with other methods. `python -m tests.manual.gallery` writes this page.
"""


def list_gallery_examples():
    return [example for example in find_examples().values() if not example.name.startswith("paper_")]


def draw_example(name):
    """Reuses a stored run of the example that has a good verdict."""
    solved = (run for run in pinnspec.runs() if run.name == name and run.verdict in ("verified", "converged"))
    run = next(solved, None) or pinnspec.run(name, OVERRIDES)
    print(f"{name}: {run.verdict}, error {run.error}, {run.seconds:.1f} s", flush=True)
    chart = pinnspec.load(run).plot(PLOT_FIELDS.get(name), panels="solution", **PLOT_SLICES.get(name, {}))
    path = IMAGE_DIRECTORY / f"{name}.png"
    chart.save(path)
    Image.open(path).convert("RGB").save(path, optimize=True)


def write_page():
    cells = [
        f"![{example.name}](images/gallery/{example.name}.png)<br>"
        f"[`{example.name}`](../specs/{example.path.name})<br>{example.summary.translate(MARKDOWN_ESCAPES)}"
        for example in list_gallery_examples()
    ]
    rows = [[""] * COLUMN_COUNT, ["---"] * COLUMN_COUNT]
    rows += [cells[start : start + COLUMN_COUNT] for start in range(0, len(cells), COLUMN_COUNT)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (ROOT / "docs" / "gallery.md").write_text(f"{INTRODUCTION}\n{table}", encoding="utf-8")


def main():
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    names = [example.name for example in list_gallery_examples()]
    for name in sys.argv[1:] or [name for name in names if not (IMAGE_DIRECTORY / f"{name}.png").exists()]:
        draw_example(name)
    write_page()


if __name__ == "__main__":
    main()
