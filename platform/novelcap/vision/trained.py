"""Reads a trained detector back from its folder."""

from pathlib import Path

import torch

from novelcap.config import schema
from novelcap.files import read_json
from novelcap.training.checkpoints import load_weights
from novelcap.vision.detectors import Detector, described_head


def load_detector(folder: Path, device: torch.device) -> Detector:
    detector = Detector(described_head(folder))
    if finetune := getattr(detector.head.settings, "finetune", None):
        from novelcap.vision.backbones import build

        detector.backbone = build(schema.Backbone(**read_json(folder / "backbone.json")["settings"], fit=finetune.fit))
        detector.backbone.grid = None
    load_weights(detector, folder / "weights.safetensors")
    return detector.to(device).eval().requires_grad_(False)
