"""The one place where users' bytes become text."""

import bz2
import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import webencodings

from novelcap.errors import UserError

COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
MAX_UNPACKED_BYTES = 500_000_000  # of a compressed file that is read whole
_HEAD_BYTES = 1 << 16
_LFS_POINTER = b"version https://git-lfs"
_JSON_VALUE_START = re.compile(r"[^\s,\ufeff]")


def _as_windows_text(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("windows-1252", "replace"), error.end


# With this handler, just the bytes that are not UTF-8 are read as Windows writes them.
_AS_WINDOWS = "novelcap.windows-1252"
codecs.register_error(_AS_WINDOWS, _as_windows_text)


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


def _text_and_encoding(data: bytes, source: object) -> tuple[str, str]:
    """The encoding is UTF-8, unless a byte-order mark says UTF-16."""
    text, encoding = webencodings.decode(data, "utf-8", errors=_AS_WINDOWS)
    if "\0" in text:
        raise UserError(f"{source} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark.")
    return text, encoding.name


def decode(data: bytes, source: object) -> str:
    """A user's bytes as text. `source` names them in a message."""
    return _text_and_encoding(data, source)[0]


def read_text(path: Path) -> str:
    with open_bytes(path) as stream:
        # A small archive can hold more than fits in memory.
        is_compressed = path.suffix.lower() in COMPRESSED
        data = stream.read(MAX_UNPACKED_BYTES if is_compressed else -1)
        if is_compressed and stream.read(1):
            raise UserError(
                f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:,.0f} MB. "
                "If it is the right file, unpack it first."
            )
    return decode(data, path)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The stripped lines that are not blank, with their numbers. Only CR and LF end a line."""
    return numbered_lines(read_text(path))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    lines = io.StringIO(text, newline=None)
    return [(number, line) for number, line in enumerate(map(str.strip, lines), 1) if line]


def stream_lines(
    stream: IO[bytes], source: Path, piece: int = 0, pieces: int = 1, begins: bytes = b""
) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers, of a file too large to hold.

    With several `pieces`, only those of one. Pieces meet at a line that `begins` so, and each counts its lines from 1.
    """
    _, encoding = _text_and_encoding(stream.read(_HEAD_BYTES), source)
    stream.seek(0)
    if pieces > 1 and encoding == "utf-8":
        size = stream.seek(0, io.SEEK_END)
        start, end = (_line_from(stream, size * at // pieces, begins) for at in (piece, piece + 1))
        stream.seek(start)
        stream = io.BytesIO(stream.read(end - start))
    elif piece:
        return  # UTF-16 cannot be cut at a newline's byte, so its first piece has every line
    for number, line in enumerate(io.TextIOWrapper(stream, encoding, _AS_WINDOWS), 1):
        text = line.rstrip("\n").removeprefix("\ufeff")
        if text.strip():
            yield number, text


def _line_from(stream: IO[bytes], offset: int, begins: bytes) -> int:
    """Where the first such line at or after `offset` starts, or else the file's end."""
    if not offset:
        return 0
    stream.seek(offset - 1)
    start = offset - 1 + len(stream.readline())
    for line in stream:
        if line.startswith(begins):
            break
        start += len(line)
    return start


@contextmanager
def _json_errors(source: Path, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise UserError(f"{source}, line {first_line + error.lineno - 1}: not valid JSON: {error.msg}.") from error
    except RecursionError:
        raise UserError(f"{source} is nested deeper than the limit of about 1,000 levels.") from None


def parse_json(text: str, source: Path, first_line: int = 1) -> Any:
    with _json_errors(source, first_line):
        return json.loads(text, strict=False)


def read_json_or_lines(path: Path) -> Any:
    return parse_json_or_lines(read_text(path), path)


def parse_json_or_lines(text: str, source: Path) -> Any:
    """A JSON document, or the list of several values that follow one another, on one line each or on many."""
    decoder = json.JSONDecoder(strict=False)
    values = []
    start = _JSON_VALUE_START.search(text)
    with _json_errors(source):
        while start:
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
            start = _JSON_VALUE_START.search(text, end)
    if not values:
        raise UserError(f"{source} is empty.")
    return values if len(values) > 1 else values[0]
