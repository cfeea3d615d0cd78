"""A spec that is being written. Its text is its only record: every change is an edit of the text."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from pinnspec.drafts.yaml_editing import copy_section, parse_values, replace_scalars, write_override, write_values
from pinnspec.spec.document import MAX_INCLUDE_DEPTH, Document, load, load_text
from pinnspec.spec.examples import find_examples
from pinnspec.spec.file_resolver import decode_spec_text
from pinnspec.spec.overrides import parse_override

BLANK_TEXT = """\
problem:
  domain:
    x: [0, 1]
  fields: [u]
  equations:
    -
  conditions:
"""


@dataclass(frozen=True)
class Draft:
    """A spec's text, with the files that are attached to it.

    Attributes:
        file: Its path relative to the root directory. The files that it names are relative to this path.
        attachments: Contents by name. An attachment takes precedence over a file on the disk.
        uploaded_names: The attachments that the user uploaded, as opposed to those of an example or a run.
    """

    text: str = BLANK_TEXT
    file: str = "spec.yaml"
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    uploaded_names: frozenset[str] = frozenset()

    @classmethod
    def from_example(cls, name: str) -> "Draft":
        document = load(find_examples()[name].path)
        return cls(document.text, f"{name}.yaml", document.files)

    @classmethod
    def from_document(cls, document: Document, *, keep_sweep: bool = False) -> "Draft":
        """Returns a self-contained draft that loads to the same spec as `document`, in any directory.

        Overrides and an included problem are written into the text, and files outside its directory are renamed.
        """
        text = document.text
        included_names: set[str] = set()
        for override in document.overrides:
            path, _ = parse_override(override)
            if path[0] == "problem" and len(path) > 1:
                text = _inline_problem(text, document.files, included_names)
            text = write_override(text, override)
        text = _inline_problem(text, document.files, included_names)
        if document.spec.sweep and not keep_sweep:
            text = write_override(text, "sweep=null")
        files = {name: content for name, content in document.files.items() if name not in included_names}
        new_names = _choose_local_names(files)
        attachments = {new_names.get(name, name): content for name, content in files.items()}
        file = get_base_name(document.file)
        return cls(replace_scalars(text, new_names), file if "." in file else f"{file}.yaml", attachments)

    def load_document(self, root: Path, overrides: Iterable[str] = ()) -> Document:
        """Parses the text. It can read only the attachments and the files inside `root`.

        A browser uploads a file without its directory, so an upload also stands for the only file of the spec that
        has its base name, such as `data/readings.csv`.
        """
        overrides = tuple(overrides)

        def load_with(files: Mapping[str, bytes]) -> Document:
            directory = (root / self.file).parent
            return load_text(
                self.text, file=self.file, overrides=overrides, files=files, directory=directory, root=root
            )

        document = load_with(_Attachments(self.attachments, self.uploaded_names))
        counts = Counter(map(get_base_name, document.files))
        ambiguous_names = {name for name in self.uploaded_names if counts[name] > 1}
        if not ambiguous_names:
            return document
        return load_with(_Attachments(self.attachments, self.uploaded_names - ambiguous_names))

    def with_value(self, key: str, value: Any) -> "Draft":
        """Returns the draft with the dotted `key` set to `value`, or removed if `value` is None."""
        return replace(self, text=write_override(self.text, f"{key}={json.dumps(value, ensure_ascii=False)}"))

    def with_section(self, key: str, options: Mapping[str, Any]) -> "Draft":
        """Returns the draft with exactly these `options` under the dotted `key`."""
        values = section = parse_values(self.text)
        *parents, name = key.split(".")
        for parent in parents:
            section = section.setdefault(parent, {})
        section[name] = dict(options)
        return replace(self, text=write_values(self.text, values))

    def get_section(self, key: str) -> dict[str, Any]:
        """Returns the options that are written under the dotted `key`."""
        section = parse_values(self.text)
        for part in key.split("."):
            section = section.get(part, {})
        return section

    def with_uploads(self, uploads: Mapping[str, bytes]) -> "Draft":
        """Returns the draft with `uploads` attached. Each replaces the only attachment that has its base name."""
        counts = Counter(map(get_base_name, self.attachments))
        kept = {
            name: content
            for name, content in self.attachments.items()
            if get_base_name(name) not in uploads or counts[get_base_name(name)] > 1
        }
        return replace(self, attachments={**kept, **uploads}, uploaded_names=self.uploaded_names | set(uploads))

    def without_attachment(self, name: str) -> "Draft":
        attachments = {other: content for other, content in self.attachments.items() if other != name}
        return replace(self, attachments=attachments, uploaded_names=self.uploaded_names - {name})

    def get_uploads(self) -> dict[str, bytes]:
        return {name: content for name, content in self.attachments.items() if name in self.uploaded_names}


class _Attachments(Mapping[str, bytes]):
    """Attachments by name. Those in `base_names` also match any path with that base name."""

    def __init__(self, contents: Mapping[str, bytes], base_names: frozenset[str]) -> None:
        self._contents = contents
        self._base_names = base_names

    def __getitem__(self, name: str) -> bytes:
        is_alias = name not in self._contents and get_base_name(name) in self._base_names
        return self._contents[get_base_name(name) if is_alias else name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)


def get_base_name(name: str) -> str:
    return PureWindowsPath(name).name  # A spec may use either separator.


def _inline_problem(text: str, files: Mapping[str, bytes], included_names: set[str]) -> str:
    """Replaces a `problem` that names another spec by that spec's, and adds the name to `included_names`."""
    for _ in range(MAX_INCLUDE_DEPTH):
        name = parse_values(text)["problem"]
        if not isinstance(name, str):
            break
        included_names.add(name)
        text = copy_section(text, decode_spec_text(files[name], name), "problem")
    return text


def _choose_local_names(names: Iterable[str]) -> dict[str, str]:
    """Returns an unused file name for each of `names` that is absolute or leaves its directory."""
    used_names = set(names)
    new_names = {}
    for name in sorted(used_names):
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts:
            base = PurePosixPath(path.name)
            candidates = (
                base.name,
                *(f"{base.stem}-{number}{base.suffix}" for number in range(2, len(used_names) + 2)),
            )
            new_names[name] = next(candidate for candidate in candidates if candidate not in used_names)
            used_names.add(new_names[name])
    return new_names
