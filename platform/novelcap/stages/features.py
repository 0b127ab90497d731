"""Stages: the backbone's weights, and each image's pooled and region features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from novelcap.cache.entries import Cache
from novelcap.cache.keys import digest
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.dataset import ImageSet
from novelcap.devices import default_device
from novelcap.errors import UserError, examples
from novelcap.stages.image_arrays import ImageArrays
from novelcap.storage.paths import is_remote, size_and_time, sizes_and_times, within
from novelcap.storage.transfer import copy
from novelcap.training.arrays import Rows
from novelcap.vision.extraction import extract


class BackboneStage(Stage):
    """Runs on the driver, so that only the driver needs the internet."""

    name = "backbone"
    scratch = ("download-*",)

    def __init__(self, store: Cache, settings: schema.Backbone, data_root: Path) -> None:
        self.settings = settings
        self.weights: str | Path = settings.weights
        if settings.weights not in ("pretrained", "random"):
            self.weights = within(data_root, settings.weights)
            if not self.weights.is_file():
                raise UserError(
                    f"backbone.weights must be pretrained, random or a file, and there is no {self.weights}."
                )
        weights = self.weights if isinstance(self.weights, str) else size_and_time(self.weights)
        super().__init__(
            store,
            [],
            settings.model_dump(include={"name", "layer", "image_size"}) | {"weights": weights},
            settings.name,
        )

    def check(self) -> None:
        # timm and torchvision take seconds to import, which a finished job should not pay.
        from novelcap.vision.backbones import preprocessing_of

        preprocessing_of(self.settings)

    def finish(self) -> dict[str, Any]:
        from novelcap.vision import backbones, saved_backbone

        torch.manual_seed(0)
        weights = self.weights
        if not isinstance(weights, str) and is_remote(weights):
            copy(weights, weights := self.folder / f"download-{weights.name}")
        saved_backbone.save_backbone(backbones.build(self.settings, weights), self.settings, self.folder)
        return {}


@dataclass(frozen=True)
class ImageFiles:
    """What the file system says of a set of images, asked once."""

    images: ImageSet
    digest: str
    empty: list[str]

    @classmethod
    def of(cls, images: ImageSet) -> "ImageFiles":
        found = sizes_and_times(map(images.path, range(len(images.photos))))
        facts = [(photo.file, *each) for photo, each in zip(images.photos, found, strict=True)]
        return cls(images, digest(facts), [name for name, size, _ in facts if not size])

    def sample(self) -> list[Path]:
        """The first file that is there, if any."""
        empty = set(self.empty)
        return list(
            islice((self.images.path(at) for at, each in enumerate(self.images.photos) if each.file not in empty), 1)
        )

    def refuse_too_many(self, bad: Sequence[str], max_share: float) -> None:
        if len(bad) > max_share * len(self.images.photos):
            raise UserError(
                f"{len(bad):,} of the {len(self.images.photos):,} images in {self.images.root} cannot be read, "
                f"over the limit of {100 * max_share:g}%: {examples(bad)}. "
                "Mend the files or the path, or raise data.max_bad_images."
            )


class FeaturesStage(ImageArrays):
    name = "features"

    def __init__(self, store: Cache, files: ImageFiles, backbone: BackboneStage, max_bad: float) -> None:
        self.files, self.backbone, self.max_bad, self.images = files, backbone, max_bad, len(files.images.photos)
        self.fit, self.grid = backbone.settings.fit, backbone.settings.grid
        super().__init__(
            store, [backbone], {"images": files.digest, "fit": self.fit, "grid": self.grid}, files.images.root.name
        )

    def shard_worker(self) -> Callable[[int], dict[str, Any]]:
        from novelcap.vision.saved_backbone import for_inference, load_backbone

        device = default_device()
        network = for_inference(load_backbone(self.backbone.folder, self.fit, self.grid), device)

        def work(index: int) -> dict[str, Any]:
            rows = self.shard_rows(index).tolist()
            (pooled, regions), bad = extract(
                network, network.preprocessing, [self.files.images.path(row) for row in rows], device
            )
            self.write_shard(index, "pooled", pooled)
            self.write_shard(index, "regions", regions)
            causes = {
                str(rows[at]): f"{self.files.images.photos[rows[at]].file} ({cause})"
                for at, cause in sorted(bad.items())
            }
            if causes:
                self.files.refuse_too_many(list((self._bad_so_far() | causes).values()), self.max_bad)
            return {"bad": causes}

        return work

    def finish(self) -> dict[str, Any]:
        self.join_shards("pooled")
        self.join_shards("regions")
        bad = self._bad_so_far()
        return {"bad": bad, "warnings": [f"Skipped {cause}." for cause in bad.values()]}

    def bad_rows(self) -> list[int]:
        self.files.refuse_too_many(list(self.metadata["bad"].values()), self.max_bad)
        return [int(row) for row in self.metadata["bad"]]

    def _bad_so_far(self) -> dict[str, str]:
        return {row: cause for facts in self.shard_metadata() for row, cause in facts["bad"].items()}


@dataclass(frozen=True)
class Features:
    """The features of a data set's rows: one stage for the captioned images, and one for the class folders."""

    stages: list[FeaturesStage]

    def rows(self, name: str, device: torch.device) -> Rows:
        return Rows([stage.array(name) for stage in self.stages], device)

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """`rows` without the images that could not be read."""
        bad, offset = [], 0
        for stage in self.stages:
            bad += [offset + row for row in stage.bad_rows()]
            offset += stage.images
        return rows[~np.isin(rows, bad)]
