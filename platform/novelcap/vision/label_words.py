"""From another detector's labels to the captioner's words: first to names, as `Tennis racket`, then to `racket`."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from novelcap.data.inflection import inflections
from novelcap.data.tokens import as_token
from novelcap.errors import UserError, examples, nearest
from novelcap.storage.text_files import parse_json_or_lines, read_text
from novelcap.vision.detection_files import label_id
from novelcap.vision.detectors.contract import JobData

Names = dict[str, list[str]]  # for each label, its name and then its synonyms

_ID = re.compile(r"\d+|/[mg]/\w+|n\d{8}")  # a number, Open Images' or WordNet's
# Labels of COCO, Open Images and LVIS whose last word is not what a caption calls them. "" is for no word.
_NOT_THE_LAST_WORD = {
    "cellular telephone": "phone",
    "elevator car": "elevator",
    "flying disc": "frisbee",
    "gravy boat": "",
    "guinea pig": "",
    "hot dog": "hotdog",
    "jet ski": "jetski",
    "kiwi fruit": "kiwi",
    "laptop computer": "laptop",
    "luggage and bags": "luggage",
    "microwave oven": "microwave",
    "piggy bank": "",
    "rays and skates": "",
    "red panda": "",
    "remote control": "remote",
    "sea lion": "",
    "sofa bed": "sofa",
    "tablet computer": "tablet",
    "teddy bear": "teddy",
}


def read_label_names(path: Path) -> Names:
    """From an annotation file's `categories`, a JSON mapping, a table of ids and names, or names numbered from 0."""
    text = read_text(path)
    if text.lstrip().startswith(("[", "{")):
        return names_in_json(parse_json_or_lines(text, path), path)
    lines = text.rstrip().splitlines()
    rows = list(csv.reader(line.replace("\t", ",") for line in lines))
    table = [cells for cells in rows if len(cells) > 1 and _ID.fullmatch(cells[0].strip())]
    if len(table) > len(rows) / 2 or (table and len(rows) == 2):
        return {cells[0].strip(): [cells[1]] for cells in table}
    return {str(number): cells for number, cells in enumerate(rows) if cells}


def names_in_json(content: Any, path: Path) -> Names:
    if isinstance(content, dict):
        content = content.get("categories") or content.get("id2label") or content
    names = {}
    for label, entry in content.items() if isinstance(content, dict) else enumerate(content):
        category = entry if isinstance(entry, dict) else {"name": entry}
        if not isinstance(category.get("name"), str):
            raise UserError(f"{path} must give each label a name, as COCO's `categories` do, and has {entry!r:.40}.")
        names[label_id(category.get("id", label))] = [category["name"], *category.get("synonyms", [])]
    return names


def named(labels: Collection[str], names: Names, source: Path) -> tuple[Names, list[str]]:
    """The names of a file's labels, and notes. Numbers that nothing names are COCO's, if all of them can be."""
    ids = sorted(label for label in labels if _ID.fullmatch(label))
    notes = []
    if ids and not names and _coco_names().keys() >= set(ids):
        names = _coco_names()
        notes.append(
            f"The label numbers in {source.name} are read as COCO's, in which {ids[0]} is {names[ids[0]][0]}. "
            "If they are another detector's, set detector.labels."
        )
    nameless = [label for label in ids if label not in names]
    if nameless:
        raise UserError(
            f"{source} has labels without a name: {examples(nameless)}. Set detector.labels to the detector's own "
            "list, such as Open Images' class descriptions or LVIS' annotation file."
        )
    return {label: names.get(label, [label]) for label in labels}, notes


def _coco_names() -> Names:
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

    listed = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    return {str(number): [name] for number, name in enumerate(listed) if number and name != "N/A"}


def plain_name(name: str) -> str:
    """`bat` for Open Images' `Bat (Animal)` and for LVIS' `bat_(animal)`."""
    return " ".join(name.partition("(")[0].replace("_", " ").lower().split())


class LabelWords:
    """Finds the words that stand for a label.

    Args:
        data: Says which words the captioner has.
        given: The job's `detector.label_words`.
    """

    def __init__(self, data: JobData, given: Mapping[str, str | Sequence[str]]) -> None:
        self._can_say = data.can_say
        self._objects = {token: novel.tokens for novel in data.image_words.dataset.objects for token in novel.tokens}
        self._given = {}
        for name, words in given.items():
            listed = [words] if isinstance(words, str) else words
            unknown = [word for word in listed if not self._forms(word)]
            if unknown:
                raise UserError(f"detector.label_words: '{unknown[0]}' is neither a novel object nor a caption word.")
            self._given[name.lower()] = [form for word in listed for form in self._forms(word)]

    def refuse_unused(self, names: Collection[Sequence[str]]) -> None:
        """A label in `given` that the detections lack is most likely misspelt."""
        known = {spelling for name, *_ in names for spelling in (name.lower(), plain_name(name))}
        unused = self._given.keys() - known
        if unused:
            name = min(unused)
            raise UserError(f"detector.label_words: no detection has the label '{name}'. {nearest(name, known)}")

    def whole(self, names: Sequence[str]) -> list[str] | None:
        """The words that the job gives the label, or else those of its first name that the captioner can say."""
        for spelling in (names[0].lower(), plain_name(names[0])):
            if spelling in self._given:
                return self._given[spelling]
        return next(filter(None, (self._forms(plain_name(name)) for name in names)), None)

    def shortened(self, name: str) -> list[str]:
        """The forms of the name's main word: `racket` for `Tennis racket`, and `chest` for `Chest of drawers`."""
        name = plain_name(name)
        last_word = name.partition(" of ")[0].rpartition(" ")[2]
        return self._forms(_NOT_THE_LAST_WORD.get(name, last_word))

    def _forms(self, name: str) -> list[str]:
        """All forms of a novel object, or else the singular and plurals that the captioner has."""
        if not as_token(name):
            return []
        tokens = [as_token(form) for form in (name, *inflections(name))]
        for token in tokens:
            if token in self._objects:
                return list(self._objects[token])
        return [token for token in tokens if self._can_say(token)]
