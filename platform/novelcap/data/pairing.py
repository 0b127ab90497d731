"""Which image each result describes.

A number can mean an image's id, its file's stem, another of its fields such as Karpathy's `imgid`, or just a row. The
wrong reading still gives a score, so the choice is checked against the other readings and against the captions' words.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.readers.common import Photo
from novelcap.data.readers.fields import plain
from novelcap.data.readers.names import Matches, file_stem, match_names
from novelcap.data.tokens import split_words
from novelcap.errors import UserError

_NUMBERING = re.compile(r"(id|idx|index|number|key)$")
_FEWEST_TO_JUDGE, _MOST_TO_JUDGE = 5, 1_000  # images
_SIGNIFICANT = 2.5  # standard errors

_Pairs = list[tuple[Photo, Photo]]  # results, each with its image


@dataclass
class Pairing:
    captions: dict[str, list[str]]  # by the id of their image
    foreign: list[str]  # the names of the results that fit no image
    rule: str  # how names were matched, such as "file stem"
    is_unrelated: bool  # the captions fit their images' references no better than other images'
    is_chance: bool  # few names fit, and nothing in the captions shows that those are right


def pair_with_images(
    results: Sequence[Photo], photos: Sequence[Photo], path: str, source: str, by_id: bool = False
) -> Pairing:
    """Pairs the `results` in `path` with the `photos` of `source`. Refuses them if another numbering fits as well.

    `by_id` says that the user named the field of the photos' ids, which then needs no check.
    """
    names = [result.id for result in results]
    matches = _by_number(names, {photo.id: photo for photo in photos}, "id")
    if not (by_id and matches.photos):
        matches = match_names(names, photos, path, source)
    # Beside a file name, an id may be only the row's number.
    files = [result.file for result in results]
    if files != names:
        by_file = match_names(files, photos, path, source)
        if len(by_file.photos) >= len(matches.photos):
            names, matches = files, by_file
    pairs = _pairs(names, results, matches)
    numbers = [file_stem(name) for name in names]
    are_numbers = all(map(str.isdecimal, numbers))
    if are_numbers and not by_id and (pairs or numbers == names):
        # An id is what COCO's format means, and `7.jpg` means a file. Only the captions can speak against those.
        is_presumed = bool(pairs) and (matches.rule == "id" or numbers != names)
        for rival in _other_numberings(numbers, photos):
            if _is_as_likely(_pairs(numbers, results, rival), pairs, is_presumed):
                raise _ambiguous(rival, matches, path, source)

    captions: dict[str, list[str]] = {}
    for result, photo in pairs:
        captions.setdefault(photo.id, []).extend(result.captions)
    foreign = [name for name in names if name not in matches.photos]
    is_related = _fit_their_images(pairs)
    few_fit = are_numbers and len(pairs) < min(len(results), len(photos)) / 2
    return Pairing(captions, foreign, matches.rule, is_related is False, few_fit and not is_related)


def _pairs(names: Sequence[str], results: Sequence[Photo], matches: Matches) -> _Pairs:
    named = zip(names, results, strict=True)
    return [(result, matches.photos[name]) for name, result in named if name in matches.photos]


def _by_number(names: Sequence[str], numbered: dict[str, Photo], rule: str) -> Matches:
    return Matches({name: numbered[name] for name in names if name in numbered}, rule)


def _other_numberings(names: Sequence[str], photos: Sequence[Photo]) -> Iterator[Matches]:
    """The matches by each field that numbers the photos, under the field's name."""
    yield _by_number(names, {photo.id: photo for photo in photos}, "id")
    by_stem = {file_stem(photo.file): photo for photo in photos}
    if len(by_stem) == len(photos):
        yield _by_number(names, by_stem, "file_name")
    for field in photos[0].fields if photos else ():
        if _NUMBERING.search(plain(field)):
            numbered = {photo.fields.get(field, ""): photo for photo in photos}
            if len(numbered) == len(photos):
                yield _by_number(names, numbered, field)


def _is_as_likely(rival: _Pairs, chosen: _Pairs, is_presumed: bool) -> bool:
    """Whether another numbering fits as many results, and pairs them differently."""
    if len(rival) < len(chosen) or [photo.id for _, photo in rival] == [photo.id for _, photo in chosen]:
        return False
    return not is_presumed or _mean_overlap(rival) > _mean_overlap(chosen)


def _ambiguous(rival: Matches, chosen: Matches, path: str, source: str) -> UserError:
    return UserError(
        f"The ids in {path} fit {len(rival.photos):,} images of {source} by {rival.rule} and {len(chosen.photos):,} by "
        f"{chosen.rule}, which pair the captions differently. Name the field that they mean, as in "
        f"--reference-id-field {rival.rule}, or give the images' file names in the results."
    )


def _content_words(photo: Photo) -> set[str]:
    return set(split_words(" ".join(photo.captions))) - FUNCTION_WORDS


def _word_sets(pairs: _Pairs) -> tuple[list[set[str]], list[set[str]]]:
    """The words of some of the captions and of their references, in the order of the results' ids."""
    ordered = sorted(pairs, key=lambda pair: (len(pair[0].id), pair[0].id))
    sample = [(result, photo) for result, photo in ordered if any(result.captions) and photo.captions][:_MOST_TO_JUDGE]
    return [_content_words(result) for result, _ in sample], [_content_words(photo) for _, photo in sample]


def _overlaps(captions: list[set[str]], references: list[set[str]]) -> np.ndarray:
    """The share of each caption's words that its references have."""
    return np.array(
        [len(words & known) / max(1, len(words)) for words, known in zip(captions, references, strict=True)]
    )


def _mean_overlap(pairs: _Pairs) -> float:
    overlaps = _overlaps(*_word_sets(pairs))
    return float(overlaps.mean()) if len(overlaps) else 0.0


def _fit_their_images(pairs: _Pairs) -> bool | None:
    """Whether captions share more words with their own references than with others. None if too few can tell."""
    captions, references = _word_sets(pairs)
    if len(captions) < _FEWEST_TO_JUDGE or all(words == captions[0] for words in captions):
        return None
    own = _overlaps(captions, references)
    # Where images are sorted by subject, a numbering that is off by one still beats chance.
    for shift in (1, -1):
        if _overlaps(captions, references[shift:] + references[:shift]).mean() > own.mean():
            return False
    images_with = Counter(word for known in references for word in known)
    with_all = np.array([sum(images_with[word] for word in words) / max(1, len(words)) for words in captions])
    gain = own - (with_all - own) / (len(own) - 1)
    return bool(gain.mean() > _SIGNIFICANT * gain.std() / np.sqrt(len(gain)))
