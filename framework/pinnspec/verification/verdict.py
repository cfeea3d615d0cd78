"""The verdict on a run, from its estimated error and its reference."""

from dataclasses import dataclass, field, replace

import numpy as np

from pinnspec.estimation.diagnosis import Cause, diagnose_estimate
from pinnspec.estimation.error_estimate import ErrorEstimate, ErrorEstimator
from pinnspec.estimation.worst_tasks import find_worst_parameters, search_pole
from pinnspec.problem.point_set import PointSet
from pinnspec.problem.task_set import TaskSet
from pinnspec.training.events import Reason
from pinnspec.verification.assessment import Assessment, TaskEvidence

MAX_ESTIMATED_TASKS = 32
"""In a larger family, the tasks with the largest residuals get an estimate: half for training, half for test."""
_LARGE_RESIDUAL = 3e-2
"""Above this residual, a quick estimate suffices to show a large error, and the linearization says little else."""
LIMIT_ADVICE: dict[Reason, str] = {
    "time": "Give it more time, with `pinnspec resume --seconds`.",
    "steps": "Give it more steps, with `pinnspec resume --steps`.",
    "stopped": "Continue it with `pinnspec resume`.",
}


@dataclass(frozen=True)
class Judgement:
    """What the evidence other than the reference says.

    Attributes:
        cause: Why the run is not converged, or None if it is.
        message: The evidence. With a `cause`, it also says where the problem lies and what to try.
        estimated_errors: Each field's estimated relative error; empty if there is no estimate.
    """

    cause: str | None
    message: str
    estimated_errors: dict[str, float] = field(default_factory=dict)


def judge_by_estimate(
    assessment: Assessment, task_set: TaskSet, reason: Reason, known: ErrorEstimate | None
) -> Judgement:
    """Estimates the error of the assessed tasks, in place. `known` is the estimate of the only task, if it exists."""
    tasks = _estimate_tasks(assessment, task_set, known)
    estimates = [(task, task.estimate) for task in tasks if task.estimate]
    errors = {name: max(estimate.errors[name] for _, estimate in estimates) for name in estimates[0][1].errors}
    for task, estimate in sorted(estimates, key=lambda pair: -pair[1].range_relative_error):
        if cause := diagnose_estimate(estimate, assessment.config.verdict):
            if reason in LIMIT_ADVICE and task.residual > _LARGE_RESIDUAL:
                cause = "unresolved"
            message = _explain_cause(cause, assessment, task, estimate, reason)
            is_cut_short = cause == "unresolved" and reason in LIMIT_ADVICE
            return Judgement("out-of-time" if is_cut_short else cause, message, errors)
    return Judgement(None, f"The estimated error is {max(errors.values()):.1e}.", errors)


def apply_reference(judgement: Judgement, assessment: Assessment) -> Judgement:
    """A reference that disagrees always decides. One that agrees does so only if it has every field everywhere."""
    errors = [(task.metrics.range_relative_error, task) for task in assessment.tasks if task.metrics]
    if not errors:
        return judgement
    error, task = max(errors, key=lambda pair: pair[0])
    if not error <= assessment.config.verdict.max_error:
        advice = judgement.message if judgement.cause else f"{judgement.message} Check the reference against the spec."
        message = f"The solution is off the reference by {error:.1e} of its range{task.format_suffix()}. {advice}"
        return replace(judgement, cause=judgement.cause or "reference-mismatch", message=message)
    if judgement.cause and not assessment.has_complete_reference:
        return judgement
    error = max(metrics.error for metrics in assessment.get_reference_metrics())
    message = f"The error against the reference is {error:.1e}"
    # A family's test tasks may all lie inside its range, while its error is largest at a corner.
    largest, task = max(
        ((task.metrics.error, task) for task in assessment.tasks if task.metrics), key=lambda pair: pair[0]
    )
    if largest > 2 * error:
        message += f" at the test tasks, and {largest:.1e}{task.format_suffix()}"
    return replace(judgement, cause=None, message=f"{message}.")


