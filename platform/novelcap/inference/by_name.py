"""Lessons from a name alone, for a model whose detector has SigLIP's text half."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from novelcap.errors import UserError
from novelcap.inference.prototype import Prototype
from novelcap.inference.taught import Lesson
from novelcap.vision.name_vectors import name_vectors
from novelcap.vision.named_detector import NamedDetector
from novelcap.vision.saved_detector import BACKGROUND, load_detector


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
        Lesson(word, _nouns_like(detector, vector), Prototype.of_name(vector, background))
        for word, vector in zip(words, vectors, strict=True)
    ]


def _nouns_like(detector: NamedDetector, vector: torch.Tensor) -> list[str]:
    return [detector.named[each] for each in (detector.vectors @ vector).topk(3).indices]
