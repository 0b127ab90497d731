"""Weights and optimiser state as safetensors. A checkpoint is one file, replaced in one step."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import Optimizer

from novelcap.storage.weights import own_weights, save_tensors, set_own_weights

History = list[dict[str, float]]  # each finished epoch's losses and validation metrics


@dataclass
class Progress:
    """How far a training has come."""

    history: History = field(default_factory=list)
    step: int = 0  # updates so far, over all epochs
    loss_sums: list[float] = field(default_factory=list)  # each loss, summed over the unfinished epoch's steps
    first_loss: float = 0.0  # of the very first step, to tell an explosion by


def checkpoint_tensors(model: nn.Module, optimizer: Optimizer) -> dict[str, Tensor]:
    tensors = {f"model/{name}": tensor for name, tensor in own_weights(model).items()}
    for index, parameter in enumerate(_trained(model, optimizer)):
        for name, tensor in optimizer.state.get(parameter, {}).items():
            if tensor is not None:
                tensors[f"optimizer/{index}/{name}"] = tensor
    return tensors


def save_checkpoint(tensors: dict[str, Tensor], progress: Progress, path: Path) -> None:
    save_tensors(tensors, path, {"progress": json.dumps(asdict(progress))}, checksum=True)


def load_checkpoint(model: nn.Module, optimizer: Optimizer, path: Path) -> Progress:
    """Restores the model and the optimiser in place."""
    weights: dict[str, Tensor] = {}
    parameters = _trained(model, optimizer)
    for key, tensor in load_file(path).items():
        part, _, name = key.partition("/")
        if part == "model":
            weights[name] = tensor
        else:
            index, _, name = name.partition("/")
            parameter = parameters[int(index)]
            # Fused optimisers need their state on the parameter's device, and laid out like it, channels last included.
            laid_out = torch.empty_like(parameter) if name != "step" else parameter.new_empty((), dtype=tensor.dtype)
            optimizer.state[parameter][name] = laid_out.copy_(tensor)
    set_own_weights(model, weights)
    with safe_open(path, "pt") as file:
        return Progress(**json.loads(file.metadata()["progress"]))


def _trained(model: nn.Module, optimizer: Optimizer) -> list[Tensor]:
    """The optimiser's parameters in the model's order, which numbers them in the file however they are grouped."""
    held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    return [parameter for parameter in model.parameters() if id(parameter) in held]
