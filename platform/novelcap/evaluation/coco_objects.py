"""Which of COCO's 80 classes a caption names, by CHAIR's rules (Rohrbach et al., EMNLP 2018), and an image shows."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from novelcap.data.readers.common import Photo, field_of, image_id, list_of
from novelcap.errors import UserError, examples
from novelcap.storage.places import Stamp, stamps_of
from novelcap.storage.text_files import read_json_or_lines, read_lines

# As NLTK cuts: a hyphen, slash, full stop or apostrophe inside a word keeps it whole, except before a possessive s.
_TOKEN = re.compile(r"\w+(?:(?:[-/.]|'(?!s\b))\w+)*|\S")
_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "animal", "cub")
# Two words that stand for one name, or for none. The synonyms' own two-word names are joined as well.
_PAIRS = {
    "home plate": "",
    "train track": "",
    "toilet seat": "toilet",
    "passenger jet": "jet",
    "passenger train": "train",
    **{f"{age} {animal}": animal for age in ("baby", "adult") for animal in _ANIMALS},
}
_IRREGULAR = {"children": "child", "people": "person", "men": "man", "geese": "goose", "mice": "mouse"}
_ENDINGS = {"s": "", "ies": "y", "ves": "f", "sses": "s", **{f"{end}es": end for end in ("s", "x", "ch", "sh", "o")}}
# The original's singulariser (pattern 3.6) turns these into no word at all, such as "bus" into "bu".
_LOST_BY_THE_ORIGINAL = frozenset(
    ["bus", "airbus", "minibus", "busses", "ties", "canoes", "collies", "doggies", "magpies"]
)


class ObjectFinder:
    """`as_published` keeps the faults of the original, on which published figures depend."""

    def __init__(self, synonyms: Path, as_published: bool) -> None:
        self._lost = _LOST_BY_THE_ORIGINAL if as_published else frozenset()
        self.class_of: dict[str, str] = {}
        """For each name, its class."""
        self._pairs = dict(_PAIRS)
        for _, line in read_lines(synonyms):
            written = line.split(", ")
            for spelling in written:
                name = spelling.strip().lower()
                if " " in name:
                    self._pairs[name] = name
                # The original never finds a name that the file has in capitals or behind two spaces.
                if name == spelling or not as_published:
                    self.class_of[name] = written[0]
        self._words = {word for name in (*self.class_of, *self._pairs) for word in name.split()}

    def __call__(self, caption: str) -> list[str]:
        """The class of each mention, with repeats."""
        names = list(self._joined([self._singular(token) for token in _TOKEN.findall(caption.lower())]))
        if "toilet" in names:
            names = [name for name in names if name != "seat"]
        return [self.class_of[name] for name in names if name in self.class_of]

    def _singular(self, word: str) -> str:
        """Only the words of the names matter, so the singular is whichever of them the word could be the plural of."""
        if word in self._lost:
            return ""
        if word in self._words:
            return word
        endings = (_ENDINGS | _IRREGULAR).items()
        singulars = (word.removesuffix(plural) + singular for plural, singular in endings if word.endswith(plural))
        return next((singular for singular in singulars if singular in self._words), word)

    def _joined(self, words: list[str]) -> Iterator[str]:
        index = 0
        while index < len(words):
            pair = " ".join(words[index : index + 2])
            if pair in self._pairs:
                yield self._pairs[pair]
                index += 2
            else:
                yield words[index]
                index += 1


def read_labels(path: Path, photos: Sequence[Photo]) -> list[set[str]]:
    """The names of each photo's objects, from COCO's instances file or from a mapping of image id to names."""
    labels, _ = _labels_by_image(path, stamps_of([path])[0])
    of_photos = [labels.get(photo.id, labels.get(Path(photo.file).name)) for photo in photos]
    absent = [photo.id for photo, names in zip(photos, of_photos, strict=True) if names is None]
    if absent:
        raise UserError(
            f"{path} lacks {len(absent):,} of the {len(photos):,} images ({examples(absent)}; it has "
            f"{examples(labels)}). CHAIR needs the objects of every image: is the file of the same split?"
        )
    return [names or set() for names in of_photos]


def labelled_images(path: Path) -> list[dict[str, str]]:
    """The images of a file of labels, as COCO's format lists them."""
    labels, files = _labels_by_image(path, stamps_of([path])[0])
    return [{"id": key, "file_name": files.get(key, key)} for key in labels]


@lru_cache(maxsize=1)
def _labels_by_image(path: Path, _version: Stamp) -> tuple[dict[str, set[str]], dict[str, str]]:
    """The images' objects and their files' names. Remembered, as COCO's file takes seconds and each epoch needs it."""
    content, place = read_json_or_lines(path), str(path)
    if isinstance(content, dict) and "categories" in content:
        return _instance_labels(content, place)
    if not isinstance(content, dict) or not all(
        isinstance(names, list) and all(isinstance(name, str) for name in names) for names in content.values()
    ):
        raise UserError(
            f'{path} is neither COCO\'s instances file nor a mapping of image id to names, such as {{"42": ["dog"]}}.'
        )
    return {image_id(key, place): set(names) for key, names in content.items()}, {}


def _instance_labels(content: dict[str, Any], place: str) -> tuple[dict[str, set[str]], dict[str, str]]:
    categories = list_of(content, "categories", place)
    names = {field_of(entry, ["id"], place): str(field_of(entry, ["name"], place)) for entry in categories}
    images = list_of(content, "images", place) if "images" in content else []
    files = {
        image_id(field_of(image, ["id"], place), place): str(field_of(image, ["file_name", "id"], place))
        for image in images
    }
    labels: dict[str, set[str]] = {key: set() for key in files}
    for entry in list_of(content, "annotations", place):
        category = field_of(entry, ["category_id"], place)
        if category not in names:
            raise UserError(f"{place}: an annotation has the category {category!r:.40}, which 'categories' lacks.")
        labels.setdefault(image_id(field_of(entry, ["image_id"], place), place), set()).add(names[category])
    return labels, files
