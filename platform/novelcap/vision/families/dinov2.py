"""DINOv2: its Hugging Face checkpoints, in timm's vision transformer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from novelcap.errors import UserError
from novelcap.vision.families.contract import BackboneNetwork
from novelcap.vision.families.hub_vit import HubVit, renamed
from novelcap.vision.families.timm_models import TimmNetwork
from novelcap.vision.images import Preprocessing

_PATCH = 14
_ARCHITECTURES = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


class Dinov2Network(TimmNetwork):
    """Pools as DINOv2's own linear probes do: the class token beside the mean patch."""

    def __init__(self, architecture: str, size: int, **sizes: Any) -> None:
        import timm

        super().__init__(timm.create_model(architecture, img_size=size, num_classes=0, **sizes))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        token, patches = super().forward(pixels)
        return torch.cat([token, patches.mean((2, 3))], dim=1), patches


class Dinov2(HubVit):
    name = "dinov2"
    track = "paper"
    prefixes = ("facebook/dinov2-",)
    architectures = _ARCHITECTURES

    def preprocessing(self) -> Preprocessing:
        return Preprocessing(224, "crop", 224 / 256)

    def check_size(self, size: int) -> None:
        if size % _PATCH:
            raise UserError(f"{self.settings.name} needs an image_size that is a multiple of {_PATCH}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        tensors = self.tensors(weights, revision)
        network = Dinov2Network(_ARCHITECTURES[self.settings.name], size)
        if tensors is not None:
            network.model.load_state_dict(timm_weights(tensors, size))
        return network


def timm_weights(checkpoint: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    from timm.layers import resample_abs_pos_embed

    weights = renamed(checkpoint, _RENAMED, [f"attention.attention.{layer}" for layer in ("query", "key", "value")])
    weights.pop("embeddings.mask_token", None)
    positions, side = weights.pop("embeddings.position_embeddings"), size // _PATCH
    weights["pos_embed"] = resample_abs_pos_embed(positions, [side, side], antialias=False)
    return weights
