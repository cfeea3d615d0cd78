"""Runs a development task in a virtual environment that it creates on first use. Needs only Python, on any platform.

python tasks.py demo
python tasks.py test [PYTEST_ARGUMENTS]
python tasks.py lint
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
MIN_PYTHON_VERSION = (3, 11)
TESTED_TORCH = "torch==2.13.0"

COMMANDS = {
    "demo": [["pinnspec", "run", "burgers"]],
    "test": [["pytest", "-n", "2"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
}


def get_scripts_directory(environment: Path) -> Path:
    return environment / ("Scripts" if sys.platform == "win32" else "bin")


def choose_torch_requirement(pip: list[str]) -> str:
    """Returns `$TORCH`, or else the tested release if this platform has it, or else any release."""
    if requirement := os.environ.get("TORCH"):
        return requirement
    versions = subprocess.run([*pip, "index", "versions", "torch"], capture_output=True, text=True).stdout
    available = {version.strip(",").partition("+")[0] for version in versions.split()}
    return TESTED_TORCH if TESTED_TORCH.partition("==")[2] in available else "torch"


def install_project(environment: Path, *, with_development_tools: bool) -> None:
    """Installs the project into `environment`, unless that was done after the last change to pyproject.toml."""
    marker = environment / (".development" if with_development_tools else ".product")
    if marker.exists() and marker.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    pip = [str(get_scripts_directory(environment) / "python"), "-m", "pip"]
    if not (environment / "pyvenv.cfg").exists():
        venv.create(environment, with_pip=True, symlinks=sys.platform != "win32")
    requirements = ["--editable", ".[dev,ray]" if with_development_tools else "."]
    if subprocess.run([*pip, "show", "torch"], capture_output=True).returncode:
        requirements.append(choose_torch_requirement(pip))
        print(
            f"Installing pinnspec and {requirements[-1]} into {environment}. On Linux, PyPI's torch includes CUDA: "
            "about 3 GB to download and 6 GB on disk. docs/installation.md shows how to get the smaller CPU build.",
            flush=True,
        )
    subprocess.run([*pip, "install", *requirements], cwd=ROOT, check=True)
    marker.touch()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the task's command")
    options = parser.parse_args()
    if sys.version_info < MIN_PYTHON_VERSION:
        parser.error("pinnspec needs Python {}.{} or later".format(*MIN_PYTHON_VERSION))
    environment = ROOT / os.environ.get("VENV", ".venv")
    try:
        install_project(environment, with_development_tools=options.task != "demo")
        for program, *arguments in COMMANDS[options.task]:
            command = [str(get_scripts_directory(environment) / program), *arguments, *options.arguments]
            subprocess.run(command, cwd=ROOT, check=True)
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
