"""Counting the n-grams of many sentences at once, for BLEU and CIDEr."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from novelcap.evaluation.text.arrays import find, pair, unpair

ORDERS = 4


@dataclass(frozen=True)
class Counts:
    """How often each sentence holds each of its n-grams of one order. Sorted by sentence, then by n-gram."""

    sentence: np.ndarray
    gram: np.ndarray
    count: np.ndarray


class Numbering:
    """Numbers the references' n-grams from 0, order by order. N-grams that only captions hold get higher numbers."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._words: dict[str, int] = {}
        self._codes: list[np.ndarray] = []
        self.image = np.repeat(np.arange(len(references)), [len(sentences) for sentences in references])
        """The image of each reference."""
        self.lengths, self.counts = self._count(list(chain.from_iterable(references)), self._words, self._codes)

    def count(self, captions: Sequence[str]) -> tuple[np.ndarray, list[Counts]]:
        """The captions' lengths, and their counts for each order."""
        return self._count(captions, dict(self._words), self._codes)

    @staticmethod
    def _count(texts: Sequence[str], words: dict[str, int], known: list[np.ndarray]) -> tuple[np.ndarray, list[Counts]]:
        sentences = [text.split() for text in texts]
        lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
        tokens = np.array([words.setdefault(word, len(words)) for word in chain(*sentences)], dtype=np.int64)
        owner = np.repeat(np.arange(len(sentences)), lengths)
        end = np.cumsum(lengths)[owner]
        start, gram = np.arange(len(tokens)), np.zeros_like(tokens)
        counts = []
        for order in range(ORDERS):
            # An n-gram is coded by the number of its first n-1 words and by its last word.
            fits = start + order < end[start]
            start = start[fits]
            codes, inverse = np.unique(pair(gram[fits], tokens[start + order]), return_inverse=True)
            if order == len(known):
                known.append(codes)
            numbers, seen = find(known[order], codes)
            gram = np.where(seen, numbers, len(known[order]) + np.arange(len(codes)))[inverse]
            keys, count = np.unique(pair(owner[start], gram), return_counts=True)
            counts.append(Counts(*unpair(keys), count))
        return lengths, counts
