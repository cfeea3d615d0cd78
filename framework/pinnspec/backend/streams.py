"""Running independent computations concurrently inside a CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_side_streams: ContextVar[Sequence[torch.cuda.Stream]] = ContextVar("side_streams", default=())


@contextmanager
def use_side_streams(streams: Sequence[torch.cuda.Stream]) -> Iterator[None]:
    """Makes `map_concurrently` use these CUDA streams, in addition to the current one."""
    token = _side_streams.set(streams)
    try:
        yield
    finally:
        _side_streams.reset(token)


def map_concurrently(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Returns `function(item)` for each item. The calls must not depend on each other.

    Inside `use_side_streams`, the calls are distributed over the streams, and become parallel branches of a graph.
    Small kernels leave most of a GPU idle, so the branches take only as long as the longest of them.
    """
    side_streams = _side_streams.get()[: max(len(items) - 1, 0)]
    if not side_streams:
        return [function(item) for item in items]
    main_stream = torch.cuda.current_stream()
    streams = [main_stream, *side_streams]
    # Memory that one stream frees is reused only by that stream, and never before the next of these two barriers.
    for stream in side_streams:
        stream.wait_stream(main_stream)
    results = []
    try:
        with use_side_streams(()):
            for index, item in enumerate(items):
                with torch.cuda.stream(streams[index % len(streams)]):
                    results.append(function(item))
    finally:
        for stream in side_streams:
            main_stream.wait_stream(stream)
    return results
