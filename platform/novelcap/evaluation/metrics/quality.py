"""What the captions are like as text, whatever the pictures show."""

from collections.abc import Sequence

import numpy as np

from novelcap.data.tokens import split_words
from novelcap.evaluation.counting import Cells, recentred
from novelcap.evaluation.metric import Metric


class RepeatedPhrases(Metric):
    """The share of captions that hold the same three words in a row twice."""

    name, title = "repeated_phrases", "Repeated phrases"
    higher_is_better = False
    independent = True

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        phrases = [list(zip(words, words[1:], words[2:], strict=False)) for words in map(split_words, captions)]
        return np.array([100.0 * (len(set(own)) < len(own)) for own in phrases])


class Empty(Metric):
    """The share of captions without a word."""

    name, title = "empty", "Empty"
    higher_is_better = False
    independent = True

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return np.array([100.0 * (not split_words(caption)) for caption in captions])


class Length(Metric):
    """The mean number of words in a caption."""

    name, title = "length", "Length"
    higher_is_better = None
    independent = True

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        return np.array([len(split_words(caption)) for caption in captions], dtype=np.float64)


class VocabularySize(Metric):
    """The number of different words in all captions together."""

    name, title = "vocabulary_size", "Vocabulary"

    def statistics(self, captions: Sequence[str]) -> Cells:
        numbers: dict[str, int] = {}
        used = [{numbers.setdefault(word, len(numbers)) for word in split_words(caption)} for caption in captions]
        return Cells.of(used, len(numbers))

    def aggregate(self, statistics: Cells, weights: np.ndarray) -> float:
        return float(np.count_nonzero(statistics.totals(weights)))

    def adjust(self, resampled: np.ndarray, value: float) -> np.ndarray:
        return recentred(resampled, value)
