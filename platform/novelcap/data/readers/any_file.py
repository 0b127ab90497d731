"""One file of captions in any accepted shape. Jobs, references and results all come through here."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from novelcap.data.readers import coco, flickr, tables
from novelcap.data.readers.common import Listing, split_name
from novelcap.data.readers.fields import Fields
from novelcap.data.readers.records import Record, listing_of
from novelcap.errors import UserError
from novelcap.storage.text_files import numbered_lines, parse_json_or_lines, read_text

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WRAPPERS = (
    "annotations",
    "results",
    "predictions",
    "outputs",
    "data",
    "samples",
    "logs",
    "records",
    "captions",
    "imgToEval",
)


@dataclass(frozen=True)
class InMemory:
    """Captions that are in no file, as JSON, with a name for messages."""

    name: str
    text: str

    def __str__(self) -> str:
        return self.name


CaptionSource = Path | InMemory


def read_caption_file(path: CaptionSource, fields: Fields) -> Listing:
    """The file's images in its own order, each with its file's name as it is written there."""
    if isinstance(path, InMemory):
        return _from_json(path.text, Path(path.name), fields)
    try:
        return _read(path, fields)
    except MemoryError:
        raise UserError(f"{path} does not fit in this machine's memory. Is it the right file?") from None


def _read(path: Path, fields: Fields) -> Listing:
    if path.suffix.lower() in _WORKBOOKS:
        records, notes = tables.workbook_records(path, fields)
        listing = listing_of(records, fields, str(path), is_table=True)
        listing.notes += notes
        return listing
    if path.suffix.lower() == ".parquet":
        return listing_of(_records(tables.parquet_rows(path), f"{path}, row"), fields, str(path))
    text = read_text(path)
    start = text.lstrip()[:20].lower()
    if start.startswith(("<!doctype html", "<html")):
        raise UserError(f"{path} is a web page, not the data. Download the raw file.")
    if not start or start.startswith(("{", "[", '"[', '"{')):
        return _from_json(text, path, fields)
    if flickr.is_token_file(text):
        return Listing(flickr.token_photos(numbered_lines(text), path))
    return listing_of(tables.text_records(text, path, fields), fields, str(path), is_table=True)


def _from_json(text: str, path: Path, fields: Fields) -> Listing:
    content = parse_json_or_lines(text, path)
    if isinstance(content, str):  # encoded twice
        return _from_json(content, path, fields)
    if coco.is_karpathy(content):
        return coco.karpathy_listing(content, path, fields)
    if coco.is_coco(content, fields):
        return coco.coco_listing(content, path, fields)
    notes = _repeated_keys(text, len(content), path) if isinstance(content, dict) else []
    listing = listing_of(_json_records(content, path, fields), fields, str(path))
    listing.notes += notes
    return listing


def _repeated_keys(text: str, distinct: int, path: Path) -> list[str]:
    pairs, _ = json.JSONDecoder(strict=False, object_pairs_hook=list).raw_decode(text, text.index("{"))
    if len(pairs) == distinct:
        return []
    if len(set(map(repr, pairs))) > distinct:
        raise UserError(f"{path} repeats a key, so only the last value would count. Give each image one list.")
    return [f"{len(pairs) - distinct:,} identical duplicates in {path} count once."]


def _json_records(content: Any, path: Path, fields: Fields) -> list[Record]:
    if isinstance(content, list):
        if content and all(isinstance(batch, list) and batch and isinstance(batch[0], dict) for batch in content):
            content = [record for batch in content for record in batch]
        if all(isinstance(item, dict) and len(item) == 1 for item in content) and len(set().union(*content)) > 1:
            return [record for item in content for record in _mapping_records(item, path, fields)]
        if all(isinstance(item, dict) for item in content[:1]):
            return _records(content, f"{path}, record")
        rows = (item if isinstance(item, list) else [item] for item in content)
        lines = [tables.Line(f"{path}, record {at}", list(map(_as_cell, row))) for at, row in enumerate(rows, 1)]
        return tables.headerless_records(lines, fields, path)
    if not isinstance(content, dict):
        raise UserError(f"{path} holds no captions.")
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        return _records(_under_columns(content, path, fields), f"{path}, row")
    names = list(content)[:100]
    images = fields.image_fields(names)
    if images and fields.caption_fields(names + list(fields.follow_paths(content))):
        if not isinstance(content[images[0]], list | dict):
            return _records([content], f"{path}, record")
        return _records(_transposed(content, images[0]), f"{path}, record")
    nested = {name: value for name, value in content.items() if isinstance(value, list | dict)}
    if nested and all(map(split_name, nested)):
        return [
            Record(where, {"split": name} | values)
            for name, part in nested.items()
            for where, values in _json_records(part, path, fields)
        ]
    lists = [name for name, value in nested.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    inner = [name for name in _WRAPPERS if name in nested] or (lists if len(lists) == 1 < len(content) else [])
    if inner:
        return _json_records(content[inner[0]], path, fields)
    return _mapping_records(content, path, fields)


def _mapping_records(mapping: dict[str, Any], path: Path, fields: Fields) -> list[Record]:
    """From each image's id to its caption, its list of captions, or its records."""
    records = []
    for key, value in mapping.items():
        is_record_list = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        for item in value if is_record_list else [value]:
            values = _flat(item) if isinstance(item, dict) else {fields.caption or "caption": item}
            records.append(Record(f"{path}, key {key!r:.60}", {"key": key} | values))
    return records


def _under_columns(table: dict[str, Any], path: Path, fields: Fields) -> list[dict[str, Any]]:
    """Records from `columns` and `data`, as pandas' orient="split" and a Weights & Biases table have them."""
    names, rows = [str(name) for name in table["columns"]], table["data"]
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        raise UserError(f"{path}: each row of 'data' must have a value for each of the {len(names)} 'columns'.")
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if not fields.image_fields(names) and isinstance(table.get("index"), list):
        for record, key in zip(records, table["index"], strict=False):
            record["key"] = key
    return records


def _transposed(columns: dict[str, Any], image: str) -> list[dict[str, Any]]:
    """Records from a list for each field, or from the mappings by row number that pandas writes."""
    by_row = {
        name: column if isinstance(column, dict) else dict(enumerate(column))
        for name, column in columns.items()
        if isinstance(column, list | dict) and len(column) == len(columns[image])
    }
    return [{name: column.get(row) for name, column in by_row.items()} for row in by_row[image]]


def _records(items: list[Any], prefix: str) -> list[Record]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise UserError(f"{prefix} {number}: expected an object with an image and a caption, found {item!r:.40}.")
    return [Record(f"{prefix} {number}", _flat(item)) for number, item in enumerate(items, 1)]


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With each nested value under a dotted name too, such as `doc.image_id`."""
    values = {prefix + name: value for name, value in record.items()}
    for name, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 3:
            values |= _flat(value, f"{prefix}{name}.")
    return values


def _as_cell(value: Any) -> str:
    return json.dumps(value) if isinstance(value, list) else tables.as_cell(value)
