"""Tables as records: delimited text and workbooks, with or without a header, and Parquet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.data.folders import is_image_name
from novelcap.data.readers.common import some_names, split_name
from novelcap.data.readers.fields import Fields, plain
from novelcap.data.readers.records import Record
from novelcap.errors import UserError
from novelcap.storage.text_files import open_bytes

_HEADER_WITHIN = 30
_DELIMITERS = ",\t;|"
_AFTER_ID = re.compile(r":?\s+(?:[-:]\s+)?")  # `a.jpg a dog`, `a.jpg: a dog` or `a.jpg - a dog`


class Line(NamedTuple):
    where: str
    cells: list[str]


def text_records(text: str, path: Path, fields: Fields) -> list[Record]:
    lines = list(io.StringIO(text, newline=""))
    for start, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            header = _cut(line, delimiter)
            if _is_header(header, fields):
                image_at = header.index(fields.image_fields(header)[0])
                body = _delimited(lines, start + 1, delimiter, image_at, path)
                return _under_header(header, body, fields, delimiter)
    sample = [line for line in lines[:100] if line.strip(_DELIMITERS + " \r\n")]
    # Captions often hold commas, and seldom tabs or bars.
    for delimiter in "\t|;,":
        column = _image_column([_cut(line, delimiter) for line in sample], fields)
        if column is not None:
            return headerless_records(_delimited(lines, 0, delimiter, column, path), fields, path, delimiter)
    spaced = [
        Line(f"{path}, line {at}", _AFTER_ID.split(line.strip(), 1)) for at, line in enumerate(lines, 1) if line.strip()
    ]
    if all(_is_image_id(line.cells[0]) for line in spaced[:100]):
        return headerless_records(spaced, fields, path)
    first_lines = [_cut(line, delimiter) for line in sample[:1] for delimiter in _DELIMITERS]
    raise _unknown_columns(max(first_lines, key=len, default=[]), fields, path)


def workbook_records(path: Path, fields: Fields) -> tuple[list[Record], list[str]]:
    """The records of the first sheet of captions, or of the sheets that are named after splits, with notes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_bytes(path) as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"Cannot read {path} as a workbook: {error}.") from error
    sheets = {
        name: [Line(f"{path}, sheet {name}, row {at}", list(map(as_cell, row))) for at, row in enumerate(grid, 1)]
        for name, grid in grids.items()
        if grid
    }
    headed = [name for name, lines in sheets.items() if _header_at(lines, fields) is not None]
    chosen = [name for name in sheets if split_name(name)] or list(headed or sheets)[:1]
    records = []
    for name in chosen:
        lines = sheets[name]
        at = _header_at(lines, fields)
        if at is None:
            sheet = headerless_records(lines, fields, path)
        else:
            sheet = _under_header(lines[at].cells, lines[at + 1 :], fields)
        records += [Record(where, {"split": name} | values) for where, values in sheet] if split_name(name) else sheet
    return records, [f"the sheet '{name}' of {path} is left out." for name in sheets if name not in chosen]


@contextmanager
def arrow_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        kind = "Arrow" if path.suffix.lower() == ".arrow" else "Parquet"
        raise UserError(f"Cannot read {path} as {kind}: {error}") from error


def parquet_rows(path: Path) -> list[dict[str, Any]]:
    with arrow_errors(path), open_bytes(path) as stream:
        file = pq.ParquetFile(stream)
        # Hugging Face stores whole pictures beside their names.
        columns = file.schema_arrow.empty_table().flatten().schema
        table = file.read([column.name for column in columns if "binary" not in str(column.type)])
    return [{name: "" if value is None else value for name, value in row.items()} for row in table.to_pylist()]


