"""A data set whose photos are inside shards, unpacked once into a folder of photos and a table of records.

Everything after the readers then opens a photo as it opens any other, on any node. `stages/photos.py` keeps that
folder in the cache, so the user's own is never written to.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from novelcap.config.schema import Paired
from novelcap.data.folders import files_named, is_image_name, splits_of_folders
from novelcap.data.readers.common import Listing, note_on, split_name
from novelcap.data.readers.layouts import has_table
from novelcap.data.readers.records import Record
from novelcap.data.readers.shards import Sample, holds_photos, is_shard_name, is_tar, samples
from novelcap.data.readers.sidecars import FILE_FIELD, UNCAPTIONED, listing_of_records
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.storage.places import place

_RECORDS = "records.jsonl"
_LONGEST_NAME = 60  # characters, which take up to four of a file name's 255 bytes each


def find_shards(settings: Paired, root: Path) -> list[str]:
    """The files under `root` that hold the photos, by their relative names. Most data sets have none."""
    if settings.kind not in ("table", "imagefolder"):
        return []
    if settings.captions:
        names = [settings.captions] if is_shard_name(settings.captions) else []
        names = [name for name in names if within(root, name).is_file()]
    else:
        names = [] if has_table(root) else files_named(root, is_shard_name)
    tars = [name for name in names if is_tar(within(root, name))]
    tables = [name for name in names if name not in tars]
    if tables and holds_photos(within(root, tables[0]), settings.image_column):
        return tables
    return tars


def unpack(root: Path, shards: Sequence[str], image_column: str | None, folder: Path) -> list[str]:
    """Writes the photos and their records into `folder`. Returns notes on what is left out."""
    splits, notes = _splits_of_shards(shards)
    digests: dict[str, str] = {}
    failed, uncaptioned = 0, []
    with (folder / _RECORDS).open("w", encoding="utf-8") as records:
        for shard, split in splits.items():
            for number, sample in enumerate(samples(within(root, shard), image_column), 1):
                if not sample.content:
                    failed += 1
                    continue
                if not sample.fields:
                    uncaptioned.append(sample.name)
                    continue
                file = _free_name(sample, split or "photos", digests)
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_bytes(sample.content)
                fields = {name: "" if value is None else value for name, value in sample.fields.items()}
                fields[FILE_FIELD] = file
                # A training shard may set some of its rows aside.
                if split and not (split == "train" and split_name(fields.get("split"))):
                    fields["split"] = split
                records.write(json.dumps([f"{shard}, record {number}", fields], default=str) + "\n")
    if not digests:
        raise UserError(f"{examples(shards)} in {root} has no photo with a caption.")
    if failed:
        notes.append(f"{failed:,} records of the shards have no photo and are left out.")
    return notes + note_on(uncaptioned, UNCAPTIONED)


def read_unpacked(folder: Path, caption_column: str | None, source: str) -> Listing:
    """What `unpack` wrote. `source` names the shards in messages."""
    records = [Record(*json.loads(line)) for line in place(folder / _RECORDS).read().splitlines()]
    return listing_of_records(records, caption_column, source)


def _splits_of_shards(shards: Sequence[str]) -> tuple[dict[str, str | None], list[str]]:
    """The shards to read, each with the split that its path names, and notes."""
    named = splits_of_folders(shards) | {shard: "restval" for shard in shards if "restval" in shard.lower()}
    if "train" not in named.values():
        named = dict.fromkeys(shards, "train") | named
    unnamed = [shard for shard in shards if shard not in named]
    notes = [f"{examples(unnamed)} is left out, since it names no split of its own."] if unnamed else []
    # The Hub gives a split's name even to a data set that is not split.
    if len(set(named.values())) == 1:
        return dict.fromkeys(named), notes
    return dict(named), [*notes, "the splits are taken from the names of the shards."]


def _free_name(sample: Sample, parent: str, digests: dict[str, str]) -> str:
    """A safe path for the photo, which another has only if its name and its bytes are the same.

    `digests` holds those of the photos so far, by their paths in lower case.
    """
    digest = hashlib.sha256(sample.content or b"").hexdigest()[:16]
    # A photo's format is told from its bytes, so the suffix need not fit it.
    name = sample.name if is_image_name(sample.name) else f"{sample.name or digest}.jpg"
    stem, _, suffix = name.rpartition(".")
    parts = [re.sub(r"^\.|[^\w .+-]", "_", part[-_LONGEST_NAME:]) for part in stem.split("/") if part]
    stem = "/".join([parent, *(parts or [digest])])
    if digests.setdefault(f"{stem}.{suffix}".lower(), digest) != digest:
        stem = f"{stem}-{digest}"
    return f"{stem}.{suffix}"
