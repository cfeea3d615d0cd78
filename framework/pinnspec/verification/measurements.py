"""The verdict on a fit: whether it matches the measurements up to their noise, and they determine what is sought."""

from dataclasses import dataclass

import numpy as np

from pinnspec.analysis.measurement_noise import (
    MAX_OUTLIER_FRACTION,
    compute_outlier_thresholds,
    measure_systematic_misfit,
)
from pinnspec.assembly.batch import BatchBuilder
from pinnspec.assembly.objective import BlockPoints
from pinnspec.assembly.robust_weights import evaluate_misfit
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.estimation.fit_analysis import MAX_WEIGHT_COUNT, FitAnalysis
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.unknowns import Unknowns
from pinnspec.spec.message_formatting import format_list, quote_text
from pinnspec.training.events import Reason
from pinnspec.training.strategies.inverse import MAX_FIELD_UNCERTAINTY, InverseStrategy
from pinnspec.verification.verdict import LIMIT_ADVICE, Judgement

_MAX_NUMERICAL_ERROR = 1e-2
_MAX_SYSTEMATIC_MISFIT = 1e-2
_MAX_MEAN_MISFIT = 0.2
"""Both are fractions of the field's amplitude."""
_MAX_STRUCTURAL_ERROR = 0.1
_MAX_LISTED_LINES = 10

Diagnosis = tuple[str, str]


@dataclass(frozen=True)
class _Misfit:
    """The residuals of one measured field, as fractions of its amplitude, without the outliers."""

    name: str
    mean: float
    systematic: float
    worst_line: int
    outlier_lines: list[int]
    row_count: int


def judge_fit(strategy: InverseStrategy, reason: Reason) -> tuple[Judgement, dict[str, float]]:
    """Returns the judgement on the fit, and the standard error of each unknown that has one."""
    problem = strategy.trainer.problem
    system = problem.system
    surrogate = strategy.get_surrogate()
    analysis = strategy.trainer.analyze_weights()
    if analysis is None:
        message = f"No error estimate can be made for this fit. That needs at most {MAX_WEIGHT_COUNT:,} weights."
        return Judgement("unresolved", message), {}
    misfits = [
        _measure_misfit(problem, surrogate, index) for index, block in enumerate(problem.blocks) if block.kind == "data"
    ]
    reached_bounds = Unknowns(system).find_reached_bounds(surrogate.unconstrained_unknowns)
    numerical_errors = analysis.corrected_changes if strategy.is_corrected else analysis.changes
    errors = np.sqrt(numerical_errors**2 + analysis.statistical_errors**2 + analysis.structural_errors**2)
    names = [field.symbol.name for field in system.fields] + [unknown.symbol.name for unknown in system.unknowns]
    field_count = len(system.fields)
    is_free = _find_free_quantities(problem, analysis)
    is_unresolved = numerical_errors > np.maximum(
        _MAX_NUMERICAL_ERROR * analysis.magnitudes, analysis.statistical_errors
    )

    # A fit that is still moving is not blamed on the data.
    diagnoses = [_diagnose_misfit(misfits), _diagnose_freedom(names, field_count, is_free, analysis)]
    diagnoses.insert(
        0 if reason in LIMIT_ADVICE and not analysis.is_singular else 2,
        _diagnose_resolution(names, is_unresolved, reason),
    )
    diagnosis = _diagnose_bounds(reached_bounds) or next(filter(None, diagnoses), None)
    evidence = f"The estimated error is {errors[:field_count].max():.1e}, " + (
        "with the noise in the data."
        if analysis.has_noise_estimate
        else "without the noise, which so few measurements do not show."
    )
    sentences = [
        diagnosis[1] if diagnosis else evidence,
        *(_describe_outliers(misfit) for misfit in misfits if misfit.outlier_lines),
    ]
    standard_errors = {
        names[index]: float(analysis.statistical_errors[index])
        for index in range(field_count, len(names))
        if analysis.has_noise_estimate and not is_free[index] and names[index] not in reached_bounds
    }
    field_errors = dict(zip(names[:field_count], errors.tolist(), strict=False))
    return Judgement(diagnosis[0] if diagnosis else None, " ".join(sentences), field_errors), standard_errors


