"""Minimum Bayes risk decoding: of the captions that beam search finds, the one most like the model's own samples.

The likeliest caption may hold one unlikely detail in otherwise safe words. Samples stand in for what people would
write, so the caption that shares most phrases with them says what the model is really sure of.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from novelcap.data.vocabulary import END, Vocabulary
from novelcap.decoding.greedy import samples
from novelcap.decoding.rules import Rules
from novelcap.models.contract import Captioner, Images
from novelcap.ngrams.cider import Cider, length_penalty
from novelcap.ngrams.counting import Counts, Sentence

# From the images' numbers, their captions (images, ..., words), those captions' scores (images, ...) and their
# log-probabilities of ending where they do, to new scores.
Judge = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_ENDS_FROM = 0.1  # a caption is whole if the model would end it there this often
_DOCUMENT = 25  # about the different words in an image's five captions


class Consensus(Cider):
    """A `Judge`: CIDEr, with the model's samples as each image's references."""

    def __init__(self, model: Captioner, images: Images, rules: Rules, seeds: Sequence[int], forbidden: Tensor | None):
        self.rarity, self.tree = _rarity(model.setup.vocabulary), rules.tree
        drawn, _ = samples(model, images, rules, seeds, forbidden)
        super().__init__([self._ended(of_image) for of_image in drawn])

    def __call__(self, images: Tensor, captions: Tensor, scores: Tensor, ends: Tensor) -> Tensor:
        # "A dog runs on a" shares many phrases too. It keeps its own score, which is below any agreement.
        possible = (scores > -torch.inf) & (ends > math.log(_ENDS_FROM))
        if not possible.any():
            return scores
        owners = images[possible.nonzero()[:, 0]].cpu().numpy()
        caption, cosines, differences = self.compare(self._ended(captions[possible]), owners)
        # Phrases and length are each compared with the samples as a whole.
        drawn = np.bincount(caption)
        shared = np.bincount(caption, cosines) / drawn
        nearness = np.bincount(caption, length_penalty(differences)) / drawn
        return scores.masked_scatter(possible, scores.new_tensor(shared * nearness))

    def weights(self, sentences: Sequence[Sentence], counted: Sequence[Counts]) -> list[np.ndarray]:
        """A saved model has no n-gram counts, so a phrase weighs what its words do."""
        rarity = self.rarity[np.array(list(chain.from_iterable(sentences)))]
        return [
            counts.count * sum(rarity[counts.start + word] for word in range(words))
            for words, counts in enumerate(counted, 1)
        ]

    def clipped(self, weights: np.ndarray, counts: np.ndarray, in_reference: np.ndarray) -> np.ndarray:
        """A phrase earns nothing by coming twice."""
        return np.asarray(weights / counts)

    def _ended(self, captions: Tensor) -> list[list[int]]:
        """Each caption's words, and one end token."""
        return [[*words, END] for words in self.tree.words(captions)]


def _rarity(vocabulary: Vocabulary) -> np.ndarray:
    """Each word's inverse document frequency, if words fell at random into documents. The end token has none."""
    counts = np.maximum(vocabulary.text_counts, vocabulary.paired_counts).clip(min=1).astype(float)
    counts[END] = counts.sum()
    return np.asarray(-np.log(-np.expm1(-_DOCUMENT * counts / counts[END])))
