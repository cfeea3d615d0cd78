"""Serializes nested values as a safetensors file: arrays become its tensors, and the rest is JSON in one more."""

import json
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError

from pinnspec.errors import InputError

FORMAT_VERSION = 2
_SKELETON = "skeleton"


def serialize_state(value: Any) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def extract_array(leaf: Any) -> Any:
        if isinstance(leaf, np.generic):
            return leaf.item()
        is_tensor, name = isinstance(leaf, torch.Tensor), str(len(arrays))
        arrays[name] = np.array(leaf.detach().cpu().numpy() if is_tensor else leaf, order="C")
        return {"@tensor" if is_tensor else "@array": name}

    skeleton = json.dumps({"format": FORMAT_VERSION, "value": value}, default=extract_array)
    return safetensors.numpy.save({**arrays, _SKELETON: np.frombuffer(skeleton.encode(), dtype=np.uint8)})


def deserialize_state(content: bytes, device: torch.device) -> Any:
    def insert_array(node: dict[str, Any]) -> Any:
        if "@tensor" in node:
            return torch.tensor(arrays[node["@tensor"]], device=device)
        return arrays[node["@array"]].copy() if "@array" in node else node

    try:
        arrays = safetensors.numpy.load(content)
        document = json.loads(arrays[_SKELETON].tobytes(), object_hook=insert_array)
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"the stored weights are damaged: {error}") from error
    if document["format"] > FORMAT_VERSION:
        raise InputError("these weights were stored by a newer version of pinnspec; upgrade to open them")
    return document["value"]


def move_tensors(value: Any, device: torch.device) -> Any:
    """Returns nested dicts and lists with every tensor on `device`."""
    if isinstance(value, dict):
        return {key: move_tensors(item, device) for key, item in value.items()}
    if isinstance(value, list):
        return [move_tensors(item, device) for item in value]
    return value.to(device) if isinstance(value, torch.Tensor) else value
