"""What the readers share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from novelcap.errors import UserError
from novelcap.storage.paths import within


@dataclass(slots=True)
class Photo:
    id: str
    file: str  # relative to the data set's root
    captions: list[str] = field(default_factory=list)
    split: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # what else its record says, such as nocaps' domain


@dataclass
class Listing:
    photos: list[Photo]
    split_files: dict[str, Path] = field(default_factory=dict)  # the publisher's own lists
    own_splits: bool = False  # whether each photo's `split` is the publisher's
    notes: list[str] = field(default_factory=list)  # what was left out, and why


def image_id(value: Any, place: str) -> str:
    """One spelling for 42, "42" and 42.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | str) or not str(value).strip():
        raise UserError(f"{place}: an image id must be a whole number or text, not {value!r:.40}.")
    text = str(value).strip()
    return str(int(text)) if text.isascii() and text.isdigit() else text


def clean(caption: Any, place: str) -> str:
    """Line breaks and METEOR's separator become spaces, so that no caption can shift another."""
    if not isinstance(caption, str):
        raise UserError(f"{place}: a caption must be text, not {caption!r:.40}.")
    return " ".join(caption.replace("|||", " ").split()).encode(errors="ignore").decode()


def field_of(record: Any, names: Iterable[str], place: str) -> Any:
    """The record's value under the first of `names` that it has."""
    names = list(names)
    if not isinstance(record, dict):
        raise UserError(f"{place}: expected an object with '{names[0]}', found {record!r:.40}.")
    for name in names:
        if name in record:
            return record[name]
    raise UserError(f"{place} has no '{names[0]}'. It has: {', '.join(map(str, record)) or 'nothing'}.")


def list_of(record: Any, name: str, place: str) -> list[Any]:
    value = field_of(record, [name], place)
    if not isinstance(value, list):
        raise UserError(f"{place}: '{name}' must be a list.")
    return value


def split_name(value: Any, place: str) -> str:
    name = str(value).strip().lower()
    name = {"validation": "val", "valid": "val", "dev": "val", "training": "train", "testing": "test"}.get(name, name)
    if name not in ("train", "val", "test"):
        raise UserError(f"{place}: the split '{value}' is not train, val or test.")
    return name


def first_existing(root: Path, candidates: Iterable[str], what: str, mend: str) -> str:
    """The first candidate under `root`, as a relative path."""
    names = list(candidates)
    for name in names:
        if within(root, name).exists():
            return name
    raise UserError(f"Cannot find {what}: looked for {' and '.join(names)} in {root}. {mend}")
