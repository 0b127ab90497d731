"""What BLEU, METEOR, ROUGE-L and CIDEr have in common."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

from novelcap.ngrams.arrays import ratio

Implementation = Literal["python", "java"]
"""Who tokenizes and aligns for METEOR: this package, or the jars that pycocoevalcap carries."""


class TextMetric(Protocol):
    """A metric built once from each image's tokenized references. Every image needs at least one.

    cider = Cider([tokenize(texts) for texts in references])
    cider.score(cider.statistics(tokenize(captions)).sum(axis=0))
    """

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        """An array (images, k) for one tokenized caption of each image."""

    def score(self, summed: np.ndarray) -> np.ndarray:
        """The percentage (...) of a corpus, from the sum (..., k) of its images' statistics."""


class MeanMetric:
    """A metric whose corpus score is the mean of its images' scores."""

    def per_image(self, captions: Sequence[str]) -> np.ndarray:
        """Percentages."""
        raise NotImplementedError

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return np.column_stack([self.per_image(captions), np.ones(len(captions))])

    @staticmethod
    def score(summed: np.ndarray) -> np.ndarray:
        return ratio(summed[..., 0], summed[..., 1])


def check_count(captions: Sequence[str], images: int) -> None:
    if len(captions) != images:
        raise ValueError(f"Expected a caption for each of {images} images, got {len(captions)}.")
