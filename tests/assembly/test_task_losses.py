from dataclasses import replace

import numpy as np
import pytest
from tests.problems import DECAY, TINY, make_problem

from pinnspec.assembly.objective import Objective
from pinnspec.training.config import SolverConfig
from pinnspec.training.solver import Solver, enter_training_mode


@pytest.mark.parametrize("kind", ["pinn", "hyper"])
def test_the_task_sampler_sees_the_losses_of_an_objective_with_equal_task_weights(kind, device, monkeypatch):
    problem = make_problem(DECAY, *TINY, f"model.kind={kind}", "tasks=dats", f"training.device={device}")
    observed = []
    with enter_training_mode():
        trainer = Solver(problem, SolverConfig.from_spec(problem.document.spec)).strategy.trainer
        trainer.task_sampler.probabilities = np.array([0.1, 0.2, 0.3, 0.4])
        monkeypatch.setattr(trainer.task_sampler, "update_probabilities", lambda *losses: observed.extend(losses))
        trainer.run_round()
        assert len(observed) == 2
        for task_losses in observed:
            builder = replace(trainer.builder, by_task=True)
            objective = Objective(trainer.problem, builder, trainer.model, task_losses.samples, np.ones(4))
            evaluation = objective(trainer.weights)
            assert task_losses.losses == pytest.approx(evaluation.compute_task_losses().tolist(), rel=1e-9)
            assert task_losses.gradients.sum(0) == pytest.approx(evaluation.compute_gradient().tolist(), abs=1e-9)
