"""Loads DINOv2's Hugging Face checkpoints into timm's vision transformer."""

import torch
from torch import Tensor
from torch.nn import functional

PATCH = 14
ARCHITECTURES = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}

_RENAMED = {
    "embeddings.cls_token": "cls_token",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


def timm_weights(checkpoint: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in checkpoint.items():
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        weights[name] = tensor
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    weights.pop("embeddings.mask_token", None)
    weights["pos_embed"] = _resized_positions(weights.pop("embeddings.position_embeddings"), size // PATCH)
    return weights


def _resized_positions(positions: Tensor, side: int) -> Tensor:
    token, patches = positions[:, :1], positions[:, 1:]
    old = round(patches.shape[1] ** 0.5)
    grid = patches.unflatten(1, (old, old)).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, size=(side, side), mode="bicubic", align_corners=False)
    return torch.cat([token, grid.flatten(2).transpose(1, 2)], dim=1)
