"""Vision transformers whose checkpoints are in transformers' layout, run as timm's networks.

timm has no reader of that layout, and transformers is an optional dependency, so the tensors are renamed here.
"""

from typing import ClassVar

import torch
from torch import Tensor

from novelcap.config.schema.vision import Checkpoint
from novelcap.vision.families.contract import BackboneFamily


class HubVit(BackboneFamily):
    settings_class = Checkpoint
    architectures: ClassVar[dict[str, str]]  # timm's, for each repository

    @classmethod
    def names(cls) -> list[str]:
        return list(cls.architectures)

    @property
    def repository(self) -> str:
        return str(self.settings.name)


def renamed(checkpoint: dict[str, Tensor], new_names: dict[str, str], attention: list[str]) -> dict[str, Tensor]:
    """With timm's names. `attention` names the layers of query, key and value, which timm has as one."""
    weights = {}
    for name, tensor in checkpoint.items():
        for old, new in new_names.items():
            name = name.replace(old, new)
        weights[name] = tensor
    query = attention[0]
    for name in [name for name in weights if query in name]:
        parts = [weights.pop(name.replace(query, layer)) for layer in attention]
        weights[name.replace(query, "attn.qkv")] = torch.cat(parts)
    return weights
