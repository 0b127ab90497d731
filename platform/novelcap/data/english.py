"""The little grammar that the models need, taken from word lists and counts rather than a tagger."""

import re
from collections import Counter
from collections.abc import Iterable

_DETERMINERS = frozenset(["a", "an", "the", "his", "her", "its", "their", "some", "another", "two", "three"])
_OTHERS = """
    's about above across after against along alongside am among and are around as at atop be been before behind being
    below beneath beside between both but by can down during each for from had has have he him i if in inside into is it
    near next no not of off on one onto or other out over past she so than that them there these they this those through
    to together toward towards under underneath up upon very was were what when where which while who whose
    will with you
"""
FUNCTION_WORDS = _DETERMINERS | frozenset(_OTHERS.split())


def looks_plural(word: str) -> bool:
    return bool(re.search(r"([^su]s|men|children|people|feet|teeth)$", word))


def with_article_for(noun: str, words: list[str]) -> list[str]:
    """Makes an "a" or "an" before the noun fit its first sound, as far as its spelling tells."""
    article = "an" if re.match(r"(?!uni|us[ae]|uk|eu|ewe|one)[aeiou]|hour|hon[eo][sr]|heir", noun) else "a"
    following = [*words[1:], ""]
    return [
        article if word in ("a", "an") and after == noun else word
        for word, after in zip(words, following, strict=False)
    ]


def likely_subjects(sentences: Iterable[list[str]], min_count: int) -> set[str]:
    """Words that often stand as "rabbit" does in "a rabbit sits": after "a", a word in -s is a verb and no plural."""
    total, subject = Counter[str](), Counter[str]()
    for words in sentences:
        total.update(words)
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            subject[word] += before in ("a", "an") and after.endswith("s") and not after.endswith(("ss", "us", "nis"))
    return {word for word, count in subject.items() if count >= max(min_count, 0.15 * total[word])} - FUNCTION_WORDS


def likely_nouns(sentences: Iterable[list[str]], min_count: int) -> set[str]:
    """Words that often follow a determiner and mostly end their phrase, which adjectives do not."""
    total, introduced, closing = Counter[str](), Counter[str](), Counter[str]()
    for words in sentences:
        for before, word, after in zip(["", *words], words, [*words[1:], "and"], strict=False):
            total[word] += 1
            introduced[word] += before in _DETERMINERS
            closing[word] += after in FUNCTION_WORDS or after.endswith("ing")
    return {
        word
        for word, count in total.items()
        if count >= min_count
        and word not in FUNCTION_WORDS
        and introduced[word] >= 0.15 * count
        and closing[word] >= 0.6 * count
    }