def _estimate_tasks(assessment: Assessment, task_set: TaskSet, known: ErrorEstimate | None) -> list[TaskEvidence]:
    """Returns the tasks that now have an estimate. For a family they include the worst that a search finds."""
    problem = assessment.problem
    surrogate = assessment.surrogate
    estimator = ErrorEstimator(problem, assessment.config.estimate)
    ranked = sorted(assessment.tasks, key=lambda task: -task.residual)
    tasks = [task for task in ranked if task.is_training_task][: MAX_ESTIMATED_TASKS // 2]
    tasks += [task for task in ranked if not task.is_training_task][: MAX_ESTIMATED_TASKS - len(tasks)]
    is_inaccurate = ranked[0].residual > _LARGE_RESIDUAL

    def estimate_task(task: TaskEvidence, is_quick: bool = True) -> ErrorEstimate:
        task.estimate = estimator.estimate_error(surrogate, task.task_network, task.unit_parameters, is_quick)
        return task.estimate

    def add_task(parameters: np.ndarray) -> ErrorEstimate:
        tasks.append(assessment.assess_task(parameters, is_training_task=False))
        return estimate_task(tasks[-1])

    def is_any_flagged() -> bool:
        return any(task.estimate and diagnose_estimate(task.estimate, assessment.config.verdict) for task in tasks)

    is_family = bool(problem.system.parameters)
    estimates = [known or estimate_task(task, is_quick=is_inaccurate or is_family) for task in tasks]
    tasks[0].estimate = estimates[0]
    if is_family and not is_any_flagged() and not surrogate.model.requires_adaptation:
        estimates.append(add_task(find_worst_parameters(problem, surrogate, task_set, 1, np.random.default_rng(0))[0]))
        sensitivities = [estimate.sensitivity for estimate in estimates]
        search_pole(
            np.array([task.unit_parameters for task in tasks]), sensitivities, lambda row: add_task(row).sensitivity
        )
    if not is_any_flagged():
        task = max(tasks, key=lambda task: task.estimate.gains[0] * task.estimate.residual_norm if task.estimate else 0)
        estimate = estimate_task(task, is_quick=False) if is_inaccurate or is_family else estimates[0]
        task.estimate = estimator.confirm_estimate(surrogate, task.task_network, task.unit_parameters, estimate)
    return tasks


def _explain_cause(
    cause: Cause, assessment: Assessment, task: TaskEvidence, estimate: ErrorEstimate, reason: Reason
) -> str:
    def format_point(point: PointSet) -> str:
        columns = assessment.problem.transform.to_columns(point)
        names = [axis.symbol.name for axis in assessment.problem.system.coordinates]
        return ", ".join(f"{name} = {columns[name][0]:.4g}" for name in names[:12])

    suffix = task.format_suffix()
    remainder = estimate.remainder
    field_name = max(estimate.errors, key=estimate.errors.__getitem__)
    error = f"The estimated error of `{field_name}`{suffix} is {estimate.error:.1e}"
    residual = f"`{remainder.term_name}` is not met, most of all near {format_point(remainder.point)}"
    match cause:
        case "no-solution":
            return (
                f"The problem seems to have no solution{suffix}: {residual}, and no small change of the fields reduces "
                "that. Check that the sources balance the fluxes, and that the conditions do not contradict each "
                "other. A boundary layer that is too thin for the network can look the same."
            )
        case "not-unique":
            return (
                f"The solution is not unique{suffix}, or too sensitive to compute: the fields can change near "
                f"{format_point(estimate.sensitive_point)} with a residual {estimate.gains[0]:.0e} times smaller. "
                "Check for a missing condition, such as one on an inflow boundary, and for a resonance."
            )
        case "ill-conditioned":
            return (
                f"The problem is ill-conditioned: it amplifies a residual {estimate.gains[0]:.0e} times. {error}, "
                f"and is largest near {format_point(estimate.worst_point)}. Check for a resonance, or state the "
                "problem in other variables, such as the logarithm of a field that spans many decades."
            )
    if estimate.range_relative_error <= assessment.config.verdict.max_error:
        error += ", but cannot be relied on"
    elif estimate.error < estimate.range_relative_error / 2:
        error += f", or {estimate.range_relative_error:.1e} of its range"
    advice = LIMIT_ADVICE.get(reason, "Try a larger `model.width`, or smooth the data there.")
    return f"The solution is not resolved. {error}; {residual}. {advice}"
