"""CIDEr-D as pycocoevalcap computes it. The metric, the self-critical reward and consensus decoding all use it.

A sentence is a vector of weighted n-gram counts for each order. A caption is compared with each reference of its image
by the cosine of those vectors, and by how near their lengths are. The references' vectors are worked out once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from novelcap.ngrams.arrays import pair, ranges, ratio, run_starts, unpair
from novelcap.ngrams.counting import ORDERS, Counts, Numbering, Sentence

_SIGMA = 6.0


@dataclass(frozen=True)
class _Vectors:
    """The references' vectors of one order. Their entries are sorted by image and n-gram, to be looked up."""

    keys: np.ndarray
    references: np.ndarray
    weights: np.ndarray
    norms: np.ndarray  # by reference


class Cider:
    """Scores captions against the references of some images, which alone decide how rare an n-gram is.

    Args:
        references: For each image, at least one sentence.

    Example:
        >>> cider = Cider([[["a", "dog"]], [["a", "cat"]]])
        >>> cider.scores([["a", "cat"], ["a", "cow"]], images=np.array([1, 1]))
    """

    def __init__(self, references: Sequence[Sequence[Sentence]]) -> None:
        sentences = list(chain.from_iterable(references))
        self._per_image = np.array([len(own) for own in references], dtype=np.int64)
        self._first_of_image = np.cumsum(self._per_image) - self._per_image
        image_of = np.repeat(np.arange(len(references)), self._per_image)
        self._grams = Numbering()
        self._lengths, counted = self._grams.count(sentences)
        keys = [pair(image_of[counts.sentence], counts.gram) for counts in counted]
        by_key = [np.argsort(own) for own in keys]
        keys = [own[order] for own, order in zip(keys, by_key, strict=True)]
        self._idf = [_inverse_frequency(own, len(references)) for own in keys]
        self._vectors = [
            _Vectors(own, counts.sentence[order], weights[order], _norms(counts, weights, len(sentences)))
            for own, order, counts, weights in zip(keys, by_key, counted, self.weights(sentences, counted), strict=True)
        ]

    def scores(self, captions: Sequence[Sentence], images: np.ndarray) -> np.ndarray:
        """Each caption's CIDEr-D in percent. `images` holds the index of each one's image."""
        caption, cosines, differences = self.compare(captions, images)
        total = np.bincount(caption, cosines * length_penalty(differences))
        return 1000 * total / (ORDERS * self._per_image[images])

    def compare(self, captions: Sequence[Sentence], images: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compares each caption with each reference of its image.

        Returns:
            For each such pair: the caption's index, the sum of the orders' cosines, and the difference in length.
        """
        first, per_caption = self._first_of_image[images], self._per_image[images]
        caption, reference = ranges(first, per_caption)
        to_pair = np.cumsum(per_caption) - per_caption - first  # by caption: added to a reference, gives their pair
        lengths, counted = self._grams.count(captions)
        cosines = np.zeros(len(caption))
        for counts, weights, vectors in zip(counted, self.weights(captions, counted), self._vectors, strict=True):
            keys = pair(images[counts.sentence], counts.gram)
            starts = np.searchsorted(vectors.keys, keys)
            ours, theirs = ranges(starts, np.searchsorted(vectors.keys, keys, side="right") - starts)
            products = (
                self.clipped(weights[ours], counts.count[ours], vectors.weights[theirs]) * vectors.weights[theirs]
            )
            shared = np.bincount(to_pair[counts.sentence[ours]] + vectors.references[theirs], products, len(caption))
            cosines += ratio(shared, _norms(counts, weights, len(captions))[caption] * vectors.norms[reference])
        # pycocoevalcap takes the number of bigrams for the length.
        return caption, cosines, np.maximum(lengths[caption] - 1, 0) - np.maximum(self._lengths[reference] - 1, 0)

    def weights(self, sentences: Sequence[Sentence], counted: Sequence[Counts]) -> list[np.ndarray]:
        """For each order, the weight of each count: TF-IDF."""
        return [
            counts.count * idf.take(counts.gram, mode="clip") for counts, idf in zip(counted, self._idf, strict=True)
        ]

    def clipped(self, weights: np.ndarray, counts: np.ndarray, in_reference: np.ndarray) -> np.ndarray:
        """A caption gains nothing by holding an n-gram more often than the reference."""
        return np.asarray(np.minimum(weights, in_reference))


def length_penalty(differences: np.ndarray) -> np.ndarray:
    return np.exp(-(differences**2) / (2 * _SIGMA**2))


def _inverse_frequency(keys: np.ndarray, images: int) -> np.ndarray:
    """By n-gram, from the sorted pairs of image and n-gram. One more value stands for all that no reference holds."""
    _, grams = unpair(keys[run_starts(keys)])
    return np.log(images / np.append(np.bincount(grams), 1))


def _norms(counts: Counts, weights: np.ndarray, sentences: int) -> np.ndarray:
    return np.sqrt(np.bincount(counts.sentence, weights**2, sentences))
