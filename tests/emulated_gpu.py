"""Runs the GPU's code paths on a CPU, with CUDA graphs emulated by a tape of tensor operations.

Like a CUDA graph, the tape has every Python value built in, reads and writes fixed storages, and cannot contain a host
read or an upload.
"""

from contextlib import nullcontext

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pinnspec.backend import graphs
from pinnspec.backend.tensor_options import TensorOptions

HOST_READ_METHODS = {"numpy", "tolist", "cpu", "__array__"}
HOST_READ_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class HostReadDetector(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "__name__", "") in HOST_READ_METHODS:
            raise RuntimeError(f"host read: {function.__name__}")
        return function(*args, **(kwargs or {}))


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []
        self._created_storages = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = operation.overloadpacket.__name__
        is_integer_index = name == "index" and all(i is None or i.dtype != torch.bool for i in args[1])
        if (HOST_READ_TAGS & set(operation.tags) and not is_integer_index) or name == "_linalg_check_errors":
            raise RuntimeError(f"host read: {name}")
        if name == "lift_fresh":
            raise RuntimeError("upload")
        if name in ("index_add_", "scatter_add_", "scatter_add"):
            raise RuntimeError(f"atomic additions: {name}")
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        # A capture does not run anything, so it leaves existing tensors unchanged.
        is_deferred = name == "copy_" and args[0].untyped_storage().data_ptr() not in self._created_storages
        result = args[0] if is_deferred else operation(*args, **kwargs)
        inputs, outputs = tree_map_only(torch.Tensor, torch.Tensor.detach, ((args, kwargs), result))
        if operation._schema.is_mutable:
            outputs = None
        self._created_storages |= {tensor.untyped_storage().data_ptr() for tensor in get_tensors(outputs)}
        self.operations.append((operation, inputs, outputs))
        return result


def get_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class EmulatedRecorder:
    """Replaces `CudaRecorder`."""

    def __init__(self, device):
        self.tape = Tape()
        self.replay_count = 0

    def use_streams(self):
        return nullcontext()

    def capture_function(self, function):
        with HostReadDetector(), self.tape:
            function()

    def replay_function(self):
        self.replay_count += 1
        for operation, (args, kwargs), outputs in self.tape.operations:
            result = operation(*args, **kwargs)
            for output, value in zip(get_tensors(outputs), get_tensors(result), strict=False):
                output.copy_(value)


def emulate_gpu(monkeypatch, device="cpu"):
    """Returns the list to which each graph's recorder is appended. On a real GPU, nothing is emulated."""
    recorders = []
    recorder_class = EmulatedRecorder if device == "cpu" else graphs.CudaRecorder

    def make_recorder(device):
        recorders.append(recorder_class(device))
        return recorders[-1]

    monkeypatch.setattr(graphs, "CudaRecorder", make_recorder)
    if device == "cpu":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        monkeypatch.setattr(TensorOptions, "has_static_shapes", True)
        monkeypatch.setattr(graphs, "supports_graphs", lambda device: True)
    return recorders
