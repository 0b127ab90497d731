"""Words that are spelt much like a held-out object's forms, and that stay in the pairs because they are none of them.

"skateboarder" is no skateboard, so whether it gives the object away is the researcher's call. Spelling is all that
is looked at: a synonym such as "sofa" for "couch" is not found.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.readers.common import Photo
from novelcap.data.tokens import split_words
from novelcap.data.vocabulary import commonest
from novelcap.errors import examples

# Too many words start or end with a shorter piece by chance, as "business" does with "bus".
_MIN_PIECE = 4
_MIN_REST = 3
_OF_THREE_LETTERS = re.compile(r"\w\w(\w)\1?(?:ers?|ing|ed)")  # as "skier" and "bussing" are
_SHOWN = 6


def near_forms(objects: Sequence[NovelObject], photos: Iterable[Photo]) -> list[dict[str, int]]:
    """For each object, its near forms with the number of `photos` whose captions have them, the commonest first.

    A photo whose captions name the object does not count, as it would lose its pairs.
    For "motorbike" these are words with its stem ("motorbiking"), words that end in it, and other kinds of its last
    part ("dirt bike").
    """
    by_stem: dict[str, set[int]] = {}
    by_form: dict[str, set[int]] = {}
    by_last_part: dict[str, set[int]] = {}
    for index, novel in enumerate(objects):
        for form in novel.forms:
            joined = "".join(split_words(form))
            by_form.setdefault(joined, set()).add(index)
            by_stem.setdefault(joined.rstrip("e") if len(joined) > _MIN_PIECE else joined, set()).add(index)
            for start in range(_MIN_REST, len(joined) - _MIN_PIECE + 1):
                by_last_part.setdefault(joined[start:], set()).add(index)

    @cache
    def objects_near(word: str) -> frozenset[int]:
        with_stem = (index for stem in _stems(word) for index in by_stem.get(stem, ()))
        as_ending = (index for start in range(_MIN_REST, len(word)) for index in by_form.get(word[start:], ()))
        return frozenset([*with_stem, *as_ending])

    named_in = Matcher([novel.removal for novel in objects])
    images = [Counter[str]() for _ in objects]
    for photo in photos:
        hits = set()
        for words in map(split_words, photo.captions):
            hits |= {(index, word) for word in words for index in objects_near(word)}
            for before, word in pairwise(words):
                if word in by_last_part and before not in FUNCTION_WORDS:
                    hits |= {(index, f"{before} {word}") for index in by_last_part[word]}
        named = named_in(*photo.captions) if hits else set()
        for index, term in hits:
            if index not in named:
                images[index][term] += 1
    return [_commonest(counts) for counts in images]


def _stems(word: str) -> list[str]:
    starts = [word[:end] for end in range(_MIN_PIECE, len(word) + 1)]
    return [*starts, word[:3]] if _OF_THREE_LETTERS.fullmatch(word) else starts


def _commonest(counts: Counter[str]) -> dict[str, int]:
    """Only two of the phrases stay, since the rarer ones are mostly such as "red bike"."""
    terms = commonest(counts)
    rarer_phrases = set([term for term in terms if " " in term][2:])
    return {term: counts[term] for term in terms if term not in rarer_phrases}


def near_forms_note(name: str, terms: dict[str, int]) -> str:
    listed = examples((f"{term} ({count:,})" for term, count in terms.items()), _SHOWN)
    return f"the pairs keep words that are spelt like '{name}' (and how many images have each): {listed}"
