"""Normalization of a spec's alternative spellings and short forms to the schema's form, preserving line numbers."""

import re
from typing import Any

from pinnspec.spec.methods import MODELS, OPTIMIZERS, POINT_SAMPLERS, TASK_SAMPLERS
from pinnspec.spec.yaml_tree import Node, add_entry

NodePath = tuple[str | int, ...]

METHOD_SECTIONS: dict[NodePath, dict[str, Any]] = {
    ("model",): MODELS,
    ("tasks",): TASK_SAMPLERS,
    ("points",): POINT_SAMPLERS,
    ("training", "optimizer"): OPTIMIZERS,
}
"""The sections that select a method, each with its option classes by kind."""

_USER_KEYED_SECTIONS: set[NodePath] = {("problem", "reference", "exact"), ("sweep",)}
_USER_KEYED_SECTIONS |= {
    ("problem", key)
    for key in ("domain", "shapes", "define", "tables", "parameters", "unknowns", "conditions", "outputs")
}
"""Mappings with user-defined keys."""
_ENUM_PATHS = {("coordinates",), ("shapes", "kind"), ("parameters", "scale"), ("tables", "interpolation")}
"""The enumerated values below `problem`, without the user-defined key."""
_KEY_ALIASES = {"centre": "center", "optimiser": "optimizer", "maximum": "max", "minimum": "min"}
_NAME_LIST_SECTIONS = {("problem", "fields"), ("problem", "periodic")}


def normalize_key(key: str, parent: NodePath) -> str:
    """Returns `key` in the schema's spelling. User-defined keys keep their letter case."""
    if _is_user_keyed(parent):
        return key.strip()
    key = re.sub(r"[- ]", "_", key.strip().lower())
    return _KEY_ALIASES.get(key, key)


def normalize_node(node: Node, path: NodePath = ()) -> Node:
    """Returns the normalized form of `node`, which is located at `path`. Idempotent."""
    if path == ("sweep",) and isinstance(node.value, dict):
        return node.with_value(_flatten_sweep(node, ""))
    if path[:1] == ("sweep",):
        return node
    node = _normalize_structure(node, path)
    if isinstance(node.value, list):
        return node.with_value([normalize_node(item, (*path, index)) for index, item in enumerate(node.value)])
    if isinstance(node.value, dict):
        entries: dict[str, Node] = {}
        for source_key, child in node.value.items():
            key = normalize_key(source_key, path)
            if child.value is not None or _is_user_keyed(path) or not key.isidentifier():
                add_entry(entries, key, normalize_node(child, (*path, key)))
        return node.with_value(entries)
    return node.with_value(_normalize_enum_value(node.value, path)) if isinstance(node.value, str) else node


def _normalize_structure(node: Node, path: NodePath) -> Node:
    value = node.value
    if isinstance(value, str) and _get_method_kinds(path):
        return node.with_value({"kind": node})
    if isinstance(value, str) and (
        path in _NAME_LIST_SECTIONS or path[:2] + path[3:] == ("problem", "fields", "depends")
    ):
        return node.with_value([node.with_value(name) for name in value.replace(",", " ").split()])
    if path == ("problem", "fields") and _is_mapping_without(value, "name"):
        return node.with_value([_make_named_entry(child, name, "constraint") for name, child in value.items()])
    if path == ("problem", "equations") and _is_mapping_without(value, "equation"):
        return node.with_value([_make_named_entry(child, name, "equation") for name, child in value.items()])
    if path in _USER_KEYED_SECTIONS and isinstance(value, list) and all(isinstance(item.value, dict) for item in value):
        entries: dict[str, Node] = {}
        for item in value:
            for key, child in item.value.items():
                add_entry(entries, key, child, is_location=path[-1] == "conditions")
        return node.with_value(entries)
    return node


def _is_user_keyed(path: NodePath) -> bool:
    return path in _USER_KEYED_SECTIONS or (len(path) > 2 and path[0] == "problem" and path[-1] == "columns")


def _is_mapping_without(value: Any, key: str) -> bool:
    return isinstance(value, dict) and key not in map(str.lower, value)


def _make_named_entry(node: Node, name: str, main_key: str) -> Node:
    """Converts `name: options` to `{name: name, options}`. A scalar becomes the value of `main_key`."""
    options = node.value if isinstance(node.value, dict) else {main_key: node}
    return node.with_value({"name": node.with_value(name), **options})


def _get_method_kinds(path: NodePath) -> dict[str, Any]:
    """Returns the option classes by kind at `path`. List indices are ignored, so optimizer stages match too."""
    return METHOD_SECTIONS.get(tuple(part for part in path if isinstance(part, str)), {})


def _normalize_enum_value(text: str, path: NodePath) -> str:
    """Returns the schema's spelling of an enumerated value. Other text is returned unchanged."""
    if path[:1] == ("problem",):
        is_enum = path[1:2] + path[3:] in _ENUM_PATHS and len(path) != 3
        if path == ("problem", "reference", "solver") or path[1:2] + path[3:] == ("parameters", "kind"):
            return re.sub(r"[_ ]", "-", text.lower())
        return text.lower() if is_enum else text
    if len(path) < 2:
        return text
    kinds = _get_method_kinds(path[:-1]) if path[-1] == "kind" else {}
    return next((kind for kind in kinds if _strip_separators(kind) == _strip_separators(text)), text.lower())


def _strip_separators(text: str) -> str:
    return re.sub(r"[-_ ]", "", text.lower())


def _flatten_sweep(node: Node, prefix: str) -> dict[str, Node]:
    """Converts nested keys to dotted keys, and wraps a scalar value in a list."""
    entries: dict[str, Node] = {}
    for key, child in node.value.items():
        if isinstance(child.value, dict):
            flattened = _flatten_sweep(child, f"{prefix}{key}.")
        else:
            flattened = {prefix + key: child if isinstance(child.value, list) else child.with_value([child])}
        for dotted_key, values in flattened.items():
            add_entry(entries, dotted_key, values)
    return entries
