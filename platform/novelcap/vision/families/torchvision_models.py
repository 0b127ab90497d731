"""torchvision's convolutional networks, as `torchvision/NAME`."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from novelcap.config.schema.vision import Checkpoint
from novelcap.vision.families.contract import BackboneFamily, BackboneNetwork
from novelcap.vision.images import Preprocessing

# Those whose trunk ends in the map that their classifier pools.
_ARCHITECTURES = ("resnet", "resnext", "wide_resnet", "efficientnet", "mobilenet", "convnext")


class TorchvisionNetwork(BackboneNetwork):
    def __init__(self, model: Any) -> None:
        import torchvision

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
        groups = [list(block.parameters()) for block in self.trunk]
        return [group for group in groups if group]


class Torchvision(BackboneFamily):
    name = "torchvision"
    settings_class = Checkpoint
    track = "paper"
    prefixes = ("torchvision/",)

    @classmethod
    def names(cls) -> list[str]:
        import torchvision

        models = torchvision.models.list_models(torchvision.models)
        return [f"torchvision/{model}" for model in models if model.startswith(_ARCHITECTURES)]

    def preprocessing(self) -> Preprocessing:
        return torchvision_preprocessing(self.settings.model)

    def network(self, size: int, weights: str | Path, revision: str | None) -> BackboneNetwork:
        import torchvision

        tensors = self.tensors(weights, revision)
        published = "DEFAULT" if weights == "pretrained" else None
        model = torchvision.models.get_model(self.settings.model, weights=published)
        if tensors is not None:
            model.load_state_dict(tensors)
        return TorchvisionNetwork(model)


def torchvision_preprocessing(architecture: str) -> Preprocessing:
    import torchvision

    steps = torchvision.models.get_model_weights(architecture).DEFAULT.transforms()
    size = steps.crop_size[0]
    share = size / steps.resize_size[0]
    return Preprocessing(size, "crop", share, steps.interpolation.value, tuple(steps.mean), tuple(steps.std))
