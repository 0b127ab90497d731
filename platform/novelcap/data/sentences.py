"""Encoded sentences, stored end to end so that a large corpus can be memory-mapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from novelcap.data.vocabulary import END


@dataclass(frozen=True)
class Sentences:
    words: np.ndarray  # (all words,) int32, end tokens included
    lengths: np.ndarray  # (sentences,) int32
    starts: np.ndarray  # (sentences,) int64

    def __len__(self) -> int:
        return len(self.lengths)

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]], max_words: int) -> "Sentences":
        whole = list(sentences)
        words = np.array([word for sentence in whole for word in sentence], dtype=np.int32)
        return cls.cut(words, np.array([len(sentence) for sentence in whole], dtype=np.int32), max_words)

    @classmethod
    def cut(cls, words: np.ndarray, lengths: np.ndarray, max_words: int) -> "Sentences":
        """From whole sentences, end to end and without end tokens."""
        ends = np.cumsum(lengths, dtype=np.int64)
        # A cut sentence gets no end token, or the model would learn to stop in mid-phrase.
        kept = np.where(lengths <= max_words, lengths + 1, max_words).astype(np.int32)
        ended = cls._indexed(np.insert(words, ends, END), lengths + 1)
        position = np.arange(len(ended.words)) - np.repeat(ended.starts, ended.lengths)
        return cls._indexed(ended.words[position < np.repeat(kept, ended.lengths)], kept)

    @classmethod
    def _indexed(cls, words: np.ndarray, lengths: np.ndarray) -> "Sentences":
        return cls(words, lengths, np.cumsum(lengths, dtype=np.int64) - lengths)

    def subset(self, chosen: np.ndarray) -> "Sentences":
        """For reading only: it shares the words."""
        return Sentences(self.words, self.lengths[chosen], self.starts[chosen])

    def append_to(self, stem: Path) -> None:
        for suffix, array in ((".words", self.words), (".lengths", self.lengths)):
            with stem.with_suffix(suffix).open("ab") as file:
                file.write(array.astype("<i4").tobytes())

    @classmethod
    def load(cls, stem: Path) -> "Sentences":
        words, lengths = (np.memmap(stem.with_suffix(suffix), "<i4", "r") for suffix in (".words", ".lengths"))
        return cls._indexed(np.asarray(words), np.asarray(lengths))

    def padded(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(batch, steps) words padded with the end token, and (batch, steps) which of them are real."""
        lengths = self.lengths[chosen]
        steps = np.arange(lengths.max(initial=1))
        real = steps < lengths[:, None]
        words = np.full(real.shape, END, dtype=np.int64)
        words[real] = self.words[(self.starts[chosen, None] + steps)[real]]
        return words, real
