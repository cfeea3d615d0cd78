"""A validated spec together with its source text, line numbers and referenced files."""

import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from pinnspec.errors import Diagnostic, InputError
from pinnspec.spec.examples import find_examples
from pinnspec.spec.file_resolver import MAX_SPEC_BYTES, MAX_TABLE_BYTES, FileResolver, decode_spec_text, read_file
from pinnspec.spec.message_formatting import format_suggestion, quote_text
from pinnspec.spec.normalization import normalize_node
from pinnspec.spec.overrides import apply_override, parse_override
from pinnspec.spec.problem import MAX_LABEL_LENGTH, Mesh
from pinnspec.spec.schema import Spec
from pinnspec.spec.validation import validate_tree
from pinnspec.spec.yaml_tree import KeyPath, Node, parse_yaml_tree

MAX_INCLUDE_DEPTH = 4
_DUMP_LINE_WIDTH = 10_000


@dataclass(frozen=True)
class Document:
    """A validated, self-contained spec: all referenced files are held in memory."""

    spec: Spec
    text: str
    """The source text, without the overrides."""
    file: str
    """The file name shown in diagnostics."""
    overrides: tuple[str, ...]
    files: dict[str, bytes] = field(repr=False)
    """Contents of the referenced files (data, reference, included problem), keyed by the name written in the spec."""
    tree: Node = field(repr=False)
    paths: Mapping[str, Path] = field(default_factory=dict, repr=False)
    """The path of each of `files` that was read from the disk."""

    def make_diagnostic(self, loc: KeyPath, message: str) -> Diagnostic:
        """Returns a diagnostic with the file and line of the value at `loc`, e.g. `("problem", "data", 0, "file")`."""
        return self.tree.find_nearest(loc).make_diagnostic(message)

    def get_line_number(self, loc: KeyPath) -> int:
        """Returns the 1-based line number of the value at `loc`, or 0 if an override set it."""
        return self.tree.find_nearest(loc).line


def load(spec: str | Path, overrides: Iterable[str] = ()) -> Document:
    """Loads a spec file or, if no file has that name, a bundled example.

    Args:
        spec: A file path or the name of a bundled example.
        overrides: `KEY=VALUE` strings, applied in order.

    Raises:
        InputError: A file cannot be read, or the spec is invalid.
    """
    path = Path(spec)
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, this never raises)
        examples_by_name = find_examples()
        if example := examples_by_name.get(str(spec).lower()):
            path = example.path
        elif str(spec) == path.stem:
            hint = format_suggestion(spec, examples_by_name) or " `pinnspec examples` lists them."
            raise InputError(f"{quote_text(spec)} is neither a file nor a bundled example.{hint}")
    text = decode_spec_text(read_file(path, Node(str(spec), "", 0), MAX_SPEC_BYTES), str(path))
    return _build_document(text, str(path), tuple(overrides), FileResolver({}, path.parent, allowed_root=None))


def load_text(
    text: str,
    *,
    file: str = "spec.yaml",
    overrides: Iterable[str] = (),
    files: Mapping[str, bytes] = MappingProxyType({}),
    directory: Path | None = None,
    root: Path | None = None,
    confined: bool = True,
) -> Document:
    """Loads a spec from its source text.

    Args:
        text: The YAML source.
        file: The file name shown in diagnostics. Its stem is the default run name.
        overrides: `KEY=VALUE` strings, applied in order.
        files: Contents of referenced files, by name. These take precedence over the disk.
        directory: The directory that the names of other referenced files are relative to. None disables disk access.
        root: No file outside this directory is read. It defaults to `directory`.
        confined: If False, files outside `root` may be read too.

    Raises:
        InputError: A referenced file cannot be read, or the spec is invalid.
    """
    resolver = FileResolver(files, directory, allowed_root=(root or directory) if confined else None)
    return _build_document(text, file, tuple(overrides), resolver)


