"""DCC's lexical classifier."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from novelcap.config import schema
from novelcap.data.dataset import Dataset
from novelcap.errors import UserError
from novelcap.storage.paths import within
from novelcap.storage.text_files import read_lines
from novelcap.vision.detectors.contract import JobData
from novelcap.vision.detectors.head import Head


class Lexical(Head):
    """An independent classifier for each concept."""

    name = "lexical"
    section = "lexical"
    settings_class = schema.Lexical
    word_settings = ("count", "concepts")

    @classmethod
    def choose_words(cls, settings: schema.Lexical, data: JobData) -> list[str]:
        listed = None
        if settings.concepts:
            path = within(data.root, settings.concepts)
            if not path.is_file():
                raise UserError(
                    f"Cannot find the concepts {path}. Run `novelcap fetch dcc-lists`, or check lexical.concepts."
                )
            listed = [line for _, line in read_lines(path)]
        return data.image_words.for_lexical(settings.count, data.min_count, listed)

    @classmethod
    def training_rows(cls, settings: schema.Lexical, dataset: Dataset) -> np.ndarray:
        return np.concatenate([dataset.captioned_indices("train"), dataset.class_indices("train")])

    @torch.no_grad()
    def start_at(self, priors: Tensor, regions: int) -> None:
        self.output.bias[:] = torch.logit(priors)

    def loss(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.logits(features), targets, known, reduction="sum")
