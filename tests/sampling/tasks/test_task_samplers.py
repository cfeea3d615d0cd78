from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from pinnspec.sampling.tasks.base import apportion_counts, compute_weighted_softmax
from pinnspec.sampling.tasks.registry import TASK_SAMPLERS
from pinnspec.spec import methods


def make_task_losses(seed, tasks=5):
    rng = np.random.default_rng(seed)
    return [SimpleNamespace(losses=rng.uniform(0.1, 2, tasks), gradients=rng.normal(size=(tasks, 7))) for _ in range(2)]


def build_dats(**options):
    return TASK_SAMPLERS["dats"](methods.Dats(**options), 5)


def solve_paper_problem(training, validation, prior, beta):
    """The paper's problem: the validation loss after one gradient step, to first order, with a KL penalty."""

    def compute_cost(p):
        step = -p @ training.gradients
        return (validation.gradients @ step).sum() + beta * p @ np.log(p / prior)

    total = {"type": "eq", "fun": lambda p: p.sum() - 1}
    return minimize(compute_cost, prior, bounds=[(1e-9, 1)] * 5, constraints=total, tol=1e-13).x


@pytest.mark.parametrize("prior", ["uniform", "consecutive"])
def test_probabilities_solve_the_papers_optimisation_problem(prior):
    sampler, previous = build_dats(score="paper", prior=prior, beta=8), np.full(5, 0.2)
    for seed in range(3):
        sampler.update_probabilities(*make_task_losses(seed))
        assert sampler.probabilities == pytest.approx(
            solve_paper_problem(*make_task_losses(seed), previous, 8), abs=1e-5
        )
        previous = sampler.probabilities if prior == "consecutive" else previous


def test_the_cosine_score_is_its_double_sum():
    (training, validation), sampler = make_task_losses(0), build_dats(score="cosine", beta=2)
    scores = [
        sum(
            np.sqrt(a * b) * g @ h / np.linalg.norm(g) / np.linalg.norm(h)
            for b, h in zip(validation.losses, validation.gradients, strict=True)
        )
        for a, g in zip(training.losses, training.gradients, strict=True)
    ]
    sampler.update_probabilities(training, validation)
    assert sampler.probabilities == pytest.approx(np.exp(np.divide(scores, 2)) / np.exp(np.divide(scores, 2)).sum())


def test_the_loss_score_settles_on_a_power_of_the_loss_at_any_scale():
    sampler, losses = build_dats(score="loss", beta=2), np.array([1, 4, 9, 16, 25.0])
    for i in range(150):
        sampler.update_probabilities(*[SimpleNamespace(losses=losses * 0.9**i)] * 2)
    assert sampler.probabilities == pytest.approx(np.arange(1, 6) / 15, rel=1e-4)


@pytest.mark.parametrize(
    ("strategy", "sets_weights", "sets_counts"), [("points", 1, 1), ("weights", 1, 0), ("counts", 0, 1)]
)
def test_a_strategy_sets_weights_or_counts(strategy, sets_weights, sets_counts):
    sampler = build_dats(strategy=strategy, score="paper", beta=1, floor=0.5)
    sampler.update_probabilities(*make_task_losses(0))
    p = sampler.probabilities
    assert sampler.get_loss_weights() == pytest.approx(0.1 + p / 2 if sets_weights else [0.2] * 5)
    assert sampler.get_point_counts(1000) == pytest.approx(100 + 500 * p if sets_counts else [200] * 5, abs=1)


def test_self_paced_moves_weight_to_the_largest_loss_and_keeps_counts():
    sampler, (training, validation) = TASK_SAMPLERS["self-paced"](methods.SelfPaced(rate=0.5), 5), make_task_losses(0)
    sampler.update_probabilities(training, validation)
    assert np.argsort(sampler.get_loss_weights()).tolist() == np.argsort(training.losses).tolist()
    assert sampler.get_point_counts(50).tolist() == [10] * 5


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=40), st.integers(0, 10_000))
def test_counts_always_sum_to_the_budget(scores, extra_count):
    counts = apportion_counts(
        compute_weighted_softmax(np.ones(len(scores)), np.array(scores)), len(scores) + extra_count
    )
    assert counts.sum() == len(scores) + extra_count
    assert counts.min() >= 1
