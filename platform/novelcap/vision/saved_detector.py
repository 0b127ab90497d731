"""A trained detector, read back from its folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from novelcap.config import schema
from novelcap.storage.files import read_json
from novelcap.storage.weights import load_weights
from novelcap.vision.detectors import Detector, described_head
from novelcap.vision.extraction import extract
from novelcap.vision.images import ImageSource

# Beside a detector: features of some training photos, and each word's share of them all. For `teach`.
BACKGROUND = "background.safetensors"


def load_detector(folder: Path, device: torch.device) -> Detector:
    detector = Detector(described_head(folder))
    if finetune := getattr(detector.head.settings, "finetune", None):
        from novelcap.vision.backbones import build

        detector.backbone = build(schema.Backbone(**read_json(folder / "backbone.json")["settings"], fit=finetune.fit))
        detector.backbone.grid = None
    load_weights(detector, folder / "weights.safetensors")
    return detector.to(device).eval().requires_grad_(False)


def detect_in_files(detector: Detector, paths: Sequence[ImageSource], device: torch.device) -> np.ndarray:
    """(paths, words) scores of a fine-tuned detector, which reads the pixels itself."""
    (scores,), _ = extract(lambda pixels: [detector(pixels)], detector.backbone.preprocessing, paths, device)
    return scores
