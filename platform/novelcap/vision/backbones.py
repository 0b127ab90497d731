"""Backbones by name, each with its own preprocessing. `families/` says what each name means."""

import pickle
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional

from novelcap.config import schema
from novelcap.errors import UserError
from novelcap.registry import is_built_in
from novelcap.vision.families import chosen_family, unknown_backbone
from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
from novelcap.vision.images import Preprocessing


class Backbone(nn.Module):
    """A family's network, with the steps before and after it."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: BackboneNetwork, preprocessing: Preprocessing, grid: int | None) -> None:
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

    @torch.no_grad()
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of one image's `pooled` feature and `regions`."""
        size = self.preprocessing.size
        pooled, regions = self(torch.zeros(1, size, size, 3, dtype=torch.uint8, device=self.mean.device))
        return {"pooled": tuple(pooled.shape[1:]), "regions": tuple(regions.shape[1:])}

    def train_from(self, first_block: int) -> None:
        """Readies it for fine-tuning: the blocks before `first_block`, counting from 1, are frozen."""
        self.requires_grad_(False).to(memory_format=torch.channels_last)
        blocks = self.network.blocks()
        if first_block > len(blocks):
            raise UserError(f"finetune.from_block is {first_block}, but the backbone has {len(blocks)} blocks.")
        for block in blocks[first_block - 1 :]:
            for parameter in block:
                parameter.requires_grad_()


def family_of(settings: schema.Backbone) -> BackboneFamily:
    """Refuses a name that no family has."""
    choice = chosen_family(settings)
    if is_built_in(choice.part) and settings.name not in choice.part.names():
        raise unknown_backbone(settings.name)
    return choice.part(choice.settings)


def preprocessing_of(settings: schema.Backbone) -> Preprocessing:
    """How the named backbone wants its pictures. Refuses a name or size that cannot work."""
    family = family_of(settings)
    publishers = family.preprocessing()
    size = settings.image_size or publishers.size
    family.check_size(size)
    return replace(publishers, size=size, fit=settings.fit)


def build(settings: schema.Backbone, weights: str | Path = "random", revision: str | None = None) -> Backbone:
    """The backbone that `settings` name, as in `build(schema.Backbone(name="timm/resnet18"), "pretrained")`.

    `weights` are `pretrained`, `random`, or a file in the publisher's layout. `revision` is the commit of
    the family's `repository` that pretrained weights are taken from, or None for its latest.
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
