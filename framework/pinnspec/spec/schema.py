"""The top-level schema of a spec."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from pinnspec.spec.base import Integer, Section
from pinnspec.spec.methods import AnyModel, AnyPoints, AnyTasks, Model, Points, Tasks
from pinnspec.spec.problem import Label, Problem
from pinnspec.spec.training import Training

MAX_VARIANTS = 10_000


def _validate_variant_count(sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
    if math.prod(map(len, sweep.values())) > MAX_VARIANTS:
        raise ValueError(f"a sweep may have at most {MAX_VARIANTS:,} combinations")
    return sweep


class Spec(Section):
    """A problem, and how to solve it."""

    name: Label = "spec"
    """The name under which runs are listed. Default: the file's stem."""
    problem: Problem
    """The problem, or the path of a spec or the name of a bundled example whose problem is used."""
    model: AnyModel = Model()
    """The model that represents the solution."""
    tasks: AnyTasks = Tasks()
    """How training effort is distributed over the tasks of a family."""
    points: AnyPoints = Points()
    """How collocation points are sampled."""
    training: Training = Training()
    """The optimizer, device and limits of training."""
    seed: Annotated[Integer, Field(ge=0, lt=2**32)] = 0
    """The seed of all random number generators."""
    sweep: Annotated[dict[str, Annotated[list[Any], Field(min_length=1)]], AfterValidator(_validate_variant_count)] = (
        Field(default={})
    )
    """Dotted keys, each with a list of values. `pinnspec sweep` runs every combination."""


def build_json_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a spec file, for editors. It allows the short forms that normalization expands."""
    schema = Spec.model_json_schema()
    string_form_entries = [schema["properties"][key] for key in ("problem", "model", "tasks", "points")]
    for entry in string_form_entries:
        forms = {key: entry.pop(key) for key in ("$ref", "oneOf") if key in entry}
        entry["anyOf"] = [*forms.get("oneOf", [forms]), {"type": "string"}]
    optimizer = schema["$defs"]["Training"]["properties"]["optimizer"]["anyOf"]
    optimizer[1]["items"] = {"anyOf": [optimizer[1]["items"], {"type": "string"}]}
    optimizer.append({"type": "string"})
    return schema
