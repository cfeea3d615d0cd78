"""Validates a tree against the schema, and converts pydantic errors to diagnostics."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pinnspec.errors import InputError
from pinnspec.spec.base import Section
from pinnspec.spec.message_formatting import format_choices, format_list, format_suggestion, quote_text
from pinnspec.spec.normalization import NodePath
from pinnspec.spec.schema import Spec
from pinnspec.spec.yaml_tree import Node

_MAX_DIAGNOSTICS = 20
_EXPECTED_TYPES = {
    "dict_type": "keys with values, as in `key: value`",
    "model_type": "keys with values, as in `key: value`",
    "model_attributes_type": "keys with values, as in `key: value`",
    "list_type": "a list",
    "string_type": "text",
    "float_type": "a number",
    "float_parsing": "a number",
    "int_type": "an integer",
    "int_parsing": "an integer",
    "int_from_float": "an integer",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}
_EXPECTED_FORMS: dict[NodePath, str] = {
    ("problem", "domain"): "coordinates with bounds, as in `x: [0, 1]`",
    ("problem", "periodic"): "coordinates, as in `periodic: [x]`",
    ("problem", "define"): "names with values, as in `D: 0.1`",
    ("problem", "parameters"): "names with ranges, as in `nu: {range: [0, 1]}`",
    ("problem", "unknowns"): "names with initial values, as in `D: {initial: 0.1}`",
    ("problem", "conditions"): "locations with equations, as in `x = 0: u = 1`",
    ("problem", "reference"): "`exact`, `file` or `solver`, as in `exact: {u: sin(x)}`",
    ("problem", "reference", "exact"): "fields with formulas, as in `u: sin(x)`",
}
"""The expected form of each section, shown when its value has the wrong type."""


def validate_tree(root: Node) -> Spec:
    """Returns the validated spec, or raises an InputError with one diagnostic per error."""
    try:
        return Spec.model_validate(root.to_builtin())
    except ValidationError as validation_error:
        errors = validation_error.errors(include_url=False)[: 5 * _MAX_DIAGNOSTICS]
    errors_by_path: dict[NodePath, ErrorDetails] = {}
    for error in errors:
        errors_by_path.setdefault(_get_source_path(root, error), error)
    # A union reports an error for each alternative. Keep the deepest, which is the intended alternative.
    ancestor_paths = {path[:depth] for path in errors_by_path for depth in range(len(path))}
    diagnostics = [
        root.find_nearest(path).make_diagnostic(_format_error(path, error))
        for path, error in sorted(errors_by_path.items(), key=lambda item: item[1]["type"] == "missing")
        if path not in ancestor_paths
    ]
    raise InputError(*diagnostics[:_MAX_DIAGNOSTICS])


def _get_source_path(root: Node, error: ErrorDetails) -> NodePath:
    """Returns the error's path in the source text: without union tags and without keys implied by short forms."""
    path = []
    node = root
    for part in error["loc"]:
        if child := node.get_child(part):
            path.append(part)
            node = child
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _format_error(path: NodePath, error: ErrorDetails) -> str:
    error_type = error["type"]
    value = error["input"]
    context = error.get("ctx", {})
    name = quote_text(".".join(map(str, path)))
    if error_type == "extra_forbidden":
        return _format_unknown_key(path, error)
    if error_type == "missing":
        return f"{name} is missing."
    if error_type == "union_tag_not_found" or (error_type == "union_tag_invalid" and not _has_kind(value)):
        return f"{name} needs a `kind`.{format_choices('', _list_kinds(_find_sections(error['loc'])))}"
    if error_type == "union_tag_invalid":
        valid_kinds = _extract_quoted_words(context["expected_tags"])
        return f"{name} has no kind {quote_text(context['tag'])}.{format_choices(context['tag'], valid_kinds)}"
    if error_type == "literal_error":
        return (
            f"{name} cannot be {quote_text(value)}.{format_choices(value, _extract_quoted_words(context['expected']))}"
        )
    if error_type == "string_pattern_mismatch":
        return f"{name} cannot be {quote_text(value)}. Use `auto`, `cpu`, `cuda` or `cuda:N`."
    if error_type == "too_short":
        return f"{name} needs at least {context['min_length']} {'entry' if context['min_length'] == 1 else 'entries'}."
    if error_type == "too_long":
        return f"{name} may have at most {context['max_length']} entries."
    cause = str(context.get("error", error["msg"]))
    if error_type in _EXPECTED_TYPES:
        cause = f"expected {_EXPECTED_FORMS.get(path, _EXPECTED_TYPES[error_type])}"
    actual_clause = (
        "" if isinstance(value, (dict, list)) else f" (got {'nothing' if value is None else quote_text(value)})"
    )
    return f"{name}: {cause.replace('Input should be', 'expected a value')}{actual_clause}."


def _has_kind(value: Any) -> bool:
    return isinstance(value, dict) and "kind" in value


def _extract_quoted_words(text: str) -> list[str]:
    return re.findall(r"'([^']*)'", text)


def _list_kinds(sections: list[type[Section]]) -> list[str]:
    kinds = (section.model_fields["kind"].default for section in sections if "kind" in section.model_fields)
    return list(dict.fromkeys(kinds))


def _format_unknown_key(path: NodePath, error: ErrorDetails) -> str:
    key = str(path[-1])
    loc = error["loc"][:-1]
    parent_clause = f" in {quote_text('.'.join(map(str, path[:-1])))}" if len(path) > 1 else ""
    prefix = f"Unknown key {quote_text(key)}{parent_clause}."
    if ":" in key:
        return f"{prefix} Put a space after the colon."
    if kinds := _list_kinds([section for section in _find_sections(loc[:-1]) if key in section.model_fields]):
        return f"{prefix} It is an option of the kind {format_list(kinds, 'or')}."
    valid_keys = list(dict.fromkeys(name for section in _find_sections(loc) for name in section.model_fields))
    parent_keys = [
        parent_key
        for parent_key in Spec.model_fields
        if any(key in kind.model_fields for kind in _find_sections((parent_key,)))
    ]
    if key in Spec.model_fields and not format_suggestion(key, valid_keys):
        return f"{prefix} It belongs at the top level, with no indentation."
    if parent_keys and len(path) <= 2:
        return f"{prefix} It belongs under {format_list(parent_keys, 'or')}."
    return prefix + format_choices(key, valid_keys)


def _find_sections(loc: tuple[str | int, ...]) -> list[type[Section]]:
    """Returns the section classes that the value at a pydantic error location may have."""
    sections: list[type[Section]] = [Spec]
    for part in loc:
        fields = [section.model_fields[part] for section in sections if part in section.model_fields]
        inner = [section for field in fields for section in _iterate_section_types(field.annotation)]
        sections = inner or [section for section in sections if _list_kinds([section]) == [part]] or sections
    return sections


def _iterate_section_types(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _iterate_section_types(argument)
