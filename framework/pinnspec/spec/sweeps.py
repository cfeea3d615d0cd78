"""Expansion of a spec's `sweep` section into overrides."""

import itertools
import json
import re
from typing import Any

from pinnspec.spec.document import Document
from pinnspec.spec.overrides import parse_key_path, parse_override


def expand_sweep(document: Document) -> list[tuple[str, ...]]:
    """Returns the overrides of each combination, last key varying fastest. Keys set by `--set` are not swept."""
    overridden_paths = {parse_override(override)[0] for override in document.overrides}
    axes = [
        dict.fromkeys(f"{key}={_format_yaml_value(value)}" for value in values)
        for key, values in document.spec.sweep.items()
        if parse_key_path(key) not in overridden_paths
    ]
    return list(itertools.product(*axes))


def _format_yaml_value(value: Any) -> str:
    """Formats `value` as JSON, which is valid YAML, but leaves unambiguous words unquoted."""
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w.*/+-]*", value)
    if is_word and value.lower() not in ("true", "false", "null"):
        return value
    return json.dumps(value, ensure_ascii=False)
