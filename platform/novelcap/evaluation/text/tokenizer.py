"""Captions as the standard metrics read them: Stanford's PTB tokenizer 3.4.1, run as pycocoevalcap runs it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS

from novelcap.config.schema.evaluation import Implementation
from novelcap.data.readers.common import clean
from novelcap.evaluation.text import java
from novelcap.evaluation.text.lexer import lexer

# Tokens are in lower case by then, so the list's -LRB- and -RRB- never match, and brackets stay as words.
_DROPPED = frozenset([*PUNCTUATIONS, ""])
# A word as Java's rule for lower case sees it. Chinese and Japanese characters end one, and marks do not.
_LETTER = r"[^\W\d_\u3005\u3041-\u30fe\u4e00-\u9fa5][\u0300-\u036f\u0900-\u0903\u093a-\u094f]*"
_JAVA_WORD = re.compile(rf"(?:(?:{_LETTER})+(?:[-_.'\"\u2010-\u2015](?:{_LETTER})+)*|\d+(?:[.,'\"]\d+)*)+")


def tokenize(texts: Sequence[str], implementation: Implementation = "python") -> list[str]:
    """Each text's Penn Treebank tokens in lower case, without punctuation, joined by spaces.

    As in pycocoevalcap, the texts are lines of one document: whether a final "B." keeps its period depends on the next.
    """
    document = "".join(clean(text, "a caption") + "\n" for text in texts)
    lines = java.ptb_lines(document) if implementation == "java" else _ptb_lines(document)
    return [" ".join([word for word in line.rstrip().split(" ") if word not in _DROPPED]) for line in lines]


@dataclass(frozen=True)
class _Action:
    """What becomes of one of the lexer's matches."""

    spell: Callable[[str], str] = str
    """Rewrites the token."""
    context: int | tuple[int, int] = 0
    """What ends the match but is no part of the token: so many characters, or what `Lexer.before_context` finds."""
    shares_period: bool = False
    """The token's period also ends a sentence, so it is read again."""


def _replacing(spellings: dict[str, str]) -> Callable[[str], str]:
    pattern = re.compile("|".join(map(re.escape, spellings)))
    return lambda token: pattern.sub(lambda found: spellings[found[0]], token)


def _always(spelling: str) -> _Action:
    return _Action(lambda _: spelling)


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "") or "-"


_CURLY_QUOTES = (
    dict.fromkeys("\x91‘‛‹", "`")
    | dict.fromkeys("\x92’›", "'")
    | dict.fromkeys("\x93“«", "``")
    | dict.fromkeys("\x94”»", "''")
)
_opening = _replacing(_CURLY_QUOTES | {"'": "`", "&apos;": "`", '"': "``", "&quot;": "``"})
_closing = _replacing(_CURLY_QUOTES | {"&apos;": "'", '"': "''", "&quot;": "''"})
_unbroken = _replacing({" ": "\xa0", "(": "-LRB-", ")": "-RRB-"})
_no_break_spaces = _replacing({" ": "\xa0"})


def _ampersands(token: str) -> str:
    return token.lower().replace("&amp;", "&")


