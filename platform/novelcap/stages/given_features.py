"""Stage: the user's own features, stored as extracted ones are."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Source, Stage
from novelcap.cache.work import Work
from novelcap.data.feature_files import FeatureFiles
from novelcap.errors import UserError, examples
from novelcap.stages.image_arrays import read_array
from novelcap.stages.image_files import ImageFiles
from novelcap.storage.digests import content_digest, refuse_changed
from novelcap.training.workers import Worker

_REHEARSED = 64


class GivenFeaturesStage(Stage):
    """An image's pooled feature is the mean of its regions. One with fewer regions than the most repeats its own."""

    name = "features"

    def __init__(self, cache: Cache, files: ImageFiles, path: Path, grid: int) -> None:
        self.files, self.source, self.grid, self.images = files, FeatureFiles(path), grid, len(files.row_at)
        self.photos, self.view = [files.images.photos[row] for row in files.row_at], files.order_digest
        images = [(photo.id, photo.file) for photo in self.photos]
        self.content = content_digest(path, memory=cache.digests)
        inputs = {"given": self.content, "images": images, "regions": bool(grid)}
        super().__init__(cache, [], inputs, f"from {path.name}")

    def check(self) -> None:
        self.source.reader(self.photos)(0)

    def sources(self) -> list[Source]:
        return [Source(f"the features {self.source.path.name}", self.content, digest(self.source.sizes()))]

    def rehearse(self, worker: Worker) -> Work:
        brief = copy(self)
        brief.images = min(self.images, _REHEARSED)
        return Stage.rehearse(brief, worker).scaled(self.images / brief.images, f"{self.images:,} images")

    def finish(self) -> dict[str, Any]:
        read = self.source.reader(self.photos)
        shapes = np.array([read(position).shape for position in range(self.images)])
        width, most = int(shapes[0, 1]), int(shapes[:, 0].max()) if self.grid else 0
        odd = np.flatnonzero(shapes[:, 1] != width)
        if len(odd):
            raise UserError(
                f"The features in {self.source.path} differ in width: image {self.photos[0].id} has {width}, "
                f"and {self.photos[odd[0]].id} has {shapes[odd[0], 1]}. The width must be each array's last axis."
            )
        pooled = open_memmap(self.folder / "pooled.npy", "w+", np.float16, (self.images, width))
        regions = open_memmap(self.folder / "regions.npy", "w+", np.float16, (self.images, most, width))
        for position in range(self.images):
            own = read(position)
            pooled[position], regions[position] = own.mean(0), own[np.arange(most) % len(own)]
        pooled.flush()
        regions.flush()
        refuse_changed(self.source.path, self.content, memory=self.cache.digests)
        return {"warnings": self._unused_arrays()}

    def _unused_arrays(self) -> list[str]:
        unused = self.source.other_arrays()
        if not unused:
            return []
        return [
            f"Beside the features, {self.source.path.name} holds {examples(unused, 10)}, which backbone.features does "
            "not read. No model here uses boxes. To use its labels and scores, name it in detector.scores too."
        ]

    def array(self, name: str) -> np.ndarray:
        return read_array(self, name, self.images)

    def bad_rows(self) -> np.ndarray:
        return np.empty(0, np.int64)
