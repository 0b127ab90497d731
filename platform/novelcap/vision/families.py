"""The families of backbones. Each declares its names, its publisher's preprocessing, and how its weights are loaded.

To add one, subclass `Family` and list it in `FAMILIES`. A name belongs to the first family there that has it.
"""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from novelcap.config import schema
from novelcap.errors import UserError, nearest
from novelcap.vision import dinov2, networks, siglip
from novelcap.vision.images import Preprocessing


class Family:
    """One backbone, as its family knows it."""

    def __init__(self, settings: schema.Backbone) -> None:
        self.settings = settings
        self.library, _, self.model_name = settings.name.partition("/")

    @classmethod
    def names(cls) -> list[str]:
        """Every `backbone.name` that it has."""
        raise NotImplementedError

    @property
    def repository(self) -> str | None:
        """Where its pretrained weights are on the Hugging Face Hub, if they come from there."""
        return self.settings.name

    @property
    def version(self) -> int:
        """Raise it, and `BackboneStage.version`, when the same weights give other features for a photo."""
        return 1

    def preprocessing(self) -> Preprocessing:
        """The publisher's, at the publisher's size."""
        raise NotImplementedError

    def check_size(self, size: int) -> None:
        """Refuses an input size that the network cannot take."""

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        """With `pretrained` weights from the Hub's commit `revision`, `random` ones, or those of a file."""
        raise NotImplementedError

    def _tensors(self, weights: str | Path, revision: str | None) -> dict[str, Tensor] | None:
        """None for random weights."""
        if isinstance(weights, Path):
            return _read_weights(weights)
        if weights == "pretrained" and self.repository:
            return load_file(hf_hub_download(self.repository, "model.safetensors", revision=revision))
        return None


