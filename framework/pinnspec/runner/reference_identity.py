"""Identifies the reference that a stored run was scored against. A run's fingerprint does not include it."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pinnspec.spec.yaml_tree import parse_yaml_tree
from pinnspec_storage import Run, RunError, Store

_PROBLEM_SECTION = re.compile(r"^problem:.*?(?=^\S|\Z)", re.MULTILINE | re.DOTALL)


def identify_references(store: Store, runs: Sequence[Run]) -> dict[str, str | None]:
    """Returns a short description of each run's reference, by id; None if it has none or has not started.

    Descriptions are equal for equal references, whatever the names of their files.
    """
    descriptions: dict[str, str] = {}
    references: dict[str, str | None] = {}
    for run in runs:
        try:
            section = _PROBLEM_SECTION.search(store.get_details(run.id).resolved or "")
        except RunError:  # It has just been deleted.
            section = None
        reference = dict(_extract_reference(section[0])) if section else {}
        if not reference:
            references[run.id] = None
            continue
        name = reference.get("file") or reference.get("solver") or "exact"
        if "file" in reference:
            reference["file"] = store.get_file_digests(run.id).get(reference["file"])
        digest = hashlib.sha256(json.dumps(reference, sort_keys=True).replace(" ", "").encode()).hexdigest()
        references[run.id] = descriptions.setdefault(digest, f"{name} ({digest[:6]})")
    return references


@lru_cache(maxsize=64)
def _extract_reference(problem_text: str) -> dict[str, Any]:
    """Returns the `reference` section, with the definitions that an exact solution uses."""
    problem = parse_yaml_tree(problem_text, "").to_builtin()["problem"]
    reference = problem.get("reference") or {}
    definitions = problem.get("define", {})
    used_definitions: dict[str, Any] = {}
    pending_texts = [str(reference.get("exact", ""))]
    while pending_texts:
        for name in set(re.findall(r"\w+", pending_texts.pop())) & definitions.keys() - used_definitions.keys():
            used_definitions[name] = definitions[name]
            pending_texts.append(str(definitions[name]))
    return reference | {"define": used_definitions} if used_definitions else reference
