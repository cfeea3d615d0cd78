from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch
from tests.emulated_gpu import emulate_gpu

from pinnspec.backend.graphs import GraphIterator
from pinnspec.backend.refill import StructureMismatchError, refill_tensors
from pinnspec.backend.streams import map_concurrently


class State(NamedTuple):
    total: torch.Tensor


@pytest.fixture
def recorders(monkeypatch, device):
    return emulate_gpu(monkeypatch, device)


@pytest.fixture
def iterate(recorders, device):
    """Iterates a step from 1, on one `GraphIterator` whose log is `iterate.messages`."""

    def run_steps(step, count=3, **options):
        state, step_count = iterator.iterate_steps(step, State(torch.ones(1, device=device)), count, **options)
        return state.total.item(), step_count

    run_steps.messages = []
    iterator = GraphIterator("The step", run_steps.messages.append)
    return run_steps


def add_scaled(increment, factor, state):
    return State(state.total + sum(map_concurrently(lambda part: part * factor / 2, [increment, increment])))


def test_new_tensors_reuse_the_graph_and_a_new_python_value_does_not(iterate, recorders, device):
    for increment, factor, capture_count in [(1.0, 2, 1), (5.0, 2, 1), (5.0, 3, 2), (7.0, 3, 2)]:
        step = partial(add_scaled, torch.tensor([increment], device=device), factor)
        assert iterate(step) == (1 + 3 * increment * factor, 3)
        assert len(recorders) == capture_count
    assert not iterate.messages


def test_a_stop_request_takes_effect_after_the_first_step(iterate):
    for _ in range(2):
        assert iterate(lambda state: State(2 * state.total), should_stop=lambda: True) == (2, 1)


@pytest.mark.parametrize(
    "step",
    [
        lambda state: State(state.total + state.total.item()),
        lambda state: State(state.total * state.total.new_tensor([2.0])),
    ],
    ids=["host read", "upload"],
)
def test_a_step_that_cannot_be_captured_runs_eagerly_and_is_logged_once(step, iterate, device):
    assert iterate(step) == iterate(step) == (8, 3)
    [message] = iterate.messages
    assert "runs eagerly" in message
    later_messages = []
    state = State(torch.ones(1, device=device))
    state, _ = GraphIterator("", later_messages.append).iterate_steps(lambda state: State(state.total + 1), state, 2)
    assert (state.total.item(), later_messages) == (3, [])


def test_a_replay_that_differs_from_the_eager_step_is_discarded(iterate):
    increments = iter([1, 100, 2, 3])
    assert iterate(lambda state: State(state.total + next(increments))) == (7, 3)
    assert "differs from the eager step" in iterate.messages[0]


def test_a_structure_that_always_changes_stops_being_captured(iterate, recorders, device):
    for factor in range(8):
        assert iterate(partial(add_scaled, torch.ones(1, device=device), factor)) == (1 + 3 * factor, 3)
    assert len(recorders) == 4
    assert "structure changes" in iterate.messages[0]


@dataclass
class Holder:
    host_attributes = ("rows",)
    rows: np.ndarray
    content: object


def make_holder(value, **changes):
    tensor = torch.full((2,), value)
    content = {"closure": lambda: tensor, "expanded": torch.tensor(value).expand(3), "sizes": np.arange(2), "count": 1}
    return Holder(np.full(2, value), content | changes)


def test_refilling_reaches_tensors_in_closures_and_broadcast_views():
    target = make_holder(1.0)
    refill_tensors(target, make_holder(2.0))
    assert target.content["closure"]().tolist() + target.content["expanded"].tolist() == [2] * 5


@pytest.mark.parametrize("changes", [{"count": 2}, {"sizes": np.ones(2)}, {"expanded": torch.ones(3)}, {"new": 0}])
def test_any_other_difference_is_reported_before_anything_is_copied(changes):
    target = make_holder(1.0)
    with pytest.raises(StructureMismatchError, match="content"):
        refill_tensors(target, make_holder(2.0, **changes))
    assert target.content["closure"]().tolist() == [1, 1]


def test_one_buffer_cannot_receive_two_tensors():
    with pytest.raises(StructureMismatchError):
        refill_tensors([torch.zeros(1)] * 2, [torch.ones(1), torch.zeros(1)])
