"""Stages: a detector, trained or only prepared."""

import math
import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from novelcap.cache.entries import Cache
from novelcap.cache.keys import non_defaults
from novelcap.cache.source import write_user_modules
from novelcap.cache.stage import Source, Stage
from novelcap.config import schema
from novelcap.data.splits import stable_order
from novelcap.devices import to_device
from novelcap.errors import UserError, examples
from novelcap.registry import SOURCE, is_built_in
from novelcap.stages.backbone import BackboneStage
from novelcap.stages.features import Features
from novelcap.stages.named_detector import NamesStage
from novelcap.stages.trained import Session, Trained
from novelcap.storage.digests import refuse_changed
from novelcap.storage.paths import within
from novelcap.storage.weights import save_weights
from novelcap.training.arrays import Labels
from novelcap.training.detection import DetectorData, DetectorTask
from novelcap.training.loop import WEIGHTS
from novelcap.vision.chosen_detector import ChosenDetector
from novelcap.vision.detector_network import DetectorNetwork
from novelcap.vision.detectors.contract import DetectorSetup, JobData, Material, TrainedDetector
from novelcap.vision.pixels import read_pixels
from novelcap.vision.saved_backbone import load_backbone
from novelcap.vision.saved_detector import BACKGROUND, describe_detector, load_detector

_SAMPLE = 1000  # training images that stand for them all
_CPU = torch.device("cpu")
_Inputs = Callable[[list[np.ndarray]], Iterable[Tensor]]


class DetectorStage(Stage):
    """Its folder holds a detector that `load_detector` reads."""

    name = "detector"
    rows: np.ndarray  # the training images that it learns from or measures
    features: Features

    def _choose_words(self, chosen: ChosenDetector, data: JobData) -> None:
        self.chosen, self.data, self.dataset = chosen, data, data.image_words.dataset
        self.words = list(chosen.part.choose_words(chosen.settings, data))
        if not self.words or len(set(self.words)) < len(self.words):
            raise UserError(f"The detector {chosen.name} must have at least one word, and each word only once.")
        unknown = [word for word in self.words if not data.can_say(word)]
        if unknown:
            raise UserError(
                f"The detector {chosen.name} has words that the captioner cannot say: {examples(unknown)}. "
                "In `choose_words`, keep only those for which `data.can_say(word)`."
            )

    def _shared_inputs(self) -> dict[str, Any]:
        train = self.dataset.digest("train")
        return {"words": self.words, "rows": self.rows, "train": train, "objects": self.dataset.objects}

    def _labels(self, rows: np.ndarray, merge_forms: bool) -> Labels:
        return Labels(self.data.image_words.label_sets(rows, self.words, merge_forms), len(self.words))

    def _save_extras(self) -> None:
        """What a saved model needs beside the weights: a user's source, and ordinary photos for `teach`."""
        write_user_modules(self.code, self.folder / SOURCE)
        rows = self.features.usable(self.rows)
        sample = self.features.rows("pooled", _CPU).sample(rows, _SAMPLE)
        shares = self._labels(rows, merge_forms=False).shares(rows)
        save_file({"features": sample.half(), "shares": shares}, self.folder / BACKGROUND)


