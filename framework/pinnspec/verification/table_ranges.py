"""Detects a solution that calls a table beyond its range, where the table is only continued as a constant."""

from collections.abc import Iterator

import numpy as np
import sympy

from pinnspec.assembly.batch import BatchBuilder, evaluate_batches
from pinnspec.assembly.scaled_problem import ScaledProblem
from pinnspec.models.surrogate import Surrogate
from pinnspec.problem.compiled_expressions import CompiledExpressions
from pinnspec.problem.task_set import TaskSet
from pinnspec.symbolic.functions import where
from pinnspec.symbolic.nonlocal_operators import is_nonlocal
from pinnspec.symbolic.system import System, Term
from pinnspec.symbolic.table_arguments import TableArgument, list_table_arguments
from pinnspec.training.adaptation import adapt_to_task
from pinnspec.training.config import SolverConfig

POINTS_PER_TASK = 4096
MAX_CHECKED_TASKS = 32


def diagnose_table_ranges(
    problem: ScaledProblem, config: SolverConfig, task_set: TaskSet, surrogate: Surrogate
) -> str | None:
    """Returns a message if the solution needs a value outside a table, and otherwise None."""
    arguments = list(_iterate_table_arguments(problem.system))
    if not arguments:
        return None
    rng = np.random.default_rng([config.seed, 5])
    tasks = task_set.get_evaluation_parameters()
    for task_index in np.unique(np.linspace(0, len(tasks) - 1, MAX_CHECKED_TASKS).round().astype(int)):
        task_network = adapt_to_task(problem, config, surrogate, tasks[task_index])
        tensor_options = surrogate.model.tensor_options
        builder = BatchBuilder(problem.transform, problem.scales, task_network.network, tensor_options, by_task=False)
        parameters = np.tile(tasks[task_index], (POINTS_PER_TASK, 1))
        for term, (table, argument_index, _, _, location), expressions in arguments:
            points = problem.transform.sample_points(location, parameters, np.zeros(len(parameters), int), rng)
            shape = (len(points), len(expressions))
            batches = builder.build_batches(expressions, points, np.ones(shape))
            values, is_active = evaluate_batches(batches, task_network.weights, shape).T
            excess = np.where((is_active > 0) & np.isfinite(values), table.compute_excess(argument_index, values), 0)
            if excess.max() > 0:
                need = table.describe_excess(argument_index, values[excess.argmax()])
                return (
                    f"In `{term.name}` the solution needs {need}, where the table's last value was used. "
                    "Extend the table, or limit the argument with min and max."
                )
    return None


def _iterate_table_arguments(system: System) -> Iterator[tuple[Term, TableArgument, CompiledExpressions]]:
    """Yields the arguments that `check` cannot validate, each with a program for its value and its guard."""
    trained_symbols = {*system.derivatives, *(unknown.symbol for unknown in system.unknowns)}
    for term in (*system.equations, *system.conditions) if system.tables else ():
        for argument in list_table_arguments([term.left, term.right], term.location):
            expressions = [argument.value, where(argument.guard, 1, 0)]
            if sympy.Tuple(*expressions).free_symbols & trained_symbols or is_nonlocal(*expressions):
                yield term, argument, CompiledExpressions(system, expressions, system.derivatives, "none")