def as_cell(value: Any) -> str:
    """A workbook holds the id 42 as 42.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _cut(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _is_header(cells: Sequence[str], fields: Fields) -> bool:
    return bool(fields.image_fields(cells) and fields.caption_fields(cells))


def _header_at(lines: Sequence[Line], fields: Fields) -> int | None:
    return next((at for at, line in enumerate(lines[:_HEADER_WITHIN]) if _is_header(line.cells, fields)), None)


def _is_image_id(cell: str) -> bool:
    cell = re.sub(r"#\d+$", "", cell.strip())
    return is_image_name(cell) or bool(re.fullmatch(r"[\w./\\:-]+", cell, re.ASCII) and re.search(r"\d", cell))


def _delimited(lines: list[str], start: int, delimiter: str, image_at: int, path: Path) -> list[Line]:
    try:
        return _parsed(lines, start, delimiter, image_at, path, csv.QUOTE_MINIMAL)
    except UserError:
        if delimiter not in "|\t":
            raise
        # Files cut at bars or tabs often leave the quotation marks in captions as they are.
        return _parsed(lines, start, delimiter, image_at, path, csv.QUOTE_NONE)


def _parsed(lines: list[str], start: int, delimiter: str, image_at: int, path: Path, quoting: Any) -> list[Line]:
    reader = csv.reader(
        lines[start:], delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=delimiter != "|"
    )
    parsed, first = [], start
    try:
        for cells in reader:
            where, end = f"{path}, line {first + 1}", start + reader.line_num
            if _swallows_rows([line.split(delimiter) for line in lines[first:end]], image_at):
                raise UserError(f"{where}: a quotation mark opens here and swallows the next rows. Close it.")
            parsed.append(Line(where, cells))
            first = end
    except csv.Error as error:
        raise UserError(f"{path}, line {first + 1}: unbalanced quotation marks ({error}).") from error
    return parsed


def _swallows_rows(lines: list[list[str]], image_at: int) -> bool:
    """Whether a record's further lines name an image as its first does, which a caption's own lines would not."""
    if len(lines) < 2:
        return False
    names = [cells[image_at].strip(' "\r\n') for cells in lines if len(cells) > max(1, image_at)]
    looks_alike = is_image_name if any(map(is_image_name, names)) else _is_image_id
    return sum(map(looks_alike, names)) > 1


def _under_header(header: list[str], lines: list[Line], fields: Fields, delimiter: str = ",") -> list[Record]:
    names = _distinct(_without_blank_end(header))
    captions = fields.caption_fields(names)[0]
    needed = 1 + max(names.index(fields.image_fields(names)[0]), names.index(captions[0]))
    # Blank cells at a line's end are padding, unless a delimiter in a caption may have pushed them there.
    usual_width = max([len(header)] + [width for width, _ in Counter(len(line.cells) for line in lines).most_common(1)])
    repeated_header = list(map(plain, header))
    records = []
    for where, cells in lines:
        filled = len(_without_blank_end(cells))
        if not filled or (plain(cells[0]) == repeated_header[0] and list(map(plain, cells)) == repeated_header):
            continue
        if delimiter == "|" and len(cells) == 2 < len(names) and re.match(r"\s*\d\s{2}", cells[1]):
            cells = [cells[0], *cells[1].split(maxsplit=1)]  # Kaggle's Flickr30k lost one bar
        counts = f"{where} has {len(cells)} cells where the header has {len(names)}."
        if filled > len(names) or (len(cells) > usual_width and names[-1] != captions[0]):
            raise UserError(f'{counts} Put a caption that holds {delimiter!r} in "quotes", or name every column.')
        if len(cells) < needed:
            raise UserError(f"{counts} Complete or delete it.")
        records.append(Record(where, dict(zip(names, cells, strict=False))))
    return records


def _without_blank_end(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _distinct(header: list[str]) -> list[str]:
    """A heading that is repeated gets a number."""
    names = [name.strip() for name in header]
    return [f"{name}.{at}" if name in names[:at] else name for at, name in enumerate(names)]


def _numbered(setting: str | None) -> int | None:
    """The index of a column that the user gave by its number."""
    if setting and setting.isdigit() and not int(setting):
        raise UserError("Columns are counted from 1, so there is no column 0.")
    return int(setting) - 1 if setting and setting.isdigit() else None


def _image_column(rows: Sequence[Sequence[str]], fields: Fields) -> int | None:
    """The column in which every row names an image. File names come before other ids."""
    if not rows or sum(len(cells) > 1 for cells in rows) <= len(rows) / 2:
        return None
    given = _numbered(fields.image)
    if given is not None:
        return given if given < len(rows[0]) else None
    columns = list(zip(*rows, strict=False))
    with_ids = [at for at, column in enumerate(columns) if all(map(_is_image_id, column))]
    return max(with_ids, key=lambda at: is_image_name(columns[at][0].strip()), default=None)


def headerless_records(lines: list[Line], fields: Fields, path: Path, delimiter: str = "\t") -> list[Record]:
    """Columns are told by what they hold: ids, sentences, or the names of splits."""
    lines = [line for line in lines if any(cell.strip() for cell in line.cells)]
    rows = [line.cells for line in lines[:100]]
    image_at = _image_column(rows, fields)
    if image_at is None:
        raise _unknown_columns(rows[0] if rows else [], fields, path)
    width = min(map(len, rows)) if delimiter in ",;" else max(len(line.cells) for line in lines)
    names = {image_at: fields.image or "image"}
    for at in range(width):
        column = [cells[at].strip() for cells in rows if at < len(cells) and cells[at].strip()]
        if at == image_at:
            continue
        if column and all(map(split_name, column)):
            names[at] = "split"
        elif _numbered(fields.caption) == at:
            names[at] = str(fields.caption)
        elif not fields.caption and (width == 2 or not column or any(" " in cell for cell in column)):
            names[at] = f"caption{at + 1}"
    if not fields.caption_fields(list(names.values())):
        raise _unknown_columns(rows[0], fields, path)
    for where, cells in lines:
        if len(_without_blank_end(cells)) > width:
            raise UserError(
                f"{where} has {len(cells)} cells where other lines have {width}. "
                f'Put a caption that holds {delimiter!r} in "quotes".'
            )
    return [
        Record(where, {name: cells[at] if at < len(cells) else "" for at, name in names.items()})
        for where, cells in lines
    ]


def _unknown_columns(first: Sequence[str], fields: Fields, path: Path) -> UserError:
    if len(first) < 2:
        return UserError(
            f"{path} does not say which image each line describes. Write lines of an image's id or file name, "
            'a tab and its caption, or JSON such as [{"image_id": 42, "caption": "a dog"}].'
        )
    return UserError(
        f"{path} has no header with an image column and a caption column that can be told: it starts with "
        f"{some_names(first)}. Head them `image` and `caption`, or give their headings in {fields.image_option} and "
        f"{fields.caption_option}. In a table without a header, give their numbers from 1."
    )
