"""Words that are spelt much like a held-out object's forms, and that stay in the pairs because they are none of them.

"skateboarder" is no skateboard, so whether it gives the object away is the researcher's call. Spelling is all that
is looked at: a synonym such as "sofa" for "couch" is not found.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.inflection import parts_of_speech
from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.readers.common import Photo
from novelcap.data.tokens import split_words
from novelcap.data.vocabulary import commonest
from novelcap.errors import examples

_SUFFIX = re.compile(r"(er|ist|ing)s?|ed|able")
_SHOWN = 6


def near_forms(objects: Sequence[NovelObject], photos: Iterable[Photo]) -> list[dict[str, int]]:
    """For each object, its near forms with the number of `photos` whose captions have them, the commonest first.

    A photo whose captions name the object does not count, as it would lose its pairs.
    For "motorbike" these are words with its stem ("motorbiking"), compounds with it, and other kinds of its last
    part ("dirt bike").
    """
    by_form, by_stem, by_last_part = (defaultdict[str, set[int]](set) for _ in range(3))
    for index, novel in enumerate(objects):
        for form in ("".join(split_words(form)) for form in novel.forms):
            by_form[form].add(index)
            for stem in (form, form.removesuffix("e"), form + form[-1:]):
                by_stem[stem].add(index)
            for first, last in _cuts(form):
                if len(last) > 3 and _is_noun(first) and _is_noun(last):
                    by_last_part[last].add(index)

    @cache
    def objects_near(word: str) -> set[int]:
        near = set(by_form.get(word, ()))
        is_participle = word.endswith("ing") and "VERB" in parts_of_speech(word)  # "covering" is no ring
        for first, last in _cuts(word):
            if first in by_stem and _SUFFIX.fullmatch(last):
                near |= by_stem[first]
            # Too many words start with three letters by chance, as "carpet" does.
            if first in by_form and len(first) > 3 and (last == "s" or _is_noun(last)):
                near |= by_form[first]
            if last in by_form and _is_noun(first) and not is_participle:
                near |= by_form[last]
        return near

    named_in = Matcher([novel.removal for novel in objects])
    images = [Counter[str]() for _ in objects]
    for photo in photos:
        hits = set()
        for words in map(split_words, photo.captions):
            hits |= {(index, word) for word in words for index in objects_near(word)}
            for before, word in pairwise(words):
                if word in by_last_part and _names_a_kind(before):
                    hits |= {(index, f"{before} {word}") for index in by_last_part[word]}
        named = named_in(*photo.captions) if hits else set()
        for index, term in hits:
            if index not in named:
                images[index][term] += 1
    return [_commonest(counts) for counts in images]


def _commonest(counts: Counter[str]) -> dict[str, int]:
    """Only two of the phrases stay, since the rarer ones are mostly such as "ride bikes"."""
    terms = commonest(counts)
    phrases = [term for term in terms if " " in term]
    return {term: counts[term] for term in terms if term not in phrases[2:]}


def _cuts(word: str) -> list[tuple[str, str]]:
    return [(word[:at], word[at:]) for at in range(3, len(word))]


def _is_noun(letters: str) -> bool:
    return len(letters) >= 3 and "NOUN" in parts_of_speech(letters)


def _names_a_kind(word: str) -> bool:
    """As "dirt" does before "bike", and "red" and "his" do not."""
    return _is_noun(word) and "ADJ" not in parts_of_speech(word) and word not in FUNCTION_WORDS


def near_forms_note(name: str, terms: dict[str, int]) -> str:
    listed = examples((f"{term} ({count:,})" for term, count in terms.items()), _SHOWN)
    return f"the pairs keep words that are spelt like '{name}' (and how many images have each): {listed}"
