"""A solution as a `torch.export` program, which runs without pinnspec."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from pinnspec.solution.solution import Solution

EXAMPLE_ROW_COUNT = 8


class _PaddedModule(torch.nn.Module):
    """Evaluates one extra row and drops it, because the reshapes in a network are undefined for zero rows."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        padded = torch.cat([inputs, inputs.new_ones(1, inputs.shape[1])])
        return self.module(padded)[:-1]


def write_program(solution: Solution, at: Mapping[str, float], path: Path, metadata: Mapping[str, str]) -> None:
    """Writes a program from rows of the inputs that `at` leaves free to rows of the fields."""
    inputs = [name for name in solution.inputs if name not in at]
    example = torch.ones(EXAMPLE_ROW_COUNT, len(inputs), dtype=torch.float64, device="cpu")
    module = _PaddedModule(solution.module(**at)).requires_grad_(False)
    program = torch.export.export(module, (example,), dynamic_shapes=({0: torch.export.Dim("rows")},))
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.nodes if isinstance(graph_module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # It contains absolute source paths.
    description = {"inputs": inputs, "fields": list(solution.fields), "fixed": dict(at), **metadata}
    buffer = io.BytesIO()  # torch's archive writer aborts the process if a write fails.
    torch.export.save(program, buffer, extra_files={"pinnspec.json": json.dumps(description)})
    path.write_bytes(buffer.getbuffer())
