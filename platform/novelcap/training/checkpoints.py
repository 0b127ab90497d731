"""Weights and optimiser state as safetensors. A checkpoint is one file, replaced in one step."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from novelcap.files import atomic

FORMAT = "1"


def save_weights(model: nn.Module, path: Path) -> None:
    _save(model.state_dict(), path, {})


def load_weights(model: nn.Module, path: Path) -> None:
    model.load_state_dict(load_file(path))


def save_checkpoint(
    model: nn.Module, optimizer: torch.optim.Optimizer, history: list[dict[str, Any]], path: Path
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items() if tensor is not None}
    _save(tensors, path, {"history": json.dumps(history)})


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


def _save(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    with atomic(path) as scratch:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        save_file(plain, scratch, metadata | {"novelcap_format": FORMAT})
