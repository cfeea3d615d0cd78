"""Reports a run's progress: its metrics, its errors against the reference, and snapshots of its samplers."""

import numpy as np

from pinnspec.geometry.parameter_transforms import map_from_unit
from pinnspec.models.surrogate import TaskNetwork
from pinnspec.problem.unknowns import Unknowns
from pinnspec.training.events import EventCallback, Progress, Snapshot
from pinnspec.training.solver import Solver
from pinnspec.verification.assessment import get_test_parameters
from pinnspec.verification.reference_error import ErrorEvaluator

_MAX_SNAPSHOT_POINTS = 4000
_MAX_SCORED_TASKS = 6
_SNAPSHOTS_PER_DOUBLING = 6


class Monitor:
    """What it reports depends only on the round's number, so a resumed run reports the same."""

    def __init__(self, solver: Solver, callback: EventCallback) -> None:
        self._solver = solver
        self._callback = callback
        problem = solver.problem
        reference = problem.unscaled.reference
        self._evaluator = reference and ErrorEvaluator(problem, reference, 1000 if problem.system.parameters else 4000)
        self._unknowns = Unknowns(problem.system)
        # A classical solver that fails at some task should do so now, and not after training.
        if reference:
            tasks = np.concatenate([solver.task_set.get_evaluation_parameters(), get_test_parameters(problem)])
            for parameters in map_from_unit(problem.system, tasks):
                reference.sample_values(parameters, 1, np.random.default_rng(0))

    def report_round(self, seconds: float, metrics: dict[str, float]) -> None:
        strategy = self._solver.strategy
        if self._solver.problem.system.eigenvalue is not None:  # It has no reference and no samplers.
            self._callback(Progress(strategy.step, seconds, metrics))
            return
        round_count = self._solver.round_count
        values = self._unknowns.get_values(strategy.get_surrogate(best=False).unconstrained_unknowns)
        metrics = metrics | {f"unknown/{name}": value for name, value in values.items()}
        if round_count % min(round_count // 16 + 1, 8) == 0:
            metrics |= self._compute_reference_errors()
        self._callback(Progress(strategy.step, seconds, metrics))
        previous, current = (_SNAPSHOTS_PER_DOUBLING * np.log2([round_count + 3, round_count + 4])).astype(int)
        if current > previous:
            self._report_snapshots()

    def _compute_reference_errors(self) -> dict[str, float]:
        """Returns the errors at the worst of a few test tasks, or of training tasks if the model must adapt."""
        if not self._evaluator:
            return {}
        surrogate = self._solver.strategy.get_surrogate(best=False)
        model = surrogate.model
        tasks = model.task_parameters if model.requires_adaptation else get_test_parameters(self._solver.problem)
        results = []
        for index in np.unique(np.linspace(0, len(tasks) - 1, _MAX_SCORED_TASKS).astype(int)):
            if model.requires_adaptation:
                task_network = TaskNetwork(model.network, model.compute_task_weights(surrogate.weights)[index][None])
            else:
                task_network = surrogate.get_task_network(model.tensor_options.make_tensor(tasks[index][None]))
            if result := self._evaluator(task_network, tasks[index]):
                results.append(result)
        if not results:
            return {}
        return {"error": max(result.error for result in results), "mse": max(result.mse for result in results)}

    def _report_snapshots(self) -> None:
        strategy = self._solver.strategy
        trainer = strategy.trainer
        sample = trainer.collocation.last_sample if trainer else None
        if trainer is None or sample is None:
            return
        rows = np.random.default_rng(0).permutation(len(sample.points))[:_MAX_SNAPSHOT_POINTS]
        columns = trainer.problem.transform.to_columns(sample.points[rows])
        if sample.density is not None:
            columns["@density"] = sample.density[rows]
        self._callback(Snapshot(strategy.step, "points", columns))
        if len(trainer.task_set) > 1:
            system = trainer.problem.system
            names = [parameter.symbol.name for parameter in system.parameters]
            columns = dict(zip(names, map_from_unit(system, trainer.task_set.centers).T, strict=True))
            columns |= {"@probability": trainer.task_sampler.probabilities, "@count": trainer.point_counts}
            self._callback(Snapshot(strategy.step, "tasks", columns))
