"""SigLIP: the image half of its Hugging Face checkpoints, in timm's vision transformer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from novelcap.config.schema.vision import Checkpoint
from novelcap.errors import UserError
from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
from novelcap.vision.families.timm_models import TimmNetwork
from novelcap.vision.images import Preprocessing

# timm's name for each, and the side of its input.
_ARCHITECTURES = {
    f"google/{version}-{size}-patch{patch}-{side}": (f"vit_{size}_patch{patch}_siglip_{side}", side)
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


class Siglip(BackboneFamily):
    name = "siglip"
    version = 2
    settings_class = Checkpoint
    track = "open"
    prefixes = ("google/siglip",)
    has_text_half = True

    @classmethod
    def names(cls) -> list[str]:
        return list(_ARCHITECTURES)

    @property
    def repository(self) -> str:
        return str(self.settings.name)

    def preprocessing(self) -> Preprocessing:
        # As the checkpoints' preprocessor_config.json says.
        _, size = _ARCHITECTURES[self.settings.name]
        interpolation = "bilinear" if self.settings.model.startswith("siglip2") else "bicubic"
        half = (0.5, 0.5, 0.5)
        return Preprocessing(size, "crop", 1.0, interpolation, half, half, crop_mode="squash")

    def check_size(self, size: int) -> None:
        own_size = self.preprocessing().size
        if size != own_size:
            raise UserError(f"{self.settings.name} takes only an image_size of {own_size}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        tensors = self.tensors(weights, revision)
        architecture, _ = _ARCHITECTURES[self.settings.name]
        network = SiglipNetwork(architecture)
        if tensors is not None:
            network.model.load_state_dict(timm_weights(tensors))
        return network


def timm_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm has no reader of this layout, and transformers is an optional dependency."""
    weights = {}
    for name, tensor in checkpoint.items():
        if name.startswith(_PREFIX):
            for old, new in _RENAMED.items():
                name = name.replace(old, new)
            weights[name.removeprefix(_PREFIX)] = tensor
    for name in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(name.replace("q_proj", part)) for part in ("q_proj", "k_proj", "v_proj")]
        weights[name.replace("self_attn.q_proj", "attn.qkv")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        query, key, value = weights.pop(f"head.attention.in_proj_{kind}").chunk(3)
        weights[f"attn_pool.q.{kind}"], weights[f"attn_pool.kv.{kind}"] = query, torch.cat([key, value])
    weights["pos_embed"] = weights.pop("embeddings.position_embedding.weight")[None]
    return weights
