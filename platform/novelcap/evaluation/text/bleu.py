"""BLEU-1 to BLEU-4 as pycocoevalcap computes them, with the references' statistics worked out once."""

from collections.abc import Sequence

import numpy as np

from novelcap.ngrams.arrays import find, pair, unpair
from novelcap.ngrams.counting import ORDERS, Counts, Numbering

# pycocoevalcap adds these above and below each fraction.
_TINY, _SMALL = 1e-15, 1e-9


class Bleu:
    """An image's statistics: correct n-grams and all n-grams by order, its length, and the closest reference's."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._images = len(references)
        self._image_of = np.repeat(np.arange(len(references)), [len(texts) for texts in references])
        self._grams = Numbering()
        self._lengths, counted = self._grams.count([text.split() for texts in references for text in texts])
        self._limits = [self._highest_counts(counts) for counts in counted]

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        lengths, counted = self._grams.count([caption.split() for caption in captions])
        correct = []
        for counts, (keys, limits) in zip(counted, self._limits, strict=True):
            index, shared = find(keys, pair(counts.sentence, counts.gram))
            clipped = np.minimum(counts.count[shared], limits[index[shared]])
            correct.append(np.bincount(counts.sentence[shared], clipped, self._images))
        guessed = [np.maximum(lengths - order, 0) for order in range(ORDERS)]
        return np.column_stack([*correct, *guessed, lengths, self._closest(lengths)]).astype(np.float64)

    @staticmethod
    def score(summed: np.ndarray, order: int = ORDERS) -> np.ndarray:
        precisions = (summed[..., :order] + _TINY) / (summed[..., ORDERS : ORDERS + order] + _SMALL)
        brevity = np.minimum(1 - (summed[..., -1] + _SMALL) / (summed[..., -2] + _TINY), 0)
        return 100 * precisions.prod(axis=-1) ** (1 / order) * np.exp(brevity)

    def _highest_counts(self, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of an image and an n-gram, and the most times that one of the image's references holds it."""
        keys, inverse = np.unique(pair(self._image_of[counts.sentence], counts.gram), return_inverse=True)
        highest = np.zeros_like(keys)
        np.maximum.at(highest, inverse, counts.count)
        return keys, highest

    def _closest(self, lengths: np.ndarray) -> np.ndarray:
        """Of two references equally near in length, the shorter counts."""
        image, others = self._image_of, self._lengths
        best = np.full(self._images, np.iinfo(np.int64).max)
        np.minimum.at(best, image, pair(np.abs(others - lengths[image]), others))
        return unpair(best)[1]
