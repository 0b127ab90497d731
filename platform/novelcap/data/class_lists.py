"""Lists of classes: the one that `novelcap classes` builds, and NOC's lists of ImageNet images."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelcap.data.class_folders import WORDNET_ID
from novelcap.data.inflection import plurals
from novelcap.data.objects import Matcher, NovelObject
from novelcap.data.tokens import has_letters, split_words
from novelcap.errors import UserError, nearest
from novelcap.storage.text_files import read_lines

# A path whose file has ImageNet's own name, and then perhaps a label.
_LISTED_IMAGE = re.compile(
    r"(?:\S*?/)??(?:(?P<folder>[^/\s]+)/)?(?P<file>(?P<id>n\d{8})_\d+\.(?i:jpe?g))(?:[\s,]+(?P<label>\S.*))?"
)
_NAMES = r"(class|display)?.?(names?|labels?|words?|class(es)?|categor(y|ies)|objects?|forms?|synonyms?|plurals?)"
_NAMES_HEADING = re.compile(rf"(other.?)?{_NAMES}", re.IGNORECASE)
_HEADING = re.compile(rf"^((other.?)?{_NAMES}|(class|wn|wordnet|synset)?.?ids?|folders?|synsets?)$", re.IGNORECASE)


def class_object(names: Sequence[str]) -> NovelObject:
    """A class is named by the names that its line gives, and by their plurals."""
    return NovelObject.of(names[0], [*names[1:], *(plural for name in names for plural in plurals(name))])


def read_class_list(path: Path, available: dict[str, list[str]]) -> dict[str, list[str]]:
    """The names of each listed folder, from lines of a folder and perhaps its names, with or without a header."""
    if not path.is_file():
        raise UserError(f"Cannot find the class list {path}. `novelcap classes` builds one; see docs/imagenet.md.")
    lines = [(number, line) for number, line in read_lines(path) if not line.startswith("#")]
    # A class may also be listed by its usual name, if no other has it.
    uses = Counter(names[0] for names in available.values())
    folders = {names[0]: folder for folder, names in available.items() if uses[names[0]] == 1}
    folders |= {folder: folder for folder in available}
    rows = [(number, _cells(line, folders)) for number, line in lines]
    header = rows.pop(0)[1] if len(rows) > 1 and _is_header(rows[0][1], folders) else []
    if not rows:
        raise UserError(f"{path} lists no class.")
    # The folders may come after a column of numbers.
    width = len(rows[0][1])
    folder_at = max(range(width), key=lambda at: sum(cells[at] in folders for _, cells in rows if at < len(cells)))
    chosen = {}
    for number, cells in rows:
        where, listed = f"{path}, line {number}", cells[min(folder_at, len(cells) - 1)]
        if listed not in folders:
            raise UserError(f"{where}: there is no class folder '{listed}'. {nearest(listed, folders)}")
        folder = folders[listed]
        if folder in chosen:
            raise UserError(f"{where}: {folder} is listed twice.")
        names = ",".join(_name_cells(cells, folder_at, header, path)).split(",")
        chosen[folder] = [name.strip() for name in names if has_letters(name)] or available[folder][:1]
    return chosen


def _cells(line: str, folders: Collection[str]) -> list[str]:
    """Cut at tabs, or else at the space after the folder, or else at semicolons, bars or commas."""
    if line in folders:
        return [line]
    if "\t" not in line:
        first, _, rest = line.partition(" ")
        if first in folders and rest[0] not in ",;|":
            return [first, rest]
        if first.isdigit() and rest.partition(" ")[0] in folders:
            return [first, *_cells(rest, folders)]
    delimiter = next((mark for mark in "\t;|," if mark in line), None)
    if not delimiter and line[0] not in "\"'":
        return line.split(maxsplit=1)
    cells = next(csv.reader([line], delimiter=delimiter or ",", skipinitialspace=True))
    return [cell.strip(" '") for cell in cells]


def _is_header(cells: Sequence[str], folders: Collection[str]) -> bool:
    return not any(cell in folders for cell in cells) and any(map(_HEADING.search, cells))


def _name_cells(cells: Sequence[str], folder_at: int, header: Sequence[str], path: Path) -> list[str]:
    """Those that name the class. A further column, such as a gloss or a count, does not."""
    others = [at for at in range(len(cells)) if at != folder_at and has_letters(cells[at])]
    others = [at for at in others if not WORDNET_ID.fullmatch(cells[at])]
    if not header:
        return [cells[at] for at in others[:1]]
    if len(cells) > len(header):
        raise UserError(f"{path}: the line of {cells[folder_at]} has more cells than the header. Quote its names.")
    return [cells[at] for at in others if _NAMES_HEADING.fullmatch(header[at])]


@dataclass
class ClassList:
    """The classes that can be novel objects, and the words that cannot."""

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
    if words is None:
        words = [names[0] for names in available.values()]
    wanted = list(dict.fromkeys(word.replace("_", " ").replace(",", " ").lower() for word in words))
    matcher = Matcher([class_object([word]).forms for word in wanted])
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
    _leave_out_clashes(result)
    return result


def _leave_out_clashes(result: ClassList) -> None:
    """A caption with "sunglasses" would name both that class and "sunglass"."""
    owners: dict[str, list[str]] = {}
    for folder, name in result.chosen.items():
        for token in class_object([name]).tokens:
            owners.setdefault(token, []).append(folder)
    for folders in owners.values():
        if len(folders) > 1:
            result.ambiguous |= {result.chosen.pop(folder): folders for folder in folders if folder in result.chosen}


@dataclass(frozen=True)
class ListedImage:
    wordnet_id: str
    file: str
    folder: str  # as the list has it, or empty
    word: str  # the class's name, or empty if the list gives none


def read_image_list(path: Path) -> list[ListedImage]:
    """Lines such as `otter/n02444819_10502.JPEG`, the shape that DCC's code reads, with or without a label after it."""
    if not path.is_file():
        raise UserError(f"Cannot find the image list {path}. Run `novelcap fetch noc-lists`, or check --data.")
    images = []
    for number, line in read_lines(path):
        match = _LISTED_IMAGE.fullmatch(line)
        folder, label = (match["folder"] or "", match["label"] or "") if match else ("", "")
        words = [name for name in (label, folder) if has_letters(name) and not WORDNET_ID.fullmatch(name)]
        if not match or not re.fullmatch(r"[\w' .-]*", label):
            raise UserError(
                f"{path}, line {number}: {line!r:.80} is not an ImageNet file with at most one label, such as "
                "`otter/n02444819_10502.JPEG` or `n02444819_10502.JPEG otter`. Rewrite the list in that shape, "
                "or use data.classes.list in place of data.classes.splits."
            )
        images.append(ListedImage(match["id"], match["file"], folder, "".join(words[:1]).replace("_", " ").lower()))
    if not images:
        raise UserError(f"{path} lists no image.")
    return images
