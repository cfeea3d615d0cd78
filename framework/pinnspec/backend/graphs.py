"""Iterating a step function on a GPU as a CUDA graph.

A training step is about a thousand small kernels. Launching one from Python takes several times as long as running it,
whereas a graph launches them all at once.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from pinnspec.backend.refill import StructureMismatchError, refill_tensors
from pinnspec.backend.streams import use_side_streams

State = TypeVar("State", bound=tuple[Tensor, ...])
"""A named tuple of tensors."""

_SIDE_STREAM_COUNT = 5
_MAX_CONSECUTIVE_CAPTURES = 4
"""A capture costs about two eager steps, so a step whose structure changes this often runs eagerly instead."""
_REPLAY_TOLERANCE = 1e-3
"""The largest difference between the first replay and the eager step, relative to the change that the step makes."""
_MAX_CACHED_MEMORY_FRACTION = 0.125
"""A capture cannot use the allocator's cache, so a cache above this fraction of the memory is released first."""

_unfinished_graphs: list[torch.cuda.CUDAGraph] = []


class ReplayMismatchError(RuntimeError):
    """The first replay of a graph did not reproduce the eager step."""


class GraphIterator(Generic[State]):
    """Iterates `state = step(state)`, as a CUDA graph on a GPU and eagerly elsewhere.

    `step` must be a pure function that neither reads a tensor on the host nor uploads one. If it differs from the
    previous call's only in the contents of its tensors, those are copied in place, and the graph is reused. Otherwise a
    graph is captured, and its first replay is compared with the eager result. If the capture fails or the results
    differ, this and all later steps run eagerly.

    Args:
        name: What the step is, for the log.
        log_message: Receives the reason for a fallback.
    """

    def __init__(self, name: str, log_message: Callable[[str], None]) -> None:
        self._name = name
        self._log_message = log_message
        self._graph: _StepGraph[State] | None = None
        self._consecutive_captures = 0
        self._is_eager = False

    def discard_graph(self) -> None:
        """Releases the graph, before a change of structure that the caller intends, such as a wider network."""
        self._graph = None
        self._consecutive_captures = 0

    def iterate_steps(
        self, step: Callable[[State], State], state: State, count: int, should_stop: Callable[[], bool] = lambda: False
    ) -> tuple[State, int]:
        """Takes `count` steps, or fewer but at least one if `should_stop()`. Returns the state and the step count.

        The tensors in `step` become the graph's buffers, which later calls overwrite. Those in `state` are copied.
        """
        step_count = 0
        if supports_graphs(state[0].device) and not self._is_eager and not self._refill_graph(step, state):
            state = self._capture_graph(step, state)
            step_count = 1
        while step_count < count and not (step_count and should_stop()):
            if self._graph:
                self._graph.replay_step()
            else:
                state = step(state)
            step_count += 1
        return (_clone_state(self._graph.state) if self._graph else state), step_count

    def _refill_graph(self, step: Callable[[State], State], state: State) -> bool:
        """Returns whether the existing graph now computes `step` from `state`, or the iterator became eager."""
        if not self._graph:
            return False
        try:
            refill_tensors((self._graph.step, self._graph.state), (step, state))
        except StructureMismatchError as error:
            self._graph = None
            if self._consecutive_captures >= _MAX_CONSECUTIVE_CAPTURES:
                self._fall_back(f"its structure changes in every round, at {error}")
            return self._is_eager
        self._consecutive_captures = 0
        return True

    def _capture_graph(self, step: Callable[[State], State], state: State) -> State:
        """Returns the state after one step."""
        self._consecutive_captures += 1
        graph = _StepGraph(step, state)
        expected = graph.run_eagerly()
        try:
            graph.capture_step()
            graph.replay_step()
            _check_replay(state, expected, graph.state)
            self._graph = graph
        except RuntimeError as error:
            self._fall_back(str(error).partition("\n")[0])
        return expected

    def _fall_back(self, reason: str) -> None:
        self._is_eager = True
        self._log_message(f"{self._name} cannot run as a CUDA graph, so it runs eagerly and more slowly: {reason}")


