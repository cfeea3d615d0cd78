"""The verdict on a solution in time slabs."""

from pinnspec.training.events import Reason
from pinnspec.training.strategies.time_slabs import TimeSlabStrategy
from pinnspec.verification.assessment import Assessment
from pinnspec.verification.verdict import LIMIT_ADVICE, Judgement

_MAX_RELIABLE_LOCAL_ERROR = 1e-2
"""With a larger scaled residual in a slab, two passes may agree on a wrong solution."""
_ILL_CONDITIONED_GROWTH = 1e4


def judge_slabs(strategy: TimeSlabStrategy, assessment: Assessment, reason: Reason) -> Judgement:
    """Requires slabs on the whole interval, each of them resolved, and a small estimated error."""
    system = assessment.problem.system
    structure = strategy.structure
    time_name = system.coordinates[structure.time_index].symbol.name
    cause = "out-of-time" if reason in LIMIT_ADVICE else "unresolved"
    advice = LIMIT_ADVICE.get(reason, "Try `training.slabs: false`, or smooth the data.")
    if strategy.failure and reason not in LIMIT_ADVICE:
        advice = f"{strategy.failure}. Check that a solution exists there, or try `training.slabs: false`."
    if not strategy.completed_slabs:
        low, high = strategy.covered_interval
        coverage = f"{time_name} from {low:.6g} to {high:.6g}, {(high - low) / structure.length:.0%} of its range"
        return Judgement(cause, f"The time slabs cover only {coverage}. {advice}")

    names = (field.symbol.name for field in system.fields)
    errors = dict(zip(names, strategy.estimated_errors, strict=False))
    worst = max(strategy.completed_slabs, key=lambda slab: slab.local_error * abs(slab.end - slab.start))
    if worst.local_error > _MAX_RELIABLE_LOCAL_ERROR:
        interval = f"{time_name} = {worst.start:.6g} to {worst.end:.6g}"
        return Judgement(cause, f"The slab from {interval} has a residual of {worst.local_error:.1e}. {advice}", errors)
    if not errors:
        return Judgement(cause, f"The error estimate needs a second pass over the time slabs. {advice}")
    error = max(errors.values())
    evidence = f"The estimated error is {error:.1e}."
    if error <= assessment.config.verdict.max_error:
        return Judgement(None, evidence, errors)
    growth = error / worst.local_error if worst.local_error else float("inf")
    if growth < _ILL_CONDITIONED_GROWTH or reason in LIMIT_ADVICE:
        return Judgement(cause, f"{evidence} {advice}", errors)
    message = f"{evidence} The solution is unstable or chaotic: errors grow {growth:.0e} times along {time_name}."
    return Judgement("ill-conditioned", f"{message} Shorten the range of {time_name}.", errors)
