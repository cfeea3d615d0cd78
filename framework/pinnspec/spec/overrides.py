"""Parsing and application of `--set KEY=VALUE` overrides."""

import re

from pinnspec.errors import InputError
from pinnspec.spec.message_formatting import quote_text
from pinnspec.spec.normalization import METHOD_SECTIONS, NodePath, normalize_key, normalize_node
from pinnspec.spec.yaml_tree import MAX_DEPTH, Node, parse_yaml_tree

_SHORT_FORM_KEYS = {
    "parameters": "range",
    "unknowns": "initial",
    "fields": "name",
    "equations": "equation",
    "data": "file",
}
"""For each section of `problem`, the key that a short-form entry sets."""


def is_overridden(node: Node) -> bool:
    """Returns whether the node's value comes from an override instead of a file."""
    return node.line == 0


def parse_key_path(key: str) -> NodePath:
    """Splits a dotted key. `a[0]` equals `a.0`, and everything after `sweep.` is a single component."""
    path: NodePath = ()
    parts = re.sub(r"\[(\d+)\]", r".\1", key.strip()).split(".")
    for index, part in enumerate(parts):
        if path == ("sweep",):
            return (*path, ".".join(parts[index:]))
        path = (*path, int(part) if re.fullmatch("[0-9]{1,6}", part) else normalize_key(part, path))
    return path


def parse_override(text: str) -> tuple[NodePath, Node]:
    """Parses `KEY=VALUE` into the key's path and the value's YAML tree."""
    key, separator, value = text.partition("=")
    path = parse_key_path(key)
    if not separator or not value.strip() or "" in path or len(path) > MAX_DEPTH:
        raise InputError(f"--set takes KEY=VALUE, as in `training.steps=100` (got {quote_text(text)}).")
    return path, parse_yaml_tree(value.strip(), f"--set {key.strip()}", has_line_numbers=False)


def apply_override(root: Node, path: NodePath, value: Node) -> Node:
    """Sets `value` at `path` and returns the normalized tree. A null value deletes the key or list entry."""
    parent = root
    for depth in range(len(path)):
        _expand_short_form(parent, path[: depth + 1], value)
        if depth < len(path) - 1:
            if parent.get_child(path[depth]) is None:
                _set_child(parent, path[depth], value.with_value({}))
            parent = parent.value[path[depth]]
    if value.value is None:
        if parent.get_child(path[-1]) is not None:
            del parent.value[path[-1]]
        return root
    value = normalize_node(value, path)
    if path[-1] == "kind" and path[:-1] in METHOD_SECTIONS:
        _drop_unsupported_options(parent, METHOD_SECTIONS[path[:-1]], value)
    _set_child(parent, path[-1], value)
    return normalize_node(root)


def _set_child(parent: Node, key: str | int, child: Node) -> None:
    if isinstance(parent.value, list) and key == len(parent.value):
        parent.value.append(child)
    else:
        parent.value[key] = child


def _expand_short_form(parent: Node, path: NodePath, value: Node) -> None:
    """Converts `parent` to the container that the last component of `path` indexes. Errors point at `value`."""
    key = path[-1]
    parent_name = quote_text(".".join(map(str, path[:-1])))
    if isinstance(key, int) and len(path) > 1:
        if not isinstance(parent.value, list):
            parent.value = [parent.with_value(parent.value)] if parent.value not in ({}, None) else []
        if key > len(parent.value):
            raise value.make_error(
                f"{parent_name} has {len(parent.value)} entries, indexed from 0, so there is no entry {key}."
            )
    elif not isinstance(parent.value, dict):
        if len(path) == 4 and path[0] == "problem" and path[1] in _SHORT_FORM_KEYS:
            parent.value = {_SHORT_FORM_KEYS[str(path[1])]: parent.with_value(parent.value)}
        elif isinstance(parent.value, list):
            raise value.make_error(f"{parent_name} is a list. Select an entry by its index, starting from 0.")
        else:
            raise value.make_error(f"{parent_name} is a single value, and has no key {quote_text(key)}.")


def _drop_unsupported_options(section: Node, kinds: dict[str, type], new_kind: Node) -> None:
    """Removes the options that the file sets for its method kind and that `new_kind` does not have."""
    old_options, new_options = (
        getattr(kinds.get(str(kind.value)), "model_fields", {}) if kind else {}
        for kind in (section.get_child("kind"), new_kind)
    )
    section.value = {
        key: node
        for key, node in section.value.items()
        if key in new_options or key not in old_options or is_overridden(node)
    }
