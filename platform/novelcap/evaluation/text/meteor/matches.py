"""Every way in which words of a caption could match words of one of its references."""

from typing import NamedTuple

import numpy as np

from novelcap.evaluation.text.meteor.paraphrases import paraphrases
from novelcap.evaluation.text.meteor.sentences import Sentences, Spans
from novelcap.ngrams.arrays import find, join, pair, unpair

MATCHERS = EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
MAX_MATCHES = 1_000_000  # that are held at once. A word repeated n times on both sides gives n * n


class Matches(NamedTuple):
    """Spans of references, each with a span of its image's caption. Positions count words."""

    reference: np.ndarray
    start: np.ndarray
    length: np.ndarray
    caption_start: np.ndarray
    caption_length: np.ndarray
    matcher: np.ndarray

    def take(self, index: np.ndarray) -> "Matches":
        return Matches(*(column[index] for column in self))


def find_matches(captions: Sentences, references: Sentences) -> Matches:
    """Sorted by reference and start, and then in the order in which the jar finds them, which settles its ties."""
    parts = [_word_matches(captions, references), *_paraphrase_matches(captions, references)]
    matches = Matches(*map(np.concatenate, zip(*parts, strict=True)))
    matches = matches.take(np.argsort(pair(matches.reference, matches.start), kind="stable"))

    # A caption that repeats its reference word for word gets exact matches alone.
    in_step = (matches.matcher == EXACT) & (matches.start == matches.caption_start)
    same_words = np.bincount(matches.reference[in_step], minlength=len(references.lengths))
    repeated = (same_words == references.lengths) & (same_words == captions.lengths[references.image])
    return matches.take(np.flatnonzero((matches.matcher == EXACT) | ~repeated[matches.reference]))


def _word_matches(captions: Sentences, references: Sentences) -> Matches:
    links = []
    for (our_terms, our_keys), (their_terms, their_keys) in zip(captions.keys, references.keys, strict=True):
        ours, theirs = join(our_keys, their_keys)
        links.append(np.unique(pair(our_terms[ours], their_terms[theirs])))
    for matcher in (STEM, SYNONYM):
        links[matcher] = np.setdiff1d(links[matcher], links[EXACT], assume_unique=True)
    matchers = np.repeat([EXACT, STEM, SYNONYM], [len(each) for each in links])
    matches, link = _locate(captions.words, references.words, references.image, *unpair(np.concatenate(links)))
    matches = matches._replace(matcher=matchers[link])
    return matches.take(np.argsort(pair(matches.matcher, matches.caption_start)))


def _paraphrase_matches(captions: Sentences, references: Sentences) -> tuple[Matches, Matches]:
    """By the entries that lead from a reference's phrase, and by those that lead from a caption's."""
    spans = captions.phrases, references.phrases, references.image

    theirs, ours, entry = _entries_between(references.hashes, captions.hashes)
    inward, link = _locate(*spans, ours, theirs)
    inward = inward.take(np.lexsort((inward.caption_start, entry[link], inward.length)))

    ours, theirs, entry = _entries_between(captions.hashes, references.hashes)
    outward, link = _locate(*spans, ours, theirs)
    return inward, outward.take(np.lexsort((entry[link], outward.caption_length, outward.caption_start)))


def _entries_between(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, entry, paraphrase = paraphrases().entries(sources)
    target, found = find(targets, paraphrase)
    return source[found], target[found], entry[found]


def _locate(
    captions: Spans, references: Spans, image: np.ndarray, our_terms: np.ndarray, their_terms: np.ndarray
) -> tuple[Matches, np.ndarray]:
    """Where linked terms stand in a caption and in a reference of one image, and the index of each match's link."""
    ours, link = join(captions.term, our_terms)
    wanted = captions.sentence[ours] * references.terms + their_terms[link]
    present = image[references.sentence] * references.terms + references.term
    hopeful = np.flatnonzero(np.isin(wanted, present, kind="table"))  # few are, and this is quicker than the join
    found, theirs = join(wanted[hopeful], present, MAX_MATCHES)
    ours, link = ours[hopeful[found]], link[hopeful[found]]
    matches = Matches(
        references.sentence[theirs],
        references.start[theirs],
        references.length[theirs],
        captions.start[ours],
        captions.length[ours],
        np.full(len(link), PARAPHRASE),
    )
    return matches, link
