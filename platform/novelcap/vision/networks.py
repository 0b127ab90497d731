"""One interface to the networks of timm and torchvision: pixels in; a pooled vector and a map out."""

from typing import Any

import timm
import torch
import torchvision
from timm.models import group_parameters
from torch import Tensor, nn

from novelcap.errors import UserError


class Network(nn.Module):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, 3, size, size) to (batch, width) and (batch, channels, rows, columns)."""
        raise NotImplementedError

    def blocks(self) -> list[list[nn.Parameter]]:
        """The parameters from input to output, in the groups that fine-tuning freezes."""
        raise NotImplementedError


class Timm(Network):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw = self.model.forward_features(pixels)
        pooled = self.model.forward_head(raw, pre_logits=True)
        if raw.ndim == 3:
            patches = raw[:, getattr(self.model, "num_prefix_tokens", 0) :]
            side = round(patches.shape[1] ** 0.5)
            return pooled, patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        channels_last = getattr(self.model, "output_fmt", "NCHW") == "NHWC"
        return pooled, raw.permute(0, 3, 1, 2) if channels_last else raw

    def blocks(self) -> list[list[nn.Parameter]]:
        try:
            matcher = self.model.group_matcher(coarse=True)
        except (AttributeError, AssertionError, NotImplementedError) as error:
            raise UserError(
                f"timm does not divide {self.model.pretrained_cfg['architecture']} into blocks, "
                "so it cannot be fine-tuned. Set finetune to null, or choose another backbone."
            ) from error
        groups = group_parameters(self.model, matcher, return_values=True)
        return [groups[index] for index in sorted(groups)]


class TimmStages(Timm):
    """Takes its map from the last stage, before the head's own steps."""

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        raw, (cells,) = self.model.forward_intermediates(pixels, indices=1, norm=True)
        return self.model.forward_head(raw, pre_logits=True), cells


class Dinov2(Timm):
    """Pools as DINOv2's own linear probes do: the class token beside the mean patch."""

    def __init__(self, architecture: str, size: int, **sizes: Any) -> None:
        super().__init__(timm.create_model(architecture, img_size=size, num_classes=0, **sizes))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        token, patches = super().forward(pixels)
        return torch.cat([token, patches.mean((2, 3))], dim=1), patches


class Siglip(Timm):
    """Its pooled vector is the embedding that SigLIP compares with a text's."""

    def __init__(self, architecture: str, **sizes: Any) -> None:
        super().__init__(timm.create_model(architecture, num_classes=0, act_layer="gelu_tanh", **sizes))


class Torchvision(Network):
    def __init__(self, model: Any) -> None:
        super().__init__()
        if isinstance(model, torchvision.models.ResNet):
            stem = nn.Sequential(model.conv1, model.bn1, model.relu, model.maxpool)
            self.trunk = nn.Sequential(stem, model.layer1, model.layer2, model.layer3, model.layer4)
        else:
            self.trunk = model.features

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        regions = self.trunk(pixels)
        return regions.mean((2, 3)), regions

    def blocks(self) -> list[list[nn.Parameter]]:
        return [group for block in self.trunk if (group := list(block.parameters()))]


class Vgg(Network):
    """VGG made fully convolutional: 224 pixels give the plain fc7, and 565 give 12x12 regions."""

    def __init__(self, model: Any, layer: str) -> None:
        super().__init__()
        stages: list[list[nn.Module]] = [[]]
        for module in model.features:
            stages[-1].append(module)
            if isinstance(module, nn.MaxPool2d):
                module.ceil_mode = True  # as Caffe pools; rounding down would leave 11x11
                stages.append([])
        fc6, fc7, fc8 = (module for module in model.classifier if isinstance(module, nn.Linear))
        stages[-1] = [_as_convolution(fc6, 7), nn.ReLU(), nn.Dropout(), _as_convolution(fc7, 1), nn.ReLU()]
        self.trunk = nn.Sequential(*(nn.Sequential(*stage) for stage in stages))
        self.top = fc8 if layer == "fc8" else nn.Identity()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        regions = self.trunk(pixels)
        return self.top(regions.mean((2, 3))), regions

    def blocks(self) -> list[list[nn.Parameter]]:
        return [list(stage.parameters()) for stage in self.trunk]


def _as_convolution(linear: nn.Linear, kernel: int) -> nn.Conv2d:
    channels = linear.in_features // kernel**2
    convolution = nn.Conv2d(channels, linear.out_features, kernel, device="meta")
    convolution.weight = nn.Parameter(linear.weight.detach().view(-1, channels, kernel, kernel))
    convolution.bias = linear.bias
    return convolution
