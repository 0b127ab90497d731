"""Minimum Bayes risk decoding: of the captions that beam search finds, the one most like the model's own samples.

The likeliest caption may hold one unlikely detail in otherwise safe words. Samples stand in for what people would
write, so the caption that shares most phrases with them says what the model is really sure of.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from novelcap.data.vocabulary import END, Vocabulary
from novelcap.decoding.greedy import samples
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images

# From the images' numbers, their captions (images, ..., words), those captions' scores (images, ...) and their
# log-probabilities of ending where they do, to new scores.
Judge = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_ORDERS, _SIGMA = 4, 6.0  # as in CIDEr-D
_ENDS_FROM = 0.1  # a caption is whole if the model would end it there this often
_DOCUMENT = 25  # about the different words in an image's five captions


class Consensus:
    """A `Judge`. It follows CIDEr, but a saved model has no n-gram counts, so a phrase weighs what its words do."""

    def __init__(self, model: Captioner, images: Images, rules: Rules, seeds: Sequence[int], closed: Tensor | None):
        self.rarity = _rarity(model.setup.vocabulary)
        self.expected: list[dict[tuple[int, ...], float]] = []
        self.lengths: list[list[int]] = []
        for drawn in samples(model, images, rules, seeds, closed)[0].transpose(0, 1).tolist():
            sentences, total = [_words(each) for each in drawn], defaultdict[tuple[int, ...], float](float)
            for sentence in sentences:
                for gram, (weight, _) in self._vector(sentence).items():
                    total[gram] += weight / len(sentences)
            self.expected.append(total)
            self.lengths.append([len(sentence) for sentence in sentences])

    def __call__(self, images: Tensor, captions: Tensor, scores: Tensor, ends: Tensor) -> Tensor:
        # "A dog runs on a" shares many phrases too. It keeps its own score, which is below any agreement.
        possible = (scores > -torch.inf) & (ends > math.log(_ENDS_FROM))
        owners = images[possible.nonzero()[:, 0]].tolist()
        judged = [self.agreement(*each) for each in zip(owners, map(_words, captions[possible].tolist()), strict=True)]
        return scores.masked_scatter(possible, scores.new_tensor(judged))

    def agreement(self, image: int, sentence: list[int]) -> float:
        expected = self.expected[image]
        # A phrase earns nothing by coming twice.
        shared = sum(
            weight / count * expected.get(gram, 0.0) for gram, (weight, count) in self._vector(sentence).items()
        )
        return shared * fmean(
            math.exp(-((len(sentence) - each) ** 2) / (2 * _SIGMA**2)) for each in self.lengths[image]
        )

    def _vector(self, sentence: list[int]) -> dict[tuple[int, ...], tuple[float, int]]:
        """Each phrase's weight and count. The weights of one order have a length of 1."""
        vector: dict[tuple[int, ...], tuple[float, int]] = {}
        ended = [*sentence, END]
        for order in range(1, _ORDERS + 1):
            counts = Counter(zip(*(ended[at:] for at in range(order)), strict=False))
            weights = {gram: count * sum(self.rarity[word] for word in gram) for gram, count in counts.items()}
            norm = math.hypot(*weights.values()) or 1.0
            vector |= {gram: (weight / norm, counts[gram]) for gram, weight in weights.items()}
        return vector


def _words(padded: list[int]) -> list[int]:
    return [word for word in padded if word != END]


def _rarity(vocabulary: Vocabulary) -> list[float]:
    """Each word's inverse document frequency, if words fell at random into documents. The end token has none."""
    counts = np.maximum(vocabulary.text_counts, vocabulary.paired_counts).clip(min=1).astype(float)
    counts[END] = counts.sum()
    return (-np.log(-np.expm1(-_DOCUMENT * counts / counts[END]))).tolist()
