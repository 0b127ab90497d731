"""Copies of one photo under several names, which must not end up on both sides of a split.

A split that is drawn keeps them together. One that the data brings keeps a photo only in the last of train, val and
test that has it.
"""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from novelcap.data.readers.common import Photo
from novelcap.errors import examples
from novelcap.storage.identical import identical_files

_RANKS = {"train": 0, "val": 1, "test": 2}


def mark_copies(photos: Sequence[Photo], root: Path) -> None:
    """Gives photos whose files under `root` are equal one `original`, which is the least of their ids."""
    by_file = {photo.file: photo for photo in photos}
    for files in identical_files(root, by_file):
        original = min(by_file[file].id for file in files)
        for file in files:
            by_file[file].original = original


def with_their_copies(photos: Sequence[Photo]) -> dict[str, list[int]]:
    """The indices of each distinct photo's copies, by its original's id. Most lists have one index."""
    groups: dict[str, list[int]] = {}
    for index, photo in enumerate(photos):
        groups.setdefault(photo.original or photo.id, []).append(index)
    return groups


def without_leaked_copies(photos: Sequence[Photo], notes: list[str]) -> list[Photo]:
    """The photos that no later split has a copy of. What is left out gets a line in `notes`."""
    copies = [photo for photo in photos if photo.original]
    latest = {photo.original: photo for photo in sorted(copies, key=lambda photo: _RANKS[photo.split or ""])}
    leaked = [photo for photo in copies if photo.split != latest[photo.original].split]
    for split, later in (("train", "val or test"), ("val", "test")):
        pairs = [(photo.file, latest[photo.original].file) for photo in leaked if photo.split == split]
        if pairs:
            notes.append(leaked_note(pairs, split, later))
    leaked_ids = {photo.id for photo in leaked}
    repeats = len(copies) - len(leaked) - len(latest)
    if repeats:
        notes.append(f"{repeats:,} images are copies of others, and each is in the same split as its original.")
    return [photo for photo in photos if photo.id not in leaked_ids]


def leaked_note(pairs: Sequence[tuple[str, str]], split: str, later: str) -> str:
    """`pairs` has the file of each image that is left out, and the file that it equals."""
    shown = examples(f"{posixpath.normpath(copy)} = {posixpath.normpath(kept)}" for copy, kept in pairs)
    return f"{len(pairs):,} {split} images are copies of {later} images, and are left out: {shown}"
