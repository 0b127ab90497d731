"""Tables of image and caption: CSV, TSV, Kaggle's Flickr files, and Hugging Face image folders."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from novelcap.config.schema import Paired
from novelcap.data.readers.common import Listing, Photo, clean, field_of, first_existing, split_name
from novelcap.errors import UserError
from novelcap.storage.paths import within
from novelcap.storage.text_files import parse_json, read_lines, read_text

IMAGE_COLUMNS = ("file_name", "filename", "image", "image_name", "image_path", "image_file", "file", "path", "photo")
CAPTION_COLUMNS = ("caption", "captions", "comment", "text", "sentence", "description")
_HEADER_WITHIN = 30

Record = tuple[str, Any, Any, Any]  # place, image, caption or captions, split


def read_table(settings: Paired, root: Path) -> Listing:
    names = (
        [settings.captions] if settings.captions else ["captions.csv", "captions.tsv", "captions.txt", "results.csv"]
    )
    path = within(root, first_existing(root, names, "the table of captions", "Set data.paired.captions."))
    records = list(_table_records(path, settings))
    folders = [settings.images] if settings.images else [".", "images", "Images", "flickr30k_images"]
    sample = [_file_name(image, place) for place, image, _, _ in records[:100]]
    folder = max(folders, key=lambda folder: sum(within(root, f"{folder}/{name}").exists() for name in sample))
    return _listing({folder: records})


def read_imagefolder(settings: Paired, root: Path) -> Listing:
    folders: dict[str, list[Record]] = {}
    for folder in ("train", "validation", "valid", "val", "dev", "test", "."):
        if folder == "." and folders:
            break
        if (path := within(root, f"{folder}/metadata.jsonl")).exists():
            records = _json_records(path, settings)
        elif (path := within(root, f"{folder}/metadata.csv")).exists():
            records = _table_records(path, settings)
        else:
            continue
        folders[folder] = [
            (place, image, text, split if folder == "." else folder) for place, image, text, split in records
        ]
    if not folders:
        raise UserError(
            f"Cannot find metadata.jsonl or metadata.csv in {root} or its train folder. Check data.paired.root."
        )
    return _listing(folders)


def _listing(folders: dict[str, list[Record]]) -> Listing:
    photos: dict[str, Photo] = {}
    for folder, records in folders.items():
        for place, image, captions, split in records:
            name = _file_name(image, place)
            key = name if len(folders) == 1 else f"{folder}/{name}"
            split = None if split is None else split_name(split, place)
            photo = photos.setdefault(key, Photo(key, str(Path(folder) / name), [], split))
            if photo.split != split:
                raise UserError(f"{place}: {name} is in both {photo.split} and {split}. An image belongs to one split.")
            photo.captions += [clean(text, place) for text in (captions if isinstance(captions, list) else [captions])]
    return Listing(list(photos.values()), own_splits=any(photo.split for photo in photos.values()))


def _file_name(image: Any, place: str) -> str:
    if not isinstance(image, str) or not image.strip():
        raise UserError(f"{place}: the image's file name is missing.")
    return image.strip().replace("\\", "/")


def _columns(settings: Paired) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return (
        (_plain(settings.image_column),) if settings.image_column else IMAGE_COLUMNS,
        (_plain(settings.caption_column),) if settings.caption_column else CAPTION_COLUMNS,
    )


def _plain(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def _json_records(path: Path, settings: Paired) -> Iterator[Record]:
    images, captions = _columns(settings)
    for number, line in read_lines(path):
        place, record = f"{path}, line {number}", parse_json(line, path, number)
        if isinstance(record, dict):
            record = {_plain(key): value for key, value in record.items()}
        yield place, field_of(record, images, place), field_of(record, captions, place), record.get("split")


def _table_records(path: Path, settings: Paired) -> Iterator[Record]:
    lines = list(io.StringIO(read_text(path), newline=""))
    start, delimiter, header = _find_header(lines, path, settings)
    images, captions = _columns(settings)
    image_at = _one_column(header, images, path, "image_column")
    caption_at = _one_column(header, captions, path, "caption_column")
    for number, cells in _rows(lines, start + 1, delimiter, path):
        place = f"{path}, line {number}"
        if not any(cell.strip() for cell in cells) or [_plain(cell) for cell in cells] == header:
            continue
        while len(cells) > len(header) and not cells[-1].strip():
            cells.pop()
        if delimiter == "|" and len(cells) == 2 and (match := re.fullmatch(r"\s*(\d)\s{2,}(.*)", cells[1])):
            cells = [cells[0], match[1], match[2]]  # Kaggle's Flickr30k lost one bar
        if len(cells) > len(header) or len(cells) <= max(image_at, caption_at):
            mend = (
                f'Put a caption that holds {delimiter!r} in "quotes".'
                if len(cells) > len(header)
                else "Complete or delete it."
            )
            raise UserError(f"{place} has {len(cells)} cells where the header has {len(header)}. {mend}")
        split = dict(zip(header, cells, strict=False)).get("split", "") if "split" in header else None
        yield place, cells[image_at], cells[caption_at], split


def _rows(lines: list[str], start: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    # Files cut at bars or tabs often leave quotation marks in captions as they are.
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        reader = csv.reader(
            lines[start:], delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=delimiter != "|"
        )
        rows: list[tuple[int, list[str]]] = []
        read = 0
        try:
            for cells in reader:
                rows.append((start + read + 1, cells))
                read = reader.line_num
            break
        except csv.Error as error:
            if delimiter not in "|\t" or quoting == csv.QUOTE_NONE:
                raise UserError(f"{path}, line {start + read + 1}: unbalanced quotation marks ({error}).") from error
    for number, cells in rows:
        if any(re.search(rf"[\r\n][^\r\n]*\.(jpe?g|png|webp)\s*{re.escape(delimiter)}", cell, re.I) for cell in cells):
            raise UserError(f"{path}, line {number}: a quotation mark opens here and swallows the next rows. Close it.")
        yield number, cells


def _find_header(lines: list[str], path: Path, settings: Paired) -> tuple[int, str, list[str]]:
    images, captions = _columns(settings)
    for start, line in enumerate(islice(lines, _HEADER_WITHIN)):
        for delimiter in ",\t;|":
            header = [
                _plain(cell)
                for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if set(header) & set(images) and set(header) & set(captions):
                return start, delimiter, header
    raise UserError(
        f"{path} has no header with an image column ({', '.join(images[:3])}) and a caption column "
        f"({', '.join(captions[:3])}). Add one, or set data.paired.image_column and caption_column."
    )


def _one_column(header: list[str], names: tuple[str, ...], path: Path, setting: str) -> int:
    found = [index for index, name in enumerate(header) if name in names]
    if len(found) > 1:
        options = " and ".join(header[index] for index in found)
        raise UserError(f"{path} has the columns {options}. Name the right one in data.paired.{setting}.")
    return found[0]
