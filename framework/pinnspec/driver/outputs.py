"""Adds the spec's outputs to a run's outcome."""

from dataclasses import replace

from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.problem import SpecProblem
from pinnspec.solution.solution import Solution
from pinnspec.solution.stored_errors import StoredErrors
from pinnspec.training.events import Outcome
from pinnspec.training.serialization import serialize_state


def add_outputs(problem: SpecProblem, surrogate: Surrogate, outcome: Outcome) -> Outcome:
    """Evaluates the outputs of `surrogate` as it is stored, so that they equal those of the loaded run."""
    if not problem.document.spec.problem.outputs:
        return outcome
    stored_errors = StoredErrors(outcome.estimated_error, outcome.estimated_errors, outcome.standard_errors)
    solution = Solution(problem, serialize_state(surrogate.to_record()), stored_errors=stored_errors)
    try:
        values, errors = solution.output_evaluator.summarize_outputs()
    except (ValueError, MemoryError) as error:  # The training must not be lost to its post-processing.
        return replace(outcome, message=f"{outcome.message} The outputs could not be computed: {error}")
    return replace(outcome, outputs=values, output_errors=errors)
