"""Stage: a detector's probability of each of its words, for every image."""

from collections.abc import Callable
from typing import Any

from novelcap.cache.entries import Cache
from novelcap.devices import default_device
from novelcap.stages.detector import DetectorStage
from novelcap.stages.features import Features
from novelcap.stages.image_arrays import ImageArrays
from novelcap.vision.saved_detector import load_detector


class ObjectsStage(ImageArrays):
    name = "objects"

    def __init__(self, cache: Cache, detector: DetectorStage, features: Features) -> None:
        self.detector, self.features, self.words = detector, features, detector.words
        self.images = len(detector.dataset.photos)
        if detector.chosen.finetune or "photos" in detector.chosen.reads:
            self.timed_on_cpu = 8
        super().__init__(cache, [detector, *features.stages], {}, detector.chosen.name, detector.code)

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        device = default_device()
        network = load_detector(self.detector.folder, device)
        features = {name: self.features.rows(name, device) for name in ("pooled", "regions")}

        def work(index: int) -> dict[str, Any]:
            rows = self.shard_rows(index)
            photos = [self.detector.dataset.path(row) for row in rows]
            self.write_shard(index, "scores", network.detect(features, rows, photos).numpy())
            return {}

        return work

    def finish(self) -> dict[str, Any]:
        self.join_shards("scores")
        return {}
