"""Runs' problems, solutions and slices, loaded once and shared by every browser tab."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import streamlit as st

from pinnspec import api
from pinnspec.drafts import parse_value
from pinnspec.plotting import OutputPreview, SliceData, SliceSpec, evaluate_slice
from pinnspec_dashboard import session
from pinnspec_storage import Run


def has_weights(run: Run) -> bool:
    return run.verdict is not None or bool(session.get_store().get_checkpoints(run.id).list_paths())


def get_outcome(run: Run) -> dict[str, Any]:
    """Returns the final results. A resumed run has none until it ends again."""
    return {} if run.active else session.get_store().get_details(run.id).outcome or {}


def list_problem_sections(run: Run) -> set[str]:
    """Returns the keys under `problem` in the resolved spec, without building the problem; none before the start."""
    resolved = session.get_store().get_details(run.id).resolved
    return set(parse_value(resolved)["problem"]) if resolved else set()


@st.cache_resource(max_entries=8, show_spinner=False)
def get_problem(run_id: str) -> api.SpecProblem:
    return api.get_run_problem(run_id, store=session.get_store())


def get_weights_version(run: Run) -> str:
    """Returns a cache key that changes whenever the run's weights do."""
    latest_paths = session.get_store().get_checkpoints(run.id).list_paths()[:1]
    return str((run.status, None if run.active else run.seconds, *latest_paths))


@contextmanager
def use_solution(run: Run) -> Iterator[api.Solution]:
    """Yields the run's solution under a lock: tabs share it, and it changes when it adapts to a new task."""
    solution, lock = _load_solution(run.id, get_weights_version(run))
    with lock:
        yield solution


def get_output_preview(run: Run) -> OutputPreview:
    """Use the result inside `use_solution`."""
    return _create_output_preview(run, run.id, get_weights_version(run))


@st.cache_resource(max_entries=8, show_spinner="Preparing the outputs")
def _create_output_preview(_run: Run, run_id: str, weights_version: str) -> OutputPreview:
    with use_solution(_run) as solution:
        return OutputPreview(get_problem(run_id), solution)


def get_slice(run: Run, spec: SliceSpec, *, estimate_errors: bool = True) -> SliceData:
    return _evaluate_slice(run, run.id, get_weights_version(run), spec, estimate_errors and not run.is_ill_posed)


@st.cache_resource(max_entries=32, show_spinner="Evaluating the solution")
def _evaluate_slice(_run: Run, run_id: str, weights_version: str, spec: SliceSpec, estimate_errors: bool) -> SliceData:
    with use_solution(_run) as solution:
        return evaluate_slice(get_problem(run_id), solution, spec, estimate_errors=estimate_errors)


@st.cache_resource(max_entries=8, show_spinner="Loading the solution")
def _load_solution(run_id: str, weights_version: str) -> tuple[api.Solution, RLock]:
    return api.load(run_id, store=session.get_store()), RLock()
