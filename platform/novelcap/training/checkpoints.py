"""Weights and optimiser state as safetensors. A checkpoint is one file, replaced in one step."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from novelcap.storage.weights import save_tensors


def save_checkpoint(
    model: nn.Module, optimizer: torch.optim.Optimizer, history: list[dict[str, Any]], path: Path
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items() if tensor is not None}
    save_tensors(tensors, path, {"history": json.dumps(history)})


def load_checkpoint(model: nn.Module, optimizer: torch.optim.Optimizer, path: Path) -> list[dict[str, Any]]:
    """Restores both in place, and returns the finished epochs' history."""
    weights: dict[str, Tensor] = {}
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in load_file(path).items():
        part, _, name = key.partition("/")
        if part == "model":
            weights[name] = tensor
        else:
            index, _, name = name.partition("/")
            # Fused optimisers need their state laid out like the parameter, channels last included.
            parameter = optimizer.param_groups[int(index)]["params"][0]
            laid_out = torch.empty_like(parameter).copy_(tensor) if tensor.ndim else tensor.clone()
            state.setdefault(int(index), {})[name] = laid_out
    model.load_state_dict(weights)
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
    with safe_open(path, "pt") as file:
        return list(json.loads(file.metadata()["history"]))
