"""Finds the evaluation references in external text, so that no language model reads them."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from novelcap.data.corpora import split_sentences
from novelcap.data.tokens import split_words

# Fewer words than these, such as "two dogs", stand in many sentences that have nothing to do with a reference.
MIN_WORDS = 4


@dataclass(slots=True)
class _Waiting:
    """A sentence that a reference which ends in a later one could still reach into."""

    text: str
    end: int  # the number of words in the stream up to its last
    is_leak: bool


class ReferenceFinder:
    """Compares words alone, so case, punctuation and line breaks hide nothing.

    Args:
        references: The captions of the validation and test images. Each of a caption's sentences counts on its own too.

    Example:
        finder = ReferenceFinder(["A dog runs on the beach."])
        list(finder.flagged(["1.jpg#0 a dog runs on the beach ."])) == [("1.jpg#0 a dog runs on the beach .", True)]
    """

    def __init__(self, references: Iterable[str]) -> None:
        parts = (part for reference in references for part in {reference, *split_sentences(reference)})
        self._texts: set[str] = set()
        self._lengths_by_ending: dict[tuple[str, ...], set[int]] = {}
        self._longest = MIN_WORDS
        for words in map(split_words, parts):
            self._texts.add(" ".join(words))
            if len(words) >= MIN_WORDS:
                self._lengths_by_ending.setdefault(tuple(words[-MIN_WORDS:]), set()).add(len(words))
                self._longest = max(self._longest, len(words))

    def flagged(self, sentences: Iterable[str]) -> Iterator[tuple[str, bool]]:
        """Each sentence in order, and whether it holds a reference, or a part of one that runs over several."""
        waiting: deque[_Waiting] = deque()
        recent: list[str] = []
        total = 0
        for sentence in sentences:
            words = split_words(sentence)
            total += len(words)
            waiting.append(_Waiting(sentence, total, self._is_mostly_a_short_one(words)))
            recent = recent[-self._longest :] + words
            for words_from_end in self._starts(recent, len(words)):
                for earlier in reversed(waiting):
                    if earlier.end <= total - words_from_end:
                        break
                    earlier.is_leak = True
            while waiting and waiting[0].end <= total - self._longest:
                oldest = waiting.popleft()
                yield oldest.text, oldest.is_leak
        for rest in waiting:
            yield rest.text, rest.is_leak

    def _starts(self, words: list[str], new: int) -> Iterator[int]:
        """How far from the end of `words` each reference starts that ends among the last `new` of them."""
        first = max(0, len(words) - new - MIN_WORDS + 1)
        endings = zip(*(words[first + shift :] for shift in range(MIN_WORDS)), strict=False)
        for end, ending in enumerate(endings, first + MIN_WORDS):
            for length in self._lengths_by_ending.get(ending, ()):
                if length <= end and " ".join(words[end - length : end]) in self._texts:
                    yield len(words) - (end - length)

    def _is_mostly_a_short_one(self, words: list[str]) -> bool:
        """Whether a reference of under `MIN_WORDS` is at least half of the sentence. Ids and numbers do not count."""
        plain_words = sum(map(str.isalpha, words))
        return any(
            " ".join(words[start : start + length]) in self._texts
            for length in range(max(1, (plain_words + 1) // 2), MIN_WORDS)
            for start in range(len(words) - length + 1)
        )
