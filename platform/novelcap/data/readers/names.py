"""Which image a name means, when one file says 42 and another `val2014/COCO_val2014_000000000042.jpg`."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from novelcap.data.folders import is_image_name, splits_of_folders
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError, examples

_COCO_STEM = re.compile(r"coco_(?:(?:train|val|test)\d{4}_)?(\d+)", re.IGNORECASE)


@dataclass
class Matches:
    photos: dict[str, Photo]  # by name, for those names that mean an image
    rule: str  # such as "id" or "file stem"


def _parts(name: str) -> list[str]:
    return posixpath.normpath(name.replace("\\", "/")).split("/")


def _file_name(name: str) -> str:
    # macOS stores the accents in a file's name apart from their letters.
    return unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")[2]


def file_stem(name: str) -> str:
    name = _file_name(name)
    stem = name.rpartition(".")[0] if is_image_name(name) else name
    return stem.lstrip("0") or "0" if stem.isdigit() else stem


def _coco_id(name: str) -> str:
    stem = file_stem(name)
    match = _COCO_STEM.fullmatch(stem)
    return file_stem(match[1]) if match else stem


def match_names(names: Sequence[str], photos: Sequence[Photo], source: str, target: str) -> Matches:
    """Matches by the one rule that fits most names, since a file spells all its images alike.

    `source` and `target` say in a message where the names and the photos come from.
    """
    by_id = {photo.id: photo for photo in photos}
    best: dict[str, list[Photo]] = {name: [by_id[name]] for name in names if name in by_id}
    best_rule, distinct = "id", len(set(names))
    for rule, key in (("file name", _file_name), ("file stem", file_stem), ("COCO id", _coco_id)):
        if len(best) == distinct:
            break
        fitting = _candidates(names, photos, key)
        if rule == "file name":
            fitting |= best  # a list may mix ids and file names
        if len(fitting) > len(best):
            best, best_rule = fitting, rule
    if len(best) < distinct:
        # A program may have saved each image under its id, as 0.jpg or 000042.png.
        saved = {name: [by_id[_coco_id(name)]] for name in names if _coco_id(name) in by_id}
        if len(saved) > len(best):
            best, best_rule = saved, "the id in their file names"
    for name, candidates in best.items():
        if len(candidates) > 1:
            files = examples(posixpath.normpath(photo.file) for photo in candidates)
            raise UserError(f"'{name}' in {source} fits several images of {target} ({files}). Write its whole path.")
    return Matches(_one_folder_each({name: candidates[0] for name, candidates in best.items()}), best_rule)


def _candidates(names: Sequence[str], photos: Sequence[Photo], key: Callable[[str], str]) -> dict[str, list[Photo]]:
    by_key: dict[str, list[Photo]] = {}
    for photo in photos:
        by_key.setdefault(key(photo.file), []).append(photo)
    closest = {}
    for name in names:
        agreement = [(_shared_folders(name, photo.file), photo) for photo in by_key.get(key(name), [])]
        most = max((shared for shared, _ in agreement), default=-1)
        if most >= 0:
            closest[name] = [photo for shared, photo in agreement if shared == most]
    return closest


def _shared_folders(name: str, file: str) -> int:
    """How many of their innermost folders two paths share, or -1 if those name different splits."""
    ours, theirs = _parts(name)[-2::-1], _parts(file)[-2::-1]
    shared = len(posixpath.commonprefix([ours, theirs]))
    if not shared and len(set(splits_of_folders(ours[:1] + theirs[:1]).values())) > 1:
        return -1
    return shared


def _one_folder_each(matched: dict[str, Photo]) -> dict[str, Photo]:
    """`2023/0.jpg` does not mean `2024/0.jpg` if another name has that very folder."""
    shared = {name: _shared_folders(name, photo.file) for name, photo in matched.items() if "/" in name}
    closest: dict[str, int] = {}
    for name, count in shared.items():
        closest[matched[name].id] = max(count, closest.get(matched[name].id, count))
    return {name: photo for name, photo in matched.items() if name not in shared or shared[name] == closest[photo.id]}