# By the number that the lexer's table gives the action. Any other match is a token as it stands.
_ACTIONS = {
    # Spaces, and characters that no pattern knows, such as emoji.
    **dict.fromkeys([1, 7, 23], _always("")),
    # Words and numbers: plain, before "'s" or "n't", and with a period before a comma.
    **dict.fromkeys([6, 12, 29], _Action(_without_soft_hyphens)),
    30: _Action(_without_soft_hyphens, context=(3, 4)),
    40: _Action(_without_soft_hyphens, context=(5, 6)),
    **dict.fromkeys([32, 46], _Action(_without_soft_hyphens, context=1)),
    # Words that are split, such as "gon na" and "can not", and other tokens known by the characters that follow.
    25: _Action(context=1),
    **dict.fromkeys([42, 48], _Action(context=2)),
    50: _Action(context=3),
    53: _Action(context=4),
    # Abbreviations, initials and file names, which depend on what follows.
    24: _Action(context=(13, 14)),
    41: _Action(context=(16, 17)),
    43: _Action(context=(15, 14)),
    44: _Action(str.rstrip, context=(9, 10)),
    33: _Action(shares_period=True),
    47: _Action(context=(7, 8), shares_period=True),
    49: _Action(context=(11, 12), shares_period=True),
    # Quotes and apostrophes.
    8: _Action(_closing),
    36: _Action(_closing, context=1),
    26: _Action(_opening, context=1),
    35: _Action(_opening, context=2),
    # Brackets, dashes and symbols.
    2: _always("<"),
    10: _always(">"),
    17: _always("-LRB-"),
    18: _always("-RRB-"),
    20: _always("-LCB-"),
    16: _always("-RCB-"),
    22: _always("-LSB-"),
    21: _always("-RSB-"),
    4: _Action(lambda hyphens: "--" if len(hyphens) in (3, 4) else hyphens),
    11: _always("--"),
    13: _always("..."),
    14: _Action(_replacing({"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"})),
    15: _Action(_replacing({"¢": "cents", "£": "#"} | dict.fromkeys("\x80¤₠€", "$"))),
    37: _Action(_ampersands),
    51: _Action(_ampersands, context=1),
    # Tokens that hold spaces or brackets: markup, "1 1/2", smileys and telephone numbers.
    **dict.fromkeys([27, 38, 39], _Action(_no_break_spaces)),
    **dict.fromkeys([28, 54], _Action(_unbroken)),
    34: _Action(_unbroken, context=1),
}
_AS_IT_STANDS = _Action()


def _ptb_lines(document: str) -> list[str]:
    """The jar's output for a document whose only line breaks are line feeds."""
    # Java sees a character beyond U+FFFF as two.
    units = np.frombuffer(document.encode("utf-16-le"), dtype="<u2")
    text, classes = units.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass"), lexer().classify(units)
    known: dict[str, str] = {}
    pieces = []
    at = 0
    for found in re.finditer("[^ \n]*[ \n]", text):
        word, (start, stop) = found[0], found.span()
        if at == start and word[0] not in " \n" and word[0].isspace() and text[start - 1] == " ":
            # A run of white space is one match, so a no-break space within it cannot start a web address.
            _, at, _ = _next_token(text, classes, start - 1)
        if at == start and word in known:
            pieces.append(known[word])
            at = stop
            continue
        tokens, reusable = [], at == start
        while at < stop - 1:
            token, at, last_read = _next_token(text, classes, at)
            tokens.append(_lower(token) + " ")
            # A word that was settled without a look past its end has the same tokens wherever it stands.
            reusable = reusable and last_read < stop
        if at < stop:
            tokens.append(word[-1])
            at = stop
        pieces.append("".join(tokens))
        if reusable:
            known[word] = pieces[-1]
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").split("\n")[:-1]


def _lower(token: str) -> str:
    """As Java does it: a capital sigma is the final one if it is the last of two or more cased letters in its word."""
    if "Σ" not in token:
        return token.lower()
    letters = list(token.replace("Σ", "σ"))
    for word in _JAVA_WORD.finditer(token):
        cased = [at for at in range(*word.span()) if unicodedata.category(token[at]) in ("Lu", "Ll", "Lt")]
        if len(cased) > 1 and token[cased[-1]] == "Σ":
            letters[cased[-1]] = "ς"
    return "".join(letters).lower()


def _next_token(text: str, classes: bytes, start: int) -> tuple[str, int, int]:
    """The token at `start`, where the next one starts, and the last position that had to be read."""
    number, end, last_read = lexer().match(classes, start)
    action = _ACTIONS.get(number, _AS_IT_STANDS)
    if isinstance(action.context, int):
        end -= action.context
    else:
        end = start + lexer().before_context(classes[start:end], *action.context)
    token = text[start:end]
    if action.shares_period:
        token = token.rstrip()
        end = start + len(token) - 1
        if len(token) == 2:  # a single letter gives its period up
            token = token[0]
    return action.spell(token), end, last_read