class Dinov2(Family):
    @classmethod
    def names(cls) -> list[str]:
        return list(dinov2.ARCHITECTURES)

    def preprocessing(self) -> Preprocessing:
        return Preprocessing(224, self.settings.fit, 224 / 256, "bicubic", IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)

    def check_size(self, size: int) -> None:
        if size % dinov2.PATCH:
            raise UserError(f"{self.settings.name} needs an image_size that is a multiple of {dinov2.PATCH}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        tensors = self._tensors(weights, revision)
        network = networks.Dinov2(dinov2.ARCHITECTURES[self.settings.name], size)
        if tensors is not None:
            network.model.load_state_dict(dinov2.timm_weights(tensors, size))
        return network


class Siglip(Family):
    @classmethod
    def names(cls) -> list[str]:
        return list(siglip.ARCHITECTURES)

    @property
    def version(self) -> int:
        return 2

    def preprocessing(self) -> Preprocessing:
        # As the checkpoints' preprocessor_config.json says.
        _, size = siglip.ARCHITECTURES[self.settings.name]
        interpolation = "bilinear" if self.model_name.startswith("siglip2") else "bicubic"
        half = (0.5, 0.5, 0.5)
        return Preprocessing(size, self.settings.fit, 1.0, interpolation, half, half, crop_mode="squash")

    def check_size(self, size: int) -> None:
        own_size = self.preprocessing().size
        if size != own_size:
            raise UserError(f"{self.settings.name} takes only an image_size of {own_size}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        tensors = self._tensors(weights, revision)
        architecture, _ = siglip.ARCHITECTURES[self.settings.name]
        network = networks.Siglip(architecture)
        if tensors is not None:
            network.model.load_state_dict(siglip.timm_weights(tensors))
        return network


class Torchvision(Family):
    # Those whose trunk ends in the map that their classifier pools.
    _PREFIXES = ("resnet", "resnext", "wide_resnet", "efficientnet", "mobilenet", "convnext")

    @classmethod
    def names(cls) -> list[str]:
        models = torchvision.models.list_models(torchvision.models)
        return [f"torchvision/{model}" for model in models if model.startswith(cls._PREFIXES)]

    @property
    def repository(self) -> None:
        return None

    def preprocessing(self) -> Preprocessing:
        return _torchvision_preprocessing(self.model_name, self.settings.fit)

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        tensors = self._tensors(weights, revision)
        model = torchvision.models.get_model(self.model_name, weights="DEFAULT" if weights == "pretrained" else None)
        if tensors is not None:
            model.load_state_dict(tensors)
        return networks.Torchvision(model)


class Vgg(Family):
    """One network, under torchvision's name or timm's. timm's checkpoints on the Hub hold torchvision's weights."""

    _TIMM_LAYERS: ClassVar = {
        "pre_logits.fc1": "classifier.0",
        "pre_logits.fc2": "classifier.3",
        "head.fc": "classifier.6",
    }

    @classmethod
    def names(cls) -> list[str]:
        models = torchvision.models.list_models(torchvision.models, include="vgg*")
        return [name for model in models for name in (f"torchvision/{model}", f"timm/{model}", f"timm/{model}.tv_in1k")]

    @property
    def architecture(self) -> str:
        return self.model_name.partition(".")[0]

    @property
    def repository(self) -> str:
        return f"timm/{self.architecture}.tv_in1k"

    @property
    def version(self) -> int:
        return 2 if self.library == "timm" else 1

    def preprocessing(self) -> Preprocessing:
        return _torchvision_preprocessing(self.architecture, self.settings.fit)

    def check_size(self, size: int) -> None:
        own_size = self.preprocessing().size
        if size < own_size:
            raise UserError(f"{self.settings.name} needs an image_size of at least {own_size}.")

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        tensors = self._tensors(weights, revision)
        # Drawing 138 million weights only to replace them would take seconds.
        with nullcontext() if tensors is None else torch.device("meta"):
            model = torchvision.models.get_model(self.architecture)
        if tensors is not None:
            model.load_state_dict(self._in_torchvision_layout(tensors), assign=True)
        return networks.Vgg(model.float(), self.settings.layer)

    def _in_torchvision_layout(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        renamed = {}
        for name, tensor in tensors.items():
            layer, _, kind = name.rpartition(".")
            if layer in self._TIMM_LAYERS:
                # timm keeps fc6 and fc7 as kernels.
                renamed[f"{self._TIMM_LAYERS[layer]}.{kind}"] = tensor.flatten(1) if kind == "weight" else tensor
            else:
                renamed[name] = tensor
        return renamed


class Timm(Family):
    wrapper: ClassVar[type[networks.Timm]] = networks.Timm

    @classmethod
    def names(cls) -> list[str]:
        return [f"timm/{model}" for model in (*timm.list_models(), *timm.list_models(include_tags=True))]

    @property
    def card(self) -> Any:
        return timm.get_pretrained_cfg(self.model_name)

    @property
    def repository(self) -> str | None:
        return self.card.hf_hub_id or None

    @property
    def version(self) -> int:
        return 1 if self.card.crop_mode == "center" else 2

    def preprocessing(self) -> Preprocessing:
        card, fit = self.card, self.settings.fit
        size = card.input_size[-1]
        return Preprocessing(size, fit, card.crop_pct, card.interpolation, card.mean, card.std, card.crop_mode)

    def network(self, size: int, weights: str | Path, revision: str | None) -> networks.Network:
        options: dict[str, Any] = {"pretrained": weights != "random", "num_classes": 0}
        if self.card.fixed_input_size:
            options["img_size"] = size
        if isinstance(weights, Path):
            return self.wrapper(self._model_from(_read_weights(weights), options))
        if revision and self.repository:
            options["pretrained_cfg_overlay"] = {"hf_hub_id": f"{self.repository}@{revision}"}
        return self.wrapper(timm.create_model(self.model_name, **options))

    def _model_from(self, tensors: dict[str, Tensor], options: dict[str, Any]) -> torch.nn.Module:
        # timm silently leaves random whatever the file lacks. Such weights differ between two loads.
        def load() -> torch.nn.Module:
            source = {"state_dict": dict(tensors), "hf_hub_id": None, "url": None}
            return timm.create_model(self.model_name, pretrained_cfg_overlay=source, **options)

        model = load()
        again = dict(load().named_parameters())
        missing = [name for name, parameter in model.named_parameters() if not parameter.equal(again[name])]
        if missing:
            raise RuntimeError(f"it lacks {', '.join(missing)}")
        return model


class TimmStages(Timm):
    """timm's networks whose last features are no map: class tokens alone, or the tokens of several branches."""

    wrapper = networks.TimmStages

    @classmethod
    def names(cls) -> list[str]:
        modules = ["coat", "crossvit", "efficientvim", "pit", "volo"]
        models = (*timm.list_models(module=modules), *timm.list_models(module=modules, include_tags=True))
        return [f"timm/{model}" for model in models]

    @property
    def version(self) -> int:
        return 2


# A saved backbone names its family by these keys.
FAMILIES: dict[str, type[Family]] = {
    "dinov2": Dinov2,
    "siglip": Siglip,
    "vgg": Vgg,
    "torchvision": Torchvision,
    "timm_stages": TimmStages,
    "timm": Timm,
}


def family_name(backbone_name: str) -> str:
    """The key in `FAMILIES` of a `backbone.name`: "vgg" for "timm/vgg16.tv_in1k"."""
    known = []
    for key, family in FAMILIES.items():
        names = family.names()
        if backbone_name in names:
            return key
        known += names
    raise UserError(f"backbone.name: there is no backbone '{backbone_name}'. {nearest(backbone_name, known)}")


def family_of(settings: schema.Backbone) -> Family:
    return FAMILIES[family_name(settings.name)](settings)


def _torchvision_preprocessing(architecture: str, fit: str) -> Preprocessing:
    steps = torchvision.models.get_model_weights(architecture).DEFAULT.transforms()
    size = steps.crop_size[0]
    share = size / steps.resize_size[0]
    return Preprocessing(size, fit, share, steps.interpolation.value, tuple(steps.mean), tuple(steps.std))


def _read_weights(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    # weights_only admits tensors and plain containers, so a stranger's file cannot run code.
    return dict(torch.load(path, map_location="cpu", weights_only=True))
