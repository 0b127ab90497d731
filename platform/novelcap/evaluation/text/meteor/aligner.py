"""METEOR's beam search for the best set of matches that do not overlap, run for many references side by side.

The search walks along each reference. At each word, a partial alignment either takes one of the matches that start
there or skips the word. Alignments rank by the words that they match, then by their chunks (runs of matches that
adjoin in both sentences), then by how far the matched words moved, and then by the order in which they arose. The
beam is narrow enough to miss the best alignment, so equal scores need the same ranking down to the last tie.
"""

from typing import NamedTuple

import numpy as np

from novelcap.evaluation.text.meteor.matches import EXACT, Matches
from novelcap.ngrams.arrays import first_of_run, ranges

_BEAM = 40
_NO_CHUNK = -1


class _Beam(NamedTuple):
    """The partial alignments of all references, each reference's together."""

    reference: np.ndarray
    gain: np.ndarray
    chunks: np.ndarray
    distance: np.ndarray
    used: np.ndarray
    """A bit for each word of the caption."""
    free_from: np.ndarray
    """The reference's first word after the last match."""
    chunk_end: np.ndarray
    """The caption's word at which a match would continue the open chunk."""


def align(matches: Matches, lengths: np.ndarray) -> tuple[Matches, np.ndarray]:
    """The chosen matches, and each reference's number of chunks. `lengths` are the references'."""
    search = _Search(matches, lengths)
    zeros = np.zeros_like(lengths)
    beam = _Beam(
        np.arange(len(lengths)), zeros, zeros, zeros, zeros.astype(search.bits.dtype), zeros, zeros + _NO_CHUNK
    )
    history = []
    for position in range(lengths.max() + 1):  # the step past a reference's end closes its last chunk
        beam, parent, move = search.extend(beam, position)
        kept = _best(beam, np.where(position < lengths, _BEAM, 1))
        beam = _Beam(*(column[kept] for column in beam))
        history.append((parent[kept], move[kept]))
    moves, index = [], np.arange(len(lengths))
    for parent, move in reversed(history):
        moves.append(move[index])
        index = parent[index]
    chosen = np.concatenate(moves)
    return matches.take(chosen[chosen != search.skip]), beam.chunks


class _Search:
    """What each move does to an alignment. A move is the index of a match, or `skip`."""

    def __init__(self, matches: Matches, lengths: np.ndarray) -> None:
        self.skip = len(matches.start)
        caption_end = matches.caption_start + matches.caption_length
        # Python's integers hold the bits of a caption that is too long for NumPy's.
        kind = np.int64 if caption_end.max(initial=0) < 64 else object
        self.bits = np.append(((1 << matches.caption_length.astype(kind)) - 1) << matches.caption_start.astype(kind), 0)
        # Inexact matches count half, and the jar rounds each side down: a stem or a synonym gains nothing.
        halved = matches.length // 2 + matches.caption_length // 2
        self._gain = np.append(np.where(matches.matcher == EXACT, 2, halved), 0)
        self._shift = np.append(np.abs(matches.start - matches.caption_start), 0)
        self._end = np.append(matches.start + matches.length, 0)
        self._caption_start = np.append(matches.caption_start, _NO_CHUNK)
        self._caption_end = np.append(caption_end, _NO_CHUNK)

        shape = len(lengths), lengths.max() + 1
        word = np.ravel_multi_index((matches.reference, matches.start), shape)
        counts = np.bincount(word, minlength=shape[0] * shape[1])
        self._counts, self._first = counts.reshape(shape), (np.cumsum(counts) - counts).reshape(shape)
        # A match that has no rival for any of its words is always taken.
        unrivalled = _alone(matches.reference, matches.start, matches.length)
        unrivalled &= _alone(matches.reference, matches.caption_start, matches.caption_length)
        self._may_skip = np.ones(shape, dtype=bool)
        self._may_skip.flat[word[unrivalled]] = False

    def extend(self, beam: _Beam, position: int) -> tuple[_Beam, np.ndarray, np.ndarray]:
        """All alignments one word further, each with its parent in `beam` and its move."""
        inside_match = beam.free_from > position
        first = self._first[:, position][beam.reference]
        counts = np.where(inside_match, 0, self._counts[:, position][beam.reference])
        parent, move = ranges(first, counts + self._may_skip[:, position][beam.reference])
        move = np.where(move < (first + counts)[parent], move, self.skip)
        possible = np.flatnonzero((beam.used[parent] & self.bits[move]) == 0)
        parent, move = parent[possible], move[possible]

        # The jar adds a match's distance to the parent after copying it, so it falls on the moves that come later.
        shift = self._shift[move]
        earlier = np.cumsum(shift) - shift
        waits, chunk_end = inside_match[parent], beam.chunk_end[parent]
        closes = (chunk_end != _NO_CHUNK) & (chunk_end != self._caption_start[move]) & ~waits
        children = _Beam(
            reference=beam.reference[parent],
            gain=beam.gain[parent] + self._gain[move],
            chunks=beam.chunks[parent] + closes,
            distance=beam.distance[parent] + earlier - earlier[first_of_run(parent)],
            used=beam.used[parent] | self.bits[move],
            free_from=np.maximum(beam.free_from[parent], self._end[move]),
            chunk_end=np.where(waits, chunk_end, self._caption_end[move]),
        )
        return children, parent, move


def _best(beam: _Beam, widths: np.ndarray) -> np.ndarray:
    """The indices of each reference's best alignments, in their ranks' order."""
    criteria = beam.reference, beam.gain.max() - beam.gain, beam.chunks, beam.distance
    order = np.argsort(np.ravel_multi_index(criteria, [each.max() + 1 for each in criteria]), kind="stable")
    counts = np.bincount(beam.reference)
    return order[ranges(np.cumsum(counts) - counts, np.minimum(counts, widths))[1]]


def _alone(sentence: np.ndarray, start: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Whether each span overlaps no other of its sentence."""
    span, word = ranges(sentence * (start + length).max(initial=0) + start, length)
    return np.bincount(span, np.bincount(word)[word], len(start)) == length
