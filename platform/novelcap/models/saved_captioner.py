"""A trained captioner in a folder."""

from pathlib import Path
from typing import Any

import torch

from novelcap.config.schema import Model
from novelcap.data.vocabulary import Vocabulary
from novelcap.earlier.captioners import upgrade_captioner
from novelcap.models import section  # as a module, since importing it imports this whole package
from novelcap.models.contract import Captioner, Setup
from novelcap.models.registry import captioner_class
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights

FORMAT = 2


def describe_captioner(setup: Setup, folder: Path) -> None:
    about = {
        "settings": setup.settings.model_dump(),
        "feature_width": setup.feature_width,
        "detected_words": setup.detected_words,
        "region_width": setup.region_width,
    }
    write_json(folder / "captioner.json", {"format": FORMAT} | about)


def _description(folder: Path) -> dict[str, Any]:
    return upgrade_captioner(read_versioned(folder / "captioner.json", FORMAT))


def kind_of(folder: Path) -> str:
    """The `model.kind` of the captioner in this folder."""
    return str(_description(folder)["settings"]["kind"])


def load_captioner(
    folder: Path,
    vocabulary: Vocabulary,
    device: torch.device,
    lambda_: float | None = None,
    pretrained: str | None = None,
) -> Captioner:
    """`lambda_` replaces the value that the model was trained with. `pretrained` is where its frozen weights are."""
    about = _description(folder)
    settings: Model = section.ModelSection(**about["settings"] | ({} if lambda_ is None else {"lambda": lambda_}))
    kind = captioner_class(settings.kind)
    if not about.get("reads_every_setting"):
        settings = section.readable_part(kind, settings)
    shapes = about["feature_width"], about["detected_words"], about["region_width"]
    model = kind(Setup(settings, vocabulary, *shapes, pretrained))
    load_weights(model, folder / "weights.safetensors")
    return model.to(device).eval()
