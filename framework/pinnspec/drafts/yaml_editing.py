"""Changes to a spec's text that leave its comments, its layout and its other values as they were typed."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml import YAML, nodes

from pinnspec.errors import InputError
from pinnspec.spec.normalization import normalize_key, normalize_node
from pinnspec.spec.overrides import apply_override, parse_override
from pinnspec.spec.yaml_tree import parse_yaml_tree

KeyPath = tuple[str | int, ...]

_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_DELETED = object()


def parse_values(text: str) -> dict[str, Any]:
    """Returns the normalized values of a spec's text, without empty mappings."""
    return _drop_empty_mappings(normalize_node(parse_yaml_tree(text, "")).to_builtin())


def write_override(text: str, override: str) -> str:
    """Returns `text` with `KEY=VALUE` written into it, with the effect that `--set` would have."""
    tree = apply_override(normalize_node(parse_yaml_tree(text, "")), *parse_override(override))
    return write_values(text, _drop_empty_mappings(tree.to_builtin()))


def write_values(text: str, expected: dict[str, Any]) -> str:
    """Returns `text` edited so that `parse_values` returns `expected`.

    The smallest edit that gives that result is used: of the changed values, or else of their ancestors. Anchors can
    defeat all of these, and then the whole text is written anew, under its comments.
    """
    changed_paths = list(_find_changed_paths(parse_values(text), expected, ()))
    for depth in range(max(map(len, changed_paths), default=1), 0, -1):
        with contextlib.suppress(InputError):
            edited = text
            for path in dict.fromkeys(path[:depth] for path in changed_paths):
                edited = _write_path(edited, path, expected)
            if parse_values(edited) == expected:
                return edited
    lines = [*_COMMENT.findall(text), *(_format_entry(key, value) for key, value in expected.items())]
    return "\n".join(lines) + "\n"


def replace_scalars(text: str, replacements: Mapping[str, str]) -> str:
    """Returns `text` with every value that equals a key of `replacements` replaced."""
    spans = {
        (node.start_mark.index, node.end_mark.index): replacements[node.value]
        for node in _iterate_scalars(_compose_nodes(text))
        if node.value in replacements
    }
    for (start, end), value in sorted(spans.items(), reverse=True):
        text = text[:start] + _format_value(value) + text[end:]
    return text


def copy_section(text: str, source_text: str, section: str) -> str:
    """Returns `text` with its top-level `section` replaced by that of `source_text`, comments included."""
    expected = parse_values(text) | {section: parse_values(source_text)[section]}
    key, value = _find_entry(_compose_nodes(text), section, ())
    source_key, source_value = _find_entry(_compose_nodes(source_text), section, ())
    if key is not None and source_key is not None:
        copied = source_text[source_key.start_mark.index : _find_line_end(source_text, _find_end(source_value))]
        with contextlib.suppress(InputError):
            edited = text[: key.start_mark.index] + copied + text[_find_end(value) :]
            if parse_values(edited) == expected:
                return edited
    return write_values(text, expected)


def _drop_empty_mappings(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: pruned for key, item in value.items() if (pruned := _drop_empty_mappings(item)) != {}}


