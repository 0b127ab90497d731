"""What METEOR knows about a single word: its stem, its WordNet synonym sets, and whether it is a function word."""

from functools import cache, lru_cache

import numpy as np

# Not `snowballstemmer.stemmer`, which prefers any installed PyStemmer. Snowball 3 stems some words differently.
from snowballstemmer.english_stemmer import EnglishStemmer

from novelcap.evaluation.text import jars

# WordNet's endings of nouns, verbs and adjectives, each with its base form's ending, in the order that they are tried.
_ENDINGS = [
    *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")],
    *[("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")],
    *[("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
]


@cache
def function_words() -> frozenset[str]:
    return frozenset(jars.meteor_lines("function/english.words"))


@lru_cache(maxsize=200_000)
def keys(word: str) -> tuple[list[int], list[int], list[int]]:
    """For exact, stem and synonym matching in turn: numbers, of which two words must share one to match."""
    return [_java_hash(word)], [_java_hash(EnglishStemmer().stemWord(word))], _synonym_sets(word)


def _java_hash(text: str) -> int:
    """The jar compares words by their hash codes, so that for it "1s" is "35"."""
    code = 0
    for unit in np.frombuffer(text.encode("utf-16-le"), dtype="<u2").tolist():
        code = (31 * code + unit) % 2**32
    return code


def _synonym_sets(word: str) -> list[int]:
    synsets, irregular = _wordnet()
    forms = [word, *(irregular.get(word) or _regular_base(word))]
    return sorted({int(number) for form in forms for number in synsets.get(form, "").split()})


def _regular_base(word: str) -> list[str]:
    """The first base form that WordNet lists, if any."""
    if word.endswith("ss") or len(word) <= 2:
        return []
    synsets, _ = _wordnet()
    bases = [word.removesuffix(ending) + plain for ending, plain in _ENDINGS if word.endswith(ending)]
    return [base for base in bases if base in synsets][:1]


@cache
def _wordnet() -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each word's synonym sets, as a line of numbers, and each irregular form's base forms."""
    irregular: dict[str, list[str]] = {}
    for base, forms in _pairs_of_lines("synonym/english.exceptions"):
        for form in forms.split():
            irregular.setdefault(form, []).append(base)
    return dict(_pairs_of_lines("synonym/english.synsets")), irregular


def _pairs_of_lines(name: str) -> list[tuple[str, str]]:
    lines = jars.meteor_lines(name)
    return list(zip(lines[::2], lines[1::2], strict=True))
