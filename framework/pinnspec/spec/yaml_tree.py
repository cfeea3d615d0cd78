"""A YAML tree in which every node records its source file and line."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from pinnspec.errors import Diagnostic, InputError
from pinnspec.spec.message_formatting import quote_text

MAX_CHARACTERS = 100_000
MAX_DEPTH = 16
MAX_VALUES = 5_000
"""Keys and values, counted with aliases expanded."""

KeyPath = Sequence[str | int]
"""The keys and list indices from the root to a value."""

_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_CONVERTED_TAGS = {_STANDARD_TAG_PREFIX + tag for tag in ("null", "bool", "int", "float")}
_TEXT_TAGS = {_STANDARD_TAG_PREFIX + tag for tag in ("str", "timestamp", "value", "merge")}
_TOO_MANY_VALUES_MESSAGE = f"The spec is too large: the limit is {MAX_VALUES:,} values, with aliases expanded."
_TOO_DEEP_MESSAGE = f"The spec is nested more than {MAX_DEPTH} levels deep, or an alias refers to itself."


@dataclass
class Node:
    """A scalar, a list of nodes or a dict of nodes. `line` is 1-based, and for a dict value it is the key's line."""

    value: Any
    file: str
    line: int

    def with_value(self, value: Any) -> "Node":
        """Returns a node with the same source location and the given value."""
        return replace(self, value=value)

    def to_builtin(self) -> Any:
        """Returns the value as built-in containers, without source locations."""
        if isinstance(self.value, dict):
            return {key: child.to_builtin() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.to_builtin() for child in self.value]
        return self.value

    def get_child(self, part: str | int) -> "Node | None":
        if isinstance(self.value, list) and isinstance(part, int) and 0 <= part < len(self.value):
            return self.value[part]
        return self.value.get(part) if isinstance(self.value, dict) else None

    def find_nearest(self, loc: KeyPath) -> "Node":
        """Returns the node at `loc`, skipping components that are absent from the file, as in short forms."""
        node = self
        for part in loc:
            node = node.get_child(part) or node
        return node

    def make_diagnostic(self, message: str) -> Diagnostic:
        return Diagnostic(self.file, self.line, message)

    def make_error(self, message: str) -> InputError:
        return InputError(self.make_diagnostic(message))


