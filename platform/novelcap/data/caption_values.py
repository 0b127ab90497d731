"""The captions inside one field's value.

A value may be text, a list, a chat API's reply or a labelling tool's export, and any of those may have been printed
into a table's cell by JSON, Python or NumPy.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from novelcap.data.readers.common import clean, field_of
from novelcap.data.readers.fields import present

# VizWiz marks spam and its stock sentence for unreadable photos, and its own scorer leaves both out.
FLAGS = ("is_rejected", "is_precanned", "rejected", "is_spam", "was_cancelled")
# An object's caption is under the first of these keys that it has, perhaps inside further objects.
_WAYS_IN = """
    caption captions generated_text raw answer text sentence description content value message choices parts candidates
    outputs output result response body tokens
""".split()  # noqa: SIM905
_NOT_ANSWERS = {
    "role": ("system", "developer", "user", "tool"),
    "from": ("system", "human", "user"),
    "type": ("thinking", "redacted_thinking", "reasoning", "image", "image_url", "choices", "rectanglelabels"),
    "thought": (True,),
}

_CODE_FENCE = re.compile(r"\A```\w*\s(.*)```\Z", re.DOTALL)
_PRINTED = re.compile(r"""(?:[\[({]|b['"]|[\w.]+\().*[\])}'"]""", re.DOTALL)
_QUOTED = r"""b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*\""""
_NUMPY_ARRAY = re.compile(rf"\[(?:{_QUOTED})(?:\s+(?:{_QUOTED}))+\]")


@lru_cache(maxsize=256)
def _flags_among(names: tuple[str, ...]) -> list[str]:
    return present(FLAGS, names)


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "1", "1.0", "yes")


def is_flagged(values: dict[str, Any]) -> bool:
    return any(_is_true(values[flag]) for flag in _flags_among(tuple(values)))


def unflagged(captions: Any, values: dict[str, Any]) -> tuple[Any, int]:
    """A list of captions without the flagged ones, and their number. The flags are in them, or in lists beside them."""
    if not isinstance(captions, list):
        return captions, 0
    beside = [values[flag] for flag in _flags_among(tuple(values)) if isinstance(values[flag], list)]
    places = {at for flags in beside for at, flag in enumerate(flags) if _is_true(flag)}
    kept = [
        caption
        for at, caption in enumerate(captions)
        if at not in places and not (isinstance(caption, dict) and is_flagged(caption))
    ]
    return kept, len(captions) - len(kept)


def captions_in(value: Any, where: str, separator: str | None = None, joins_words: bool = True) -> list[str]:
    """The captions in a value, with their line breaks still in them.

    `where` names the value in a message. Text is cut at `separator`, if there is one. With `joins_words`, a list of
    single words is one caption, as it always is inside another list.

        captions_in("[{'generated_text': 'A dog.'}]", "line 2") == ["A dog."]
    """
    value = printed_value(value)
    if isinstance(value, str):
        parts = value.split(separator) if separator else [value]
        return [part.strip() for part in parts if part.strip()] or [""]
    if isinstance(value, dict):
        if is_flagged(value) or any(value.get(key) in kinds for key, kinds in _NOT_ANSWERS.items()):
            return []
        filled = [key for key in _WAYS_IN if value.get(key) is not None]
        return captions_in(field_of(value, filled or _WAYS_IN, where) or "", where, joins_words=filled == ["tokens"])
    if not isinstance(value, list):
        return [clean(value, where)]  # which refuses it
    if joins_words and is_word_list(value):
        return [" ".join(value)]
    return [caption for item in value for caption in captions_in(item, where)]


def is_word_list(value: Any) -> bool:
    is_list = isinstance(value, list) and len(value) > 1
    return is_list and all(isinstance(word, str) and len(word.split()) <= 1 for word in value)


def printed_value(text: Any) -> Any:
    """The list, object or bytes that a program printed as `text`. Anything else is returned as it is."""
    if not isinstance(text, str) or not text.rstrip().endswith(("]", ")", "}", "'", '"', "`")):
        return text
    source = _CODE_FENCE.sub(r"\1", text.strip()).strip()
    if not _PRINTED.fullmatch(source):
        return text
    if _NUMPY_ARRAY.fullmatch(source):  # it has no commas, and Python would join the strings
        source = f"[{', '.join(re.findall(_QUOTED, source))}]"
    for parse in (json.loads, _parse_python):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = parse(source)
            return value if source not in ("()", "{}") and _holds_text(value) else text
    return text


def _holds_text(value: Any) -> bool:
    """Not so `[CLS]`, `(sic)` or `[12]`, which are Python only by chance."""
    if isinstance(value, list):
        return all(map(_holds_text, value))
    return isinstance(value, str) or (isinstance(value, dict) and bool(value))


def _parse_python(source: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of backslashes
        return _literal(ast.parse(source, mode="eval").body)


def _literal(node: ast.expr | None) -> Any:
    """Like `ast.literal_eval`, but `array(["a"])` is its argument, and `Message(content="a")` its keywords."""
    match node:
        case ast.Constant(value=bytes(data)):
            return data.decode(errors="replace")
        case ast.Constant(value=value):
            return value
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(args=[first, *_]):
            return _literal(first)
        case ast.Call(keywords=keywords):
            return {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
    return None