def supports_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class _StepGraph(Generic[State]):
    """One step, which overwrites `state`."""

    def __init__(self, step: Callable[[State], State], state: State) -> None:
        self.step = step
        self.state = _clone_state(state)
        self._recorder = CudaRecorder(state[0].device)

    def run_eagerly(self) -> State:
        """Returns the next state. It also initializes the libraries' workspaces, which a capture must not do."""
        with self._recorder.use_streams():
            return _clone_state(self.step(self.state))

    def capture_step(self) -> None:
        self._recorder.capture_function(self._advance_state)

    def replay_step(self) -> None:
        self._recorder.replay_function()

    def _advance_state(self) -> None:
        for buffer, value in zip(self.state, self.step(self.state), strict=True):
            buffer.copy_(value)


class CudaRecorder:
    """The calls to CUDA that capture and replay one function."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graph = torch.cuda.CUDAGraph()
        self._previous_replay: torch.cuda.Event | None = None

    @contextmanager
    def use_streams(self) -> Iterator[None]:
        """Runs a block on the capture's streams, ordered after and before the work on the current stream."""
        capture_stream, *side_streams = _get_streams(self._device)
        outer_stream = torch.cuda.current_stream(self._device)
        capture_stream.wait_stream(outer_stream)
        try:
            with torch.cuda.device(self._device), torch.cuda.stream(capture_stream), use_side_streams(side_streams):
                yield
        finally:
            outer_stream.wait_stream(capture_stream)

    def capture_function(self, function: Callable[[], None]) -> None:
        # `torch.cuda.graph` would always empty the allocator's cache, which takes longer than a round of training.
        cached_bytes = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(self._device)
        if cached_bytes > _MAX_CACHED_MEMORY_FRACTION * torch.cuda.get_device_properties(self._device).total_memory:
            torch.cuda.empty_cache()
        with self.use_streams(), _guard_capture():
            self._graph.capture_begin(capture_error_mode="thread_local")
            # Until `capture_end` succeeds, torch's allocator refers to the graph, so a failed one must stay alive.
            _unfinished_graphs.append(self._graph)
            try:
                function()
            finally:
                self._graph.capture_end()
                _unfinished_graphs.remove(self._graph)

    def replay_function(self) -> None:
        """Launches the graph. The host stays at most two replays ahead, so that its clock can enforce a time limit."""
        with torch.cuda.device(self._device):
            self._graph.replay()
            if self._previous_replay:
                self._previous_replay.synchronize()
            self._previous_replay = torch.cuda.current_stream().record_event()


@contextmanager
def _guard_capture() -> Iterator[None]:
    """Prevents what would invalidate a capture: the garbage collection of an old graph, and a synchronization.

    torch raises an ordinary error instead of synchronizing, after which the capture can still be ended.
    """
    was_collecting = gc.isenabled()
    sync_debug_mode = torch.cuda.get_sync_debug_mode()
    gc.disable()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That the debug mode is a prototype, or that an abandoned graph is empty.
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(sync_debug_mode)
            if was_collecting:
                gc.enable()


@cache
def _get_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """cuBLAS keeps a workspace for every stream that it has seen, so all graphs on a device use the same streams."""
    return [torch.cuda.Stream(device) for _ in range(1 + _SIDE_STREAM_COUNT)]


def _clone_state(state: Any) -> Any:
    return state._make(tensor.clone() for tensor in state)


def _check_replay(initial: State, expected: State, actual: State) -> None:
    for name, before, eager, replayed in zip(initial._fields, initial, expected, actual, strict=True):  # type: ignore[attr-defined]
        before, eager, replayed = (tensor.double().nan_to_num(0, 0, 0) for tensor in (before, eager, replayed))
        difference = float((replayed - eager).norm())
        if difference > _REPLAY_TOLERANCE * float((eager - before).norm()):
            raise ReplayMismatchError(f"the first replay differs from the eager step by {difference:.1e} in `{name}`")
