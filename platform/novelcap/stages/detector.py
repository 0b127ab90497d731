"""Stage: a trained detector."""

import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from novelcap.cache.entries import Cache
from novelcap.cache.keys import non_defaults
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.labels import ImageWords
from novelcap.data.splits import stable_order
from novelcap.devices import to_device
from novelcap.errors import UserError
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.features import Features
from novelcap.stages.trained import Session, Trained
from novelcap.training.arrays import Labels
from novelcap.training.detection import DetectorData, DetectorTask
from novelcap.training.loop import fit
from novelcap.vision.detectors import HEADS, Detector
from novelcap.vision.pixels import read_pixels
from novelcap.vision.saved_detector import BACKGROUND

_BACKGROUND = 1000


class DetectorStage(Trained):
    """Trains one of `HEADS`: on cached features, or on the images when its backbone is fine-tuned."""

    name = "detector"
    resources = "detector"

    def __init__(
        self,
        cache: Cache,
        kind: str,
        settings: schema.Head,
        words: list[str],
        image_words: ImageWords,
        features: Features,
        backbone: BackboneStage | None,
        seed: int,
    ) -> None:
        """`backbone` is the one to fine-tune, if any."""
        self.kind, self.settings, self.words, self.image_words, self.seed = kind, settings, words, image_words, seed
        self.dataset, self.backbone, self.streams_images = image_words.dataset, backbone, backbone is not None
        self.array = "regions" if HEADS[kind].reads_regions else "pooled"
        self.batch_size = settings.train.batch_size
        # The MIL detector trains on captioned images alone.
        self.features = Features(features.stages[:1]) if kind == "mil" else features
        inputs = {
            "kind": kind,
            "settings": non_defaults(settings, exclude={"words", "count", "concepts", "names"}),
            "words": words,
            "rows": self.rows,
            "train": self.dataset.digest("train"),
            "objects": self.dataset.objects,
            "seed": seed,
        }
        needs: list[Stage] = [*self.features.stages]
        if backbone:
            needs.append(backbone)
        super().__init__(cache, needs, inputs, kind)

    def fit(self, session: Session) -> None:
        torch.manual_seed(self.seed)
        rows = self.features.usable(self.rows)
        labels = Labels(
            self.image_words.label_sets(rows, self.words, getattr(self.settings, "merge_forms", False)), len(self.words)
        )
        held = round(getattr(self.settings, "calibration_share", 0) * len(rows))
        photos = [self.dataset.photos[row] for row in rows]
        calibration = rows[sorted(stable_order([photo.original or photo.id for photo in photos])[:held])]
        rows = np.setdiff1d(rows, calibration)
        model, inputs, regions = self._on_pixels(session) if self.backbone else self._on_features(session, rows)
        model.head.start_at(labels.shares(rows), regions)
        if session.worker.leads:
            model.head.describe(self.folder)
        novel = set(self.image_words.novel)
        exclusive = [index for index, word in enumerate(self.words) if word in novel]
        task = DetectorTask(model, DetectorData(rows, labels, inputs, exclusive, calibration), session.worker)
        fit(task, self.settings.train, self.folder, self.seed, session.worker, session.observer)

    def finish(self) -> dict[str, Any]:
        save_background(self.features, self.image_words, self.rows, self.words, self.folder)
        return super().finish()

    @property
    def rows(self) -> np.ndarray:
        """The images that it trains on."""
        captioned, classes = self.dataset.captioned_rows("train"), self.dataset.class_rows("train")
        if self.kind == "mil":
            return captioned
        if self.kind == "lexical":
            return np.concatenate([captioned, classes])
        if getattr(self.settings, "background", False):
            return np.concatenate([self.dataset.paired_rows, classes])
        return classes

    def _on_features(self, session: Session, rows: np.ndarray) -> tuple[Detector, Callable[..., Iterable[Tensor]], int]:
        features = self.features.rows(self.array, session.worker.device).keep_on_device()
        head = HEADS[self.kind](self.settings, features.shape[-1], self.words)
        head.standardize.fit(features.sample(rows, 1000))
        return Detector(head), lambda batches: (features[batch] for batch in batches), features.shape[1]

    def _on_pixels(self, session: Session) -> tuple[Detector, Callable[..., Iterable[Tensor]], int]:
        from novelcap.vision.saved_backbone import load_backbone

        assert self.backbone
        finetune: schema.Finetune = getattr(self.settings, "finetune")  # noqa: B009 - only some heads have it
        backbone = load_backbone(self.backbone.folder, finetune.fit, None).requires_grad_(False)
        backbone.to(memory_format=torch.channels_last)
        blocks = backbone.network.blocks()
        if finetune.from_block > len(blocks):
            raise UserError(
                f"finetune.from_block is {finetune.from_block}, "
                f"but {self.backbone.settings.name} has {len(blocks)} blocks."
            )
        for block in blocks[finetune.from_block - 1 :]:
            for parameter in block:
                parameter.requires_grad_()
        size = backbone.preprocessing.size
        with torch.no_grad():
            pooled, regions = backbone(torch.zeros(1, size, size, 3, dtype=torch.uint8))
        sample = regions if self.array == "regions" else pooled
        if session.worker.leads:
            shutil.copy(self.backbone.folder / "backbone.json", self.folder)
        load = partial(read_pixels, backbone.preprocessing)

        def inputs(batches: list[np.ndarray]) -> Iterable[Tensor]:
            paths = [[str(self.dataset.path(row)) for row in batch] for batch in batches]
            return (to_device(pixels, session.worker.device) for pixels in session.stream(load, paths))

        return (
            Detector(HEADS[self.kind](self.settings, sample.shape[-1], self.words), backbone),
            inputs,
            sample.shape[1],
        )


def save_background(
    features: Features, image_words: ImageWords, rows: np.ndarray, words: list[str], folder: Path
) -> None:
    rows = features.usable(rows)
    sample = features.rows("pooled", torch.device("cpu")).sample(rows, _BACKGROUND)
    shares = Labels(image_words.label_sets(rows, words), len(words)).shares(rows)
    save_file({"features": sample.half(), "shares": shares}, folder / BACKGROUND)
