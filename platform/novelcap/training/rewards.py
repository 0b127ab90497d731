"""What self-critical training rewards a sampled caption for."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from novelcap.data.sentences import Sentences

_ORDERS, _SIGMA = 4, 6.0
_Gram = tuple[int, ...]
_Vector = tuple[dict[_Gram, float], list[float]]  # each n-gram's weight, and each order's norm


class CiderReward:
    """CIDEr-D as a fraction, with the paired images' frequencies.

    Unlike in the metric, the end token counts as a word. Without it, "a dog on a" would score as well as "a dog".
    """

    def __init__(self, captions: Sentences, caption_rows: np.ndarray, pairs: np.ndarray) -> None:
        self.references: dict[int, list[list[int]]] = defaultdict(list)
        for row, start, length in zip(
            caption_rows[pairs], captions.starts[pairs], captions.lengths[pairs], strict=True
        ):
            self.references[int(row)].append(captions.words[start : start + length].tolist())
        self.images_with = Counter[_Gram]()
        for sentences in self.references.values():
            self.images_with.update({gram for sentence in sentences for gram in _grams(sentence)})

    def __call__(self, row: int, samples: Sequence[list[int]]) -> list[float]:
        """For each sample of one image. An image without sentences gives none a reward."""
        if row not in self.references:
            return [0.0] * len(samples)
        references = [(self._vector(each), len(each)) for each in self.references[row]]
        return [
            fmean(
                _similarity(vector, wanted) * math.exp(-((len(sample) - length) ** 2) / (2 * _SIGMA**2))
                for wanted, length in references
            )
            for sample, vector in zip(samples, map(self._vector, samples), strict=True)
        ]

    def _vector(self, sentence: list[int]) -> _Vector:
        weights, squares = {}, [0.0] * _ORDERS
        for gram, count in Counter(_grams(sentence)).items():
            weights[gram] = count * math.log(len(self.references) / self.images_with.get(gram, 1))
            squares[len(gram) - 1] += weights[gram] ** 2
        return weights, [math.sqrt(each) for each in squares]


def object_f1(named: set[int], shown: set[int]) -> float:
    """Of one caption. Naming nothing in an image that shows nothing is right."""
    return 2 * len(named & shown) / (len(named) + len(shown)) if named or shown else 1.0


def _grams(sentence: list[int]) -> list[_Gram]:
    return [tuple(sentence[at : at + n]) for n in range(1, _ORDERS + 1) for at in range(len(sentence) - n + 1)]


def _similarity(found: _Vector, wanted: _Vector) -> float:
    total = 0.0
    for gram in found[0].keys() & wanted[0].keys():
        if norms := found[1][len(gram) - 1] * wanted[1][len(gram) - 1]:
            total += min(found[0][gram], wanted[0][gram]) * wanted[0][gram] / norms
    return 10 * total / _ORDERS
