"""A trained detector, read back from its folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from novelcap.storage.files import read_versioned
from novelcap.storage.weights import load_weights
from novelcap.vision.detectors import FORMAT, Detector, described_head
from novelcap.vision.extraction import extract
from novelcap.vision.images import ImageSource
from novelcap.vision.named_detector import KIND, NamedDetector

# Beside a detector: features of some training photos, and each word's share of them all. For `teach`.
BACKGROUND = "background.safetensors"


def load_detector(folder: Path, device: torch.device) -> Detector | NamedDetector:
    """Without a backbone of its own, it is called on the features that its `arrays` name."""
    about = read_versioned(folder / "detector.json", FORMAT)
    detector = NamedDetector.described(about) if about["kind"] == KIND else Detector(described_head(about))
    if isinstance(detector, Detector) and (finetune := getattr(detector.head.settings, "finetune", None)):
        from novelcap.vision.saved_backbone import described_backbone

        detector.backbone = described_backbone(folder, finetune.fit, None)
    load_weights(detector, folder / "weights.safetensors")
    return detector.to(device).eval().requires_grad_(False)


def detect_in_files(detector: Any, paths: Sequence[ImageSource], device: torch.device) -> np.ndarray:
    """(paths, words) scores of a fine-tuned detector, which reads the pixels itself."""
    (scores,), _ = extract(lambda pixels: [detector(pixels)], detector.backbone.preprocessing, paths, device)
    return scores
