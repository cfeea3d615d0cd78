"""Conversions between a checked spec and its stored form."""

from collections.abc import Iterator
from typing import Any

from pinnspec.errors import InputError
from pinnspec.problem.problem import SpecProblem
from pinnspec.runner.fingerprints import compute_fingerprint
from pinnspec.spec.document import Document, load_text
from pinnspec.spec.schema import Spec
from pinnspec_storage import Store, Submission


def make_submission(document: Document, problem: SpecProblem, **extra: Any) -> Submission:
    """Returns the record that queues a run. `statement` may come from any document with the same problem."""
    return Submission(
        name=document.spec.name,
        text=document.text,
        file=document.file.encode(errors="replace").decode(),  # A path need not be valid UTF-8.
        overrides=tuple(document.overrides),
        files=document.files,
        settings=get_method_settings(document.spec) | _get_problem_settings(document, problem),
        fingerprint=compute_fingerprint(problem),
        **extra,
    )


def get_method_settings(spec: Spec) -> dict[str, Any]:
    """Returns the settings outside the problem, by dotted key."""
    return dict(
        _flatten_settings(spec.model_dump(mode="json", exclude={"name", "problem", "sweep"}, exclude_none=True))
    )


def _flatten_settings(value: Any, *path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_settings(item, *path, str(key))
    else:
        yield ".".join(path), value


def _get_problem_settings(document: Document, problem: SpecProblem) -> dict[str, Any]:
    """Returns the problem's overrides, and its entries that affect training but not the solution."""
    system = problem.system
    weights = {term.name: term.weight for term in (*system.equations, *system.conditions)}
    weights |= {data.name: data.weight for data in problem.data}
    settings: dict[str, Any] = {f"problem.weight.{name}": weight for name, weight in weights.items() if weight != 1}
    settings |= {f"problem.constraint.{f.symbol}": str(f.constraint) for f in system.fields if f.constraint is not None}
    settings |= {f"problem.train.{p.symbol}": list(p.train) for p in system.parameters if p.train}
    overrides = (override.partition("=") for override in document.overrides)
    return settings | {key: value for key, _, value in overrides if key.startswith("problem")}


def load_source_document(store: Store, run: str) -> Document:
    """Returns a stored run's source text, with its overrides and referenced files."""
    details = store.get_details(run)
    return load_text(details.text, file=details.file, overrides=details.overrides, files=store.get_files(run))


def load_resolved_document(store: Store, run: str, overrides: tuple[str, ...] = ()) -> Document:
    """Returns a stored run's spec with every default resolved."""
    resolved = store.get_details(run).resolved
    if resolved is None:
        raise InputError(f"run {run} has not started to train")
    return load_text(resolved, file=f"the resolved spec of run {run}", overrides=overrides, files=store.get_files(run))
