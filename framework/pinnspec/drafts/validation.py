"""Checks a draft as `pinnspec check` would, and the variants of its sweep too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pinnspec.checks import check
from pinnspec.checks.model import check_model_kind
from pinnspec.drafts.draft import Draft
from pinnspec.errors import Diagnostic, InputError
from pinnspec.problem.problem import SpecProblem
from pinnspec.spec.document import Document
from pinnspec.spec.sweeps import expand_sweep

MAX_LOADED_VARIANT_COUNT = 64
"""A larger sweep is checked here one value at a time. Every combination is checked when the sweep starts."""
MAX_CHECKED_PROBLEM_COUNT = 12
MAX_SWEEP_ERROR_COUNT = 5


@dataclass(frozen=True)
class DraftValidation:
    """The result of checking a draft.

    Attributes:
        document: None unless the text is a valid spec. It also contains the files that only its variants name.
        problem: None unless the mathematics passed the checks too.
    """

    document: Document | None
    problem: SpecProblem | None = None
    errors: tuple[Diagnostic, ...] = ()
    run_count: int = 1

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.problem.notes if self.problem else ()


class DraftValidator:
    """Validates successive versions of a draft. The mathematics is checked again only when it has changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._problems: dict[object, SpecProblem | InputError] = {}
        self._last_key: object = None
        self._last_result = DraftValidation(None)

    def validate_draft(self, draft: Draft) -> DraftValidation:
        try:
            document = draft.load_document(self._root)
        except InputError as error:
            return DraftValidation(None, errors=error.remarks)
        # A sweep may name files that the spec itself does not, and these can change on the disk.
        sweeps_problem = any(key.lower().startswith("problem") for key in document.spec.sweep)
        if (draft, document) != self._last_key or sweeps_problem:
            self._last_key = draft, document
            self._last_result = self._validate_document(draft, document)
        return self._last_result

    def _validate_document(self, draft: Draft, document: Document) -> DraftValidation:
        variants = expand_sweep(document)
        try:
            problem = self._check_problem(document)
        except InputError as error:
            return DraftValidation(document, None, error.remarks, len(variants))
        files = dict(document.files)
        paths = dict(document.paths)
        problem_keys = set()
        errors: list[Diagnostic] = []
        invalid_overrides: set[str] = set()
        for overrides in _iterate_checked_variants(variants):
            if invalid_overrides.intersection(overrides) or len(errors) >= MAX_SWEEP_ERROR_COUNT:
                continue
            try:
                variant = draft.load_document(self._root, overrides)
                files |= variant.files
                paths |= variant.paths
                problem_keys.add(_make_problem_key(variant))
                if len(problem_keys) <= MAX_CHECKED_PROBLEM_COUNT:
                    self._check_problem(variant)
            except InputError as error:
                if not self._is_valid_in_combination(draft, overrides, variants):
                    invalid_overrides.update(overrides)
                    errors.append(_locate_sweep_error(document, overrides, error))
        return DraftValidation(replace(document, files=files, paths=paths), problem, tuple(errors), len(variants))

    def _is_valid_in_combination(
        self, draft: Draft, overrides: tuple[str, ...], variants: list[tuple[str, ...]]
    ) -> bool:
        """Whether a value that is invalid alone is valid in a variant, as an option of a swept method is."""
        variant = next(variant for variant in variants if set(overrides) <= set(variant))
        try:
            return variant != overrides and bool(self._check_problem(draft.load_document(self._root, variant)))
        except InputError:
            return False

    def _check_problem(self, document: Document) -> SpecProblem:
        key = _make_problem_key(document)
        if key not in self._problems:
            if len(self._problems) > 2 * MAX_CHECKED_PROBLEM_COUNT:
                self._problems.clear()
            try:
                self._problems[key] = check(document)
            except InputError as error:
                self._problems[key] = error
        result = self._problems[key]
        if isinstance(result, InputError):
            raise InputError(*result.remarks)
        problem = replace(result, document=document)
        check_model_kind(problem, document.spec.model.kind)
        return problem


def _make_problem_key(document: Document) -> object:
    """The tree contains line numbers, so cached diagnostics never point at a line that has moved."""
    trees = document.tree.value["problem"], document.tree.value.get("model")
    return repr(trees[0]), document.spec.model.kind, trees[1] and trees[1].line, *document.files.items()


def _iterate_checked_variants(variants: list[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Yields each swept value alone, and then, for a small sweep, each combination for one seed."""
    overrides = dict.fromkeys(override for variant in variants for override in variant)
    seeds = [override for override in overrides if override.startswith("seed=")]
    valid_seeds = {seed for seed in seeds if seed[5:].isdecimal() and int(seed[5:]) < 2**32}
    yield from ((override,) for override in overrides if override not in valid_seeds)
    combinations = dict.fromkeys(tuple(item for item in variant if item not in valid_seeds) for variant in variants)
    if len(combinations) <= MAX_LOADED_VARIANT_COUNT:
        yield from (combination for combination in combinations if len(combination) > 1)


def _locate_sweep_error(document: Document, overrides: tuple[str, ...], error: InputError) -> Diagnostic:
    """Returns `error` as a diagnostic on the line of the swept key that caused it."""
    first = error.remarks[0]
    keys = [override.partition("=")[0] for override in overrides]
    key = next((key for key in keys if first.file.endswith(f" {key}")), keys[-1])
    return document.make_diagnostic(("sweep", key), f"With {', '.join(overrides)}: {first.message}")
