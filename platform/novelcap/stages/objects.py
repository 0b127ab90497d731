"""Stage: a detector's probability of each of its words, for every image."""

from collections.abc import Callable
from typing import Any

import torch

from novelcap.cache.entries import Cache
from novelcap.devices import default_device
from novelcap.stages.detector import DetectorStage
from novelcap.stages.features import Features
from novelcap.stages.image_arrays import ImageArrays
from novelcap.stages.named_detector import NamedDetectorStage
from novelcap.training.arrays import chunks
from novelcap.vision.saved_detector import detect_in_files, load_detector

_AT_ONCE = 32


class ObjectsStage(ImageArrays):
    name = "objects"

    def __init__(self, cache: Cache, detector: DetectorStage | NamedDetectorStage, features: Features) -> None:
        self.detector, self.features, self.words = detector, features, detector.words
        self.images = len(detector.dataset.photos)
        super().__init__(cache, [detector, *features.stages], {}, detector.kind)

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        device = default_device()
        model = load_detector(self.detector.folder, device)
        arrays = [self.features.rows(name, device) for name in model.arrays]

        def work(index: int) -> dict[str, Any]:
            rows = self.shard_rows(index)
            if model.backbone is None:
                parts = chunks(rows, _AT_ONCE)
                scores = torch.cat([model(*(each[part] for each in arrays)) for part in parts]).half().cpu().numpy()
            else:
                scores = detect_in_files(model, [self.detector.dataset.path(row) for row in rows], device)
            self.write_shard(index, "scores", scores)
            return {}

        return work

    def finish(self) -> dict[str, Any]:
        self.join_shards("scores")
        return {}
