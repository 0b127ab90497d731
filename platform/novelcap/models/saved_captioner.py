"""A trained captioner in a folder."""

from pathlib import Path

import torch

from novelcap.config import schema
from novelcap.data.vocabulary import Vocabulary
from novelcap.models.contract import Captioner, Setup
from novelcap.models.registry import captioner_class
from novelcap.models.settings import declared_part
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights

FORMAT = 2  # format 1 holds the whole `model` section, all of which its model may read


def describe_captioner(setup: Setup, folder: Path) -> None:
    about = {
        "settings": setup.settings.model_dump(),
        "feature_width": setup.feature_width,
        "detected_words": setup.detected_words,
        "region_width": setup.region_width,
    }
    write_json(folder / "captioner.json", {"format": FORMAT} | about)


def load_captioner(
    folder: Path, vocabulary: Vocabulary, device: torch.device, lambda_: float | None = None
) -> Captioner:
    """`lambda_` replaces the value that the model was trained with."""
    about = read_versioned(folder / "captioner.json", FORMAT)
    settings = schema.Model(**about["settings"] | ({} if lambda_ is None else {"lambda": lambda_}))
    kind = captioner_class(settings.kind)
    if about["format"] > 1:
        settings = declared_part(kind, settings)
    setup = Setup(settings, vocabulary, about["feature_width"], about["detected_words"], about.get("region_width", 0))
    model = kind(setup)
    load_weights(model, folder / "weights.safetensors")
    return model.to(device).eval()
