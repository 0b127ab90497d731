"""From records of named values, whatever file they came from, to images with their captions."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from novelcap.data.english import FUNCTION_WORDS
from novelcap.data.folders import is_image_name
from novelcap.data.markers import without_markers
from novelcap.data.readers import fields as usual
from novelcap.data.readers.common import Listing, Photo, clean, field_of, image_id, other_fields, split_name
from novelcap.data.readers.fields import Fields, plain, present
from novelcap.errors import UserError

# VizWiz marks spam and its stock sentence for unreadable photos, and its own scorer leaves both out.
FLAGS = ("is_rejected", "is_precanned", "rejected", "is_spam")
_SAMPLE = 200
_LIKE_CAPTIONS = re.compile(r"caption|^(text|description)$")
_LIKE_RESULTS = re.compile(r"^(?!gt|ref|true|ground).+caption$|pred|generat|output|response")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PRINTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,]*)*[\])}}]")
_MISSING = ("", "nan", "none", "null", "n/a", "#n/a")  # as programs write an empty cell


class Record(NamedTuple):
    where: str  # the file and line, for messages
    values: dict[str, Any]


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
        each
        for at, each in enumerate(captions)
        if at not in places and not (isinstance(each, dict) and is_flagged(each))
    ]
    return kept, len(captions) - len(kept)


def flagged_note(count: int, source: object) -> list[str]:
    if not count:
        return []
    return [f"{count:,} captions that {source} flags as rejected or precanned are left out."]


def listing_of(records: Sequence[Record], fields: Fields, source: str, is_table: bool = False) -> Listing:
    if not records:
        raise UserError(f"{source} holds no captions.")
    names = list(dict.fromkeys(name for record in records for name in record.values))
    candidates, caption_names = fields.choose(names, source, is_table)
    id_name, file_name = _id_and_file(records, candidates, fields)
    split_field = _split_field(records, names)
    separator, notes = (None, []) if fields.purpose == "results" else _separator(records, caption_names[0], source)
    notes += _unread_fields(records, [name for name in names if name not in caption_names], fields, source)
    used = {id_name, file_name, *caption_names}
    photos: dict[str, Photo] = {}
    flagged = 0
    for where, values in records:
        file = _file_name(field_of(values, [file_name], where), where)
        key = (
            file if fields.purpose == "job" else image_id(file if id_name == file_name else values.get(id_name), where)
        )
        split = _split_of(values.get(split_field, ""), fields, where) if split_field else None
        if key not in photos:
            photos[key] = Photo(key, file, [], split, other_fields(values, used))
        photo = photos[key]
        if photo.split != split and fields.purpose != "results":
            raise UserError(f"{where}: {file} is in both {photo.split} and {split}. An image belongs to one split.")
        value, dropped = unflagged(field_of(values, caption_names, where), values)
        flagged += dropped
        captions = captions_in("" if _is_missing(value) and not isinstance(value, str) else value, where, separator)
        if len(caption_names) > 1:
            filled = [values[name] for name in caption_names if not _is_missing(values.get(name))]
            captions = [caption for value in filled for caption in captions_in(value, where, separator) if caption]
        if is_flagged(values):
            flagged += len(captions)
        # Some files repeat an image's whole list in each of its records.
        elif len(captions) < 2 or captions != photo.captions:
            photo.captions += captions
    return Listing(list(photos.values()), notes=notes + flagged_note(flagged, source))


def _is_missing(value: Any) -> bool:
    return str(value).strip().lower() in _MISSING


def captions_in(value: Any, where: str, separator: str | None = None) -> list[str]:
    """The captions in one value: text, a list, or objects such as Karpathy's `{"raw": ...}`."""
    if isinstance(value, str):
        value = _list_in_text(value)
    if isinstance(value, str) and separator:
        value = [part for part in value.split(separator) if part.strip()] or ""
    if isinstance(value, dict):
        names = ["caption", "raw", "text", "sentence", "generated_text"]
        return [] if is_flagged(value) else captions_in(field_of(value, names, where), where)
    if not isinstance(value, list):
        return [clean(value, where)]
    is_words = len(value) > 2 and all(isinstance(word, str) and len(word.split()) == 1 for word in value)
    if is_words and not FUNCTION_WORDS.isdisjoint(map(str.lower, value)):
        return [clean(" ".join(value), where)]  # one caption, cut into words
    return [caption for item in value for caption in captions_in(item, where)]