def dump_spec(spec: Spec) -> str:
    """Returns YAML that loads to an equal spec, with the problem in short form and all method options explicit."""
    data = spec.model_dump(mode="json", exclude_none=True)
    data |= {"problem": _to_short_form(spec.problem), "sweep": spec.sweep}
    if not spec.sweep:
        del data["sweep"]
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = _DUMP_LINE_WIDTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump(data, stream)
    return stream.getvalue()


def _to_short_form(value: Any) -> Any:
    """Converts schema objects to built-in containers, omitting options that equal their defaults."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        options = {key: _to_short_form(item) for key, item in value if key == "kind" or item != fields[key].default}
        return options.popitem()[1] if list(options) in (["name"], ["equation"]) else options
    if isinstance(value, dict):
        return {key: _to_short_form(item) for key, item in value.items()}
    return [_to_short_form(item) for item in value] if isinstance(value, (list, tuple)) else value


def _build_document(text: str, file: str, overrides: tuple[str, ...], resolver: FileResolver) -> Document:
    files: dict[str, bytes] = {}
    root = _parse_spec(text, file)
    problem_resolver = resolver
    for path, value in map(parse_override, overrides):
        if path == ("problem",):
            problem_resolver = resolver
        elif path[0] == "problem":
            problem_resolver = _resolve_includes(root, problem_resolver, files)
        root = apply_override(root, path, value)
    problem_resolver = _resolve_includes(root, problem_resolver, files)
    root.value.setdefault("name", root.with_value(PurePath(file).stem[:MAX_LABEL_LENGTH] or "spec"))
    spec = validate_tree(root)

    for loc, name in _list_referenced_files(spec):
        if name not in files:
            files[name] = problem_resolver.read(root.find_nearest(("problem", *loc)).with_value(name), MAX_TABLE_BYTES)
    return Document(spec, text, file, overrides, files, root, resolver.paths)


def _list_referenced_files(spec: Spec) -> list[tuple[KeyPath, str]]:
    """Returns the key path below `problem` and the file name of each data or mesh file that the spec references."""
    entries: list[tuple[KeyPath, str]] = [
        (("data", index, "file"), data_set.file) for index, data_set in enumerate(spec.problem.data)
    ]
    entries += [(("tables", name, "file"), table.file) for name, table in spec.problem.tables.items()]
    shapes = spec.problem.shapes.items()
    entries += [(("shapes", name, "file"), shape.file) for name, shape in shapes if isinstance(shape, Mesh)]
    if spec.problem.reference and spec.problem.reference.file:
        entries.append((("reference", "file"), spec.problem.reference.file))
    return entries


def _parse_spec(text: str, file: str) -> Node:
    root = parse_yaml_tree(text, file)
    if not isinstance(root.value, dict):
        cause = "The spec is empty." if root.value is None else "This is not a spec."
        raise root.make_error(
            f"{cause} A spec starts with `problem:`, with `domain`, `fields` and `equations` under it."
        )
    return normalize_node(root)


def _resolve_includes(root: Node, resolver: FileResolver, files: dict[str, bytes]) -> FileResolver:
    """Replaces a `problem` that names another spec or an example with that spec's problem.

    Modifies `root`, and adds each included spec to `files`.

    Returns:
        The resolver for the files that the resulting problem references.
    """
    for _ in range(MAX_INCLUDE_DEPTH + 1):
        node = root.get_child("problem")
        if node is None or not isinstance(node.value, str):
            return resolver
        name = node.value
        if name not in resolver.provided_files and "." not in name and (example := find_examples().get(name)):
            resolver = replace(resolver, directory=example.path.parent, allowed_root=example.path.parent)
            node = node.with_value(example.path.name)
        files[name] = resolver.read(node, MAX_SPEC_BYTES)
        problem = _parse_spec(decode_spec_text(files[name], name), name).get_child("problem")
        if problem is None:
            raise node.make_error(f"{quote_text(name)} has no `problem`.")
        root.value["problem"] = problem
        resolver = resolver.relative_to_file(name)
    message = f"`problem` includes are circular, or nested more than {MAX_INCLUDE_DEPTH} levels deep."
    raise root.find_nearest(("problem",)).make_error(message)
