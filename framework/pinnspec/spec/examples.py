"""Discovery of the bundled example specs."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Example:
    """A bundled spec. `summary` is the file's first comment line."""

    name: str
    path: Path
    summary: str


def find_examples() -> dict[str, Example]:
    """Returns the bundled specs by name, from the wheel or, in an editable install, from the checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    directory = package_directory / "examples"
    if not directory.is_dir():
        directory = package_directory.parents[1] / "specs"
    paths = sorted(directory.rglob("*.yaml"), key=lambda path: path.stem)
    return {path.stem: Example(path.stem, path, _read_summary(path)) for path in paths}


def _read_summary(path: Path) -> str:
    lines = path.read_text(encoding="utf-8").splitlines()
    return next((line.lstrip("# ").rstrip() for line in lines if line.startswith("#")), "")
