"""Stages: SigLIP's vectors for the words' names, and the detector that is made from them."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from novelcap.cache.entries import Cache
from novelcap.cache.hub_commits import source_of
from novelcap.cache.stage import Stage
from novelcap.config import schema
from novelcap.data.labels import ImageWords
from novelcap.data.tokens import as_text
from novelcap.errors import UserError
from novelcap.stages.detector import DetectorStage, save_background
from novelcap.stages.features import Features
from novelcap.storage import hub
from novelcap.storage.weights import save_weights
from novelcap.training.arrays import Labels, chunks
from novelcap.training.loop import WEIGHTS
from novelcap.vision import siglip
from novelcap.vision.detectors import Detector
from novelcap.vision.name_vectors import name_vectors
from novelcap.vision.named_detector import NamedDetector, usual_match
from novelcap.vision.saved_detector import load_detector

_VECTORS = "vectors.safetensors"
_SAMPLE = 10_000  # training images that set each name's usual match


class NamesStage(Stage):
    """It runs on the driver, so that only the driver needs the internet and transformers."""

    name = "names"

    def __init__(self, cache: Cache, job: schema.Job, names: dict[str, str], data_root: Path) -> None:
        """`names` gives the name that stands for each word."""
        assert job.detector.names
        if job.backbone.name not in siglip.ARCHITECTURES:
            raise UserError(
                f"detector.names needs a SigLIP backbone, and backbone.name is {job.backbone.name}. "
                f"Use one such as {next(iter(siglip.ARCHITECTURES))}."
            )
        self.names, self.prompts = names, job.detector.names.prompts
        self.model_name = job.detector.names.model or job.backbone.name
        revision = None if job.detector.names.model else job.backbone.revision
        self.source = source_of(cache, self.model_name, data_root, revision)
        self.weights_identity = hub.identity(self.source, cache.digests)
        inputs = {"model": self.weights_identity, "names": list(names.items()), "prompts": self.prompts}
        super().__init__(cache, [], inputs, f"of {len(names)} words")

    def check(self) -> None:
        hub.require_transformers("detector.names")

    def finish(self) -> dict[str, Any]:
        texts = [as_text([name]) for name in self.names.values()]
        save_file({"vectors": name_vectors(self.source, texts, self.prompts)}, self.folder / _VECTORS)
        hub.refuse_changed(self.source, self.weights_identity, self.cache.digests)
        return {}


class NamedDetectorStage(Stage):
    """Nothing is trained here. It measures the names' usual matches, and takes in the trained detector, if any."""

    name, kind, streams_images = "detector", "named", False

    def __init__(
        self,
        cache: Cache,
        settings: schema.Detector,
        names: NamesStage,
        trained: DetectorStage | None,
        image_words: ImageWords,
        features: Features,
    ) -> None:
        self.settings, self.names, self.trained, self.features = settings, names, trained, features
        self.image_words, self.dataset = image_words, image_words.dataset
        self.words, self.array = (trained.words, "regions") if trained else (list(names.names), "pooled")
        self.rows = self.dataset.captioned_rows("train")
        inputs = {"names": settings.names, "rows": self.rows, "train": self.dataset.digest("train")}
        super().__init__(cache, [names, *features.stages, *([trained] if trained else [])], inputs, "by name")

    @torch.no_grad()
    def finish(self) -> dict[str, Any]:
        cpu, rows = torch.device("cpu"), self.features.usable(self.rows)
        rows = rows[:: -(-len(rows) // _SAMPLE)]
        pooled, regions = self.features.rows("pooled", cpu), self.features.rows("regions", cpu)
        vectors, widths = load_file(self.names.folder / _VECTORS)["vectors"], [pooled.shape[1], regions.shape[2]]
        if vectors.shape[1] != widths[0]:
            raise UserError(
                f"{self.names.source} gives names {vectors.shape[1]} numbers, and the backbone gives images "
                f"{widths[0]}. detector.names.model must be the backbone's own SigLIP."
            )
        model = NamedDetector(self.settings, self.names.source, self.words, list(self.names.names), widths).eval()
        model.vectors.copy_(vectors)
        model.usual.copy_(usual_match(pooled[rows], vectors))
        if self.trained:
            trained = load_detector(self.trained.folder, cpu)
            assert model.trained and isinstance(trained, Detector)
            model.trained.load_state_dict(trained.head.state_dict())
            labels = Labels(self.image_words.label_sets(rows, self.words, self.settings.merge_forms), len(self.words))
            log_odds = torch.cat([model.log_odds(pooled[part], regions[part]) for part in chunks(rows, 32)])
            model.calibrate(log_odds, labels.shares(rows))
        model.describe(self.folder)
        save_weights(model, self.folder / WEIGHTS)
        save_background(self.features, self.image_words, self.rows, self.words, self.folder)
        return {}
