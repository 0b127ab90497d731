"""Loads the image half of SigLIP's Hugging Face checkpoints into timm's vision transformer."""

import torch
from torch import Tensor

# timm's name for each, and the side of its input.
ARCHITECTURES = {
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


def timm_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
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