def _find_changed_paths(old: Any, new: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            yield from _find_changed_paths(old.get(key, _DELETED), new.get(key, _DELETED), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            yield from _find_changed_paths(old_item, new_item, (*path, index))
    elif old != new:
        yield path


def _get_value(values: Any, path: KeyPath) -> Any:
    try:
        for part in path:
            values = values[part]
    except (LookupError, TypeError):
        return _DELETED
    return values


def _compose_nodes(text: str) -> Any:
    parse_yaml_tree(text, "")  # Enforces the limits on size and nesting, and translates syntax errors.
    with warnings.catch_warnings(action="ignore"):
        return YAML(typ="safe", pure=True).compose(text.replace("\N{NO-BREAK SPACE}", " "))


def _iterate_scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, nodes.ScalarNode):
        yield node
    else:
        for child in node.value:
            yield from _iterate_scalars(child[1] if isinstance(node, nodes.MappingNode) else child)


def _find_entry(node: Any, part: str | int, parent_path: KeyPath) -> tuple[Any, Any]:
    """Returns the key node and the value node of a child. A list item has no key; a missing child has neither."""
    if isinstance(node, nodes.SequenceNode) and isinstance(part, int) and part < len(node.value):
        return None, node.value[part]
    if isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            if normalize_key(key.value, parent_path) == part:
                return key, value
    return None, None


def _write_path(text: str, path: KeyPath, expected: dict[str, Any]) -> str:
    """Makes the text at `path` agree with `expected`. A short form on the way is replaced as a whole."""
    key = parent = None
    node = _compose_nodes(text)
    for depth, part in enumerate(path):
        child_key, child = _find_entry(node, part, path[:depth])
        if child is not None:
            parent, key, node = node, child_key, child
        elif isinstance(node, nodes.MappingNode) and isinstance(part, str):
            value = _get_value(expected, path[: depth + 1])
            return text if value is _DELETED else _insert_entry(text, node, part, value)
        else:
            path = path[:depth]
            break
    value = _get_value(expected, path)
    if value is _DELETED:
        return text if key is None else _delete_entry(text, parent, key, node)
    if isinstance(node, nodes.ScalarNode) and isinstance(value, dict) and list(value) == ["kind"]:
        value = value["kind"]
    if key is None or not (_is_block(node) or node.value == ""):
        return text[: node.start_mark.index] + _format_value(value) + text[_find_end(node) :]
    start = key.start_mark.index
    end = _find_end(node) if node.value else text.index(":", key.end_mark.index) + 1
    comments = "".join(f"{comment}\n{' ' * key.start_mark.column}" for comment in _COMMENT.findall(text[start:end]))
    return text[:start] + comments + _format_entry(key.value, value) + text[end:]


def _insert_entry(text: str, mapping: Any, key: str, value: Any) -> str:
    entry = _format_entry(key, value)
    if mapping.flow_style:
        position = _find_end(mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
        return text[:position] + ", " * bool(mapping.value) + entry + text[position:]
    position = _find_line_end(text, _find_end(mapping))
    indentation = " " * mapping.value[0][0].start_mark.column
    newline = "\r\n" if "\r\n" in text else "\n"
    return text[:position] + newline + indentation + entry + (text[position:] or newline)


def _delete_entry(text: str, mapping: Any, key: Any, value: Any) -> str:
    start = key.start_mark.index
    end = _find_end(value)
    if mapping.flow_style:
        if separator := re.match(r"\s*,[ \t]*", text[end:]):
            return text[:start] + text[end + separator.end() :]
        return re.sub(r",\s*$", "", text[:start]) + text[end:]
    line_start = text.rfind("\n", 0, start) + 1
    end = _find_line_end(text, end)
    comments = [" " * key.start_mark.column + comment + "\n" for comment in _COMMENT.findall(text[start:end])]
    return text[:line_start] + "".join(comments) + text[end:].removeprefix("\r").removeprefix("\n")


def _is_block(node: Any) -> bool:
    return isinstance(node, nodes.CollectionNode) and not node.flow_style


def _find_end(node: Any) -> int:
    """Returns the index after a node's last value. The end mark of a block collection lies after any comments."""
    while _is_block(node):
        node = node.value[-1][1] if isinstance(node, nodes.MappingNode) else node.value[-1]
    return node.end_mark.index


def _find_line_end(text: str, index: int) -> int:
    if text[index - 1] == "\n":  # A block scalar ends after its line break.
        return index - 1
    match = re.compile(r"\r?\n").search(text, index)
    return match.start() if match else len(text)


def _format_entry(key: str, value: Any) -> str:
    return f"{_format_value(key)}: {_format_value(value)}"


def _format_value(value: Any) -> str:
    """Returns flow-style YAML on one line. Text is quoted unless it is safe both in and outside brackets."""
    if isinstance(value, dict):
        return "{" + ", ".join(_format_entry(key, item) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    if isinstance(value, str) and value.isprintable() and not re.search(r"[,:#\[\]{}]", value):
        with contextlib.suppress(InputError):
            if parse_yaml_tree(value, "").value == value:
                return value
    return json.dumps(value, ensure_ascii=False)