class TrainedDetectorStage(DetectorStage, Trained):
    """Trains on cached features, or on the images when the backbone is fine-tuned."""

    resources = "detector"
    to_shrink = "Lower its train.batch_size or finetune.image_size, or raise resources.detector.workers"

    def __init__(
        self,
        cache: Cache,
        chosen: ChosenDetector,
        data: JobData,
        features: Features,
        backbone: BackboneStage | None,
        seed: int,
    ) -> None:
        """`backbone` is the one to fine-tune, if any."""
        self._choose_words(chosen, data)
        self.settings, self.recipe = chosen.settings, chosen.recipe
        self.part = cast(type[TrainedDetector], chosen.part)
        self.backbone, self.streams_images, self.seed = backbone, backbone is not None, seed
        self.training = self.recipe.train
        self.rows = self.part.training_rows(self.settings, self.dataset)
        reads_classes = (self.rows >= len(self.dataset.captioned.photos)).any()
        self.features = features if reads_classes else Features(features.stages[:1])
        settings = non_defaults(self.settings, mode="json", exclude=set(self.part.word_settings))
        inputs = self._shared_inputs() | {"kind": chosen.name, "settings": settings, "seed": seed}
        # The settings of a built-in detector hold its recipe, and its first version is left out as a default is.
        if not is_built_in(self.part) or self.part.version > 1:
            inputs |= {"part": chosen.identity(cache.digests), "recipe": self.recipe, "files": data.contents}
        needs = [stage for stage in (*self.features.stages, backbone) if stage]
        super().__init__(cache, needs, inputs, chosen.name, chosen.modules + (backbone.code if backbone else []))

    def task(self, session: Session) -> DetectorTask:
        torch.manual_seed(self.seed)
        usable = self.features.usable(self.rows)
        labels, calibration = self._labels(usable, self.recipe.merge_forms), self._set_aside(usable)
        rows = np.setdiff1d(usable, calibration)
        if self.backbone:
            network, inputs = self._on_pixels(self.backbone, session, labels.shares(rows))
        else:
            network, inputs = self._on_features(rows, session, labels.shares(rows))
        if session.worker.leads:
            finetune = self.recipe.finetune
            describe_detector(self.chosen.name, network.head.setup, self.folder, finetune.fit if finetune else None)
        novel = set(self.data.image_words.novel)
        exclusive = [index for index, word in enumerate(self.words) if word in novel]
        data = DetectorData(rows, labels, inputs, exclusive, calibration)
        return DetectorTask(network, self.recipe, data, session.worker)

    def finish(self) -> dict[str, Any]:
        self._save_extras()
        return super().finish()

    def network(self) -> DetectorNetwork:
        network = load_detector(self.folder, _CPU)
        network.head.requires_grad_()
        if network.backbone and self.recipe.finetune:
            network.backbone.train_from(self.recipe.finetune.from_block)
        return network

    def _set_aside(self, rows: np.ndarray) -> np.ndarray:
        """The rows for calibration."""
        photos = [self.dataset.photos[row] for row in rows]
        order = stable_order([photo.original or photo.id for photo in photos])
        return rows[sorted(order[: round(self.recipe.calibration_share * len(rows))])]

    def _new_head(self, shape: tuple[int, ...], priors: Tensor) -> TrainedDetector:
        """`shape` is that of what it reads of one image."""
        head = self.part(DetectorSetup(self.settings, self.words, {self.part.reads[0]: shape[-1]}))
        head.start_at(priors, regions=math.prod(shape[:-1]))
        return head

    def _on_features(self, rows: np.ndarray, session: Session, priors: Tensor) -> tuple[DetectorNetwork, _Inputs]:
        features = self.features.rows(self.part.reads[0], session.worker.device).keep_on_device()
        head = self._new_head(features.shape[1:], priors)
        head.standardize.fit(features.sample(rows, _SAMPLE))
        return DetectorNetwork(head), lambda batches: (features[batch] for batch in batches)

    def _on_pixels(self, stage: BackboneStage, session: Session, priors: Tensor) -> tuple[DetectorNetwork, _Inputs]:
        assert self.recipe.finetune
        backbone = load_backbone(stage.folder, self.recipe.finetune.fit, None)
        backbone.train_from(self.recipe.finetune.from_block)
        if session.worker.leads:
            shutil.copy(stage.folder / "backbone.json", self.folder)
        load = partial(read_pixels, backbone.preprocessing)

        def inputs(batches: list[np.ndarray]) -> Iterable[Tensor]:
            paths = [[str(self.dataset.path(row)) for row in batch] for batch in batches]
            return (to_device(pixels, session.worker.device) for pixels in session.stream(load, paths))

        head = self._new_head(backbone.shapes()[self.part.reads[0]], priors)
        return DetectorNetwork(head, backbone), inputs


class PreparedDetectorStage(DetectorStage):
    """A detector that does not train. It is made on the driver, so that only the driver needs its files."""

    def __init__(
        self,
        cache: Cache,
        chosen: ChosenDetector,
        data: JobData,
        features: Features,
        backbone: schema.Backbone,
        trained: DetectorStage | None,
    ) -> None:
        """`trained` is the detector that it `builds_on`."""
        self._choose_words(chosen, data)
        self.features, self.trained, self.rows = features, trained, self.dataset.captioned_indices("train")
        self.names, prompting = None, chosen.part.asks_for_names(chosen.settings)
        if prompting:
            self.names = NamesStage(cache, backbone, prompting, data.image_words.names_of(self.words), data.root)
        inputs = self._shared_inputs() | {"part": chosen.identity(cache.digests), "files": data.contents}
        if "rows" in chosen.reads:
            inputs["images"] = [(photo.id, photo.file) for photo in self.dataset.photos]
        needs = [stage for stage in (self.names, *features.stages, trained) if stage]
        super().__init__(cache, needs, inputs, self.chosen.name, chosen.modules)

    def network(self) -> DetectorNetwork:
        """The parameters of one that builds on a trained detector are that one's."""
        return load_detector(self.folder, _CPU).requires_grad_(self.trained is not None)

    def sources(self) -> list[Source]:
        return [
            Source(f"the detector's file {Path(name).name}", content) for name, content in self.data.contents.items()
        ]

    def inspect(self, thorough: bool) -> list[str]:
        return self.chosen.part.notes(self.chosen.settings, self.data)

    @torch.no_grad()
    def finish(self) -> dict[str, Any]:
        torch.manual_seed(0)
        arrays = {name: self.features.rows(name, _CPU) for name in ("pooled", "regions")}
        material = Material(
            self.data,
            self.features.usable(self.rows),
            features=lambda name, rows: arrays[name][rows],
            shares=lambda rows: self._labels(rows, self.chosen.recipe.merge_forms).shares(rows),
            names=self.names.vectors() if self.names else None,
            trained=load_detector(self.trained.folder, _CPU).head if self.trained else None,
        )
        setup = DetectorSetup(
            self.chosen.settings, self.words, {name: array.shape[-1] for name, array in arrays.items()}
        )
        detector = self.chosen.part.prepared(setup, material)
        describe_detector(self.chosen.name, detector.setup, self.folder)
        save_weights(detector, self.folder / WEIGHTS)
        self._save_extras()
        for name, content in self.data.contents.items():
            refuse_changed(within(self.data.root, name), content, memory=self.cache.digests)
        return {"warnings": detector.notes(self.chosen.settings, self.data)}
