import re
from urllib.parse import urlsplit

import pytest
from tests.manual.gallery import list_gallery_examples
from tests.manual.pages import CODE_BLOCK, PAGES, ROOT, run_page
from tests.runner.support import invoke_cli

MAX_STEPS = 9
MARKDOWN_FILES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_commands_of_a_page_run_as_shown(page, tmp_path, monkeypatch):
    commands = []

    def run_command(arguments, printed_output):
        commands.append(arguments[0])
        if arguments[0] == "run":
            arguments = [*arguments, "--set", f"training.steps={MAX_STEPS}", "--set", "training.device=cpu"]
        result = invoke_cli(*arguments, status=2 if printed_output.startswith("error:") else 0)
        if arguments[0] == "check" and printed_output:
            assert sorted(result.output.splitlines()) == sorted(printed_output.splitlines())
        return ""

    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8")
    run_page(text, run_command)
    assert "run" in commands and len(commands) == text.count("\n$ ")
    for image in re.findall(r'\.save\("([\w.]+)"', text):
        assert (tmp_path / image).stat().st_size > 0


def list_anchors(path):
    prose = CODE_BLOCK.sub("", path.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", MARKDOWN_FILES, ids=lambda path: path.name)
def test_links_of_a_page_resolve(path):
    prose = re.sub(r"`[^`\n]*`", "", CODE_BLOCK.sub("", path.read_text(encoding="utf-8")))
    broken = []
    for link in map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", prose)):
        target = path.parent / link.path if link.path else path
        if not link.scheme and (not target.exists() or (link.fragment and link.fragment not in list_anchors(target))):
            broken.append(link.geturl())
    assert not broken


def test_gallery_has_a_picture_of_each_example():
    pictures = re.findall(r"images/gallery/(\w+)\.png", (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8"))
    assert pictures == [example.name for example in list_gallery_examples()]
