"""METEOR's statistics and its formula (Denkowski and Lavie, 2014)."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

import numpy as np

from novelcap.config.schema.evaluation import Implementation
from novelcap.errors import UserError
from novelcap.evaluation.text import java
from novelcap.evaluation.text.meteor.aligner import align
from novelcap.evaluation.text.meteor.matches import MATCHERS, MAX_MATCHES, find_matches
from novelcap.evaluation.text.meteor.sentences import Sentences
from novelcap.ngrams.arrays import ratio, run_starts

_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_WEIGHTS = 1.0, 0.6, 0.8, 0.6  # by matcher
_BATCH = 256  # images that are aligned at once

# The columns of the statistics, which are the jar's. Each pair is the caption's count and then the reference's.
_WORDS, _FUNCTION_WORDS, _CHUNKS, _MATCHED = slice(0, 2), slice(2, 4), 20, slice(21, 23)
_MATCHED_CONTENT = [slice(4 + 4 * matcher, 6 + 4 * matcher) for matcher in MATCHERS]
_MATCHED_FUNCTION = [slice(6 + 4 * matcher, 8 + 4 * matcher) for matcher in MATCHERS]
_COLUMNS = 23


class Meteor:
    """An image's statistics count the words and chunks of its caption's alignment with the best reference."""

    def __init__(self, references: Sequence[Sequence[str]], implementation: Implementation = "python") -> None:
        self._references, self._implementation = references, implementation

    def statistics(self, captions: Sequence[str]) -> np.ndarray:
        if self._implementation == "java":
            questions = [("SCORE", *texts, caption) for caption, texts in zip(captions, self._references, strict=True)]
            return _forgive_whole_matches(np.loadtxt(java.meteor_lines(questions, len(questions)), ndmin=2))
        best = []
        for number, sentences in enumerate(self._batches):
            batch = slice(number * _BATCH, (number + 1) * _BATCH)
            best.append(_best_statistics(captions[batch], self._references[batch], sentences))
        return np.concatenate(best)

    @staticmethod
    def score(summed: np.ndarray) -> np.ndarray:
        return 100 * _fraction(summed)

    @cached_property
    def _batches(self) -> list[Sentences]:
        return [_as_sentences(self._references[at : at + _BATCH]) for at in range(0, len(self._references), _BATCH)]


def _as_sentences(references: Sequence[Sequence[str]]) -> Sentences:
    images = np.repeat(np.arange(len(references)), [len(texts) for texts in references])
    return Sentences(list(chain(*references)), images)


def _best_statistics(captions: Sequence[str], references: Sequence[Sequence[str]], sentences: Sentences) -> np.ndarray:
    """Each caption's statistics with its best reference. `sentences` are the `references`, made ready."""
    with suppress(MemoryError):
        statistics = _forgive_whole_matches(_by_reference(Sentences(captions, np.arange(len(captions))), sentences))
        order = np.lexsort((-_fraction(statistics), sentences.image))  # of equal references, the first
        return statistics[order[run_starts(sentences.image)]]
    # The batch has too many matches to hold, so its halves are aligned in turn.
    if len(captions) == 1:
        raise UserError(
            f"The caption '{captions[0]:.40}...' and its references repeat the same words so often that METEOR has "
            f"more than its limit of {MAX_MATCHES:,} matches to choose from. Shorten them."
        )
    middle = len(captions) // 2
    halves = slice(middle), slice(middle, None)
    return np.concatenate(
        [_best_statistics(captions[half], references[half], _as_sentences(references[half])) for half in halves]
    )


def _by_reference(captions: Sentences, references: Sentences) -> np.ndarray:
    """The statistics of each reference's alignment with its image's caption."""
    matches, chunks = align(find_matches(captions, references), references.lengths)
    statistics = np.zeros((len(chunks), _COLUMNS))
    statistics[:, _CHUNKS] = chunks
    sides = [
        (captions, references.image, matches.caption_start, matches.caption_length),
        (references, np.arange(len(chunks)), matches.start, matches.length),
    ]
    for side, (sentences, sentence, start, length) in enumerate(sides):
        words = sentences.lengths[sentence]
        statistics[:, _WORDS.start + side] = words
        statistics[:, _FUNCTION_WORDS.start + side] = sentences.function_words(sentence, 0, words)
        function = sentences.function_words(sentence[matches.reference], start, length)
        for columns, counts in ((_MATCHED_CONTENT, length - function), (_MATCHED_FUNCTION, function)):
            column = np.array([each.start + side for each in columns])[matches.matcher]
            np.add.at(statistics, (matches.reference, column), counts)
        statistics[:, _MATCHED.start + side] = np.bincount(matches.reference, length, len(chunks))
    return statistics


def _forgive_whole_matches(statistics: np.ndarray) -> np.ndarray:
    """One chunk that covers both sentences is no fragment, and the jar leaves it out of a corpus's sum."""
    whole = (statistics[:, _MATCHED] == statistics[:, _WORDS]).all(axis=1) & (statistics[:, _CHUNKS] == 1)
    statistics[whole, _CHUNKS] = 0
    return statistics


def _fraction(statistics: np.ndarray) -> np.ndarray:
    """From 0 to 1. The operations are in the jar's order, since rounding decides between equal references."""
    function_words = statistics[..., _FUNCTION_WORDS]
    lengths = _DELTA * (statistics[..., _WORDS] - function_words) + (1 - _DELTA) * function_words
    matched = np.zeros_like(lengths)
    for columns, share in ((_MATCHED_CONTENT, _DELTA), (_MATCHED_FUNCTION, 1 - _DELTA)):
        for column, weight in zip(columns, _WEIGHTS, strict=True):
            matched += statistics[..., column] * weight * share
    precision, recall = np.moveaxis(ratio(matched, lengths), -1, 0)
    mean = ratio(1, ratio(1 - _ALPHA, precision) + ratio(_ALPHA, recall))
    fragmentation = ratio(statistics[..., _CHUNKS], statistics[..., _MATCHED].mean(axis=-1))
    return mean * (1 - _GAMMA * fragmentation**_BETA)
