"""Files that list objects: text, tables, YAML and JSON."""

import csv
import re
from pathlib import Path
from typing import Any

from novelcap.config.yaml_reader import parse_yaml
from novelcap.errors import UserError
from novelcap.storage.text_files import numbered_lines, read_text

Entry = tuple[str, list[str] | None]  # a name, and its other forms if the file gives them

_LIST_NAME = r"((my|the|held.?out|novel|unseen|new).?)*(held.?out|objects?|class(es)?|categor(y|ies)|labels?|words?)"
_NAME_HEADING = re.compile(rf"({_LIST_NAME}|({_LIST_NAME}|display)?.?names?|nouns?|singular)", re.IGNORECASE)
_FORMS_HEADING = re.compile(r".*(forms?|plurals?|synonyms?|alias(es)?|variants?).?\d*", re.IGNORECASE)
_TITLE = re.compile(r".*(:|\b(objects|classes|categories|words|h[eo]ld.out|list of)\b.*)", re.IGNORECASE)
_BULLET = re.compile(r"^([-*•]|\d+[.):]|n\d{8})\s+")
_RULE = re.compile(r"[-=*~_]{3,}")
_KEYED_LIST = re.compile(rf"{_LIST_NAME}\s*[:=]\s*(?P<names>.*\w.*)", re.IGNORECASE)
_NOT_A_NAME = re.compile(r"<.*|(\S+\s+){6,}\S+|(\S+\s+){2,}\S*[.!?]")  # markup, or a sentence
_ID = re.compile(r"\d+|n\d{8}|/[mg]/\w+")


def is_open_images(path: Path) -> bool:
    """Whether this is Open Images' table of class names, whose ids look like /m/0898b."""
    return bool(re.search(r"^/m/\w+,", read_text(path), re.MULTILINE))


def read_entries(path: Path) -> list[Entry]:
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml", ".json") or text.lstrip().startswith(("[", "{")):
        return _structured(parse_yaml(text, str(path)).value, path)
    rows = list(filter(any, map(_cells, _lines(text))))
    while len(rows) > 1 and _TITLE.fullmatch(rows[0][0]) and not _NAME_HEADING.fullmatch(rows[0][0]):
        del rows[0]
    entries: list[Entry] = []
    for cells in _under_headings(rows):
        forms = [cell for cell in cells if cell and not _ID.fullmatch(cell)]
        if forms:
            if _NOT_A_NAME.fullmatch(forms[0]):
                raise UserError(f"{path}: {forms[0]!r:.60} is not an object's name. Write one name a line.")
            entries.append((forms[0], forms[1:] or None))
    return entries


def _lines(text: str) -> list[str]:
    """The lines without comments, a title that is set apart, a key before the names, or their numbers."""
    numbered = [(at, line) for at, line in numbered_lines(text) if not line.startswith(("#", "__"))]
    if len(numbered) > 2:
        (first, title), (second, below), (third, _) = numbered[:3]
        # "My pets" is a title if it is underlined, or has a gap below it that the names lack.
        is_apart = second - first > 1 == third - second and title[0].isupper() and " " in title and "," not in title
        if is_apart or _RULE.fullmatch(below):
            del numbered[0]
    lines = [line for _, line in numbered if not _RULE.fullmatch(line)]
    keyed = _KEYED_LIST.fullmatch(lines[0]) if lines else None
    if keyed:
        return keyed["names"].split(",") + lines[1:]
    if len(lines) > 1 and all(re.match(r"\d+ ", line) for line in lines):
        return [line.partition(" ")[2] for line in lines]
    return lines


def _cells(line: str) -> list[str]:
    line = _BULLET.sub("", line.partition(" #")[0])
    # `mouse: mice` is a name with its forms, and a title ends in a colon.
    line = re.sub(r"[;\t|]|:(?=.*\w)", ",", line)
    return [cell.strip(" \"'[]") for cell in next(csv.reader([line], skipinitialspace=True), [])]


def _under_headings(rows: list[list[str]]) -> list[list[str]]:
    """Under a header, only the columns of names and forms count."""
    header = rows[0] if len(rows) > 1 else []
    names = [at for at, heading in enumerate(header) if _NAME_HEADING.fullmatch(heading)]
    if not names:
        return rows
    forms = [at for at, heading in enumerate(header) if _FORMS_HEADING.fullmatch(heading)]
    if forms and forms[-1] == len(header) - 1:
        forms += range(len(header), max(map(len, rows)))
    chosen = ([cells[at] for at in names + forms if at < len(cells)] for cells in rows[1:])
    return [[form.strip() for cell in cells for form in cell.split(",")] for cells in chosen]


def _structured(content: Any, path: Path) -> list[Entry]:
    if isinstance(content, dict):
        # The list may stand under a key, as it does in a job.
        keys = [key for key in content if key == "data" or _NAME_HEADING.fullmatch(key)]
        inner = [key for key in keys if isinstance(content[key], list | dict)]
        if len(inner) == 1 and (len(content) == 1 or not all(isinstance(value, list) for value in content.values())):
            return _structured(content[inner[0]], path)
        if all(map(_ID.fullmatch, content)):
            return _structured(list(content.values()), path)
        for name, others in content.items():
            if not isinstance(others, list):
                raise UserError(f"{path}: '{name:.40}' must have a list of its other forms, such as [benches].")
        return [(name, list(map(str, others))) for name, others in content.items()]
    if isinstance(content, list):
        names = [value.get("name") if isinstance(value, dict) else value for value in content]
        if all(isinstance(name, str) for name in names):
            return [(str(name), None) for name in names]
    raise UserError(f"{path} must hold a list of names, or a line such as `mouse: [mice]` for each object.")
