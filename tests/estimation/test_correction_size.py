"""Wide corrections: their column counts, their accuracy, and their share of a time limit."""

import numpy as np
import pytest
import torch
from tests.estimation.test_error_estimate import FRONT
from tests.problems import DECAY, make_problem

from pinnspec.backend.task_least_squares import TaskGramFactor
from pinnspec.estimation.correction import LinearizedModel
from pinnspec.estimation.correction_size import CorrectionSize, PointCost
from pinnspec.estimation.worst_tasks import measure_task_residuals
from pinnspec.networks.base import JacobianBlock
from pinnspec.training.check_schedule import CheckSchedule
from pinnspec.training.config import SolverConfig
from pinnspec.training.error_control import correct_solution
from pinnspec.training.solver import Solver, enter_training_mode

SECONDS_PER_WORK = 1e-10


def make_trainer(text, *overrides, round_count=0):
    problem = make_problem(text, "training.device=cpu", *overrides)
    with enter_training_mode():
        trainer = Solver(problem, SolverConfig.from_spec(problem.document.spec)).strategy.trainer
        for _ in range(round_count):
            trainer.run_round()
    return trainer


def make_schedule(max_seconds, elapsed_seconds, residual, round_count):
    """Returns a schedule whose clock stands at `elapsed_seconds`, and the sizes of its corrections."""
    trainer = make_trainer(FRONT, f"training.max_seconds={max_seconds}", "training.slabs=false")
    trainer.state.best_residual = residual
    schedule = CheckSchedule(trainer, 1e-6, lambda: elapsed_seconds)
    for _ in range(round_count):
        schedule.record_round(elapsed_seconds / round_count / SECONDS_PER_WORK, elapsed_seconds / round_count)
    size = CorrectionSize(trainer.get_surrogate(), trainer.config.correction)
    cost = PointCost(trainer.validation.values_per_point, 1)
    return schedule, lambda width: size.predict_work(cost, width) * SECONDS_PER_WORK


@pytest.mark.parametrize("indices", [[0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2], [1, 6, 11]])
def test_selected_rows_equal_those_of_the_whole_block(indices):
    generator = torch.Generator().manual_seed(0)
    block = JacobianBlock(*(torch.rand(2, size, 3, 5, generator=generator) for size in (3, 4)))
    selected = torch.empty(len(indices), 2, 5)
    block.write_selected(torch.tensor(indices), selected)
    expected = torch.einsum("cokp,cikp->oicp", block.cotangent, block.input).flatten(0, 1)
    torch.testing.assert_close(selected, expected[indices])


def test_task_grams_solve_the_normal_equations_of_the_whole_jacobian(device):
    rng = np.random.default_rng(0)
    basis, jacobians, right = (rng.standard_normal(shape) for shape in ((4, 3), (4, 7, 5), (15, 1)))
    whole = np.vstack([np.kron(row, jacobian) for row, jacobian in zip(basis, jacobians, strict=True)])
    factor = TaskGramFactor(torch.tensor(basis, device=device), 5, 0.1)
    for rows in (slice(0, 3), slice(3, None)):
        for task, jacobian in enumerate(jacobians):
            factor.add_task_rows(task, torch.tensor(jacobian[rows].T, device=device))
        factor.solve_normal(torch.tensor(right, device=device))
    factor.add_damping(0.2)
    expected = np.linalg.solve(whole.T @ whole + 0.3 * np.eye(15), right)
    assert factor.solve_normal(torch.tensor(right, device=device)).cpu().numpy() == pytest.approx(expected)


@pytest.mark.parametrize(("text", "model"), [(FRONT, "pinn"), (DECAY, "hyper")], ids=["pinn", "hyper"])
def test_predicted_column_count_is_that_of_the_tangent_space(text, model):
    trainer = make_trainer(text, f"model={{kind: {model}, width: 4, depth: 3}}")
    surrogate = trainer.get_surrogate()
    size = CorrectionSize(surrogate, trainer.config.correction)
    for width in (4, 5, 19):
        linearized = LinearizedModel(surrogate, trainer.config.correction, np.random.default_rng(0), width)
        assert size.count_columns(width) == linearized.column_count


def test_a_wider_correction_leaves_a_smaller_residual():
    trainer = make_trainer(FRONT, "model={width: 6, depth: 2}", round_count=5)
    with enter_training_mode():
        narrow, wide = (
            measure_task_residuals(trainer.problem, correct_solution(trainer, [0], width), np.zeros((1, 0)))[0]
            for width in (8, 36)
        )
    assert wide < narrow / 30


def test_the_final_correction_fills_the_time_that_is_left():
    schedule, predict_seconds = make_schedule(max_seconds=10, elapsed_seconds=5, residual=1e-4, round_count=10)
    assert 4.5 < schedule.predict_final_seconds() <= 5.5
    assert 4 < predict_seconds(schedule.plan_final_correction(is_out_of_time=True)) < 5
    assert predict_seconds(schedule.plan_final_correction(is_out_of_time=False)) < 1.5


def test_little_time_is_reserved_far_from_the_solution_of_a_nonlinear_problem():
    schedule, _ = make_schedule(max_seconds=10, elapsed_seconds=5, residual=0.1, round_count=10)
    assert schedule.predict_final_seconds() <= 1


def test_no_correction_is_planned_that_would_exceed_the_limit():
    schedule, _ = make_schedule(max_seconds=10, elapsed_seconds=9.9, residual=1e-4, round_count=30)
    assert schedule.plan_check() is None and schedule.plan_final_correction(is_out_of_time=True) is None


def test_a_check_is_widened_to_meet_the_target():
    schedule, _ = make_schedule(max_seconds=1000, elapsed_seconds=5, residual=1e-3, round_count=4)
    first_width = schedule.plan_check()
    schedule.record_check(first_width, error=1e-5, gain=100)
    assert schedule.plan_check() is None
    for _ in range(2):
        schedule.record_round(1e9, 1e9 * SECONDS_PER_WORK)
    assert schedule.plan_check() > 1.5 * first_width
