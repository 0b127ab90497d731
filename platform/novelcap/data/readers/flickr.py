"""Flickr's token file: `name.jpg#0`, white space, then a caption."""

import re
from pathlib import Path

from novelcap.data.readers.common import Photo, clean
from novelcap.errors import UserError

# A spreadsheet saves the file again with another separator, or with quotation marks around its cells.
_LINE = re.compile(r'"?([^\t"]+?)#\d+"?(?:[\s,;]\s*(?:"((?:[^"]|"")*)"|(.*)))?', re.DOTALL)
_FIRST_LINE = re.compile(r'\s*"?[^\t\r\n",;]+\.\w{3,4}#\d+"?[\s,;]')


def is_token_file(text: str) -> bool:
    return bool(_FIRST_LINE.match(text))


def token_photos(lines: list[tuple[int, str]], path: Path) -> list[Photo]:
    photos: dict[str, Photo] = {}
    for number, line in lines:
        where = f"{path}, line {number}"
        match = _LINE.fullmatch(line)
        if not match:
            raise UserError(f"{where}: expected `photo.jpg#0`, a tab and a caption.")
        photo = photos.setdefault(match[1], Photo(match[1], match[1]))
        photo.captions.append(clean(match[3] or (match[2] or "").replace('""', '"'), where))
    return list(photos.values())
