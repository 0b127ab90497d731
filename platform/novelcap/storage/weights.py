"""A module's weights as a safetensors file."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from novelcap.storage.files import atomic

FORMAT = "1"


def save_weights(model: nn.Module, path: Path) -> None:
    save_tensors(model.state_dict(), path, {})


def load_weights(model: nn.Module, path: Path) -> None:
    model.load_state_dict(load_file(path))


def is_whole(path: Path) -> bool:
    """Whether the file is there, and as long as its header says."""
    try:
        with safe_open(path, "pt"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str]) -> None:
    plain, storages = {}, set()
    for name, tensor in tensors.items():
        plain[name] = tensor.detach().cpu().contiguous()
        # safetensors refuses tensors that share memory, as tied weights do.
        if plain[name].untyped_storage().data_ptr() in storages:
            plain[name] = plain[name].clone()
        storages.add(plain[name].untyped_storage().data_ptr())
    with atomic(path) as scratch:
        save_file(plain, scratch, metadata | {"novelcap_format": FORMAT})
