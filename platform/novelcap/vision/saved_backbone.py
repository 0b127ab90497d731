"""A backbone in a folder of its own, so that workers and exported models need no download."""

from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from novelcap.config import schema
from novelcap.earlier.vision import upgrade_backbone
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights, save_weights
from novelcap.vision.backbones import Backbone
from novelcap.vision.families import chosen_family, family_name
from novelcap.vision.images import Preprocessing

FORMAT = 2


def save_backbone(backbone: Backbone, settings: schema.Backbone, folder: Path) -> None:
    """It records its family and preprocessing, so that it gives the same features whatever its name comes to mean."""
    save_weights(backbone, folder / "weights.safetensors")
    preprocessing = asdict(backbone.preprocessing)
    del preprocessing["fit"]  # each reader has its own
    about = {
        "format": FORMAT,
        "settings": defining_settings(settings),
        "family": family_name(settings.name),
        "preprocessing": preprocessing,
    }
    write_json(folder / "backbone.json", about)


def defining_settings(settings: schema.Backbone) -> dict[str, Any]:
    """Those that say which network it is. Cache keys and the names of builds hold them in this form."""
    defining = settings.model_dump(include={"name", "layer", "image_size"})
    return defining | {"options": settings.options} if settings.options else defining


def read_description(folder: Path) -> dict[str, Any]:
    return upgrade_backbone(read_versioned(folder / "backbone.json", FORMAT))


def load_backbone(folder: Path, fit: str, grid: int | None) -> Backbone:
    backbone = described_backbone(folder, fit, grid)
    load_weights(backbone, folder / "weights.safetensors")
    return backbone


def described_backbone(folder: Path, fit: str, grid: int | None) -> Backbone:
    """The backbone of the folder's backbone.json, with random weights."""
    about = read_description(folder)
    preprocessing = Preprocessing(**about["preprocessing"] | {"fit": fit})
    choice = chosen_family(schema.Backbone(**about["settings"]), about["family"])
    family = choice.part(choice.settings)
    return Backbone(family.network(preprocessing.size, "random", None), preprocessing, grid).eval()


def for_inference(backbone: Backbone, device: torch.device) -> Backbone:
    """Channels last, and in a ResNet each batch norm folded into the convolution before it."""
    import timm
    import torchvision

    backbone.eval().requires_grad_(False)
    model = getattr(backbone.network, "model", backbone.network)
    # Only where the order of attributes is known to be the order of computation.
    known: tuple[type, ...] = (timm.models.ResNet, timm.models.resnet.BasicBlock, timm.models.resnet.Bottleneck)
    known += (torchvision.models.resnet.BasicBlock, torchvision.models.resnet.Bottleneck)
    for parent in [module for module in model.modules() if type(module) in (*known, nn.Sequential)]:
        children = list(parent.named_children())
        for (first, convolution), (second, norm) in pairwise(children):
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    return backbone.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
