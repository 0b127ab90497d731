"""Lessons from a name alone, for a model whose detector has SigLIP's text half."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn.functional import normalize

from novelcap.data.english import looks_plural
from novelcap.errors import UserError
from novelcap.inference.prototype import Prototype
from novelcap.inference.taught import Lesson
from novelcap.vision.name_vectors import name_vectors
from novelcap.vision.named_detector import NamedDetector
from novelcap.vision.saved_detector import BACKGROUND, load_detector

_LIKE = 8


def lessons_by_name(card: dict[str, Any], root: Path, words: Sequence[str]) -> list[Lesson]:
    folder = root / card["detectors"][0]
    detector = load_detector(folder, torch.device("cpu"))
    if not isinstance(detector, NamedDetector):
        raise UserError(
            f"{card['name']} cannot find an object by its name: that takes a model trained with detector.names, "
            "such as flickr8k-open's. Give `novelcap teach` a folder of photos instead."
        )
    background = load_file(folder / BACKGROUND)["features"].float()
    vectors = name_vectors(detector.source, words, detector.names.prompts)
    return [
        Lesson(word, _nouns_like(detector, vector), Prototype.of_name(vector, background), by_name=True)
        for word, vector in zip(words, vectors, strict=True)
    ]


def _nouns_like(detector: NamedDetector, vector: torch.Tensor) -> list[str]:
    """The detector's singular nouns whose names are nearest. What all prompts share is taken out first."""
    centre = detector.vectors.mean(0)
    cosines = (normalize(detector.vectors - centre) @ normalize(vector - centre, dim=0)).tolist()
    ranked = sorted(zip(cosines, detector.named, strict=True), reverse=True)
    ranked = [each for each in ranked if not looks_plural(each[1])] or ranked
    return [noun for cosine, noun in ranked[:_LIKE] if cosine >= min(ranked[0][0], 0.5 * ranked[0][0])]
