import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinnspec.drafts import Draft, Option, find_examples, list_options
from pinnspec.spec import methods
from pinnspec.spec.document import load_text

PROBLEM = """\
# Decay.
problem:
    domain: {t: [0, 1.50e0]}   # as typed
    define:
        k: 1  # per second
    fields: [u]
    equations:
    - u_t = -k*u
    conditions:
        t = 0: u = 1
"""


@pytest.mark.parametrize(
    ("before", "key", "value", "after"),
    [
        ("", "points.count", 500, "points: {count: 500}\n"),
        ("", "name", "ν 🌊", "name: ν 🌊\n"),
        ("", "name", "1e3", 'name: "1e3"\n'),
        ("model: pinn  # mine\n", "model.kind", "auto", "model: auto  # mine\n"),
        ("model: pinn  # mine\n", "model.width", 9, "model: {kind: pinn, width: 9}  # mine\n"),
        ("model:  # later\n", "model.width", 9, "model: {width: 9}  # later\n"),
        ("Model: {width: 9}  # a\n", "model.depth", 2, "Model: {width: 9, depth: 2}  # a\n"),
        ("model: {width: 9, depth: 2}\n", "model.width", None, "model: {depth: 2}\n"),
        ("model: {width: 9, depth: 2}\n", "model.depth", None, "model: {width: 9}\n"),
        (
            "model:\n  # a\n  width: 9  # b\n\n# c\n",
            "model.depth",
            2,
            "model:\n  # a\n  width: 9  # b\n  depth: 2\n\n# c\n",
        ),
        ("model:\n  width: 9  # a\n  depth: 2\n", "model.width", None, "model:\n  # a\n  depth: 2\n"),
        ("sweep:\n  seed: [0, 1]\n", "sweep.seed", None, ""),
    ],
)
def test_edit_changes_only_the_given_value(before, key, value, after):
    assert Draft(PROBLEM + before).with_value(key, value).text == PROBLEM + after


@pytest.mark.parametrize(
    "text",
    [
        "---\n" + PROBLEM + "model: pinn\n...\n",
        PROBLEM + "model: {width: &size 9, depth: &depth 3}\npoints: {count: *size, conditions: *depth}\n",
        json.dumps({"problem": {"domain": {"t": [0, 1]}, "fields": ["u"], "equations": ["u_t = -u"]}}),
        (PROBLEM + "model:\n").replace("\n", "\r\n"),
        PROBLEM.rstrip(),
    ],
    ids=["markers", "anchors", "json", "crlf", "no final newline"],
)
def test_edit_of_any_layout_changes_one_key(text, tmp_path):
    before = Draft(text).load_document(tmp_path).spec
    after = Draft(text).with_value("model.depth", 7).load_document(tmp_path).spec
    assert after == before.model_copy(update={"model": before.model.model_copy(update={"depth": 7})})


EDITS = [("model.width", 5), ("model.width", None), ("points.kind", "rad"), ("training.steps", 9), ("seed", 3)]
EDITS += [("training.steps", None), ("training.max_seconds", 1e-3), ("sweep.seed", [1, 2]), ("sweep", None)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(find_examples())), st.lists(st.sampled_from(EDITS), min_size=1, max_size=3))
def test_edits_equal_overrides_and_keep_every_comment(name, edits):
    original = draft = Draft.from_example(name)
    for key, value in edits:
        draft = draft.with_value(key, value)
    overrides = [f"{key}={json.dumps(value)}" for key, value in edits]
    expected = load_text(original.text, files=original.attachments, overrides=overrides)
    assert load_text(draft.text, files=draft.attachments).spec == expected.spec
    assert draft.text.count("#") == original.text.count("#")


@pytest.mark.parametrize(
    ("override", "old", "new"),
    [("problem.define.k=2", "k: 1 ", "k: 2 "), ("problem.domain.t=[0, 2]", "1.50e0", "2")],
)
def test_copy_of_a_sweep_run_keeps_its_comments(override, old, new):
    document = load_text(PROBLEM + "sweep: {seed: [0, 1]}\n", overrides=[override, "seed=1"])
    assert Draft.from_document(document).text == PROBLEM.replace(old, new) + "seed: 1\n"


def test_copy_inlines_an_included_problem_with_its_comments():
    files = {"base.yaml": PROBLEM.encode()}
    document = load_text("problem: base.yaml\nseed: 2  # mine\n", files=files, overrides=["problem.define.k=2"])
    expected_text = PROBLEM.removeprefix("# Decay.\n").replace("k: 1 ", "k: 2 ") + "seed: 2  # mine\n"
    assert Draft.from_document(document) == Draft(expected_text)


def test_options_of_a_new_method_come_from_its_class():
    class Ladder(methods.Tasks):
        rungs: methods.Count | None = None
        """How many."""
        lean: methods.Fraction = 0.5
        fixed: bool = True
        sizes: list[int] | None = None

    assert list_options(Ladder) == [
        Option("rungs", "integer", None, "How many."),
        Option("lean", "number", 0.5, ""),
        Option("fixed", "choice", True, "", (True, False)),
        Option("sizes", "text", None, ""),
    ]
