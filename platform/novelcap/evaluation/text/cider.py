"""CIDEr-D of tokenized texts."""

from collections.abc import Sequence

import numpy as np

from novelcap.evaluation.text.base import MeanMetric, check_count
from novelcap.ngrams import cider


class Cider(MeanMetric):
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._images = len(references)
        self._cider = cider.Cider([[text.split() for text in texts] for texts in references])

    def per_image(self, captions: Sequence[str]) -> np.ndarray:
        check_count(captions, self._images)
        return self._cider.scores([caption.split() for caption in captions], np.arange(self._images))
