"""CIDEr-D as pycocoevalcap computes it, with the references' statistics worked out once."""

from collections.abc import Sequence

import numpy as np

from novelcap.evaluation.text.arrays import find, pair, ratio, run_starts, unpair
from novelcap.evaluation.text.base import MeanMetric, check_count
from novelcap.evaluation.text.ngrams import ORDERS, Counts, Numbering

_SIGMA = 6.0


class Cider(MeanMetric):
    """The cosine between the TF-IDF n-gram vectors of a caption and each reference. These images alone set the IDF."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._images = len(references)
        self._grams = Numbering(references)
        self._idf = [self._inverse_frequency(counts) for counts in self._grams.counts]
        self._vectors = [
            _vectors(counts, idf, len(self._grams.image))
            for counts, idf in zip(self._grams.counts, self._idf, strict=True)
        ]

    def per_image(self, captions: Sequence[str]) -> np.ndarray:
        check_count(captions, self._images)
        image = self._grams.image
        lengths, counts = self._grams.count(captions)
        similarity = np.zeros(len(image))
        for found, wanted, idf, (wanted_weights, wanted_norms) in zip(
            counts, self._grams.counts, self._idf, self._vectors, strict=True
        ):
            weights, norms = _vectors(found, idf, len(captions))
            index, shared = find(pair(found.sentence, found.gram), pair(image[wanted.sentence], wanted.gram))
            # A caption gains nothing by holding an n-gram more often than the reference.
            products = np.minimum(weights[index[shared]], wanted_weights[shared]) * wanted_weights[shared]
            similarity += ratio(np.bincount(wanted.sentence[shared], products, len(image)), norms[image] * wanted_norms)
        # pycocoevalcap takes the number of bigrams for the length.
        difference = np.maximum(lengths[image] - 1, 0) - np.maximum(self._grams.lengths - 1, 0)
        similarity *= np.exp(-(difference**2) / (2 * _SIGMA**2))
        return 1000 * np.bincount(image, similarity) / (ORDERS * np.bincount(image))

    def _inverse_frequency(self, counts: Counts) -> np.ndarray:
        """By n-gram. One more value at the end stands for all that no reference holds."""
        keys = np.sort(pair(self._grams.image[counts.sentence], counts.gram))
        _, grams = unpair(keys[run_starts(keys)])
        return np.log(self._images / np.append(np.bincount(grams), 1))


def _vectors(counts: Counts, idf: np.ndarray, sentences: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each count, and each sentence's norm."""
    weights = counts.count * idf.take(counts.gram, mode="clip")
    return weights, np.sqrt(np.bincount(counts.sentence, weights**2, sentences))
