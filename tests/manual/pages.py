"""Runs the code blocks of a manual page, in order, in the working directory.

| Block | Action |
|---|---|
| `yaml` or `text`, whose first line is `# NAME.SUFFIX` | Written to that file |
| `console` | Each `$ pinnspec ...` line is run. The lines after it are its output |
| `python` | Executed, in one namespace for the page |

To replace the printed output and the pictures with those of this machine:

    python -m tests.manual.pages [PAGE]...
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "docs/tutorial.md", *(f"docs/howto/{path.name}" for path in sorted(ROOT.glob("docs/howto/*.md")))]
CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PROGRESS_LINE = re.compile(r"step \d+\b")


def run_page(text, run_command):
    """Returns `text` with the output of `run_command(arguments, printed_output)` after each command."""
    namespace = {}

    def run_block(match):
        language, content = match.groups()
        if language in ("yaml", "text") and (file_name := re.match(r"# ([\w-]+\.\w+)\n", content)):
            Path(file_name[1]).write_text(content, encoding="utf-8")
        elif language == "python":
            exec(content, namespace)
        elif language == "console":
            content = "".join(
                f"$ {command}\n{run_command(shlex.split(command, comments=True)[1:], output)}"
                for command, output in re.findall(r"^\$ (pinnspec .*)\n((?:(?!\$ ).*\n)*)", content, re.MULTILINE)
            )
        return f"```{language}\n{content}```"

    return CODE_BLOCK.sub(run_block, text)


def run_process(arguments, printed_output):
    """Returns what a terminal shows after the command, without progress lines, unless the page omits its output."""
    command = [sys.executable, "-u", "-m", "pinnspec", *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8").stdout
    lines = [line for line in output.splitlines(keepends=True) if not PROGRESS_LINE.match(line)]
    return "".join(lines) if printed_output else ""


def refresh_page(page):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["PINNSPEC_HOME"] = str(Path(directory, "store"))
        text = run_page(page.read_text(encoding="utf-8"), run_process)
        page.write_text(text, encoding="utf-8")
        for image in Path().glob("*.png"):
            if f"images/{image.name}" in text:
                shutil.copy(image, ROOT / "docs" / "images")


if __name__ == "__main__":
    for name in sys.argv[1:] or PAGES:
        refresh_page(ROOT / name)
