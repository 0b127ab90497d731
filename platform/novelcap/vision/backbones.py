"""Backbones by name, each with its own preprocessing. `families.py` says what each name means."""

import pickle
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.vision import networks
from novelcap.vision.families import family_of
from novelcap.vision.images import Preprocessing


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
    family = family_of(settings)
    publishers = family.preprocessing()
    size = settings.image_size or publishers.size
    family.check_size(size)
    return replace(publishers, size=size)


def hub_repository(settings: schema.Backbone) -> str | None:
    """The Hugging Face repository of the backbone's pretrained weights, or None if they come from elsewhere.

    For `torchvision/vgg16` it is `timm/vgg16.tv_in1k`.
    """
    return family_of(settings).repository


def version_of(settings: schema.Backbone) -> int:
    """It rises when this backbone gives other features from the same weights."""
    return family_of(settings).version


def build(settings: schema.Backbone, weights: str | Path = "random", revision: str | None = None) -> Backbone:
    """The backbone that `settings` name, as in `build(schema.Backbone(name="timm/resnet18"), "pretrained")`.

    `weights` are `pretrained`, `random`, or a file in the publisher's layout. `revision` is the commit of
    `hub_repository` that pretrained weights are taken from, or None for its latest.
    """
    preprocessing = preprocessing_of(settings)
    try:
        network = family_of(settings).network(preprocessing.size, weights, revision)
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
