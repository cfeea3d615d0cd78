from hypothesis import given, settings
from hypothesis import strategies as st

from pinnspec.drafts import Draft
from pinnspec_dashboard.editor_state import EditorState, compute_edits


def test_every_edited_draft_stays_reachable_after_several_examples():
    state = EditorState(Draft("example"))
    for text in ("first", "second", "third"):
        state.open_draft(Draft("example"))
        state.open_draft(Draft("another example"))
        state.accept_typing(text, state.revision)
    visited_texts = []
    for _ in range(3):
        state.restore_draft()
        visited_texts.append(state.draft.text)
    assert visited_texts == ["second", "first", "third"]


def test_typing_on_an_old_revision_does_not_revert_a_change():
    state = EditorState(Draft("a\n"))
    state.change_draft(Draft("a\nb\n"))
    state.accept_typing("xa\n", 0)
    assert state.draft.text == "a\nb\n"
    assert state.serialize_for_browser()["patches"] == {0: {"base": "a\n", "edits": [(2, 2, "b\n")]}}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("ab\n🌊"), st.text("ab\n🌊"))
def test_edits_in_utf16_units_turn_one_text_into_the_other(old_text, new_text):
    units = old_text.encode("utf-16-le")
    for start, end, replacement in reversed(compute_edits(old_text, new_text)):
        units = units[: 2 * start] + replacement.encode("utf-16-le") + units[2 * end :]
    assert units.decode("utf-16-le") == new_text