def _list_in_text(text: str) -> Any:
    """The list that JSON, Python or NumPy wrote into a cell, or else the text."""
    stripped = text.strip()
    if stripped[:1] + stripped[-1:] not in ("[]", "()", "{}") or stripped in ("()", "{}"):
        return text
    with suppress(ValueError, RecursionError):
        if stripped[0] == "[" and all(isinstance(item, str | dict | list) for item in json.loads(stripped)):
            return json.loads(stripped)
    if _PRINTED_LIST.fullmatch(stripped):
        # One by one, since NumPy prints no commas and Python would join the strings.
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, stripped)]
    return text


def _sample(records: Sequence[Record], name: str) -> list[Any]:
    return [values[name] for _, values in records[:_SAMPLE] if values.get(name) not in (None, "")]


def _id_and_file(records: Sequence[Record], candidates: list[str], fields: Fields) -> tuple[str, str]:
    candidates = [name for name in candidates if _sample(records, name)] or candidates
    single = [name for name in candidates if not any(isinstance(each, dict | list) for each in _sample(records, name))]
    candidates = single or candidates
    with_files = [name for name in candidates if any(is_image_name(str(each)) for each in _sample(records, name))]
    file = (with_files or candidates)[0]
    if ids := present(usual.IDS, candidates):
        return ids[0], file
    for name in present(usual.WEAK_IDS, candidates):
        pairs = {(str(values.get(name)), str(values.get(file))) for _, values in records}
        if len(pairs) == len(dict(pairs)) == len({each for _, each in pairs}):
            return name, file
    return file, file


def _file_name(value: Any, where: str) -> str:
    if value is None or not str(value).strip():
        raise UserError(f"{where}: the image's file name is missing.")
    if not isinstance(value, str):
        return image_id(value, where)
    name = value.strip().replace("\\", "/")
    # Flickr's token files number the captions after the name.
    file, _, number = name.rpartition("#")
    return file if number.isdigit() and is_image_name(file) else name


def _split_field(records: Sequence[Record], names: Sequence[str]) -> str | None:
    if named := present(["split"], names):
        return named[0]
    for name in present(usual.SPLITS, names) + [name for name in names if "split" in plain(name)]:
        if any(split_name(values.get(name)) for _, values in records):
            return name
    for name in present(usual.WEAK_SPLITS, names):
        if (sample := _sample(records, name)) and all(map(split_name, sample)):
            return name
    return None


def _split_of(value: Any, fields: Fields, where: str) -> str | None:
    split = split_name(value)
    if not split and fields.purpose == "job":
        raise UserError(f"{where}: the split '{value!s:.40}' is not train, val or test. Write one of those.")
    return split or str(value).strip().lower() or None


def _separator(records: Sequence[Record], name: str, source: str) -> tuple[str | None, list[str]]:
    """What divides several captions in one cell. Only a name in the plural says that there are several."""
    texts = (cell for cell in _sample(records, name) if isinstance(cell, str) and not cell.startswith("["))
    cells = [without_markers(text).strip() for text in texts]
    for separator, called in (("\n", "line breaks"), ("|", "bars"), (";", "semicolons")):
        if sum(separator in cell for cell in cells) > len(cells) / 2:
            if plain(name).endswith("s"):
                return separator, [f"'{name}' in {source} is cut into captions at its {called}."]
            return None, [
                f"most values of '{name}' in {source} hold {called}, and each is read as one caption. "
                "To cut them there, rename it to 'captions'."
            ]
    return None, []


def _unread_fields(records: Sequence[Record], others: Sequence[str], fields: Fields, source: str) -> list[str]:
    if fields.caption:
        return []
    pattern = _LIKE_RESULTS if fields.purpose == "results" else _LIKE_CAPTIONS
    alike = [name for name in others if pattern.search(plain(name))]
    unread = [name for name in alike if any(" " in str(value) for value in _sample(records, name))]
    return [
        f"'{name}' in {source} is not read. To read it instead, set {fields.caption_option}." for name in unread[:3]
    ]
