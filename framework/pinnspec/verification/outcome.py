"""Collects the evidence on a finished run into its outcome."""

import math
from dataclasses import replace

from pinnspec.problem.unknowns import Unknowns
from pinnspec.training.events import Outcome, Reason, Verdict
from pinnspec.training.solver import Solver
from pinnspec.training.strategies.eigenmodes import EigenmodeStrategy
from pinnspec.training.strategies.inverse import InverseStrategy
from pinnspec.training.strategies.single import SingleModelStrategy
from pinnspec.training.strategies.time_slabs import TimeSlabStrategy
from pinnspec.verification.assessment import Assessment
from pinnspec.verification.eigenvalues import verify_spectrum
from pinnspec.verification.measurements import judge_fit
from pinnspec.verification.table_ranges import diagnose_table_ranges
from pinnspec.verification.time_slabs import judge_slabs
from pinnspec.verification.verdict import apply_reference, judge_by_estimate

_REASON_MESSAGES: dict[Reason, str] = {
    "converged": "The target was reached.",
    "stalled": "Training stopped improving.",
    "complete": "The basis is complete.",
    "steps": "The limit on steps was reached.",
    "time": "The time limit was reached.",
    "stopped": "The run was stopped.",
}


def verify(solver: Solver, reason: Reason, seconds: float) -> Outcome:
    """Judges the best solution of `solver`, which ended for this `reason` after `seconds` of training."""
    strategy = solver.strategy
    if isinstance(strategy, EigenmodeStrategy):
        return verify_spectrum(strategy, reason, seconds)
    problem = strategy.trainer.problem if isinstance(strategy, SingleModelStrategy) else solver.problem
    surrogate = strategy.get_surrogate()
    assessment = Assessment(problem, solver.config, solver.task_set, surrogate, skip_adaptation=reason == "stopped")
    unknowns = Unknowns(problem.system).get_values(surrogate.unconstrained_unknowns)
    standard_errors: dict[str, float] = {}
    if isinstance(strategy, TimeSlabStrategy):
        judgement = judge_slabs(strategy, assessment, reason)
    elif isinstance(strategy, InverseStrategy):
        judgement, standard_errors = judge_fit(strategy, reason)
    else:
        judgement = judge_by_estimate(assessment, solver.task_set, reason, strategy.final_estimate)
    if not (judgement.cause and problem.unscaled.data):  # A reference for the fields cannot vouch for the unknowns.
        judgement = apply_reference(judgement, assessment)
    if diagnosis := diagnose_table_ranges(problem, solver.config, solver.task_set, surrogate):
        message = f"{judgement.message} {diagnosis}" if judgement.cause else diagnosis
        judgement = replace(judgement, cause=judgement.cause or "outside-table", message=message)

    metrics = assessment.get_reference_metrics()
    verdict: Verdict = "unconverged" if judgement.cause else "verified" if metrics else "converged"
    estimated_errors = {name: error for name, error in judgement.estimated_errors.items() if math.isfinite(error)}
    is_estimated = 0 < len(estimated_errors) == len(judgement.estimated_errors)
    return Outcome(
        reason=reason,
        verdict=verdict,
        message=f"{_REASON_MESSAGES[reason]} {judgement.message}",
        steps=strategy.step,
        seconds=seconds,
        sampler_seconds=strategy.sampler_seconds,
        residual=assessment.residual,
        residuals=assessment.residuals,
        error=max((item.error for item in metrics), default=None),
        mse=max((item.mse for item in metrics), default=None),
        errors={name: max(item.errors[name] for item in metrics) for name in (metrics[0].errors if metrics else ())},
        unknowns=unknowns,
        standard_errors=standard_errors,
        tasks=[task.to_result() for task in assessment.tasks] if problem.system.parameters else [],
        family=assessment.summarize_family(),
        estimated_error=max(estimated_errors.values()) if is_estimated else None,
        estimated_errors=estimated_errors,
        cause=judgement.cause,
    )
