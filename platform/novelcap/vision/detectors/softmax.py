"""The classifier of `data.classes`."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from novelcap.config import schema
from novelcap.data.dataset import Dataset
from novelcap.vision.detectors.contract import DetectorSetup, JobData
from novelcap.vision.detectors.head import Head


class Softmax(Head):
    """One class an image. With `background`, an image without a label belongs to a class that is never named."""

    name = "softmax"
    section = "classifier"
    settings_class = schema.Classifier

    def __init__(self, setup: DetectorSetup) -> None:
        super().__init__(setup, spare_outputs=int(setup.settings.background))

    @classmethod
    def choose_words(cls, settings: schema.Classifier, data: JobData) -> list[str]:
        return data.image_words.class_words

    @classmethod
    def training_rows(cls, settings: schema.Classifier, dataset: Dataset) -> np.ndarray:
        classes = dataset.class_indices("train")
        return np.concatenate([dataset.paired_indices, classes]) if settings.background else classes

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).softmax(1)[:, : len(self.words)]

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        classes = torch.where(targets.any(1), targets.argmax(1), len(self.words))
        return functional.cross_entropy(self.logits(features), classes, reduction="sum")
