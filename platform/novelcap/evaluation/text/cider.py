"""CIDEr-D as pycocoevalcap computes it, with the references' statistics worked out once."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

_ORDERS = 4
_SIGMA = 6.0

_Gram = tuple[str, ...]
_Vector = tuple[dict[_Gram, float], list[float], int]  # weights, a norm for each order, length


def _grams(sentence: str) -> Counter[_Gram]:
    words = sentence.split()
    return Counter(tuple(words[at : at + n]) for n in range(1, _ORDERS + 1) for at in range(len(words) - n + 1))


class Cider:
    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        """`references` holds each image's tokenized captions."""
        counted = [[_grams(sentence) for sentence in sentences] for sentences in references]
        frequency = Counter(gram for image in counted for gram in set().union(*image))
        self._unseen = math.log(len(references))
        self._idf = {gram: self._unseen - math.log(images) for gram, images in frequency.items() if images > 1}
        self._references = [[self._vector(grams) for grams in image] for image in counted]

    def per_image(self, captions: Sequence[str]) -> np.ndarray:
        """Percentages, whose mean is the corpus's score."""
        pairs = zip(captions, self._references, strict=True)
        return np.array([self._score(self._vector(_grams(caption)), references) for caption, references in pairs])

    def _vector(self, grams: Counter[_Gram]) -> _Vector:
        weights = {gram: count * self._idf.get(gram, self._unseen) for gram, count in grams.items()}
        squares = [0.0] * _ORDERS
        for gram, weight in weights.items():
            squares[len(gram) - 1] += weight * weight
        # The reference implementation takes the number of bigrams for the length.
        return weights, [math.sqrt(square) for square in squares], sum(n for gram, n in grams.items() if len(gram) == 2)

    @staticmethod
    def _score(caption: _Vector, references: list[_Vector]) -> float:
        weights, norms, length = caption
        total = 0.0
        for other, other_norms, other_length in references:
            similarity = sum(
                min(weight, other[gram]) * other[gram] / (norms[len(gram) - 1] * other_norms[len(gram) - 1])
                for gram, weight in weights.items()
                if other.get(gram)
            )
            total += similarity * math.exp(-((length - other_length) ** 2) / (2 * _SIGMA**2))
        return 1000 * total / (_ORDERS * len(references))
