"""The Python API for a trained run's outputs and for studies of its family. The conventions are those of `api`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinnspec import api
from pinnspec.errors import InputError
from pinnspec.garbage_collection import pause_collection
from pinnspec_storage import Run, Store, StoreError

if TYPE_CHECKING:
    from pinnspec.solution.outputs import OutputTable
    from pinnspec.studies.results import Calibration, Optimum, Propagation

logger = logging.getLogger(__name__)

Inputs = Mapping[str, Any]
"""Values of parameters, and of the time, by name."""


def outputs(
    run: Run | str,
    *,
    at: Inputs | None = None,
    expressions: Sequence[str] = (),
    points: int | None = None,
    store: Store | None = None,
) -> OutputTable:
    """Evaluates a run's outputs and then `expressions`, each with an estimated error.

    Args:
        at: Numbers, or arrays that are broadcast together. Other parameters take their test values.
        points: The number of equally spaced times, if an output depends on a time that `at` does not give.
    """
    return api.load(run, store=store).output_evaluator.evaluate_table(at or {}, _list_strings(expressions), points)


def calibrate(
    run: Run | str,
    data: str | Path,
    find: Sequence[str],
    *,
    at: Inputs | None = None,
    content: bytes | None = None,
    store: Store | None = None,
) -> Calibration:
    """Fits the parameters `find` to measurements, without retraining, and stores the result with the run.

    Args:
        data: A table with columns of fields or outputs, and of the coordinates and parameters that `at` does not fix.
        content: The table's bytes, if `data` is only its name.
    """
    with pause_collection():
        from pinnspec.io.files import read_bytes
        from pinnspec.io.table import MAX_BYTES
        from pinnspec.studies.calibration import calibrate_parameters

    run = api.show(run, store=store)
    content = read_bytes(Path(data), MAX_BYTES + 1) if content is None else content
    evaluator = api.load(run, store=store).output_evaluator
    result = calibrate_parameters(evaluator, content, str(data), _list_strings(find), at or {})
    _record_study(run, "calibrate", result, store)
    return result


def optimize(
    run: Run | str,
    *,
    minimize: str | None = None,
    maximize: str | None = None,
    subject_to: Sequence[str] = (),
    at: Inputs | None = None,
    store: Store | None = None,
) -> Optimum:
    """Optimizes an expression over the parameters that `at` does not fix, and stores the result with the run.

    Expressions contain parameters, outputs, integrals and point values. `subject_to` lists inequalities between them.
    """
    with pause_collection():
        from pinnspec.studies.optimization import find_optimum

    if (minimize is None) == (maximize is None):
        raise InputError("Give exactly one of `minimize` and `maximize`.")
    run = api.show(run, store=store)
    evaluator = api.load(run, store=store).output_evaluator
    goal = "maximize" if minimize is None else "minimize"
    result = find_optimum(evaluator, goal, minimize or maximize or "", _list_strings(subject_to), at or {})
    _record_study(run, "optimize", result, store)
    return result


def propagate(
    run: Run | str,
    expression: str,
    vary: Mapping[str, str],
    *,
    at: Inputs | None = None,
    samples: int | None = None,
    store: Store | None = None,
) -> Propagation:
    """Computes the distribution of `expression` and its Sobol indices, and stores the result with the run.

    Args:
        vary: By parameter, `normal(mean, std)`, `uniform(a, b)` or `lognormal(median, sigma)`. They are independent.
        samples: The number of quasi-random samples.
    """
    with pause_collection():
        from pinnspec.studies.propagation import propagate_uncertainty

    run = api.show(run, store=store)
    result = propagate_uncertainty(api.load(run, store=store).output_evaluator, expression, vary, at or {}, samples)
    _record_study(run, "propagate", result, store)
    return result


def _list_strings(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def _record_study(run: Run, kind: str, result: Calibration | Optimum | Propagation, store: Store | None) -> None:
    """Logs the result's warnings and stores it. A store that cannot be written does not cost the user the result."""
    for warning in result.warnings:
        logger.warning("%s", warning)
    try:
        (store or Store()).add_study(run.id, kind, result.to_json())
    except StoreError as error:
        logger.warning("The result was not stored: %s", error)
