"""A detector in a folder."""

from pathlib import Path
from typing import Any

import torch

from novelcap.earlier.vision import upgrade_detector
from novelcap.storage.files import read_versioned, write_json
from novelcap.storage.weights import load_weights
from novelcap.vision.detector_network import DetectorNetwork
from novelcap.vision.detectors import DETECTORS
from novelcap.vision.detectors.contract import DetectorSetup
from novelcap.vision.saved_backbone import described_backbone

FORMAT = 2
# Beside a detector: features of some training photos, and each word's share of them all. For `teach`.
BACKGROUND = "background.safetensors"


def describe_detector(kind: str, setup: DetectorSetup, folder: Path, fit: str | None = None) -> None:
    """`kind` is its name in the registry. `fit` is that of its own backbone, if it has one."""
    settings = setup.settings.model_dump(mode="json")
    about = {"format": FORMAT, "kind": kind, **vars(setup), "settings": settings, "fit": fit}
    write_json(folder / "detector.json", about)


def read_description(folder: Path) -> dict[str, Any]:
    return upgrade_detector(read_versioned(folder / "detector.json", FORMAT))


def load_detector(folder: Path, device: torch.device) -> DetectorNetwork:
    about = read_description(folder)
    choice = DETECTORS.choose(about["kind"], about["settings"], str(folder / "detector.json"))
    detector = choice.part(DetectorSetup(choice.settings, about["words"], about["widths"], about["details"]))
    network = DetectorNetwork(detector, described_backbone(folder, about["fit"], None) if about["fit"] else None)
    # The training loop saves the whole network.
    load_weights(network if detector.trains else detector, folder / "weights.safetensors")
    if network.backbone:
        network.backbone.to(memory_format=torch.channels_last)
    return network.to(device).eval().requires_grad_(False)
