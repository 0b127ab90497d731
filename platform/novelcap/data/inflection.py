"""The singulars and plurals of English nouns, from LemmInflect's dictionary."""

import re
from functools import cache

# The head of "bird of paradise" or "teddy bear", with what stands before and after it.
_HEAD = re.compile(r"(.*?)([a-z]+)( of .*)?")
# A compound that the dictionary lacks gets its last part's plural too, as in "pocketknives".
_COMPOUND = re.compile(r"([a-z]{3,}?)(woman|man|child|knife|leaf|wolf|shelf|mouse|foot|tooth|goose)")
# The dictionary lists these plurals as nouns of their own.
_SUPPLETIVE = {"person": "people", "ox": "oxen"}


def regular_plural(name: str) -> str:
    name = name.lower()
    if name.endswith(("s", "x", "z", "ch", "sh")):
        return name + "es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name + "s"


@cache
def parts_of_speech(word: str) -> frozenset[str]:
    """Such as NOUN and ADJ. A word outside the dictionary has none."""
    from lemminflect import getAllLemmas

    return frozenset(getAllLemmas(word))


def _lemmas(word: str) -> tuple[str, ...]:
    """The singulars that the word is a form of."""
    from lemminflect import getAllLemmas, getAllLemmasOOV

    known = getAllLemmas(word, "NOUN").get("NOUN")
    if known:
        return tuple(known)
    # A word outside the dictionary is taken for a plural unless it ends as cactus, ibis or triceratops do.
    return tuple(getAllLemmasOOV(word, "NOUN")["NOUN"]) if re.search(r"[^siuoap]s$", word) else (word,)


def plurals(name: str) -> list[str]:
    """All that are in use, such as scarves and scarfs. A name that is a plural already has none."""
    from lemminflect import getAllInflections

    parts = _HEAD.fullmatch(name.lower())
    if not parts:
        return [regular_plural(name)]
    before, head, after = parts.groups("")
    listed = getAllInflections(head, "NOUN").get("NNS", ())
    forms = [form for form in listed if form != head]
    compound = _COMPOUND.fullmatch(head)
    if head in _SUPPLETIVE:
        forms.insert(0, _SUPPLETIVE[head])
    elif not listed and compound:
        forms = [regular_plural(head), compound[1] + plurals(compound[2])[0]]
    # Captions do say "sheeps" and "broccolis", but not "jeanses".
    elif not forms and head in _lemmas(head) and not (listed and head.endswith("s")):
        forms = [regular_plural(head)]
    return [before + form + after for form in forms]


def singulars(name: str) -> list[str]:
    """Of a name that is a plural, unless that is another word, as "glass" is to "glasses" and "short" to "shorts"."""
    parts = _HEAD.fullmatch(name.lower())
    if not parts:
        return []
    before, head, after = parts.groups("")
    lemmas = [one for one, many in _SUPPLETIVE.items() if many == head] or _lemmas(head)
    if head in lemmas:
        return []
    # Of "leave" and "leaf", the irregular one is meant.
    likeliest = sorted(lemmas, key=lambda lemma: regular_plural(lemma) == head)[:1]
    return [before + lemma + after for lemma in likeliest if before or "ADJ" not in parts_of_speech(lemma)]


def inflections(name: str) -> list[str]:
    """The name's other forms."""
    return singulars(name) + plurals(name)
