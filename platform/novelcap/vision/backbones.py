"""Backbones by name, each with its own preprocessing."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config import schema
from novelcap.errors import UserError, nearest
from novelcap.vision import dinov2, networks, siglip
from novelcap.vision.images import Preprocessing

# The torchvision families whose trunk ends in the map that their classifier pools.
_TORCHVISION = ("vgg", "resnet", "resnext", "wide_resnet", "efficientnet", "mobilenet", "convnext")
_HALF = (0.5, 0.5, 0.5)


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, network: networks.Network, preprocessing: Preprocessing, grid: int | None) -> None:
        super().__init__()
        self.network, self.preprocessing, self.grid = network, preprocessing, grid
        self.register_buffer("mean", 255 * torch.tensor(preprocessing.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(preprocessing.std).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Bytes (batch, size, size, 3) to pooled (batch, width) and regions (batch, regions, channels).

        The map is averaged down to `grid` cells a side. A grid of None keeps it whole, and 0 drops it.
        """
        pooled, cells = self.network((pixels.permute(0, 3, 1, 2) - self.mean) / self.std)
        if self.grid == 0:
            cells = cells[:, :, :0]
        elif self.grid is not None and self.grid < cells.shape[-1]:
            cells = functional.adaptive_avg_pool2d(cells, self.grid)
        return pooled, cells.flatten(2).transpose(1, 2)


def preprocessing_of(settings: schema.Backbone) -> Preprocessing:
    """How the named backbone wants its pictures. Refuses a name or size that cannot work."""
    library, _, name = settings.name.partition("/")
    if settings.name in dinov2.ARCHITECTURES:
        own = Preprocessing(224, settings.fit, 224 / 256, "bicubic", IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        if (settings.image_size or own.size) % dinov2.PATCH:
            raise UserError(f"{settings.name} needs an image_size that is a multiple of {dinov2.PATCH}.")
    elif settings.name in siglip.ARCHITECTURES:
        own = Preprocessing(siglip.ARCHITECTURES[settings.name][1], settings.fit, 1.0, "bicubic", _HALF, _HALF)
        if settings.image_size not in (None, own.size):
            raise UserError(f"{settings.name} takes only an image_size of {own.size}.")
    elif library == "timm" and timm.is_model(name) and ("." not in name or name in timm.list_pretrained()):
        card: Any = timm.get_pretrained_cfg(name)
        own = Preprocessing(card.input_size[-1], settings.fit, card.crop_pct, card.interpolation, card.mean, card.std)
    elif library == "torchvision" and name in _torchvision_names():
        steps = torchvision.models.get_model_weights(name).DEFAULT.transforms()
        size, mean, std = steps.crop_size[0], tuple(steps.mean), tuple(steps.std)
        own = Preprocessing(size, settings.fit, size / steps.resize_size[0], steps.interpolation.value, mean, std)
        if name.startswith("vgg") and (settings.image_size or size) < size:
            raise UserError(f"{settings.name} needs an image_size of at least {size}.")
    else:
        known = [f"timm/{name}" for name in timm.list_pretrained()]
        known += [f"torchvision/{name}" for name in _torchvision_names()]
        known += [*dinov2.ARCHITECTURES, *siglip.ARCHITECTURES]
        raise UserError(f"backbone.name: there is no backbone '{settings.name}'. {nearest(settings.name, known)}")
    return replace(own, size=settings.image_size or own.size)


def build(settings: schema.Backbone, weights: str | Path = "random") -> Backbone:
    """The backbone with `pretrained` or `random` weights, or those of a file in its publisher's layout."""
    preprocessing = preprocessing_of(settings)
    try:
        network = _network(settings, preprocessing.size, weights)
    except OSError as error:
        raise UserError(
            f"Cannot get the weights of {settings.name}: {error}\n"
            "Without internet access, set backbone.weights to a local file."
        ) from error
    except (RuntimeError, KeyError, SafetensorError, pickle.UnpicklingError) as error:
        if not isinstance(weights, Path):
            raise
        raise UserError(f"{weights} does not hold weights of {settings.name}: {str(error)[:300]}") from error
    return Backbone(network, preprocessing, settings.grid).eval()


def _network(settings: schema.Backbone, size: int, weights: str | Path) -> networks.Network:
    library, _, name = settings.name.partition("/")
    pretrained = weights == "pretrained"
    tensors = _read_weights(weights) if isinstance(weights, Path) else None
    if pretrained and library not in ("timm", "torchvision"):
        tensors = load_file(hf_hub_download(settings.name, "model.safetensors"))
    network: networks.Timm
    if settings.name in dinov2.ARCHITECTURES:
        network = networks.Dinov2(dinov2.ARCHITECTURES[settings.name], size)
        if tensors is not None:
            network.model.load_state_dict(dinov2.timm_weights(tensors, size))
        return network
    if settings.name in siglip.ARCHITECTURES:
        network = networks.Siglip(siglip.ARCHITECTURES[settings.name][0])
        if tensors is not None:
            network.model.load_state_dict(siglip.timm_weights(tensors))
        return network
    if library == "timm":
        card: Any = timm.get_pretrained_cfg(name)
        sized: dict[str, Any] = {"img_size": size} if card.fixed_input_size else {}
        if tensors is not None:
            sized["pretrained_cfg_overlay"] = {"state_dict": tensors, "hf_hub_id": None, "url": None}
        return networks.Timm(timm.create_model(name, pretrained=weights != "random", num_classes=0, **sized))
    model = torchvision.models.get_model(name, weights="DEFAULT" if pretrained else None)
    if tensors is not None:
        model.load_state_dict(tensors)
    return networks.Vgg(model, settings.layer) if name.startswith("vgg") else networks.Torchvision(model)


def _read_weights(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    # weights_only admits tensors and plain containers, so a stranger's file cannot run code.
    return dict(torch.load(path, map_location="cpu", weights_only=True))


def _torchvision_names() -> list[str]:
    return [name for name in torchvision.models.list_models(torchvision.models) if name.startswith(_TORCHVISION)]
