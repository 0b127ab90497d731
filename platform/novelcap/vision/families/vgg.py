"""VGG: one network, under torchvision's name or timm's. timm's checkpoints on the Hub hold torchvision's weights."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from novelcap.config.schema.vision import Checkpoint
from novelcap.errors import UserError
from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
from novelcap.vision.families.torchvision_models import torchvision_preprocessing
from novelcap.vision.images import Preprocessing


class _FullyConnected(nn.Conv2d):
    """A linear layer that slides over a larger map. As one product over all its windows, it is the faster."""

    def __init__(self, kernel: nn.Conv2d) -> None:
        super().__init__(kernel.in_channels, kernel.out_channels, kernel.kernel_size[0], device="meta")
        self.weight, self.bias = kernel.weight, kernel.bias

    def forward(self, cells: Tensor) -> Tensor:
        # Channels last, as both are stored, so that the weights are not copied.
        side = self.kernel_size[0]
        windows = cells.unfold(2, side, 1).unfold(3, side, 1).permute(0, 2, 3, 4, 5, 1).flatten(3)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(windows, weight, self.bias).permute(0, 3, 1, 2)


class VggNetwork(BackboneNetwork):
    """timm's VGG made fully convolutional: 224 pixels give the plain fc7, and 565 give 12x12 regions."""

    def __init__(self, model: Any, layer: str) -> None:
        super().__init__()
        stages: list[list[nn.Module]] = [[]]
        for module in model.features:
            stages[-1].append(module)
            if isinstance(module, nn.MaxPool2d):
                module.ceil_mode = True  # as Caffe pools; rounding down would leave 11x11
                stages.append([])
        fc6, fc7 = _FullyConnected(model.pre_logits.fc1), _FullyConnected(model.pre_logits.fc2)
        stages[-1] = [fc6, nn.ReLU(), nn.Dropout(), fc7, nn.ReLU()]
        self.trunk = nn.Sequential(*(nn.Sequential(*stage) for stage in stages))
        self.top = model.head.fc if layer == "fc8" else nn.Identity()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        regions = self.trunk(pixels)
        return self.top(regions.mean((2, 3))), regions

    def blocks(self) -> list[list[nn.Parameter]]:
        return [list(stage.parameters()) for stage in self.trunk]


class Vgg(BackboneFamily):
    name = "vgg"
    version = 2
    settings_class = Checkpoint
    track = "paper"
    prefixes = ("torchvision/vgg", "timm/vgg")

    @classmethod
    def names(cls) -> list[str]:
        import torchvision

        models = torchvision.models.list_models(torchvision.models, include="vgg*")
        return [name for model in models for name in (f"torchvision/{model}", f"timm/{model}", f"timm/{model}.tv_in1k")]

    @property
    def architecture(self) -> str:
        return str(self.settings.model.partition(".")[0])

    @property
    def repository(self) -> str:
        return f"timm/{self.architecture}.tv_in1k"

    @property
    def checkpoint_version(self) -> int:
        # Version 2 differs only in taking timm's names.
        return self.version if self.settings.name.startswith("timm/") else 1

    def preprocessing(self) -> Preprocessing:
        return torchvision_preprocessing(self.architecture)

    def check_size(self, size: int) -> None:
        own_size = self.preprocessing().size
        if size < own_size:
            raise UserError(f"{self.settings.name} needs an image_size of at least {own_size}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        import timm
        import torchvision
        from timm.models.vgg import _filter_fn as from_either_layout

        tensors = self.tensors(weights, revision)
        if tensors is None:
            tensors = torchvision.models.get_model(self.architecture).state_dict()
        # Drawing 138 million weights only to replace them would take seconds.
        with torch.device("meta"):
            model = timm.create_model(self.architecture)
        model.load_state_dict(from_either_layout(tensors), assign=True)
        return VggNetwork(model.float(), self.settings.layer)
