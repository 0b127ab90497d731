"""Which images train, validate and test."""

import hashlib
import os
from collections.abc import Sequence
from itertools import chain, combinations, takewhile
from pathlib import Path

from novelcap.config.schema import Paired
from novelcap.data.copies import mark_copies, with_their_copies, without_leaked_copies
from novelcap.data.folders import splits_of_folders
from novelcap.data.protocols import is_official_split
from novelcap.data.readers.common import Listing, Photo, image_id, note_on, repeated, split_name
from novelcap.data.readers.names import match_names
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.storage.places import place
from novelcap.storage.text_files import read_lines

SPLITS = ("train", "val", "test")
_LISTS = (".txt", ".lst", ".csv", ".tsv", ".json", ".jsonl")


def stable_order(names: Sequence[str], seed: int = 0) -> list[int]:
    """A shuffle that depends on the names alone, not on their order or on a library's generator."""
    return sorted(range(len(names)), key=lambda index: hashlib.sha256(f"{seed}/{names[index]}".encode()).digest())


def shuffled_copies(photos: Sequence[Photo], seed: int) -> list[list[int]]:
    """The indices of the photos in a stable order, with the copies of one photo in one list."""
    groups = with_their_copies(photos)
    originals = list(groups)
    return [groups[originals[index]] for index in stable_order(originals, seed)]


def assign_splits(listing: Listing, settings: Paired, data_root: Path) -> tuple[list[Photo], bool]:
    """The photos that belong to a split, sorted by split and id, and whether a seed made a split.

    Whatever is drawn or left out gets a line in the listing's notes.
    """
    photos, notes = listing.photos, listing.notes
    root = within(data_root, settings.root)
    for photo in photos:
        photo.captions = [caption for caption in photo.captions if caption]
    if photos and not any(photo.captions for photo in photos):
        others = f" Its other fields are {examples(photos[0].fields, 8)}." if photos[0].fields else ""
        raise UserError(
            f"The captions of all {len(photos):,} images in {root} are empty. "
            f"Fill them in, or name another column in data.paired.caption_column.{others}"
        )
    _refuse_repeats(photos)
    photos = _settle_restval(photos, settings, notes)
    files = listing.split_files | {split: within(data_root, name) for split, name in settings.splits.items()}
    if not {"val", "test"} <= files.keys() and take_splits_from_folders(photos, with_train=not files):
        notes.append("the splits are taken from the names of the images' folders.")
    has_own = bool(files) or not _splits_of(photos).isdisjoint(["val", "test", "val+test"])
    if files:
        notes += _assign_from_lists(photos, files)
    elif "train" not in _splits_of(photos):
        for photo in photos:
            photo.split = photo.split or "train"
    notes += note_on([photo.id for photo in photos if not photo.split], "images are in no split and are left out")
    photos = _captioned([photo for photo in photos if photo.split], listing)
    if settings.folds or not is_official_split(photos):
        mark_copies(photos, root)
    drawn = _fill_missing_splits(photos, settings)
    if settings.folds:
        drawn = []  # the folds deal these images out again
    notes += drawn
    if drawn and not has_own:
        notes += _unused_splits(photos, settings, root)
    spare = [photo.id for photo in photos if photo.split not in SPLITS]
    notes += note_on(spare, "images of COCO's val are in neither list and are left out")
    photos = [photo for photo in photos if photo.split in SPLITS]
    kept = photos if settings.folds else without_leaked_copies(photos, notes)
    for split in SPLITS:
        if split not in _splits_of(photos):
            raise UserError(
                f"The {split} split has no captioned image, of {len(photos):,} in all. "
                "Add images, or check data.paired.splits and the shares."
            )
        if split not in _splits_of(kept):
            raise UserError(f"Every {split} image in {root} is a copy of an image of another split. Add others.")
    return sorted(kept, key=lambda photo: (SPLITS.index(photo.split or ""), photo.id)), bool(drawn)


def _splits_of(photos: Sequence[Photo]) -> set[str | None]:
    return {photo.split for photo in photos}


