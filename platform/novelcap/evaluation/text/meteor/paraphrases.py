"""METEOR's paraphrase table: 5.3 million entries, which are 270 MB of text and 70 MB here, as 64-bit hashes."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from isal import igzip

from novelcap.evaluation.text import jars
from novelcap.ngrams.arrays import find, ranges, run_starts

LONGEST_PHRASE = 7
"""In words."""

_ENTRIES = 5_274_084
_BLOCK = 1 << 19  # small enough to be worked on in the processor's cache
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], dtype=np.uint64)
_FILTER_BITS = 24


class Paraphrases:
    """Each entry leads from a phrase to one of its paraphrases. Its reverse need not be an entry."""

    def __init__(self) -> None:
        self._targets = np.empty(_ENTRIES, dtype=np.uint64)
        self._filter = np.zeros(1 << _FILTER_BITS, dtype=bool)
        sources, firsts, count = [], [], 0
        for phrases, targets in _read_entries():
            starts = run_starts(phrases)
            sources.append(phrases[starts])
            firsts.append(count + starts)
            self._targets[count : count + len(targets)] = targets
            self._filter[_slot(targets)] = self._filter[_slot(sources[-1])] = True
            count += len(targets)
        # A phrase's entries follow one another in the file, but may lie in two blocks.
        phrases, first = np.concatenate(sources), np.concatenate(firsts)
        whole = run_starts(phrases)
        order = np.argsort(phrases[whole])
        self._sources, self._first = phrases[whole][order], first[whole][order]
        self._counts = np.diff(first[whole], append=count)[order]

    def may_hold(self, phrases: np.ndarray) -> np.ndarray:
        """True for every phrase on either side of an entry, and for few others."""
        return self._filter[_slot(phrases)]

    def entries(self, phrases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry that leads from one of the phrases: that phrase's index, its own number, its paraphrase."""
        index, known = find(self._sources, phrases)
        which, entry = ranges(self._first[index[known]], self._counts[index[known]])
        return np.flatnonzero(known)[which], entry, self._targets[entry]


@cache
def paraphrases() -> Paraphrases:
    return Paraphrases()


def hash_spans(text: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A hash of each `text[start:end]`, which takes in eight bytes of all the spans at a time."""
    eights = np.ndarray(len(text) + 1, dtype="<u8", buffer=text + bytes(8), strides=(1,))

    def mix(hashes: np.ndarray, at: np.ndarray, left: np.ndarray) -> np.ndarray:
        hashes = (hashes ^ (eights[at] & _FIRST_BYTES.take(left, mode="clip"))) * _MIXER
        return hashes ^ (hashes >> np.uint64(32))

    lengths = ends - starts
    hashes = mix(lengths.astype(np.uint64) * _MIXER, starts, lengths)
    done, longer = 8, np.flatnonzero(lengths > 8)
    while len(longer):
        left = lengths[longer] - done
        hashes[longer] = mix(hashes[longer], starts[longer] + done, left)
        done, longer = done + 8, longer[np.flatnonzero(left > 8)]
    return hashes


def _slot(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _FILTER_BITS)).view(np.int64)


def _read_entries() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of phrases and their paraphrases. An entry is three lines, of which the first is an unused probability."""
    text = b""
    with igzip.open(jars.PARAPHRASES) as file:  # three times as fast as gzip
        while block := file.read(_BLOCK):
            text += block
            ends = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == ord("\n"))
            first, second, third = ends[: len(ends) // 3 * 3].reshape(-1, 3).T
            yield hash_spans(text, first + 1, second), hash_spans(text, second + 1, third)
            text = text[third[-1] + 1 :]
