"""Weights and optimiser state as safetensors. A checkpoint is one file, replaced in one step."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from novelcap.storage.weights import save_tensors

History = list[dict[str, float]]  # each finished epoch's losses and validation metrics


@dataclass
class Progress:
    """How far a training has come."""

    history: History = field(default_factory=list)
    step: int = 0  # updates so far, over all epochs
    loss_sums: list[float] = field(default_factory=list)  # each loss, summed over the unfinished epoch's steps
    first_loss: float = 0.0  # of the very first step, to tell an explosion by


def save_checkpoint(model: nn.Module, optimizer: torch.optim.Optimizer, progress: Progress, path: Path) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in state.items() if tensor is not None}
    save_tensors(tensors, path, {"progress": json.dumps(asdict(progress))}, checksum=True)


def load_checkpoint(model: nn.Module, optimizer: torch.optim.Optimizer, path: Path) -> Progress:
    """Restores the model and the optimiser in place."""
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
        return Progress(**json.loads(file.metadata()["progress"]))
