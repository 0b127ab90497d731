"""Counting the n-grams of many sentences at once, for BLEU and CIDEr."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from novelcap.ngrams.arrays import find, pair, unpair

ORDERS = 4
Sentence = Sequence[Hashable]  # its words, or their numbers in a vocabulary


@dataclass(frozen=True)
class Counts:
    """How often each sentence holds each of its n-grams of one order. Sorted by sentence, then by n-gram."""

    sentence: np.ndarray
    gram: np.ndarray
    count: np.ndarray
    start: np.ndarray  # one place where the n-gram starts, in the words of all the sentences end to end


class Numbering:
    """Numbers the references' n-grams from 0, order by order. N-grams that only captions hold get higher numbers."""

    def __init__(self) -> None:
        self._words: dict[Hashable, int] = {}
        self._codes: list[np.ndarray] = []

    def count(self, sentences: Sequence[Sentence]) -> tuple[np.ndarray, list[Counts]]:
        """The sentences' lengths, and their counts for each order. Those of the first call are the references."""
        words = dict(self._words) if self._codes else self._words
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
            if order == len(self._codes):
                self._codes.append(codes)
            known = self._codes[order]
            numbers, seen = find(known, codes)
            gram = np.where(seen, numbers, len(known) + np.arange(len(codes)))[inverse]
            keys, count = np.unique(pair(owner[start], gram), return_counts=True)
            sentence, counted = unpair(keys)
            start_of = np.empty(len(known) + len(codes), dtype=np.int64)
            start_of[gram] = start
            counts.append(Counts(sentence, counted, count, start_of[counted]))
        return lengths, counts
