"""Reading of a spec file and the files that it references."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinnspec.errors import Diagnostic, InputError
from pinnspec.spec.message_formatting import format_suggestion, quote_text
from pinnspec.spec.yaml_tree import MAX_CHARACTERS, Node

MAX_SPEC_BYTES = 4 * MAX_CHARACTERS
MAX_TABLE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class FileResolver:
    """Resolves a file name to its contents: first in `provided_files`, then relative to `directory`."""

    provided_files: Mapping[str, bytes]
    directory: Path | None
    """None disables disk access."""
    allowed_root: Path | None
    """Files outside this directory are rejected. None allows any path."""
    paths: dict[str, Path] = field(default_factory=dict)
    """The path of each file that has been read from the disk, by name. Derived resolvers share it."""

    def relative_to_file(self, name: str) -> "FileResolver":
        """Returns the resolver for the included spec `name`, whose references are relative to its directory."""
        if self.directory is None:
            return self
        return replace(self, directory=(self.directory / _normalize_separators(name)).parent)

    def read(self, node: Node, max_bytes: int) -> bytes:
        """Returns the contents of the file whose name is `node.value`. Errors point at `node`."""
        name = node.value
        if name in self.provided_files:
            return self.provided_files[name]
        if self.directory is None:
            suggestion = format_suggestion(name, self.provided_files)
            raise node.make_error(f"The file {quote_text(name)} was not given with the spec.{suggestion}")
        try:
            path = (self.directory / _normalize_separators(name)).resolve()
        except (OSError, RuntimeError, ValueError):
            raise node.make_error(f"{quote_text(name)} is not a valid path.") from None
        if self.allowed_root is not None and not path.is_relative_to(self.allowed_root.resolve()):
            raise node.make_error(f"The file {quote_text(name)} is outside the folder that this spec may read.")
        self.paths[name] = path
        return read_file(path, node, max_bytes)


def _normalize_separators(name: str) -> str:
    return name.replace("\\", "/")


def read_file(path: Path, node: Node, max_bytes: int) -> bytes:
    """Reads a regular file of at most `max_bytes`. Errors point at `node`, which contains the file's name."""
    name = quote_text(node.value)
    try:
        if not path.exists():
            siblings = path.parent.glob(f"*{path.suffix}") if path.suffix[1:].isalnum() else []
            suggestion = format_suggestion(path.name, [sibling.name for sibling in siblings])
            raise node.make_error(f"The file {name} does not exist.{suggestion}")
        if not path.is_file():
            raise node.make_error(f"{name} is not a regular file.")
        if path.stat().st_size > max_bytes:
            raise node.make_error(f"The file {name} is too large: the limit is {max_bytes:,} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise node.make_error(f"The file {name} cannot be read: {error.strerror}.") from None


def decode_spec_text(content: bytes, file: str) -> str:
    """Decodes a spec's bytes. YAML allows the same encodings as JSON."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            Diagnostic(file, line_number, "This line is not UTF-8 text. Save the spec as UTF-8.")
        ) from None
