"""A backbone in a folder of its own, so that workers and exported models need no download."""

from pathlib import Path

import timm
import torch
import torchvision
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from novelcap.config import schema
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights, save_weights
from novelcap.vision.backbones import Backbone, build

FORMAT = 1


def save_backbone(backbone: Backbone, settings: schema.Backbone, folder: Path) -> None:
    save_weights(backbone, folder / "weights.safetensors")
    write_json(
        folder / "backbone.json",
        {"format": FORMAT, "settings": settings.model_dump(include={"name", "layer", "image_size"})},
    )


def load_backbone(folder: Path, fit: str, grid: int | None) -> Backbone:
    settings = read_versioned(folder / "backbone.json", FORMAT)["settings"]
    backbone = build(schema.Backbone(**settings, fit=fit))
    load_weights(backbone, folder / "weights.safetensors")
    backbone.grid = grid
    return backbone


def for_inference(backbone: Backbone, device: torch.device) -> Backbone:
    """Channels last, and in a ResNet each batch norm folded into the convolution before it."""
    backbone.eval().requires_grad_(False)
    model = getattr(backbone.network, "model", backbone.network)
    # Only where the order of attributes is known to be the order of computation.
    known: tuple[type, ...] = (timm.models.ResNet, timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck)
    known += (torchvision.models.resnet.BasicBlock, torchvision.models.resnet.Bottleneck)
    for parent in [module for module in model.modules() if type(module) in (*known, nn.Sequential)]:
        children = list(parent.named_children())
        for (first, convolution), (second, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    return backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
