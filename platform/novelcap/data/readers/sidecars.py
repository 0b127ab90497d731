"""Captions in a small file beside each photo, as `cat.txt` is beside `cat.jpg`.

img2dataset, WebDataset and the trainers of image generators store them so. A text file has one caption a line, and a
JSON file has the fields of a record.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from novelcap.data.folders import files_named, is_image_name
from novelcap.data.readers.common import Listing, note_on
from novelcap.data.readers.fields import Fields
from novelcap.data.readers.records import Record, listing_of
from novelcap.data.tokens import has_letters
from novelcap.errors import UserError
from novelcap.storage.paths import within
from novelcap.storage.text_files import numbered_lines, parse_json, read_text

FILE_FIELD = "file_name"
TEXT_FIELD = "txt"  # WebDataset's name for it, which the Hub keeps when it converts one to Parquet
UNCAPTIONED = "photos have no caption beside them and are left out"
_SUFFIXES = (".txt", ".caption", ".json")
_AT_ONCE = 16


def is_sidecar_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def sidecars_of(photos: Sequence[str], others: Sequence[str]) -> dict[str, list[str]]:
    """For each photo that has any, those of the `others` that are named as it is: `cat.txt` or `cat.jpg.txt`."""
    by_stem: dict[str, list[str]] = {}
    for name in sorted(others):
        by_stem.setdefault(name.rpartition(".")[0], []).append(name)
    beside = {photo: by_stem.get(photo.rpartition(".")[0], []) + by_stem.get(photo, []) for photo in photos}
    return {photo: names for photo, names in beside.items() if names}


def sidecar_record(texts: Mapping[Path, str]) -> dict[str, Any]:
    """The fields of one photo, from the text of each of its files."""
    record: dict[str, Any] = {}
    lines = []
    for path, text in texts.items():
        if path.suffix.lower() != ".json":
            lines += [line for _, line in numbered_lines(text)]
            continue
        content = parse_json(text, path)
        record |= content if isinstance(content, dict) else {"captions": content}
    # Lines without letters are boxes for a detector, or a class's number.
    return record | {TEXT_FIELD: lines} if any(map(has_letters, lines)) else record


def read_sidecars(root: Path, folder: str, caption_column: str | None) -> Listing | None:
    """The photos at any depth of `folder`, named relative to it. None if no photo has a file beside it."""
    home = within(root, folder)
    names = files_named(home, lambda name: is_image_name(name) or is_sidecar_name(name))
    photos = list(filter(is_image_name, names))
    beside = sidecars_of(photos, list(filter(is_sidecar_name, names)))
    if not beside:
        return None

    def record_of(photo: str) -> dict[str, Any]:
        paths = [within(home, name) for name in beside[photo]]
        return sidecar_record({path: read_text(path) for path in paths})

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        values = dict(zip(beside, pool.map(record_of, beside), strict=True))
    records = [Record(f"{home}/{photo}", fields | {FILE_FIELD: photo}) for photo, fields in values.items() if fields]
    if not records:
        example = next(iter(beside.values()))[0]
        raise UserError(f"The files beside the photos in {home}, such as {example}, hold no words, so no captions.")
    listing = listing_of_records(records, caption_column, f"what is beside the photos in {home}")
    listing.notes.append("the captions are read from the file beside each photo, one a line.")
    listing.notes += note_on([photo for photo in photos if not values.get(photo)], UNCAPTIONED)
    return listing


def listing_of_records(records: Sequence[Record], caption_column: str | None, source: str) -> Listing:
    """Each record has a `FILE_FIELD`. Its text file holds the captions, unless the user names another field."""
    if not caption_column and any(TEXT_FIELD in record.values for record in records):
        caption_column = TEXT_FIELD
        for record in records:
            record.values.setdefault(TEXT_FIELD, "")
    return listing_of(records, Fields("job", FILE_FIELD, caption_column), source)
