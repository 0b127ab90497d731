"""What a captioner sees of an image, gathered by row from the stages before it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from novelcap.data.dataset import Dataset
from novelcap.data.vocabulary import Vocabulary
from novelcap.decoding.constraints import object_scores
from novelcap.devices import to_device
from novelcap.models.contract import Extra, Images
from novelcap.stages.features import Features
from novelcap.stages.objects import ObjectsStage
from novelcap.training.arrays import Rows, chunks


class Detections:
    """The columns of one or more detectors, side by side."""

    def __init__(self, stages: Sequence[ObjectsStage], vocabulary: Vocabulary, device: torch.device) -> None:
        self.vocabulary, self.device = vocabulary, device
        self.words = [vocabulary.index[word] for stage in stages for word in stage.words]
        self._scores = [Rows([stage.array("scores")], device).keep_on_device() for stage in stages]

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return torch.cat(
            [torch.empty(len(rows), 0, device=self.device), *(scores[rows] for scores in self._scores)], dim=1
        )

    def of_objects(self, rows: np.ndarray) -> Tensor:
        """(rows, novel objects)."""
        return torch.cat([object_scores(self[part], self.words, self.vocabulary) for part in chunks(rows)])


class ImageInputs:
    def __init__(self, dataset: Dataset, features: Features, detections: Detections, extras: Sequence[Extra]) -> None:
        self.features, self.detections = features.rows("pooled", detections.device).keep_on_device(), detections
        self.regions = features.rows("regions", detections.device).keep_on_device() if "regions" in extras else None
        self.pixels = features.pixel_reader(dataset) if "pixels" in extras else None
        self.dataset = dataset if "files" in extras else None

    def __call__(self, rows: np.ndarray) -> Images:
        return Images(
            self.features[rows],
            self.detections[rows],
            None if self.regions is None else self.regions[rows],
            None if self.pixels is None else to_device(self.pixels(rows), self.detections.device),
            ids=None if self.dataset is None else [self.dataset.photos[row].id for row in rows],
            paths=None if self.dataset is None else [self.dataset.path(row) for row in rows],
        )
