"""What the readers share."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from novelcap.data.folders import SPLIT_WORDS
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within

# COCO repeats these for every image, and a data set is sent to every worker.
_BOILERPLATE = frozenset(["license", "coco_url", "flickr_url", "url", "date_captured", "height", "width"])
_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]|\|\|\|")


@dataclass(slots=True)
class Photo:
    """An image with its captions."""

    id: str
    file: str  # relative to the data set's root
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    fields: dict[str, str] = field(default_factory=dict)  # what else its record says, such as nocaps' domain
    original: str | None = None  # if several images are one photo, the same id for all of them


@dataclass
class Listing:
    """What a reader found."""

    photos: list[Photo]
    split_files: dict[str, Path] = field(default_factory=dict)  # the publisher's own lists
    notes: list[str] = field(default_factory=list)  # what was left out or changed, and why
    hidden_test: bool = False  # whether the publisher keeps the test captions secret
    uncaptioned: list[Photo] = field(default_factory=list)  # images of a references file that cannot be scored


def other_fields(record: dict[str, Any], used: Collection[str]) -> dict[str, str]:
    """The record's remaining single values, as text."""
    return {
        name: str(value)
        for name, value in record.items()
        if name not in used and name not in _BOILERPLATE and isinstance(value, str | int | float)
    }


def image_id(value: Any, where: str) -> str:
    """One spelling for 42, "42" and 42.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | str) or not str(value).strip():
        raise UserError(f"{where}: an image id must be a whole number or text, not {value!r:.40}.")
    text = str(value).strip()
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isascii() and digits.isdigit() else text


def clean(caption: Any, where: str) -> str:
    """Line breaks and METEOR's separator become spaces, so that no caption can shift another. Accents are composed.

    Runs of spaces stay, since the metrics' tokenizer reads `12 1/2` as one word only if a single space parts it.
    """
    if not isinstance(caption, str):
        raise UserError(f"{where}: a caption must be text, not {caption!r:.40}.")
    text = _LINE_BREAK.sub(" ", caption).encode(errors="ignore").decode()
    return unicodedata.normalize("NFC", text).strip()


def field_of(record: Any, names: Iterable[str], where: str) -> Any:
    """The record's value under the first of `names` that it has."""
    names = list(names)
    if not isinstance(record, dict):
        raise UserError(f"{where}: expected an object with '{names[0]}', found {record!r:.40}.")
    for name in names:
        if name in record:
            return record[name]
    raise UserError(f"{where} has no '{names[0]}'. It has: {some_names(record)}.")


def some_names(names: Iterable[object]) -> str:
    """Short enough for a message, whatever the file holds."""
    return examples((f"{name!s:.40}" for name in names), 12) or "nothing"


def note_on(names: Collection[str], what: str) -> list[str]:
    """One line that counts the names and shows a few, or no line if there are none.

    note_on(["7", "9"], "images are left out") == ["2 images are left out: 7, 9"]
    """
    return [f"{len(names):,} {what}: {examples(names)}"] if names else []


def repeated(keys: Iterable[str]) -> list[str]:
    return [key for key, count in Counter(keys).items() if count > 1]


def list_of(record: Any, name: str, where: str) -> list[Any]:
    value = field_of(record, [name], where)
    if not isinstance(value, list):
        raise UserError(f"{where}: '{name}' must be a list.")
    return value


def split_name(value: Any) -> str | None:
    """train, val, test or Karpathy's restval, however it is spelt. None for any other value."""
    name = str(value).strip().lower()
    return name if name == "restval" else SPLIT_WORDS.get(name.rstrip("0123456789"))


def first_existing(root: Path, candidates: Iterable[str], what: str, mend: str) -> str:
    """The first candidate under `root`, as a relative path."""
    names = list(candidates)
    for name in names:
        if within(root, name).exists():
            return name
    raise UserError(f"Cannot find {what}: looked for {' or '.join(names)} in {root}. {mend}")
