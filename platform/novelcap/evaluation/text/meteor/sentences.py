"""Many sentences as arrays of their words and phrases, ready to be matched."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from novelcap.evaluation.text.meteor import words
from novelcap.evaluation.text.meteor.normalizer import normalize
from novelcap.evaluation.text.meteor.paraphrases import LONGEST_PHRASE, hash_spans, paraphrases
from novelcap.ngrams.arrays import ranges


@dataclass(frozen=True)
class Spans:
    """Runs of words. Equal runs have the same `term`, a number below `terms`."""

    sentence: np.ndarray
    start: np.ndarray
    length: np.ndarray
    term: np.ndarray
    terms: int


class Sentences:
    """The captions, or the references, of a batch of images. `image` gives each sentence's image."""

    def __init__(self, texts: Sequence[str], image: np.ndarray) -> None:
        sentences = [normalize(text) for text in texts]
        self.image = image
        self.lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
        self._offsets = np.cumsum(self.lengths) - self.lengths

        vocabulary: dict[str, int] = {}
        term = np.array([vocabulary.setdefault(word, len(vocabulary)) for word in chain(*sentences)], dtype=np.int64)
        sentence, start = ranges(0, self.lengths)
        self.words = Spans(sentence, start, np.ones_like(start), term, len(vocabulary))
        keys = [words.keys(word) for word in vocabulary]
        self.keys = [_flatten([each[matcher] for each in keys]) for matcher in range(3)]
        """For exact, stem and synonym matching: the words' terms and their keys, side by side."""
        is_function = np.array([word in words.function_words() for word in vocabulary], dtype=bool)
        self._function_words_before = np.concatenate([[0], np.cumsum(is_function[term])])

        self.phrases, self.hashes = self._phrases(" ".join([*chain(*sentences), ""]).encode())

    def function_words(self, sentence: np.ndarray, start: np.ndarray | int, length: np.ndarray) -> np.ndarray:
        """How many each span holds."""
        first = self._offsets[sentence] + start
        return self._function_words_before[first + length] - self._function_words_before[first]

    def _phrases(self, text: bytes) -> tuple[Spans, np.ndarray]:
        """The spans that the paraphrase table may hold, and the hash of each of their terms, in rising order."""
        ends = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == ord(" "))
        starts = np.concatenate([[0], ends + 1])
        room = self.lengths[self.words.sentence] - self.words.start
        first, length = ranges(1, np.minimum(room, LONGEST_PHRASE))
        hashes = hash_spans(text, starts[first], ends[first + length - 1])
        held = np.flatnonzero(paraphrases().may_hold(hashes))
        distinct, term = np.unique(hashes[held], return_inverse=True)
        first = first[held]
        return Spans(self.words.sentence[first], self.words.start[first], length[held], term, len(distinct)), distinct


def _flatten(lists: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    owners = np.repeat(np.arange(len(lists)), np.array([len(each) for each in lists], dtype=np.int64))
    return owners, np.array(list(chain(*lists)), dtype=np.int64)