def _measure_misfit(problem: ScaledProblem, surrogate: Surrogate, block_index: int) -> _Misfit:
    block = problem.blocks[block_index]
    assert block.points is not None and block.lines is not None
    options = (surrogate.correction.base if surrogate.correction else surrogate).model.tensor_options
    task_network = surrogate.get_task_network(options.make_tensor(block.points.parameters[:1]))
    builder = BatchBuilder(problem.transform, surrogate.scales, task_network.network, options, by_task=False)
    sample = BlockPoints(block.points, np.ones(len(block.points)), block.measured)
    residuals = evaluate_misfit(problem, builder, task_network.weights, block_index, sample)
    is_outlier = abs(residuals) > compute_outlier_thresholds(block.points, residuals)
    kept = residuals[~is_outlier]
    return _Misfit(
        block.term_names[0],
        float(abs(kept).mean()),
        measure_systematic_misfit(block.points[~is_outlier], kept),
        int(block.lines[~is_outlier][abs(kept).argmax()]),
        block.lines[is_outlier].tolist(),
        len(residuals),
    )


def _find_free_quantities(problem: ScaledProblem, analysis: FitAnalysis) -> np.ndarray:
    """Returns for each field and unknown whether clearly different values fit the data as well."""
    system = problem.system
    field_count = len(system.fields)
    is_free = analysis.structural_errors > np.maximum(
        analysis.statistical_errors, _MAX_STRUCTURAL_ERROR * analysis.magnitudes
    )
    # An unknown may truly be near zero, so its declared initial value also counts as its size. A replaced one is lost.
    initial_sizes = [
        np.inf if unknown.symbol.name in problem.scales.initial_values else abs(unknown.initial) or 1.0
        for unknown in system.unknowns
    ]
    sizes = np.maximum(analysis.magnitudes[field_count:], initial_sizes)
    return is_free | (analysis.statistical_errors > np.array([*[MAX_FIELD_UNCERTAINTY] * field_count, *sizes]))


def _diagnose_bounds(reached_bounds: dict[str, float]) -> Diagnosis | None:
    for name, bound in reached_bounds.items():
        return "no-solution", f"{name} has run into its bound, {bound:g}: the data ask for a value beyond its range."
    return None


def _diagnose_misfit(misfits: list[_Misfit]) -> Diagnosis | None:
    advice = "Check the equations, the conditions and the units, or try other initial values."
    for misfit in misfits:
        subject = f"The equations do not fit {quote_text(misfit.name)}"
        if len(misfit.outlier_lines) > MAX_OUTLIER_FRACTION * misfit.row_count:
            return "no-solution", f"{subject}: too many rows are outliers. {advice}"
        if misfit.systematic > _MAX_SYSTEMATIC_MISFIT or misfit.mean > _MAX_MEAN_MISFIT:
            reason = "is systematic, unlike noise" if misfit.systematic else "is too large for noise"
            return "no-solution", (
                f"{subject}: the misfit of {max(misfit.systematic, misfit.mean):.1%} of the amplitude {reason}, "
                f"and is largest at line {misfit.worst_line}. {advice}"
            )
    return None


def _diagnose_freedom(
    names: list[str], field_count: int, is_free: np.ndarray, analysis: FitAnalysis
) -> Diagnosis | None:
    if not is_free.any():
        return None
    indices = np.flatnonzero(is_free)
    subject = f"The data do not determine {format_list(names[index] for index in indices)}"
    if (analysis.structural_errors > analysis.statistical_errors)[indices].any():
        return "not-unique", f"{subject}: other values fit as well. Add a condition or another kind of measurement."
    uncertainty = (analysis.statistical_errors[indices] / analysis.magnitudes[indices].clip(np.finfo(float).tiny)).max()
    return (
        "ill-conditioned",
        f"{subject}: the noise leaves a relative uncertainty of {uncertainty:.2g}. Add measurements.",
    )


def _diagnose_resolution(names: list[str], is_unresolved: np.ndarray, reason: Reason) -> Diagnosis | None:
    if not is_unresolved.any():
        return None
    subject = f"The fit of {format_list(names[index] for index in np.flatnonzero(is_unresolved))} has not settled."
    if reason in LIMIT_ADVICE:
        return "out-of-time", f"{subject} {LIMIT_ADVICE[reason]}"
    return "unresolved", f"{subject} Raise model.width, or try other initial values."


def _describe_outliers(misfit: _Misfit) -> str:
    lines = misfit.outlier_lines
    listed = ", ".join(map(str, lines[:_MAX_LISTED_LINES]))
    rest = f" and {len(lines) - _MAX_LISTED_LINES} more" if len(lines) > _MAX_LISTED_LINES else ""
    noun = "a gross outlier, at line" if len(lines) == 1 else f"{len(lines)} gross outliers, at lines"
    return f"The fit of {quote_text(misfit.name)} leaves out {noun} {listed}{rest}."
