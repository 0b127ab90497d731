"""Which images train, validate and test."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from novelcap.config.schema import Paired
from novelcap.data.readers.common import Listing, Photo, image_id
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.storage.text_files import read_lines

SPLITS = ("train", "val", "test")


def stable_order(names: Sequence[str], seed: int = 0) -> list[int]:
    """A shuffle that depends on the names alone, not on their order or on a library's generator."""
    return sorted(range(len(names)), key=lambda index: hashlib.sha256(f"{seed}/{names[index]}".encode()).digest())


def assign_splits(listing: Listing, settings: Paired, data_root: Path) -> tuple[list[Photo], bool]:
    """The photos that belong to a split, sorted by split and id, and whether a seed made a split."""
    photos = listing.photos
    for photo in photos:
        photo.captions = [caption for caption in photo.captions if caption]
    files = listing.split_files | {split: within(data_root, name) for split, name in settings.splits.items()}
    _refuse_repeats(photos)
    if files:
        listing.notes += _assign_from_lists(photos, files)
    elif not listing.own_splits and not any(photo.split for photo in photos):
        for photo in photos:
            photo.split = "train"
    if silent := [photo.id for photo in photos if photo.split and not photo.captions]:
        listing.notes.append(f"{len(silent):,} images have no caption and are left out: {examples(silent)}")
    photos = [photo for photo in photos if photo.split and photo.captions]
    seeded = _fill_missing_splits(photos, settings)
    photos = [photo for photo in photos if photo.split in SPLITS]
    for split in SPLITS:
        if not any(photo.split == split for photo in photos):
            raise UserError(f"The {split} split has no captioned image. Check data.paired.splits and the shares.")
    return sorted(photos, key=lambda photo: (SPLITS.index(photo.split or ""), photo.id)), seeded


def _refuse_repeats(photos: list[Photo]) -> None:
    for what, keys in (
        ("id", [each.id for each in photos]),
        ("file", [os.path.normpath(each.file) for each in photos]),
    ):
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise UserError(
                f"{len(repeated):,} images share their {what} with another ({examples(repeated)}). List each once."
            )


def _assign_from_lists(photos: list[Photo], files: dict[str, Path]) -> list[str]:
    """Returns notes on listed images that the data lacks."""
    notes = []
    by_name = {Path(photo.file).name: photo for photo in photos} | {photo.id: photo for photo in photos}
    listed: dict[str, set[str]] = {}
    for split, path in files.items():
        if not path.is_file():
            mend = "Run `novelcap fetch dcc-lists`, or check" if path.name.startswith("coco2014_") else "Check"
            raise UserError(f"Cannot find the {split} list {path}. {mend} --data and data.paired.splits.")
        names = [image_id(line, f"{path}, line {number}") for number, line in read_lines(path)]
        listed[split] = {by_name[name].id for name in names if name in by_name}
        if not listed[split]:
            raise UserError(
                f"{path} lists none of the data set's images, whose ids look like {examples(p.id for p in photos)}."
            )
        if absent := [name for name in names if name not in by_name]:
            notes.append(f"{len(absent):,} images of {path.name} are not in the data set: {examples(absent)}")
    if "train" not in listed:
        declared = {photo.id for photo in photos if photo.split == "train"}
        listed["train"] = declared or {photo.id for photo in photos}.difference(*listed.values())
    for index, first in enumerate(SPLITS):
        for second in SPLITS[index + 1 :]:
            if shared := listed.get(first, set()) & listed.get(second, set()):
                raise UserError(
                    f"{len(shared):,} images are in both {first} and {second} ({examples(sorted(shared))}). "
                    "Evaluation images must not be trained on; note that COCO's train2017 and Karpathy's "
                    "restval hold DCC's test images."
                )
    for photo in photos:
        kept = photo.split if photo.split not in listed else None
        photo.split = next((split for split, ids in listed.items() if photo.id in ids), kept)
    return notes


def _fill_missing_splits(photos: list[Photo], settings: Paired) -> bool:
    """Makes val and test where the data has none: halves of COCO's val, else shares of train."""
    missing = [split for split in ("test", "val") if not any(photo.split == split for photo in photos)]
    pool = [photo for photo in photos if photo.split == "val+test"]
    shares = dict.fromkeys(missing, 1 / max(1, len(missing)))
    if not pool:
        pool = [photo for photo in photos if photo.split == "train"]
        shares = {"val": settings.val_share, "test": settings.test_share}
    order, start = stable_order([photo.id for photo in pool], settings.split_seed), 0.0
    for split in missing:
        end = start + shares[split] * len(pool)
        for index in order[round(start) : round(end)]:
            pool[index].split = split
        start = end
    return bool(missing)
