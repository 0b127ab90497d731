"""Where a root keeps each class's images, and what each class is called."""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from novelcap.config.schema import Classes
from novelcap.config.yaml_reader import parse_yaml
from novelcap.data.folders import has_images, image_files, is_image_name, splits_of_folders
from novelcap.data.tokens import has_letters
from novelcap.errors import UserError, examples
from novelcap.storage.paths import within
from novelcap.storage.places import place
from novelcap.storage.text_files import numbered_lines, read_text

WORDNET_ID = re.compile(r"n\d{8}")
_KAGGLE = ("ILSVRC/Data/CLS-LOC", "Data/CLS-LOC", "CLS-LOC")
_MAPPINGS = (
    *("LOC_synset_mapping.txt", "synset_words.txt", "words.txt", "map_clsloc.txt"),
    *("imagenet_class_index.json", "Labels.json"),
)
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")


@dataclass
class ClassFolders:
    """The classes under a root, by the name of their folder, or by the WordNet id that starts their files' names."""

    root: Path
    paths: dict[str, str]  # relative to the root
    loose: dict[str, list[str]] = field(default_factory=dict)  # each class's files, where all share one folder
    notes: list[str] = field(default_factory=list)

    def files(self, folder: str) -> list[str]:
        """Relative to the class's path."""
        return self.loose.get(folder) or image_files(within(self.root, self.paths[folder]))


def find_class_folders(settings: Classes, data_root: Path) -> ClassFolders:
    root = within(data_root, settings.root)
    if not root.is_dir():
        raise UserError(f"Cannot find the class folders {root}. Check --data and data.classes.root.")
    base = next((name for name in _KAGGLE if within(root, name).is_dir()), ".")
    base = _unwrapped(root, base)
    folders = place(within(root, base)).subfolders()
    splits = splits_of_folders(folders)
    parts = [name for name in splits if _holds_classes(within(root, f"{base}/{name}"))]
    if not parts and splits and len(splits) == len(folders):
        parts = list(splits)
    classes = ClassFolders(root, {})
    if not parts:
        _add_classes(classes, base)
    # The protocol splits each class itself, so a class that has training images takes only those.
    for part in sorted(parts, key=lambda name: splits[name] != "train"):
        if _add_classes(classes, f"{base}/{part}"):
            folders.remove(part)
    if not classes.paths:
        raise _no_classes(root, [base, *(f"{base}/{part}" for part in parts)])
    if parts and folders:
        classes.notes.append(
            f"{examples(folders, 8)} in {within(root, base)} is left out: each class is split from one folder's images."
        )
    return classes


def _unwrapped(root: Path, base: str) -> str:
    """Goes down while one subfolder has all the classes, as an archive unpacks, or as `Images` beside `Annotation`."""
    folder = within(root, base)
    pictured = list(islice((name for name in place(folder).subfolders() if has_images(folder / name)), 2))
    is_wrapped = len(pictured) == 1 and _holds_classes(folder / pictured[0])
    return _unwrapped(root, f"{base}/{pictured[0]}") if is_wrapped else base


def _holds_classes(folder: Path) -> bool:
    """Tiny ImageNet keeps a class's files in `images`, which is no class."""
    inner = set(place(folder).subfolders()) - {"images"}
    return len(inner) > sum(map(is_image_name, place(folder).names()))


def _add_classes(classes: ClassFolders, parent: str) -> bool:
    """Returns whether `parent` had any new class."""
    before, folder = len(classes.paths), within(classes.root, parent)
    inner = [name for name in place(folder).subfolders() if name != "images"]
    for name in inner:
        classes.paths.setdefault(name, f"{parent}/{name}".removeprefix("./"))
    if not inner:
        loose: dict[str, list[str]] = {}
        for file in image_files(folder):
            match = WORDNET_ID.match(file.rpartition("/")[2])
            if match and match[0] not in classes.paths:
                loose.setdefault(match[0], []).append(file)
        classes.loose |= loose
        classes.paths |= dict.fromkeys(loose, parent.removeprefix("./"))
    return len(classes.paths) > before


def _no_classes(root: Path, looked_in: list[str]) -> UserError:
    files = (name for folder in looked_in for name in place(within(root, folder)).names())
    archives = [name for name in files if name.endswith(_ARCHIVES)]
    if archives:
        mend = f"Extract its {len(archives):,} archives ({examples(archives)}), each into a folder of the same name."
    else:
        mend = "Point data.classes.root at a folder that has one folder of images for each class."
    return UserError(f"{root} has no class folders. {mend}")


