"""The digests that identify a problem and a sweep in the store.

The hashed texts are part of the stored format: they are spelled out here, so that no Python name leaks into them. A
feature adds to a text only when a spec uses it.
"""

import hashlib
from typing import Any

from pydantic import BaseModel

from pinnspec.problem.problem import SpecProblem
from pinnspec.spec.schema import Spec
from pinnspec.symbolic.system import Term

_EQUATION_KEYS = "equation name weight"
_ALWAYS_HASHED_KEYS = {
    "": "name problem model tasks points training seed",
    "problem": "domain shapes region periodic fields define parameters unknowns equations conditions data reference",
    "problem.shapes": "kind center radius low high vertices",
    "problem.fields": "name depends constraint positive",
    "problem.parameters": "range scale train test",
    "problem.unknowns": "initial range",
    "problem.equations": _EQUATION_KEYS,
    "problem.conditions": _EQUATION_KEYS,
    "problem.data": "file name weight",
    "problem.reference": "exact file solver",
    "model": "kind width depth activation fourier max_width hidden hyper_activation latent penalty fine_tune "
    "fine_tune_steps basis basis_steps",
    "tasks": "kind rate every strategy prior score beta floor",
    "points": "kind count conditions grow power floor pool weighting refine strategy add share uniform warm_start "
    "source spacing_power steps learning_rate beta",
    "training": "optimizer steps max_seconds tolerance window device precision compile",
    "training.optimizer": "kind steps every damping corrections learning_rate warmup history",
}
"""The keys of stored format 1, by section. Any other key is hashed only where it differs from its default."""


def compute_fingerprint(problem: SpecProblem) -> str:
    """Returns a digest of the mathematics and the data, independent of the terms' layout, order, names and weights."""
    system = problem.system
    mathematics = (
        [(axis.symbol, axis.low, axis.high, axis.periodic) for axis in system.coordinates],
        [(parameter.symbol, parameter.low, parameter.high, parameter.test) for parameter in system.parameters],
        [(shape.name, shape.kind, shape.points, shape.radius) for shape in system.shapes],
        system.region,
        sorted(_format_term(term) for term in (*system.equations, *system.conditions)),
    )
    digest = hashlib.sha256(str(mathematics).encode())
    for table_digest in sorted(table.digest for table in system.tables):
        digest.update(table_digest.encode())
    if system.eigenvalue is not None:
        digest.update(f"eigenvalues {system.eigenvalue.count} {system.eigenvalue.near}".encode())
    for shape in system.shapes:
        if shape.mesh is not None:
            digest.update(shape.mesh.digest.encode())
    for data in problem.data:
        for array in (data.x, data.parameters, *data.values.values()):
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def compute_sweep_name(spec: Spec) -> str:
    """Returns the spec's name with a digest of all of it but `sweep`, so that values can be added to a sweep."""
    excluded = _find_unhashed_keys(spec, "") | {"sweep": True}
    digest = hashlib.sha256(spec.model_dump_json(exclude=excluded).encode())
    return f"{spec.name}-{digest.hexdigest()[:8]}"


def _format_term(term: Term) -> str:
    components = [
        f"Piece(surfaces={component.surfaces!r}, slices={component.slices!r}, filter={component.filter!r})"
        + "".join(f" - {name}" for name in component.excluded_surfaces)
        for component in term.location.components
    ]
    trailing_comma = "," if len(components) == 1 else ""
    return f"(({', '.join(components)}{trailing_comma}), {term.residual!r})"


def _find_unhashed_keys(value: Any, section: str) -> dict[Any, Any]:
    """Returns the keys under `value` that are left out of the digest, nested as pydantic's `exclude` expects."""
    if isinstance(value, list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: nested for key, item in items if (nested := _find_unhashed_keys(item, section))}
    if not isinstance(value, BaseModel):
        return {}
    always_hashed = _ALWAYS_HASHED_KEYS.get(section, "").split()
    excluded: dict[Any, Any] = {}
    for key, field in type(value).model_fields.items():
        item = getattr(value, key)
        if key not in always_hashed and item == field.default:
            excluded[key] = True
        elif nested := _find_unhashed_keys(item, f"{section}.{key}".lstrip(".")):
            excluded[key] = nested
    return excluded
