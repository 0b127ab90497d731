"""Files that hold the photos themselves: the Hub's Parquet and Arrow files, and WebDataset's tars."""

import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from novelcap.data.folders import is_image_name
from novelcap.data.readers import fields as usual
from novelcap.data.readers.common import some_names
from novelcap.data.readers.sidecars import is_sidecar_name, sidecar_record, sidecars_of
from novelcap.data.readers.tables import arrow_errors
from novelcap.errors import UserError
from novelcap.storage.text_files import decode, is_system_file, open_bytes

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2")
_TABLES = (".parquet", ".arrow")
_PHOTO_HEADING = re.compile(r"image|img|photo|picture|jpe?g|png|webp|bytes", re.IGNORECASE)
_ROWS_AT_ONCE = 64


class Sample(NamedTuple):
    """One photo of a shard."""

    name: str  # as the shard has it, or empty
    content: bytes | None  # None where a download failed
    fields: dict[str, Any]


def is_shard_name(name: str) -> bool:
    return name.lower().endswith(_TARS + _TABLES)


def is_tar(path: Path) -> bool:
    return path.name.lower().endswith(_TARS)


def holds_photos(path: Path, image_column: str | None) -> bool:
    """A table may hold only their names, as those do that img2dataset writes beside its tars."""
    with _table(path) as (schema, batches):
        column = _photo_column(schema, image_column, path)
        if column is None:
            return False
        first = next(batches, None)
        return first is not None and any(_photo_in(cell)[1] for cell in first[column].to_pylist())


def samples(path: Path, image_column: str | None) -> Iterator[Sample]:
    """In the shard's order, with few photos in memory at a time."""
    return _tar_samples(path) if is_tar(path) else _table_samples(path, image_column)


@contextmanager
def _table(path: Path) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with arrow_errors(path), open_bytes(path) as stream:
        if path.suffix.lower() == ".arrow":
            reader = pa.ipc.open_stream(stream)
            yield reader.schema, iter(reader)
        else:
            file = pq.ParquetFile(stream, buffer_size=1 << 20)
            yield file.schema_arrow, file.iter_batches(_ROWS_AT_ONCE)


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _is_hub_image(kind: pa.DataType) -> bool:
    """The Hub stores a photo as its `bytes` and its `path`."""
    return pa.types.is_struct(kind) and any(part.name == "bytes" and _is_bytes(part.type) for part in kind)


def _photo_column(schema: pa.Schema, wanted: str | None, path: Path) -> str | None:
    binary = [field.name for field in schema if _is_hub_image(field.type) or _is_bytes(field.type)]
    named = usual.present([wanted] if wanted else [], binary) or usual.present(usual.FILES, binary)
    likely = [name for name in binary if _is_hub_image(schema.field(name).type) or _PHOTO_HEADING.search(name)]
    if not named and len(likely) > 1:
        raise UserError(
            f"{path} has photos in {some_names(likely)}. Name the right column in data.paired.image_column."
        )
    return next(iter(named or likely), None)


def _photo_in(cell: Any) -> tuple[str, bytes | None]:
    return (cell.get("path") or "", cell["bytes"]) if isinstance(cell, dict) else ("", cell)


def _table_samples(path: Path, image_column: str | None) -> Iterator[Sample]:
    with _table(path) as (schema, batches):
        column = _photo_column(schema, image_column, path)
        if column is None:
            raise UserError(f"{path} holds no photos, as the other shards do. It has: {some_names(schema.names)}.")
        others = [field.name for field in schema if "binary" not in str(field.type)]
        naming = usual.present([*usual.FILES, *usual.IDS, "__key__", *usual.WEAK_IDS], others)
        for batch in batches:
            rows = batch.select(others).to_pylist() if others else [{}] * len(batch)
            for cell, row in zip(batch[column].to_pylist(), rows, strict=True):
                name, content = _photo_in(cell)
                names = [name, *(str(row[field]) for field in naming if row[field] is not None)]
                # A path here is one on its author's computer, whose folders say nothing.
                yield Sample(re.split(r"[/\\]", next(filter(None, names), ""))[-1], content, row)


def _tar_samples(path: Path) -> Iterator[Sample]:
    """In two passes, since a photo's caption may come anywhere in a tar that was made by hand."""
    texts, photos = {}, []
    for name, content in _members(path, with_photos=False):
        if is_image_name(name):
            photos.append(name)
        else:
            texts[name] = decode(content, path / name.lstrip("/"))
    beside = sidecars_of(photos, list(texts))
    if not beside:
        raise UserError(
            f"{path} has no photo with a .txt or .json of its name, as a WebDataset has. "
            "Extract it, and give the photos a table of captions."
        )
    for name, content in _members(path, with_photos=True):
        if is_image_name(name):
            files = {path / other.lstrip("/"): texts[other] for other in beside.get(name, [])}
            yield Sample(name, content, sidecar_record(files))


def _members(path: Path, with_photos: bool) -> Iterator[tuple[str, bytes]]:
    """The photos and the files beside them. Nothing is extracted by its own name, and links are passed over."""
    try:
        with open_bytes(path) as stream, tarfile.open(fileobj=stream) as archive:
            for member in archive:
                parts = [part for part in member.name.split("/") if part not in (".", "..")]
                if not member.isfile() or any(map(is_system_file, parts)):
                    continue
                if is_sidecar_name(member.name) or (with_photos and is_image_name(member.name)):
                    file = archive.extractfile(member)
                    assert file
                    yield "/".join(parts), file.read()
                elif is_image_name(member.name):
                    yield "/".join(parts), b""
    except tarfile.TarError as error:
        cause = " ".join(str(error).split())
        raise UserError(f"Cannot read {path} as a tar ({cause:.80}). Download it again.") from error
