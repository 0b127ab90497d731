"""Flickr's token file: `name.jpg#0`, white space, then a caption."""

import re
from pathlib import Path

from novelcap.config.schema import Paired
from novelcap.data.readers.common import Listing, Photo, clean, first_existing
from novelcap.errors import UserError
from novelcap.storage.paths import within
from novelcap.storage.text_files import read_lines

FETCH = "Set --data to the folder that holds it, or run `novelcap fetch flickr8k`."
# A spreadsheet saves the file again with another separator, or with quotation marks around its cells.
_LINE = re.compile(r'"?([^\t"]+?)#\d+"?(?:[\s,;]\s*(?:"((?:[^"]|"")*)"|(.*)))?', re.DOTALL)


def read_flickr8k(settings: Paired, root: Path) -> Listing:
    places = [settings.captions] if settings.captions else ["Flickr8k_text/Flickr8k.token.txt", "Flickr8k.token.txt"]
    tokens = within(root, first_existing(root, places, "Flickr8k's captions", FETCH))
    # The original archive misspells its folder.
    folders = [settings.images] if settings.images else ["Flicker8k_Dataset", "Flickr8k_Dataset", "Images"]
    photos = _photos(tokens, first_existing(root, folders, "Flickr8k's photos", FETCH))
    names = {"train": "train", "val": "dev", "test": "test"}
    return Listing(photos, {split: tokens.with_name(f"Flickr_8k.{name}Images.txt") for split, name in names.items()})


def read_flickr(settings: Paired, root: Path) -> Listing:
    places = [settings.captions or "results_20130124.token"]
    tokens = first_existing(root, places, "the token file", "Set data.paired.captions.")
    folders = [settings.images] if settings.images else ["flickr30k-images", "images", "."]
    return Listing(
        _photos(within(root, tokens), first_existing(root, folders, "the photos", "Set data.paired.images."))
    )


def _photos(path: Path, folder: str) -> list[Photo]:
    photos: dict[str, Photo] = {}
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        if not (match := _LINE.fullmatch(line)):
            raise UserError(f"{place}: expected `photo.jpg#0`, a tab and a caption. For a CSV file, use kind: table.")
        photo = photos.setdefault(match[1], Photo(match[1], f"{folder}/{match[1]}"))
        photo.captions.append(clean(match[3] or (match[2] or "").replace('""', '"'), place))
    return list(photos.values())
