"""Specs and overrides in the forms that the Python API accepts."""

import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pinnspec.errors import InputError
from pinnspec.spec.document import Document, load, load_text
from pinnspec.spec.yaml_tree import MAX_DEPTH

_DUMP_LINE_WIDTH = 10_000


def load_python_input(spec: str | Path | Mapping[str, Any], overrides: Mapping[str, Any] | Iterable[str]) -> Document:
    """Loads a path, an example's name, YAML text or a dict. Text and dicts name files from the working directory."""
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={json.dumps(_to_builtin(value), ensure_ascii=False)}" for key, value in overrides.items()]
    overrides = (overrides,) if isinstance(overrides, str) else tuple(overrides)
    if isinstance(spec, Mapping):
        text = _dump_yaml(_to_builtin(spec))
    elif isinstance(spec, str) and _is_yaml_text(spec):
        text = spec
    elif isinstance(spec, str | os.PathLike):
        return load(spec, overrides)
    else:
        raise InputError(f"spec must be a path, an example's name, YAML text or a dict, not {type(spec).__name__}")
    return load_text(text, overrides=overrides, directory=Path.cwd(), confined=False)


def _is_yaml_text(spec: str) -> bool:
    return ("\n" in spec or ": " in spec or spec.startswith("{")) and not os.path.isfile(spec)  # noqa: PTH113


def _dump_yaml(values: Mapping[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = _DUMP_LINE_WIDTH
    stream = io.StringIO()
    yaml.dump(values, stream)
    return stream.getvalue()


def _to_builtin(value: Any, depth: int = 0) -> Any:
    """Converts NumPy values, tuples and ranges to built-in ones, and anything else, such as a path, to a string."""
    if depth > MAX_DEPTH:
        raise InputError(f"the spec is nested more than {MAX_DEPTH} levels deep, or contains itself")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _to_builtin(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_builtin(item, depth + 1) for item in value]
    if callable(value) and not hasattr(value, "free_symbols"):  # A SymPy expression prints as an expression.
        raise InputError(f"a spec cannot contain the Python function {value!r}; write it as an expression in a string")
    return value if value is None or isinstance(value, bool | int | float) else str(value)
