"""The drafts of one browser tab, and their synchronization with the editor in the browser."""

import difflib
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from pinnspec.drafts import Draft

RETAINED_REVISION_COUNT = 4


@dataclass
class EditorState:
    """A tab's draft. It lives outside any widget, so it survives a visit to another page.

    Attributes:
        is_edited: Whether the draft contains work that exists nowhere else.
        earlier_drafts: The edited drafts that others have replaced, the latest last.
        revision: How often the text has changed other than by typing.
        revision_texts: The last text of each recent revision of this draft, as bases for merging typing with changes.
        removed_options: The options that a control removed with their method, by section and kind.
        origin_id: The state that this one was copied from when the page was loaded.
        is_unknown_origin: Whether that state was lost in a restart of the server, so the browser may have its text.
    """

    draft: Draft
    is_edited: bool = False
    earlier_drafts: tuple[Draft, ...] = ()
    revision: int = 0
    revision_texts: Mapping[int, str] = field(default_factory=dict)
    removed_options: Mapping[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    origin_id: str | None = None
    is_unknown_origin: bool = False

    def open_draft(self, draft: Draft, *, is_edited: bool = False) -> None:
        """Starts on another draft, and keeps the current one if it was edited."""
        others = [other for other in self.earlier_drafts if other not in (draft, self.draft)]
        self.earlier_drafts = (*others, self.draft) if self.is_edited and self.draft != draft else tuple(others)
        self.draft = draft
        self.is_edited = is_edited
        self.revision += 1
        self.revision_texts = {}
        self.removed_options = {}

    def restore_draft(self) -> None:
        """Returns to the latest earlier draft. Repeating this cycles through all of the edited drafts."""
        if self.earlier_drafts:
            current = self.draft
            self.open_draft(self.earlier_drafts[-1], is_edited=True)
            self.earlier_drafts = tuple(sorted(self.earlier_drafts, key=lambda draft: draft is not current))

    def change_draft(self, draft: Draft) -> None:
        """Applies a change that did not come from typing."""
        if draft.text != self.draft.text:
            texts = {**self.revision_texts, self.revision: self.draft.text}
            self.revision_texts = dict(list(texts.items())[-RETAINED_REVISION_COUNT:])
            self.revision += 1
        self.draft = draft
        self.is_edited = True

    def accept_typing(self, text: str, revision: int) -> None:
        """Takes the browser's text. If it is of an old revision, the browser merges the change and sends it again."""
        if revision == self.revision and text != self.draft.text:
            self.draft = replace(self.draft, text=text)
            self.is_edited = True

    def serialize_for_browser(self) -> dict[str, Any]:
        patches = {
            revision: {"base": text, "edits": compute_edits(text, self.draft.text)}
            for revision, text in self.revision_texts.items()
        }
        identity = {"id": self.id, "originId": self.origin_id, "isUnknownOrigin": self.is_unknown_origin}
        return {"text": self.draft.text, "revision": self.revision, "patches": patches, **identity}


def compute_edits(old_text: str, new_text: str) -> list[tuple[int, int, str]]:
    """Returns the (start, end, replacement) that turn `old_text` into `new_text`, in UTF-16 units as in JavaScript."""
    old_lines = old_text.splitlines(keepends=True)
    new_lines = new_text.splitlines(keepends=True)
    offsets = [0, *accumulate(map(_count_utf16_units, old_lines))]
    edits = []
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
        None, old_lines, new_lines
    ).get_opcodes():
        if tag != "equal":
            old = "".join(old_lines[old_start:old_end])
            new = "".join(new_lines[new_start:new_end])
            prefix = os.path.commonprefix([old, new])  # noqa: RUF071 (these are not paths)
            suffix = os.path.commonprefix([old[len(prefix) :][::-1], new[len(prefix) :][::-1]])  # noqa: RUF071
            start = offsets[old_start] + _count_utf16_units(prefix)
            edits.append(
                (start, offsets[old_end] - _count_utf16_units(suffix), new[len(prefix) : len(new) - len(suffix)])
            )
    return edits


def _count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", errors="surrogatepass")) // 2
