"""A module's weights as a safetensors file, without the frozen ones that a pretrained model supplies."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from novelcap.storage.places import atomic

FORMAT = "1"
# A checksum follows the format in one value, since safetensors writes several keys in a random order.
_FORMAT_KEY = "novelcap_format"
_ELSEWHERE = "novelcap_stored_elsewhere"


def mark_stored_elsewhere(parameters: Iterable[Tensor], elsewhere: bool = True) -> None:
    """Marked parameters are left out of their module's file while they are frozen, and need not be in it to load."""
    for parameter in parameters:
        setattr(parameter, _ELSEWHERE, elsewhere)


def own_weights(model: nn.Module) -> dict[str, Tensor]:
    weights = model.state_dict(keep_vars=True)
    return {name: tensor for name, tensor in weights.items() if tensor.requires_grad or not _is_marked(tensor)}


def set_own_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    marked = {name: tensor for name, tensor in model.state_dict(keep_vars=True).items() if _is_marked(tensor)}
    mark_stored_elsewhere([tensor for name, tensor in marked.items() if name in weights], False)
    model.load_state_dict(marked | weights)


def save_weights(model: nn.Module, path: Path, checksum: bool = False) -> None:
    save_tensors(own_weights(model), path, {}, checksum)


def load_weights(model: nn.Module, path: Path) -> None:
    set_own_weights(model, load_file(path))


def is_whole(path: Path) -> bool:
    """Whether the file is there, is as long as its header says, and agrees with its checksum if it has one."""
    try:
        with safe_open(path, "pt") as file:
            _, _, checksum = (file.metadata() or {}).get(_FORMAT_KEY, "").partition(" ")
            return not checksum or checksum == _checksum_of(map(file.get_tensor, sorted(file.keys())))
    except (FileNotFoundError, SafetensorError):
        return False


def save_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str], checksum: bool = False) -> None:
    """`checksum` is for a file that is read again before a cache manifest vouches for it, as by a resumed training."""
    plain, storages = {}, set()
    for name, tensor in tensors.items():
        plain[name] = tensor.detach().cpu().contiguous()
        # safetensors refuses tensors that share memory, as tied weights do.
        if plain[name].untyped_storage().data_ptr() in storages:
            plain[name] = plain[name].clone()
        storages.add(plain[name].untyped_storage().data_ptr())
    described = f"{FORMAT} {_checksum_of(plain[name] for name in sorted(plain))}" if checksum else FORMAT
    with atomic(path) as scratch:
        save_file(plain, scratch, metadata | {_FORMAT_KEY: described})


def _is_marked(tensor: Tensor) -> bool:
    return getattr(tensor, _ELSEWHERE, False)


def _checksum_of(tensors: Iterable[Tensor]) -> str:
    content = hashlib.sha256()
    for tensor in tensors:
        if tensor.numel():
            content.update(tensor.flatten().view(torch.uint8).numpy().data)
    return content.hexdigest()
