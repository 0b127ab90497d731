"""Class folders, the source of novel objects in the ImageNet protocol."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelcap.config.schema import Classes
from novelcap.data.folders import image_files
from novelcap.data.objects import Matcher, NovelObject, check_objects, plural
from novelcap.data.readers.common import Photo
from novelcap.data.splits import stable_order
from novelcap.data.tokens import split_words
from novelcap.errors import UserError, nearest
from novelcap.storage.paths import within
from novelcap.storage.text_files import is_system_file, read_lines

_WORDNET_ID = re.compile(r"n\d{8}")


def folder_names(settings: Classes, data_root: Path) -> dict[str, list[str]]:
    """Each class folder with its names, the usual one first."""
    root = within(data_root, settings.root)
    if not root.is_dir():
        raise UserError(f"Cannot find the class folders {root}. Check --data and data.classes.root.")
    mapping = within(data_root, settings.mapping) if settings.mapping else root / "LOC_synset_mapping.txt"
    known = {}
    if settings.mapping or mapping.exists():
        for _, line in read_lines(mapping):
            folder, *names = line.split(None, 1)
            known[folder] = [name.strip().lower() for name in "".join(names).split(",") if name.strip()]
    folders = sorted(path.name for path in root.iterdir() if path.is_dir() and not is_system_file(path.name))
    for folder in folders:
        if _WORDNET_ID.fullmatch(folder) and not known.get(folder):
            raise UserError(
                f"{root / folder} is a WordNet id without a name. Give lines of `id name` in data.classes.mapping."
            )
    return {folder: known.get(folder) or [folder.replace("_", " ").lower()] for folder in folders}


def read_classes(settings: Classes, data_root: Path) -> tuple[tuple[NovelObject, ...], list[Photo], list[int]]:
    """The classes, their photos with splits, and each photo's class."""
    root = within(data_root, settings.root)
    available = folder_names(settings, data_root)
    chosen = {folder: names[:1] for folder, names in available.items()}
    if settings.list:
        chosen = _read_class_list(within(data_root, settings.list), available)
    objects = tuple(NovelObject.of(names[0], names[1:] or [plural(names[0])]) for names in chosen.values())
    check_objects(objects, f"{settings.list or root} (`novelcap classes` builds a list without clashes)")
    photos, labels = [], []
    for label, folder in enumerate(chosen):
        files = image_files(root / folder)
        if len(files) < 3:
            raise UserError(f"{root / folder} has {len(files)} images; a class needs 3, to train, validate and test.")
        tests = min(len(files) - 2, max(1, round(len(files) * settings.test_share)))
        vals = min(len(files) - tests - 1, max(1, round((len(files) - tests) * settings.val_share)))
        rank = {index: at for at, index in enumerate(stable_order(files))}
        for index, name in enumerate(files):
            split = "test" if rank[index] < tests else "val" if rank[index] < tests + vals else "train"
            photos.append(Photo(f"{folder}/{name}", f"{folder}/{name}", [], split))
        labels += [label] * len(files)
    return objects, photos, labels


def _read_class_list(path: Path, available: dict[str, list[str]]) -> dict[str, list[str]]:
    if not path.is_file():
        raise UserError(f"Cannot find the class list {path}. `novelcap classes` builds one; see docs/imagenet.md.")
    chosen = {}
    for number, line in read_lines(path):
        if line.startswith("#"):
            continue
        folder, *rest = [line] if line in available else line.split("\t" if "\t" in line else None, 1)
        if folder not in available:
            raise UserError(f"{path}, line {number}: there is no class folder '{folder}'. {nearest(folder, available)}")
        if folder in chosen:
            raise UserError(f"{path}, line {number}: {folder} is listed twice.")
        chosen[folder] = [name.strip() for name in "".join(rest).split(",") if name.strip()] or available[folder][:1]
    return chosen


@dataclass
class ClassList:
    chosen: dict[str, str] = field(default_factory=dict)  # folder to name
    ambiguous: dict[str, list[str]] = field(default_factory=dict)  # name to folders
    unmatched: list[str] = field(default_factory=list)
    paired: dict[str, int] = field(default_factory=dict)  # name to the number of captions that have it


def build_class_list(
    available: dict[str, list[str]], captions: Sequence[str], words: Sequence[str] | None
) -> ClassList:
    """Matches `words` to folders, or takes every folder, and leaves out what `captions` name."""

    def plain(name: str) -> str:
        return " ".join(split_words(name))

    result, by_usual, by_any = ClassList(), dict[str, list[str]](), dict[str, list[str]]()
    for folder, names in available.items():
        by_usual.setdefault(plain(names[0]), []).append(folder)
        for name in dict.fromkeys(map(plain, names)):
            by_any.setdefault(name, []).append(folder)
    wanted = (
        [names[0] for names in available.values()]
        if words is None
        else [word.replace("_", " ").lower() for word in words]
    )
    wanted = list(dict.fromkeys(wanted))
    matcher = Matcher([(word, plural(word)) for word in wanted])
    named = Counter(index for caption in captions for index in matcher(caption))
    for index, word in enumerate(wanted):
        folders = by_usual.get(plain(word)) or by_any.get(plain(word), [])
        if not folders:
            result.unmatched.append(word)
        elif len(folders) > 1 or folders[0] in result.chosen:
            result.ambiguous[word] = folders
        elif named[index]:
            result.paired[word] = named[index]
        else:
            result.chosen[folders[0]] = word
    return result
