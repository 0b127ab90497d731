"""METEOR's `-norm` option, which splits text into words again after the PTB tokenizer."""

import re
from functools import cache

from novelcap.evaluation.text import jars

# The letters that METEOR knows: Latin, Cyrillic and phonetic. Each character of another script becomes a word.
_LETTER = "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_CONTROLS = "".join(map(chr, range(33)))
# One pass each, in this order. A match uses up its neighbours, so that "a-b-c" becomes "a b-c", as in the jar.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"[^0-9{_LETTER} .,'`‘’-]|\.\.+", r" \g<0> "),
        ("([^0-9]),([^0-9])", r"\1 , \2"),
        ("([0-9]),([^0-9])", r"\1 , \2"),
        ("([^0-9]),([0-9])", r"\1 , \2"),
        ("[`‘’]", "'"),
        ("[“”]|''", ' " '),
        ("–|--", "-"),
        (f"([0-9{_LETTER}.])-([0-9{_LETTER}])", r"\1 \2"),
        (f"([^{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        (f"([^0-9{_LETTER}])'([{_LETTER}])", r"\1 ' \2"),
        (f"([{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        (f"([{_LETTER}])'([{_LETTER}])", r"\1 '\2"),
        ("([0-9])'(s)", r"\1 '\2"),
    ]
]
_PLAIN = re.compile("[a-z0-9 ]*")
_ANY_LETTER = re.compile(f"[{_LETTER}]")


def normalize(sentence: str) -> list[str]:
    if _PLAIN.fullmatch(sentence):
        return sentence.split()
    text = f" {sentence.strip(_CONTROLS)} "
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    words = re.findall("[^ ]+", text)
    text = " ".join(map(_settle_period, words, [*words[1:], ""]))
    return text.strip(_CONTROLS).lower().split()


def _settle_period(word: str, following: str) -> str:
    """An acronym loses its periods, an abbreviation keeps its own, and any other final period becomes a word."""
    if not word.endswith(".") or not word.strip("."):
        return word
    body = word[:-1]
    if "." in body and _ANY_LETTER.search(body):
        return word.replace(".", "")
    always, before_numbers = _abbreviations()
    if body in always or re.match("[a-z]", following) or (body in before_numbers and re.match("[0-9]", following)):
        return word
    return f"{body} ."


@cache
def _abbreviations() -> tuple[set[str], set[str]]:
    lines = [line.split() for line in jars.meteor_lines("nonbreaking/english.prefixes") if not line.startswith("#")]
    before_numbers = {words[0] for words in lines if "#NUMERIC_ONLY#" in words}
    return {words[0] for words in lines if words} - before_numbers, before_numbers
