"""The one place where users' bytes become text."""

import bz2
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit

from novelcap.errors import UserError

COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_HEAD_BYTES = 1 << 20
_LFS_POINTER = b"version https://git-lfs"


def is_system_file(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, decompressed if it ends in .gz or .bz2."""
    opener = COMPRESSED.get(path.suffix.lower(), nullcontext)
    try:
        with path.open("rb") as file:
            if file.seekable():  # a pipe cannot be looked into
                _refuse_pointer(file, path)
            with opener(file) as stream:
                yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _refuse_pointer(file: IO[bytes], path: Path) -> None:
    if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
        raise UserError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`, or download the file itself.")
    file.seek(0)


def _decoded(data: bytes, source: Path) -> UnicodeDammit:
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    if "\0" in (decoded.unicode_markup or ""):
        raise UserError(f"{source} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.")
    return decoded


def read_text(path: Path) -> str:
    with open_bytes(path) as stream:
        return _decoded(stream.read(), path).unicode_markup or ""


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The stripped lines that are not blank, with their numbers. Only CR and LF end a line."""
    return numbered_lines(read_text(path))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    lines = io.StringIO(text, newline=None)
    return [(number, stripped) for number, line in enumerate(lines, 1) if (stripped := line.strip())]


def stream_lines(
    stream: IO[bytes], source: Path, piece: int = 0, pieces: int = 1, begins: bytes = b""
) -> Iterator[tuple[int, str]]:
    """Numbered lines of a file too large to hold. Its first megabyte settles the encoding.

    With several `pieces`, only those of one. Pieces meet at a line that `begins` so, and each counts its lines from 1.
    """
    head = stream.read(_HEAD_BYTES)
    if len(head) == _HEAD_BYTES:
        head = head[: head.rfind(b"\n") & ~1] if b"\0" in head else head[: head.rfind(b"\n") + 1]
    encoding = _decoded(head, source).original_encoding or "utf-8"
    stream.seek(0)
    if pieces > 1 and b"\0" not in head:
        size = stream.seek(0, io.SEEK_END)
        start, end = (_line_from(stream, size * at // pieces, begins) for at in (piece, piece + 1))
        stream.seek(start)
        stream = io.BytesIO(stream.read(end - start))
    elif piece:
        return  # UTF-16 cannot be cut at a newline's byte, so its first piece has every line
    number = 0
    try:
        for number, line in enumerate(io.TextIOWrapper(stream, encoding), 1):
            yield number, line.rstrip("\n").removeprefix("\ufeff")
    except UnicodeError as error:
        raise UserError(f"{source} starts as {encoding} but is not after line {number}. Save it as UTF-8.") from error


def _line_from(stream: IO[bytes], offset: int, begins: bytes) -> int:
    """Where the first such line at or after `offset` starts, or else the file's end."""
    if not offset:
        return 0
    stream.seek(offset - 1)
    found = offset - 1 + len(stream.readline())
    while (line := stream.readline()) and not line.startswith(begins):
        found += len(line)
    return found


def parse_json(text: str, source: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise UserError(f"{source}, line {first_line + error.lineno - 1}: not valid JSON: {error.msg}.") from error
    except RecursionError:
        raise UserError(f"{source} is nested deeper than the limit of about 1,000 levels.") from None


def read_json_or_lines(path: Path) -> Any:
    """A JSON document, or the list of a JSON Lines file's records."""
    return parse_json_or_lines(read_text(path), path)


def parse_json_or_lines(text: str, source: Path) -> Any:
    if not text.strip():
        raise UserError(f"{source} is empty.")
    first, _, rest = text.strip().replace("\r", "\n").partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return [parse_json(line, source, number) for number, line in numbered_lines(text)]
    return parse_json(text, source)
