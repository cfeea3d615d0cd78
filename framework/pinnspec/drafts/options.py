"""The methods that a spec can choose, and their options, as a form needs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, Literal

from pinnspec.spec import methods
from pinnspec.spec.base import Section
from pinnspec.spec.overrides import parse_key_path
from pinnspec.spec.schema import Spec
from pinnspec.spec.yaml_tree import parse_yaml_tree

OptionKind = Literal["choice", "integer", "number", "text"]

METHOD_KINDS: dict[str, Mapping[str, type[Section]]] = {
    "model": methods.MODELS,
    "tasks": methods.TASK_SAMPLERS,
    "points": methods.POINT_SAMPLERS,
    "training.optimizer": methods.OPTIMIZERS,
}
"""The options class of each kind of method, by the dotted key of its section."""


@dataclass(frozen=True)
class Option:
    """One option of a method. A `default` of None is chosen from the problem when the run starts."""

    name: str
    kind: OptionKind
    default: Any
    description: str
    choices: tuple[Any, ...] = ()


def list_options(section_class: type[Section]) -> list[Option]:
    """Returns the options other than `kind`. One that is neither a choice nor a number is entered as YAML text."""
    options = []
    for name, schema in _get_schema(section_class)["properties"].items():
        forms = [form for form in schema.get("anyOf", [schema]) if form.get("type") != "null"]
        form = forms[0] if len(forms) == 1 else {}
        choices_by_form = list(map(_list_choices, forms))
        choices = tuple(chain(*choices_by_form)) if all(choices_by_form) else ()
        is_numeric = form.get("type") in ("integer", "number")
        kind: OptionKind = "choice" if choices else form["type"] if is_numeric else "text"
        if name != "kind":
            default = section_class.model_fields[name].default
            options.append(Option(name, kind, default, schema.get("description", ""), choices))
    return options


def _list_choices(form: Mapping[str, Any]) -> tuple[Any, ...]:
    """Returns the values that a JSON Schema admits, or none if they are not enumerable."""
    if "const" in form:
        return (form["const"],)
    return (True, False) if form.get("type") == "boolean" else tuple(form.get("enum", ()))


_get_schema: Callable[[type[Section]], dict[str, Any]] = cache(lambda section_class: section_class.model_json_schema())


def find_swept_key(spec: Spec, key: str) -> str | None:
    """Returns the key of the sweep that overrides the dotted `key`, by setting it or a section that contains it."""
    path = parse_key_path(key)
    for swept_key in spec.sweep:
        swept_path = parse_key_path(swept_key)
        if path[: len(swept_path)] == swept_path:
            return swept_key
    return None


def parse_value(text: str) -> Any:
    """Parses one YAML value. Raises `InputError`."""
    return parse_yaml_tree(text, "").to_builtin()
