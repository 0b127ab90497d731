"""What a folder of images holds, and what its name says."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from novelcap.storage.places import place

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".jp2", ".j2k", ".png", ".apng", ".webp", ".avif"),
    *(".heic", ".heif", ".hif", ".bmp", ".dib", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".tga"),
)
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def image_files(folder: Path) -> list[str]:
    """Image files at any depth, relative to `folder`, sorted."""
    return files_named(folder, is_image_name)


def files_named(folder: Path, is_wanted: Callable[[str], bool]) -> list[str]:
    """The files at any depth whose names are wanted and not hidden, relative to `folder`, sorted."""
    return sorted(filter(is_wanted, place(folder).visible_files()))


def has_images(folder: Path) -> bool:
    """At any depth."""
    return any(map(is_image_name, place(folder).visible_files()))


def splits_of_folders(folders: Iterable[str]) -> dict[str, str]:
    """The split of each folder whose path names one, such as `Train`, `data/val2014` or `test_images`."""
    words = SPLIT_WORDS | dict.fromkeys(("eval", "evaluation"), "eval")
    splits = {}
    for folder in folders:
        # The deepest name counts, since `train/val` is a part that was set aside.
        for part in folder.lower().split("/"):
            stems = (re.sub(r"(set|data|images)$", "", word) for word in re.findall(r"[a-z]+", part))
            named = {words[stem] for stem in stems if stem in words}
            if len(named) == 1:
                splits[folder] = named.pop()
    meaning_of_eval = "val" if "test" in splits.values() else "test"
    return {folder: meaning_of_eval if split == "eval" else split for folder, split in splits.items()}