def class_names(folders: ClassFolders, settings: Classes, data_root: Path) -> dict[str, list[str]]:
    """Each class with its names, the usual one first."""
    own = _own_names(list(folders.paths))
    unnamed = not all(own.values())
    if settings.mapping:
        mapping: Path | None = within(data_root, settings.mapping)
    else:
        usual = [within(folders.root, f"{up}{name}") for up in ("", "../") for name in _MAPPINGS]
        mapping = next((path for path in (usual if unnamed else usual[:1]) if path.exists()), None)
    known = read_mapping(mapping, list(folders.paths)) if mapping else {}
    if sum(len(given[0].split()) > 6 for given in known.values() if given) > len(known) / 2:
        raise UserError(f"{mapping} describes the classes rather than naming them. Give lines such as `ID king crab`.")
    names = {}
    for folder in sorted(folders.paths):
        match = WORDNET_ID.match(folder)
        key = match[0] if match else _key(folder)
        names[folder] = known.get(folder) or known.get(key) or own[folder]
        if not names[folder]:
            what = "a WordNet id" if match else "a number"
            lack = f", and {mapping} has none for it" if mapping else ""
            raise UserError(
                f"{within(folders.root, folders.paths[folder])} is {what} without a name{lack}. "
                f"Name a file with lines such as `{folder} king crab` in data.classes.mapping."
            )
    return names


def _key(name: str) -> str:
    return str(int(name)) if name.isdecimal() else name


def _names(text: str) -> list[str]:
    names = (name.strip(" -\"'[]").replace("_", " ").lower() for name in re.split(r"[,\t|]", text))
    return [name for name in names if has_letters(name)]


def _own_names(folders: list[str]) -> dict[str, list[str]]:
    """What each folder's name says after any id, as in `n02085620-Chihuahua` and `001.Black_footed_Albatross`."""
    # A short number is part of the name, as in `8 ball`, unless every folder has one.
    digits = 1 if len(folders) > 1 and all(re.match(r"\d+[-_. ]", folder) for folder in folders) else 3
    prefix = re.compile(rf"^(n\d{{8}}[-_. ]*|\d+\.\s*|\d{{{digits},}}[-_ ])")
    return {folder: _names(prefix.sub("", folder)) for folder in folders}


def read_mapping(path: Path, folders: list[str]) -> dict[str, list[str]]:
    """The names for each WordNet id, class number or folder that the file has."""
    text = re.sub(r"\b(\d{8})-n\b", r"n\1", read_text(path))  # WordNet's own spelling of an id
    if text.lstrip().startswith(("{", "[")):
        return _structured_mapping(parse_yaml(text, str(path)).value)
    lines = [line for _, line in numbered_lines(text) if not line.startswith("#")]
    pairs = []
    for line in lines:
        synset = WORDNET_ID.search(line)
        cells = re.match(r"([^\t]+)\t(.*)", line) or re.match(r"([^\s,;:]+)[\s,;:]+(.*)", line)
        if synset:
            pairs.append((synset[0], line[synset.end() :].lstrip(" \t,;:\"'") or line[: synset.start()]))
        elif cells:
            pairs.append((_key(cells[1].strip()), cells[2]))
    # The development kit puts each class's number before its name.
    numbered = re.compile(r"^\d+[\s,;]+")
    if sum(not numbered.match(names) for _, names in pairs) <= (1 if len(pairs) > 2 else 0):
        pairs = [(key, numbered.sub("", names)) for key, names in pairs]
    mapping = {key: _names(names) for key, names in pairs}
    # A bare list of names numbers its classes from 0.
    numbers = [_key(folder) for folder in folders]
    if all(map(str.isdecimal, numbers)) and mapping.keys().isdisjoint(numbers) and not WORDNET_ID.search(text):
        return _structured_mapping(lines)
    return mapping


def _structured_mapping(content: Any) -> dict[str, list[str]]:
    """From JSON or Python's notation: ids to names, or numbers to `[id, name]` as in Keras' class index."""
    if isinstance(content, dict) and "id2label" in content:  # a Hugging Face model's config.json
        content = content["id2label"]
    mapping: dict[str, list[str]] = {}
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        texts = [item for item in items if isinstance(item, str)]
        ids = list(filter(WORDNET_ID.fullmatch, texts))
        names = _names(",".join(text for text in texts if text not in ids)) or _names(str(key) if ids else "")
        mapping |= dict.fromkeys([_key(str(key)), *ids], names)
    return mapping
