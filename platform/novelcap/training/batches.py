"""Batches as a function of seed and epoch alone, so that resumed and parallel runs see the same ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from novelcap.data.sentences import Sentences
from novelcap.data.vocabulary import END

# Sorting within pools of this many batches removes most padding and keeps the order random.
_POOL = 16


def shuffled_batches(
    items: np.ndarray, size: int, rng: np.random.Generator, lengths: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each item once. With `lengths`, one for each item, a batch holds items of like length."""
    order = rng.permutation(len(items))
    if lengths is not None:
        for start in range(0, len(order), size * _POOL):
            pool = order[start : start + size * _POOL]
            pool[:] = pool[np.argsort(lengths[pool], kind="stable")]
    shuffled = items[order]
    return [shuffled[start : start + size] for start in rng.permutation(np.arange(0, len(items), size))]


def endless_batches(items: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from shuffled_batches(items, size, rng)


@dataclass(frozen=True)
class TextMix:
    """Several corpora numbered as one. A weight is the number of passes over a corpus in an epoch."""

    corpora: Sequence[Sentences]
    weights: Sequence[float]

    @property
    def sizes(self) -> list[int]:
        return [max(1, round(len(corpus) * weight)) for corpus, weight in zip(self.corpora, self.weights, strict=True)]

    def batches(self, size: int, rng: np.random.Generator, limit: int | None = None) -> list[np.ndarray]:
        """An epoch's batches, or `limit` batches drawn in the same proportions."""
        scale = 1.0 if limit is None else limit * size / sum(self.sizes)
        items, lengths, offset = [], [], 0
        for corpus, wanted in zip(self.corpora, self.sizes, strict=True):
            passes, rest = divmod(int(np.ceil(wanted * scale)), len(corpus))
            whole = [np.arange(len(corpus))] * passes if passes else []
            chosen = np.concatenate([*whole, rng.choice(len(corpus), rest, replace=False)])
            items.append(chosen + offset)
            lengths.append(corpus.lengths[chosen])
            offset += len(corpus)
        chosen, sizes = np.concatenate(items), np.concatenate(lengths)
        kept = slice(None) if limit is None else rng.permutation(len(chosen))[: limit * size]
        return shuffled_batches(chosen[kept], size, rng, sizes[kept])

    def lengths(self, chosen: np.ndarray) -> np.ndarray:
        return np.concatenate([corpus.lengths[own] for corpus, own in self._by_corpus(chosen)])

    def padded(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [corpus.padded(own) for corpus, own in self._by_corpus(chosen)]
        steps = max(words.shape[1] for words, _ in parts)
        words = [np.pad(words, ((0, 0), (0, steps - words.shape[1])), constant_values=END) for words, _ in parts]
        real = [np.pad(real, ((0, 0), (0, steps - real.shape[1]))) for _, real in parts]
        return np.concatenate(words), np.concatenate(real)

    def _by_corpus(self, chosen: np.ndarray) -> Iterator[tuple[Sentences, np.ndarray]]:
        """Each corpus, with the chosen sentences that it holds in its own numbering."""
        offset = 0
        for corpus in self.corpora:
            yield corpus, chosen[(chosen >= offset) & (chosen < offset + len(corpus))] - offset
            offset += len(corpus)