def parse_yaml_tree(text: str, file: str, *, has_line_numbers: bool = True) -> Node:
    """Parses YAML within the size and depth limits. Without `has_line_numbers`, every node has line 0."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # Common in text copied from a web page.
    return _TreeParser(text, file, has_line_numbers).read()


class _CountingComposer(Composer):
    """Aborts parsing as soon as the text exceeds `MAX_VALUES` nodes."""

    node_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.node_count += 1
        if self.node_count > MAX_VALUES:
            raise OverflowError
        return super().compose_node(parent, index)


class _TreeParser:
    def __init__(self, text: str, file: str, has_line_numbers: bool) -> None:
        self._text = text
        self._file = file
        self._has_line_numbers = has_line_numbers
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Composer = _CountingComposer
        self._yaml.max_depth = MAX_DEPTH
        self._value_count = 0

    def read(self) -> Node:
        if len(self._text) > MAX_CHARACTERS:
            raise self._make_node(None, 0).make_error(
                f"The spec is too large: the limit is {MAX_CHARACTERS:,} characters."
            )
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self._yaml.compose(self._text)
        except OverflowError:
            raise self._make_node(None, 0).make_error(_TOO_MANY_VALUES_MESSAGE) from None
        except MarkedYAMLError as error:
            raise self._make_syntax_error(error) from None
        except ReaderError as error:
            error_node = self._make_node(None, self._text.count("\n", 0, error.position))
            raise error_node.make_error(
                f"The character U+{error.character:04X} cannot be in a spec. Save it as UTF-8."
            ) from None
        except (YAMLError, ValueError, AssertionError) as error:  # The last two are for directives and escapes.
            raise self._make_node(None, 0).make_error(f"This is not valid YAML: {quote_text(error)}.") from None
        return self._make_node(None, 0) if root is None else self._convert_node(root, root.start_mark.line, ())

    def _make_node(self, value: Any, line_index: int) -> Node:
        return Node(value, self._file, line_index + 1 if self._has_line_numbers else 0)

    def _make_syntax_error(self, error: MarkedYAMLError) -> InputError:
        context = error.context or ""
        starts_at_context = any(word in context for word in ("flow", "quoted", "simple key"))
        mark = (error.context_mark if starts_at_context else error.problem_mark) or error.problem_mark
        lines = self._text.split("\n")
        line_index = min(mark.line, len(lines) - 1) if mark else 0
        if isinstance(error, MaxDepthExceededError):
            return self._make_node(None, line_index).make_error(_TOO_DEEP_MESSAGE)
        if "\t" in lines[line_index]:
            hint = "Use spaces, not tabs."
        elif "flow" in context:
            hint = "Close each bracket, and quote an expression that contains a comma or a square bracket."
        else:
            hint = (
                "Check the indentation and the space after each colon, quote text that starts with [, {, * or |, "
                "and put # before a title or any other line that is not part of the spec."
            )
        return self._make_node(None, line_index).make_error(f"This is not valid YAML ({error.problem}). {hint}")

    def _convert_node(self, source: Any, line_index: int, path: tuple[str, ...]) -> Node:
        node = self._make_node(None, line_index)
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            raise node.make_error(_TOO_MANY_VALUES_MESSAGE)
        if len(path) > MAX_DEPTH:
            raise node.make_error(_TOO_DEEP_MESSAGE)
        if isinstance(source, nodes.ScalarNode):
            return node.with_value(self._convert_scalar(source, node))
        if isinstance(source, nodes.SequenceNode):
            self._reject_split_expression(source, source.value)
            return node.with_value(
                [self._convert_node(item, item.start_mark.line, (*path, "")) for item in source.value]
            )
        self._reject_split_expression(source, [part for pair in source.value for part in pair])
        return node.with_value(self._convert_mapping(source, path))

    def _convert_scalar(self, source: nodes.ScalarNode, node: Node) -> Any:
        if source.tag in _TEXT_TAGS:
            return source.value
        if source.tag not in _CONVERTED_TAGS:
            raise node.make_error(f"The YAML tag {quote_text(source.tag)} is not supported in a spec.")
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._yaml.constructor.construct_object(source)
        except (ValueError, LookupError):
            raise node.make_error(f"{quote_text(source.value)} is not a valid number, or is too large.") from None

    def _convert_mapping(self, source: nodes.MappingNode, path: tuple[str, ...]) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in source.value:
            if not isinstance(key, nodes.ScalarNode):
                raise self._make_node(None, key.start_mark.line).make_error("A key must be plain text. Quote it.")
            child = self._convert_node(value, key.start_mark.line, (*path, key.value))
            if key.tag != _STANDARD_TAG_PREFIX + "merge":
                add_entry(entries, key.value, child, is_location=bool(path) and path[-1].lower() == "conditions")
                continue
            for base in child.value if isinstance(child.value, list) else [child]:
                if not isinstance(base.value, dict):
                    raise child.make_error("`<<` takes a mapping or a list of mappings.")
                merged = base.value | merged
        return merged | entries

    def _reject_split_expression(self, collection: nodes.CollectionNode, parts: list[nodes.Node]) -> None:
        """Raises if YAML's flow style has split an expression such as `max(x, 0)` at its comma."""
        for part in parts[:-1] if collection.flow_style else []:
            if isinstance(part, nodes.ScalarNode) and not part.style and part.value.count("(") > part.value.count(")"):
                raise self._make_node(None, part.start_mark.line).make_error(
                    f"{quote_text(part.value)} has an unclosed parenthesis. Inside [...] or {{...}} a comma "
                    "ends an entry, so put quotes around an expression that contains one."
                )


def add_entry(entries: dict[str, Node], key: str, node: Node, *, is_location: bool = False) -> None:
    """Adds `key` to `entries`, and raises an InputError if it is a duplicate."""
    if key in entries:
        first_occurrence = f", first on line {entries[key].line}" if entries[key].line else ""
        hint = (
            "Write the location once, with a list of its conditions, as in [u = 0, u_x = 0]."
            if is_location
            else "Keep one."
        )
        raise node.make_error(f"{quote_text(key)} is given twice{first_occurrence}. {hint}")
    entries[key] = node
