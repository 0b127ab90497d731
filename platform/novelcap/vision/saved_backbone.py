"""A backbone in a folder of its own, so that workers and exported models need no download."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from novelcap.config import schema
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights, save_weights
from novelcap.vision.backbones import Backbone
from novelcap.vision.families import FAMILIES, family_name
from novelcap.vision.images import Preprocessing

FORMAT = 2


def save_backbone(backbone: Backbone, settings: schema.Backbone, folder: Path) -> None:
    """It records its family and preprocessing, so that it gives the same features whatever its name comes to mean."""
    save_weights(backbone, folder / "weights.safetensors")
    preprocessing = asdict(backbone.preprocessing)
    del preprocessing["fit"]  # each reader has its own
    about = {
        "format": FORMAT,
        "settings": settings.model_dump(include={"name", "layer", "image_size"}),
        "family": family_name(settings.name),
        "preprocessing": preprocessing,
    }
    write_json(folder / "backbone.json", about)


def load_backbone(folder: Path, fit: str, grid: int | None) -> Backbone:
    backbone = described_backbone(folder, fit, grid)
    load_weights(backbone, folder / "weights.safetensors")
    return backbone


def described_backbone(folder: Path, fit: str, grid: int | None) -> Backbone:
    """The backbone of the folder's backbone.json, with random weights."""
    about = read_versioned(folder / "backbone.json", FORMAT)
    if about["format"] == 1:
        about = _from_format_1(about)
    preprocessing = Preprocessing(**about["preprocessing"] | {"fit": fit})
    family = FAMILIES[about["family"]](schema.Backbone(**about["settings"]))
    return Backbone(family.network(preprocessing.size, "random", None), preprocessing, grid).eval()


def _from_format_1(about: dict[str, Any]) -> dict[str, Any]:
    """Format 1 holds only the settings. It ran all of timm's networks alike, and cropped the centre for every one."""
    settings = schema.Backbone(**about["settings"])
    family = "timm" if settings.name.startswith("timm/") else family_name(settings.name)
    publishers = FAMILIES[family](settings).preprocessing()
    preprocessing = replace(publishers, size=settings.image_size or publishers.size, crop_mode="center")
    if family == "siglip":
        preprocessing = replace(preprocessing, interpolation="bicubic")
    return about | {"family": family, "preprocessing": asdict(preprocessing)}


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
