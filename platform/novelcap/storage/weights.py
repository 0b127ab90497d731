"""A module's weights as a safetensors file."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from novelcap.storage.files import atomic

FORMAT = "1"


def save_weights(model: nn.Module, path: Path) -> None:
    save_tensors(model.state_dict(), path, {})


def load_weights(model: nn.Module, path: Path) -> None:
    model.load_state_dict(load_file(path))


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    with atomic(path) as scratch:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        save_file(plain, scratch, metadata | {"novelcap_format": FORMAT})
