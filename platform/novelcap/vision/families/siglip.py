"""SigLIP: the image half of its Hugging Face checkpoints, in timm's vision transformer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from novelcap.errors import UserError
from novelcap.vision.families.contract import BackboneNetwork
from novelcap.vision.families.hub_vit import HubVit, renamed
from novelcap.vision.families.timm_models import TimmNetwork
from novelcap.vision.images import Preprocessing

_ARCHITECTURES = {
    f"google/{version}-{size}-patch{patch}-{side}": f"vit_{size}_patch{patch}_siglip_{side}"
    for version in ("siglip", "siglip2")
    for size, patch, side in (("base", 16, 224), ("base", 16, 384), ("large", 16, 256), ("so400m", 14, 384))
}

_PREFIX = "vision_model."
_RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "encoder.layers": "blocks",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "post_layernorm": "norm",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
}


class SiglipNetwork(TimmNetwork):
    """Its pooled vector is the embedding that SigLIP compares with a text's."""

    def __init__(self, architecture: str, **sizes: Any) -> None:
        import timm

        super().__init__(timm.create_model(architecture, num_classes=0, act_layer="gelu_tanh", **sizes))


class Siglip(HubVit):
    name = "siglip"
    version = 2
    track = "open"
    prefixes = ("google/siglip",)
    architectures = _ARCHITECTURES
    has_text_half = True

    def preprocessing(self) -> Preprocessing:
        # As the checkpoints' preprocessor_config.json says.
        size = int(self.settings.name.rpartition("-")[2])
        interpolation = "bilinear" if self.settings.model.startswith("siglip2") else "bicubic"
        half = (0.5, 0.5, 0.5)
        return Preprocessing(size, "crop", 1.0, interpolation, half, half, crop_mode="squash")

    def check_size(self, size: int) -> None:
        own_size = self.preprocessing().size
        if size != own_size:
            raise UserError(f"{self.settings.name} takes only an image_size of {own_size}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        tensors = self.tensors(weights, revision)
        network = SiglipNetwork(_ARCHITECTURES[self.settings.name])
        if tensors is not None:
            network.model.load_state_dict(timm_weights(tensors))
        return network


def timm_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    image_half = {name.removeprefix(_PREFIX): tensor for name, tensor in checkpoint.items() if name.startswith(_PREFIX)}
    weights = renamed(image_half, _RENAMED, [f"self_attn.{layer}_proj" for layer in "qkv"])
    for kind in ("weight", "bias"):
        query, key, value = weights.pop(f"head.attention.in_proj_{kind}").chunk(3)
        weights[f"attn_pool.q.{kind}"], weights[f"attn_pool.kv.{kind}"] = query, torch.cat([key, value])
    weights["pos_embed"] = weights.pop("embeddings.position_embedding.weight")[None]
    return weights
