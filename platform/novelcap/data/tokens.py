"""The three ways in which a sentence is cut into words."""

import re
import unicodedata
from collections.abc import Collection, Iterable

_WORD = re.compile(r"[^\W_]+")
_TRAINING_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*|(?<=[^\W_])'s\b|(?<= )'s\b")
_NOT_ASCII_WORD = re.compile(r"[^a-z0-9\s]")


def _lower(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).lower().replace("’", "'")


def has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def split_words(text: str) -> list[str]:
    """The rule by which objects are found: split at all that is not a letter or digit."""
    return _WORD.findall(_lower(text))


def dcc_words(text: str) -> list[str]:
    """DCC's rule for mentions, which published scores rest on: delete punctuation, then split at white space."""
    return _NOT_ASCII_WORD.sub("", text.lower()).split()


def as_token(name: str) -> str:
    """A name of several words is one token, so that it can be copied in one step."""
    return "_".join(_TRAINING_WORD.findall(_lower(name)))


def as_text(tokens: Iterable[str]) -> str:
    return " ".join(tokens).replace("_", " ").replace(" 's", "'s")


class Tokenizer:
    """Cuts training text. It keeps hyphens and 's, as the metrics' PTB tokenizer does."""

    def __init__(self, names: Collection[str] = ()) -> None:
        phrases = sorted({token.replace("_", " ") for token in map(as_token, names) if "_" in token}, key=len)
        alternatives = "|".join(map(re.escape, reversed(phrases)))
        self._phrase = re.compile(rf"(?<!\S)(?:{alternatives})(?!\S)") if phrases else None
        self._first_words = {phrase.split()[0] for phrase in phrases}

    def __call__(self, text: str) -> list[str]:
        words = _TRAINING_WORD.findall(_lower(text))
        if self._phrase is None or self._first_words.isdisjoint(words):
            return words
        return self._phrase.sub(lambda match: match[0].replace(" ", "_"), " ".join(words)).split()