def take_splits_from_folders(photos: Sequence[Photo], with_train: bool = True) -> bool:
    """Gives photos that have no split that of their folder, if some are in a val or test folder and some are not."""
    if any(photo.split for photo in photos):
        return False
    folders = [os.path.normpath(photo.file).rpartition("/")[0] for photo in photos]
    distinct = sorted(set(folders))
    # What all paths share, such as /home/dev/photos, says nothing.
    levels = zip(*(folder.split("/") for folder in distinct), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    own_part = {folder: "/".join(folder.split("/")[shared:]) for folder in distinct}
    splits = splits_of_folders(own_part.values())
    if sum(own_part[folder] in splits for folder in folders) < len(folders) / 2:
        # Among folders of subjects, `test_tube` is one more of them.
        splits = {folder: split for folder, split in splits.items() if any(map(split_name, folder.split("/")))}
    if set(splits.values()) <= {"train"}:
        return False
    for photo, folder in zip(photos, folders, strict=True):
        split = splits.get(own_part[folder])
        if with_train or split != "train":
            photo.split = split
    return True


def _unused_splits(photos: Sequence[Photo], settings: Paired, root: Path) -> list[str]:
    """Notes on files and fields whose names suggest a split of the data's own, where one was drawn."""
    notes = []
    names = [name for name in place(root).names() if name.endswith(_LISTS)]
    lists = [name for name, split in splits_of_folders(names).items() if split != "train" and name != settings.captions]
    if lists:
        notes.append(f"{examples(lists)} in {root} is not used. If it lists a split, name it in data.paired.splits.")
    fields = splits_of_folders(photos[0].fields if photos else ())
    if fields:
        notes.append(f"the field {examples(fields)} is not used. For a split, write train, val or test under `split`.")
    return notes


def _settle_restval(photos: list[Photo], settings: Paired, notes: list[str]) -> list[Photo]:
    rest = [photo for photo in photos if photo.split == "restval"]
    if settings.restval:
        for photo in rest:
            photo.split = "train"
    elif rest:
        notes.append(f"the {len(rest):,} images of restval are left out. data.paired.restval=true trains on them.")
    return [photo for photo in photos if photo.split != "restval"]


def _captioned(photos: list[Photo], listing: Listing) -> list[Photo]:
    def is_usable(photo: Photo) -> bool:
        return bool(photo.captions) or (listing.hidden_test and photo.split == "test")

    kept = list(filter(is_usable, photos))
    silent = [photo.id for photo in photos if not is_usable(photo)]
    listing.notes += note_on(silent, "images have no caption and are left out")
    emptied = _splits_of(photos) - _splits_of(kept)
    if "train" in emptied:
        raise UserError(f"The captions of all training images are empty ({examples(silent)}). Fill them in.")
    for split in ("val", "test"):
        if split in emptied:
            listing.notes.append(f"the data's own {split} split is empty, as it has no captions, and is replaced.")
    return kept


def _refuse_repeats(photos: list[Photo]) -> None:
    ids = repeated(photo.id for photo in photos)
    files = repeated(os.path.normpath(photo.file) for photo in photos)
    for what, keys in (("id", ids), ("file", files)):
        if keys:
            raise UserError(f"{len(keys):,} images share their {what} with another ({examples(keys)}). List each once.")


def _assign_from_lists(photos: list[Photo], files: dict[str, Path]) -> list[str]:
    """Returns notes on listed images that the data lacks."""
    notes = []
    listed: dict[str, set[str]] = {}
    for split, path in files.items():
        if not path.is_file():
            mend = "Run `novelcap fetch dcc-lists`, or check" if path.name.startswith("coco2014_") else "Check"
            raise UserError(f"Cannot find the {split} list {path}. {mend} --data and data.paired.splits.")
        names = [image_id(line, f"{path}, line {number}") for number, line in read_lines(path)]
        by_name = match_names(names, photos, str(path), "the data set").photos
        listed[split] = {photo.id for photo in by_name.values()}
        if not listed[split]:
            raise UserError(
                f"{path} lists none of the data set's images, "
                f"whose ids look like {examples(photo.id for photo in photos)}."
            )
        absent = [name for name in names if name not in by_name]
        notes += note_on(absent, f"images of {path.name} are not in the data set")
    if "train" not in listed:
        declared = {photo.id for photo in photos if photo.split == "train"}
        listed["train"] = declared or {photo.id for photo in photos if not photo.split}.difference(*listed.values())
    for first, second in combinations(SPLITS, 2):
        shared = listed.get(first, set()) & listed.get(second, set())
        if shared:
            raise UserError(
                f"{len(shared):,} images are in both {first} and {second} ({examples(sorted(shared))}). "
                "Evaluation images must not be trained on; note that COCO's train2017 and Karpathy's "
                "restval hold DCC's test images."
            )
    for photo in photos:
        kept = photo.split if photo.split not in listed else None
        photo.split = next((split for split, ids in listed.items() if photo.id in ids), kept)
    return notes


def _fill_missing_splits(photos: list[Photo], settings: Paired) -> list[str]:
    """Makes val and test where the data has none: halves of COCO's val, else shares of train. Returns a note."""
    missing = [split for split in ("test", "val") if split not in _splits_of(photos)]
    pool = [photo for photo in photos if photo.split == "val+test"]
    shares = dict.fromkeys(missing, 1 / max(1, len(missing)))
    origin = "images of COCO's val"
    if not pool:
        origin = "training images"
        pool = [photo for photo in photos if photo.split == "train"]
        shares = {"val": settings.val_share, "test": settings.test_share}
    if not missing:
        return []
    order, start = shuffled_copies(pool, settings.split_seed), 0.0
    for split in missing:
        end = start + shares[split] * len(order)
        for index in chain.from_iterable(order[round(start) : round(end)]):
            pool[index].split = split
        start = end
    counts = " and ".join(f"{sum(photo.split == split for photo in pool):,} for {split}" for split in missing[::-1])
    return [
        f"the data has no {' or '.join(missing[::-1])} split, so data.paired.split_seed drew {counts} "
        f"from the {len(pool):,} {origin}."
    ]
